//! Which snapshots a vacuum gives up, and which files the others need.

use std::collections::HashSet;
use std::rc::Rc;

use futures::future::try_join_all;

use super::locate::{self, HINT, Hint, Name};
use super::manifest::EntryReader;
use super::manifest_list::{ManifestFile, Manifests, Status};
use super::metadata::{Commit, MAIN, Metadata, Ref, SnapshotId, snapshot_id};
use super::view::View;
use super::{METADATA_FOLDER, json};
use crate::bail;
use crate::error::{Code, Result};
use crate::format::{Expiry, Retained};
use crate::io::{Entry, Io, Reservation, path};

/// Manifest lists fetched side by side.
const LISTS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Expired {
    pub commits: HashSet<SnapshotId>,
    pub refs: Vec<String>,
    /// The head's manifests that hold values of removed files. If there are any, the head expires too,
    /// and a snapshot of the same rows without those entries takes its place.
    pub tainted: Manifests,
}

/// "Snapshot Retention Policy" in the specification, except that a snapshot's age counts from when
/// it was superseded: a reader may have started on it until then.
pub async fn expired(view: &View, io: &Io, expiry: Expiry) -> Result<Expired> {
    let metadata = &view.metadata;
    if !metadata.flag("gc.enabled", true) {
        bail!(Unsupported, "the table has gc.enabled = false, as its files may belong to another table too");
    }
    // Only the file itself says that the location is its own, and a copy says so too.
    if !io.has_catalog() && path::relative(&view.paths.root, &metadata.path).is_none() {
        bail!(
            Unsupported,
            "{} lies outside the table's location {}, whose files may belong to another table. Vacuum it through its \
             catalog",
            metadata.path,
            view.paths.root
        );
    }
    if view.expired_to == Some(expiry.cutoff_ms) {
        return Ok(Expired::default());
    }
    let (mut expired, mut kept, mut on_a_branch) = (Expired::default(), HashSet::new(), HashSet::new());
    let mut head_is_pinned = false;
    let head = view.commit.as_ref().map(|head| head.id);
    for (name, to) in &metadata.refs {
        // Each ref costs a pass over the snapshots.
        io.pause().await?;
        let is_own = name == view.branch_name();
        let age_limit = setting(metadata, to, "max-ref-age-ms").filter(|_| name != MAIN && !is_own);
        let born_ms = metadata.commit(to.snapshot).map(|commit| commit.timestamp_ms);
        if age_limit.zip(born_ms).is_some_and(|(limit, born_ms)| io.now_ms().saturating_sub(born_ms) > limit) {
            expired.refs.push(name.clone());
            continue;
        }
        let lineage = metadata.lineage(Some(to.snapshot));
        let count = if to.is_branch { branch_length(io, metadata, to, &lineage, expiry) } else { 1 };
        let ids = || lineage.iter().map(|commit| commit.id);
        head_is_pinned |= if is_own { count > 1 } else { ids().take(count).any(|id| Some(id) == head) };
        kept.extend(ids().take(count));
        on_a_branch.extend(ids().filter(|_| to.is_branch));
    }
    // A snapshot that was rolled back was superseded when the log says.
    let recently_current = metadata.snapshot_log.windows(2).filter(|pair| pair[1].0 > expiry.cutoff_ms);
    kept.extend(recently_current.map(|pair| pair[0].1));
    for commit in &metadata.commits {
        if !kept.contains(&commit.id) && (on_a_branch.contains(&commit.id) || commit.timestamp_ms <= expiry.cutoff_ms) {
            expired.commits.insert(commit.id);
        }
    }
    if let Some(head) =
        view.commit.as_ref().filter(|head| expiry.forced && !head_is_pinned && head.timestamp_ms <= expiry.cutoff_ms)
    {
        expired.tainted = tainted(view, io, head).await?;
        expired.commits.extend((!expired.tainted.is_empty()).then_some(head.id));
    }
    Ok(expired)
}

fn setting(metadata: &Metadata, to: &Ref, key: &str) -> Option<i64> {
    to.policy.get(key).and_then(|value| value.as_i64()).or_else(|| metadata.amount(&format!("history.expire.{key}")))
}

