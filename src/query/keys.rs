//! Keys for sorting and grouping. A row's values become a run of 64-bit words, and two runs compare as the rows do.
//!
//! A number takes one word or two. A string takes a word for each seven bytes, whose last byte says how many of them
//! count and whether more follow. A null is words of all zeros or all ones, which no value has. So no key is the start
//! of another, and each can be decoded again.

use arrow_array::ArrayRef;

use super::cells::{self, ByteStrings, NEGATIVE_ZERO, Validity};
use crate::error::Result;
use crate::expr::OrderKey;
use crate::model::{Type, Value};

const BYTES_PER_WORD: usize = 7;

/// The last byte of a string's word is one more than the number of its bytes, or this if another word follows.
const CONTINUES: u64 = BYTES_PER_WORD as u64 + 2;

/// With this bit flipped, a signed number orders as an unsigned one.
const SIGN: u64 = 1 << 63;

/// One column of a key.
#[derive(Clone)]
pub struct KeyPart {
    pub ty: Type,
    pub descending: bool,
    pub nulls_first: bool,
}

impl KeyPart {
    /// In Spark's default order.
    pub fn ascending(ty: &Type) -> KeyPart {
        KeyPart { ty: ty.clone(), descending: false, nulls_first: true }
    }

    /// In the order of one item of `ORDER BY`.
    pub fn of(key: &OrderKey) -> KeyPart {
        KeyPart { ty: key.expression.ty().clone(), descending: key.descending, nulls_first: key.nulls_first }
    }

    /// Appends the words of a value, or of a bound on values. Gives false, and appends none, if the type has no place
    /// for it.
    pub fn write(&self, value: &Value, key: &mut Vec<u64>) -> bool {
        let start = key.len();
        if value.is_null() {
            key.resize(start + self.least_words(), self.null_word());
            return true;
        }

        if cells::is_bytes(&self.ty) {
            let Some(bytes) = value.as_bytes() else { return false };
            key.resize(start + words_for(bytes.len()), 0);
            put_bytes(key, start, bytes, 0, bytes.len(), self.inversion());
            return true;
        }

        // A bound that has been widened may lie past every value, where nulls are.
        let greatest = if self.is_wide() { i128::MAX - 1 } else { i128::from(i64::MAX - 1) };
        let Some(rank) = cells::rank_of(value, &self.ty) else { return false };
        key.resize(start + self.least_words(), 0);
        self.number_layout().put(key, start, rank.clamp(-greatest, greatest));
        true
    }

    /// Takes a value off the front of a key. `None` if the words are not those of a value.
    pub fn read(&self, key: &mut &[u64]) -> Option<Value> {
        let (words, rest) = key.split_at_checked(self.least_words())?;
        if words.iter().all(|word| *word == self.null_word()) {
            *key = rest;
            return Some(Value::Null);
        }

        let inversion = self.inversion();
        if !cells::is_bytes(&self.ty) {
            *key = rest;
            let high = i128::from((words[0] ^ inversion ^ SIGN) as i64);
            let rank = words.get(1).map_or(high, |low| high << 64 | i128::from(low ^ inversion));
            return cells::value_of_rank(rank, &self.ty);
        }

        let mut bytes = Vec::new();
        loop {
            let word = key.split_off_first()? ^ inversion;
            let marker = word & 0xff;
            let length = (marker as usize).checked_sub(1)?.min(BYTES_PER_WORD);
            bytes.extend_from_slice(&word.to_be_bytes()[..length]);
            if marker != CONTINUES {
                return cells::value_of_bytes(bytes, &self.ty);
            }
        }
    }

    /// Whether one word has no room for both the values and null.
    fn is_wide(&self) -> bool {
        matches!(self.ty, Type::Long | Type::Timestamp { .. } | Type::Decimal { .. })
    }

    /// The words of a null, and of any number.
    fn least_words(&self) -> usize {
        1 + usize::from(self.is_wide())
    }

