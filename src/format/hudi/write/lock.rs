//! Hudi's storage-based lock: one file, swapped by conditional writes, that names its owner and a lease.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::error::{Context, Result};
use crate::format::hudi::config::Config;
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

const MAX_UNANSWERED: u32 = 3;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lease {
    expired: bool,
    valid_until: i64,
    owner: String,
}

/// The file as it was last seen, if there was one.
type Seen = Option<(Lease, Option<Tag>)>;

pub struct Lock {
    /// Hears an abort, which may end a wait.
    call: Io,
    path: String,
    owner: String,
    seen: std::cell::RefCell<Option<Seen>>,
    /// Whether the file may name us.
    touched: bool,
}

impl Lock {
    pub fn new(io: &Io, config: &Config) -> Lock {
        let path = config.meta_path(".locks/table_lock.json");
        Lock { call: io.clone(), path, owner: io.uuid(), seen: Default::default(), touched: false }
    }

    /// Saves `hold` a round trip.
    pub async fn look_ahead(&self, io: &Io) -> Result<()> {
        self.seen.replace(Some(self.look(io).await?));
        Ok(())
    }

    async fn look(&self, io: &Io) -> Result<Seen> {
        if let Some(seen) = self.seen.take() {
            return Ok(seen);
        }
        let Some(found) = io.find(&self.path).await? else { return Ok(None) };
        Ok(Some((serde_json::from_slice(&found.bytes).within(&self.path)?, found.tag)))
    }

    fn is_ours(&self, seen: &Seen) -> bool {
        seen.as_ref().is_some_and(|(lease, _)| lease.owner == self.owner && !lease.expired)
    }

    /// Takes the lock, or keeps it. Others may have had it since the last call.
    pub async fn hold(&mut self, io: &Io) -> Result<()> {
        self.lease(io, true).await.map(drop)
    }

    /// Extends the lease, unless another writer has had the lock since `hold`.
    pub async fn renew(&mut self, io: &Io) -> Result<bool> {
        self.lease(io, false).await
    }

    async fn lease(&mut self, io: &Io, may_take: bool) -> Result<bool> {
        let (started_ms, mut unanswered) = (io.now_ms(), 0);
        let (mut holder, mut since_ms, mut pause_ms) = (String::new(), started_ms, 10);
        let mut sent = None;
        loop {
            let (seen, now_ms) = (self.look(io).await?, io.now_ms());
            match &seen {
                _ if !may_take && !self.is_ours(&seen) => return Ok(false),
                // Only the reply was lost.
                Some((lease, _)) if Some(lease) == sent.as_ref() => {
                    self.seen.replace(Some(seen));
                    return Ok(true);
                }
                Some((lease, _))
                    if lease.owner != self.owner && !lease.expired && now_ms - DRIFT_MS <= lease.valid_until =>
                {
                    if lease.owner != holder {
                        (holder, since_ms) = (lease.owner.clone(), now_ms);
                    }
                    let seconds_left = lease.valid_until.saturating_sub(now_ms) / 1000;
                    if now_ms - since_ms > PATIENCE_MS && seconds_left > LEASE_MS / 1000 {
                        return Err(self.busy(&format!("for up to {seconds_left} s more")));
                    }
                }
                _ => {
                    let lease = Lease { expired: false, valid_until: now_ms + LEASE_MS, owner: self.owner.clone() };
                    self.touched = true;
                    match self.swap(io, &seen, &lease).await? {
                        Written::Done(tag) => {
                            self.seen.replace(tag.is_some().then_some(Some((lease, tag))));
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

    fn busy(&self, how_long: &str) -> crate::error::Error {
        err!(Conflict, "another writer holds the lock {} {how_long}. Nothing was committed", self.path).lasting()
    }

    /// Just before a commit is sent: whether the lock is still ours, and will be for long enough.
    pub async fn confirm(&mut self, io: &Io) -> Result<bool> {
        let until = self.seen.borrow().iter().flatten().map(|(lease, _)| lease.valid_until).next();
        if until.is_some_and(|until| until - io.now_ms() >= MARGIN_MS) { Ok(true) } else { self.renew(io).await }
    }

    /// If this fails, the lease runs out.
    pub async fn release(&mut self, io: &Io) {
        for _ in 0..if std::mem::take(&mut self.touched) { MAX_UNANSWERED } else { 0 } {
            let Ok(seen) = self.look(io).await else { continue };
            let Some((lease, _)) = seen.as_ref().filter(|_| self.is_ours(&seen)) else { return };
            if let Ok(Written::Done(_)) = self.swap(io, &seen, &Lease { expired: true, ..lease.clone() }).await {
                return;
            }
        }
    }

    async fn swap(&self, io: &Io, seen: &Seen, lease: &Lease) -> Result<Written> {
        let bytes = Bytes::from(serde_json::to_vec(lease)?);
        match seen {
            None => io.put_if(&self.path, bytes, Condition::Absent).await,
            Some((_, Some(tag))) => io.put_if(&self.path, bytes, Condition::Unchanged(tag.clone())).await,
            Some((_, None)) if io.single_writer() => io.put(&self.path, bytes).await.map(|()| Written::Done(None)),
            Some((_, None)) => bail!(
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
        let config = Config::parse("memory://t", b"hoodie.table.name=t\nhoodie.table.version=8\n", &Default::default());
        let [mut ours, mut theirs] = [(); 2].map(|()| Lock::new(&io, config.as_ref().unwrap()));
        block_on(async {
            ours.hold(&io).await.unwrap();
            assert!(ours.renew(&io).await.unwrap());
            io.sleep(2 * LEASE_MS as u64).await.unwrap();
            theirs.hold(&io).await.unwrap();
            theirs.release(&io).await;
            for _ in 0..2 {
                assert!(!ours.renew(&io).await.unwrap());
            }
        });
    }
}
