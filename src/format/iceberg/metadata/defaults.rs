//! The default values of fields ("Default values" and "JSON single-value serialization" in the specification).
//! Their JSON is in [`Field::extra`].

use serde_json::Value as Json;

use super::json;
use crate::error::Result;
use crate::model::{Field, Schema, Type, Value};
use crate::{bail, err};

/// The value of a field in the rows that were written before it was added.
pub const INITIAL_DEFAULT: &str = "initial-default";
/// The value of a field in new rows that leave it out.
pub const WRITE_DEFAULT: &str = "write-default";

/// For all the defaults of a schema. Each struct in a list repeats those of its members, so a short
/// text can stand for any number of values.
const MAX_BYTES: usize = 4 << 20;

/// Gives each field its defaults as values.
pub fn read(schema: &mut Schema) -> Result<()> {
    fn descend(fields: &mut [Field], bytes: &mut usize) -> Result<()> {
        for field in fields {
            field.initial_default = default_of(field, INITIAL_DEFAULT, bytes)?;
            field.write_default = default_of(field, WRITE_DEFAULT, bytes)?;
            descend(field.ty.children_mut(), bytes)?;
        }
        Ok(())
    }
    descend(&mut schema.fields, &mut 0)
}

/// `kind` is [`INITIAL_DEFAULT`] or [`WRITE_DEFAULT`], and `bytes` counts towards [`MAX_BYTES`].
fn default_of(field: &Field, kind: &str, bytes: &mut usize) -> Result<Value> {
    match field.extra.get(kind) {
        None | Some(Json::Null) => Ok(Value::Null),
        Some(json) => from_json(json, field, kind, bytes),
    }
}

/// Where a struct's default leaves out a member, that takes its own.
fn from_json(json: &Json, field: &Field, kind: &str, bytes: &mut usize) -> Result<Value> {
    let members: usize = field.ty.children().iter().map(|member| member.name.len() + size_of::<Value>()).sum();
    *bytes += size_of::<Value>() + members + json.as_str().map_or(0, str::len);
    if *bytes > MAX_BYTES {
        bail!(Limit, "the schema's default values take more than {} MB", MAX_BYTES >> 20);
    }

    let value = match (json, &field.ty) {
        (Json::Null, _) => Some(Value::Null),
        (Json::Object(given), Type::Struct(members)) => {
            let mut values = Vec::new();
            for member in members {
                values.push(match given.get(&member.id.to_string()) {
                    Some(json) => from_json(json, member, kind, bytes)?,
                    None => default_of(member, kind, bytes)?,
                });
            }
            let names = members.iter().map(|member| member.name.clone()).collect();
            Some(Value::Struct(names, values))
        }
        (Json::Array(_), Type::List(element)) => Some(Value::List(from_list(json, element, kind, bytes)?)),
        (Json::Object(_), Type::Map(entry)) => {
            let keys = from_list(&json["keys"], &entry[0], kind, bytes)?;
            let values = from_list(&json["values"], &entry[1], kind, bytes)?;
            Some(Value::Map(keys.into_iter().zip(values).collect()))
        }
        (Json::String(hex), ty @ (Type::Binary | Type::Fixed(_))) => {
            Value::from_hex(hex).and_then(|value| value.cast(ty).ok())
        }
        (Json::String(text), ty) => Value::parse(text, ty).ok(),
        (_, ty) => Value::parse(&json.to_string(), ty).ok(),
    };
    value.ok_or_else(|| err!(Corrupt, "the {kind} of \"{}\" is not a valid {}", field.name, field.ty))
}

fn from_list(list: &Json, element: &Field, kind: &str, bytes: &mut usize) -> Result<Vec<Value>> {
    json::list(list).iter().map(|item| from_json(item, element, kind, bytes)).collect()
}
