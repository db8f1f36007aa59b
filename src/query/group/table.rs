//! A hash table that numbers keys in the order of their first appearance.
//!
//! It keeps all keys in one vector. A `HashMap` would allocate each apart, and make several calls for each row.

use crate::query::keys::{Keys, KeysView, reserve_gently};

/// In place of a group's number, for a row that is left out.
pub const NO_GROUP: u32 = u32::MAX;

const FIRST_SLOTS: usize = 16;

/// Up to this many keys, a table is kept an eighth full rather than half. Collisions are most of a lookup's time.
const FEW_KEYS: usize = 2048;

/// How many different hashes there are.
const HASHES: u64 = 1 << 32;

/// A stretch of the hashes of keys.
#[derive(Clone, Copy)]
pub struct HashRange {
    seed: u64,
    start: u64,
    /// It may reach past the last hash.
    width: u64,
}

impl HashRange {
    /// Every hash under this seed.
    pub fn all(seed: u64) -> HashRange {
        HashRange { seed, start: 0, width: HASHES }
    }

    /// The ranges that follow it are as narrow.
    pub fn first_half(self) -> HashRange {
        HashRange { width: self.width.div_ceil(2), ..self }
    }

    /// The range of the same width that starts where `part` ends, unless no hash is left there.
    pub fn after(self, part: HashRange) -> Option<HashRange> {
        (part.end() < HASHES).then_some(HashRange { start: part.end(), ..self })
    }

    /// One of `count` equal parts.
    pub fn part(self, index: usize, count: usize) -> HashRange {
        let start_of = |index: usize| self.start + (self.end() - self.start) * index as u64 / count as u64;
        HashRange { start: start_of(index), width: start_of(index + 1) - start_of(index), ..self }
    }

    /// Whether no range comes before it.
    pub fn is_first(self) -> bool {
        self.start == 0
    }

    /// How many ranges there are from this one on.
    pub fn ranges_left(self) -> f64 {
        (HASHES - self.start).div_ceil(self.width) as f64
    }

    fn end(self) -> u64 {
        HASHES.min(self.start + self.width)
    }

    #[inline(always)]
    fn contains(self, hash: u32) -> bool {
        (hash as u64).wrapping_sub(self.start) < self.width
    }
}

/// The distinct keys whose hashes are in a range.
pub struct KeyTable {
    range: HashRange,
    keys: Keys,
    /// A range goes by the high bits of these, and a slot by the low ones.
    hashes: Vec<u32>,
    /// The numbers of keys, by open addressing. At least half are [`NO_GROUP`], and their count is a power of two.
    slots: Vec<u32>,
}

impl KeyTable {
    /// An empty table.
    pub fn new(range: HashRange) -> KeyTable {
        KeyTable { range, keys: Keys::default(), hashes: Vec::new(), slots: vec![NO_GROUP; FIRST_SLOTS] }
    }

    /// How many keys it has.
    pub fn len(&self) -> usize {
        self.hashes.len()
    }

    /// The key with this number.
    pub fn key(&self, number: usize) -> &[u64] {
        self.keys.get(number)
    }

    /// The numbers of the keys in a part of its range.
    pub fn numbers_in(&self, part: HashRange) -> Vec<usize> {
        let hashes = &self.hashes[..];
        let mut numbers = Vec::new();
        let mut number = 0;
        while number < hashes.len() {
            if part.contains(hashes[number]) {
                numbers.push(number);
            }
            number += 1;
        }
        numbers
    }

    /// The bytes that it holds.
    pub fn memory_size(&self) -> usize {
        self.keys.memory_size() + 4 * (self.hashes.capacity() + self.slots.len())
    }

    /// Sets each row's entry to the number of its key, or to [`NO_GROUP`] if the key is outside the range. Rows that
    /// have [`NO_GROUP`] already are passed over.
    pub fn find_or_add(&mut self, keys: &Keys, numbers: &mut [u32]) {
        let mut first = 0;
        while let Some((row, hash)) = self.find(keys.view(), numbers, first) {
            numbers[row] = self.add(keys.get(row), hash);
            first = row + 1;
        }
    }

    /// Looks up rows from `row` on, and stops at the first whose key is new. Gives that row and its hash.
    fn find(&self, keys: KeysView, numbers: &mut [u32], mut row: usize) -> Option<(usize, u32)> {
        let known = self.keys.view();
        let hashes = &self.hashes[..];
        let slots = &self.slots[..];
        let mask = slots.len() - 1;

        while row < numbers.len() {
            let hash = keys.hash(row, self.range.seed) as u32;
            let mut number = NO_GROUP;
            if numbers[row] != NO_GROUP && self.range.contains(hash) {
                let mut slot = hash as usize & mask;
                loop {
                    number = slots[slot];
                    if number == NO_GROUP {
                        return Some((row, hash));
                    }
                    if hashes[number as usize] == hash && keys.equals(row, known, number as usize) {
                        break;
                    }
                    slot = (slot + 1) & mask;
                }
            }
            numbers[row] = number;
            row += 1;
        }
        None
    }

    fn add(&mut self, key: &[u64], hash: u32) -> u32 {
        let number = self.len() as u32;
        self.keys.push(key);
        reserve_gently(&mut self.hashes, 1);
        self.hashes.push(hash);

        let slots_per_key = if self.len() <= FEW_KEYS { 8 } else { 2 };
        if slots_per_key * self.len() <= self.slots.len() {
            place(&mut self.slots, hash, number);
            return number;
        }

        // The old slots are freed first, so that both are never held.
        let count = 2 * std::mem::take(&mut self.slots).len();
        self.slots = vec![NO_GROUP; count];
        for (number, hash) in self.hashes.iter().enumerate() {
            place(&mut self.slots, *hash, number as u32);
        }
        number
    }
}

fn place(slots: &mut [u32], hash: u32, number: u32) {
    let mask = slots.len() - 1;
    let mut slot = hash as usize & mask;
    while slots[slot] != NO_GROUP {
        slot = (slot + 1) & mask;
    }
    slots[slot] = number;
}
