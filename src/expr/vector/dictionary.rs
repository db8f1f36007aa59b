//! Rows as keys into a list of values, so that work on a value is done once, however many rows have it.

use arrow_buffer::{BooleanBuffer, ScalarBuffer};

use super::text::{low_bytes, word_at};
use super::values::{BitReader, Floats, Integers, TextReader, Vector, bits, each};
use crate::model::Value;

/// The slots of the table that finds repeated values, as a power of two.
const SLOT_BITS: u32 = 10;

/// How many slots a value is looked for in. If it is not found it gets another entry, so no data makes this slow.
const PROBES: usize = 3;

/// 2^64 divided by the golden ratio, for Fibonacci hashing.
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// A value may have several entries, and an entry no rows.
#[derive(Clone)]
pub struct Dictionary {
    pub keys: ScalarBuffer<u32>,
    pub entries: Vec<Value>,
}

impl Dictionary {
    /// With an entry for each row.
    pub fn of_rows(entries: Vec<Value>) -> Dictionary {
        Dictionary { keys: each(entries.len(), |row| row as u32).into(), entries }
    }

    /// Finds the values that repeat.
    pub fn encode(vector: Vector, rows: usize) -> Dictionary {
        let (keys, first_rows) = match &vector {
            Vector::Constant(_) => (vec![0; rows], vec![0]),
            Vector::Truth(truth) => {
                let yes = BitReader::new(&truth.yes);
                find_repeats(&each(rows, |row| u64::from(yes.get(row))), None, &vector.valid(rows))
            }
            Vector::Integers(Integers { values, valid, .. }) => find_repeats(values.inner().typed_data(), None, valid),
            Vector::Floats(Floats { values, valid }) => find_repeats(values.inner().typed_data(), None, valid),
            Vector::Texts(texts) => {
                let reader = texts.reader();
                find_repeats(&each(rows, |row| fingerprint(reader, row)), Some(reader), &texts.valid)
            }
            Vector::Dictionary(dictionary) => return dictionary.clone(),
        };
        Dictionary { keys: keys.into(), entries: first_rows.iter().map(|row| vector.get(*row as usize)).collect() }
    }

    /// The rows whose entry passes a test.
    pub fn rows_where(&self, test: &dyn Fn(&Value) -> bool) -> BooleanBuffer {
        let passes: Vec<bool> = self.entries.iter().map(test).collect();
        let keys: &[u32] = &self.keys;
        if !passes.contains(&false) {
            return BooleanBuffer::new_set(keys.len());
        }
        let passes = passes.as_slice();
        bits(keys.len(), |row| passes[keys[row] as usize])
    }

    /// For each row, a number that is made of its entry. `None` if some entry makes none.
    pub fn gather(&self, number: &dyn Fn(&Value) -> Option<i64>) -> Option<Vec<i64>> {
        let numbers: Vec<i64> = self.entries.iter().map(number).collect::<Option<_>>()?;
        let numbers = numbers.as_slice();
        let keys: &[u32] = &self.keys;
        Some(each(keys.len(), |row| numbers[keys[row] as usize]))
    }
}

/// Up to this many bytes, no two strings have one fingerprint.
const SHORT_TEXT: usize = 7;

/// The bytes of a short string, and a hash of a longer one. The top byte tells the lengths apart.
#[inline(always)]
fn fingerprint(texts: TextReader, row: usize) -> u64 {
    let mut at = texts.offsets[row] as usize;
    let end = texts.offsets[row + 1] as usize;
    let length = end - at;
    let mut print = 0u64;
    while end - at > SHORT_TEXT {
        print = (print ^ word_at(texts.bytes, at)).wrapping_mul(SPREAD).rotate_left(32);
        at += 8;
    }
    print ^= word_at(texts.bytes, at) & low_bytes(end - at);
    if length <= SHORT_TEXT { print | (length as u64) << 56 } else { print | 1 << 63 }
}

/// Gives each row a key, and each key its first row. Rows are alike if their prints are, and their texts too.
fn find_repeats(prints: &[u64], texts: Option<TextReader>, valid: &BooleanBuffer) -> (Vec<u32>, Vec<u32>) {
    const EMPTY: u32 = u32::MAX;
    const SLOTS: usize = 1 << SLOT_BITS;

    let valid = BitReader::new(valid);
    let mut slots = [EMPTY; SLOTS];
    let mut first_rows = vec![0u32; prints.len()];
    let firsts = first_rows.as_mut_slice();
    let mut count = 0;
    let mut null_key = EMPTY;
    let keys = each(prints.len(), |row| {
        let print = prints[row];
        // After one product, evenly spaced values such as hours may still crowd into a few slots.
        let mixed = print.wrapping_mul(SPREAD);
        let mut slot = ((mixed ^ mixed >> 32).wrapping_mul(SPREAD) >> (64 - SLOT_BITS)) as usize;
        let is_valid = valid.get(row);
        if !is_valid && null_key != EMPTY {
            return null_key;
        }

        let mut probes = 0;
        while is_valid && probes < PROBES && slots[slot] != EMPTY {
            let first = firsts[slots[slot] as usize] as usize;
            let is_alike = match texts {
                _ if prints[first] != print => false,
                Some(texts) => print >> 63 == 0 || texts.get(row) == texts.get(first),
                None => true,
            };
            if is_alike {
                return slots[slot];
            }
            slot = (slot + 1) % SLOTS;
            probes += 1;
        }

        let key = count as u32;
        *(if is_valid { &mut slots[slot] } else { &mut null_key }) = key;
        firsts[count] = row as u32;
        count += 1;
        key
    });
    first_rows.truncate(count);
    (keys, first_rows)
}
