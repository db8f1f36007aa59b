//! Delta's side of the traits for reading. Each method hands over to the file that does the work.

use std::rc::Rc;

use async_trait::async_trait;
use futures::stream::LocalBoxStream;

use super::log::LogFile;
use super::snapshot::{DeltaSnapshot, parse_version};
use super::{changes, clones, history, plan, time_travel};
use crate::error::Result;
use crate::format::{At, CommitFiles, Format, HistoryEntry, RefInfo, Selection, Settings, Snapshot, SnapshotInfo};
use crate::io::Io;
use crate::model::Slice;

/// The Delta Lake format.
pub struct Delta;

#[async_trait(?Send)]
impl Format for Delta {
    fn root_end(&self, file: &str) -> Option<usize> {
        file.find("/_delta_log/")
    }

    async fn open(&self, io: &Io, location: &str, at: &At, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        let found = time_travel::open(io, location, at).await?;
        Ok(found.map(|snapshot| snapshot as Rc<dyn Snapshot>))
    }

    async fn open_after(&self, io: &Io, root: &str, pin: &str, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        match time_travel::open(io, root, &At::Newest).await? {
            Some(newest) if time_travel::is_pin_of_table(pin, &newest) => Ok(Some(newest)),
            _ => Ok(None),
        }
    }
}

#[async_trait(?Send)]
impl Snapshot for DeltaSnapshot {
    fn info(&self) -> &SnapshotInfo {
        &self.info
    }

    fn pin(&self) -> String {
        time_travel::pin(self)
    }

    fn memory_size(&self) -> usize {
        let per_commit = size_of::<LogFile>() + self.log.root.len() + 40;
        // `write_rules` holds the schema and the properties, of which the snapshot has several forms.
        1024 + 6 * self.info.write_rules.len() + self.segment().commits.len() * per_commit
    }

    async fn refresh(self: Rc<Self>, io: &Io) -> Result<Rc<dyn Snapshot>> {
        Ok(self.newest(io).await?)
    }

    async fn at(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<dyn Snapshot>> {
        let from = if matches!(at, At::Newest | At::Timestamp(_)) { self.newest(io).await? } else { self };
        Ok(time_travel::resolve(from, io, at).await?)
    }

    async fn history(&self, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
        history::entries(self, io, limit).await
    }

    fn predecessor(&self, version: &str) -> Option<String> {
        let previous = parse_version(version).ok()?.checked_sub(1)?;
        Some(previous.to_string())
    }

    fn plan(self: Rc<Self>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
        plan::slices(self, io, selection)
    }

    fn commits(
        self: Rc<Self>,
        io: Io,
        from: String,
        to: Option<String>,
    ) -> LocalBoxStream<'static, Result<CommitFiles>> {
        changes::commits(self, io, from, to)
    }

    async fn refs(&self, io: &Io) -> Result<Vec<RefInfo>> {
        clones::refs(io, &self.log.root).await
    }

    async fn app_version(&self, io: &Io, app_id: &str) -> Result<Option<i64>> {
        self.txn_version(io, app_id).await
    }
}
