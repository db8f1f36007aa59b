//! Hudi's storage-based lock (`StorageBasedLockProvider`, RFC-91): one file, swapped by conditional writes, that
//! names its owner and a lease.
//!
//! A store cannot check a lease, so a commit that was sent in time may still arrive after it. Each holder
//! therefore puts the name of its commit in the lock, and whoever takes the lock from it takes that name
//! too: see `takeover.rs`.

use std::cell::RefCell;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::store_clock::Reading;
use crate::error::{Context, Error, Result};
use crate::format::hudi::config::TableConfig;
use crate::io::{Condition, Io, Tag, Written};
use crate::{bail, err};

/// How long a writer that died with the lock holds up the others.
const LEASE_MS: i64 = 60_000;

/// A commit is sent only with this much of the lease left.
const MARGIN_MS: i64 = 45_000;

/// Sending it must end within that margin, the store's own retries included.
pub const SEND_MS: u64 = 40_000;

/// What Hudi allows for clocks that differ.
const DRIFT_MS: i64 = 500;

/// How long to wait for one holder, unless its lease is about to run out; and for all of them.
const PATIENCE_MS: i64 = 10_000;
const MAX_WAIT_MS: i64 = 3 * LEASE_MS;

/// How often a write of the lock file is tried again when its outcome is unknown.
const MAX_UNANSWERED: u32 = 3;

/// The lock file's JSON (`StorageLockData`).
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lease {
    expired: bool,
    valid_until: i64,
    owner: String,
    /// The names of completed instants that may yet arrive. Hudi ignores members that it does not know.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    commits: Vec<String>,
    /// See [`Lock::series`].
    #[serde(default, skip_serializing_if = "String::is_empty")]
    series: String,
}

/// The lock file as it was last seen.
struct LockFile {
    lease: Lease,
    tag: Option<Tag>,
}

/// One writer's hold on the table's lock.
pub struct Lock {
    /// Hears an abort, which may end a wait.
    call: Io,
    path: String,
    owner: String,
    /// What the next look would find, if that is known: the file, or that there is none.
    seen: RefCell<Option<Option<LockFile>>>,
    /// Whether the file may name us.
    touched: bool,
    valid_until_ms: i64,
    /// When our last lease was sent.
    sent_at: Reading,
    /// The name that the lease gives our commit.
    pub announced: Option<String>,
    /// Those that earlier holders announced. They stay in the lock until the caller has seen to them.
    pub inherited: Vec<String>,
    /// Names an unbroken run of holders whose commits are all near the end of the timeline: see `tail.rs`. Each passes
    /// it on when it releases the lock. Another engine drops it, and the next of our writers starts a new one.
    pub series: String,
    /// Whether we pass it on.
    pub continues_series: bool,
}

impl Lock {
    /// It is not held yet.
    pub fn new(io: &Io, config: &TableConfig) -> Lock {
        let path = config.meta_path(".locks/table_lock.json");
        Lock {
            call: io.clone(),
            path,
            owner: io.uuid(),
            seen: Default::default(),
            touched: false,
            valid_until_ms: 0,
            sent_at: Reading::now(io),
            announced: None,
            inherited: Vec::new(),
            series: String::new(),
            continues_series: false,
        }
    }

    /// Saves `hold` a round trip.
    pub async fn look_ahead(&self, io: &Io) -> Result<()> {
        self.seen.replace(Some(self.look(io).await?));
        Ok(())
    }

    async fn look(&self, io: &Io) -> Result<Option<LockFile>> {
        if let Some(seen) = self.seen.take() {
            return Ok(seen);
        }
        let Some(found) = io.find(&self.path).await? else { return Ok(None) };
        let lease = serde_json::from_slice(&found.bytes).within(&self.path)?;
        Ok(Some(LockFile { lease, tag: found.tag }))
    }

    fn is_ours(&self, seen: &Option<LockFile>) -> bool {
        seen.as_ref().is_some_and(|file| file.lease.owner == self.owner && !file.lease.expired)
    }

    /// Takes the lock, or keeps it. Others may have had it since the last call. `name_commit` is asked at the
    /// last moment, as the name has the time of completion.
    pub async fn hold(&mut self, io: &Io, name_commit: &dyn Fn() -> Option<String>) -> Result<()> {
        self.lease(io, true, name_commit).await.map(drop)
    }

    /// Extends the lease, unless another writer has had the lock since `hold`.
    pub async fn renew(&mut self, io: &Io) -> Result<bool> {
        let announced = self.announced.clone();
        self.lease(io, false, &|| announced.clone()).await
    }

