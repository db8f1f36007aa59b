//! The one commit loop: stage files against a snapshot, publish on the newest, and start again if
//! what the write read has changed. `docs/commits.md` states what it guarantees.

mod publish;
mod reads;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use arrow_array::RecordBatch;
use async_trait::async_trait;
use futures::join;

pub use reads::Reads;

use crate::error::{Code, Error, Result};
use crate::format::{ChangeSet, Definition, Format, Intent, Operation, Settings, Snapshot, Table, Transaction};
use crate::io::Io;
use crate::write::{DataWriter, Lane, Layout};
use crate::{bail, err};
use publish::{Attempt, Ending, Tries};

/// After staging for this long, look at the table again: its log may have been cleaned meanwhile, and
/// a commit on a cleaned version would collide with nothing.
const FRESH_MS: i64 = 2000;

#[derive(Clone, Default)]
pub struct Options {
    pub app_version: Option<(String, i64)>,
    pub target_file_size: Option<u64>,
    pub max_attempts: Option<u32>,
    /// Commit only on this version.
    pub if_version: Option<String>,
}

impl Options {
    fn require_version(&self, base: &Rc<dyn Snapshot>) -> Result<()> {
        let Some(expected) = self.if_version.as_ref().filter(|expected| base.info().version.as_ref() != Some(expected))
        else {
            return Ok(());
        };
        Err(err!(Conflict, "the table is no longer at version {expected} (ifVersion). Nothing was committed").lasting())
    }
}

/// What a verb does. Each method runs again, on a newer snapshot, after a conflict.
#[async_trait(?Send)]
pub trait Change {
    /// The operation, and the table's new definition if it has one.
    async fn declare(&mut self, base: &Table) -> Result<(Operation, Option<Definition>)>;

    async fn stage(&mut self, _base: &Table, _draft: &mut Draft) -> Result<()> {
        Ok(())
    }

    /// Gets ready to run again, if it can.
    fn restart(&mut self) -> bool {
        true
    }

    /// Whether to stage on the handle's snapshot while the newest is being fetched.
    fn starts_at_once(&self) -> bool {
        false
    }
}

/// An operation that writes no files and leaves the definition is a whole change.
#[async_trait(?Send)]
impl Change for Operation {
    async fn declare(&mut self, _: &Table) -> Result<(Operation, Option<Definition>)> {
        Ok((self.clone(), None))
    }
}

/// A commit in the making.
pub struct Draft {
    io: Io,
    pub layout: Rc<Layout>,
    /// See [`Transaction::adopts_files`].
    pub adopts_files: bool,
    pub writer: DataWriter,
    pub changes: ChangeSet,
    pub reads: Reads,
}

impl Draft {
    /// Adds checked rows.
    pub async fn insert(&mut self, batch: &RecordBatch) -> Result<()> {
        self.changes.rows_added += batch.num_rows() as u64;
        self.writer.write(Lane::New, batch).await
    }
}

pub struct Committed {
    /// At the commit, or after it.
    pub snapshot: Rc<dyn Snapshot>,
    pub version: Option<String>,
    /// Empty if nothing was committed.
    pub changes: ChangeSet,
}

impl Committed {
    fn nothing(snapshot: Rc<dyn Snapshot>) -> Committed {
        Committed { version: snapshot.info().version.clone(), snapshot, changes: ChangeSet::default() }
    }
}

pub async fn commit(table: &Table, change: &mut dyn Change, options: &Options) -> Result<Committed> {
    let (io, mut base, mut tries) = (&table.io, table.snapshot.clone(), Tries::new(options));
    let mut reruns = 0;
    loop {
        let stale =
            reruns == 0 && options.app_version.is_none() && options.if_version.is_none() && change.starts_at_once();
        if !stale {
            base = catch_up(io, &base).await?;
        }
        let started_ms = io.now_ms();
        let conflict = match run_once(table, &mut base, stale, change, options, reruns, &mut tries).await {
            Err(error) if error.code() == Code::Conflict && !error.is_lasting() => error,
            ended => return ended,
        };
        if tries.are_spent() {
            bail!(
                Conflict,
                "{conflict}. Nothing was committed in {} attempts; try again, or raise maxAttempts",
                tries.made
            );
        }
        if !change.restart() {
            bail!(Conflict, "{conflict}. Nothing was committed, and a stream cannot be read twice; write it again");
        }
        reruns += 1;
        io.sleep(tries.back_off_ms(io, started_ms)).await?;
    }
}

