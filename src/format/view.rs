//! One version of a table, for the length of one call: its slices, and their rows.

use std::rc::Rc;

use super::{Format, Selection, Snapshot, SnapshotInfo};
use crate::expr::Predicate;
use crate::io::Io;
use crate::model::{Schema, Slice};
use crate::read::{KeyedSource, ReadSpec, Stream};

/// A snapshot with the means to read it.
#[derive(Clone)]
pub struct TableView {
    pub io: Io,
    pub snapshot: Rc<dyn Snapshot>,
    /// What [`Format::keyed_source`] gives.
    pub keyed: Option<Rc<dyn KeyedSource>>,
}

impl TableView {
    /// `snapshot` is one that `format` opened.
    pub fn new(io: &Io, format: &dyn Format, snapshot: Rc<dyn Snapshot>) -> TableView {
        TableView { io: io.clone(), snapshot, keyed: format.keyed_source() }
    }

    /// Another version of the same table.
    pub fn with(&self, snapshot: &Rc<dyn Snapshot>) -> TableView {
        TableView { snapshot: snapshot.clone(), ..self.clone() }
    }

    /// What the snapshot says of the table.
    pub fn info(&self) -> &SnapshotInfo {
        self.snapshot.info()
    }

    /// The table's columns at this version.
    pub fn schema(&self) -> &Rc<Schema> {
        &self.info().definition.schema
    }

    /// The slices that `selection` keeps, as they are found.
    pub fn slices(&self, selection: Selection) -> Stream<Slice> {
        self.snapshot.clone().plan(self.io.clone(), selection)
    }

    /// How to read the columns `output` of the rows that match.
    pub fn read_spec(&self, output: Rc<Schema>, predicate: Rc<Predicate>) -> Rc<ReadSpec> {
        ReadSpec::new(self.schema(), output, predicate, self.keyed.clone())
    }
}
