//! Turns the pages of a row group's leaves into batches of a bounded size.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use futures::future::try_join_all;

use super::column::{Feed, Window};
use super::decode::{LeafDecoder, assemble};
use super::prune::GroupPlan;
use super::{FileScan, Held};
use crate::err;
use crate::error::Result;
use crate::io::{Reservation, Share};
use crate::read::projection::Projection;
use crate::read::{BATCH_BYTES, BATCH_ROWS, Positioned};

/// The planned rows of one row group, under one projection.
pub struct Batches<'a> {
    scan: &'a FileScan,
    group: usize,
    projection: &'a Projection,
    held: &'a Held,
    /// One of each for every leaf of the projection.
    feeds: Vec<Feed>,
    decoders: Vec<LeafDecoder>,
    /// Still to decode.
    pub rows: VecDeque<Range<u64>>,
    /// Set once the first pages have been seen.
    size: Option<BatchSize>,
    reserved: Reservation,
}

#[derive(Clone, Copy)]
struct BatchSize {
    rows: usize,
    /// An estimate.
    bytes: usize,
}

impl<'a> Batches<'a> {
    /// `windows` has those of each leaf, and `held` those that have been fetched already.
    pub fn new(
        scan: &'a FileScan,
        plan: &GroupPlan,
        projection: &'a Projection,
        windows: Vec<Vec<Window>>,
        held: &'a Held,
    ) -> Result<Batches<'a>> {
        let footer = &scan.file.footer;
        let most_bytes = scan.io.share(Share::Everything);
        let mut feeds = Vec::new();
        let mut decoders = Vec::new();
        for (&leaf, windows) in projection.leaves.iter().zip(windows) {
            let feed = Feed::new(scan, plan.group, leaf, windows)?;
            let column = footer.chunk(plan.group, leaf).column_descr();
            decoders.push(LeafDecoder::new(feed.pages.clone(), column, footer.leaf_types[leaf].clone(), most_bytes)?);
            feeds.push(feed);
        }
        Ok(Batches {
            scan,
            group: plan.group,
            projection,
            held,
            feeds,
            decoders,
            rows: plan.rows.clone().into(),
            size: None,
            reserved: scan.io.reservation("decoding a row group"),
        })
    }

    /// The next batch. Its positions count from the start of the row group.
    pub async fn next(&mut self) -> Result<Option<Positioned>> {
        let Some(first) = self.rows.front().map(|rows| rows.start) else { return Ok(None) };
        let size = match self.size {
            Some(size) => size,
            None => {
                self.fill(first + 1).await?;
                *self.size.insert(self.choose_size()?)
            }
        };

        self.scan.io.pace(size.bytes).await?;
        let positions = self.take_rows(size.rows);
        let rows = row_count(&positions) as usize;
        self.fill(positions.last().map_or(first, |range| range.end)).await?;
        let needed = self.feeds.iter().map(Feed::decoder_bytes).fold(size.bytes, usize::saturating_add);
        self.scan.io.resize(&mut self.reserved, needed, "decoding a row group").await?;

        let fields = &self.scan.file.footer.arrow;
        let decoded = assemble(fields, &self.projection.leaves, &mut self.decoders, &positions, rows)?;
        self.count_pages();
        Ok(Some(Positioned { batch: self.projection.assemble(&decoded, rows)?, positions }))
    }

    /// Removes up to `most` rows from the front of those still to decode.
    fn take_rows(&mut self, most: usize) -> Vec<Range<u64>> {
        let mut positions = Vec::new();
        let mut room = most as u64;
        while let Some(range) = self.rows.front_mut().filter(|_| room > 0) {
            let end = range.end.min(range.start + room);
            positions.push(range.start..end);
            room -= end - range.start;
            range.start = end;
            self.rows.pop_front_if(|range| range.is_empty());
        }
        positions
    }

    /// Queues every leaf's pages of the rows before `end`.
    async fn fill(&mut self, end: u64) -> Result<()> {
        let room = Cell::new(self.scan.io.share(Share::Everything));
        try_join_all(self.feeds.iter_mut().map(|feed| feed.fill(self.scan, self.held, end, &room))).await.map(drop)
    }

    /// Divides the rows evenly into batches that are near the target size.
    fn choose_size(&self) -> Result<BatchSize> {
        let row_bytes = self.estimate_row_bytes();
        let target = BATCH_BYTES.min(self.scan.io.fair_share(Share::Batch)) as u64;
        let most_rows = (target / row_bytes).clamp(1, BATCH_ROWS as u64);
        let wanted = row_count(&self.rows);
        let rows = wanted.div_ceil(wanted.div_ceil(most_rows));
        let bytes = usize::try_from(row_bytes.saturating_mul(rows));
        Ok(BatchSize { rows: rows as usize, bytes: bytes.map_err(|_| err!(Limit, "a row is larger than memory"))? })
    }

    fn estimate_row_bytes(&self) -> u64 {
        let footer = &self.scan.file.footer;
        let group_rows = footer.group_rows(self.group);
        let mut usual = self.projection.filled_bytes as u64 + 1;
        let mut worst = 0u64;
        for (leaf, feed) in self.projection.leaves.iter().zip(&self.feeds) {
            let chunk = footer.chunk(self.group, *leaf);
            let values = (chunk.num_values() as u64).div_ceil(group_rows);
            let arrow_width = footer.leaf_types[*leaf].primitive_width().unwrap_or(4);
            let width = arrow_width.max(chunk.column_descr().type_length().max(0) as usize);
            let string_bytes = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
            let stored = string_bytes.max(chunk.uncompressed_size()).max(0) as u64;
            usual = usual.saturating_add(values.saturating_mul(width as u64).max(stored / group_rows));
            worst = worst.saturating_add(values.saturating_mul(feed.longest_entry as u64));
        }
        // A dictionary can expand far beyond its size; assume that it does so by a fair part of the worst case.
        usual.saturating_add(worst / 4)
    }

    fn count_pages(&self) {
        if !self.scan.query.counted {
            return;
        }
        let mut metrics = self.scan.io.metrics();
        for counts in self.feeds.iter().map(Feed::take_page_counts) {
            metrics.pages_read += counts.decoded;
            metrics.pages_skipped += counts.skipped;
        }
    }
}

/// How many rows these ranges hold.
pub fn row_count<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> u64 {
    ranges.into_iter().map(|range| range.end - range.start).sum()
}
