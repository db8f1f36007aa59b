//! Completes an instant under the lock, and finds out what became of it.

use std::pin::pin;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::{Either, select};
use futures::{join, try_join};

use super::claim::Claim;
use super::commit::Commit;
use super::lock::{Lock, SEND_MS};
use super::naming::Naming;
use super::table_files::remove_metadata_table;
use super::{clean, rollback, savepoint, takeover};
use crate::error::{Error, Result};
use crate::format::hudi::config::{self, Config};
use crate::format::hudi::identity::Identity;
use crate::format::hudi::instant::Instant;
use crate::format::hudi::metadata::{self, Metadata, PARENT, VOID};
use crate::format::hudi::snapshot::HudiSnapshot;
use crate::format::hudi::timeline::Timeline;
use crate::format::{At, ChangeSet, Expiry, Landed, Outcome, Snapshot, Transaction};
use crate::io::{Condition, Entry, Io, Written, path};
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
    /// Other writers' instants, to roll back once ours has completed.
    dead: Vec<Instant>,
}

impl HudiTransaction {
    pub fn new(config: Rc<Config>, lock: Lock, job: Job) -> HudiTransaction {
        HudiTransaction { config, lock, job, in_doubt: None, dead: Vec::new() }
    }

    /// Takes the lock and checks the job under it. `None` if the table has moved on from `base`.
    async fn lock_and_build(
        &mut self,
        io: &Io,
        base: Option<&HudiSnapshot>,
        changes: &ChangeSet,
    ) -> Result<Option<(Completion, Rc<Timeline>)>> {
        let commit = self.job.commit();
        let marking =
            async { if let Some(commit) = commit { commit.mark_partitions(io, changes).await } else { Ok(()) } };
        let name_commit = || {
            let instant = commit?.files.claim.completed(io, base?.version.timeline.latest_time());
            Some(instant.file.name().to_owned())
        };
        let (marked, held) = join!(marking, self.lock.hold(io, &name_commit));
        marked.and(held)?;

        let built = match base {
            Some(base) => self.build(io, base, changes).await?,
            None => self.build_first(io, changes).await?,
        };
        if built.is_some() && !self.lock.confirm(io).await? {
            bail!(Conflict, "the table's lock ran out before the commit was ready");
        }
        Ok(built)
    }

    /// Under the lock: the timeline, once no earlier holder's commit can join it any more.
    async fn settled_timeline(&mut self, io: &Io, base: &HudiSnapshot) -> Result<Rc<Timeline>> {
        let timeline = Rc::new(base.version.timeline.reload(io).await?);
        Identity::of(&base.version).check(io, &timeline).await?;
        if self.lock.inherited.is_empty() {
            return Ok(timeline);
        }
        takeover::void_commits(io, &timeline, &self.lock.inherited).await?;
        self.lock.inherited.clear();
        Ok(Rc::new(timeline.reload(io).await?))
    }

    async fn build(
        &mut self,
        io: &Io,
        base: &HudiSnapshot,
        changes: &ChangeSet,
    ) -> Result<Option<(Completion, Rc<Timeline>)>> {
        // Where other writers are at work, this saves a round trip under the lock.
        let own = self.job.commit().map(|commit| commit.files.claim.time.as_str());
        let expects_rivals = own.is_some_and(|own| rollback::rivals(&base.version.timeline, own).next().is_some());
        let listing = async {
            if expects_rivals { rollback::list_heartbeats(io, base.config()).await.map(Some) } else { Ok(None) }
        };
        let (timeline, heartbeats) = try_join!(self.settled_timeline(io, base), listing)?;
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
            Job::Commit(commit) => {
                let instant = announced_instant(&self.lock, &config)?;
                commit.complete(io, base, &timeline, instant, config, changes).await?
            }
            Job::Clean(expiry, claim) => clean::complete(io, base, config, *expiry, claim).await?,
            Job::Savepoint(name, time) => savepoint::create(io, base, name, time).await?,
            Job::DropSavepoint(name) => savepoint::drop(io, base, name).await?,
        };

