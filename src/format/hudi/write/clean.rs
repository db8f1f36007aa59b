//! Cleaning. A clean instant first gives up the old versions; then their files go, and last their
//! instants. A file from before the first instant counts as committed, so that order matters.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use futures::try_join;

use super::claim::{self, Claim, HEARTBEAT_FOLDER, MARKER_FOLDER};
use super::records;
use super::rollback::DEAD_AFTER_MS;
use super::transaction::Completion;
use crate::bail;
use crate::error::Result;
use crate::format::hudi::config::{Config, META_FOLDER};
use crate::format::hudi::evolution::{HISTORY_FOLDER, HISTORY_SUFFIX};
use crate::format::hudi::file_group::{FileName, View};
use crate::format::hudi::instant::{self, Action, Instant};
use crate::format::hudi::listing::partitions;
use crate::format::hudi::metadata::{self, APP_VERSION};
use crate::format::hudi::recorded::{self, Recorded};
use crate::format::hudi::snapshot::HudiSnapshot;
use crate::format::hudi::timeline::{Timeline, Version};
use crate::format::{Expiry, Properties, Retained};
use crate::io::{Entry, Io, path};

/// In a clean of ours, the commit before which it carries all application versions.
const CARRIES_UNTIL: &str = "lakelet.expired";

const COMMITS_AT_ONCE: usize = 64;

/// The place of the oldest commit to keep: the one that was the newest at the cutoff.
fn oldest_kept(io: &Io, version: &Version, expiry: Expiry) -> usize {
    let is_old = |commit: &&Instant| commit.happened_by(io, version.config(), expiry.cutoff_ms);
    version.commits().iter().take_while(is_old).count().saturating_sub(1)
}

/// What the completed cleans carry, and the place before which our own have expired every commit.
async fn carried(io: &Io, timeline: &Timeline) -> Result<(BTreeMap<String, i64>, usize)> {
    let cleans: Vec<&Instant> = timeline.of_action(Action::Clean).filter(|clean| clean.completed.is_some()).collect();
    let (mut versions, mut expired) = (BTreeMap::new(), 0);
    for clean in metadata::read_all(io, &cleans).await? {
        carry(&mut versions, &clean.extra);
        expired = expired.max(clean.extra.get(CARRIES_UNTIL).and_then(|time| timeline.place(time)).unwrap_or(0));
    }
    Ok((versions, expired))
}

fn carry(versions: &mut BTreeMap<String, i64>, extra: &Properties) {
    for (key, version) in extra.iter().filter(|(key, _)| key.starts_with(APP_VERSION)) {
        let Ok(version) = version.parse::<i64>() else { continue };
        versions.entry(key.clone()).and_modify(|known| *known = version.max(*known)).or_insert(version);
    }
}

/// Under the lock.
pub async fn complete(
    io: &Io,
    base: &HudiSnapshot,
    config: Rc<Config>,
    expiry: Expiry,
    claimed: &mut Option<Claim>,
) -> Result<Completion> {
    let (version, timeline) = (&base.version, &base.version.timeline);
    let Some(newest) = version.time() else { bail!(InvalidArgument, "the table has no versions to expire") };
    let (mut versions, expired) = carried(io, timeline).await?;
    let place = oldest_kept(io, version, expiry).max(expired);
    for wave in Vec::from_iter(&version.commits()[expired..place]).chunks(COMMITS_AT_ONCE) {
        metadata::read_all(io, wave).await?.iter().for_each(|commit| carry(&mut versions, &commit.extra));
    }
    let mut extra: Properties = versions.into_iter().map(|(key, version)| (key, version.to_string())).collect();
    extra.insert(CARRIES_UNTIL.into(), version.commits()[place].time.clone());
    // Spark goes by the last clean alone.
    let cleaned =
        timeline.clean_targets(io, "").await?.iter().filter_map(|time| timeline.place(time)).max().unwrap_or(0);
    let oldest = &timeline.commits[place.max(cleaned)];
    let plan = records::clean_plan(io, oldest, newest)?;
    let claim = claimed.insert(Claim::take(io, &config, Action::Clean, plan, timeline.latest_time()).await?);
    claim.announce(io).await?;
    let instant = claim::completed(io, &config, &claim.time, Action::Clean, timeline.latest_time());
    let puts = vec![(instant.file.path.clone(), records::clean(io, &claim.time, &oldest.time, newest, &extra)?)];
    Ok(Completion { config, instant, puts })
}

