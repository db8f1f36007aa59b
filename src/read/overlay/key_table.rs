//! The keys of many equality delete files in one hash table, so that a row is looked up once however many there are.
//!
//! A key is kept as 96 bits of its hash. A billion rows and a million keys have one chance in 10^13 of a false match.

use std::collections::HashMap;

use crate::error::Result;
use crate::io::{Io, Reservation};

/// Keys are stored in chunks, so that growing moves none of them.
const CHUNK_KEYS: usize = 4096;

/// The most that a bucket holds on average.
const KEYS_PER_BUCKET: usize = 2;

/// What a key takes at most, with its part of the buckets.
pub const KEY_BYTES: usize = size_of::<Key>() + size_of::<u32>();

/// What a file takes beside its path.
const FILE_BYTES: usize = 64;

/// Ends a bucket.
const NONE: u32 = u32::MAX;

struct Key {
    high: u64,
    low: u32,
    /// The key that was added to the same bucket before it.
    next: u32,
}

/// The keys from this one on are of this file, up to the next run.
struct Run {
    first_key: u32,
    file: usize,
}

/// Keys, each with the file that deletes it.
pub struct KeyTable {
    /// The number of each file, by its path.
    files: HashMap<String, usize>,
    file_bytes: usize,
    chunks: Vec<Vec<Key>>,
    runs: Vec<Run>,
    /// The newest key of each bucket. Their number is a power of two.
    buckets: Vec<u32>,
    len: usize,
    held: Reservation,
}

impl KeyTable {
    /// With no files.
    pub fn new(io: &Io) -> KeyTable {
        KeyTable {
            files: HashMap::new(),
            file_bytes: 0,
            chunks: Vec::new(),
            runs: Vec::new(),
            buckets: vec![NONE],
            len: 0,
            held: io.reservation("equality deletes"),
        }
    }

    /// The number of keys.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The bytes that it holds.
    pub fn memory_size(&self) -> usize {
        self.held.bytes()
    }

    /// How many files it has.
    pub fn file_count(&self) -> usize {
        self.files.len()
    }

    /// The number of a file that it has.
    pub fn number_of(&self, path: &str) -> Option<usize> {
        self.files.get(path).copied()
    }

    /// Gives the next number to a new file, whose keys are still to come.
    pub fn add_file(&mut self, path: &str) -> usize {
        let number = self.files.len();
        self.files.insert(path.to_owned(), number);
        self.file_bytes += path.len() + FILE_BYTES;
        number
    }

    /// Adds some keys of a file.
    pub fn add_keys(&mut self, file: usize, hashes: &[u128]) -> Result<()> {
        let len = self.len + hashes.len();
        let buckets = len.div_ceil(KEYS_PER_BUCKET).next_power_of_two();
        let key_bytes = len.next_multiple_of(CHUNK_KEYS) * size_of::<Key>();
        self.held.resize(key_bytes + buckets * size_of::<u32>() + self.file_bytes)?;
        if buckets > self.buckets.len() {
            self.rebuild_buckets(buckets);
        }

        self.runs.push(Run { first_key: self.len as u32, file });
        for hash in hashes {
            if self.len.is_multiple_of(CHUNK_KEYS) {
                self.chunks.push(Vec::with_capacity(CHUNK_KEYS));
            }
            let low = *hash as u32;
            let bucket = low as usize & (self.buckets.len() - 1);
            self.chunks[self.len / CHUNK_KEYS].push(Key { high: (hash >> 64) as u64, low, next: self.buckets[bucket] });
            self.buckets[bucket] = self.len as u32;
            self.len += 1;
        }
        Ok(())
    }

    /// Forgets the keys, but not the numbers of the files.
    pub fn clear_keys(&mut self) {
        self.chunks.clear();
        self.runs.clear();
        self.buckets = vec![NONE];
        self.len = 0;
    }

    /// Whether any of the files that are marked in `applies` has a key here.
    pub fn has_keys_of(&self, applies: &[bool]) -> bool {
        self.runs.iter().any(|run| applies.get(run.file) == Some(&true))
    }

    /// Whether one of the files that are marked in `applies` has this key.
    pub fn contains(&self, hash: u128, applies: &[bool]) -> bool {
        let high = (hash >> 64) as u64;
        let low = hash as u32;
        let mut index = self.buckets[low as usize & (self.buckets.len() - 1)];
        while index != NONE {
            let key = &self.chunks[index as usize / CHUNK_KEYS][index as usize % CHUNK_KEYS];
            if key.high == high && key.low == low && applies.get(self.file_of(index)) == Some(&true) {
                return true;
            }
            index = key.next;
        }
        false
    }

    fn file_of(&self, key: u32) -> usize {
        self.runs[self.runs.partition_point(|run| run.first_key <= key) - 1].file
    }

    fn rebuild_buckets(&mut self, count: usize) {
        // The old ones are freed first.
        self.buckets = Vec::new();
        self.buckets = vec![NONE; count];
        for (index, key) in self.chunks.iter_mut().flatten().enumerate() {
            key.next = std::mem::replace(&mut self.buckets[key.low as usize & (count - 1)], index as u32);
        }
    }
}
