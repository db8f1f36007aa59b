//! Delta Lake, after the Delta Transaction Log Protocol.
//!
//! `log` finds and replays the files of `_delta_log`, `table` interprets the protocol and metadata
//! that they hold, `snapshot` answers the engine's questions, and `write` adds to the log.

mod actions;
mod changes;
mod files;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod history;
mod json;
mod log;
mod periods;
mod properties;
mod protocol;
mod schema;
mod snapshot;
mod stats;
mod table;
#[cfg(test)]
mod tests;
mod timing;
mod write;

use std::rc::Rc;

use async_trait::async_trait;

use super::{At, Expiry, Format, FormatWriter, Intent, Retained, Settings, Snapshot, Transaction};
use crate::error::Result;
use crate::io::{Entry, Io};
use snapshot::DeltaSnapshot;

pub struct Delta;

#[async_trait(?Send)]
impl Format for Delta {
    fn root_end(&self, file: &str) -> Option<usize> {
        file.find("/_delta_log/")
    }

    async fn open(&self, io: &Io, location: &str, at: &At, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        Ok(DeltaSnapshot::open_at(io, location, at).await?.map(|snapshot| snapshot as Rc<dyn Snapshot>))
    }

    async fn open_after(&self, io: &Io, root: &str, pin: &str, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        let newest = DeltaSnapshot::open_at(io, root, &At::Newest).await?;
        Ok(newest.filter(|newest| newest.is_table_of(pin)).map(|newest| newest as Rc<dyn Snapshot>))
    }
}

#[async_trait(?Send)]
impl FormatWriter for Delta {
    async fn create(&self, io: &Io, root: &str, intent: &Intent, _: &Settings) -> Result<Box<dyn Transaction>> {
        write::create(io, root, intent)
    }

    async fn begin(&self, io: &Io, base: &Rc<dyn Snapshot>, intent: &Intent) -> Result<Box<dyn Transaction>> {
        write::begin(base.downcast()?, io, intent).await
    }

    async fn retained(
        &self,
        io: &Io,
        snapshot: &Rc<dyn Snapshot>,
        expiry: Expiry,
        listing: &[Entry],
    ) -> Result<Retained> {
        write::retained(&snapshot.downcast()?, io, expiry, listing).await
    }

    fn named_file(&self, name: &str) -> bool {
        write::is_named_by_us(name)
    }
}
