//! Chooses row groups by statistics and bloom filters, and rows within them by the page index.

use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use parquet::bloom_filter::Sbbf;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::footer::chunk_range;
use super::{FileScan, bloom, statistics};
use crate::error::Result;
use crate::expr::{Evidence, Verdict};
use crate::io::Share;
use crate::model::{Bounds, ColumnBounds, Value};
use crate::read::ahead::Turn;
use crate::read::projection::Origin;

/// A row group smaller than this is read rather than looked up in an index.
const WORTH_AN_INDEX: u64 = 64 << 10;

/// Across a shorter gap, decoding the rows costs less than stopping to pass over them.
const SHORTEST_GAP: u64 = 256;

/// What to read of one row group.
#[derive(Clone)]
pub struct GroupPlan {
    pub group: usize,
    pub verdict: Verdict,
    /// Counted from the group's first row.
    pub rows: Vec<Range<u64>>,
    /// The data pages of each leaf that has an index.
    pages: Vec<(usize, Rc<[PageSpan]>)>,
}

impl GroupPlan {
    /// Of its rows and its page index.
    pub fn memory_size(&self) -> usize {
        let spans = self.pages.iter().map(|(_, pages)| size_of_val(&pages[..]) + size_of::<PageSpan>());
        spans.sum::<usize>() + size_of_val(&self.rows[..])
    }

    /// The leaf's data pages, if its offset index has been read.
    pub fn pages_of(&self, leaf: usize) -> Option<&[PageSpan]> {
        let at = self.pages.binary_search_by_key(&leaf, |(known, _)| *known).ok()?;
        Some(&self.pages[at].1)
    }
}

/// Where a data page lies in the file, and which rows of its group it holds.
#[derive(Clone)]
pub struct PageSpan {
    pub bytes: Range<u64>,
    pub rows: Range<u64>,
}

/// Adds rows that come after all those in `ranges`.
pub fn extend_rows(ranges: &mut Vec<Range<u64>>, more: Range<u64>) {
    match ranges.last_mut() {
        _ if more.is_empty() => {}
        Some(last) if more.start < last.end + SHORTEST_GAP => last.end = more.end,
        None if more.start < SHORTEST_GAP => ranges.push(0..more.end),
        _ => ranges.push(more),
    }
}

/// What is known of the filter's columns in a row group, or in a stretch of one.
struct Known<'a> {
    scan: &'a FileScan,
    bounds: ColumnBounds,
    blooms: Vec<(i32, Sbbf)>,
}

impl Evidence for Known<'_> {
    fn bounds(&self, id: i32) -> Bounds {
        self.bounds.iter().find(|(known, _)| *known == id).map_or(Bounds::UNKNOWN, |(_, bounds)| bounds.clone())
    }

    fn may_contain(&self, id: i32, value: &Value) -> bool {
        let filter = self.blooms.iter().find(|(known, _)| *known == id);
        let (Some((_, filter)), Some(Origin::Leaf { index, ty, .. })) = (filter, self.scan.projection.origin(id))
        else {
            return true;
        };
        bloom::hashed_bytes(&self.scan.file.footer, *index, ty, value).is_none_or(|bytes| filter.check(&bytes[..]))
    }
}

fn known_of(scan: &FileScan, group: usize) -> Known<'_> {
    let of_column = |id: &i32| (*id, statistics::of_group(&scan.file.footer, &scan.projection, group, *id));
    Known { scan, bounds: scan.query.predicate.columns().iter().map(of_column).collect(), blooms: Vec::new() }
}

#[derive(Clone, Copy, PartialEq)]
enum Index {
    /// These two are by field id.
    Bloom(i32),
    Statistics(i32),
    /// By leaf.
    Offsets(usize),
}

