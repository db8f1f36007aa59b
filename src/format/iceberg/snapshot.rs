//! Answers the shared code's questions about a loaded table.
//!
//! The trait `format::Snapshot` is a whole table at one version. Elsewhere in this folder, `Snapshot` has the
//! specification's meaning: one entry of the metadata's `snapshots`.

use std::rc::Rc;

use async_trait::async_trait;
use futures::stream::LocalBoxStream;

use super::locate::{catalog, file_names, file_system, pin};
use super::metadata::properties::{PRIVATE_PREFIX, app_property};
use super::metadata::snapshot::MAIN;
use super::metadata::table_metadata::TableMetadata;
use super::scan::{changes, plan};
use super::state::TableState;
use crate::error::{Code, Result};
use crate::format::{self, At, CommitFiles, HistoryEntry, RefInfo, RefKind, Selection, SnapshotInfo};
use crate::io::{Io, path};
use crate::model::Slice;
use crate::read::generate;
use crate::{bail, err};

/// What a map spends on an entry, beside its text.
const SUMMARY_ENTRY_BYTES: usize = 48;

#[async_trait(?Send)]
impl format::Snapshot for TableState {
    fn info(&self) -> &SnapshotInfo {
        &self.info
    }

    fn pin(&self) -> String {
        pin::new(&self.metadata, self.branch.as_deref(), self.info.version.as_deref())
    }

    fn memory_size(&self) -> usize {
        let mut fields = 0;
        self.schema().walk(&mut |_| fields += 1);
        self.metadata.memory_size() + fields * 320
    }

    async fn refresh(self: Rc<Self>, io: &Io) -> Result<Rc<dyn format::Snapshot>> {
        let newest = self.newest_metadata(io).await?;
        if Rc::ptr_eq(&newest, &self.metadata) && self.branch.is_some() {
            return Ok(self);
        }
        let root = self.root_of(io, &newest);
        Ok(Rc::new(self.head_in(io, newest, &root).await?))
    }

    async fn at(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<dyn format::Snapshot>> {
        let is_unknown = |version: &str| self.version(version).is_err_and(|error| error.code() == Code::NotFound);
        let is_versioned = file_names::version_of(&self.metadata.path).is_some();

        // The metadata at hand serves for the past. Anything else may have changed since it was loaded.
        let metadata = match at {
            At::Version(version) if !is_unknown(version) => self.metadata.clone(),
            At::Timestamp(ms) if *ms < self.metadata.last_updated_ms => self.metadata.clone(),
            At::Pinned(pin) => pin::load(io, pin).await?,
            _ => match self.newest_metadata(io).await {
                // A catalog's file that was opened by its name is read as it is, whatever files came after it.
                Err(error) if error.code() == Code::Unsupported && !io.has_catalog() && !is_versioned => {
                    self.metadata.clone()
                }
                newest => newest?,
            },
        };

        let root = self.root_of(io, &metadata);
        Ok(Rc::new(TableState::open(io, metadata, &root, self.branch_name(), at).await?))
    }

    async fn history(&self, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
        let ancestors = self.metadata.ancestors(self.snapshot.as_ref().map(|snapshot| snapshot.id));
        let may_go_on = ancestors.last().is_some_and(|oldest| oldest.previous.is_some());
        if self.metadata.has_partial_history && may_go_on && ancestors.len() < limit {
            return Err(self.metadata.history_too_long("list so much of its history"));
        }

        let mut history = Vec::new();
        let mut held = io.reservation("the table's history; a limit would shorten it");
        for snapshot in ancestors.into_iter().take(limit) {
            io.pace(1024).await?;
            let mut summary = snapshot.summary();
            held.grow(summary.iter().map(|(key, value)| key.len() + value.len() + SUMMARY_ENTRY_BYTES).sum())?;
            let operation = summary.remove("operation").unwrap_or_default();
            history.push(HistoryEntry::new(snapshot.id.to_string(), snapshot.timestamp_ms, operation, summary));
        }
        Ok(history)
    }

    fn predecessor(&self, version: &str) -> Option<String> {
        Some(self.version(version).ok()?.previous?.to_string())
    }

    fn plan(self: Rc<Self>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
        generate(|out| async move { plan::plan(&self, &io, &selection, out).await })
    }

    async fn row_count(&self, io: &Io) -> Result<Option<u64>> {
        plan::row_count(self, io).await
    }

    fn commits(
        self: Rc<Self>,
        io: Io,
        from: String,
        to: Option<String>,
    ) -> LocalBoxStream<'static, Result<CommitFiles>> {
        generate(|out| async move { changes::commits(&self, &io, &from, to.as_deref(), out).await })
    }

    async fn refs(&self, _io: &Io) -> Result<Vec<RefInfo>> {
        let mut refs = Vec::new();
        for (name, to) in &self.metadata.refs {
            let kind = if to.is_branch { RefKind::Branch } else { RefKind::Tag };
            refs.push(RefInfo { name: name.clone(), kind, version: to.snapshot_id.to_string() });
        }
        Ok(refs)
    }

    async fn app_version(&self, _io: &Io, app_id: &str) -> Result<Option<i64>> {
        // The versions are those of `main`. A branch takes no `txn`, and must not skip a write because of one there.
        if self.branch_name() != MAIN && !app_id.starts_with(PRIVATE_PREFIX) {
            return Ok(None);
        }
        Ok(self.metadata.property(&app_property(app_id)).and_then(|version| version.parse().ok()))
    }
}

impl TableState {
    /// The current metadata of the same table.
    async fn newest_metadata(&self, io: &Io) -> Result<Rc<TableMetadata>> {
        let root = &self.paths.root;
        let newest = if io.has_catalog() {
            let loaded = catalog::load(io).await?;
            loaded.ok_or_else(|| err!(NotFound, "the catalog no longer has the table at {root}"))?
        } else {
            file_system::refresh(io, &self.metadata).await?
        };

        if !newest.continues(&self.metadata) {
            bail!(NotFound, "another table has taken the place of the one at {root}; open it again");
        }
        Ok(newest)
    }

    /// A catalog can move a table, and its files then are where it says.
    fn root_of(&self, io: &Io, metadata: &TableMetadata) -> String {
        if io.has_catalog() { path::normalize(&metadata.location) } else { self.paths.root.clone() }
    }
}
