//! The functions on strings. Positions and lengths count characters, from one.

use super::Function::{self, *};
use crate::error::Result;
use crate::model::Value::{self, Bool, Int, Null, Str};
use crate::{bail, limits};

/// `None` for another function, or for arguments that have no result.
pub fn apply(function: Function, arguments: &[Value]) -> Result<Option<Value>> {
    Ok(Some(match (function, arguments) {
        (Concat, parts) => Str(join(parts, "")?),
        (ConcatWs, [Null, ..]) => Null,
        (ConcatWs, [Str(separator), parts @ ..]) => Str(join(parts, separator)?),
        (Lower, [Str(text)]) => Str(text.to_lowercase()),
        (Upper, [Str(text)]) => Str(text.to_uppercase()),
        (InitCap, [Str(text)]) => Str(capitalize_words(text)),
        (Trim, [Str(text)]) => Str(text.trim_matches(' ').to_owned()),
        (TrimStart, [Str(text)]) => Str(text.trim_start_matches(' ').to_owned()),
        (TrimEnd, [Str(text)]) => Str(text.trim_end_matches(' ').to_owned()),
        (Reverse, [Str(text)]) => Str(text.chars().rev().collect()),
        (Length, [Str(text)]) => Int(length(text)),
        (OctetLength, [Str(text)]) => Int(text.len() as i64),
        (Substring, [Str(text), Int(position)]) => Str(substring(text, *position, i64::MAX)),
        (Substring, [Str(text), Int(position), Int(count)]) => Str(substring(text, *position, *count)),
        (Left, [Str(text), Int(count)]) => Str(substring(text, 1, *count)),
        (Right, [Str(text), Int(count)]) => {
            let count = (*count).clamp(0, length(text));
            Str(substring(text, -count, count))
        }
        (PadStart | PadEnd, [Str(text), Int(width), filler @ ..]) => {
            Str(pad(function, text, *width, filler.first().and_then(Value::as_str).unwrap_or(" "))?)
        }
        (Repeat, [Str(text), Int(times)]) => {
            let times = if text.is_empty() { 0 } else { (*times).max(0) as u64 };
            check_growth(function, times.saturating_sub(1).saturating_mul(text.len() as u64))?;
            Str(text.repeat(times as usize))
        }
        (Replace, [Str(text), Str(old), new @ ..]) => {
            Str(replace(text, old, new.first().and_then(Value::as_str).unwrap_or(""))?)
        }
        (Instr, [Str(text), Str(part)]) => Int(text.find(part.as_str()).map_or(0, |at| length(&text[..at]) + 1)),
        (Contains, [Str(text), Str(part)]) => Bool(text.find(part.as_str()).is_some()),
        (StartsWith, [Str(text), Str(part)]) => Bool(text.starts_with(part.as_str())),
        (EndsWith, [Str(text), Str(part)]) => Bool(text.ends_with(part.as_str())),
        (SplitPart, [Str(text), Str(separator), Int(position)]) if *position != 0 => {
            Str(split_part(text, separator, *position).to_owned())
        }
        _ => return Ok(None),
    }))
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Nested calls would otherwise make a huge string from a short expression.
fn check_growth(function: Function, added_bytes: u64) -> Result<()> {
    if added_bytes > limits::TEXT_GROWTH_BYTES as u64 {
        bail!(Limit, "{} would add more than {} bytes to a string", function.name(), limits::TEXT_GROWTH_BYTES);
    }
    Ok(())
}

/// Leaves out the nulls.
fn join(parts: &[Value], separator: &str) -> Result<String> {
    let parts: Vec<&str> = parts.iter().filter_map(Value::as_str).collect();
    let bytes = parts.iter().fold(0, |bytes: usize, part| bytes.saturating_add(part.len() + separator.len()));
    super::check_text_bytes(bytes)?;
    check_growth(ConcatWs, parts.len().saturating_sub(2) as u64 * separator.len() as u64)?;
    Ok(parts.join(separator))
}

/// A negative position counts from the end.
fn substring(text: &str, position: i64, count: i64) -> String {
    let start = if position < 0 { length(text) + position } else { (position - 1).max(0) };
    let end = start.saturating_add(count);
    (0..end).zip(text.chars()).filter(|(at, _)| *at >= start).map(|(_, character)| character).collect()
}

/// Only a space ends a word.
fn capitalize_words(text: &str) -> String {
    let mut result = String::new();
    let mut starts_word = true;
    for character in text.to_lowercase().chars() {
        if starts_word {
            result.extend(character.to_uppercase());
        } else {
            result.push(character);
        }
        starts_word = character == ' ';
    }
    result
}

/// A string that is wider already is cut.
fn pad(function: Function, text: &str, width: i64, filler: &str) -> Result<String> {
    let missing = width.saturating_sub(length(text));
    if missing <= 0 || filler.is_empty() {
        return Ok(substring(text, 1, width));
    }
    check_growth(function, missing as u64)?;
    let padding: String = filler.chars().cycle().take(missing as usize).collect();
    Ok(if function == PadStart { padding + text } else { text.to_owned() + &padding })
}

fn replace(text: &str, old: &str, new: &str) -> Result<String> {
    if old.is_empty() {
        return Ok(text.to_owned());
    }
    let growth_each = new.len().saturating_sub(old.len()) as u64;
    if growth_each > 0 {
        check_growth(Replace, text.matches(old).count() as u64 * growth_each)?;
    }
    Ok(text.replace(old, new))
}

/// A negative position counts from the end. Past either end, the part is empty.
fn split_part<'a>(text: &'a str, separator: &str, position: i64) -> &'a str {
    if separator.is_empty() {
        return if position.unsigned_abs() == 1 { text } else { "" };
    }
    let index = if position < 0 { text.split(separator).count() as i64 + position } else { position - 1 };
    usize::try_from(index).ok().and_then(|index| text.split(separator).nth(index)).unwrap_or("")
}
