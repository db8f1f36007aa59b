//! Brings a long timeline up to date by listing only its end.
//!
//! Instants are named after the time at which they began, so a new one is normally at the end of the listing, or was
//! pending in the last one. That fails for a writer that is far behind, by its clock or by a pause. So this is only for
//! tables to which no other engine has ever committed, and any sign of one makes the listing whole. Spark's first write
//! gives such a sign before it commits: it records its metadata table in the properties. A write also lists everything
//! unless the lock shows that each holder since has kept to the end.

use std::rc::Rc;

use futures::join;

use super::config::{self, TableConfig};
use super::instant::{self, Instant};
use super::instant_reader;
use super::metadata::{self, HAS_ALL_APPS, PARENT};
use super::timeline::Timeline;
use crate::error::Result;
use crate::io::Io;

/// How many of the known commits are listed again.
const TAIL_COMMITS: usize = 32;

/// A timeline with no more commits than this is always listed whole.
const SHORT_COMMITS: usize = 100;

/// How long a whole listing is relied on.
const MAX_AGE_MS: i64 = 10 * 60_000;

/// How many of the new commits are asked which commit they were built on.
const PARENTS_TO_CHECK: usize = 4;

/// A commit whose name is this far ahead of the store's clock has other writers' commits land before it.
const MAX_LEAD_MS: i64 = 60_000;

/// The last listing of a table's timeline.
struct Known {
    timeline: Rc<Timeline>,
    /// When the whole timeline was last listed.
    whole_at_ms: i64,
    /// The lock's series at that time, if that was under the lock.
    series: Option<String>,
}

fn cache_key(config: &TableConfig) -> String {
    format!("hudi timeline {}", config.root)
}

fn keep(io: &Io, known: Known) -> Rc<Timeline> {
    let timeline = known.timeline.clone();
    let is_long = timeline.commits.len() > SHORT_COMMITS;
    let key = cache_key(&timeline.config);
    // A short timeline only has to displace a long one.
    if is_long || io.cached::<Known>(&key).is_some() {
        io.cache(&key, Rc::new(known), timeline.memory_size());
    }
    timeline
}

/// Notes a timeline that has just been listed whole.
pub fn remember(io: &Io, timeline: Timeline) -> Rc<Timeline> {
    keep(io, Known { timeline: Rc::new(timeline), whole_at_ms: io.now_ms(), series: None })
}

/// The table's timeline as it is now, listed whole.
pub async fn reload(io: &Io, old: &Timeline) -> Result<Rc<Timeline>> {
    Ok(remember(io, old.reload(io).await?))
}

/// The table's timeline as it is now. Savepoints of old commits may be out of date.
pub async fn refresh(io: &Io, old: &Timeline) -> Result<Rc<Timeline>> {
    if let Some(known) = io.cached::<Known>(&cache_key(&old.config))
        && let Some(timeline) = extend(io, &known, None).await?
    {
        return Ok(timeline);
    }
    reload(io, old).await
}

/// As [`refresh`], for the write of the instant `own_time`, which holds the lock in this series.
#[cfg(feature = "write")]
pub async fn refresh_under_lock(io: &Io, old: &Timeline, own_time: &str, series: &str) -> Result<Rc<Timeline>> {
    if let Some(known) = io.cached::<Known>(&cache_key(&old.config))
        && known.series.as_deref() == Some(series)
        && let Some(timeline) = extend(io, &known, Some(own_time)).await?
    {
        return Ok(timeline);
    }
    let timeline = Rc::new(old.reload(io).await?);
    Ok(keep(io, Known { timeline, whole_at_ms: io.now_ms(), series: Some(series.to_owned()) }))
}

/// Whether the timeline is long, and a commit of this time is so near its end that every other writer will list it.
#[cfg(feature = "write")]
pub fn is_in_tail(timeline: &Timeline, time: &str) -> bool {
    let first = timeline.commits_by_time().nth_back(TAIL_COMMITS - 1);
    timeline.commits.len() > SHORT_COMMITS && first.is_some_and(|first| *first.time < *time)
}