/// How many of a branch's snapshots stay.
fn branch_length(io: &Io, metadata: &Metadata, branch: &Ref, lineage: &[&Rc<Commit>], expiry: Expiry) -> usize {
    let own_age = branch.policy.get("max-snapshot-age-ms").and_then(|age| age.as_i64());
    let cutoff_ms = own_age.map_or(expiry.cutoff_ms, |age| expiry.cutoff_ms.min(io.now_ms().saturating_sub(age)));
    let least = setting(metadata, branch, "min-snapshots-to-keep").unwrap_or(1).try_into().unwrap_or(usize::MAX);
    // The snapshot before the last recent one was current until that came.
    let recent = lineage.iter().rposition(|commit| commit.timestamp_ms > cutoff_ms).map_or(1, |last| last + 2);
    recent.max(least)
}

/// The entry of a removed file may have its bounds, and always has its partition values.
async fn tainted(view: &View, io: &Io, head: &Rc<Commit>) -> Result<Manifests> {
    let manifests = view.manifests(io, Some(head)).await?;
    let has_removals = |manifest: &&Rc<ManifestFile>| manifest.files[Status::Deleted as usize] != Some(0);
    let suspects: Manifests = manifests.iter().filter(has_removals).cloned().collect();
    let (mut vacated, mut has_bounds) = (HashSet::new(), false);
    let mut entries = EntryReader::new(view, io, suspects.clone(), None);
    while let Some(entry) = entries.next().await? {
        if entry.status == Status::Deleted {
            has_bounds |= !entry.file.metrics.lower.is_empty() || !entry.file.metrics.upper.is_empty();
            vacated.extend((!entry.spec.is_unpartitioned()).then(|| entry.partition_key()));
        }
    }
    let mut entries = EntryReader::new(view, io, manifests, Some(Vec::new()));
    while !has_bounds
        && !vacated.is_empty()
        && let Some(entry) = entries.next_live().await?
    {
        vacated.remove(&entry.partition_key());
    }
    Ok(if has_bounds || !vacated.is_empty() { suspects } else { Vec::new() })
}

pub async fn retained(view: &View, io: &Io, expiry: Expiry, listing: &[Entry]) -> Result<Retained> {
    let (metadata, root) = (&view.metadata, &view.paths.root);
    let expired = expired(view, io, expiry).await?;
    let (going, staying): (Vec<_>, Vec<_>) =
        metadata.commits.iter().partition(|commit| expired.commits.contains(&commit.id));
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
    for file in metadata.metadata_log.iter().filter_map(|entry| entry["metadata-file"].as_str()) {
        needed.add(file)?;
    }
    needed.outside.insert(path::name(&metadata.path).to_owned());
    let floor = oldest_needed_version(view, io).await?;
    let mut keep = HashSet::new();
    for file in listing {
        let Some(below) = path::relative(root, &file.path) else { continue };
        // A path outside the root may be another name for a file inside it.
        if needed.inside.contains(below) || needed.outside.contains(file.name()) || is_untracked(below, floor) {
            keep.insert(below.to_owned());
        }
    }
    let (mut once_needed, mut release) = (Reach { manifests: needed.manifests, ..Reach::new(view, io) }, Vec::new());
    match once_needed.add_commits(&going).await {
        // What an expired snapshot no longer shows goes later, as an orphan.
        Err(error) if !matches!(error.code(), Code::NotFound | Code::Corrupt) => return Err(error),
        _ => release.extend(once_needed.inside.into_iter().filter(|file| !keep.contains(file))),
    }
    release.sort();
    Ok(Retained { keep, release, versions_expired: expired.commits.len() as u64, ..Retained::default() })
}

/// Readers that cannot list start from the hint.
async fn oldest_needed_version(view: &View, io: &Io) -> Result<u64> {
    let current = match locate::parse_name(&view.metadata.path) {
        Some(Name::Versioned(number) | Name::Catalog(number)) => number,
        _ => 0,
    };
    if io.has_catalog() {
        return Ok(current);
    }
    Ok(match locate::read_hint(io, &path::join(&view.paths.root, METADATA_FOLDER)).await? {
        Hint::Version(hinted) => hinted.min(current),
        _ => 0,
    })
}

/// Files that no snapshot names, but that are not ours to delete.
fn is_untracked(below: &str, oldest_version: u64) -> bool {
    let is_hidden =
        |segment: &str| segment.starts_with(['.', '_']) && !segment.contains('=') && !segment.starts_with(".lakelet-");
    match locate::parse_name(below) {
        Some(Name::Versioned(number) | Name::Catalog(number)) if number >= oldest_version => true,
        Some(Name::Other) => true,
        _ => path::name(below) == HINT || below.split('/').any(is_hidden),
    }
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
                commit.json()["manifest-list"].as_str().map_or(Ok(()), |list| self.add(list))?;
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
