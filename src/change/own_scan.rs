//! A write whose data is a scan of the same table. What that scan read, the write has read.

use std::rc::Rc;

use async_trait::async_trait;

use crate::commit::{Change, StagedCommit};
use crate::err;
use crate::error::{Code, Error, Result};
use crate::format::{Definition, Operation, Selection, Snapshot, TableView};
use crate::query::bind_filter;

/// The scan that is the data of a write.
pub struct OwnScan {
    /// The version that the scan reads.
    pub snapshot: Rc<dyn Snapshot>,
    /// The scan's filter.
    pub filter: Option<String>,
}

impl OwnScan {
    /// `change`, but committing only while the scan would give the same rows.
    pub fn feeding(self, change: &mut dyn Change) -> impl Change {
        FedChange { scan: self, change }
    }

    async fn note_reads(&self, base: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let scanned = base.with(&self.snapshot);
        if scanned.schema() != base.schema() {
            return Err(stale(err!(Conflict, "the table's schema has changed")));
        }

        let predicate = bind_filter(self.filter.as_deref(), scanned.schema())?;
        let selection = Selection { predicate, ..Selection::default() };
        let plan = scanned.plan(&selection).await?;
        staged.reads.require_exactly(selection, &plan.slices);
        if base.snapshot.pin() == self.snapshot.pin() {
            return Ok(());
        }

        let checked = staged.reads.check(&base.io, &base.snapshot).await;
        checked.map_err(|error| if error.code() == Code::Conflict { stale(error) } else { error })
    }
}

/// Running again with the same data cannot help. The caller has to scan again.
fn stale(cause: Error) -> Error {
    let error = err!(
        Conflict,
        "the scan that is this write's data is out of date ({cause}). Nothing was committed. Scan again, or to write \
         an earlier version's rows on purpose, scan table.at({{ version }})"
    );
    error.lasting()
}

/// A change whose reads include the scan's.
struct FedChange<'a> {
    scan: OwnScan,
    change: &'a mut dyn Change,
}

#[async_trait(?Send)]
impl Change for FedChange<'_> {
    async fn declare(&mut self, base: &TableView) -> Result<(Operation, Option<Definition>)> {
        self.change.declare(base).await
    }

    async fn stage(&mut self, base: &TableView, staged: &mut StagedCommit) -> Result<()> {
        self.scan.note_reads(base, staged).await?;
        self.change.stage(base, staged).await
    }

    fn restart(&mut self) -> bool {
        self.change.restart()
    }
}
