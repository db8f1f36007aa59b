//! Orders rows so that those near each other in several columns are near each other in a file. Values
//! become ranks in a sample, so that skew and type do not matter. The curve is Hilbert's: it has none of
//! the Z curve's jumps, each of which would widen a file's bounds.

use arrow_array::RecordBatch;

use crate::error::Result;
use crate::model::{Schema, SortKey, Value};
use crate::write::order::{key_values, write_sort_key};

/// How many rows the sample holds. A rank tells that many apart.
const SAMPLE_ROWS: usize = 4096;
const RANK_BITS: u32 = 12;

/// Longer values rank by their start.
const KEY_BYTES: usize = 128;

/// A Hilbert curve through the ranks of several keys. It samples all rows first, and then gives their sort keys.
pub struct Curve {
    keys: Vec<SortKey>,
    /// For each key, a reservoir of its encoded values.
    samples: Vec<Vec<Vec<u8>>>,
    rows_seen: u64,
    random: Xorshift,
}

fn encode(value: &Value, key: &SortKey) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(32);
    write_sort_key(value, key, &mut bytes);
    bytes.truncate(KEY_BYTES);
    bytes
}

impl Curve {
    /// `seed` is any random number.
    pub fn new(keys: &[SortKey], seed: u64) -> Curve {
        Curve { keys: keys.to_vec(), samples: vec![Vec::new(); keys.len()], rows_seen: 0, random: Xorshift(seed | 1) }
    }

    /// Reservoir sampling: each row so far has the same chance to be in the sample.
    pub fn sample(&mut self, batch: &RecordBatch, schema: &Schema) -> Result<()> {
        let columns = key_values(batch, schema, &self.keys)?;
        for row in 0..batch.num_rows() {
            self.rows_seen += 1;
            let has_room = self.rows_seen <= SAMPLE_ROWS as u64;
            let slot = if has_room { self.rows_seen - 1 } else { self.random.next() % self.rows_seen };
            if slot >= SAMPLE_ROWS as u64 {
                continue;
            }

            let slot = slot as usize;
            for ((sample, values), key) in self.samples.iter_mut().zip(&columns).zip(&self.keys) {
                sample.resize(sample.len().max(slot + 1), Vec::new());
                sample[slot].clone_from(&encode(&values[row], key));
            }
        }
        Ok(())
    }

    /// Call it after the last [`Curve::sample`].
    pub fn end_sampling(&mut self) {
        for sample in &mut self.samples {
            sample.sort_unstable();
        }
    }

    /// Appends the row's distance along the curve. `columns` has the values of each key.
    pub fn write_key(&self, columns: &[Vec<Value>], row: usize, bytes: &mut Vec<u8>) {
        let mut point = Vec::with_capacity(self.keys.len());
        for ((sample, values), key) in self.samples.iter().zip(columns).zip(&self.keys) {
            point.push(rank(sample, &encode(&values[row], key)));
        }
        transpose(&mut point);

        // Interleave the bits of the axes, highest first.
        let start = bytes.len();
        bytes.resize(start + (point.len() * RANK_BITS as usize).div_ceil(8), 0);
        let bits = (0..RANK_BITS).rev().flat_map(|bit| point.iter().map(move |axis| (axis >> bit & 1) as u8));
        bits.enumerate().for_each(|(place, bit)| bytes[start + place / 8] |= bit << (7 - place % 8));
    }
}

/// The share of the sorted sample that is below the value, in [`RANK_BITS`] bits.
fn rank(sample: &[Vec<u8>], encoded: &Vec<u8>) -> u32 {
    let below = sample.partition_point(|known| known < encoded);
    ((below << RANK_BITS) / sample.len().max(1)).min((1 << RANK_BITS) - 1) as u32
}

/// Asking the host for each row's random number would be slow. The state is never zero.
struct Xorshift(u64);

impl Xorshift {
    fn next(&mut self) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0
    }
}

/// Turns a point into numbers whose interleaved bits are its distance along the curve (J. Skilling,
/// "Programming the Hilbert curve", 2004).
fn transpose(point: &mut [u32]) {
    let levels = || (1..RANK_BITS).rev().map(|bit| 1u32 << bit);
    for level in levels() {
        for axis in 0..point.len() {
            if point[axis] & level != 0 {
                point[0] ^= level - 1;
            } else {
                let differing = (point[0] ^ point[axis]) & (level - 1);
                point[0] ^= differing;
                point[axis] ^= differing;
            }
        }
    }

    // Gray code.
    (1..point.len()).for_each(|axis| point[axis] ^= point[axis - 1]);
    let last = point.last().copied().unwrap_or(0);
    let flips = levels().filter(|level| last & level != 0).fold(0, |flips, level| flips ^ (level - 1));
    point.iter_mut().for_each(|axis| *axis ^= flips);
}
