//! Between the log's JSON and the values of a checkpoint. Numbers stay text, so no digit is lost.

use std::borrow::Cow;
use std::fmt::{self, Write};

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{Type, Value, time};

/// The log counts in milliseconds, and a [`Value`] in nanoseconds.
pub const NANOS_PER_MS: i128 = 1_000_000;

/// A string that is borrowed unless it has escapes.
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

    /// The JSON of one member.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(known, _)| known == key).map(|(_, json)| *json)
    }

    /// The members of a member.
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

/// The JSON of a value. A struct leaves out its null fields, and a timestamp is cut to milliseconds, as statistics have
/// it.
pub fn from_value(value: &Value, ty: &Type) -> String {
    let child = |index: usize| ty.children().get(index).map_or(&Type::Void, |field| &field.ty);
    match value {
        Value::Null | Value::Bytes(_) => "null".into(),
        Value::Bool(_) | Value::Int(_) | Value::Decimal(..) => value.to_string(),
        Value::Float(number) if number.is_finite() => serde_json::Value::from(*number).to_string(),
        Value::Timestamp(nanos) => {
            let fraction = nanos.rem_euclid(time::NANOS_PER_SECOND);
            let seconds = time::format_timestamp(nanos - fraction, 'T');
            let zone = if *ty == Type::TIMESTAMP_NTZ { "" } else { "Z" };
            format!("\"{seconds}.{:03}{zone}\"", fraction / NANOS_PER_MS)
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

/// An object from keys, and values that are JSON already.
pub fn object(members: &mut dyn Iterator<Item = (&str, String)>) -> String {
    let mut json = String::from("{");
    for (key, value) in members {
        let comma = if json.len() > 1 { "," } else { "" };
        let _ = write!(json, "{comma}{}:{value}", quote(key));
    }
    json + "}"
}
