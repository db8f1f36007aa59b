//! The pieces of table metadata as JSON. A tree takes many times the memory of its text, so a
//! metadata file is cut into pieces first, and only those that are needed become trees.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::format::Properties;
use crate::{bail, err};

/// One schema, snapshot or other member of the table metadata.
const PIECE_BYTES: usize = 8 << 20;

pub fn members(text: &str) -> Result<BTreeMap<String, &RawValue>> {
    Ok(serde_json::from_str(text)?)
}

pub fn elements(list: Option<&RawValue>) -> Result<Vec<&RawValue>> {
    Ok(serde_json::from_str::<Option<_>>(list.map_or("null", RawValue::get))?.unwrap_or_default())
}

pub fn parse(text: &str) -> Result<Json> {
    if text.len() > PIECE_BYTES {
        bail!(Limit, "one member of the table metadata is larger than {PIECE_BYTES} bytes");
    }
    serde_json::from_str(text).map_err(|error| match error.to_string().starts_with("recursion limit") {
        true => err!(Limit, "the table metadata is nested too deep"),
        false => error.into(),
    })
}

pub fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn int(json: &Json) -> Option<i32> {
    json.as_i64()?.try_into().ok()
}

/// Java reads the names of an enum's values in any case.
pub fn is_word(json: &Json, word: &str) -> bool {
    json.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}

pub fn required<'a, T>(object: &'a Json, key: &str, read: fn(&'a Json) -> Option<T>) -> Result<T> {
    read(&object[key]).ok_or_else(|| err!(Corrupt, "\"{key}\" is missing or invalid"))
}

/// Some writers leave numbers unquoted.
pub fn strings(object: &Json) -> Properties {
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let entries = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    entries.map(|(key, value)| (key.clone(), text(value))).collect()
}
