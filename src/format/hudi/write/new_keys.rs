//! The keys that a write brings into the partitions of a merge-on-read table.
//!
//! Spark's default index looks for a key in base files alone. If a log has deleted the key from one file group, and we
//! insert it into another, Spark's next upsert would update both and so double the row. The first group therefore gets
//! a base file without the key.

use std::collections::{BTreeMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use arrow_array::RecordBatch;

use super::write_handle::WriteContext;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};
use crate::model::arrow::tuples_of;
use crate::model::{Slice, Value};

/// What a hash table spends on a hash.
const ENTRY_BYTES: usize = 24;

/// The keys and the partitions of the new rows.
pub struct NewKeys {
    /// `None` once they are too many, and any key may be among them. A false match only copies a file group.
    hashes: Option<HashSet<u64>>,
    /// By [`partition_key`].
    partitions: BTreeMap<Vec<u8>, Vec<Value>>,
    memory: Reservation,
}

/// Null and the empty string share a folder.
fn partition_key(partition: &[Value]) -> Vec<u8> {
    let as_stored = |value: &Value| if value.as_str() == Some("") { Value::Null } else { value.clone() };
    Value::key(&partition.iter().map(as_stored).collect::<Vec<_>>())
}

/// Stands for a key in a partition.
pub fn hash_of(key: &str, partition: &[Value]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (key, partition_key(partition)).hash(&mut hasher);
    hasher.finish()
}

impl NewKeys {
    /// None yet.
    pub fn new(io: &Io) -> NewKeys {
        NewKeys { hashes: Some(HashSet::new()), partitions: BTreeMap::new(), memory: io.reservation("inserted keys") }
    }

    /// Adds those of a batch of the layout's columns.
    pub fn add(&mut self, context: &WriteContext, batch: &RecordBatch) -> Result<()> {
        let Some(encoding) = context.keys.as_ref().filter(|encoding| !encoding.keys.ids.is_empty()) else {
            return Ok(());
        };
        let schema = &context.write_config.schema;
        let keys = encoding.keys.column(batch, schema)?;
        let partitions = tuples_of(batch, schema, &context.write_config.partition_sources())?;
        for (key, partition) in keys.iter().zip(partitions) {
            if let Some(hashes) = &mut self.hashes {
                hashes.extend(key.map(|key| hash_of(key, &partition)));
            }
            self.partitions.insert(partition_key(&partition), partition);
        }

        self.hashes.take_if(|hashes| ENTRY_BYTES * hashes.len() > context.io.share(Share::LogFiles));
        self.memory.resize(ENTRY_BYTES * self.hashes.as_ref().map_or(0, HashSet::len) + 128 * self.partitions.len())
    }

    /// The partitions that get new keys.
    pub fn partitions(&self) -> Vec<Vec<Value>> {
        self.partitions.values().cloned().collect()
    }

    /// Whether a slice with a base file lies in one of those.
    pub fn may_be_hidden_in(&self, slice: &Slice) -> bool {
        slice.file.is_some() && self.partitions.contains_key(&partition_key(&slice.partition))
    }

    /// Whether this may be the [`hash_of`] one of the keys.
    pub fn may_have(&self, hash: u64) -> bool {
        self.hashes.as_ref().is_none_or(|hashes| hashes.contains(&hash))
    }
}
