//! Cancels the rows that a commit only copied, and pairs what is left into updates.
//!
//! Rows are compared by a 128-bit hash. Where the hashes do not fit in memory, each pass over the
//! two sides takes a share of them.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::side::Side;
use super::{DELETE, INSERT};
use crate::err;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};
use crate::model::arrow::{column_of, values_of};
use crate::model::{Field, Schema, Value};
use crate::read::{Stream, generate, keep_rows};

/// The hash of some fields of one row.
#[derive(Clone, Copy, Default)]
struct RowHash {
    hash: u128,
    has_null: bool,
}

fn hash_rows(batch: &RecordBatch, schema: &Schema, ids: &[i32]) -> Result<Vec<RowHash>> {
    let mut rows = vec![RowHash::default(); batch.num_rows()];
    let mut key = Vec::new();
    for id in ids {
        for (row, value) in rows.iter_mut().zip(values_of(&column_of(batch, schema, *id)?)?) {
            key.clear();
            key.extend_from_slice(&row.hash.to_le_bytes());
            Value::write_key(&value, &mut key);
            row.hash = murmur3::murmur3_x64_128(&mut &key[..], 0).map_err(|error| err!(Corrupt, "{error}"))?;
            row.has_null |= value.is_null();
        }
    }
    Ok(rows)
}

/// For each row, the hash of the fields that identify it. A row without a whole identity pairs with none.
fn identities(batch: &RecordBatch, schema: &Schema, ids: &[i32]) -> Result<Vec<Option<u128>>> {
    let identity = |row: RowHash| (!row.has_null && !ids.is_empty()).then_some(row.hash);
    Ok(hash_rows(batch, schema, ids)?.into_iter().map(identity).collect())
}

/// Calls `visit` with each row's number and hash.
async fn each_hash(side: &Side, ids: &[i32], visit: &mut dyn FnMut(u64, u128)) -> Result<()> {
    let mut batches = side.batches();
    let mut number = 0;
    while let Some(batch) = batches.try_next().await? {
        for row in hash_rows(&batch, side.schema(), ids)? {
            visit(number, row.hash);
            number += 1;
        }
    }
    Ok(())
}

/// A removed row that an added one may be a copy of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    hash: u128,
    /// Its number on the removed side, or [`COPIED`].
    row: u64,
}

const COPIED: u64 = u64::MAX;

/// The removed rows whose hashes lie in one range, sorted by hash.
struct Pass {
    low: u128,
    high: u128,
    entries: Vec<Entry>,
}

impl Pass {
    /// Takes the hashes from `low` up. Whenever the list is full, the range loses its upper half.
    async fn collect(io: &Io, removed: &Side, ids: &[i32], low: u128, memory: &mut Reservation) -> Result<Pass> {
        let capacity = (io.share(Share::ChangeHashes) / size_of::<Entry>()).max(1024);
        let mut pass = Pass { low, high: u128::MAX, entries: Vec::new() };
        let mut charged = Ok(());
        each_hash(removed, ids, &mut |row, hash| {
            if pass.entries.len() == capacity && pass.covers(hash) {
                pass.halve();
            }
            if pass.covers(hash) && charged.is_ok() {
                pass.entries.push(Entry { hash, row });
                charged = memory.resize(pass.entries.len() * size_of::<Entry>());
            }
        })
        .await?;
        charged?;

        pass.entries.sort_unstable();
        Ok(pass)
    }

    fn covers(&self, hash: u128) -> bool {
        (self.low..=self.high).contains(&hash)
    }

    fn halve(&mut self) {
        self.entries.sort_unstable();
        let median = self.entries[self.entries.len() / 2].hash;
        // The least hash always stays, so that every pass makes progress.
        self.high = median.saturating_sub(1).max(self.entries[0].hash);
        self.entries.retain(|entry| entry.hash <= self.high);
    }

    /// Marks one row with this hash as copied, if any is left. They are taken from the front of their run.
    fn take_copy(&mut self, hash: u128) -> bool {
        let is_passed = |entry: &Entry| entry.hash < hash || (entry.hash == hash && entry.row == COPIED);
        let index = self.entries.partition_point(is_passed);
        let Some(entry) = self.entries.get_mut(index).filter(|entry| entry.hash == hash) else { return false };
        entry.row = COPIED;
        true
    }
}