    fn null_word(&self) -> u64 {
        if self.nulls_first { 0 } else { u64::MAX }
    }

    /// The bits to flip in each word of a value.
    fn inversion(&self) -> u64 {
        if self.descending { u64::MAX } else { 0 }
    }

    fn number_layout(&self) -> NumberLayout {
        NumberLayout { is_wide: self.is_wide(), is_float: self.ty.is_float(), inversion: self.inversion() }
    }
}

/// What a loop needs to know to write a number.
#[derive(Clone, Copy)]
struct NumberLayout {
    is_wide: bool,
    is_float: bool,
    inversion: u64,
}

impl NumberLayout {
    #[inline(always)]
    fn put(self, words: &mut [u64], at: usize, rank: i128) {
        if self.is_wide {
            words[at] = (rank >> 64) as u64 ^ SIGN ^ self.inversion;
            words[at + 1] = rank as u64 ^ self.inversion;
        } else {
            // The two zeros are one key.
            let rank = if self.is_float && rank == NEGATIVE_ZERO { 0 } else { rank };
            words[at] = rank as u64 ^ SIGN ^ self.inversion;
        }
    }
}

#[inline(always)]
fn words_for(bytes: usize) -> usize {
    if bytes <= BYTES_PER_WORD { 1 } else { 1 + (bytes - 1) / BYTES_PER_WORD }
}

/// Writes `bytes[start..end]` from the word `at` on, and gives the place after it.
#[inline(always)]
fn put_bytes(words: &mut [u64], mut at: usize, bytes: &[u8], mut start: usize, end: usize, inversion: u64) -> usize {
    loop {
        let continues = end - start > BYTES_PER_WORD;
        let length = if continues { BYTES_PER_WORD } else { end - start };
        let marker = if continues { CONTINUES } else { length as u64 + 1 };
        let own_bytes = word_at(bytes, start) & !(u64::MAX >> (8 * length));
        words[at] = (own_bytes | marker) ^ inversion;
        at += 1;
        start += length;
        if !continues {
            return at;
        }
    }
}

/// The eight bytes at `start` as a big-endian number, padded with zeros.
#[inline(always)]
fn word_at(bytes: &[u8], start: usize) -> u64 {
    let rest = bytes.get(start..).unwrap_or(&[]);
    match rest.first_chunk() {
        Some(word) => u64::from_be_bytes(*word),
        None => rest.iter().rev().fold(0, |word, byte| word >> 8 | u64::from(*byte) << 56),
    }
}

/// The keys of some rows.
pub struct Keys {
    words: Vec<u64>,
    /// Where each key starts in `words`, and where the last ends.
    starts: Vec<u32>,
}

impl Default for Keys {
    fn default() -> Keys {
        Keys { words: Vec::new(), starts: vec![0] }
    }
}

impl Keys {
    /// The keys of `rows` rows, from an array for each part. It works a column at a time.
    pub fn encode(parts: &[KeyPart], arrays: &[ArrayRef], rows: usize) -> Result<Keys> {
        let starts = key_starts(parts, arrays, rows)?;
        let mut words = vec![0; starts[rows] as usize];
        let mut places = starts[..rows].to_vec();
        for (part, array) in parts.iter().zip(arrays) {
            if cells::is_bytes(&part.ty) {
                encode_bytes(part, array, &mut words, &mut places)?;
            } else {
                encode_numbers(part, array, &mut words, &mut places)?;
            }
        }
        Ok(Keys { words, starts })
    }

    /// How many keys there are.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The key of a row.
    pub fn get(&self, row: usize) -> &[u64] {
        &self.words[self.starts[row] as usize..self.starts[row + 1] as usize]
    }

    /// Adds a key after the others.
    pub fn push(&mut self, key: &[u64]) {
        reserve_gently(&mut self.words, key.len());
        reserve_gently(&mut self.starts, 1);
        self.words.extend_from_slice(key);
        self.starts.push(self.words.len() as u32);
    }