pub async fn retained(io: &Io, snapshot: &HudiSnapshot, expiry: Expiry, listing: &[Entry]) -> Result<Retained> {
    let (version, config) = (&snapshot.version, snapshot.config());
    super::check_table(config, true)?;
    // Listed after the files, so it has the instant of each one that a writer is still working on.
    // Reading the recent commits refuses data files whose names we would take for orphans'.
    let (now, _) = try_join!(version.timeline.reload(io), Recorded::load(io, recorded::recent(version)))?;
    if now.config.structure() != config.structure() || version.time().is_some_and(|time| now.place(time).is_none()) {
        bail!(Conflict, "the table's timeline was rewritten during the vacuum; run it again");
    }
    let (_, expired) = carried(io, &version.timeline).await?;
    let place = oldest_kept(io, version, expiry).max(expired);
    let saved: Vec<&str> = now.of_action(Action::Savepoint).map(|savepoint| savepoint.time.as_str()).collect();
    let expiring = version.commits().iter().take(place).skip(expired).filter(|commit| !saved.contains(&&*commit.time));
    let mut retained = Retained { versions_expired: expiring.count() as u64, ..Retained::default() };

    let is_archived = listing.iter().any(|file| path::parent(&file.path) == config.archive_folder());
    // Pending, or completed since the snapshot. Were an instant after one of these to go, its files would not count.
    let unseen =
        now.instants().filter(|other| other.action.writes_files() && version.timeline.place(&other.time).is_none());
    let first_needed = saved.iter().filter_map(|time| version.timeline.place(time)).fold(place, usize::min);
    let later = version.commits().iter().skip(first_needed).chain(unseen).map(|instant| instant.time.as_str());
    // An archive is Spark's to keep, and would get a gap.
    let start = later.chain(saved.iter().copied()).min().filter(|_| !is_archived && place > 0).unwrap_or_default();

    let oldest = version.after((place + 1).min(version.count));
    let mut views = vec![View::load(io, oldest.clone()).await?];
    for saved in saved.iter().filter_map(|time| version.timeline.place(time)).filter(|saved| *saved < place) {
        views.push(View::load(io, version.after(saved + 1)).await?);
    }
    for folder in partitions(&config.root, listing) {
        let slices = views.iter().flat_map(|view| view.slices(&view.version, &folder.path, &folder.files));
        let live: HashSet<(String, String)> = slices.map(|slice| (slice.group, slice.time)).collect();
        for (file, name) in folder.files.iter().filter_map(|file| Some((file, FileName::parse(&file.name)?))) {
            let below = if folder.path.is_empty() { file.name.clone() } else { path::join(&folder.path, &file.name) };
            let is_old = oldest.completion(name.time).is_some();
            let is_known = now.place(name.time).is_some() || now.is_pending(name.time);
            if name.log_number.is_some()
                || live.contains(&(name.group.into(), name.time.into()))
                || (is_known && !is_old)
            {
                retained.keep.insert(below);
            } else if is_old || name.time < start {
                retained.release.push(below);
            }
        }
    }
    sort_metadata(io, &now, start, listing, &mut retained);
    Ok(retained)
}

/// Keeps Hudi's own files, but for the instants before `start` and what finished writers have left.
fn sort_metadata(io: &Io, timeline: &Timeline, start: &str, listing: &[Entry], retained: &mut Retained) {
    let config = &timeline.config;
    let (timeline_folder, history) = (config.timeline_folder(), config.meta_path(HISTORY_FOLDER));
    let is_history = |file: &Entry| path::parent(&file.path) == history && file.name().ends_with(HISTORY_SUFFIX);
    let has_later_history = listing.iter().any(|file| is_history(file) && file.name() >= start);
    let dead_ms = io.now_ms() - DEAD_AFTER_MS;
    let is_abandoned = |time: &str| {
        let is_old = instant::to_ms(io, config, time).is_some_and(|ms| ms < dead_ms);
        timeline.place(time).is_some() || (is_old && timeline.others.iter().all(|other| other.time != time))
    };
    let mut completed = BTreeMap::new();
    for file in listing {
        let Some(below) = path::relative(&config.root, &file.path) else { continue };
        let instant = Instant::from_file(file).filter(|_| path::parent(&file.path) == timeline_folder);
        match (instant, &below.split('/').collect::<Vec<_>>()[..]) {
            (Some(instant), _) if *instant.time < *start && instant.completed.is_some() => {
                completed.insert(file.name(), below.to_owned());
            }
            (Some(instant), _) if *instant.time < *start => retained.release.push(below.to_owned()),
            _ if is_history(file) && has_later_history && file.name() < start => {
                retained.release.push(below.to_owned())
            }
            // With something to delete there is a clean, which rolls back this dead writer.
            (_, [META_FOLDER, HEARTBEAT_FOLDER, _]) if (1..=dead_ms).contains(&file.modified_ms) => {
                retained.release.push(below.to_owned());
            }
            (_, [META_FOLDER, HEARTBEAT_FOLDER | MARKER_FOLDER, time, ..]) if is_abandoned(time) => {}
            (_, [META_FOLDER, ..]) => _ = retained.keep.insert(below.to_owned()),
            _ if file.name().starts_with(".hoodie") || file.name().ends_with(".crc") => {
                _ = retained.keep.insert(below.to_owned())
            }
            _ => {}
        }
    }
    retained.release_in_order.extend(completed.into_values());
}
