//! The parts of a column chunk that a plan needs.

use std::collections::VecDeque;
use std::ops::Range;

use super::FileScan;
use super::footer::chunk_range;
use super::prune::GroupPlan;

/// Pages that follow each other in the file.
#[derive(Clone)]
pub struct Run {
    pub bytes: Range<u64>,
    /// After skipped pages, the row that its first page starts at.
    pub resumes_at: Option<u64>,
}

/// What a plan needs of one leaf.
pub struct Runs {
    /// None is empty.
    pub runs: Vec<Run>,
    pub pages_left_out: u64,
}

impl Runs {
    pub fn of(scan: &FileScan, plan: &GroupPlan, leaf: usize) -> Runs {
        let chunk = chunk_range(scan.file.footer.chunk(plan.group, leaf));
        let Some(pages) = plan.pages_of(leaf) else {
            return Runs { runs: vec![Run { bytes: chunk, resumes_at: None }], pages_left_out: 0 };
        };

        // The dictionary lies before the first data page.
        let mut runs = vec![Run { bytes: chunk.start..pages[0].bytes.start, resumes_at: None }];
        let mut pages_left_out = 0;
        for page in pages {
            let next = plan.rows.get(plan.rows.partition_point(|rows| rows.end <= page.rows.start));
            match runs.last_mut() {
                _ if next.is_none_or(|rows| rows.start >= page.rows.end) => pages_left_out += 1,
                Some(last) if last.bytes.end == page.bytes.start => last.bytes.end = page.bytes.end,
                _ => runs.push(Run { bytes: page.bytes.clone(), resumes_at: Some(page.rows.start) }),
            }
        }
        runs.retain(|run| !run.bytes.is_empty());
        Runs { runs, pages_left_out }
    }

    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|run| run.bytes.end - run.bytes.start).sum()
    }
}

/// The bytes of some runs that have not been requested yet.
#[derive(Default)]
pub struct Unrequested(VecDeque<Range<u64>>);

impl Unrequested {
    pub fn of<'a>(runs: impl IntoIterator<Item = &'a Run>) -> Unrequested {
        Unrequested(runs.into_iter().map(|run| run.bytes.clone()).collect())
    }

    /// What is left of the first run.
    pub fn front(&self) -> Option<&Range<u64>> {
        self.0.front()
    }

    /// How many of the bytes lie before this offset.
    pub fn bytes_before(&self, offset: u64) -> u64 {
        let before = self.0.iter().take_while(|range| range.start < offset);
        before.map(|range| range.end.min(offset) - range.start).sum()
    }

    /// Removes the first `bytes`, or as many as there are.
    pub fn take(&mut self, bytes: u64) -> Vec<Range<u64>> {
        take_front(&mut self.0, bytes)
    }
}

/// Removes up to `most` rows or bytes from the front of `ranges`.
pub fn take_front(ranges: &mut VecDeque<Range<u64>>, mut most: u64) -> Vec<Range<u64>> {
    let mut taken = Vec::new();
    while let Some(range) = ranges.front_mut().filter(|_| most > 0) {
        let end = range.end.min(range.start.saturating_add(most));
        taken.push(range.start..end);
        most -= end - range.start;
        range.start = end;
        ranges.pop_front_if(|range| range.is_empty());
    }
    taken
}

/// How many rows these ranges hold.
pub fn row_count<'a>(ranges: impl IntoIterator<Item = &'a Range<u64>>) -> u64 {
    ranges.into_iter().map(|range| range.end - range.start).sum()
}