/// Leaves `base` at the newest snapshot that it staged on or fetched beside that.
async fn run_once(
    table: &Table,
    base: &mut Rc<dyn Snapshot>,
    stale: bool,
    change: &mut dyn Change,
    options: &Options,
    reruns: u32,
    tries: &mut Tries,
) -> Result<Committed> {
    let io = &table.io;
    if was_applied(io, base, options).await? {
        return Ok(Committed::nothing(base.clone()));
    }
    options.require_version(base)?;
    let (declared_on, started_ms, made) = (base.clone(), io.now_ms(), tries.made);
    let refreshing = async { if stale { catch_up(io, &declared_on).await } else { Ok(declared_on.clone()) } };
    let (staged, newest) = join!(stage(table.with(base), change, options, reruns), refreshing);
    let ended = match (staged, newest) {
        // What an old schema refused, the new one may take.
        (Err(error), Ok(newest)) if error.code() != Code::Aborted && rules_differ(&declared_on, &newest) => {
            *base = newest;
            Err(changed_rules())
        }
        // A vacuum may have taken a file that only the old snapshot needed.
        (Err(error), Ok(newest)) if error.code() == Code::NotFound && reruns == 0 => {
            *base = newest.clone().refresh(io).await.unwrap_or(newest);
            Err(if base.pin() == declared_on.pin() { error } else { error.with_code(Code::Conflict) })
        }
        (Err(error), _) => Err(error),
        (Ok((attempt, _)), Err(error)) => Err(attempt.fail(error).await),
        (Ok((attempt, staged_on)), Ok(newest)) => {
            *base = if stale { newest } else { staged_on.clone() };
            let is_old = io.now_ms() - started_ms > FRESH_MS;
            attempt.publish_on(staged_on, base, is_old, options, tries).await
        }
    };
    // That a handle had fallen behind is no other writer's doing.
    tries.made = tries.made.max(made + u32::from(!stale));
    ended
}

/// Gives the snapshot that the files were staged on.
async fn stage(
    table: Table,
    change: &mut dyn Change,
    options: &Options,
    reruns: u32,
) -> Result<(Attempt, Rc<dyn Snapshot>)> {
    let (io, base) = (&table.io, &table.snapshot);
    let (operation, definition) = change.declare(&table).await?;
    let intent = Intent { definition, app_version: options.app_version.clone(), reruns, ..Intent::new(operation) };
    let mut attempt = Attempt::new(io, base.clone().begin(io, &intent).await?, intent, options);
    let redefines = attempt.intent.definition.is_some();
    let staged = attempt.stage(async |draft| {
        // A format may have waited for a lock in `begin`, and others have committed meanwhile.
        let newest = if reruns > 0 { base.clone().refresh(io).await? } else { base.clone() };
        require_same_rules(base, &newest, redefines)?;
        if reruns == 0 || !was_applied(io, &newest, options).await? {
            options.require_version(&newest)?;
            change.stage(&table.with(&newest), draft).await?;
            return Ok(newest);
        }
        Err(err!(Conflict, "another writer committed the same txn"))
    });
    match staged.await {
        Ok(staged_on) => Ok((attempt, staged_on)),
        Err(error) => Err(attempt.fail(error).await),
    }
}

/// Where a table is, or is about to be.
pub struct Site<'a> {
    pub format: &'a dyn Format,
    pub root: &'a str,
    pub settings: &'a Settings,
}

/// Makes a table's first commit.
pub async fn commit_first(
    io: &Io,
    site: &Site<'_>,
    (transaction, intent): (Box<dyn Transaction>, Intent),
    stage: impl AsyncFnOnce(&mut Draft) -> Result<()>,
) -> Result<Rc<dyn Snapshot>> {
    let options = Options::default();
    let (mut attempt, mut tries) = (Attempt::new(io, transaction, intent, &options), Tries::new(&options));
    let staged = match require_arbiter(io, site.root).await {
        Ok(()) => attempt.stage(stage).await,
        refused => refused,
    };
    if let Err(error) = staged {
        return Err(attempt.fail(error).await);
    }
    loop {
        let error = match attempt.publish(Err(site), &mut tries).await {
            Ending::Landed(snapshot, version) => return Ok(attempt.succeed(snapshot, version).await.snapshot),
            Ending::Unknown(cause) => return Err(attempt.abandon(cause).await),
            Ending::Lost(None) if !tries.are_spent() => continue,
            Ending::Lost(_) => err!(AlreadyExists, "another writer has just made a table at {}", site.root),
            Ending::Failed(error) => error,
        };
        return Err(attempt.fail(error).await);
    }
}

/// The newest snapshot, of a table that it is safe to commit to.
async fn catch_up(io: &Io, snapshot: &Rc<dyn Snapshot>) -> Result<Rc<dyn Snapshot>> {
    let (newest, probed) = join!(snapshot.clone().refresh(io), require_arbiter(io, &snapshot.info().root));
    newest.and_then(|newest| probed.map(|()| newest))
}

/// Something has to choose between two commits: a catalog, or else the store.
async fn require_arbiter(io: &Io, root: &str) -> Result<()> {
    if io.has_catalog() { Ok(()) } else { io.require_conditions(root).await }
}

async fn was_applied(io: &Io, snapshot: &Rc<dyn Snapshot>, options: &Options) -> Result<bool> {
    let Some((app_id, version)) = &options.app_version else { return Ok(false) };
    Ok(snapshot.app_version(io, app_id).await?.is_some_and(|committed| committed >= *version))
}

fn rules_differ(a: &Rc<dyn Snapshot>, b: &Rc<dyn Snapshot>) -> bool {
    a.info().write_rules != b.info().write_rules
}

fn changed_rules() -> Error {
    err!(Conflict, "another writer changed the table's schema, partitioning or rules, or forced a vacuum")
}

/// A new definition replaces the whole of the old one, so it would undo any change to that.
fn require_same_rules(old: &Rc<dyn Snapshot>, new: &Rc<dyn Snapshot>, redefines: bool) -> Result<()> {
    if rules_differ(old, new) || (redefines && old.info().definition != new.info().definition) {
        return Err(changed_rules());
    }
    Ok(())
}
