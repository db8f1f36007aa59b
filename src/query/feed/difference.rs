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
use crate::io::{Io, Share};
use crate::model::arrow::{column_of, values_of};
use crate::model::{Schema, Value};
use crate::read::{Stream, generate, keep_rows};

/// For each row, the hash of these fields, and whether any of them is null.
fn hashes(batch: &RecordBatch, schema: &Schema, ids: &[i32]) -> Result<Vec<(u128, bool)>> {
    let (mut hashes, mut key) = (vec![(0u128, false); batch.num_rows()], Vec::new());
    for id in ids {
        for ((hash, has_null), value) in hashes.iter_mut().zip(values_of(&column_of(batch, schema, *id)?)?) {
            key.clear();
            key.extend_from_slice(&hash.to_le_bytes());
            Value::write_key(&value, &mut key);
            *hash = murmur3::murmur3_x64_128(&mut &key[..], 0).map_err(|error| err!(Corrupt, "{error}"))?;
            *has_null |= value.is_null();
        }
    }
    Ok(hashes)
}

/// Calls `visit` with each row's number and hash.
async fn each_hash(side: &Side, ids: &[i32], visit: &mut dyn FnMut(u64, u128)) -> Result<()> {
    let (mut batches, mut row) = (side.batches(), 0);
    while let Some(batch) = batches.try_next().await? {
        for (hash, _) in hashes(&batch, side.schema(), ids)? {
            visit(row, hash);
            row += 1;
        }
    }
    Ok(())
}

/// The numbers of the rows on each side that have no copy on the other.
async fn unmatched(io: &Io, removed: &Side, added: &Side, ids: &[i32]) -> Result<[RoaringTreemap; 2]> {
    const ENTRY_BYTES: usize = size_of::<(u128, u64)>();
    let capacity = (io.share(Share::ChangeHashes) / ENTRY_BYTES).max(1024);
    let [mut gone, mut new] = [RoaringTreemap::new(), RoaringTreemap::new()];
    let mut reserved = io.reservation("comparing a commit's rows");
    let mut first = Some(0);
    while let Some(low) = first {
        // The share is the hashes from `low` to `high`; it is halved whenever the list fills up.
        let (mut entries, mut high, mut fault) = (Vec::<(u128, u64)>::new(), u128::MAX, Ok(()));
        each_hash(removed, ids, &mut |row, hash| {
            if entries.len() == capacity && (low..=high).contains(&hash) {
                entries.sort_unstable();
                high = entries[capacity / 2].0.saturating_sub(1).max(entries[0].0);
                entries.retain(|(hash, _)| *hash <= high);
            }
            if (low..=high).contains(&hash) && fault.is_ok() {
                entries.push((hash, row));
                fault = reserved.resize(entries.len() * ENTRY_BYTES);
            }
        })
        .await?;
        fault?;
        entries.sort_unstable();
        // Copies are taken from the front of each run of equal hashes.
        const TAKEN: u64 = u64::MAX;
        each_hash(added, ids, &mut |row, hash| {
            if (low..=high).contains(&hash) {
                let at = entries.partition_point(|(other, row)| *other < hash || (*other == hash && *row == TAKEN));
                match entries.get_mut(at).filter(|(other, _)| *other == hash) {
                    Some((_, copied)) => *copied = TAKEN,
                    None => drop(new.insert(row)),
                }
            }
        })
        .await?;
        gone.extend(entries.iter().map(|(_, row)| *row).filter(|row| *row != TAKEN));
        first = high.checked_add(1);
    }
    Ok([gone, new])
}

fn only(side: &Side, rows: RoaringTreemap) -> Stream<RecordBatch> {
    let mut batches = side.batches();
    generate(|out| async move {
        let mut first = 0;
        while rows.max().is_some_and(|last| last >= first)
            && let Some(batch) = batches.try_next().await?
        {
            let mask = BooleanBuffer::collect_bool(batch.num_rows(), |row| rows.contains(first + row as u64));
            first += batch.num_rows() as u64;
            out.emit(keep_rows(batch, mask)?).await;
        }
        Ok(())
    })
}

/// Batches of changed rows, each with its kind of change.
pub fn between(io: Io, removed: Side, added: Side, identity: Vec<i32>) -> Stream<(RecordBatch, &'static str)> {
    generate(|out| async move {
        let schema = removed.schema().clone();
        let compared =
            schema.fields.iter().filter(|field| field.id >= 0 && (!field.hidden || identity.contains(&field.id)));
        let [gone, new] = unmatched(&io, &removed, &added, &compared.map(|field| field.id).collect::<Vec<_>>()).await?;
        let identities = |batch: &RecordBatch| {
            let known = |(hash, has_null): (u128, bool)| (!has_null && !identity.is_empty()).then_some(hash);
            Result::<Vec<_>>::Ok(hashes(batch, &schema, &identity)?.into_iter().map(known).collect())
        };
        // An identity moves from `arriving` to `updated` on meeting its old row, so that it pairs once.
        let (mut arriving, mut updated, mut reserved) =
            (HashSet::new(), HashSet::new(), io.reservation("pairing updates"));
        if !identity.is_empty() && !gone.is_empty() {
            let mut batches = only(&added, new.clone());
            while let Some(batch) = batches.try_next().await? {
                reserved.grow(batch.num_rows() * 3 * size_of::<u128>())?;
                arriving.extend(identities(&batch)?.into_iter().flatten());
            }
        }
        for (side, rows, plain, paired) in
            [(&removed, gone, DELETE, "update_preimage"), (&added, new, INSERT, "update_postimage")]
        {
            let mut batches = only(side, rows);
            while let Some(batch) = batches.try_next().await? {
                let mut pairs =
                    |id| if plain == DELETE { arriving.remove(&id) && updated.insert(id) } else { updated.remove(&id) };
                let is_update: BooleanBuffer =
                    identities(&batch)?.into_iter().map(|id| id.is_some_and(&mut pairs)).collect();
                out.emit((keep_rows(batch.clone(), !&is_update)?, plain)).await;
                out.emit((keep_rows(batch, is_update)?, paired)).await;
            }
        }
        Ok(())
    })
}
