//! Completes an instant under the lock, and finds out what became of it.

use std::pin::pin;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{Either, select};
use futures::join;

use super::claim::Claim;
use super::commit::Commit;
use super::lock::{Lock, SEND_MS};
use super::naming::Naming;
use super::table_files::remove_metadata_table;
use super::{clean, rollback, savepoint};
use crate::error::{Error, Result};
use crate::format::hudi::config::{self, Config};
use crate::format::hudi::instant::Instant;
use crate::format::hudi::metadata::{self, Metadata, PARENT};
use crate::format::hudi::snapshot::HudiSnapshot;
use crate::format::hudi::timeline::Timeline;
use crate::format::{At, ChangeSet, Expiry, Landed, Outcome, Snapshot, Transaction};
use crate::io::{Condition, Io, Written};
use crate::model::Value;
use crate::write::{FileNaming, FileRole, FileStamp, Layout};
use crate::{bail, err};

pub enum Job {
    Commit(Box<Commit>),
    /// It takes its instant under the lock.
    Clean(Expiry, Option<Claim>),
    /// Its name, and its commit's time.
    Savepoint(String, String),
    DropSavepoint(String),
}

impl Job {
    fn commit(&self) -> Option<&Commit> {
        if let Job::Commit(commit) = self { Some(commit) } else { None }
    }

    fn claim(&self) -> Option<&Claim> {
        match self {
            Job::Commit(commit) => Some(&commit.files.claim),
            Job::Clean(_, claim) => claim.as_ref(),
            Job::Savepoint(..) | Job::DropSavepoint(_) => None,
        }
    }
}

/// The last step of a job, which may be repeated.
#[derive(Clone)]
pub struct Completion {
    /// The table's properties afterwards.
    pub config: Rc<Config>,
    pub instant: Instant,
    /// Files to create in turn, the instant's first. With none, the instant's file is deleted instead.
    pub puts: Vec<(String, Bytes)>,
}

pub struct HudiTransaction {
    config: Rc<Config>,
    lock: Lock,
    job: Job,
    /// What has been sent and may yet arrive, with the timeline that it follows.
    in_doubt: Option<(Completion, Rc<Timeline>)>,
}

impl HudiTransaction {
    pub fn new(config: Rc<Config>, lock: Lock, job: Job) -> HudiTransaction {
        HudiTransaction { config, lock, job, in_doubt: None }
    }

    /// Under the lock. `None` if the table has moved on from `base`.
    async fn build(
        &mut self,
        io: &Io,
        base: &HudiSnapshot,
        changes: &ChangeSet,
    ) -> Result<Option<(Completion, Rc<Timeline>)>> {
        let timeline = Rc::new(base.version.timeline.reload(io).await?);
        if !base.is_newest_on(&timeline) {
            return Ok(None);
        }
        let mut config = timeline.config.clone();
        if let Some(commit) = self.job.commit() {
            commit.check(io, &timeline, changes).await?;
        }
        if matches!(self.job, Job::Commit(_) | Job::Clean(..)) {
            super::check_table(&config, true)?;
            if config.options.remove_metadata_table {
                config = remove_metadata_table(io, config).await?;
            }
        }
        let completion = match &mut self.job {
            Job::Commit(commit) => commit.complete(io, Some(base), &timeline, config, changes).await?,
            Job::Clean(expiry, claim) => clean::complete(io, base, config, *expiry, claim).await?,
            Job::Savepoint(name, time) => savepoint::create(io, base, name, time).await?,
            Job::DropSavepoint(name) => savepoint::drop(io, base, name).await?,
        };
        Ok(Some((completion, timeline)))
    }

