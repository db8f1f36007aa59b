//! The keys that an upsert inserts into a merge-on-read table.
//!
//! Spark's default index looks for a key in base files alone. If a log has deleted the key from one file group, and we
//! insert it into another, Spark's next upsert would update both and so double the row. The first group therefore gets
//! a base file without the key.

use std::collections::{BTreeMap, HashSet};

use arrow_array::RecordBatch;

use super::write_handle::WriteContext;
use crate::error::Result;
use crate::io::{Io, Reservation};
use crate::model::arrow::tuples_of;
use crate::model::{Slice, Value};

/// What a hash table spends on a checksum.
const ENTRY_BYTES: usize = 12;

/// The keys and the partitions of the inserted rows.
pub struct NewKeys {
    /// A false match only copies a file group that could have stayed.
    checksums: HashSet<u32>,
    /// By [`Value::key`].
    partitions: BTreeMap<Vec<u8>, Vec<Value>>,
    memory: Reservation,
}

impl NewKeys {
    /// None yet.
    pub fn new(io: &Io) -> NewKeys {
        NewKeys { checksums: HashSet::new(), partitions: BTreeMap::new(), memory: io.reservation("inserted keys") }
    }

    /// Adds those of a batch of the layout's columns.
    pub fn add(&mut self, context: &WriteContext, batch: &RecordBatch) -> Result<()> {
        let Some(encoding) = context.keys.as_ref().filter(|encoding| !encoding.keys.ids.is_empty()) else {
            return Ok(());
        };
        let schema = &context.write_config.schema;
        let keys = encoding.keys.column(batch, schema)?;
        self.checksums.extend(keys.iter().flatten().map(|key| crc32fast::hash(key.as_bytes())));

        for partition in tuples_of(batch, schema, &context.write_config.partition_sources())? {
            self.partitions.insert(Value::key(&partition), partition);
        }
        self.memory.resize(ENTRY_BYTES * self.checksums.len() + 128 * self.partitions.len())
    }

    /// The partitions that get new keys.
    pub fn partitions(&self) -> impl Iterator<Item = &Vec<Value>> {
        self.partitions.values()
    }

    /// Whether a slice with logs lies in one of those. Null and the empty string share a folder.
    pub fn may_be_hidden_in(&self, slice: &Slice) -> bool {
        let is_near = || {
            self.partitions.contains_key(&Value::key(&slice.partition)) || slice.partition.iter().any(Value::is_null)
        };
        slice.file.is_some() && !slice.overlays.is_empty() && !self.checksums.is_empty() && is_near()
    }

    /// Whether this may be one of the keys.
    pub fn may_have(&self, key: &str) -> bool {
        self.checksums.contains(&crc32fast::hash(key.as_bytes()))
    }
}
