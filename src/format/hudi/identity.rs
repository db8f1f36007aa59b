//! Tells a table from another that has taken its place.
//!
//! Hudi gives a table no id. We give one to each table that we make: its first instant and a UUID. Any other
//! table is known by its commits. Before a vacuum deletes those, it keeps the time of the oldest as the id.

use std::fmt;
use std::rc::Rc;

use super::archive::ArchiveRange;
use super::config::{self, TableConfig};
use super::timeline::Timeline;
use super::version::Version;
use crate::bail;
use crate::error::Result;
use crate::io::Io;

/// What a handle remembers of its table.
pub struct Identity {
    /// The time of the handle's version, or empty before the first commit.
    pub time: String,
    /// The time of the oldest commit that it saw. Where it saw none, the table's [`outline`].
    oldest: String,
    /// Empty if the table had none.
    id: String,
}

/// All there is to know a table by before its first commit.
fn outline(config: &TableConfig) -> String {
    let declared = [config::NAME, config::TYPE, config::KEY_FIELDS, config::PARTITION_FIELDS];
    let values = declared.map(|key| config.get(key).unwrap_or_default());
    format!("empty-{:08x}", crc32fast::hash(values.join("\n").as_bytes()))
}

impl Identity {
    /// The identity that a handle at this version remembers.
    pub fn of(version: &Version) -> Identity {
        let config = version.config();
        Identity {
            time: version.time().unwrap_or_default().to_owned(),
            oldest: version.timeline.oldest_time().map_or_else(|| outline(config), str::to_owned),
            id: config.get(config::TABLE_ID).unwrap_or_default().to_owned(),
        }
    }

    /// A pin is a digest of the timeline, `@`, and an identity's text.
    pub fn from_pin(pin: &str) -> Identity {
        let mut parts = pin.splitn(4, '@').skip(1);
        let mut next = || parts.next().unwrap_or_default().to_owned();
        Identity { time: next(), oldest: next(), id: next() }
    }

    /// Refuses the timeline of another table.
    pub async fn check(&self, io: &Io, now: &Rc<Timeline>) -> Result<()> {
        if !self.is_table_of(io, now).await? {
            let root = &now.config.root;
            bail!(NotFound, "the table at {root} has been replaced by another; open it again");
        }
        Ok(())
    }

    async fn is_table_of(&self, io: &Io, now: &Rc<Timeline>) -> Result<bool> {
        let id = now.config.get(config::TABLE_ID);
        if id == Some(&self.id) || id == Some(&self.oldest) {
            return Ok(true);
        }
        if now.config.creation_time().is_some() {
            return Ok(false);
        }
        // That there is no id says nothing: Spark may write the properties anew without ours.
        if self.oldest == outline(&now.config) || now.position(&self.time).or(now.position(&self.oldest)).is_some() {
            return Ok(true);
        }
        if self.time.is_empty() {
            return Ok(false);
        }
        let range = ArchiveRange { bodies: false, ..ArchiveRange::since(&self.time) };
        let longer = Version::newest(now.clone()).with_archive(io, range).await?;
        Ok(longer.timeline.position(&self.time).is_some())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}@{}@{}", self.time, self.oldest, self.id)
    }
}
