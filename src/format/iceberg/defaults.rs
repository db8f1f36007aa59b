//! The default values of fields, whose JSON (appendix D of the specification) is in [`Field::extra`].

use serde_json::Value as Json;

use super::json;
use crate::error::Result;
use crate::model::{Field, Schema, Type, Value};
use crate::{bail, err};

const INITIAL_DEFAULT: &str = "initial-default";
const WRITE_DEFAULT: &str = "write-default";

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

fn default_of(field: &Field, kind: &str, bytes: &mut usize) -> Result<Value> {
    field
        .extra
        .get(kind)
        .filter(|json| !json.is_null())
        .map_or(Ok(Value::Null), |json| from_json(json, field, kind, bytes))
}

/// Where a struct's default leaves out a member, that takes its own.
fn from_json(json: &Json, field: &Field, kind: &str, bytes: &mut usize) -> Result<Value> {
    let members: usize = field.ty.children().iter().map(|member| member.name.len() + size_of::<Value>()).sum();
    *bytes += size_of::<Value>() + members + json.as_str().map_or(0, str::len);
    if *bytes > MAX_BYTES {
        bail!(Limit, "the schema's default values take more than {} MB", MAX_BYTES >> 20);
    }
    let mut each = |list: &Json, field: &Field| -> Result<Vec<Value>> {
        json::list(list).iter().map(|item| from_json(item, field, kind, bytes)).collect()
    };
    let value = match (json, &field.ty) {
        (Json::Null, _) => Some(Value::Null),
        (Json::Object(given), Type::Struct(members)) => {
            let of = |member: &Field| match given.get(&member.id.to_string()) {
                Some(json) => from_json(json, member, kind, bytes),
                None => default_of(member, kind, bytes),
            };
            let names = members.iter().map(|member| member.name.clone()).collect();
            Some(Value::Struct(names, members.iter().map(of).collect::<Result<_>>()?))
        }
        (Json::Array(_), Type::List(element)) => Some(Value::List(each(json, element)?)),
        (Json::Object(_), Type::Map(entry)) => Some(Value::Map(
            each(&json["keys"], &entry[0])?.into_iter().zip(each(&json["values"], &entry[1])?).collect(),
        )),
        (Json::String(hex), ty @ (Type::Binary | Type::Fixed(_))) => Value::from_hex(hex).and_then(|v| v.cast(ty).ok()),
        (Json::String(text), ty) => Value::parse(text, ty).ok(),
        (_, ty) => Value::parse(&json.to_string(), ty).ok(),
    };
    value.ok_or_else(|| err!(Corrupt, "the {kind} of \"{}\" is not a valid {}", field.name, field.ty))
}

/// Spells a widened field's defaults for its new type, where the old spelling would mean another value.
pub fn respell(field: &mut Field) {
    for (kind, default) in [(INITIAL_DEFAULT, &field.initial_default), (WRITE_DEFAULT, &field.write_default)] {
        if let Value::Float(number) = default
            && number.is_finite()
        {
            field.extra.insert(kind.to_owned(), Json::from(*number));
        }
    }
}
