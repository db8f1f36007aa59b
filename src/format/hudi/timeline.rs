//! The active timeline (`HoodieActiveTimeline`): the instants in the timeline's folder, each in its latest state.
//!
//! Layout 1, of table version 6, orders commits by the time they were requested. Layout 2, from version 8 on,
//! records when each completed and orders them by that (`TimelineLayout`).

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use futures::join;

use super::config::{self, TableConfig};
use super::instant::{Action, Instant, digest_of};
use super::instant_reader;
use super::metadata::{self, OLDEST_KEPT, PARENT};
use crate::error::{Code, Error, Result};
use crate::format::HudiSettings;
use crate::io::{Io, Listing, path};
use crate::{bail, err};

/// How many commits after a pending one are asked whether they were built on it.
const SUCCESSORS_TO_CHECK: usize = 4;

/// The work of taking in one listed file, for [`Io::pace`].
pub const BYTES_PER_FILE: usize = 512;

/// What the caller expects to find at a root.
#[derive(Clone, Copy, PartialEq)]
pub enum ExpectedFormat {
    /// Other formats are being asked too, so an answer of no must be cheap.
    Any,
    Hudi,
}

/// How far an instant that writes files has come.
#[derive(Clone, Copy, PartialEq)]
pub enum WriteState {
    /// Requested or inflight.
    Pending,
    /// With its position in [`Timeline::commits`].
    Completed(usize),
}

/// One listing of the timeline. It never changes; a newer listing is another value.
pub struct Timeline {
    pub config: Rc<TableConfig>,
    /// The completed instants that wrote files, in order of completion.
    pub commits: Vec<Instant>,
    /// Pending instants, cleans, savepoints and rollbacks, by time.
    pub others: Vec<Instant>,
    /// Files from before this time belong to commits that have been archived.
    pub start: String,
    /// Whether the folder of the archived timeline exists.
    pub has_archive: bool,
    /// Tells apart timelines whose commits differ.
    pub digest: u32,
    /// Whether its older instants are taken from an earlier listing: see `tail.rs`.
    pub is_partly_listed: bool,
    /// The positions in `commits`, in order of the commits' times.
    by_time: Vec<usize>,
}

impl Timeline {
    /// Reads the properties and lists `likely_folder` side by side, so that a right guess saves a round trip.
    /// `None` if there is no table.
    pub async fn load(
        io: &Io,
        root: &str,
        settings: &HudiSettings,
        likely_folder: &str,
        expected_format: ExpectedFormat,
    ) -> Result<Option<Timeline>> {
        let file = config::properties_path(root);
        let (found, listing) = join!(io.find(&file), io.list(likely_folder, None));
        let commits = listing.iter().flatten().map(count_first_completed).sum::<usize>();

        let config = match found?.map(|found| TableConfig::parse(root, &found.bytes, settings)) {
            None if commits == 0 && expected_format == ExpectedFormat::Any => return Ok(None),
            None => match TableConfig::from_backup(io, root, settings).await? {
                Some(config) => config,
                // A lone commit without properties is a table that is still being created.
                None if commits <= 1 => return Ok(None),
                None => bail!(Corrupt, "{file} is missing, although the table has commits"),
            },
            Some(Err(error)) if error.code() == Code::Corrupt => {
                TableConfig::from_backup(io, root, settings).await?.ok_or(error)?
            }
            Some(parsed) => parsed?,
        };

        if config.timeline_folder() == likely_folder {
            Timeline::from_listing(io, config, listing?).await.map(Some)
        } else {
            Timeline::list(io, config, None).await.map(Some)
        }
    }

    /// The same table's properties and timeline, as they are now.
    pub async fn reload(&self, io: &Io) -> Result<Timeline> {
        let TableConfig { root, settings, .. } = &*self.config;
        let loaded = Timeline::load(io, root, settings, &self.config.timeline_folder(), ExpectedFormat::Hudi).await?;
        let missing = || err!(NotFound, "{} does not exist any more", config::properties_path(root));
        loaded.ok_or_else(|| io.last_denial().unwrap_or_else(missing))
    }

    /// Lists the timeline under properties that are known. With `after`, only the instants from that time on.
    pub async fn list(io: &Io, config: Rc<TableConfig>, after: Option<&str>) -> Result<Timeline> {
        let listing = io.list(&config.timeline_folder(), after).await?;
        Timeline::from_listing(io, config, listing).await
    }

