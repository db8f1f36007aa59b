//! Writes the records of shallow clones, which the reading half of the format describes in `clones`.
//!
//! A clone writes its record and then looks for a vacuum's commit. A vacuum commits and then looks for records.
//! So however the two interleave, one of them sees the other.

use std::rc::Rc;

use async_trait::async_trait;

use super::expiry;
use super::locations::locations_of;
use crate::error::{Code, Result};
use crate::format::delta::actions::FileAction;
use crate::format::delta::clones::{self, CloneRecord, FOLDER};
use crate::format::delta::snapshot::DeltaSnapshot;
use crate::format::{ChangeSet, Landed, Outcome, Snapshot, Transaction};
use crate::io::{Io, path};
use crate::write::{FileNaming, Layout};
use crate::{bail, err};

/// Records a clone of `source` that is about to be made, and gives the path of the record. `None` if the
/// source cannot be written to: nothing would keep its files, so the clone must copy the rows.
pub async fn record(io: &Io, source: &Rc<DeltaSnapshot>, location: &str) -> Result<Option<String>> {
    let root = &*source.log.root;
    let mut shared = Vec::new();
    let mut memory = io.reservation("the files that a clone shares");
    let mut note = |file: FileAction| {
        for location in locations_of(root, &file)? {
            let name = path::relative(root, &location).unwrap_or(&location);
            // It is held here, and again as JSON.
            memory.grow(2 * name.len() + size_of::<String>())?;
            shared.push(name.to_owned());
        }
        Ok(())
    };
    source.each_file(io, &mut note).await?;

    let location = path::normalize(location);
    let record = CloneRecord { location, version: source.version, files: shared, released: false };
    let record_path = path::join(root, &format!("{FOLDER}/{}.json", io.uuid()));
    match io.put(&record_path, serde_json::to_vec(&record)?.into()).await {
        Err(error) if matches!(error.code(), Code::AccessDenied | Code::Unsupported) => return Ok(None),
        written => written?,
    }

    if let Err(error) = require_retained(io, source).await {
        io.shielded().delete(&record_path).await.unwrap_or_default();
        return Err(error);
    }
    Ok(Some(record_path))
}

/// Fails if a vacuum that did not see the record has expired the version.
async fn require_retained(io: &Io, source: &Rc<DeltaSnapshot>) -> Result<()> {
    let newest = source.clone().newest(io).await?;
    if newest.version == source.version { Ok(()) } else { expiry::require_retained(io, &newest, source.version).await }
}

/// What `dropRef` does: it marks the records of a clone as released, and commits nothing.
pub struct DropClone {
    /// Their paths.
    pub records: Vec<String>,
    pub layout: Rc<Layout>,
    pub naming: Rc<dyn FileNaming>,
}

impl DropClone {
    /// The records of the clone at `location`. There are several if it was made more than once.
    pub async fn records_of(io: &Io, root: &str, location: &str) -> Result<Vec<String>> {
        let mut matching = Vec::new();
        for record_path in clones::record_paths(io, root).await? {
            let record = clones::read(io, &record_path).await?;
            if !record.released && record.location == path::normalize(location) {
                matching.push(record_path);
            }
        }
        if matching.is_empty() {
            bail!(Unsupported, "Delta has no branches or tags, and refs() lists no clone named \"{location}\"");
        }
        Ok(matching)
    }
}

#[async_trait(?Send)]
impl Transaction for DropClone {
    fn layout(&self) -> Rc<Layout> {
        self.layout.clone()
    }

    fn naming(&self) -> Rc<dyn FileNaming> {
        self.naming.clone()
    }

    async fn publish(&mut self, io: &Io, base: Option<&Rc<dyn Snapshot>>, _: &ChangeSet) -> Result<Outcome> {
        let base = base.ok_or_else(|| err!(NotFound, "the table no longer exists"))?;
        for record in &self.records {
            let released = CloneRecord { released: true, ..clones::read(io, record).await? };
            io.put(record, serde_json::to_vec(&released)?.into()).await?;
        }
        Ok(Outcome::Won(base.clone()))
    }

    async fn landed(&mut self, _: &Io, _: Option<&Rc<dyn Snapshot>>) -> Result<Landed> {
        Ok(Landed::No)
    }

    async fn finish(&mut self, _: &Io, _: &Rc<dyn Snapshot>) {}

    async fn abort(&mut self, _: &Io) {}
}
