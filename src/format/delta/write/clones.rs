//! A table's record of its shallow clones, so that its vacuum keeps the files that they share.
//!
//! Delta has no place for this, so each clone has a file in `_lakelet/clones`, which other engines ignore.
//! A clone writes its file and then looks for a vacuum's commit. A vacuum commits and then looks for these
//! files. So however the two interleave, one of them sees the other.

use std::rc::Rc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::super::actions::FileAction;
use super::super::files;
use super::super::snapshot::DeltaSnapshot;
use super::vacuum;
use crate::error::{Code, Context, Result};
use crate::format::{ChangeSet, Landed, Outcome, RefInfo, RefKind, Snapshot, Transaction};
use crate::io::{Io, path};
use crate::write::{FileNaming, Layout};
use crate::{bail, err};

const FOLDER: &str = "_lakelet/clones";

/// What a clone needs of its source.
#[derive(Serialize, Deserialize)]
pub struct Hold {
    /// The clone's root.
    location: String,
    /// The source's version that was cloned.
    version: u64,
    /// Paths below the source's root.
    files: Vec<String>,
    /// Set by `dropRef`. The record stays until the next vacuum, as the log may no longer name these files.
    pub released: bool,
}

impl Hold {
    pub fn locations(&self, root: &str) -> impl Iterator<Item = String> {
        self.files.iter().map(move |name| if path::is_absolute(name) { name.clone() } else { path::join(root, name) })
    }
}

/// Records a clone of `source` that is about to be made, and gives the path of the record. `None` if the
/// source cannot be written to: nothing would keep its files, so the clone must copy the rows.
pub async fn hold(io: &Io, source: &Rc<DeltaSnapshot>, location: &str) -> Result<Option<String>> {
    let root = &*source.log.root;
    let mut hold =
        Hold { location: path::normalize(location), version: source.version, files: Vec::new(), released: false };
    let mut memory = io.reservation("the files that a clone shares");
    let mut note = |file: FileAction| {
        for location in files::locations_of(root, &file)? {
            let name = path::relative(root, &location).unwrap_or(&location);
            // It is held here, and again as JSON.
            memory.grow(2 * name.len() + size_of::<String>())?;
            hold.files.push(name.to_owned());
        }
        Ok(())
    };
    source.each_file(io, &mut note).await?;

    let record = path::join(root, &format!("{FOLDER}/{}.json", io.uuid()));
    match io.put(&record, serde_json::to_vec(&hold)?.into()).await {
        Err(error) if matches!(error.code(), Code::AccessDenied | Code::Unsupported) => return Ok(None),
        written => written?,
    }
    if let Err(error) = require_retained(io, source).await {
        io.shielded().delete(&record).await.unwrap_or_default();
        return Err(error);
    }
    Ok(Some(record))
}

async fn require_retained(io: &Io, source: &Rc<DeltaSnapshot>) -> Result<()> {
    let newest = source.clone().newest(io).await?;
    if newest.version == source.version { Ok(()) } else { vacuum::require_retained(io, &newest, source.version).await }
}

/// The paths of a table's records.
pub async fn records(io: &Io, root: &str) -> Result<Vec<String>> {
    let listing = io.list(&path::join(root, FOLDER), None).await?.unwrap_or_default();
    Ok(listing.files.into_iter().map(|entry| entry.path).filter(|path| path.ends_with(".json")).collect())
}

pub async fn read(io: &Io, record: &str) -> Result<Hold> {
    serde_json::from_slice(&io.get(record).await?).within(record)
}

pub async fn refs(io: &Io, root: &str) -> Result<Vec<RefInfo>> {
    let mut refs = Vec::new();
    for record in records(io, root).await? {
        let hold = read(io, &record).await?;
        if !hold.released {
            refs.push(RefInfo { name: hold.location, kind: RefKind::Clone, version: hold.version.to_string() });
        }
    }
    Ok(refs)
}

/// Gives up the files that a clone holds. It commits nothing.
pub struct Release {
    pub records: Vec<String>,
    pub layout: Rc<Layout>,
    pub naming: Rc<dyn FileNaming>,
}

impl Release {
    /// The records of the clone at `location`. There are several if it was made more than once.
    pub async fn records_of(io: &Io, root: &str, location: &str) -> Result<Vec<String>> {
        let mut matching = Vec::new();
        for record in records(io, root).await? {
            let hold = read(io, &record).await?;
            if !hold.released && hold.location == path::normalize(location) {
                matching.push(record);
            }
        }
        if matching.is_empty() {
            bail!(Unsupported, "Delta has no branches or tags, and refs() lists no clone named \"{location}\"");
        }
        Ok(matching)
    }
}

#[async_trait(?Send)]
impl Transaction for Release {
    fn layout(&self) -> Rc<Layout> {
        self.layout.clone()
    }

    fn naming(&self) -> Rc<dyn FileNaming> {
        self.naming.clone()
    }

    async fn publish(&mut self, io: &Io, base: Option<&Rc<dyn Snapshot>>, _: &ChangeSet) -> Result<Outcome> {
        let base = base.ok_or_else(|| err!(NotFound, "the table no longer exists"))?;
        for record in &self.records {
            let released = Hold { released: true, ..read(io, record).await? };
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
