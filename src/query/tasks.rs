//! Splits a scan into tasks that need no table to run.

use std::rc::Rc;

use futures::{StreamExt, TryStreamExt, future};
use serde::{Deserialize, Serialize};

use super::options::BoundScan;
use super::{Rows, ScanOptions, bind_filter};
use crate::error::Result;
use crate::format::TableView;
use crate::io::Io;
use crate::model::{Schema, Slice};
use crate::read::{KeyedSource, ReadSpec, Stream, read_slice};
use crate::{bail, err};

/// Raise it when a task of an earlier release would be misread.
const VERSION: u32 = 1;

/// One file's share of a scan. It holds no secret, and can be run anywhere by this version of the crate.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Task {
    /// The table's root.
    pub root: String,
    /// The data file.
    pub path: String,
    /// Its bytes.
    pub size: u64,
    /// Opaque.
    pub work: String,
}

/// What [`Task::work`] holds, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Work {
    version: u32,
    /// The name of the table's format.
    pub format: String,
    output: Rc<Schema>,
    /// The filter's text and its columns.
    filter: Option<(String, Rc<Schema>)>,
    slice: Rc<Slice>,
}

/// A task for each file that the scan has to read.
pub fn plan(table: &TableView, options: &ScanOptions, format: &'static str) -> Result<Stream<Task>> {
    if options.limit.is_some() || options.offset > 0 || !options.order_by.is_empty() {
        bail!(InvalidArgument, "plan: tasks run independently, so they cannot share an order, a limit or an offset");
    }

    let scan = options.bind(table.schema())?;
    let selection = scan.selection();
    let BoundScan { output, predicate, .. } = scan;
    let mut columns = Rc::new(table.schema().select(predicate.columns()));
    // Binding folds some columns away, and the text must still find them.
    if bind_filter(options.filter.as_deref(), &columns).is_err() {
        columns = table.schema().clone();
    }
    let filter = options.filter.clone().map(|text| (text, columns));
    let root = table.info().root.clone();

    let task = move |slice: Slice| {
        let slice = Rc::new(slice);
        let work = Work {
            version: VERSION,
            format: format.to_owned(),
            output: output.clone(),
            filter: filter.clone(),
            slice: slice.clone(),
        };
        let work = serde_json::to_string(&work)?;
        Ok(Task { root: root.clone(), path: slice.path().to_owned(), size: slice.size(), work })
    };
    Ok(table.slices(selection).and_then(move |slice| future::ready(task(slice))).boxed_local())
}

impl Work {
    /// Refuses text that [`plan`] of this version did not make.
    pub fn parse(text: &str) -> Result<Work> {
        let work = serde_json::from_str::<Work>(text).ok().filter(|work| work.version == VERSION);
        work.ok_or_else(|| err!(InvalidArgument, "readTask: this is not a task that scan.plan() of this version made"))
    }

    /// The task's share of the scan.
    pub fn rows(self, io: &Io, keyed: Option<Rc<dyn KeyedSource>>) -> Result<Rows> {
        let (text, columns) = self.filter.unzip();
        let columns = columns.unwrap_or_default();
        let spec = ReadSpec::new(&columns, self.output.clone(), bind_filter(text.as_deref(), &columns)?, keyed);
        Ok(Rows { schema: self.output, batches: read_slice(io.clone(), self.slice, spec) })
    }
}
