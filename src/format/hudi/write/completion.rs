//! The last step of every action: the files whose creation makes it visible.

use std::rc::Rc;

use bytes::Bytes;

use crate::error::{Error, Result};
use crate::format::At;
use crate::format::hudi::config::TableConfig;
use crate::format::hudi::instant::{Action, Instant};
use crate::format::hudi::instant_reader;
use crate::format::hudi::metadata::Metadata;
use crate::format::hudi::state::HudiSnapshot;
use crate::format::hudi::timeline::Timeline;
use crate::io::{Condition, Io, Written};
use crate::{bail, err};

/// The last step of a job, which may be repeated.
#[derive(Clone)]
pub struct Completion {
    /// The table's properties afterwards.
    pub config: Rc<TableConfig>,
    pub instant: Instant,
    /// The paths and contents of the files to create in turn, the instant's first. With none, the instant's file is
    /// deleted instead.
    pub puts: Vec<(String, Bytes)>,
}

impl Completion {
    /// Stores the files. `Ok(Some)` is the reason why nobody can tell whether they arrived.
    ///
    /// `may_be_voided` says that the lock names the instant, so that its next holder may take that name.
    pub async fn send(&self, io: &Io, may_be_voided: bool) -> Result<Option<Error>> {
        if self.puts.is_empty() {
            return Ok(io.delete(&self.instant.file.path).await.err());
        }
        for (index, (path, bytes)) in self.puts.iter().enumerate() {
            match io.put_if(path, bytes.clone(), Condition::Absent).await {
                Ok(Written::Done(_)) => {}
                // Either an earlier try has made it, or the lock's next holder has voided it.
                Ok(Written::Refused { .. }) if may_be_voided => {
                    return Ok(Some(err!(Conflict, "{path} exists already")));
                }
                // No one else uses the name of our instant, so an earlier try has made it.
                Ok(Written::Refused { .. }) if index == 0 || bytes.is_empty() => {}
                Ok(Written::Refused { .. }) => match io.find(path).await {
                    Ok(Some(found)) if found.bytes == bytes => {}
                    Ok(Some(_)) => bail!(AlreadyExists, "another writer has just made {path}"),
                    Ok(None) => return Ok(Some(err!(Network, "{path} cannot be seen"))),
                    Err(error) => return Ok(Some(error)),
                },
                Err(error) if index == 0 || !bytes.is_empty() => return Err(error),
                Err(error) | Ok(Written::Unknown(error)) => return Ok(Some(error)),
            }
        }
        Ok(None)
    }

    /// The table once this has completed on `timeline`, from what is known already.
    pub async fn snapshot_after(&self, io: &Io, timeline: &Timeline) -> Result<Rc<HudiSnapshot>> {
        let instant = &self.instant;
        // A compaction changes its action when it completes.
        let is_alike = |action: Action| action == instant.action || (action.writes_files() && instant.is_commit());
        let is_other = |known: &&Instant| known.time != instant.time || !is_alike(known.action);
        let mut instants: Vec<Instant> = timeline.instants().filter(is_other).cloned().collect();
        if let Some((path, body)) = self.puts.first() {
            instant_reader::remember(io, path, Metadata::parse(body.clone())?);
            instants.push(instant.changed(|instant| instant.file.size = body.len() as u64));
        }

        let mut after = Timeline::new(self.config.clone(), instants, timeline.has_archive);
        after.is_partly_listed = timeline.is_partly_listed;
        HudiSnapshot::find(io, Rc::new(after), &At::Newest).await
    }
}
