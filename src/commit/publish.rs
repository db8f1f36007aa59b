//! One transaction, from its files to one of three ends: it landed, it certainly did not, or nobody
//! can tell. Only the second cleans up.

use std::rc::Rc;

use futures::join;

use super::{Committed, Draft, Reads, Site, WriteOptions, require_same_rules};
use crate::err;
use crate::error::{Error, Result};
use crate::format::{At, ChangeSet, Intent, Landed, Operation, Outcome, Snapshot, Transaction};
use crate::io::Io;
use crate::write::DataWriter;

/// Each lost try means that another writer won, so this is how many may pass ours.
const DEFAULT_ATTEMPTS: u32 = 100;

/// How often to look for a commit whose outcome is in doubt.
const INQUIRIES: u32 = 5;

const MIN_BACK_OFF_MS: u64 = 10;
const MAX_BACK_OFF_MS: u64 = 3000;

/// Counts the tries of one write.
pub struct Tries {
    pub made: u32,
    allowed: u32,
}

impl Tries {
    pub fn new(options: &WriteOptions) -> Tries {
        let allowed = options.max_attempts.map_or(DEFAULT_ATTEMPTS, |asked| u32::try_from(asked).unwrap_or(u32::MAX));
        Tries { made: 0, allowed }
    }

    pub fn are_spent(&self) -> bool {
        self.made >= self.allowed
    }

    /// Nothing after the first try; then a random time, up to a growing multiple of what a try takes.
    pub fn back_off_ms(&self, io: &Io, started_ms: i64) -> u64 {
        let unit = u64::try_from(io.now_ms() - started_ms).unwrap_or(0).max(MIN_BACK_OFF_MS);
        let multiple = (1 << self.made.saturating_sub(1).min(4)) - 1;
        io.random() % (unit.saturating_mul(multiple).min(MAX_BACK_OFF_MS) + 1)
    }
}

/// How one try at publishing ended, once that is known or cannot be.
pub enum Ending {
    /// With a snapshot that has the commit, and the commit's version.
    Landed(Rc<dyn Snapshot>, Option<String>),
    /// With the newest snapshot, if there is a table.
    Lost(Option<Rc<dyn Snapshot>>),
    Failed(Error),
    Unknown(Error),
}

/// What a commit goes on top of.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    Snapshot(&'a Rc<dyn Snapshot>),
    NewTable(&'a Site<'a>),
}

impl<'a> Base<'a> {
    fn snapshot(self) -> Option<&'a Rc<dyn Snapshot>> {
        match self {
            Base::Snapshot(snapshot) => Some(snapshot),
            Base::NewTable(_) => None,
        }
    }
}

/// One run of a change: the format's transaction, and the files written for it.
pub struct Attempt {
    pub intent: Intent,
    transaction: Box<dyn Transaction>,
    draft: Draft,
    /// An abort must not stop a request that may commit, nor the clean-up.
    shielded: Io,
}

impl Attempt {
    pub fn new(io: &Io, transaction: Box<dyn Transaction>, intent: Intent, options: &WriteOptions) -> Attempt {
        let draft = Draft {
            io: io.clone(),
            layout: transaction.layout(),
            adopts_files: transaction.adopts_files(),
            writer: DataWriter::new(io, transaction.layout(), transaction.naming(), options.target_file_size),
            changes: ChangeSet::default(),
            reads: Reads::default(),
        };
        Attempt { intent, transaction, draft, shielded: io.shielded() }
    }

    /// Runs `work` and stores its files, beside whatever else a commit needs to know.
    pub async fn stage<T>(&mut self, work: impl AsyncFnOnce(&mut Draft) -> Result<T>) -> Result<T> {
        let io = self.draft.io.clone();
        let draft = &mut self.draft;
        let writing = async {
            let done = work(draft).await?;
            draft.changes.written = draft.writer.finish().await?;
            Result::<T>::Ok(done)
        };
        let (prepared, done) = join!(self.transaction.prepare(&io), writing);
        done.and_then(|done| prepared.map(|()| done))
    }

    /// Publishes on `base` and on each newer snapshot, for as long as the staged files hold there.
    pub async fn publish_on(
        mut self,
        mut checked: Rc<dyn Snapshot>,
        base: &mut Rc<dyn Snapshot>,
        mut refresh_first: bool,
        options: &WriteOptions,
        tries: &mut Tries,
    ) -> Result<Committed> {
        if self.is_empty() {
            self.withdraw().await;
            return Ok(Committed::nothing(base.clone()));
        }
        let error = loop {
            match self.holds_on(&checked, base, std::mem::take(&mut refresh_first), options).await {
                Ok(true) => checked = base.clone(),
                Ok(false) => {
                    self.withdraw().await;
                    return Ok(Committed::nothing(base.clone()));
                }
                Err(error) => break error,
            }
            match self.publish(Base::Snapshot(&checked), tries).await {
                Ending::Landed(snapshot, version) => return Ok(self.succeed(snapshot, version).await),
                Ending::Unknown(cause) => return Err(self.abandon(cause).await),
                Ending::Failed(error) => break error,
                Ending::Lost(_) if tries.are_spent() => break err!(Conflict, "other writers committed first"),
                Ending::Lost(newest) => *base = newest.unwrap_or_else(|| checked.clone()),
            }
        };
        Err(self.fail(error).await)
    }

