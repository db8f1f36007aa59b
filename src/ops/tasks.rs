//! Splits a scan into tasks that need no table to run.

use std::rc::Rc;

use futures::{StreamExt, TryStreamExt, future};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::query::bind_filter;
use super::{Query, Rows};
use crate::error::Result;
use crate::format::Table;
use crate::io::Io;
use crate::model::{Schema, Slice};
use crate::read::{KeyedSource, ReadSpec, Stream, read_slice};
use crate::{bail, err};

/// Raise it when a task of an earlier release would be misread.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Work {
    version: u32,
    pub format: String,
    output: Rc<Schema>,
    /// The filter's text and its columns.
    filter: Option<(String, Rc<Schema>)>,
    slice: Rc<Slice>,
}

pub fn plan(table: &Table, query: &Query, format: &'static str) -> Result<Stream<serde_json::Value>> {
    if query.limit.is_some() || query.offset > 0 {
        bail!(InvalidArgument, "plan: tasks run independently, so they cannot share a limit or an offset");
    }
    let (output, predicate) = query.bind(table.schema())?;
    let columns = Rc::new(table.schema().select(predicate.columns()));
    // Binding folds some columns away, and the text must still find them.
    let columns = if bind_filter(query.filter.as_deref(), &columns).is_ok() { columns } else { table.schema().clone() };
    let (root, filter) = (table.info().root.clone(), query.filter.clone().map(|text| (text, columns)));
    let task = move |slice: Slice| {
        let (path, size) = (slice.path().to_owned(), slice.size());
        let (format, output, filter) = (format.to_owned(), output.clone(), filter.clone());
        let work = serde_json::to_string(&Work { version: VERSION, format, output, filter, slice: Rc::new(slice) })?;
        Ok(json!({ "root": root, "path": path, "size": size, "work": work }))
    };
    Ok(table.slices(query.selection(predicate)).and_then(move |slice| future::ready(task(slice))).boxed_local())
}

impl Work {
    pub fn parse(text: &str) -> Result<Work> {
        let work = serde_json::from_str::<Work>(text).ok().filter(|work| work.version == VERSION);
        work.ok_or_else(|| err!(InvalidArgument, "readTask: this is not a task that scan.plan() of this version made"))
    }

    pub fn rows(self, io: &Io, keyed: Option<Rc<dyn KeyedSource>>) -> Result<Rows> {
        let (text, columns) = self.filter.unzip();
        let columns = columns.unwrap_or_default();
        let spec = ReadSpec::new(&columns, self.output.clone(), bind_filter(text.as_deref(), &columns)?, keyed);
        Ok(Rows { schema: self.output, batches: read_slice(io.clone(), self.slice, spec) })
    }
}
