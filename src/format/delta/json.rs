//! Between the log's JSON and the values of a checkpoint. Numbers stay text, so no digit is lost.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{Type, Value, time};

pub const NANOS_PER_MS: i128 = 1_000_000;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// One level of an object: each key, with its value still as JSON.
#[derive(Default)]
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Members<'a> {
    /// Anything but a valid object has no members.
    pub fn of(json: &'a str) -> Members<'a> {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, json)| *json)
    }

    pub fn nested(&self, key: &str) -> Members<'a> {
        self.get(key).map(Members::of).unwrap_or_default()
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> Visitor<'de> for Entries {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members<'de>, A::Error> {
                let mut members = Vec::new();
                while let Some((Text(key), value)) = map.next_entry::<Text, &RawValue>()? {
                    members.push((key, value.get()));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Entries)
    }
}

/// A string's content, or any other value as it is spelled. `None` for null, and for invalid Unicode.
pub fn text_of(json: &str) -> Option<Cow<'_, str>> {
    match json {
        "null" => None,
        _ if json.starts_with('"') => serde_json::from_str(json).ok().map(|Text(text)| text),
        _ => Some(Cow::Borrowed(json)),
    }
}

fn quote(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Whatever does not fit its type is null.
pub fn to_value(json: &str, ty: &Type) -> Value {
    match ty {
        _ if json == "null" => Value::Null,
        Type::Struct(fields) => {
            let members = Members::of(json);
            let values = fields.iter().map(|f| members.get(&f.name).map_or(Value::Null, |json| to_value(json, &f.ty)));
            Value::Struct(fields.iter().map(|field| field.name.clone()).collect(), values.collect())
        }
        Type::Map(entry) => {
            let pair = |(key, json): (Cow<str>, &str)| (Value::Str(key.into_owned()), to_value(json, &entry[1].ty));
            Value::Map(Members::of(json).0.into_iter().map(pair).collect())
        }
        Type::List(element) => {
            let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
            Value::List(items.iter().map(|item| to_value(item.get(), &element.ty)).collect())
        }
        _ => text_of(json).and_then(|text| Value::parse(&text, ty).ok()).unwrap_or_default(),
    }
}

/// A struct leaves out its null fields, and a timestamp is cut to milliseconds, as statistics have it.
pub fn from_value(value: &Value, ty: &Type) -> String {
    let child = |index: usize| ty.children().get(index).map_or(&Type::Void, |field| &field.ty);
    match value {
        Value::Null | Value::Bytes(_) => "null".into(),
        Value::Bool(_) | Value::Int(_) | Value::Decimal(..) => value.to_string(),
        Value::Float(number) if number.is_finite() => serde_json::Value::from(*number).to_string(),
        Value::Timestamp(nanos) => {
            let seconds = time::format_timestamp(nanos - nanos.rem_euclid(time::NANOS_PER_SECOND), 'T');
            let zone = if *ty == Type::TIMESTAMP_NTZ { "" } else { "Z" };
            format!("\"{seconds}.{:03}{zone}\"", nanos.rem_euclid(time::NANOS_PER_SECOND) / NANOS_PER_MS)
        }
        Value::List(items) => {
            format!("[{}]", items.iter().map(|item| from_value(item, child(0))).collect::<Vec<_>>().join(","))
        }
        Value::Struct(names, values) => {
            let present = names.iter().zip(values).enumerate().filter(|(_, (_, value))| !value.is_null());
            object(&mut present.map(|(index, (name, value))| (name.as_str(), from_value(value, child(index)))))
        }
        Value::Map(entries) => {
            object(&mut entries.iter().filter_map(|(key, item)| Some((key.as_str()?, from_value(item, child(1))))))
        }
        _ => quote(&value.to_string()),
    }
}

/// From keys, and values that are JSON already.
pub fn object(members: &mut dyn Iterator<Item = (&str, String)>) -> String {
    let mut json = String::from("{");
    for (key, value) in members {
        let comma = if json.len() > 1 { "," } else { "" };
        let _ = write!(json, "{comma}{}:{value}", quote(key));
    }
    json + "}"
}