    /// A conflict is an error; `false` means that the same `txn` has been committed already.
    async fn holds_on(
        &self,
        checked: &Rc<dyn Snapshot>,
        base: &mut Rc<dyn Snapshot>,
        refresh: bool,
        options: &WriteOptions,
    ) -> Result<bool> {
        let io = &self.draft.io;
        if refresh {
            *base = base.clone().refresh(io).await?;
        }
        if base.pin() != checked.pin() {
            if options.was_applied(io, base).await? {
                return Ok(false);
            }
            options.require_version(base)?;
            require_same_rules(checked, base, self.intent.definition.is_some())?;
            self.draft.reads.check(io, base).await?;
        }
        Ok(true)
    }

    fn is_empty(&self) -> bool {
        use Operation::*;
        let changes = &self.draft.changes;
        matches!(self.intent.operation, Append | Overwrite | Delete | Update | Upsert | Compact)
            && changes.written.is_empty()
            && changes.removed.is_empty()
            && changes.marks.is_empty()
            && self.intent.definition.is_none()
            && self.intent.app_version.is_none()
            && !self.transaction.has_own_changes()
    }

    /// One try, and what it takes to learn how that ended.
    pub async fn publish(&mut self, base: Base<'_>, tries: &mut Tries) -> Ending {
        if let Err(error) = self.draft.io.check_abort() {
            return Ending::Failed(error);
        }
        let io = self.shielded.clone();
        let started_ms = io.now_ms();
        tries.made += 1;
        let mut inquiries = 0;
        let mut send = true;
        let mut cause = err!(Network, "the table does not show it yet");
        loop {
            if send {
                match self.transaction.publish(&io, base.snapshot(), &self.draft.changes).await {
                    Ok(Outcome::Won(snapshot)) => {
                        let version = snapshot.info().version.clone();
                        return Ending::Landed(snapshot, version);
                    }
                    // This try failed for certain, but an earlier one may not have.
                    Err(error) if inquiries == 0 => return Ending::Failed(error),
                    Err(error) | Ok(Outcome::Unknown(error)) => cause = error,
                    Ok(Outcome::Lost) => {}
                }
            }
            // Waiting comes before looking, so that the next try starts from a fresh snapshot.
            let wait_ms = if inquiries == 0 { tries.back_off_ms(&io, started_ms) } else { 50 << inquiries };
            if wait_ms > 0 {
                io.sleep(wait_ms).await.unwrap_or_default();
            }
            send = false;
            match self.inquire(base).await {
                Ok((Landed::Yes(version), Some(newest))) => return Ending::Landed(newest, version),
                Ok((Landed::No, newest)) => return Ending::Lost(newest),
                Ok((Landed::Undecided, _)) => send = true,
                Ok((Landed::Yes(_), None)) => {}
                Err(error) => cause = error,
            }
            inquiries += 1;
            if inquiries == INQUIRIES {
                return Ending::Unknown(cause);
            }
        }
    }

    async fn inquire(&mut self, base: Base<'_>) -> Result<(Landed, Option<Rc<dyn Snapshot>>)> {
        let io = &self.shielded;
        let newest = match base {
            Base::Snapshot(snapshot) => Some(snapshot.clone().refresh(io).await?),
            Base::NewTable(site) => site.format.open(io, site.root, &At::Newest, site.settings).await?,
        };
        Ok((self.transaction.landed(io, newest.as_ref()).await?, newest))
    }

    /// For a commit that landed.
    pub async fn succeed(mut self, snapshot: Rc<dyn Snapshot>, version: Option<String>) -> Committed {
        self.transaction.finish(&self.shielded, &snapshot).await;
        Committed { snapshot, version, changes: self.draft.changes }
    }

    /// For a commit that certainly did not land.
    pub async fn fail(mut self, error: Error) -> Error {
        self.withdraw().await;
        error
    }

    /// For a commit that may have landed.
    pub async fn abandon(mut self, cause: Error) -> Error {
        self.transaction.abandon(&self.shielded).await;
        err!(
            CommitUnknown,
            "the commit may or may not have landed ({cause}). Refresh the table and look, or repeat the write with \
             the same txn"
        )
        .caused_by(cause)
    }

    async fn withdraw(&mut self) {
        // While a data file remains, so must any record that marks it as uncommitted.
        if self.draft.writer.discard().await {
            self.transaction.abort(&self.shielded).await;
        } else {
            self.transaction.abandon(&self.shielded).await;
        }
    }
}
