//! A format's part in reading a keyed overlay: it holds the updates, and the base file streams past.

use std::rc::Rc;

use arrow_array::RecordBatch;
use async_trait::async_trait;

use crate::error::Result;
use crate::expr::Predicate;
use crate::io::Io;
use crate::model::{DataFile, Schema, Slice};

/// Loads keyed overlays, which only their format can decode.
#[async_trait(?Send)]
pub trait KeyedSource {
    /// Loads an overlay of `slice`, keeping the fields of `wanted`. It charges what it holds to the budget.
    async fn load(
        &self,
        io: &Io,
        slice: &Slice,
        files: &[DataFile],
        recipe: &str,
        wanted: &Schema,
    ) -> Result<Box<dyn KeyedUpdates>>;
}

/// The reader filters rows and fills in the slice's constants after the merge.
///
/// Updates that do not fit in memory come in passes, each for some of the keys. The reader goes through the base file
/// once in each.
#[async_trait(?Send)]
pub trait KeyedUpdates {
    /// The wanted fields, and whatever else merging needs. Every batch, in or out, has this schema.
    fn schema(&self) -> Rc<Schema>;

    /// Whether, in this pass, the reader may skip the rows of the base file that do not match.
    fn may_prune(&self, slice: &Slice, predicate: &Predicate) -> bool;

    /// Drops or replaces the rows of the base file that updates beat, and drops those of other passes.
    fn merge(&mut self, base: RecordBatch) -> Result<RecordBatch>;

    /// After the base file, the rows that `merge` has not given.
    fn next_batch(&mut self) -> Result<Option<RecordBatch>>;

    /// Starts the next pass, if there is one.
    async fn next_pass(&mut self) -> Result<bool>;
}