    /// Under the lock. `None` if there is a table by now.
    async fn build_first(&mut self, io: &Io, changes: &ChangeSet) -> Result<Option<(Completion, Rc<Timeline>)>> {
        let (config, properties) = (self.config.clone(), config::properties_path(&self.config.root));
        let (found, timeline) = futures::try_join!(io.find(&properties), Timeline::list(io, config.clone(), None))?;
        let (Job::Commit(commit), None) = (&mut self.job, found) else { return Ok(None) };
        let mut instants = timeline.others.clone();
        // A creator died between its commit and its properties. Made pending again, that is rolled back.
        for leftover in &timeline.commits {
            if metadata::read(io, leftover).await?.extra.get(PARENT).is_none_or(|parent| !parent.is_empty()) {
                bail!(AlreadyExists, "{} is a commit of a Hudi table that has lost {properties}", leftover.file.path);
            }
            io.delete(&leftover.file.path).await?;
            let mut pending = Instant { completed: None, ..leftover.clone() };
            [pending.file.path, _] = leftover.action.pending_paths(&config, &leftover.time);
            instants.push(pending);
        }
        let timeline = Rc::new(Timeline::new(config.clone(), instants, false));
        commit.check(io, &timeline, changes).await?;
        Ok(Some((commit.complete(io, None, &timeline, config, changes).await?, timeline)))
    }

    /// `Ok(Some)` is the reason why nobody can tell whether it arrived.
    async fn send(&self, io: &Io, completion: &Completion) -> Result<Option<Error>> {
        if completion.puts.is_empty() {
            return Ok(io.delete(&completion.instant.file.path).await.err());
        }
        for (index, (path, bytes)) in completion.puts.iter().enumerate() {
            match io.put_if(path, bytes.clone(), Condition::Absent).await {
                Ok(Written::Done(_)) => {}
                // No one else uses the name of our instant, so an earlier try has made it.
                Ok(Written::Refused { .. }) if index == 0 || bytes.is_empty() => {}
                Ok(Written::Refused { .. }) => match io.find(path).await {
                    Ok(Some(found)) if found.bytes == bytes => {}
                    Ok(Some(_)) => bail!(AlreadyExists, "another writer has just made {path}"),
                    found => return Ok(Some(found.err().unwrap_or_else(|| err!(Network, "{path} cannot be seen")))),
                },
                Err(error) if index == 0 || !bytes.is_empty() => return Err(error),
                Err(error) | Ok(Written::Unknown(error)) => return Ok(Some(error)),
            }
        }
        Ok(None)
    }
}

/// The table after a completion, from what is known already.
async fn snapshot_after(io: &Io, completion: &Completion, timeline: &Timeline) -> Result<Rc<HudiSnapshot>> {
    let mut instant = completion.instant.clone();
    let is_other = |known: &&Instant| (&known.time, known.action) != (&instant.time, instant.action);
    let mut instants: Vec<Instant> = timeline.instants().filter(is_other).cloned().collect();
    if let Some((path, body)) = completion.puts.first() {
        Metadata::parse(body.clone())?.remember(io, path);
        instant.file.size = body.len() as u64;
        instants.push(instant);
    }
    let timeline = Timeline::new(completion.config.clone(), instants, timeline.has_archive);
    HudiSnapshot::find(io, Rc::new(timeline), &At::Newest).await
}

/// For the jobs that write no rows.
struct NoFiles;

impl FileNaming for NoFiles {
    fn new_file(&self, _: &[Value], _: &FileRole) -> Result<Box<dyn FileStamp>> {
        Err(err!(InvalidArgument, "this operation writes no data files"))
    }
}

#[async_trait(?Send)]
impl Transaction for HudiTransaction {
    fn layout(&self) -> Rc<Layout> {
        let empty = || Rc::new(Layout::new(Rc::default(), Rc::default(), &self.config.properties));
        self.job.commit().map_or_else(empty, |commit| commit.layout.clone())
    }

    fn naming(&self) -> Rc<dyn FileNaming> {
        match self.job.commit() {
            Some(commit) => Rc::new(Naming(commit.files.clone())),
            None => Rc::new(NoFiles),
        }
    }

    fn adopts_files(&self) -> bool {
        false
    }

    async fn prepare(&self, io: &Io) -> Result<()> {
        let announcing = async { if let Some(claim) = self.job.claim() { claim.announce(io).await } else { Ok(()) } };
        let (announced, looked) = join!(announcing, self.lock.look_ahead(io));
        announced.and(looked)
    }

