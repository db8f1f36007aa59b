//! Which of the bins one call takes: by their bytes, by the requests that they will cost, or as upkeep after a write.

use super::bins::Bin;
use crate::bail;
use crate::error::Result;
use crate::io::{Io, Share};
use crate::model::Slice;
use crate::write::buffer_limit;

/// The most that an automatic compaction rewrites.
pub const AUTOMATIC_BYTES: u64 = 16 << 20;
const AUTOMATIC_FILES: usize = 32;

/// An automatic compaction merges any file up to this size,
const TINY_FILE_BYTES: u64 = 256 << 10;
/// and a larger one only with smaller ones that have this fraction of its size together. So a row is rewritten a
/// number of times that grows with the logarithm of the table's size.
const TIER_RATIO: u64 = 4;

/// A commit in the format that takes most requests, with a checkpoint or a lock.
const COMMIT_REQUESTS: u64 = 12;
/// A small file, and in Hudi its marker, which is later removed.
const OUTPUT_REQUESTS: u64 = 3;
/// Merging two small files.
pub const LEAST_STEP_REQUESTS: u64 = 2 + OUTPUT_REQUESTS + COMMIT_REQUESTS;
const PART_BYTES: u64 = 5 << 20;
/// A large file is read in windows of about this size, at worst.
const WINDOW_BYTES: u64 = 320 << 10;
/// Rows are taken to need this many times their stored size in memory.
const EXPANSION: u64 = 8;
/// Writing one run of a sort to the store, and reading its blocks.
const RUN_REQUESTS: u64 = 136;

/// The bins that `max_bytes` allows, and the first one at any rate.
pub fn within_bytes(bins: &mut Vec<Bin>, max_bytes: u64) {
    let mut taken_bytes: Option<u64> = None;
    bins.retain(|bin| {
        let total = taken_bytes.unwrap_or(0).saturating_add(bin.bytes);
        let is_taken = taken_bytes.is_none() || total <= max_bytes;
        if is_taken {
            taken_bytes = Some(total);
        }
        is_taken
    });
}

/// The bins, or their first slices, that can be rewritten and committed before the call has made `max_requests`.
pub fn within_requests(io: &Io, bins: &mut Vec<Bin>, max_requests: u64, is_sorted: bool) -> Result<()> {
    let mut planned = io.metrics().requests + COMMIT_REQUESTS;
    let mut least_needed = u64::MAX;
    bins.retain_mut(|bin| {
        let mut reads = 0;
        let mut bytes = 0u64;
        let mut affordable = (0, 0);
        for (position, slice) in bin.slices.iter().enumerate() {
            reads += requests_to_read(io, slice);
            bytes = bytes.saturating_add(slice.size());
            let total = planned + reads + requests_to_write(io, bytes, is_sorted);
            if position + 1 == bin.slices.len().min(2) {
                least_needed = least_needed.min(total);
            }
            if total <= max_requests {
                affordable = (position + 1, total);
            }
        }

        let (count, total) = affordable;
        bin.truncate(count);
        if bin.is_worth_rewriting() {
            planned = total;
        }
        bin.is_worth_rewriting()
    });

    if bins.is_empty() && least_needed < u64::MAX {
        bail!(Limit, "maxRequests is {max_requests}, and the least step of this compaction takes about {least_needed}");
    }
    Ok(())
}

fn requests_to_read(io: &Io, slice: &Slice) -> u64 {
    let of_file = |size: u64| if size <= io.share(Share::WholeFile) as u64 { 1 } else { 2 + size / WINDOW_BYTES };
    let of_overlays = slice.overlays.iter().map(|overlay| overlay.paths().len() as u64 * (1 + of_file(overlay.size())));
    slice.file.as_ref().map_or(0, |file| of_file(file.size)) + of_overlays.sum::<u64>()
}

fn requests_to_write(io: &Io, bytes: u64, is_sorted: bool) -> u64 {
    let parts = if bytes > PART_BYTES / 2 { 2 + 2 * bytes / PART_BYTES } else { 0 };
    let runs = bytes.saturating_mul(EXPANSION).div_ceil(buffer_limit(io).max(1) as u64);
    let spilled = if is_sorted && runs > 1 { runs.saturating_mul(RUN_REQUESTS) } else { 0 };
    OUTPUT_REQUESTS + parts + spilled
}

/// The few small files that an automatic compaction merges, from the partitions that have most.
pub fn automatic(mut bins: Vec<Bin>) -> Vec<Bin> {
    bins.iter_mut().for_each(keep_lowest_tier);
    let mut taken = Vec::new();
    let mut files_left = AUTOMATIC_FILES;
    while files_left > 1
        && let Some(fullest) = (0..bins.len()).max_by_key(|position| bins[*position].slices.len())
    {
        let mut bin = bins.swap_remove(fullest);
        bin.truncate(files_left);
        if !bin.is_worth_rewriting() {
            break;
        }
        files_left -= bin.slices.len();
        taken.push(bin);
    }
    within_bytes(&mut taken, AUTOMATIC_BYTES);
    taken
}

/// Leaves out the files that are much larger than the smaller ones together.
fn keep_lowest_tier(bin: &mut Bin) {
    let mut sizes: Vec<u64> = bin.slices.iter().map(|slice| slice.size()).collect();
    sizes.sort_unstable();

    let mut largest = 0;
    let mut smaller_bytes = 0;
    for (position, size) in sizes.into_iter().enumerate() {
        if position > 0 && size > TINY_FILE_BYTES.max(TIER_RATIO * smaller_bytes) {
            break;
        }
        largest = size;
        smaller_bytes += size;
    }
    bin.slices.retain(|slice| slice.size() <= largest);
    bin.truncate(usize::MAX);
}
