//! Rows of a Parquet file of metadata, with their positions, so that its reader can come back for some of them.

use std::ops::Range;
use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::StreamExt;

use super::ahead::Turn;
use super::file::RowRequest;
use super::{ParquetFile, Positioned, Stream, keep_rows};
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::Io;
use crate::model::Schema;

/// Some rows of a file.
pub struct Located {
    pub batch: RecordBatch,
    /// That of each row.
    pub positions: Vec<u64>,
}

impl ParquetFile {
    /// As [`ParquetFile::batches`], but rows outside `window` may be left out, and a batch may be empty.
    pub fn located_batches(
        self: &Rc<Self>,
        io: Io,
        schema: Rc<Schema>,
        predicate: Rc<Predicate>,
        window: Option<Range<u64>>,
    ) -> Stream<Located> {
        let request =
            RowRequest { schema: schema.clone(), predicate: predicate.clone(), window, ..RowRequest::default() };
        let matching = move |rows: Result<Positioned>| {
            let Positioned { batch, positions } = rows?;
            let matches = predicate.matches(&batch, &schema)?;
            let positions = positions.into_iter().flatten().zip(&matches).filter(|(_, is_match)| *is_match);
            let positions = positions.map(|(position, _)| position).collect();
            Ok(Located { batch: keep_rows(batch, matches)?, positions })
        };
        self.clone().scan(io, request, Turn::default()).map(matching).boxed_local()
    }
}
