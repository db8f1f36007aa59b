//! An instant while it is pending: its time, its files on the timeline, its heartbeat and its markers.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use bytes::Bytes;
use futures::lock::Mutex;
use futures::{join, try_join};

use super::table_files::{delete_all, put_once};
use crate::error::Result;
use crate::format::hudi::config::Config;
use crate::format::hudi::instant::{self, Action, Instant};
use crate::format::hudi::metadata;
use crate::format::hudi::timeline::Timeline;
use crate::io::{Entry, Io, path};
use crate::{bail, err};

pub const HEARTBEAT_FOLDER: &str = ".heartbeat";
pub const MARKER_FOLDER: &str = ".temp";

/// Half of what Spark's writers take between beats.
const BEAT_MS: i64 = 30_000;

const MAX_COLLISIONS: u32 = 50;

pub struct Claim {
    config: Rc<Config>,
    pub time: String,
    pub action: Action,
    /// The body of the requested file.
    plan: Bytes,
    announced: Mutex<bool>,
    beat_ms: Cell<i64>,
    markers: RefCell<Vec<String>>,
}

pub fn heartbeat_path(config: &Config, time: &str) -> String {
    config.meta_path(&path::join(HEARTBEAT_FOLDER, time))
}

impl Claim {
    /// Finds a time after `latest` and after every commit, that no one else has. The heartbeat stakes
    /// the claim, as its name is the same whatever the action.
    pub async fn take(io: &Io, config: &Rc<Config>, action: Action, plan: Bytes, latest: &str) -> Result<Claim> {
        let (mut latest, shielded) = (latest.to_owned(), io.shielded());
        for _ in 0..MAX_COLLISIONS {
            let time = instant::time_after(io, config, &latest);
            let heartbeat = heartbeat_path(config, &time);
            let (staked, later) = join!(
                put_once(&shielded, &heartbeat, io.uuid().into()),
                Timeline::list(io, config.clone(), Some(&time))
            );
            let is_free =
                |later: &Timeline| later.commits.is_empty() && later.others.iter().all(|other| other.time != time);
            if matches!(staked, Ok(true)) && later.as_ref().is_ok_and(is_free) {
                let (config, announced, beat_ms) = (config.clone(), Mutex::new(false), Cell::new(io.now_ms()));
                return Ok(Claim { config, time, action, plan, announced, beat_ms, markers: RefCell::default() });
            }
            if staked? {
                shielded.delete(&heartbeat).await?;
            }
            latest = later?.latest_time().max(&time).to_owned();
        }
        bail!(Conflict, "other writers took every instant that this one tried")
    }

    /// Puts the instant on the timeline, once. No data file may be stored before that.
    pub async fn announce(&self, io: &Io) -> Result<()> {
        let mut announced = self.announced.lock().await;
        if !*announced {
            // A write that is given up half way must not arrive after the clean-up.
            let (io, [requested, inflight]) = (io.shielded(), self.action.pending_paths(&self.config, &self.time));
            let (requested, inflight) = join!(io.put(&requested, self.plan.clone()), io.put(&inflight, Bytes::new()));
            *announced = requested.and(inflight).map(|()| true)?;
        }
        Ok(())
    }

    /// Records a data file before it exists. Spark rolls back only the files that have a marker.
    pub async fn mark(&self, io: &Io, file: &str, is_successor: bool) -> Result<()> {
        let kind = if is_successor { "MERGE" } else { "CREATE" };
        let marker = self.config.meta_path(&format!("{MARKER_FOLDER}/{}/{file}.marker.{kind}", self.time));
        self.markers.borrow_mut().push(marker.clone());
        let (marked, announced) = join!(io.put(&marker, Bytes::new()), self.announce(io));
        marked.and(announced)
    }

    pub async fn beat(&self, io: &Io) -> Result<()> {
        if io.now_ms() - self.beat_ms.get() >= BEAT_MS {
            self.beat_ms.set(io.now_ms());
            io.put(&heartbeat_path(&self.config, &self.time), Bytes::new()).await?;
        }
        Ok(())
    }

    /// Refuses to complete an instant that another writer has taken for dead.
    pub async fn check_alive(&self, io: &Io, timeline: &Timeline) -> Result<()> {
        let rolled_back = || err!(Conflict, "another writer rolled back the instant {}, as it seemed dead", self.time);
        timeline.others.iter().find(|other| other.time == self.time && other.inflight).ok_or_else(rolled_back)?;
        let rollbacks = timeline.of_action(Action::Rollback).filter(|rollback| rollback.completed.is_none());
        let plans = metadata::read_all(io, &rollbacks.collect::<Vec<_>>()).await?;
        if plans.iter().any(|plan| plan.target == self.time) { Err(rolled_back()) } else { Ok(()) }
    }

    /// The instant as it will be when it completes now, after `latest`.
    pub fn completed(&self, io: &Io, latest: &str) -> Instant {
        completed(io, &self.config, &self.time, self.action, latest)
    }

    /// Tidies up after the instant has completed.
    pub async fn retire(&self, io: &Io) -> Result<()> {
        let heartbeat = heartbeat_path(&self.config, &self.time);
        try_join!(delete_all(io, self.markers.take()), io.delete(&heartbeat)).map(drop)
    }

    /// Removes every trace, once the data files are gone.
    pub async fn erase(&self, io: &Io) -> Result<()> {
        let [requested, inflight] = self.action.pending_paths(&self.config, &self.time);
        let pending = async { io.delete(&inflight).await.and(io.delete(&requested).await) };
        let (retired, erased) = join!(self.retire(io), pending);
        retired.and(erased)
    }
}

/// The instant of this time and action, as it will be when it completes now.
pub fn completed(io: &Io, config: &Config, time: &str, action: Action, latest: &str) -> Instant {
    let completion = config.has_completion_times().then(|| instant::time_after(io, config, latest.max(time)));
    let suffix = completion.as_ref().map(|completion| format!("_{completion}")).unwrap_or_default();
    let path = path::join(&config.timeline_folder(), &format!("{time}{suffix}.{}", action.name()));
    Instant {
        time: time.to_owned(),
        action,
        completed: Some(completion.unwrap_or_else(|| time.to_owned())),
        inflight: true,
        // Only a listing will tell the store's time.
        file: Entry { path, size: 0, modified_ms: 0 },
        archived: None,
    }
}