    /// Stores a new lease of ours, and says whether it did. Only with `may_take` does it take the lock from another
    /// writer, or wait for one.
    async fn lease(&mut self, io: &Io, may_take: bool, name_commit: &dyn Fn() -> Option<String>) -> Result<bool> {
        let started_ms = io.now_ms();
        let mut unanswered = 0;
        let mut holder = String::new();
        let mut since_ms = started_ms;
        let mut pause_ms = 10;
        let mut sent = None;
        loop {
            let seen = self.look(io).await?;
            let now_ms = io.now_ms();
            match &seen {
                _ if !may_take && !self.is_ours(&seen) => return Ok(false),
                // Only the reply was lost.
                Some(LockFile { lease, .. }) if Some(lease) == sent.as_ref() => {
                    self.seen.replace(Some(seen));
                    return Ok(true);
                }
                Some(LockFile { lease, .. })
                    if lease.owner != self.owner && !lease.expired && now_ms - DRIFT_MS <= lease.valid_until =>
                {
                    if lease.owner != holder {
                        holder = lease.owner.clone();
                        since_ms = now_ms;
                    }
                    let seconds_left = lease.valid_until.saturating_sub(now_ms) / 1000;
                    if now_ms - since_ms > PATIENCE_MS && seconds_left > LEASE_MS / 1000 {
                        return Err(self.busy(&format!("for up to {seconds_left} s more")));
                    }
                }
                _ => {
                    if let Some(earlier) = seen.as_ref().filter(|earlier| earlier.lease.owner != self.owner) {
                        self.inherited.clone_from(&earlier.lease.commits);
                        self.series.clone_from(&earlier.lease.series);
                    }
                    if self.series.is_empty() {
                        self.series = format!("{:016x}", io.random());
                    }
                    self.announced = name_commit();
                    let lease = Lease {
                        expired: false,
                        valid_until: now_ms + LEASE_MS,
                        owner: self.owner.clone(),
                        commits: self.inherited.iter().chain(&self.announced).cloned().collect(),
                        series: String::new(),
                    };
                    self.touched = true;
                    self.sent_at = Reading::now(io);
                    self.valid_until_ms = lease.valid_until;
                    match self.swap(io, &seen, &lease).await? {
                        Written::Done(tag) => {
                            // Without a tag the next swap has to read the file first.
                            self.seen.replace(tag.is_some().then_some(Some(LockFile { lease, tag })));
                            return Ok(true);
                        }
                        Written::Unknown(error) if unanswered == MAX_UNANSWERED => return Err(error),
                        Written::Unknown(_) => unanswered += 1,
                        Written::Refused { .. } => {}
                    }
                    sent = Some(lease);
                }
            }
            if now_ms - started_ms > MAX_WAIT_MS {
                return Err(self.busy("all the time"));
            }
            self.call.sleep(pause_ms / 2 + io.random() % pause_ms).await?;
            pause_ms = (pause_ms * 3 / 2).min(400);
        }
    }

    fn busy(&self, how_long: &str) -> Error {
        err!(Conflict, "another writer holds the lock {} {how_long}. Nothing was committed", self.path).lasting()
    }

    /// Just before a commit is sent: whether the lock is still ours, and will be for long enough.
    pub async fn confirm(&mut self, io: &Io) -> Result<bool> {
        if self.has_left(io, MARGIN_MS) { Ok(true) } else { self.renew(io).await }
    }

    /// While it is held: learns the store's time from the lock's file.
    pub async fn read_store_clock(&self, io: &Io) -> Result<()> {
        self.sent_at.was_ahead_of_file(io, &self.path).await.map(drop)
    }

    /// Whether our last lease lasts this much longer.
    pub fn has_left(&self, io: &Io, ms: i64) -> bool {
        self.valid_until_ms - io.now_ms() >= ms
    }

    /// Says whether the lock was ours to the end. If this fails, the lease runs out.
    pub async fn release(&mut self, io: &Io) -> bool {
        if !std::mem::take(&mut self.touched) {
            return false;
        }
        for _ in 0..MAX_UNANSWERED {
            let Ok(seen) = self.look(io).await else { continue };
            let Some(LockFile { lease, .. }) = seen.as_ref().filter(|_| self.is_ours(&seen)) else { return false };
            let commits = self.inherited.clone();
            let series = if self.continues_series { self.series.clone() } else { String::new() };
            let released = Lease { expired: true, commits, series, ..lease.clone() };
            if let Ok(Written::Done(_)) = self.swap(io, &seen, &released).await {
                return true;
            }
        }
        false
    }

    /// Stores `lease` if the file is still as it was seen.
    async fn swap(&self, io: &Io, seen: &Option<LockFile>, lease: &Lease) -> Result<Written> {
        let bytes = Bytes::from(serde_json::to_vec(lease)?);
        match seen {
            None => io.put_if(&self.path, bytes, Condition::Absent).await,
            Some(LockFile { tag: Some(tag), .. }) => {
                io.put_if(&self.path, bytes, Condition::Unchanged(tag.clone())).await
            }
            Some(_) if io.single_writer() => io.put(&self.path, bytes).await.map(|()| Written::Done(None)),
            Some(_) => bail!(
                Unsupported,
                "the store gives no ETag for {}, so the lock cannot be taken. In a browser, let the CORS rule expose \
                 that header; if nothing else writes to this table, set storage.singleWriter",
                self.path
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;
    use crate::io::testing::Sandbox;

    #[test]
    fn a_lock_that_has_changed_hands_stays_lost() {
        let io = Sandbox::new().io();
        let config =
            TableConfig::parse("memory://t", b"hoodie.table.name=t\nhoodie.table.version=8\n", &Default::default());
        let [mut ours, mut theirs] = [(); 2].map(|()| Lock::new(&io, config.as_ref().unwrap()));
        block_on(async {
            ours.hold(&io, &|| Some("ours".into())).await.unwrap();
            assert!(ours.renew(&io).await.unwrap());
            io.sleep(2 * LEASE_MS as u64).await.unwrap();
            theirs.hold(&io, &|| None).await.unwrap();
            assert_eq!(theirs.inherited, ["ours"]);
            theirs.release(&io).await;
            for _ in 0..2 {
                assert!(!ours.renew(&io).await.unwrap());
            }
        });
    }
}
