//! The pieces of table metadata as JSON. A tree takes many times the memory of its text, so a
//! metadata file is cut into pieces first, and only those that are needed become trees.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::error::Result;
use crate::format::Properties;
use crate::{bail, err};

/// The limit on one schema, snapshot or other member of the table metadata.
pub const PIECE_BYTES: usize = 8 << 20;

/// Cuts an object into its members, without parsing them.
pub fn members(text: &str) -> Result<BTreeMap<String, &RawValue>> {
    Ok(serde_json::from_str(text)?)
}

/// Refuses a piece of this many bytes if that is above the limit.
pub fn check_size(bytes: usize) -> Result<()> {
    if bytes > PIECE_BYTES {
        bail!(Limit, "one member of the table metadata is larger than {PIECE_BYTES} bytes");
    }
    Ok(())
}

/// Parses one piece into a tree, within the limits on its size and depth.
pub fn parse(text: &str) -> Result<Json> {
    check_size(text.len())?;
    serde_json::from_str(text).map_err(|error| match error.to_string().starts_with("recursion limit") {
        true => err!(Limit, "the table metadata is nested too deep"),
        false => error.into(),
    })
}

/// The elements of a list. Any other value has none.
pub fn list(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

/// The specification's `int`.
pub fn int(json: &Json) -> Option<i32> {
    json.as_i64()?.try_into().ok()
}

/// Whether `json` is this value of an enum. Java reads such names in any case.
pub fn is_word(json: &Json, word: &str) -> bool {
    json.as_str().is_some_and(|text| text.eq_ignore_ascii_case(word))
}

/// Reads a member that the specification requires.
pub fn required<'a, T>(object: &'a Json, key: &str, read: fn(&'a Json) -> Option<T>) -> Result<T> {
    read(&object[key]).ok_or_else(|| err!(Corrupt, "\"{key}\" is missing or invalid"))
}

/// An object as a map of strings, without its nulls. Some writers leave numbers unquoted.
pub fn strings(object: &Json) -> Properties {
    let mut strings = Properties::new();
    for (key, value) in object.as_object().into_iter().flatten() {
        let text = match value {
            Json::Null => continue,
            Json::String(text) => text.clone(),
            other => other.to_string(),
        };
        strings.insert(key.clone(), text);
    }
    strings
}
