//! Sorts rows by keys that compare as plain bytes.

use std::ops::Range;

use arrow_array::RecordBatch;

use super::gather::Picks;
use crate::error::Result;
use crate::io::Io;
use crate::model::{Schema, SortKey, Value, arrow};

/// The memory that sorting takes for each row, with a key of a common length.
pub const SORT_BYTES_PER_ROW: usize = 40;

/// The most rows that are sorted between two pauses.
const RUN_ROWS: usize = 8192;

/// Appends bytes that order values of one type as the key says. No encoding is a prefix of another.
pub fn write_sort_key(value: &Value, key: &SortKey, bytes: &mut Vec<u8>) {
    if value.is_null() {
        bytes.push(if key.nulls_first { 0 } else { 2 });
        return;
    }
    bytes.push(1);

    let start = bytes.len();
    // With its sign bit flipped, a big-endian number compares as bytes do.
    let mut long = |number: i64| bytes.extend_from_slice(&(number ^ i64::MIN).to_be_bytes());
    match value {
        Value::Bool(flag) => long((*flag).into()),
        Value::Int(number) | Value::Time(number) => long(*number),
        Value::Date(days) => long((*days).into()),
        Value::Float(number) if number.is_nan() => long(i64::MAX),
        Value::Float(number) => {
            let bits = number.to_bits() as i64;
            long(if bits < 0 { bits ^ i64::MAX } else { bits });
        }
        Value::Decimal(number, _) | Value::Timestamp(number) => {
            bytes.extend_from_slice(&(number ^ i128::MIN).to_be_bytes());
        }
        _ => {
            // Two zeros end the value, so a zero within it is followed by a one.
            for byte in value.as_bytes().unwrap_or_default() {
                bytes.push(*byte);
                if *byte == 0 {
                    bytes.push(1);
                }
            }
            bytes.extend_from_slice(&[0, 0]);
        }
    }
    if key.descending {
        bytes[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// For each key, its value in each row.
pub fn key_values(batch: &RecordBatch, schema: &Schema, keys: &[SortKey]) -> Result<Vec<Vec<Value>>> {
    let of = |key: &SortKey| {
        let values = arrow::values_of(&arrow::column_of(batch, schema, key.source)?)?;
        values.iter().map(|value| key.transform.apply(value)).collect()
    };
    keys.iter().map(of).collect()
}

/// Appends a row's key, given the values of [`key_values`] and the row's number.
pub type KeyWriter<'a> = dyn Fn(&[Vec<Value>], usize, &mut Vec<u8>) + 'a;

/// A row, and where its key is in [`Sorted::keys`].
#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    end: u32,
    batch: u32,
    row: u32,
}

/// Batches, and the order of their rows. Equal rows keep their order.
pub struct Sorted {
    batches: Vec<RecordBatch>,
    keys: Vec<u8>,
    entries: Vec<Entry>,
}

impl Sorted {
    /// Sorts by one key after the other.
    pub async fn by_keys(io: &Io, batches: Vec<RecordBatch>, schema: &Schema, keys: &[SortKey]) -> Result<Sorted> {
        let write = |columns: &[Vec<Value>], row: usize, bytes: &mut Vec<u8>| {
            columns.iter().zip(keys).for_each(|(values, key)| write_sort_key(&values[row], key, bytes));
        };
        Sorted::new(io, batches, schema, keys, &write).await
    }

    /// Sorts by the bytes that `write` makes of the values of `keys`.
    pub async fn new(
        io: &Io,
        batches: Vec<RecordBatch>,
        schema: &Schema,
        keys: &[SortKey],
        write: &KeyWriter<'_>,
    ) -> Result<Sorted> {
        let mut bytes = Vec::new();
        let mut entries = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
        for (index, batch) in batches.iter().enumerate() {
            let columns = key_values(batch, schema, keys)?;
            for row in 0..batch.num_rows() {
                let start = bytes.len() as u32;
                write(&columns, row, &mut bytes);
                entries.push(Entry { start, end: bytes.len() as u32, batch: index as u32, row: row as u32 });
            }
            io.pace(batch.num_rows() * SORT_BYTES_PER_ROW).await?;
        }

        // Splitting at the median is the first step of a quicksort, and lets the event loop in between steps.
        let key = |entry: &Entry| (&bytes[entry.start as usize..entry.end as usize], entry.start);
        let compare = |a: &Entry, b: &Entry| key(a).cmp(&key(b));
        let mut unsorted = vec![&mut entries[..]];
        while let Some(part) = unsorted.pop() {
            if part.len() <= RUN_ROWS {
                part.sort_unstable_by(compare);
            } else {
                let (lesser, _, greater) = part.select_nth_unstable_by(part.len() / 2, compare);
                unsorted.extend([lesser, greater]);
            }
            io.pause().await?;
        }
        Ok(Sorted { batches, keys: bytes, entries })
    }

    /// How many rows there are.
    pub fn rows(&self) -> usize {
        self.entries.len()
    }

    /// The key of the row at this position of the order.
    pub fn key(&self, position: usize) -> &[u8] {
        self.entries.get(position).map_or(&[], |entry| self.key_of(entry))
    }

    /// How many rows have this key or a lesser one.
    pub fn rows_up_to(&self, key: &[u8]) -> usize {
        self.entries.partition_point(|entry| self.key_of(entry) <= key)
    }

    /// The rows at these positions of the order, `size` at a time.
    pub fn batches(&self, positions: Range<usize>, size: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        self.entries[positions].chunks(size.max(1)).map(|entries| {
            let mut picks = Picks::default();
            for entry in entries {
                picks.push(entry.batch as usize, entry.row as usize);
            }
            picks.gather(&self.batches)
        })
    }

    fn key_of(&self, entry: &Entry) -> &[u8] {
        &self.keys[entry.start as usize..entry.end as usize]
    }
}
