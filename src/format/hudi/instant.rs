//! One action on the timeline. Its time is `yyyyMMddHHmmssSSS` text, which sorts as time does.

use std::rc::Rc;

use super::config::Config;
use super::metadata::Metadata;
use crate::io::{Entry, Io, path};
use crate::model::time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Commit,
    DeltaCommit,
    /// Drops whole file groups: an overwrite or a clustering.
    Replace,
    /// While it is pending. It completes as a commit or a delta commit.
    Compaction,
    Clean,
    Savepoint,
    Rollback,
}

impl Action {
    pub fn parse(name: &str) -> Option<Action> {
        Some(match name {
            "commit" => Action::Commit,
            "deltacommit" => Action::DeltaCommit,
            "replacecommit" | "clustering" => Action::Replace,
            "compaction" | "logcompaction" => Action::Compaction,
            "clean" => Action::Clean,
            "savepoint" => Action::Savepoint,
            "rollback" => Action::Rollback,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        ["commit", "deltacommit", "replacecommit", "compaction", "clean", "savepoint", "rollback"][self as usize]
    }

    pub fn writes_files(self) -> bool {
        self <= Action::Compaction
    }

    /// The paths of its requested and its inflight file.
    pub fn pending_paths(self, config: &Config, time: &str) -> [String; 2] {
        let name = self.name();
        let inflight =
            if self == Action::Commit { format!("{time}.inflight") } else { format!("{time}.{name}.inflight") };
        [format!("{time}.{name}.requested"), inflight].map(|name| path::join(&config.timeline_folder(), &name))
    }
}

#[derive(Clone)]
pub struct Instant {
    /// When it was requested. Its data files are named after this.
    pub time: String,
    pub action: Action,
    /// When it completed. Layout 1 does not record that, so there it is `time`.
    pub completed: Option<String>,
    pub inflight: bool,
    /// The completed file, or else the requested one, which holds any plan. Or the archive's file.
    pub file: Entry,
    /// The body, where an archive has given it.
    pub archived: Option<Rc<Metadata>>,
}

impl Instant {
    /// What one file of the timeline tells.
    pub fn from_file(file: &Entry) -> Option<Instant> {
        let (times, rest) = file.name().split_once('.')?;
        let (time, completion) = times.split_once('_').unwrap_or((times, times));
        let (action, state) = match rest {
            "inflight" => ("commit", rest),
            _ => rest.split_once('.').unwrap_or((rest, "")),
        };
        (is_time(time) && is_time(completion) && matches!(state, "" | "requested" | "inflight")).then_some(())?;
        Some(Instant {
            time: time.to_owned(),
            action: Action::parse(action)?,
            completed: state.is_empty().then(|| completion.to_owned()),
            inflight: state == "inflight",
            file: file.clone(),
            archived: None,
        })
    }

    /// When it completed, or else when it began.
    pub fn last_time(&self) -> &str {
        self.completed.as_deref().unwrap_or(&self.time)
    }

    /// When the store got its file. A copy of the table has later times than the original.
    pub fn stored_ms(&self) -> Option<i64> {
        Some(self.file.modified_ms).filter(|ms| *ms > 0 && self.archived.is_none())
    }

    /// Whether it is at least as old as this time of the store's. Its name tells only its writer's clock.
    pub fn is_stored_by(&self, io: &Io, config: &Config, ms: i64) -> bool {
        self.stored_ms().or_else(|| to_ms(io, config, self.last_time())).is_some_and(|stored_ms| stored_ms <= ms)
    }
}

pub fn is_time(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn offset_ms(io: &Io, config: &Config, at_ms: i64) -> i64 {
    config.zone().filter(|zone| *zone != "UTC").and_then(|zone| io.zone_offset_ms(zone, at_ms)).unwrap_or(0)
}

fn wall_clock_ms(text: &str) -> Option<i64> {
    let part = |from, to| text.get(from..to);
    let (date, clock) = ([part(0, 4)?, part(4, 6)?, part(6, 8)?], [part(8, 10)?, part(10, 12)?, part(12, 14)?]);
    let iso = format!("{}T{}.{}", date.join("-"), clock.join(":"), part(14, 17).unwrap_or("0"));
    i64::try_from(time::parse_timestamp(&iso)? / 1_000_000).ok()
}

/// An unknown zone is taken for UTC.
pub fn to_ms(io: &Io, config: &Config, text: &str) -> Option<i64> {
    let local = wall_clock_ms(text)?;
    Some(local - offset_ms(io, config, local - offset_ms(io, config, local)))
}

/// The present, or the millisecond after `latest` if the clock is behind that.
pub fn time_after(io: &Io, config: &Config, latest: &str) -> String {
    let now = io.now_ms();
    let local = (now + offset_ms(io, config, now)).max(wall_clock_ms(latest).map_or(0, |ms| ms + 1));
    let seconds = time::format_timestamp(i128::from(local / 1000) * time::NANOS_PER_SECOND, ' ');
    format!("{}{:03}", seconds.replace(['-', ' ', ':'], ""), local % 1000)
}