/// The time from which a known timeline must be listed again; `None` if it must be listed whole.
fn tail_start<'a>(io: &Io, known: &'a Known) -> Option<&'a str> {
    let timeline = &known.timeline;
    let is_recent = (0..MAX_AGE_MS).contains(&(io.now_ms() - known.whole_at_ms));
    // Hudi's own writers keep their timelines short, by archiving.
    if !is_recent || timeline.has_archive || timeline.commits.len() <= SHORT_COMMITS {
        return None;
    }

    let first = timeline.commits_by_time().nth_back(TAIL_COMMITS - 1)?;
    timeline.config.zone()?;
    let lead_ms = instant::to_ms(io, &timeline.config, &first.time)?.saturating_sub(first.stored_ms()?);
    let pending = timeline.others.iter().find(|other| other.completed.is_none());
    let start = pending.map_or(&first.time, |pending| (&pending.time).min(&first.time));
    (lead_ms < MAX_LEAD_MS).then_some(start)
}

/// Whether no other engine has ever committed to the table. Our commits pass a key on from its first, which theirs drop.
async fn has_only_our_commits(io: &Io, timeline: &Timeline) -> Result<bool> {
    let last = instant_reader::read_intact(io, &Vec::from_iter(timeline.commits.last())).await?.pop().flatten();
    Ok(last.is_some_and(|body| body.extra.contains_key(HAS_ALL_APPS)))
}

/// A known timeline with its end listed again, from `own_time` at the latest. `None` if that is not enough.
async fn extend(io: &Io, known: &Known, own_time: Option<&str>) -> Result<Option<Rc<Timeline>>> {
    let Some(start) = tail_start(io, known) else { return Ok(None) };
    let start = own_time.map_or(start, |own_time| own_time.min(start));
    let old = &known.timeline;
    let config = &old.config;
    if !has_only_our_commits(io, old).await? {
        return Ok(None);
    }
    // A vacuum goes on to delete old instants after its clean.
    let is_service = |other: &Instant| !other.action.writes_files() && *other.time >= *start;
    if old.others.iter().any(is_service) {
        return Ok(None);
    }

    let path = config::properties_path(&config.root);
    let (found, tail) = join!(io.find(&path), Timeline::list(io, config.clone(), Some(start)));
    let now = found?.and_then(|found| TableConfig::parse(&config.root, &found.bytes, &config.settings).ok());
    if now.is_none_or(|now| now.properties != config.properties) {
        return Ok(None);
    }
    let tail = tail?;
    let is_listed =
        |commit: &Instant| tail.position(&commit.time).is_some_and(|at| tail.commits[at].digest == commit.digest);
    let mut listed_again = old.commits_by_time().rev().take_while(|commit| *commit.time >= *start);
    if tail.has_archive || tail.others.iter().any(is_service) || !listed_again.all(is_listed) {
        return Ok(None);
    }

    let earlier = old.instants().filter(|instant| *instant.time < *start);
    let mut timeline = Timeline::new(config.clone(), earlier.chain(tail.instants()).cloned().collect(), false);
    timeline.is_partly_listed = true;

    let new = tail.commits.iter().rev().filter(|commit| old.position(&commit.time).is_none());
    let new: Vec<&Instant> = new.take(PARENTS_TO_CHECK).collect();
    for body in instant_reader::read_intact(io, &new).await? {
        let parent = body.as_ref().and_then(|body| body.extra.get(PARENT));
        if parent.is_none_or(|name| timeline.position(metadata::time_in(name)).is_none()) {
            return Ok(None);
        }
    }
    let known = Known { timeline: Rc::new(timeline), whole_at_ms: known.whole_at_ms, series: known.series.clone() };
    Ok(Some(keep(io, known)))
}
