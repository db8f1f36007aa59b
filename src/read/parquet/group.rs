//! Reads one row group: at once where it fits, else through a window on each column.

use std::ops::Range;
use std::rc::Rc;

use super::batches::{Batches, row_count};
use super::column::Window;
use super::footer::chunk_range;
use super::prune::{GroupPlan, extend_rows};
use super::{FileScan, Held};
use crate::error::Result;
use crate::expr::Verdict;
use crate::io::{Reservation, Share};
use crate::read::ahead::Turn;
use crate::read::projection::Projection;
use crate::read::{Emitter, Positioned};

/// Above this, it is worth a round trip to see the filter's columns before fetching the others.
const WORTH_TWO_STEPS: u64 = 4 << 20;

const SMALLEST_WINDOW: u64 = 64 << 10;

/// What a plan needs of one leaf.
struct Runs {
    /// Each is a run of pages that hold planned rows.
    windows: Vec<Window>,
    pages_left_out: u64,
}

impl Runs {
    fn of(scan: &FileScan, plan: &GroupPlan, leaf: usize) -> Runs {
        let chunk = chunk_range(scan.file.footer.chunk(plan.group, leaf));
        let Some(pages) = plan.pages_of(leaf) else {
            return Runs { windows: vec![Window { bytes: chunk, resumes_at: None }], pages_left_out: 0 };
        };

        // The dictionary lies before the first data page.
        let mut windows = vec![Window { bytes: chunk.start..pages[0].bytes.start, resumes_at: None }];
        let mut pages_left_out = 0;
        for page in pages {
            let next = plan.rows.get(plan.rows.partition_point(|rows| rows.end <= page.rows.start));
            match windows.last_mut() {
                _ if next.is_none_or(|rows| rows.start >= page.rows.end) => pages_left_out += 1,
                Some(last) if last.bytes.end == page.bytes.start => last.bytes.end = page.bytes.end,
                _ => windows.push(Window { bytes: page.bytes.clone(), resumes_at: Some(page.rows.start) }),
            }
        }
        windows.retain(|run| !run.bytes.is_empty());
        Runs { windows, pages_left_out }
    }

    fn bytes(&self) -> u64 {
        self.windows.iter().map(Window::length).sum()
    }

    /// Cuts the runs into windows of at most `size` bytes.
    fn cut(self, size: u64) -> Vec<Window> {
        let mut windows = Vec::new();
        for Window { mut bytes, mut resumes_at } in self.windows {
            while !bytes.is_empty() {
                let end = bytes.end.min(bytes.start.saturating_add(size));
                windows.push(Window { bytes: bytes.start..end, resumes_at: resumes_at.take() });
                bytes.start = end;
            }
        }
        windows
    }
}

fn bytes_of(scan: &FileScan, plan: &GroupPlan, projection: &Projection) -> u64 {
    projection.leaves.iter().fold(0, |bytes, leaf| bytes.saturating_add(Runs::of(scan, plan, *leaf).bytes()))
}

/// The stored size of the pages that the scan needs of a row group.
pub fn bytes_needed(scan: &FileScan, plan: &GroupPlan) -> u64 {
    bytes_of(scan, plan, &scan.projection)
}

/// The requests in which a projection's pages are fetched.
struct Windows {
    by_leaf: Vec<Vec<Window>>,
    /// Whether they all fit in memory together.
    fit: bool,
}

impl Windows {
    /// Where they do not fit, each leaf gets a window in proportion to its size.
    fn of(scan: &FileScan, plan: &GroupPlan, projection: &Projection) -> Windows {
        let total = bytes_of(scan, plan, projection);
        let share = |share| scan.io.share(share) as u64;
        let stops_early = scan.query.may_stop_early;
        let fit = total <= share(if stops_early { Share::FirstWindows } else { Share::WholeRowGroup });
        let allowance = share(if stops_early { Share::FirstWindows } else { Share::RowGroupWindows });
        let steps = total.div_ceil(allowance.max(1));

        let mut by_leaf = Vec::new();
        for leaf in &projection.leaves {
            let runs = Runs::of(scan, plan, *leaf);
            let size = if fit { u64::MAX } else { (runs.bytes() / steps).max(SMALLEST_WINDOW) };
            by_leaf.push(runs.cut(size));
        }
        Windows { by_leaf, fit }
    }
}