    /// Borrows the keys in the form that a loop reads.
    pub fn view(&self) -> KeysView<'_> {
        KeysView { words: &self.words, starts: &self.starts }
    }

    /// The bytes that the keys hold.
    pub fn memory_size(&self) -> usize {
        size_of::<Keys>() + 8 * self.words.capacity() + 4 * self.starts.capacity()
    }
}

/// [`Keys`], borrowed.
#[derive(Clone, Copy)]
pub struct KeysView<'a> {
    words: &'a [u64],
    starts: &'a [u32],
}

impl KeysView<'_> {
    /// A hash of one key, whose high and low bits are equally good. Without the seed, keys cannot be made to collide.
    #[inline(always)]
    pub fn hash(self, row: usize, seed: u64) -> u64 {
        // The constants are those of SplitMix64.
        let mut hash = seed;
        let mut at = self.starts[row] as usize;
        let end = self.starts[row + 1] as usize;
        while at < end {
            hash ^= self.words[at];
            hash = (hash ^ hash >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            hash = (hash ^ hash >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            hash ^= hash >> 31;
            at += 1;
        }
        hash
    }

    /// Whether a key equals one of `others`, which has the same parts.
    #[inline(always)]
    pub fn equals(self, row: usize, others: KeysView<'_>, other_row: usize) -> bool {
        let mut at = self.starts[row] as usize;
        let mut other_at = others.starts[other_row] as usize;
        let end = self.starts[row + 1] as usize;
        // No key is the start of another, so two that differ do so before either ends.
        while at < end && self.words[at] == others.words[other_at] {
            at += 1;
            other_at += 1;
        }
        at == end
    }
}

/// Makes room for `more` items. Doubling would leave up to half of a share of the budget unused.
pub fn reserve_gently<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        items.reserve_exact(more.max(items.len() / 4).max(16));
    }
}

/// Where each row's key will start, and where the last will end.
fn key_starts(parts: &[KeyPart], arrays: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
    let mut all_starts = vec![0u32; rows + 1];
    let starts = &mut all_starts[..];

    // At first, each row's entry counts the words that its strings need beyond their first.
    for (_, array) in parts.iter().zip(arrays).filter(|(part, _)| cells::is_bytes(&part.ty)) {
        let strings = ByteStrings::of(array)?;
        let offsets = &strings.offsets[..];
        let validity = Validity::of(array);
        let valid = validity.bits();
        let mut row = 0;
        while row < rows {
            let length = (offsets[row + 1] - offsets[row]) as usize;
            if length > BYTES_PER_WORD && valid.has(row) {
                starts[row + 1] += words_for(length) as u32 - 1;
            }
            row += 1;
        }
    }

    let least_words = parts.iter().map(KeyPart::least_words).sum::<usize>() as u32;
    let mut row = 0;
    while row < rows {
        starts[row + 1] += starts[row] + least_words;
        row += 1;
    }
    Ok(all_starts)
}

/// Writes each row's value at its place in `words`, and moves that place on.
fn encode_numbers(part: &KeyPart, array: &ArrayRef, words: &mut [u64], places: &mut [u32]) -> Result<()> {
    let ranks = cells::ranks_of(array)?;
    let ranks = &ranks[..];
    let validity = Validity::of(array);
    let valid = validity.bits();
    let layout = part.number_layout();
    let width = part.least_words();
    let null_word = part.null_word();

    let mut row = 0;
    while row < places.len() {
        let at = places[row] as usize;
        if valid.has(row) {
            layout.put(words, at, ranks[row]);
        } else {
            words[at] = null_word;
            words[at + width - 1] = null_word;
        }
        places[row] += width as u32;
        row += 1;
    }
    Ok(())
}

