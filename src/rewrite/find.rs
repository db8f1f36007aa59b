//! Finds the slices that hold the rows a write is about, reading as little as it can.

use std::rc::Rc;

use crate::commit::ReadSet;
use crate::error::Result;
use crate::expr::{Predicate, Verdict};
use crate::format::{Selection, TableView};
use crate::model::Slice;

/// The slices that have rows for which a filter is true.
#[derive(Default)]
pub struct Matches {
    /// Those that have other rows too.
    pub partly: Vec<Rc<Slice>>,
    /// Those that have no others.
    pub wholly: Vec<WholeMatch>,
}

/// A slice in which every row matches.
pub struct WholeMatch {
    pub slice: Rc<Slice>,
    /// How many live rows it has.
    pub rows: u64,
}

impl Matches {
    /// Notes in `reads` that no other row may come to match.
    pub async fn find(table: &TableView, predicate: &Rc<Predicate>, reads: &mut ReadSet) -> Result<Matches> {
        let selection = Selection { predicate: predicate.clone(), ..Selection::default() };
        let plan = table.plan(&selection).await?;
        reads.require_exactly(selection, &plan.slices);

        let counts = table.count_each(&plan.slices, predicate).await?;
        let mut matches = Matches::default();
        for (slice, rows) in plan.slices.iter().zip(counts) {
            // A file whose every row is hidden still holds their values, so a delete of all takes it too.
            let is_emptied = rows == 0 && !slice.overlays.is_empty();
            let is_whole = predicate.judge_slice(slice) == Verdict::All || slice.live_rows() == Some(rows);
            if is_whole && (rows > 0 || is_emptied) {
                matches.wholly.push(WholeMatch { slice: slice.clone(), rows });
            } else if rows > 0 {
                matches.partly.push(slice.clone());
            }
        }
        Ok(matches)
    }
}