/// The row groups that may hold a wanted row, in order.
pub async fn plan(scan: &FileScan, turn: &Turn) -> Result<Vec<GroupPlan>> {
    let footer = &scan.file.footer;
    let mut plans = Vec::new();
    for (group, span) in footer.group_starts.windows(2).enumerate() {
        let window = scan.query.window.clone().unwrap_or(0..u64::MAX);
        let mut rows = Vec::new();
        extend_rows(&mut rows, window.start.saturating_sub(span[0])..window.end.min(span[1]).saturating_sub(span[0]));
        let verdict = scan.query.predicate.judge_by(&known_of(scan, group));
        if verdict.may_match() && !rows.is_empty() {
            plans.push(GroupPlan { group, verdict, rows, pages: Vec::new() });
        }
    }

    // One request for a small file costs less than one for each row group, and it brings the bloom filters.
    if scan.query.window.is_none() && (plans.len() > 1 || plans.iter().any(|plan| has_bloom_filter(scan, plan))) {
        scan.file.fetch_if_small(&scan.io, turn).await?;
    }

    // As many groups' indexes as fit are fetched together.
    let mut rest = &mut plans[..];
    while !rest.is_empty() {
        let mut wanted = Vec::new();
        let mut bytes = 0;
        while let Some(plan) = rest.get(wanted.len()).filter(|_| bytes < scan.io.share(Share::IndexWave) as u64) {
            let indexes = useful_indexes(scan, plan);
            bytes += indexes.iter().map(|(_, range)| range.end - range.start).sum::<u64>();
            wanted.push(indexes);
        }
        let _reserved = turn.reserve(&scan.io, 2 * bytes, "a Parquet file's indexes").await?;
        let ranges: Vec<Range<u64>> = wanted.iter().flatten().map(|(_, range)| range.clone()).collect();
        let mut fetched = scan.file.fetch(&scan.io, &ranges).await?.into_iter();
        let (now, later) = rest.split_at_mut(wanted.len());
        for (plan, indexes) in now.iter_mut().zip(wanted) {
            refine(scan, plan, &indexes.into_iter().map(|(index, _)| index).zip(&mut fetched).collect::<Vec<_>>());
            scan.io.pace(8 * plan.memory_size()).await?;
        }
        rest = later;
    }

    plans.retain(|plan| !plan.rows.is_empty());
    if scan.query.counted {
        let skipped = (footer.metadata.num_row_groups() - plans.len()) as u64;
        turn.count(&scan.io, &|metrics| metrics.row_groups_skipped += skipped);
    }
    Ok(plans)
}

/// Whether a bloom filter might rule the row group out.
fn has_bloom_filter(scan: &FileScan, plan: &GroupPlan) -> bool {
    let has_one = |id: &i32| match scan.projection.origin(*id) {
        Some(Origin::Leaf { index, .. }) => bloom::range(&scan.file.footer, plan.group, *index).is_some(),
        _ => false,
    };
    plan.verdict == Verdict::Maybe && scan.query.predicate.equality_columns().iter().any(has_one)
}

/// Those that cost less to fetch than they might save.
fn useful_indexes(scan: &FileScan, plan: &GroupPlan) -> Vec<(Index, Range<u64>)> {
    let file = &scan.file;
    let footer = &file.footer;
    let predicate = &scan.query.predicate;
    let leaves = &scan.projection.leaves;
    let undecided = plan.verdict == Verdict::Maybe;
    if !undecided && plan.rows.first() == Some(&(0..footer.group_rows(plan.group))) {
        return Vec::new();
    }

    let chunks: Vec<_> = leaves.iter().map(|leaf| chunk_range(footer.chunk(plan.group, *leaf))).collect();
    let at_stake = file.missing_bytes(chunks.iter());
    let leaf_of = |id: &i32| match scan.projection.origin(*id) {
        Some(Origin::Leaf { index, legacy_calendar: false, .. }) if undecided => Some(*index),
        _ => None,
    };
    let span = |offset: Option<i64>, length: Option<i32>| {
        let start = u64::try_from(offset?).ok()?;
        Some(start..start + u64::try_from(length?).ok()?).filter(|range| range.end <= footer.start)
    };
    let bloom = |id: &i32| Some((Index::Bloom(*id), bloom::range(footer, plan.group, leaf_of(id)?)?));
    let statistics = |id: &i32| {
        let chunk = footer.chunk(plan.group, leaf_of(id)?);
        Some((Index::Statistics(*id), span(chunk.column_index_offset(), chunk.column_index_length())?))
    };
    let offsets = |leaf: &usize| {
        let chunk = footer.chunk(plan.group, *leaf);
        Some((Index::Offsets(*leaf), span(chunk.offset_index_offset(), chunk.offset_index_length())?))
    };

    let mut indexes: Vec<_> = predicate.equality_columns().iter().filter_map(bloom).collect();
    indexes.extend(predicate.columns().iter().filter_map(statistics).chain(leaves.iter().filter_map(offsets)));
    indexes.retain(|(_, range)| {
        file.held.get(range).is_some() || (at_stake > WORTH_AN_INDEX && range.end - range.start < at_stake / 2)
    });
    indexes
}