    async fn publish(&mut self, io: &Io, base: Option<&Rc<dyn Snapshot>>, changes: &ChangeSet) -> Result<Outcome> {
        if let (Job::Clean(..), Some(empty)) = (&self.job, base.filter(|base| base.info().version.is_none())) {
            return Ok(Outcome::Won(empty.clone()));
        }
        let (completion, timeline) = match self.in_doubt.clone() {
            Some(sent) if self.lock.renew(io).await? => sent,
            Some(_) => {
                return Ok(Outcome::Unknown(err!(Network, "the table's lock ran out before the store answered")));
            }
            None => {
                let commit = self.job.commit();
                let marking = async {
                    if let Some(commit) = commit { commit.mark_partitions(io, changes).await } else { Ok(()) }
                };
                let (marked, held) = join!(marking, self.lock.hold(io));
                marked.and(held)?;
                let built = match base {
                    Some(base) => self.build(io, &*base.downcast::<HudiSnapshot>()?, changes).await?,
                    None => self.build_first(io, changes).await?,
                };
                let Some(built) = built else { return Ok(Outcome::Lost) };
                if !self.lock.confirm(io).await? {
                    bail!(Conflict, "the table's lock ran out before the commit was ready");
                }
                built
            }
        };
        // Dropping the request stops its retries, which could otherwise arrive when another writer has the lock.
        let sent = match select(pin!(self.send(io, &completion)), pin!(io.sleep(SEND_MS))).await {
            Either::Left((sent, _)) => sent?,
            Either::Right(_) => Some(err!(Network, "the store gave no answer within the lease of the table's lock")),
        };
        let doubt = match sent {
            Some(doubt) => doubt,
            None => match snapshot_after(io, &completion, &timeline).await {
                Ok(snapshot) => return Ok(Outcome::Won(snapshot)),
                Err(error) => error,
            },
        };
        self.in_doubt = Some((completion, timeline));
        Ok(Outcome::Unknown(doubt))
    }

    async fn landed(&mut self, _: &Io, newest: Option<&Rc<dyn Snapshot>>) -> Result<Landed> {
        let Some((Completion { instant, puts, .. }, _)) = &self.in_doubt else { return Ok(Landed::No) };
        let Some(newest) = newest.map(|newest| newest.downcast::<HudiSnapshot>()).transpose()? else {
            return Ok(Landed::Undecided);
        };
        let is_there = newest.version.timeline.instants().any(|known| known.file.path == instant.file.path);
        Ok(match self.job {
            _ if is_there == puts.is_empty() => Landed::Undecided,
            Job::Commit(_) => Landed::Yes(Some(instant.time.clone())),
            _ => Landed::Yes(newest.info().version.clone()),
        })
    }

    async fn finish(&mut self, io: &Io, newest: &Rc<dyn Snapshot>) {
        let timeline = newest.downcast::<HudiSnapshot>().map(|newest| newest.version.timeline.clone()).ok();
        // After a doubt the lock may have changed hands. The next writer rolls back what this one leaves.
        let timeline = timeline.filter(|_| self.in_doubt.is_none() && self.job.claim().is_some());
        let dead = match &timeline {
            Some(timeline) => rollback::fence_dead(io, timeline).await.unwrap_or_default(),
            None => Vec::new(),
        };
        let claim = self.job.claim();
        let retiring = async { if let Some(claim) = claim { claim.retire(io).await } else { Ok(()) } };
        _ = join!(retiring, self.lock.release(io));
        if let Some(timeline) = timeline.as_ref().filter(|_| !dead.is_empty()) {
            _ = rollback::erase(io, timeline, &dead).await;
        }
    }

    async fn abort(&mut self, io: &Io) {
        let undone = if let Job::Commit(commit) = &mut self.job { commit.undo(io).await } else { Ok(()) };
        self.lock.release(io).await;
        if let Some(claim) = self.job.claim().filter(|_| undone.is_ok()) {
            _ = claim.erase(io).await;
        }
    }

    /// A commit that arrived after another writer had the lock could undo that one's work.
    async fn abandon(&mut self, io: &Io) {
        if self.in_doubt.is_none() {
            if let Job::Commit(commit) = &mut self.job {
                _ = commit.undo(io).await;
            }
            self.lock.release(io).await;
        }
    }
}