    async fn from_listing(io: &Io, config: Rc<TableConfig>, listing: Option<Listing>) -> Result<Timeline> {
        let listing = listing.ok_or_else(|| cannot_list(&config))?;
        let mut instants: BTreeMap<(String, Action), Instant> = BTreeMap::new();
        for file in &listing.files {
            io.pace(BYTES_PER_FILE).await?;
            let Some(mut instant) = Instant::from_file(file) else { continue };
            // A compaction and a clustering change their action's name when they complete.
            let family = if instant.action.writes_files() { Action::Commit } else { instant.action };
            let key = (instant.time.clone(), family);
            if let Some(mut other) = instants.remove(&key) {
                if other.completed.is_some() || (instant.completed.is_none() && instant.inflight) {
                    std::mem::swap(&mut instant, &mut other);
                }
                if other.inflight && !instant.inflight {
                    instant = instant.changed(|instant| instant.inflight = true);
                }
            }
            instants.insert(key, instant);
        }
        let has_archive = listing.folders.contains(&path::normalize(&config.archive_folder()));
        Ok(Timeline::new(config, instants.into_values().collect(), has_archive))
    }

    /// From instants in any order.
    pub fn new(config: Rc<TableConfig>, instants: Vec<Instant>, has_archive: bool) -> Timeline {
        let mut commits = Vec::new();
        let mut others = Vec::new();
        for position in sorted_positions(&instants, &compare_instants) {
            let instant = &instants[position];
            let list: &mut Vec<Instant> = if instant.is_commit() { &mut commits } else { &mut others };
            // Of an instant that is given twice, the later stays.
            list.pop_if(|last| compare_instants(last, instant).is_eq());
            list.push(instant.clone());
        }
        let by_time = sorted_positions(&commits, &|one, other| one.time.cmp(&other.time));
        let digest = digest_of(commits.iter());

        // Archiving may go on past a commit that has a savepoint, and leave that one behind.
        let savepoints: Vec<&Instant> = others.iter().filter(|other| other.action == Action::Savepoint).collect();
        let is_left_behind = |commit: &Instant| has_archive && has_time(&savepoints, &commit.time);
        let active = || by_time.iter().map(|position| &commits[*position]).filter(|commit| commit.archived.is_none());
        let first = active().find(|commit| !is_left_behind(commit)).or_else(|| active().next());
        let start = first.map(|commit| commit.time.clone()).unwrap_or_default();

        Timeline { config, commits, others, start, has_archive, digest, is_partly_listed: false, by_time }
    }

    /// The same, with more instants. One that is completed takes the place of its pending self.
    pub fn with(&self, added: Vec<Instant>) -> Timeline {
        let is_added = |pending: &Instant| {
            pending.completed.is_none()
                && added.iter().any(|new| (&new.time, new.action) == (&pending.time, pending.action))
        };
        let known: Vec<Instant> = self.instants().filter(|instant| !is_added(instant)).cloned().collect();
        Timeline::new(self.config.clone(), added.into_iter().chain(known).collect(), self.has_archive)
    }

    /// The commits, and then the other instants.
    pub fn instants(&self) -> impl DoubleEndedIterator<Item = &Instant> {
        self.commits.iter().chain(&self.others)
    }

    /// Where the completed commit of this time is in `commits`.
    pub fn position(&self, time: &str) -> Option<usize> {
        match self.state_of(time)? {
            WriteState::Completed(position) => Some(position),
            WriteState::Pending => None,
        }
    }

    /// The state of the write of this time, if the timeline has one.
    pub fn state_of(&self, time: &str) -> Option<WriteState> {
        let found = self.by_time.binary_search_by(|position| self.commits[*position].time.as_str().cmp(time));
        if let Ok(index) = found {
            return Some(WriteState::Completed(self.by_time[index]));
        }
        let first = self.others.partition_point(|other| *other.time < *time);
        let mut same_time = self.others[first..].iter().take_while(|other| other.time == time);
        same_time.any(|other| other.action.writes_files()).then_some(WriteState::Pending)
    }

    /// The commits, in order of the times at which they began.
    pub fn commits_by_time(&self) -> impl DoubleEndedIterator<Item = &Instant> {
        self.by_time.iter().map(|position| &self.commits[*position])
    }

    /// Whether the write of this time has begun and not completed.
    #[cfg(feature = "write")]
    pub fn is_pending(&self, time: &str) -> bool {
        self.state_of(time) == Some(WriteState::Pending)
    }

    /// The instants that may be writing files, by time.
    pub fn pending_writes(&self) -> impl Iterator<Item = &Instant> {
        self.others.iter().filter(|instant| instant.action.writes_files())
    }

    /// The instants of an action that writes no files, pending or completed, by time.
    pub fn of_action(&self, action: Action) -> impl Iterator<Item = &Instant> {
        self.others.iter().filter(move |instant| instant.action == action)
    }

    /// The completed savepoints, by time.
    pub fn savepoints(&self) -> Vec<&Instant> {
        self.of_action(Action::Savepoint).filter(|savepoint| savepoint.completed.is_some()).collect()
    }

    /// The greatest time on the timeline.
    #[cfg(feature = "write")]
    pub fn latest_time(&self) -> &str {
        self.commits.last().into_iter().chain(&self.others).map(Instant::last_time).max().unwrap_or_default()
    }