/// An index that makes no sense is ignored.
fn refine(scan: &FileScan, plan: &mut GroupPlan, indexes: &[(Index, Bytes)]) {
    let footer = &scan.file.footer;
    let mut known = known_of(scan, plan.group);
    for (index, bytes) in indexes {
        match index {
            Index::Bloom(id) => known.blooms.extend(bloom::decode(bytes).map(|filter| (*id, filter))),
            Index::Offsets(leaf) => {
                let chunk = chunk_range(footer.chunk(plan.group, *leaf));
                plan.pages
                    .extend(page_spans(bytes, chunk, footer.group_rows(plan.group)).map(|pages| (*leaf, pages.into())));
            }
            Index::Statistics(_) => {}
        }
    }
    if !scan.query.predicate.judge_by(&known).may_match() {
        return plan.rows.clear();
    }

    let page_bounds = |(index, bytes): &(Index, Bytes)| {
        let Index::Statistics(id) = index else { return None };
        let origin @ Some(Origin::Leaf { index: leaf, .. }) = scan.projection.origin(*id) else { return None };
        let pages = plan.pages_of(*leaf)?;
        let index = decode_column_index(bytes, footer.chunk(plan.group, *leaf).column_type()).ok()?;
        let of_page = |(page, span): (usize, &PageSpan)| {
            (span.rows.end, statistics::of_page(footer, origin, &index, page, span.rows.end - span.rows.start))
        };
        (index.num_pages() == pages.len() as u64).then(|| (*id, pages.iter().enumerate().map(of_page).collect()))
    };
    let columns: Vec<(i32, Vec<(u64, Bounds)>)> = indexes.iter().filter_map(page_bounds).collect();

    // Pages of different columns start at different rows, so judge each stretch between any two starts.
    let mut kept = Vec::new();
    for Range { mut start, end } in std::mem::take(&mut plan.rows) {
        while start < end {
            let mut stretch_end = end;
            for (id, pages) in &columns {
                let (page_end, bounds) = &pages[pages.partition_point(|(page_end, _)| *page_end <= start)];
                stretch_end = stretch_end.min(*page_end);
                known.bounds.iter_mut().filter(|(known, _)| known == id).for_each(|(_, old)| old.clone_from(bounds));
            }
            if scan.query.predicate.judge_by(&known).may_match() {
                extend_rows(&mut kept, start..stretch_end);
            }
            start = stretch_end;
        }
    }
    plan.rows = kept;
}

/// `None` unless the pages lie in order inside the chunk and cover its rows.
fn page_spans(index: &[u8], chunk: Range<u64>, rows: u64) -> Option<Vec<PageSpan>> {
    let index = decode_offset_index(index).ok()?;
    let locations = index.page_locations();
    let mut spans = Vec::new();
    let mut byte = chunk.start;
    let mut row = 0;
    for (page, location) in locations.iter().enumerate() {
        let start = u64::try_from(location.offset).ok().filter(|start| *start >= byte)?;
        let end_row = locations.get(page + 1).map_or(rows, |next| next.first_row_index as u64);
        byte = start + u64::try_from(location.compressed_page_size).ok()?;
        if location.first_row_index as u64 != row || end_row <= row || byte > chunk.end {
            return None;
        }
        spans.push(PageSpan { bytes: start..byte, rows: row..end_row });
        row = end_row;
    }
    (row == rows).then_some(spans)
}
