//! Which instants make up one version of the table.

use std::rc::Rc;

use super::config::TableConfig;
use super::instant::Instant;
use super::timeline::{Timeline, WriteState};

/// The table after its first `count` commits.
#[derive(Clone)]
pub struct Version {
    pub timeline: Rc<Timeline>,
    pub count: usize,
}

impl Version {
    /// After all of the timeline's commits.
    pub fn newest(timeline: Rc<Timeline>) -> Version {
        Version { count: timeline.commits.len(), timeline }
    }

    /// Another version on the same timeline: that after its first `count` commits.
    pub fn after(&self, count: usize) -> Version {
        Version { timeline: self.timeline.clone(), count }
    }

    /// The properties that the timeline was listed with.
    pub fn config(&self) -> &Rc<TableConfig> {
        &self.timeline.config
    }

    /// The commits that make up this version, oldest first.
    pub fn commits(&self) -> &[Instant] {
        &self.timeline.commits[..self.count]
    }

    /// The time of the last commit.
    pub fn time(&self) -> Option<&str> {
        self.commits().last().map(|commit| commit.time.as_str())
    }

    /// When the instant of this time completed, if it is part of this version.
    pub fn completion<'a>(&'a self, time: &'a str) -> Option<&'a str> {
        match self.timeline.state_of(time) {
            Some(WriteState::Completed(position)) => self.commits().get(position).map(Instant::last_time),
            Some(WriteState::Pending) => None,
            // A file from before the table was made is what an earlier table has left in its folder.
            None if self.config().creation_time().is_some_and(|creation_time| time < creation_time) => None,
            None => (time < self.archived_before()).then_some(time),
        }
    }

    /// An instant before this time that the timeline lacks has been archived, and is part of this version
    /// (`HoodieTimeline.containsOrBeforeTimelineStarts`).
    pub fn archived_before(&self) -> &str {
        let next = self.timeline.commits.get(self.count.saturating_sub(1));
        next.map_or("", |commit| commit.last_time().min(&self.timeline.start))
    }
}
