//! The kernels for strings. They work on bytes, which in UTF-8 order and match as the characters do.

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, Buffer};

use super::values::{Integers, TextReader, Texts, Truth, Unit, Vector, bits, each};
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
    let holds = match (others, comparison) {
        (None, Comparison::EQUAL) => equal_to(texts, constant),
        (None, Comparison::NOT_EQUAL) => !&equal_to(texts, constant),
        _ => bits(rows, |row| comparison.holds(texts.get(row).cmp(others.map_or(constant, |others| others.get(row))))),
    };
    Some(Truth::new(&holds, &(&left.valid & &right.valid(rows))))
}

/// Compares the length and the first eight bytes without a branch, which the processor would often guess wrong.
fn equal_to(texts: TextReader, constant: &[u8]) -> BooleanBuffer {
    let length = constant.len();
    let mask = low_bytes(length);
    let head = word_at(constant, 0);
    let offsets = texts.offsets;
    bits(offsets.len() - 1, |row| {
        let start = offsets[row] as usize;
        let starts_alike = (offsets[row + 1] as usize - start == length) & (word_at(texts.bytes, start) & mask == head);
        if length > 8 && starts_alike { starts_with(texts.get(row), constant) } else { starts_alike }
    })
}

/// The eight bytes from `start` on, with zeros for those past the end.
#[inline(always)]
pub fn word_at(bytes: &[u8], start: usize) -> u64 {
    match bytes.get(start..).and_then(<[u8]>::first_chunk) {
        Some(word) => u64::from_le_bytes(*word),
        None => last_word(bytes, start),
    }
}

#[cold]
fn last_word(bytes: &[u8], start: usize) -> u64 {
    bytes.iter().skip(start).rfold(0, |word, byte| word << 8 | u64::from(*byte))
}

/// The mask of a word's first `count` bytes.
#[inline(always)]
pub fn low_bytes(count: usize) -> u64 {
    if count >= 8 { u64::MAX } else { (1 << (8 * count)) - 1 }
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

    // A column that is searched is often null, so only its other rows are visited.
    let reader = texts.reader();
    let mut holds = BooleanBufferBuilder::new(texts.valid.len());
    holds.advance(texts.valid.len());
    for row in texts.valid.set_indices() {
        let text = reader.get(row);
        let Some(end) = text.len().checked_sub(last.len()).filter(|end| *end >= first.len()) else { continue };
        let is_match = starts_with(text, first)
            && starts_with(&text[end..], last)
            && middle.iter().try_fold(&text[first.len()..end], |rest, part| after(rest, part.as_bytes())).is_some();
        if is_match {
            holds.set_bit(row, true);
        }
    }
    Some(Truth::new(&holds.finish(), &texts.valid))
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
    let last = last_word(tail, 0);

    // Adding one of these sets the top bit of each byte that is at least the letter.
    let from_first = ONES * u64::from(0x80 - first_letter);
    let past_last = ONES * u64::from(0x80 - first_letter - 26);
    let mut seen = 0;
    let changed = each(words.len() + 1, |at| {
        let word = if at < words.len() { u64::from_le_bytes(words[at]) } else { last };
        seen |= word;
        let letters = word.wrapping_add(from_first) & !word.wrapping_add(past_last) & TOPS;
        (word ^ (letters >> 2)).to_le()
    });
    (seen & TOPS == 0).then(|| Buffer::from_vec(changed))
}
