//! The active timeline, and which instants make up one version of the table.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use futures::join;

use super::config::{self, Config, Options};
use super::identity::Identity;
use super::instant::{Action, Instant};
use super::metadata::{self, OLDEST_KEPT, PARENT};
use crate::error::{Code, Error, Result};
use crate::io::{Io, Listing, path};
use crate::{bail, err};

/// How many commits after a pending one are asked whether they were built on it.
const WITNESSES: usize = 4;

/// What the caller expects to find at a root.
#[derive(Clone, Copy, PartialEq)]
pub enum Hope {
    /// Other formats are being asked too, so an answer of no must be cheap.
    AnyFormat,
    Hudi,
}

pub struct Timeline {
    pub config: Rc<Config>,
    /// The completed instants that wrote files, in order of completion.
    pub commits: Vec<Instant>,
    /// Pending instants, cleans, savepoints and rollbacks, by time.
    pub others: Vec<Instant>,
    /// Files from before this time belong to commits that have been archived.
    pub start: String,
    pub has_archive: bool,
    /// Tells apart timelines whose commits differ.
    pub digest: u32,
    /// The place of each time in `commits`; `None` while it is pending.
    places: HashMap<String, Option<usize>>,
}

impl Timeline {
    /// Reads the properties and lists the timeline side by side. `expected` is the timeline's likely folder.
    pub async fn load(io: &Io, root: &str, options: &Options, expected: &str, hope: Hope) -> Result<Option<Timeline>> {
        let file = config::properties_path(root);
        let (found, listing) = join!(io.find(&file), io.list(expected, None));
        let commits = listing.iter().flatten().map(count_completed).sum::<usize>();
        let config = match found?.map(|found| Config::parse(root, &found.bytes, options)) {
            None if commits == 0 && hope == Hope::AnyFormat => return Ok(None),
            None => match Config::from_backup(io, root, options).await? {
                Some(config) => config,
                // A lone commit without properties is a table that is still being created.
                None if commits <= 1 => return Ok(None),
                None => bail!(Corrupt, "{file} is missing, although the table has commits"),
            },
            Some(Err(error)) if error.code() == Code::Corrupt => {
                Config::from_backup(io, root, options).await?.ok_or(error)?
            }
            Some(parsed) => parsed?,
        };
        match listing {
            listing if config.timeline_folder() == expected => Timeline::from_listing(config, listing?).map(Some),
            _ => Timeline::list(io, config, None).await.map(Some),
        }
    }

    pub async fn reload(&self, io: &Io) -> Result<Timeline> {
        let Config { root, options, .. } = &*self.config;
        let loaded = Timeline::load(io, root, options, &self.config.timeline_folder(), Hope::Hudi).await?;
        let missing = || err!(NotFound, "{} does not exist any more", config::properties_path(root));
        loaded.ok_or_else(|| io.last_denial().unwrap_or_else(missing))
    }

    /// With `after`, only the instants from that time on.
    pub async fn list(io: &Io, config: Rc<Config>, after: Option<&str>) -> Result<Timeline> {
        let listing = io.list(&config.timeline_folder(), after).await?;
        Timeline::from_listing(config, listing)
    }

    fn from_listing(config: Rc<Config>, listing: Option<Listing>) -> Result<Timeline> {
        let listing = listing.ok_or_else(|| cannot_list(&config))?;
        let mut instants: BTreeMap<(String, Action), Instant> = BTreeMap::new();
        for mut instant in listing.files.iter().filter_map(Instant::from_file) {
            // A compaction and a clustering change their action's name when they complete.
            let family = if instant.action.writes_files() { Action::Commit } else { instant.action };
            let key = (instant.time.clone(), family);
            if let Some(mut other) = instants.remove(&key) {
                if other.completed.is_some() || (instant.completed.is_none() && instant.inflight) {
                    std::mem::swap(&mut instant, &mut other);
                }
                instant.inflight |= other.inflight;
            }
            instants.insert(key, instant);
        }
        let has_archive = listing.folders.contains(&path::normalize(&config.archive_folder()));
        Ok(Timeline::new(config, instants.into_values().collect(), has_archive))
    }

