//! Starts a table that shares the files of the handle's version.

use std::rc::Rc;

use super::restore::copy_rows;
use crate::bail;
use crate::commit::{Site, commit_first};
use crate::error::Result;
use crate::format::{Intent, Operation, Selection, Snapshot, TableView};
use crate::io::path;

/// Commits the clone at `target`, and gives its first snapshot.
pub async fn clone(table: &TableView, target: &Site<'_>) -> Result<Rc<dyn Snapshot>> {
    let intent = Intent::new(Operation::Clone(target.root.to_owned()));
    let transaction = target.writer.begin(&table.io, &table.snapshot, &intent).await?;
    let cloned = commit_first(&table.io, target, transaction, intent, async |staged| {
        if path::relative(target.root, &table.info().root).is_some() {
            bail!(InvalidArgument, "a clone cannot lie in a folder above the table that it is made from");
        }

        let slices = table.plan(&Selection::default()).await?.slices;
        staged.changes.rows_added = table.live_rows(&slices).await?;
        if !staged.adopts_files {
            return copy_rows(table, slices, staged).await;
        }
        staged.changes.adopted = slices;
        Ok(())
    });
    cloned.await
}
