//! The kernels for strings. They work on bytes, which in UTF-8 order and match as the characters do.

use arrow_buffer::Buffer;

use super::values::{BitReader, Integers, Texts, Truth, Unit, Vector, bits, each};
use crate::expr::Comparison;
use crate::expr::functions::Function;
use crate::expr::like::Pattern;
use crate::model::Value;

/// A one in each byte of a word.
const ONES: u64 = u64::MAX / 0xff;

/// The top bit of each byte.
const TOPS: u64 = ONES * 0x80;

/// Against a constant, or other strings.
pub fn compare(left: &Texts, comparison: Comparison, right: &Vector) -> Option<Truth> {
    let rows = left.valid.len();
    let texts = left.reader();
    let (constant, others) = match right {
        Vector::Constant(Value::Str(text)) => (text.as_bytes(), None),
        Vector::Texts(others) => (&[][..], Some(others.reader())),
        _ => return None,
    };
    let holds = match others {
        None if comparison.less == comparison.greater => bits(rows, |row| {
            let text = texts.get(row);
            if text.len() == constant.len() && starts_with(text, constant) { comparison.equal } else { comparison.less }
        }),
        _ => bits(rows, |row| comparison.holds(texts.get(row).cmp(others.map_or(constant, |others| others.get(row))))),
    };
    Some(Truth::new(&holds, &(&left.valid & &right.valid(rows))))
}

/// For short strings this beats a call of `memcmp`, which in WebAssembly takes one byte at a time.
#[inline(always)]
fn starts_with(mut text: &[u8], mut prefix: &[u8]) -> bool {
    if text.len() < prefix.len() {
        return false;
    }
    while let (Some((a, text_rest)), Some((b, prefix_rest))) = (text.split_first_chunk(), prefix.split_first_chunk()) {
        if u32::from_ne_bytes(*a) != u32::from_ne_bytes(*b) {
            return false;
        }
        text = text_rest;
        prefix = prefix_rest;
    }
    let mut at = 0;
    while at < prefix.len() && text[at] == prefix[at] {
        at += 1;
    }
    at == prefix.len()
}

/// What follows the first `part` in `text`.
fn after<'a>(text: &'a [u8], part: &[u8]) -> Option<&'a [u8]> {
    let Some(first) = part.first() else { return Some(text) };
    let last_start = text.len().checked_sub(part.len())?;
    let mut at = 0;
    while at <= last_start {
        // Passes over up to eight bytes at once, as far as the next one that may start the part.
        if let Some(word) = text[at..].first_chunk() {
            let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(*first));
            let skipped = (differences.wrapping_sub(ONES) & !differences & TOPS).trailing_zeros() as usize / 8;
            at += skipped;
            if skipped == 8 {
                continue;
            }
        }
        if starts_with(&text[at..], part) {
            return Some(&text[at + part.len()..]);
        }
        at += 1;
    }
    None
}

/// For a pattern without `_`.
pub fn like(texts: &Texts, pattern: &Pattern) -> Option<Truth> {
    let segments = pattern.segments()?;
    let (first, others) = segments.split_first()?;
    let Some((last, middle)) = others.split_last() else {
        return compare(texts, Comparison::EQUAL, &Vector::Constant(Value::Str(first.clone())));
    };
    let first = first.as_bytes();
    let last = last.as_bytes();

    let reader = texts.reader();
    let valid = BitReader::new(&texts.valid);
    let holds = bits(texts.valid.len(), |row| {
        let text = reader.get(row);
        if !valid.get(row) || text.len() < first.len() + last.len() {
            return false;
        }
        let end = text.len() - last.len();
        starts_with(text, first)
            && starts_with(&text[end..], last)
            && middle.iter().try_fold(&text[first.len()..end], |rest, part| after(rest, part.as_bytes())).is_some()
    });
    Some(Truth::new(&holds, &texts.valid))
}

/// The functions that are simple where all is ASCII.
pub fn apply(function: Function, texts: &Texts) -> Option<Vector> {
    let reader = texts.reader();
    let offsets = reader.offsets;
    let valid = texts.valid.clone();
    Some(match function {
        Function::Length | Function::OctetLength if function == Function::OctetLength || reader.all().is_ascii() => {
            let lengths = each(valid.len(), |row| i64::from(offsets[row + 1] - offsets[row]));
            Vector::Integers(Integers { unit: Unit::Whole, values: lengths.into(), valid })
        }
        Function::Lower | Function::Upper => {
            let bytes = change_case(reader.all(), if function == Function::Lower { b'A' } else { b'a' })?;
            let offsets = each(offsets.len(), |row| offsets[row] - offsets[0]);
            Vector::Texts(Texts { offsets: offsets.into(), bytes, valid })
        }
        _ => return None,
    })
}

/// Gives the 26 letters from `first_letter` on their other case, eight bytes at a time. `None` unless all is ASCII.
fn change_case(bytes: &[u8], first_letter: u8) -> Option<Buffer> {
    let (words, tail) = bytes.as_chunks();
    let mut last_word = [0; 8];
    last_word[..tail.len()].copy_from_slice(tail);

    // Adding one of these sets the top bit of each byte that is at least the letter.
    let from_first = ONES * u64::from(0x80 - first_letter);
    let past_last = ONES * u64::from(0x80 - first_letter - 26);
    let mut seen = 0;
    let changed = each(words.len() + 1, |at| {
        let word = u64::from_ne_bytes(*if at < words.len() { &words[at] } else { &last_word });
        seen |= word;
        let letters = word.wrapping_add(from_first) & !word.wrapping_add(past_last) & TOPS;
        word ^ (letters >> 2)
    });
    (seen & TOPS == 0).then(|| Buffer::from_vec(changed))
}
