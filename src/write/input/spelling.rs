//! Reads the values that a caller spelled as JSON or as text, so that what a scan with `json: true` gives can be
//! written back. Only a caller's own values pass through here: a stored string is never taken for base64.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::naming::field_named;
use crate::error::Result;
use crate::model::{Field, Type, Value, arrow};

/// What a row's values may stand for, beyond what [`Value::fit`] takes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Spelling {
    /// Text may be a `long`, a float that is not finite, or base64. A list of pairs may be a map.
    #[default]
    Json,
    /// Text may be any number or boolean, and empty text null, as in a CSV file.
    Text,
}

/// [`Value::fit`] for a value that the caller gave, which may be in its JSON form at any depth.
pub fn fit_given(mut value: Value, field: &Field) -> Result<Value> {
    Spelling::Json.decode(&mut value, &field.ty);
    value.fit(field)
}

impl Spelling {
    /// Leaves alone whatever is not a spelling of `ty`, for [`Value::fit`] to take or refuse.
    pub(super) fn decode(self, value: &mut Value, ty: &Type) {
        match (&mut *value, ty) {
            (Value::Str(_), Type::String) => {}
            (Value::Str(text), _) => {
                let decoded = if self == Spelling::Text { from_text(text, ty) } else { from_json(text, ty) };
                if let Some(decoded) = decoded {
                    *value = decoded;
                }
            }
            (Value::List(items), Type::List(element)) => {
                items.iter_mut().for_each(|item| self.decode(item, &element.ty));
            }
            (Value::List(items), Type::Map(_)) if items.iter().all(is_pair) => {
                *value = Value::Map(items.iter_mut().filter_map(take_pair).collect());
                self.decode(value, ty);
            }
            (Value::Map(entries), Type::Map(entry)) => {
                for (key, item) in entries {
                    self.decode(key, &entry[0].ty);
                    self.decode(item, &entry[1].ty);
                }
            }
            (Value::Struct(_, items), Type::Map(entry)) => {
                items.iter_mut().for_each(|item| self.decode(item, &entry[1].ty));
            }
            (Value::Struct(names, members), Type::Struct(fields)) => self.decode_members(names, members, fields),
            (Value::Struct(names, members), Type::Variant) => {
                self.decode_members(names, members, &arrow::variant_fields());
            }
            _ => {}
        }
    }

    fn decode_members(self, names: &[String], members: &mut [Value], fields: &[Field]) {
        for (position, (name, member)) in names.iter().zip(members).enumerate() {
            if let Some(field) = field_named(fields, name, position) {
                self.decode(member, &field.ty);
            }
        }
    }
}

fn from_json(text: &str, ty: &Type) -> Option<Value> {
    match ty {
        Type::Long => text.parse().ok().map(Value::Int),
        Type::Float | Type::Double => non_finite(text),
        Type::Binary | Type::Fixed(_) | Type::Spatial(_) => BASE64_STANDARD.decode(text).ok().map(Value::Bytes),
        _ => None,
    }
}

fn from_text(text: &str, ty: &Type) -> Option<Value> {
    match ty {
        _ if text.is_empty() => Some(Value::Null),
        Type::Boolean if matches!(text, "0" | "1") => Some(Value::Bool(text == "1")),
        Type::Float | Type::Double => {
            let is_finite = |value: &Value| value.as_float().is_some_and(f64::is_finite);
            non_finite(text).or_else(|| Value::parse(text, ty).ok().filter(is_finite))
        }
        _ if ty.is_integer() || *ty == Type::Boolean => Value::parse(text, ty).ok(),
        _ => None,
    }
}

fn non_finite(text: &str) -> Option<Value> {
    match text {
        "NaN" => Some(Value::Float(f64::NAN)),
        "Infinity" => Some(Value::Float(f64::INFINITY)),
        "-Infinity" => Some(Value::Float(f64::NEG_INFINITY)),
        _ => None,
    }
}

fn is_pair(item: &Value) -> bool {
    matches!(item, Value::List(pair) if pair.len() == 2)
}

fn take_pair(item: &mut Value) -> Option<(Value, Value)> {
    let Value::List(pair) = item else { return None };
    let value = pair.pop()?;
    Some((pair.pop()?, value))
}
