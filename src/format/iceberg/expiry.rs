//! Which snapshots and refs a vacuum gives up.

use std::collections::HashSet;
use std::rc::Rc;

use super::manifest::EntryReader;
use super::manifest_list::{ManifestFile, Manifests, Status};
use super::metadata::{Commit, MAIN, Metadata, Ref, SnapshotId};
use super::store_times::StoreTimes;
use super::view::View;
use crate::bail;
use crate::error::Result;
use crate::format::Expiry;
use crate::io::{Io, path};

#[derive(Default)]
pub struct Expired {
    pub commits: HashSet<SnapshotId>,
    pub refs: Vec<String>,
    /// The head's manifests that hold values of removed files. If there are any, the head expires too,
    /// and a snapshot of the same rows without those entries takes its place.
    pub tainted: Manifests,
}

/// Refuses a table whose metadata says, or lets one suspect, that its files are not its own.
pub fn require_collectable(view: &View, io: &Io) -> Result<()> {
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
    Ok(())
}

/// "Snapshot Retention Policy" in the specification, except that a snapshot's age counts from when
/// it was superseded: a reader may have started on it until then.
pub async fn expired(view: &View, io: &Io, expiry: Expiry, times: &StoreTimes) -> Result<Expired> {
    require_collectable(view, io)?;
    let mut expired = Expired::default();
    if view.expired_to == Some(expiry.cutoff_ms) {
        return Ok(expired);
    }
    let metadata = &view.metadata;
    let policy = Policy { metadata, times, cutoff_ms: expiry.cutoff_ms };
    let head = view.commit.as_ref().map(|head| head.id);

    let mut kept = HashSet::new();
    let mut on_a_branch = HashSet::new();
    let mut head_is_pinned = false;
    for (name, to) in &metadata.refs {
        // Each ref costs a pass over the snapshots.
        io.pause().await?;
        let is_own = name == view.branch_name();
        if name != MAIN && !is_own && policy.is_too_old(to) {
            expired.refs.push(name.clone());
            continue;
        }
        let lineage = metadata.lineage(Some(to.snapshot));
        let count = if to.is_branch { policy.branch_length(to, &lineage) } else { 1 };
        let ids = || lineage.iter().map(|commit| commit.id);
        head_is_pinned |= if is_own { count > 1 } else { ids().take(count).any(|id| Some(id) == head) };
        kept.extend(ids().take(count));
        on_a_branch.extend(ids().filter(|_| to.is_branch));
    }
    kept.extend(policy.recent_heads());

    let is_old = |id: SnapshotId| times.of_snapshot(id) <= expiry.cutoff_ms;
    let unkept = metadata.commits.iter().map(|commit| commit.id).filter(|id| !kept.contains(id));
    expired.commits = unkept.filter(|id| on_a_branch.contains(id) || is_old(*id)).collect();

    if let Some(head) = view.commit.as_ref().filter(|head| expiry.forced && !head_is_pinned && is_old(head.id)) {
        expired.tainted = tainted(view, io, head).await?;
        expired.commits.extend((!expired.tainted.is_empty()).then_some(head.id));
    }
    Ok(expired)
}

/// The retention settings of a table and its refs. All times are the store's.
struct Policy<'a> {
    metadata: &'a Metadata,
    times: &'a StoreTimes,
    cutoff_ms: i64,
}

impl Policy<'_> {
    /// The store's clock has reached at least this. Erring early keeps a snapshot longer.
    fn now_ms(&self) -> i64 {
        self.cutoff_ms.max(self.times.latest_ms())
    }

    fn setting(&self, to: &Ref, key: &str) -> Option<i64> {
        let own = to.policy.get(key).and_then(|value| value.as_i64());
        own.or_else(|| self.metadata.amount(&format!("history.expire.{key}")))
    }

    fn is_too_old(&self, to: &Ref) -> bool {
        let age_ms = self.now_ms().saturating_sub(self.times.of_snapshot(to.snapshot));
        self.setting(to, "max-ref-age-ms").is_some_and(|limit| age_ms > limit)
    }

    /// How many of a branch's snapshots stay.
    fn branch_length(&self, branch: &Ref, lineage: &[&Rc<Commit>]) -> usize {
        let own_age = branch.policy.get("max-snapshot-age-ms").and_then(|age| age.as_i64());
        let cutoff_ms = own_age.map_or(self.cutoff_ms, |age| self.cutoff_ms.min(self.now_ms().saturating_sub(age)));
        let least = self.setting(branch, "min-snapshots-to-keep").unwrap_or(1).try_into().unwrap_or(usize::MAX);
        // The snapshot before the last recent one was current until that came.
        let last_recent = lineage.iter().rposition(|commit| self.times.of_snapshot(commit.id) > cutoff_ms);
        last_recent.map_or(1, |last| last + 2).max(least)
    }

    /// The snapshots that `main` left after the cutoff. After a rollback or a fast-forward, only the log tells.
    fn recent_heads(&self) -> Vec<SnapshotId> {
        let mut recent = Vec::new();
        for pair in self.metadata.snapshot_log.windows(2) {
            let [(_, earlier), (dated_ms, later)] = *pair else { continue };
            if self.times.of_log_entry(dated_ms, later) > self.cutoff_ms {
                recent.push(earlier);
            }
        }
        recent
    }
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