    pub fn new(config: Rc<Config>, instants: Vec<Instant>, has_archive: bool) -> Timeline {
        let mut ordered = BTreeMap::new();
        for instant in instants {
            let is_commit = instant.action.writes_files() && instant.completed.is_some();
            let first_key = if is_commit { instant.last_time() } else { &instant.time };
            ordered.insert((is_commit, format!("{first_key} {} {}", instant.time, instant.action.name())), instant);
        }
        let (mut commits, mut others, mut places) = (Vec::new(), Vec::new(), HashMap::new());
        let mut digest = crc32fast::Hasher::new();
        for ((is_commit, _), instant) in ordered {
            if instant.action.writes_files() {
                places.insert(instant.time.clone(), is_commit.then_some(commits.len()));
            }
            if is_commit {
                digest.update(instant.file.name().as_bytes());
            }
            (if is_commit { &mut commits } else { &mut others }).push(instant);
        }
        // Archiving may go on past a commit that has a savepoint, and leave that one behind.
        let saved: Vec<&Instant> = others.iter().filter(|other| other.action == Action::Savepoint).collect();
        let is_stranded = |commit: &Instant| has_archive && has_time(&saved, &commit.time);
        let active = commits.iter().filter(|commit| commit.archived.is_none());
        let start = active.min_by_key(|commit| (is_stranded(commit), &commit.time));
        let start = start.map(|commit| commit.time.clone()).unwrap_or_default();
        Timeline { config, commits, others, start, has_archive, digest: digest.finalize(), places }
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

    pub fn instants(&self) -> impl DoubleEndedIterator<Item = &Instant> {
        self.commits.iter().chain(&self.others)
    }

    /// Where the completed commit of this time is in `commits`.
    pub fn place(&self, time: &str) -> Option<usize> {
        *self.places.get(time)?
    }

    pub fn is_pending(&self, time: &str) -> bool {
        self.places.get(time) == Some(&None)
    }

    pub fn pending_writes(&self) -> impl Iterator<Item = &Instant> {
        self.others.iter().filter(|instant| instant.action.writes_files())
    }

    pub fn of_action(&self, action: Action) -> impl Iterator<Item = &Instant> {
        self.others.iter().filter(move |instant| instant.action == action)
    }

    pub fn savepoints(&self) -> Vec<&Instant> {
        self.of_action(Action::Savepoint).filter(|savepoint| savepoint.completed.is_some()).collect()
    }

    /// The greatest time on the timeline.
    pub fn latest_time(&self) -> &str {
        self.instants().map(Instant::last_time).max().unwrap_or_default()
    }

    /// The time of the oldest commit on the active timeline.
    pub fn oldest_time(&self) -> Option<&str> {
        self.commits.iter().filter(|commit| commit.archived.is_none()).map(|commit| commit.time.as_str()).min()
    }

    /// The place in `commits` before which our own cleans after `time` have expired every version.
    pub async fn expired_before(&self, io: &Io, time: &str) -> Result<usize> {
        let is_relevant = |clean: &&Instant| clean.completed.is_some() && *clean.time > *time;
        let cleans: Vec<&Instant> = self.of_action(Action::Clean).filter(is_relevant).collect();
        let bodies = metadata::read_remaining(io, &cleans).await?;
        Ok(bodies.iter().flatten().filter_map(|body| self.place(body.extra.get(OLDEST_KEPT)?)).max().unwrap_or(0))
    }

    /// The error for a version that the timeline lacks.
    pub fn lacks(&self, time: &str) -> Error {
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
        let cleans = metadata::read_remaining(io, &cleans).await?;
        Ok(cleans.iter().flatten().map(|clean| clean.target.clone()).collect())
    }

    /// A commit whose completed file is lost looks pending, but those built on it give it away.
    pub async fn check_whole(&self, io: &Io) -> Result<()> {
        let suspects: Vec<&Instant> =
            self.pending_writes().filter(|write| write.action != Action::Compaction).collect();
        let mut places = std::collections::BTreeSet::new();
        for suspect in &suspects {
            let first = self.commits.partition_point(|commit| *commit.last_time() < *suspect.time);
            places.extend(first..self.commits.len().min(first + WITNESSES));
        }
        let witnesses: Vec<&Instant> = places.into_iter().map(|place| &self.commits[place]).collect();
        for (witness, body) in witnesses.iter().zip(metadata::read_all(io, &witnesses).await?) {
            let predecessors = body.written.iter().filter_map(|stat| stat.previous.as_ref());
            for name in body.extra.get(PARENT).into_iter().chain(predecessors) {
                if has_time(&suspects, metadata::time_in(name)) {
                    let lost = path::join(&self.config.timeline_folder(), name);
                    bail!(Corrupt, "the commit {lost} is missing, although {} follows it", witness.file.name());
                }
            }
        }
        Ok(())
    }
}

fn expired(time: &str, oldest: &str) -> Error {
    err!(NotFound, "version {time} has expired and been cleaned; the oldest that is left is {oldest}")
}

/// The instants are in order of time.
fn has_time(instants: &[&Instant], time: &str) -> bool {
    instants.binary_search_by(|instant| instant.time.as_str().cmp(time)).is_ok()
}

fn count_completed(listing: &Listing) -> usize {
    listing.files.iter().filter_map(Instant::from_file).filter(|instant| instant.completed.is_some()).count()
}

pub fn cannot_list(config: &Config) -> Error {
    err!(
        Unsupported,
        "{} is a Hudi table, and reading one needs a listing of its folders, which this host does not give or allow. \
         Open it through an object store's API, with the permission to list",
        config.root
    )
}

/// The table after its first `count` commits.
#[derive(Clone)]
pub struct Version {
    pub timeline: Rc<Timeline>,
    pub count: usize,
}

impl Version {
    pub fn newest(timeline: Rc<Timeline>) -> Version {
        Version { count: timeline.commits.len(), timeline }
    }

