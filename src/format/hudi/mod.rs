//! Apache Hudi, table versions 6, 8 and 9.
//!
//! No file lists a Hudi table's data. A file is part of a version when the instant in its name has
//! completed, and it is the newest such file of its group. So a version is a listing of the timeline,
//! and a plan is a listing of partitions that is made after it.

mod archive;
mod bloom;
mod changes;
mod clock;
mod config;
mod evolution;
mod file_group;
#[cfg(any(test, feature = "testing"))]
mod fixture;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod history;
mod identity;
mod instant;
mod inventory;
mod keys;
mod listing;
mod log;
mod merge;
mod metadata;
mod partition;
mod plan;
mod properties;
mod recorded;
mod schema;
mod snapshot;
#[cfg(test)]
mod tests;
mod timeline;
mod updates;
mod write;

use std::rc::Rc;

use async_trait::async_trait;

use super::{At, Expiry, Format, FormatWriter, Intent, Retained, Settings, Snapshot, Transaction};
use crate::error::Result;
use crate::io::{Entry, Io, path};
use crate::read::KeyedSource;
use config::Options;
use file_group::FileName;
use identity::Identity;
use snapshot::HudiSnapshot;
use timeline::{Hope, Timeline};

pub struct Hudi;

async fn open(
    io: &Io,
    location: &str,
    at: &At,
    settings: &Settings,
    known: Option<Identity>,
    hope: Hope,
) -> Result<Option<Rc<dyn Snapshot>>> {
    let root = path::normalize(location);
    let options = Options::from_settings(io, settings)?;
    match Timeline::load(io, &root, &options, &path::join(&root, ".hoodie/timeline"), hope).await? {
        Some(timeline) => Ok(Some(HudiSnapshot::open(io, timeline, at, known.as_ref()).await?)),
        None => Ok(None),
    }
}

#[async_trait(?Send)]
impl Format for Hudi {
    fn root_end(&self, file: &str) -> Option<usize> {
        file.find("/.hoodie/")
    }

    async fn open(&self, io: &Io, location: &str, at: &At, settings: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        match at {
            At::Pinned(pin) => open(io, location, at, settings, Some(Identity::from_pin(pin)), Hope::Hudi).await,
            _ => open(io, location, at, settings, None, Hope::AnyFormat).await,
        }
    }

    async fn open_interrupted(
        &self,
        io: &Io,
        location: &str,
        at: &At,
        settings: &Settings,
    ) -> Result<Option<Rc<dyn Snapshot>>> {
        open(io, location, at, settings, None, Hope::Hudi).await
    }

    async fn open_after(
        &self,
        io: &Io,
        location: &str,
        pin: &str,
        settings: &Settings,
    ) -> Result<Option<Rc<dyn Snapshot>>> {
        open(io, location, &At::Newest, settings, Some(Identity::from_pin(pin)), Hope::Hudi).await
    }

    fn keyed_source(&self) -> Option<Rc<dyn KeyedSource>> {
        Some(Rc::new(merge::LogSource))
    }
}

#[async_trait(?Send)]
impl FormatWriter for Hudi {
    async fn create(&self, io: &Io, root: &str, intent: &Intent, settings: &Settings) -> Result<Box<dyn Transaction>> {
        write::create(io, &path::normalize(root), intent, &Options::from_settings(io, settings)?).await
    }

    async fn begin(&self, io: &Io, base: &Rc<dyn Snapshot>, intent: &Intent) -> Result<Box<dyn Transaction>> {
        write::begin(io, base.downcast()?, intent).await
    }

    async fn retained(
        &self,
        io: &Io,
        snapshot: &Rc<dyn Snapshot>,
        expiry: Expiry,
        listing: &[Entry],
    ) -> Result<Retained> {
        write::retained(io, &*snapshot.downcast::<HudiSnapshot>()?, expiry, listing).await
    }

    fn named_file(&self, name: &str) -> bool {
        FileName::parse(name).is_some_and(|name| name.is_like_ours())
    }
}
