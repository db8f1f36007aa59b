//! Cancels the rows that a commit only copied, and pairs what is left into updates.

use std::collections::HashSet;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use futures::TryStreamExt;
use roaring::RoaringTreemap;

use super::side::Side;
use super::unmatched::Comparison;
use super::{DELETE, INSERT};
use crate::error::Result;
use crate::io::Io;
use crate::model::arrow::column_of;
use crate::model::{Field, Schema};
use crate::read::{RowHasher, Stream, generate, keep_rows};

/// For each row, the hash of the fields that identify it. A row without a whole identity pairs with none.
async fn identities(
    io: &Io,
    hasher: &RowHasher,
    batch: &RecordBatch,
    schema: &Schema,
    ids: &[i32],
) -> Result<Vec<Option<u128>>> {
    if ids.is_empty() {
        return Ok(vec![None; batch.num_rows()]);
    }
    let mut identities: Vec<_> = hasher.hash_rows(io, batch, schema, ids).await?.into_iter().map(Some).collect();
    for id in ids {
        let Some(nulls) = column_of(batch, schema, *id)?.logical_nulls() else { continue };
        for (identity, is_present) in identities.iter_mut().zip(&nulls) {
            identity.take_if(|_| !is_present);
        }
    }
    Ok(identities)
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
        let hasher = RowHasher::new(&io);
        let comparison = Comparison { io: &io, hasher: &hasher, removed: &removed, added: &added, ids: &compared };
        let unmatched = comparison.unmatched().await?;

        let mut pairing = Pairing::default();
        let mut memory = io.reservation("pairing updates");
        if !identity.is_empty() && !unmatched.removed.is_empty() {
            let mut batches = select_rows(&added, unmatched.added.clone());
            while let Some(batch) = batches.try_next().await? {
                memory.grow(batch.num_rows() * 3 * size_of::<u128>())?;
                pairing.added.extend(identities(&io, &hasher, &batch, &schema, &identity).await?.into_iter().flatten());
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
                    identities(&io, &hasher, &batch, &schema, &identity).await?.into_iter().map(is_update).collect();
                out.emit((keep_rows(batch.clone(), !&updates)?, kind)).await;
                out.emit((keep_rows(batch, updates)?, kind_if_update)).await;
            }
        }
        Ok(())
    })
}
