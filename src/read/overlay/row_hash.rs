//! Tells rows apart by a hash of 128 bits, which stands for values of any length.
//!
//! The hash is SipHash under a random key, so nobody can choose two rows that it confuses.

use std::hash::{DefaultHasher, Hasher};

use arrow_array::RecordBatch;

use crate::error::Result;
use crate::io::Io;
use crate::model::Schema;
use crate::model::arrow::{column_of, values_of};

/// The rows whose values are decoded at a time.
const STEP_ROWS: usize = 1024;

/// Hashes under one key. Those of two hashers cannot be compared.
pub struct RowHasher(DefaultHasher);

impl RowHasher {
    /// With a new key.
    pub fn new(io: &Io) -> RowHasher {
        let mut keyed = DefaultHasher::new();
        keyed.write_u64(io.random());
        keyed.write_u64(io.random());
        RowHasher(keyed)
    }

    /// For each row, the hash of the fields `ids` and their values. Null equals null, and NaN equals NaN.
    pub async fn hash_rows(&self, io: &Io, batch: &RecordBatch, schema: &Schema, ids: &[i32]) -> Result<Vec<u128>> {
        let mut start_of_row = self.0.clone();
        let mut columns = Vec::with_capacity(ids.len());
        for id in ids {
            start_of_row.write_i32(*id);
            columns.push(column_of(batch, schema, *id)?);
        }

        let mut hashes = Vec::with_capacity(batch.num_rows());
        let mut key = Vec::new();
        while hashes.len() < batch.num_rows() {
            let mut rows = vec![start_of_row.clone(); STEP_ROWS.min(batch.num_rows() - hashes.len())];
            for column in &columns {
                io.pace(64 * rows.len()).await?;
                let values = values_of(&column.slice(hashes.len(), rows.len()))?;
                for (row, value) in rows.iter_mut().zip(&values) {
                    key.clear();
                    value.write_key(&mut key);
                    row.write(&key);
                }
            }
            hashes.extend(rows.iter_mut().map(finish));
        }
        Ok(hashes)
    }
}

/// The hashes of two different messages are independent, so a byte more gives another 64 bits.
fn finish(row: &mut DefaultHasher) -> u128 {
    let high = row.finish();
    row.write_u8(0xff);
    u128::from(high) << 64 | u128::from(row.finish())
}
