//! Which files a vacuum must keep: those that the remaining snapshots need, and those that are not the table's.

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::try_join_all;

use super::expiry::{self, Expired};
use super::manifest::EntryReader;
use super::manifest_list::Manifests;
use super::metadata::{Commit, snapshot_id};
use super::ownership::{self, OwnFiles};
use super::store_times::StoreTimes;
use super::view::View;
use super::{json, names};
use crate::error::{Code, Result};
use crate::format::{Expiry, Retained};
use crate::io::{Entry, Io, Reservation, path};

/// When the table was made, by the store's clock. A vacuum records it, as it deletes the files that tell.
pub const CREATED: &str = "lakelet.created-ms";

/// Manifest lists fetched side by side.
const LISTS_AT_ONCE: usize = 16;

/// What a vacuum has learnt from its listing. Its commit needs this, and so does its second look after that.
#[derive(Default)]
pub struct Survey {
    cutoff_ms: i64,
    pub times: StoreTimes,
    pub created_ms: Option<i64>,
    /// Files of expired snapshots that would not pass for orphans, such as imported ones.
    imported: HashSet<String>,
}

pub async fn retained(view: &View, io: &Io, expiry: Expiry, listing: &[Entry]) -> Result<Retained> {
    expiry::require_collectable(view, io)?;
    let earlier = Some(view.survey()).filter(|survey| survey.cutoff_ms == expiry.cutoff_ms).unwrap_or_default();
    if view.expired_to != Some(expiry.cutoff_ms) {
        ownership::require_sole_table(io, view, listing).await?;
    }
    let times = StoreTimes::new(view, listing);
    let expired = expiry::expired(view, io, expiry, &times).await?;

    let mut needed = needed_files(view, io, &expired).await?;
    let mut once_needed = Reach { manifests: std::mem::take(&mut needed.manifests), ..Reach::new(view, io) };
    let going: Vec<_> = view.metadata.commits.iter().filter(|commit| expired.commits.contains(&commit.id)).collect();
    match once_needed.add_commits(&going).await {
        // What an expired snapshot no longer shows goes later, as an orphan.
        Err(error) if !matches!(error.code(), Code::NotFound | Code::Corrupt) => return Err(error),
        _ => {}
    }

    let own = OwnFiles::new(io, view).await?;
    let created_ms = view.metadata.amount(CREATED).into_iter().chain(earlier.created_ms).min();
    let mut survey = Survey { cutoff_ms: expiry.cutoff_ms, times, created_ms, imported: HashSet::new() };
    let mut retained = Retained { versions_expired: expired.commits.len() as u64, ..Retained::default() };
    for file in listing {
        let Some(below) = path::relative(&view.paths.root, &file.path) else { continue };
        let is_needed = needed.inside.contains(below);
        let was_needed = once_needed.inside.contains(below) || earlier.imported.contains(below);
        let is_the_tables = is_needed || was_needed || names::parse(below).is_some();
        if is_the_tables && own.was_written_for_table(below) && file.modified_ms > 0 {
            survey.created_ms = Some(file.modified_ms.min(survey.created_ms.unwrap_or(i64::MAX)));
        }

        let may_be_orphan = own.may_be_orphan(below);
        // A path outside the root may be another name for a file inside it.
        if is_needed || needed.outside.contains(file.name()) || !(was_needed || may_be_orphan) {
            retained.keep.insert(below.to_owned());
        } else if was_needed {
            retained.release.push(below.to_owned());
            survey.imported.extend((!may_be_orphan).then(|| below.to_owned()));
        }
    }
    retained.created_ms = survey.created_ms.unwrap_or(0);
    view.keep_survey(survey);
    Ok(retained)
}

/// The files that the table needs once `expired` has gone.
async fn needed_files<'a>(view: &'a View, io: &'a Io, expired: &Expired) -> Result<Reach<'a>> {
    let metadata = &view.metadata;
    let staying: Vec<_> = metadata.commits.iter().filter(|commit| !expired.commits.contains(&commit.id)).collect();
    let mut needed = Reach::new(view, io);
    needed.add_commits(&staying).await?;
    if !expired.tainted.is_empty() {
        let mut shared = view.manifests(io, view.commit.as_ref()).await?;
        shared.retain(|manifest| !expired.tainted.iter().any(|tainted| tainted.path == manifest.path));
        needed.add_manifests(shared).await?;
        needed.add_files(expired.tainted.clone()).await?;
    }
    for file in metadata.statistics.iter().chain(&metadata.partition_statistics) {
        if snapshot_id(&file["snapshot-id"]).is_none_or(|id| !expired.commits.contains(&id)) {
            needed.add(json::required(file, "statistics-path", serde_json::Value::as_str)?)?;
        }
    }
    // Keeping the logged files also keeps a slow writer from creating one of their versions again.
    for (_, file) in metadata.logged_files() {
        needed.add(file)?;
    }
    needed.outside.insert(path::name(&metadata.path).to_owned());
    Ok(needed)
}

/// The files that some snapshots reach.
struct Reach<'a> {
    view: &'a View,
    io: &'a Io,
    /// Relative to the root.
    inside: HashSet<String>,
    /// The names of the others.
    outside: HashSet<String>,
    /// The recorded paths of the manifests that have been read.
    manifests: HashSet<String>,
    held: Reservation,
}

impl<'a> Reach<'a> {
    fn new(view: &'a View, io: &'a Io) -> Reach<'a> {
        let held = io.reservation("the list of files that a vacuum must keep");
        Reach { view, io, inside: HashSet::new(), outside: HashSet::new(), manifests: HashSet::new(), held }
    }

    fn add(&mut self, recorded: &str) -> Result<()> {
        let file = self.view.paths.resolve(recorded)?;
        let (set, name) = match path::relative(&self.view.paths.root, &file) {
            Some(below) if !below.split('/').any(|segment| segment.is_empty() || segment == ".") => {
                (&mut self.inside, below)
            }
            _ => (&mut self.outside, path::name(&file)),
        };
        if set.insert(name.to_owned()) {
            self.held.grow(name.len() + 32)?;
        }
        Ok(())
    }

    async fn add_commits(&mut self, commits: &[&Rc<Commit>]) -> Result<()> {
        for commits in commits.chunks(LISTS_AT_ONCE) {
            let lists = try_join_all(commits.iter().map(|commit| self.view.manifests(self.io, Some(commit)))).await?;
            for commit in commits {
                commit.manifest_list().map_or(Ok(()), |list| self.add(&list))?;
            }
            self.add_manifests(lists.concat()).await?;
        }
        Ok(())
    }

    async fn add_manifests(&mut self, mut manifests: Manifests) -> Result<()> {
        manifests.retain(|manifest| self.manifests.insert(manifest.path.clone()));
        manifests.iter().try_for_each(|manifest| self.add(&manifest.path))?;
        self.add_files(manifests).await
    }

    async fn add_files(&mut self, manifests: Manifests) -> Result<()> {
        let mut entries = EntryReader::new(self.view, self.io, manifests, Some(Vec::new()));
        while let Some(entry) = entries.next_live().await? {
            self.add(&entry.file.path)?;
        }
        Ok(())
    }
}
