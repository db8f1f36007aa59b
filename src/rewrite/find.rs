//! Finds the slices that hold the rows a write is about, reading as little as it can.

use std::rc::Rc;

use crate::commit::Reads;
use crate::error::Result;
use crate::expr::{Predicate, Verdict};
use crate::format::{Selection, TableView};
use crate::model::Slice;

#[derive(Default)]
pub struct Matches {
    pub partly: Vec<Rc<Slice>>,
    /// Slices in which every row matches, and how many that is.
    pub wholly: Vec<(Rc<Slice>, u64)>,
}

impl Matches {
    /// Notes in `reads` that no other row may come to match.
    pub async fn find(table: &TableView, predicate: &Rc<Predicate>, reads: &mut Reads) -> Result<Matches> {
        let selection = Selection { predicate: predicate.clone(), ..Selection::default() };
        let plan = table.plan(&selection).await?;
        reads.require_exactly(selection, &plan.slices);
        let mut matches = Matches::default();
        for (slice, rows) in plan.slices.iter().zip(table.count_each(&plan.slices, predicate).await?) {
            // A file whose every row is hidden still holds their values, so a delete of all takes it too.
            let is_emptied = rows == 0 && !slice.overlays.is_empty();
            let is_whole = predicate.judge_slice(slice) == Verdict::All || slice.live_rows() == Some(rows);
            if is_whole && (rows > 0 || is_emptied) {
                matches.wholly.push((slice.clone(), rows));
            } else if rows > 0 {
                matches.partly.push(slice.clone());
            }
        }
        Ok(matches)
    }
}