        self.dead.clear();
        if let Some(claim) = self.job.claim().filter(|claim| rollback::rivals(&timeline, &claim.time).next().is_some())
        {
            let heartbeats = match heartbeats {
                Some(heartbeats) => heartbeats,
                None => rollback::list_heartbeats(io, &self.config).await?,
            };
            self.dead = rollback::survey(io, &timeline, &claim.time, &heartbeats).await?;
        }
        Ok(Some((completion, timeline)))
    }

    /// Under the lock. `None` if there is a table by now.
    async fn build_first(&mut self, io: &Io, changes: &ChangeSet) -> Result<Option<(Completion, Rc<Timeline>)>> {
        let (config, properties) = (self.config.clone(), config::properties_path(&self.config.root));
        let (found, timeline) = try_join!(io.find(&properties), Timeline::list(io, config.clone(), None))?;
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
        self.dead.clear();
        let own = commit.files.claim.time.clone();
        let completion = commit.complete_first(io, &timeline, changes)?;
        if rollback::rivals(&timeline, &own).next().is_some() {
            self.dead = rollback::survey(io, &timeline, &own, &rollback::list_heartbeats(io, &config).await?).await?;
        }
        Ok(Some((completion, timeline)))
    }

    /// `Ok(Some)` is the reason why nobody can tell whether it arrived.
    async fn send(&self, io: &Io, completion: &Completion) -> Result<Option<Error>> {
        if completion.puts.is_empty() {
            return Ok(io.delete(&completion.instant.file.path).await.err());
        }
        for (index, (path, bytes)) in completion.puts.iter().enumerate() {
            match io.put_if(path, bytes.clone(), Condition::Absent).await {
                Ok(Written::Done(_)) => {}
                // Either an earlier try has made it, or the lock's next holder has voided it.
                Ok(Written::Refused { .. }) if self.lock.announced.is_some() => {
                    return Ok(Some(err!(Conflict, "{path} exists already")));
                }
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

/// The commit's instant, under the name that the lock has for it.
fn announced_instant(lock: &Lock, config: &Config) -> Result<Instant> {
    let path = path::join(&config.timeline_folder(), lock.announced.as_deref().unwrap_or_default());
    let instant = Instant::from_file(&Entry { path, size: 0, modified_ms: 0 });
    let instant = instant.ok_or_else(|| err!(Conflict, "the table's lock does not name this commit"))?;
    Ok(Instant { inflight: true, ..instant })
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
                let base = base.map(|base| base.downcast::<HudiSnapshot>()).transpose()?;
                let Some(built) = self.lock_and_build(io, base.as_deref(), changes).await? else {
                    return Ok(Outcome::Lost);
                };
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
            None if !self.lock.has_left(io, 0) => err!(Conflict, "the table's lock ran out while the commit was sent"),
            None => match snapshot_after(io, &completion, &timeline).await {
                Ok(snapshot) => return Ok(Outcome::Won(snapshot)),
                Err(error) => error,
            },
        };
        self.in_doubt = Some((completion, timeline));
        Ok(Outcome::Unknown(doubt))
    }

    async fn landed(&mut self, io: &Io, newest: Option<&Rc<dyn Snapshot>>) -> Result<Landed> {
        let Some((Completion { instant, puts, .. }, checked)) = self.in_doubt.clone() else { return Ok(Landed::No) };
        let Some(newest) = newest.map(|newest| newest.downcast::<HudiSnapshot>()).transpose()? else {
            return Ok(Landed::Undecided);
        };
        let now = &newest.version.timeline;
        let found = now.instants().find(|known| known.file.path == instant.file.path);
        let Job::Commit(_) = self.job else {
            let is_done = found.is_some() != puts.is_empty();
            return Ok(if is_done { Landed::Yes(newest.info().version.clone()) } else { Landed::Undecided });
        };
        let Some(found) = found else { return Ok(Landed::Undecided) };
        if metadata::read(io, found).await?.extra.contains_key(VOID) {
            self.in_doubt = None;
            return Ok(Landed::No);
        }
        if self.lock.announced.is_some() && takeover::was_overtaken(found, &checked, now) {
            let announced = self.lock.announced.clone();
            self.lock.hold(io, &|| announced.clone()).await?;
            takeover::withdraw(io, found, &checked).await?;
            self.in_doubt = None;
            // `newest` still has the commit, so the answer must wait for a later snapshot.
            return Ok(Landed::Undecided);
        }
        Ok(Landed::Yes(Some(instant.time)))
    }

    async fn finish(&mut self, io: &Io, _: &Rc<dyn Snapshot>) {
        // After a doubt the lock may have changed hands. The next writer rolls back what this one leaves.
        let has_dead = self.in_doubt.is_none() && !self.dead.is_empty();
        let is_fenced = has_dead && rollback::fence(io, &self.config, &self.dead).await.is_ok();
        let claim = self.job.claim();
        let retiring = async { if let Some(claim) = claim { claim.retire(io).await } else { Ok(()) } };
        let (_, was_held) = join!(retiring, self.lock.release(io));
        // Had the lock changed hands, a writer that seemed dead might have committed before the fence.
        if is_fenced && was_held {
            _ = rollback::erase(io, &self.config, &self.dead).await;
        }
    }

    async fn abort(&mut self, io: &Io) {
        let undone = if let Job::Commit(commit) = &mut self.job { commit.undo(io).await } else { Ok(()) };
        self.lock.release(io).await;
        let Some(claim) = self.job.claim().filter(|_| undone.is_ok()) else { return };
        // An instant that has been voided is completed, and Hudi expects its earlier files beside it.
        let is_void = self.lock.announced.is_some() && {
            let later = Timeline::list(io, self.config.clone(), Some(&claim.time)).await;
            later.is_ok_and(|later| later.place(&claim.time).is_some())
        };
        _ = if is_void { claim.retire(io).await } else { claim.erase(io).await };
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