/// The numbers of the rows on each side that have no copy on the other.
#[derive(Default)]
struct Unmatched {
    removed: RoaringTreemap,
    added: RoaringTreemap,
}

/// Compares rows by the fields `ids`.
async fn find_unmatched(io: &Io, removed: &Side, added: &Side, ids: &[i32]) -> Result<Unmatched> {
    let mut unmatched = Unmatched::default();
    let mut memory = io.reservation("comparing a commit's rows");
    let mut next_hash = Some(0);
    while let Some(low) = next_hash {
        let mut pass = Pass::collect(io, removed, ids, low, &mut memory).await?;
        each_hash(added, ids, &mut |row, hash| {
            if pass.covers(hash) && !pass.take_copy(hash) {
                unmatched.added.insert(row);
            }
        })
        .await?;

        unmatched.removed.extend(pass.entries.iter().map(|entry| entry.row).filter(|row| *row != COPIED));
        next_hash = pass.high.checked_add(1);
    }
    Ok(unmatched)
}

/// The rows of a side that have these numbers.
fn select_rows(side: &Side, numbers: RoaringTreemap) -> Stream<RecordBatch> {
    let mut batches = side.batches();
    generate(|out| async move {
        let mut first = 0;
        while numbers.max().is_some_and(|last| last >= first)
            && let Some(batch) = batches.try_next().await?
        {
            let mask = BooleanBuffer::collect_bool(batch.num_rows(), |row| numbers.contains(first + row as u64));
            first += batch.num_rows() as u64;
            out.emit(keep_rows(batch, mask)?).await;
        }
        Ok(())
    })
}

/// Pairs removed and added rows by identity. Each identity pairs once.
#[derive(Default)]
struct Pairing {
    /// The identities of added rows that have met no removed row yet.
    added: HashSet<u128>,
    /// Those that have, until the added row is given.
    paired: HashSet<u128>,
}

impl Pairing {
    /// Whether a row is half of an update. All removed rows are asked about before any added one.
    fn is_update(&mut self, identity: u128, is_removed: bool) -> bool {
        if is_removed {
            self.added.remove(&identity) && self.paired.insert(identity)
        } else {
            self.paired.remove(&identity)
        }
    }
}

/// Batches of changed rows, each with its kind of change. `identity` has the fields that identify a row.
pub fn between(io: Io, removed: Side, added: Side, identity: Vec<i32>) -> Stream<(RecordBatch, &'static str)> {
    generate(|out| async move {
        let schema = removed.schema().clone();
        let is_compared = |field: &&Field| field.id >= 0 && (!field.hidden || identity.contains(&field.id));
        let compared: Vec<i32> = schema.fields.iter().filter(is_compared).map(|field| field.id).collect();
        let unmatched = find_unmatched(&io, &removed, &added, &compared).await?;

        let mut pairing = Pairing::default();
        let mut memory = io.reservation("pairing updates");
        if !identity.is_empty() && !unmatched.removed.is_empty() {
            let mut batches = select_rows(&added, unmatched.added.clone());
            while let Some(batch) = batches.try_next().await? {
                memory.grow(batch.num_rows() * 3 * size_of::<u128>())?;
                pairing.added.extend(identities(&batch, &schema, &identity)?.into_iter().flatten());
            }
        }

        let sides = [
            (&removed, unmatched.removed, DELETE, "update_preimage"),
            (&added, unmatched.added, INSERT, "update_postimage"),
        ];
        for (side, numbers, kind, kind_if_update) in sides {
            let mut batches = select_rows(side, numbers);
            while let Some(batch) = batches.try_next().await? {
                let is_update = |row: Option<u128>| row.is_some_and(|row| pairing.is_update(row, kind == DELETE));
                let updates: BooleanBuffer =
                    identities(&batch, &schema, &identity)?.into_iter().map(is_update).collect();
                out.emit((keep_rows(batch.clone(), !&updates)?, kind)).await;
                out.emit((keep_rows(batch, updates)?, kind_if_update)).await;
            }
        }
        Ok(())
    })
}