/// Pages that have been fetched, and the memory for them and for those to come.
struct Fetched {
    held: Held,
    _reserved: Reservation,
}

/// Fetches all of the windows if they fit, else the first of each leaf, with room for two more.
async fn fetch(scan: &FileScan, plan: &GroupPlan, projection: &Projection, turn: &Turn) -> Result<Fetched> {
    let Windows { by_leaf, fit } = Windows::of(scan, plan, projection);
    let mut ranges = Vec::new();
    let mut later = 0;
    for windows in &by_leaf {
        let now = if fit { windows.len() } else { 1 };
        ranges.extend(windows.iter().take(now).map(|window| window.bytes.clone()));
        if windows.len() > now {
            later += windows.iter().map(Window::length).max().unwrap_or(0);
        }
    }
    ranges.sort_unstable_by_key(|range| range.start);

    let bytes = scan.file.missing_bytes(ranges.iter()).saturating_add(2 * later);
    let reserved = turn.reserve(&scan.io, bytes, "a row group's pages").await?;
    let fetched = scan.file.fetch(&scan.io, &ranges).await?;
    let held = Held(ranges.iter().map(|range| range.start).zip(fetched).collect());
    Ok(Fetched { held, _reserved: reserved })
}

/// Emits the rows of a plan. A filter whose columns are a small part of the data is tried on them first.
pub async fn read(scan: &FileScan, mut plan: GroupPlan, turn: &Turn, out: &Emitter<Positioned>) -> Result<()> {
    let total = bytes_needed(scan, &plan);
    let filter = match plan.verdict {
        Verdict::Maybe => {
            let schema = Rc::new(scan.query.schema.select(scan.query.predicate.columns()));
            let filter = scan.file.projection(schema, &scan.query.constants)?;
            Some(filter).filter(|filter| bytes_of(scan, &plan, filter) < total / 3)
        }
        _ => None,
    };

    let first = filter.as_ref().filter(|_| total > WORTH_TWO_STEPS);
    let mut fetched = fetch(scan, &plan, first.unwrap_or(&scan.projection), turn).await?;
    turn.within(0).await;
    if scan.query.counted {
        scan.io.metrics().row_groups_read += 1;
    }

    if let Some(filter) = &filter {
        plan.rows = candidate_rows(scan, &plan, filter, &fetched.held).await?;
        if plan.rows.is_empty() {
            return Ok(());
        }
        if first.is_some() {
            drop(fetched);
            fetched = fetch(scan, &plan, &scan.projection, turn).await?;
        }
    }
    if scan.query.counted {
        let left_out: u64 = scan.projection.leaves.iter().map(|leaf| Runs::of(scan, &plan, *leaf).pages_left_out).sum();
        scan.io.metrics().pages_skipped += left_out;
    }

    let windows = Windows::of(scan, &plan, &scan.projection).by_leaf;
    let mut batches = Batches::new(scan, &plan, &scan.projection, windows, &fetched.held)?;
    let first_row = scan.file.footer.group_starts[plan.group];
    while let Some(mut rows) = batches.next().await? {
        rows.positions.iter_mut().for_each(|range| *range = range.start + first_row..range.end + first_row);
        out.emit(rows).await;
    }
    Ok(())
}

/// Decodes the filter's columns alone. It stops looking once matches prove too dense to skip much.
async fn candidate_rows(
    scan: &FileScan,
    plan: &GroupPlan,
    filter: &Projection,
    held: &Held,
) -> Result<Vec<Range<u64>>> {
    let mut batches = Batches::new(scan, plan, filter, Windows::of(scan, plan, filter).by_leaf, held)?;
    let mut kept = Vec::new();
    let mut seen = 0;
    while let Some(Positioned { batch, positions }) = batches.next().await? {
        // A row that the filter fails on may be a deleted one, so leave the error to the exact test.
        let Ok(matches) = scan.query.predicate.matches(&batch, &filter.schema) else { return Ok(plan.rows.clone()) };
        let mut offset = 0;
        for range in positions {
            let rows = (range.end - range.start) as usize;
            for (start, end) in matches.slice(offset, rows).set_slices() {
                extend_rows(&mut kept, range.start + start as u64..range.start + end as u64);
            }
            offset += rows;
        }
        seen += offset as u64;
        if row_count(&kept) > seen / 2 {
            batches.rows.into_iter().for_each(|rest| extend_rows(&mut kept, rest));
            break;
        }
    }
    Ok(kept)
}