    pub fn after(&self, count: usize) -> Version {
        Version { timeline: self.timeline.clone(), count }
    }

    pub fn config(&self) -> &Rc<Config> {
        &self.timeline.config
    }

    pub fn commits(&self) -> &[Instant] {
        &self.timeline.commits[..self.count]
    }

    /// The time of the last commit.
    pub fn time(&self) -> Option<&str> {
        self.commits().last().map(|commit| commit.time.as_str())
    }

    /// When the instant of this time completed, if it is part of this version.
    pub fn completion<'a>(&'a self, time: &'a str) -> Option<&'a str> {
        match self.timeline.places.get(time) {
            Some(place) => self.commits().get((*place)?).map(Instant::last_time),
            // A file from before the table was made is what an earlier table has left in its folder.
            None if self.config().birth().is_some_and(|birth| time < birth) => None,
            None => (time < self.archived_before()).then_some(time),
        }
    }

    /// An instant before this time that the timeline does not have is part of this version.
    pub fn archived_before(&self) -> &str {
        let next = self.timeline.commits.get(self.count.saturating_sub(1));
        next.map_or("", |commit| commit.last_time().min(&self.timeline.start))
    }

    /// Refuses a version whose files a clean on `timeline` may have deleted.
    pub async fn check_retained(&self, io: &Io, timeline: &Timeline) -> Result<()> {
        let Some(last) = self.commits().last() else { return Ok(()) };
        if timeline.savepoints().iter().any(|savepoint| savepoint.time == last.time) {
            return Ok(());
        }
        let is_later = |oldest: &String| match self.timeline.places.get(oldest) {
            Some(place) => place.is_none_or(|place| place >= self.count),
            None => last.time < *oldest,
        };
        if let Some(oldest) = timeline.clean_targets(io, &last.time).await?.into_iter().rfind(is_later) {
            return Err(expired(&last.time, &oldest));
        }
        Ok(())
    }

    /// The same, on the timeline as it is now: a handle may outlive its version.
    pub async fn check_still_retained(&self, io: &Io) -> Result<()> {
        let Some(time) = self.time() else { return Ok(()) };
        let now = Timeline::list(io, self.config().clone(), Some(time)).await?;
        if now.place(time).is_some() {
            return self.check_retained(io, &now).await;
        }
        let now = Rc::new(self.timeline.reload(io).await?);
        Identity::of(self).check(io, &now).await?;
        self.check_retained(io, &now).await?;
        let is_archived = now.has_archive && *time < *now.start;
        if now.place(time).is_none() && !is_archived {
            bail!(NotFound, "version {time} has expired and been cleaned, or was rolled back");
        }
        Ok(())
    }
}
