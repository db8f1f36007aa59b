//! One version of a table, for the length of one call: its slices, and their rows.

use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::TryStreamExt;

use super::{Format, Selection, Snapshot, SnapshotInfo};
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::{Io, Reservation};
use crate::model::{Schema, Slice};
use crate::read::{KeyedSource, ReadSpec, Stream, read_each};

/// A snapshot with the means to read it.
#[derive(Clone)]
pub struct TableView {
    pub io: Io,
    pub snapshot: Rc<dyn Snapshot>,
    /// What [`Format::keyed_source`] gives.
    pub keyed: Option<Rc<dyn KeyedSource>>,
}

/// Slices that are charged to the budget.
pub struct Plan {
    pub slices: Vec<Rc<Slice>>,
    _memory: Reservation,
}

impl TableView {
    pub fn new(io: &Io, format: &dyn Format, snapshot: Rc<dyn Snapshot>) -> TableView {
        TableView { io: io.clone(), snapshot, keyed: format.keyed_source() }
    }

    /// Another version of the same table.
    pub fn with(&self, snapshot: &Rc<dyn Snapshot>) -> TableView {
        TableView { snapshot: snapshot.clone(), ..self.clone() }
    }

    pub fn info(&self) -> &SnapshotInfo {
        self.snapshot.info()
    }

    pub fn schema(&self) -> &Rc<Schema> {
        &self.info().definition.schema
    }

    pub fn slices(&self, selection: Selection) -> Stream<Slice> {
        self.snapshot.clone().plan(self.io.clone(), selection)
    }

    pub async fn plan(&self, selection: &Selection) -> Result<Plan> {
        let mut planned = self.slices(selection.clone());
        let (mut slices, mut memory) = (Vec::new(), self.io.reservation("the list of files to change"));
        while let Some(slice) = planned.try_next().await? {
            memory.grow(slice.memory_size())?;
            slices.push(Rc::new(slice));
        }
        Ok(Plan { slices, _memory: memory })
    }

    pub fn read_spec(&self, output: Rc<Schema>, predicate: Rc<Predicate>) -> Rc<ReadSpec> {
        ReadSpec::new(self.schema(), output, predicate, self.keyed.clone())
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
            let (known, mut rows) = (predicate.known_matches(slice), 0);
            while known.is_none()
                && let Some(Some(batch)) = batches.try_next().await?
            {
                rows += batch.num_rows() as u64;
            }
            counts.push(known.unwrap_or(rows));
        }
        Ok(counts)
    }

    pub async fn live_rows(&self, slices: &[Rc<Slice>]) -> Result<u64> {
        Ok(self.count_each(slices, &Rc::default()).await?.into_iter().fold(0, u64::saturating_add))
    }
}
