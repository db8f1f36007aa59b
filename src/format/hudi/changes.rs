//! What each commit did to the file groups that it touched.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::future::try_join_all;
use futures::stream::LocalBoxStream;
use futures::try_join;

use super::archive::Reach;
use super::clock;
use super::evolution::StoredNames;
use super::file_group::{FileName, View};
use super::instant::Action;
use super::listing::Lister;
use super::metadata::{self, Metadata};
use super::plan::Slicer;
use super::recorded::Recorded;
use super::schema::{self, PARTITION_PATH, RECORD_KEY};
use super::snapshot::HudiSnapshot;
use super::timeline::Version;
use crate::error::{Code, Result};
use crate::format::{CommitFiles, KeyScope, Snapshot, SnapshotInfo};
use crate::io::{Io, path};
use crate::read::generate;
use crate::{bail, err};

const COMMITS_AT_ONCE: usize = 16;

pub fn commits(
    snapshot: Rc<HudiSnapshot>,
    io: Io,
    from: String,
    to: Option<String>,
) -> LocalBoxStream<'static, Result<CommitFiles>> {
    generate(move |out| async move {
        let mut version = snapshot.version.clone();
        // The version before the first is needed too.
        if version.timeline.place(&from).is_none() || from <= version.timeline.start {
            version = version.with_archive(&io, Reach::since(&from)).await?;
        }
        let place = |time: &str| {
            let place = version.timeline.place(time).filter(|place| *place < version.count);
            place.ok_or_else(|| version.timeline.lacks(time))
        };
        let first = place(&from)?;
        let end = to.as_deref().map(place).transpose()?.map_or(version.count, |last| last + 1);
        if first >= end {
            bail!(InvalidArgument, "changes: version {from} comes after version {}", to.unwrap_or_default());
        }
        let from_version = version.after(first + 1);
        let (names, ()) = try_join!(
            StoredNames::load(&io, &version, &snapshot.schema),
            from_version.check_retained(&io, &version.timeline)
        )?;
        let slicer = Slicer { io: &io, snapshot: &snapshot, names: &names, base_files_only: false };
        let lister = Lister::new(&io, from_version, snapshot.partitioning.clone(), Rc::default());
        let times = clock::commit_times(&io, &version.timeline);

        for start in (first..end).step_by(COMMITS_AT_ONCE) {
            let wave: Vec<_> = version.commits()[start..end].iter().take(COMMITS_AT_ONCE).collect();
            for (place, body) in (start..).zip(metadata::read_remaining(&io, &wave).await?) {
                let commit = wave[place - start];
                let is_compaction = version.config().is_merge_on_read() && commit.action == Action::Commit;
                let after = version.after(place + 1);
                let files = match body {
                    Some(body) if body.only_moves_rows() || is_compaction => continue,
                    Some(body) => difference(&slicer, &lister, after.clone(), &body).await,
                    None => Err(err!(NotFound, "{} does not exist any more; refresh the table", commit.file.path)),
                };
                // Where a vacuum is the cause, say so.
                if files.as_ref().is_err_and(|error| error.code() == Code::NotFound) {
                    after.check_still_retained(&io).await?;
                }
                out.emit(CommitFiles { timestamp_ms: times[place].ms, ..files? }).await;
            }
        }
        Ok(())
    })
}

/// The slices before and after the last commit of a version.
async fn difference(slicer: &Slicer<'_>, lister: &Lister, after: Version, body: &Metadata) -> Result<CommitFiles> {
    let (io, snapshot, before) = (slicer.io, slicer.snapshot, after.after(after.count - 1));
    let commit = &after.commits()[before.count..];
    let mut touched: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    // The base file that each group had, where the commit names it.
    let mut succeeded = BTreeMap::new();
    for stat in &body.written {
        let Some(name) = FileName::parse(path::name(&stat.path)) else { continue };
        touched.entry(path::parent(&stat.path)).or_default().insert(name.group);
        if let Some(previous) = stat.previous.as_deref().filter(|_| name.log_number.is_none()) {
            succeeded.insert((path::parent(&stat.path), name.group), previous);
        }
    }
    for (folder, groups) in &body.replaced {
        touched.entry(folder).or_default().extend(groups.iter().map(String::as_str));
    }
    let (listings, recorded, old_view, new_view) = try_join!(
        try_join_all(touched.keys().map(|folder| lister.partition(folder))),
        Recorded::load(io, commit, None),
        View::load(io, before),
        View::load(io, after.clone()),
    )?;
    // A commit names the base files that it succeeds, but not the logs that it adds to.
    if after.config().is_merge_on_read() {
        lister.confirm().await?;
    }
    let mut files =
        CommitFiles { version: commit[0].time.clone(), identity: identity(snapshot), ..CommitFiles::default() };
    let mut lost = body.groups_replaced() + succeeded.len();
    for ((folder, groups), listed) in touched.iter().zip(listings) {
        let listed = recorded.check(folder, &listed);
        for (view, is_old) in [(&old_view, true), (&new_view, false)] {
            for slice in slicer.file_slices(view, folder, &listed).await? {
                if !groups.contains(slice.group.as_str()) {
                    continue;
                }
                let is_expected = succeeded.get(&(folder, &slice.group)).is_none_or(|time| *time == slice.time);
                let is_counted = succeeded.contains_key(&(folder, &slice.group)) || new_view.replaced.has(&slice);
                lost = lost.saturating_sub(usize::from(is_old && is_expected && is_counted));
                (if is_old { &mut files.removed } else { &mut files.added }).push(slicer.slice(&view.version, slice)?);
            }
        }
    }
    if lost > 0 {
        bail!(
            NotFound,
            "the version before {} has expired and been cleaned, so its changes are unknown",
            files.version
        );
    }
    files.verbatim = files.removed.is_empty();
    Ok(files)
}

fn identity(snapshot: &HudiSnapshot) -> Vec<i32> {
    let SnapshotInfo { definition, keys, .. } = snapshot.info();
    let id = |name: &str| schema::find(&definition.schema, name).map(|field| field.id);
    let is_per_partition = keys.scope == KeyScope::Partition;
    if snapshot.config().has_meta_fields() {
        return id(RECORD_KEY).into_iter().chain(id(PARTITION_PATH).filter(|_| is_per_partition)).collect();
    }
    let mut ids = definition.primary_key.clone();
    if is_per_partition && !ids.is_empty() {
        ids.extend(definition.spec.iter().filter_map(|field| id(&field.name)));
    }
    ids
}
