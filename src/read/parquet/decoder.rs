//! Turns the pages of a row group's leaves into batches of a bounded size.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::ArrayRef;
use futures::future::try_join_all;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};

use super::column::{Feed, Pages, Window};
use super::flat::FlatColumn;
use super::prune::GroupPlan;
use super::{FileScan, Held};
use crate::error::Result;
use crate::io::{Reservation, Share};
use crate::read::projection::Projection;
use crate::read::{BATCH_BYTES, BATCH_ROWS, Positioned};
use crate::{bail, err};

pub struct Decoder<'a> {
    scan: &'a FileScan,
    group: usize,
    projection: &'a Projection,
    held: &'a Held,
    feeds: Vec<Feed>,
    /// For each leaf, unless `reader` decodes it.
    flat: Vec<Option<FlatColumn>>,
    /// Still to decode.
    pub rows: VecDeque<Range<u64>>,
    /// Both are set once the first pages have been seen.
    reader: Option<ParquetRecordBatchReader>,
    batch: Option<(usize, usize)>,
    reserved: Reservation,
    counted: (u64, u64),
}

impl<'a> Decoder<'a> {
    pub fn new(
        scan: &'a FileScan,
        plan: &GroupPlan,
        projection: &'a Projection,
        windows: Vec<Vec<Window>>,
        held: &'a Held,
    ) -> Result<Decoder<'a>> {
        let feeds = projection.leaves.iter().zip(windows);
        let feeds: Vec<Feed> =
            feeds.map(|(leaf, windows)| Feed::new(scan, plan.group, *leaf, windows)).collect::<Result<_>>()?;
        let flat = projection.leaves.iter().zip(&feeds);
        let flat = flat.map(|(leaf, feed)| FlatColumn::new(scan, plan.group, *leaf, feed.pages.clone())).collect();
        let (group, rows, reserved) =
            (plan.group, plan.rows.clone().into(), scan.io.reservation("decoding a row group"));
        Ok(Decoder {
            scan,
            group,
            projection,
            held,
            feeds,
            flat,
            rows,
            reader: None,
            batch: None,
            reserved,
            counted: (0, 0),
        })
    }

    pub async fn next(&mut self) -> Result<Option<Positioned>> {
        let Some(first) = self.rows.front().map(|rows| rows.start) else { return Ok(None) };
        self.scan.io.pause().await?;
        let (batch_rows, batch_bytes) = match self.batch {
            Some(known) => known,
            None => {
                self.fill(first + 1).await?;
                self.start()?
            }
        };
        let (mut positions, mut rows) = (Vec::new(), 0);
        while let Some(range) = self.rows.front_mut().filter(|_| rows < batch_rows) {
            let end = range.end.min(range.start + (batch_rows - rows) as u64);
            rows += (end - range.start) as usize;
            positions.push(std::mem::replace(&mut range.start, end)..end);
            self.rows.pop_front_if(|range| range.is_empty());
        }
        self.fill(positions.last().map_or(first, |range| range.end)).await?;
        let needed = self.feeds.iter().map(Feed::decoder_bytes).fold(batch_bytes, usize::saturating_add);
        self.scan.io.resize(&mut self.reserved, needed, "decoding a row group").await?;
        let decoded = self.decode(&positions, rows)?;
        self.count_pages();
        Ok(Some(Positioned { batch: self.projection.assemble(&decoded, rows)?, positions }))
    }

    /// The top-level columns that have a wanted leaf, in the file's order.
    fn decode(&mut self, positions: &[Range<u64>], rows: usize) -> Result<Vec<ArrayRef>> {
        let mut others = match self.reader.as_mut().map(|reader| reader.next().transpose()).transpose()? {
            None => Vec::new(),
            Some(Some(batch)) if batch.num_rows() == rows => batch.columns().to_vec(),
            _ => bail!(Corrupt, "a row group has fewer rows than the footer says"),
        }
        .into_iter();
        let descriptor = self.scan.file.footer.metadata.file_metadata().schema_descr();
        let (mut columns, mut last_root) = (Vec::new(), None);
        for (leaf, flat) in self.projection.leaves.iter().zip(&mut self.flat) {
            let root = Some(descriptor.get_column_root_idx(*leaf));
            match flat {
                Some(flat) => columns.push(flat.read(positions, rows)?),
                None if root != last_root => columns.extend(others.next()),
                None => {}
            }
            last_root = root;
        }
        Ok(columns)
    }

    async fn fill(&mut self, end: u64) -> Result<()> {
        let room = Cell::new(self.scan.io.share(Share::Everything));
        try_join_all(self.feeds.iter_mut().map(|feed| feed.fill(self.scan, self.held, end, &room))).await.map(drop)
    }

    /// Gives the rows and the estimated bytes of a batch.
    fn start(&mut self) -> Result<(usize, usize)> {
        let (footer, leaves) = (&self.scan.file.footer, &self.projection.leaves);
        let group_rows = footer.group_rows(self.group);
        let (mut usual, mut worst) = (self.projection.filled_bytes as u64 + 1, 0u64);
        for (leaf, feed) in leaves.iter().zip(&self.feeds) {
            let chunk = footer.chunk(self.group, *leaf);
            let values = (chunk.num_values() as u64).div_ceil(group_rows);
            let width = footer.leaf_types[*leaf]
                .primitive_width()
                .unwrap_or(4)
                .max(chunk.column_descr().type_length().max(0) as usize);
            let stored =
                chunk.unencoded_byte_array_data_bytes().unwrap_or(0).max(chunk.uncompressed_size()).max(0) as u64;
            usual = usual.saturating_add(values.saturating_mul(width as u64).max(stored / group_rows));
            worst = worst.saturating_add(values.saturating_mul(feed.longest_entry as u64));
        }
        // A dictionary can expand far beyond its size; assume that it does so by a fair part of the worst case.
        let row_bytes = usual.saturating_add(worst / 4);
        let target = BATCH_BYTES.min(self.scan.io.share(Share::Batch)) as u64;
        let wanted: u64 = self.rows.iter().map(|range| range.end - range.start).sum();
        let most = (target / row_bytes).clamp(1, BATCH_ROWS as u64);
        let rows = wanted.div_ceil(wanted.div_ceil(most)) as usize;
        let leaves: Vec<usize> =
            leaves.iter().zip(&self.flat).filter_map(|(leaf, flat)| flat.is_none().then_some(*leaf)).collect();
        if !leaves.is_empty() {
            let descriptor = footer.metadata.file_metadata().schema_descr();
            let hint = leaves.iter().any(|leaf| footer.is_int96(*leaf)).then_some(&footer.arrow);
            let levels = parquet_to_arrow_field_levels(descriptor, ProjectionMask::leaves(descriptor, leaves), hint)?;
            let ranges = self.rows.iter().map(|range| range.start as usize..range.end as usize);
            let selection =
                (wanted < group_rows).then(|| RowSelection::from_consecutive_ranges(ranges, group_rows as usize));
            self.reader = Some(ParquetRecordBatchReader::try_new_with_row_groups(&levels, self, rows, selection)?);
        }
        let bytes = usize::try_from(row_bytes.saturating_mul(rows as u64));
        Ok(*self.batch.insert((rows, bytes.map_err(|_| err!(Limit, "a row is larger than memory"))?)))
    }

    fn count_pages(&mut self) {
        if self.scan.query.counted {
            let now =
                self.feeds.iter().map(Feed::page_counts).fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
            let (mut metrics, before) = (self.scan.io.metrics(), std::mem::replace(&mut self.counted, now));
            metrics.pages_read += now.0 - before.0;
            metrics.pages_skipped += now.1 - before.1;
        }
    }
}

/// The one column chunk that a decoder is given for a leaf.
struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>, ParquetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Decoder<'_> {
    fn num_rows(&self) -> usize {
        self.scan.file.footer.group_rows(self.group) as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>, ParquetError> {
        let feed = self.projection.leaves.binary_search(&leaf).ok().map(|at| &self.feeds[at]);
        Ok(Box::new(OneChunk(feed.map(|feed| feed.pages.clone()))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.metadata().row_group(self.group)))
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.scan.file.footer.metadata
    }
}