/// As [`encode_numbers`], for strings and binaries.
fn encode_bytes(part: &KeyPart, array: &ArrayRef, words: &mut [u64], places: &mut [u32]) -> Result<()> {
    let strings = ByteStrings::of(array)?;
    let bytes = strings.bytes.as_slice();
    let offsets = &strings.offsets[..];
    let validity = Validity::of(array);
    let valid = validity.bits();
    let inversion = part.inversion();
    let null_word = part.null_word();

    let mut row = 0;
    while row < places.len() {
        let at = places[row] as usize;
        if valid.has(row) {
            places[row] =
                put_bytes(words, at, bytes, offsets[row] as usize, offsets[row + 1] as usize, inversion) as u32;
        } else {
            words[at] = null_word;
            places[row] += 1;
        }
        row += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;

    use super::*;
    use crate::model::arrow::array_of;

    /// For each type, values in ascending order.
    fn samples() -> Vec<(Type, Vec<Value>)> {
        let most_digits = 10i128.pow(38) - 1;
        let floats = [f64::NEG_INFINITY, -1.5, -f64::MIN_POSITIVE, 0.0, 2.0, f64::INFINITY, f64::NAN];
        let texts =
            ["", "\0", "a", "a\0", "abcdefg", "abcdefg\0", "abcdefgh", "abcdefghijklmn", "abcdefghijklmno", "é"];
        let decimals = [-most_digits, -1, 0, 1 << 64, most_digits];
        vec![
            (Type::Boolean, [false, true].map(Value::Bool).into()),
            (Type::Byte, [-128, 0, 127].map(Value::Int).into()),
            (Type::Long, [i64::MIN, -1, 0, i64::MAX].map(Value::Int).into()),
            (Type::Double, floats.map(Value::Float).into()),
            (Type::Decimal { precision: 38, scale: 2 }, decimals.map(|digits| Value::Decimal(digits, 2)).into()),
            (Type::Date, [i32::MIN, 0, i32::MAX].map(Value::Date).into()),
            (Type::TIMESTAMP, [i64::MIN, -1, i64::MAX].map(Value::from_micros).into()),
            (Type::String, texts.map(|text| Value::Str(text.into())).into()),
            (Type::Fixed(8), [[0; 8], [0xff; 8]].map(|bytes| Value::Bytes(bytes.into())).into()),
        ]
    }

    #[test]
    fn keys_order_as_their_values_do_and_give_them_back() {
        for (ty, ascending) in samples() {
            for (descending, nulls_first) in [(false, true), (false, false), (true, true), (true, false)] {
                let mut values = ascending.clone();
                if descending {
                    values.reverse();
                }
                values.insert(if nulls_first { 0 } else { values.len() }, Value::Null);

                let part = KeyPart { ty: ty.clone(), descending, nulls_first };
                let array = array_of(&ty, &values).unwrap();
                let keys = Keys::encode(std::slice::from_ref(&part), &[array], values.len()).unwrap();
                for (row, value) in values.iter().enumerate() {
                    let mut key = keys.get(row);
                    assert!(row == 0 || keys.get(row - 1) < key, "{ty} {value}");

                    let mut written = Vec::new();
                    assert!(part.write(value, &mut written));
                    assert_eq!(written, key, "{ty} {value}");
                    assert_eq!(part.read(&mut key).unwrap().order(value), Ordering::Equal, "{ty} {value}");
                    assert!(key.is_empty());
                }
            }
        }
    }

    #[test]
    fn zeros_are_one_key_and_so_are_nans() {
        let values = [0.0, -0.0, f64::NAN, -f64::NAN].map(Value::Float);
        let array = array_of(&Type::Double, &values).unwrap();
        let keys = Keys::encode(&[KeyPart::ascending(&Type::Double)], &[array], 4).unwrap();
        assert_eq!(keys.get(0), keys.get(1));
        assert_eq!(keys.get(2), keys.get(3));
    }
}