    /// The time of the oldest commit on the active timeline.
    pub fn oldest_time(&self) -> Option<&str> {
        self.commits_by_time().find(|commit| commit.archived.is_none()).map(|commit| commit.time.as_str())
    }

    /// Roughly the bytes that it holds.
    pub fn memory_size(&self) -> usize {
        let size = |instant: &Instant| 256 + instant.archived.as_ref().map_or(0, |body| body.memory_size());
        self.instants().map(size).sum()
    }

    /// The position in `commits` before which our own cleans after `time` have expired every version.
    pub async fn expired_before(&self, io: &Io, time: &str) -> Result<usize> {
        let is_relevant = |clean: &&Instant| clean.completed.is_some() && *clean.time > *time;
        let cleans: Vec<&Instant> = self.of_action(Action::Clean).filter(is_relevant).collect();
        let bodies = instant_reader::read_remaining(io, &cleans).await?;

        let oldest_kept = bodies.iter().flatten().filter_map(|body| body.extra.get(OLDEST_KEPT));
        Ok(oldest_kept.filter_map(|time| self.position(time)).max().unwrap_or(0))
    }

    /// The error for a version that the timeline lacks.
    pub fn version_not_found(&self, time: &str) -> Error {
        let was_cleaned = self.of_action(Action::Clean).next().is_some();
        match self.oldest_time().filter(|oldest| was_cleaned && time.len() == oldest.len() && time < *oldest) {
            Some(oldest) => expired(time, oldest),
            None => err!(NotFound, "the table has no version {time}"),
        }
    }

    /// For each clean after `time`, the oldest commit whose files it has left whole. Commits are in order
    /// of completion, so the greatest of these times need not be the furthest.
    pub async fn clean_targets(&self, io: &Io, time: &str) -> Result<Vec<String>> {
        let cleans: Vec<&Instant> = self.of_action(Action::Clean).filter(|clean| *clean.time > *time).collect();
        // A clean that has gone since was followed by a later one.
        let cleans = instant_reader::read_remaining(io, &cleans).await?;
        Ok(cleans.iter().flatten().map(|clean| clean.target.clone()).collect())
    }

    /// A commit whose completed file is lost looks pending, but the commits that were built on it name it.
    pub async fn check_no_lost_commit(&self, io: &Io) -> Result<()> {
        let pending: Vec<&Instant> = self.pending_writes().filter(|write| write.action != Action::Compaction).collect();

        let mut positions = BTreeSet::new();
        for write in &pending {
            let first = self.commits.partition_point(|commit| *commit.last_time() < *write.time);
            positions.extend(first..self.commits.len().min(first + SUCCESSORS_TO_CHECK));
        }
        let successors: Vec<&Instant> = positions.into_iter().map(|position| &self.commits[position]).collect();
        let bodies = instant_reader::read_all(io, &successors).await?;

        for (successor, body) in successors.iter().zip(bodies) {
            let predecessors = body.written.iter().filter_map(|stat| stat.previous.as_ref());
            for name in body.extra.get(PARENT).into_iter().chain(predecessors) {
                if has_time(&pending, metadata::time_in(name)) {
                    let lost = path::join(&self.config.timeline_folder(), name);
                    bail!(Corrupt, "the commit {lost} is missing, although {} follows it", successor.file.name());
                }
            }
        }
        Ok(())
    }
}

/// The error for a version that a clean has passed.
pub fn expired(time: &str, oldest: &str) -> Error {
    err!(NotFound, "version {time} has expired and been cleaned; the oldest that is left is {oldest}")
}

/// The instants are in order of time.
fn has_time(instants: &[&Instant], time: &str) -> bool {
    instants.binary_search_by(|instant| instant.time.as_str().cmp(time)).is_ok()
}

/// How many completed instants a listing has, counting no further than two.
fn count_first_completed(listing: &Listing) -> usize {
    listing.files.iter().filter_map(Instant::from_file).filter(|instant| instant.completed.is_some()).take(2).count()
}

/// The positions of the instants, in this order. The sort is stable, and quick if they are nearly in order.
fn sorted_positions(instants: &[Instant], compare: &dyn Fn(&Instant, &Instant) -> Ordering) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..instants.len()).collect();
    positions.sort_by(|one, other| compare(&instants[*one], &instants[*other]));
    positions
}

/// Commits come last, in order of completion, and the other instants in order of time.
fn compare_instants(one: &Instant, other: &Instant) -> Ordering {
    fn key(instant: &Instant) -> (bool, &str, &str, Action) {
        let first_time = if instant.is_commit() { instant.last_time() } else { &instant.time };
        (instant.is_commit(), first_time, &instant.time, instant.action)
    }
    key(one).cmp(&key(other))
}

/// The error for a store that gives no listings.
pub fn cannot_list(config: &TableConfig) -> Error {
    err!(
        Unsupported,
        "{} is a Hudi table, and reading one needs a listing of its folders, which this host does not give or allow. \
         Open it through an object store's API, with the permission to list",
        config.root
    )
}
