//! How a write looks at a table: it holds its slices in memory, and reads them one by one.

use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::TryStreamExt;

use super::{Selection, TableView};
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::Reservation;
use crate::model::{Schema, Slice};
use crate::read::{Stream, read_each};

/// Slices that are charged to the budget.
pub struct Plan {
    pub slices: Vec<Rc<Slice>>,
    _memory: Reservation,
}

impl TableView {
    /// The slices that `selection` keeps, all in memory.
    pub async fn plan(&self, selection: &Selection) -> Result<Plan> {
        let mut planned = self.slices(selection.clone());
        let mut slices = Vec::new();
        let mut memory = self.io.reservation("the list of files to change");
        while let Some(slice) = planned.try_next().await? {
            memory.grow(slice.memory_size())?;
            slices.push(Rc::new(slice));
        }
        Ok(Plan { slices, _memory: memory })
    }

    /// The matching rows of each slice, and `None` after them.
    pub fn read_each(
        &self,
        slices: Vec<Rc<Slice>>,
        output: Rc<Schema>,
        predicate: Rc<Predicate>,
    ) -> Stream<Option<RecordBatch>> {
        read_each(self.io.clone(), slices, self.read_spec(output, predicate))
    }

    /// For each slice, how many of its rows match.
    pub async fn count_each(&self, slices: &[Rc<Slice>], predicate: &Rc<Predicate>) -> Result<Vec<u64>> {
        let unknown = slices.iter().filter(|slice| predicate.known_matches(slice).is_none()).cloned().collect();
        let mut batches = self.read_each(unknown, self.schema().select(&[]).into(), predicate.clone());

        let mut counts = Vec::new();
        for slice in slices {
            if let Some(rows) = predicate.known_matches(slice) {
                counts.push(rows);
                continue;
            }
            let mut rows = 0;
            while let Some(Some(batch)) = batches.try_next().await? {
                rows += batch.num_rows() as u64;
            }
            counts.push(rows);
        }
        Ok(counts)
    }

    /// How many rows the slices have, less those that overlays hide.
    pub async fn live_rows(&self, slices: &[Rc<Slice>]) -> Result<u64> {
        Ok(self.count_each(slices, &Rc::default()).await?.into_iter().fold(0, u64::saturating_add))
    }
}
