//! Iceberg's part in a commit: what each operation changes in the metadata.

use std::rc::Rc;

use async_trait::async_trait;
use futures::future::join_all;
use serde_json::json;

use super::catalog::{self, Sent};
use super::data_files::{self, Naming};
use super::edit::Edit;
use super::evolve::{self, FORMAT_VERSION};
use super::location::{self, KEEP_LOCATION};
use super::manifest::EntryReader;
use super::metadata::{MAIN, Metadata, NEWEST_FORMAT, SnapshotId};
use super::partition::FIRST_PARTITION_ID;
use super::produce::{Recipe, Rework, produce};
use super::publish::Attempt;
use super::refs::edit_ref;
use super::retained::CREATED;
use super::view::{VACUUM_FENCE, View, app_property};
use super::{expiry, hint, java_rules, json, names, ownership};
use crate::error::{Error, Result};
use crate::format::{At, ChangeSet, Expiry, Intent, Landed, Operation, Outcome, Properties, Snapshot, Transaction};
use crate::io::{Io, path};
use crate::write::{FileNaming, Layout};
use crate::{bail, err};

/// Marks a table that we made by path, which is ours to write even if its hint was never stored.
const COMMITS_BY_PATH: &str = "lakelet.commits-by-path";

const DEFAULT_FORMAT: u32 = 2;

pub struct IcebergTransaction {
    intent: Intent,
    /// What the transaction began on. For a new table, its metadata before any rows.
    start: Rc<View>,
    /// Whether the commit makes the table.
    is_first: bool,
    /// Every try adds the snapshot under this id, by which it is recognised.
    snapshot_id: i64,
    layout: Rc<Layout>,
    naming: Rc<Naming>,
    has_own_changes: bool,
    attempt: Option<Attempt>,
    /// The manifests and lists of the last try, and of those before it.
    stored: Vec<String>,
    outdated: Vec<String>,
}

impl IcebergTransaction {
    /// `recorded_location` is where other engines will find the table, if that is not `root`.
    pub async fn create(
        io: &Io,
        root: &str,
        recorded_location: Option<&str>,
        intent: &Intent,
    ) -> Result<IcebergTransaction> {
        let definition =
            intent.definition.as_ref().ok_or_else(|| err!(InvalidArgument, "a new table needs a schema"))?;
        let by_property = definition.properties.get(FORMAT_VERSION).map(|version| version.parse().unwrap_or(0));
        let format_version = intent.format_version.or(by_property).unwrap_or(DEFAULT_FORMAT);
        if !(2..=NEWEST_FORMAT).contains(&format_version) {
            bail!(
                Unsupported,
                "Iceberg format version {format_version} cannot be written; choose 2 or {NEWEST_FORMAT}"
            );
        }
        let location = match recorded_location {
            Some(_) if io.has_catalog() => {
                bail!(InvalidArgument, "recordedLocation does not apply to a catalog's table; give its location")
            }
            Some(given) => location::declared(given)?,
            None => location::for_other_engines(root),
        };
        let mut edit = Edit::new(&Rc::new(Metadata {
            format_version,
            uuid: io.uuid(),
            location,
            last_partition_id: FIRST_PARTITION_ID - 1,
            ..Metadata::default()
        }));
        evolve::apply(io, &mut edit, None, definition)?;
        let mut metadata = edit.metadata;
        let (start, is_first) = if io.has_catalog() {
            metadata.properties.insert(FORMAT_VERSION.to_owned(), metadata.format_version.to_string());
            let request = json!({
                "schema": json::parse(metadata.schema_text(metadata.schema_id)?)?,
                "partition-spec": metadata.specs.first(),
                "write-order": metadata.sort_orders.first(),
                "properties": metadata.properties,
            });
            let (made, is_staged) = catalog::create(io, request).await?;
            (View::new(made.clone(), &path::normalize(&made.location), &At::Newest)?, is_staged)
        } else {
            metadata.properties.insert(COMMITS_BY_PATH.to_owned(), "true".to_owned());
            if recorded_location.is_some_and(|given| !location::spells_root(given, root)) {
                metadata.properties.insert(KEEP_LOCATION.to_owned(), "true".to_owned());
            }
            (View::new(Rc::new(metadata), root, &At::Newest)?, true)
        };
        IcebergTransaction::new(io, Rc::new(start), Intent { definition: None, ..intent.clone() }, is_first)
    }

    pub async fn begin(io: &Io, start: Rc<View>, intent: &Intent) -> Result<IcebergTransaction> {
        if start.branch.is_none() {
            bail!(InvalidArgument, "a table at a point in its history is read-only");
        }
        if matches!(intent.operation, Operation::Clone(_)) {
            bail!(Unsupported, "Iceberg has no shallow clone; use a branch");
        }
        if intent.app_version.is_some() && start.branch_name() != MAIN {
            return Err(not_on_a_branch("a txn"));
        }
        if !io.has_catalog() {
            require_path_commits(io, &start.metadata).await?;
            ownership::require_not_exported(io, &start).await?;
        }
        let mut transaction = IcebergTransaction::new(io, start, intent.clone(), false)?;
        if matches!(intent.operation, Operation::Compact) {
            let start = &transaction.start;
            let recipe = Recipe { tidy: true, ..Recipe::default() };
            let manifests = start.manifests(io, start.commit.as_ref()).await?;
            let has_moved = !io.has_catalog() && location::after_move(&start.paths, &start.metadata).is_some();
            transaction.has_own_changes =
                has_moved || !Rework::choose(io, start, &manifests, &recipe).await?.manifests.is_empty();
        }
        Ok(transaction)
    }

    fn new(io: &Io, start: Rc<View>, intent: Intent, is_first: bool) -> Result<IcebergTransaction> {
        let mut edit = Edit::new(&start.metadata);
        redefine(io, &mut edit, &start, &intent)?;
        let target = start.moved_to(Rc::new(edit.metadata))?;
        if target.metadata.format_version < 2 {
            bail!(
                Unsupported,
                "Iceberg format version 1 cannot be written; upgrade it by setting the property {FORMAT_VERSION} to 2"
            );
        }
        if target.metadata.property("encryption.key-id").is_some() {
            bail!(Unsupported, "Iceberg's table encryption is not supported");
        }
        if intent.definition.is_some() {
            java_rules::check_columns(&start, &target)?;
        }
        if matches!(intent.operation, Operation::Alter) {
            java_rules::check_alter(&start, &target, io.has_catalog())?;
        }
        if writes_rows(&intent.operation) {
            data_files::require_writable_spec(&target)?;
        }
        let layout =
            Rc::new(data_files::layout(&target, matches!(intent.operation, Operation::Create | Operation::Append))?);
        Ok(IcebergTransaction {
            naming: Rc::new(Naming::new(io, &target, layout.clone())?),
            snapshot_id: (io.random() >> 1).max(1) as i64,
            has_own_changes: false,
            attempt: None,
            stored: Vec::new(),
            outdated: Vec::new(),
            intent,
            start,
            is_first,
            layout,
        })
    }

    /// Stores the files that a commit on `base` needs, and builds the commit, if it changes anything.
    async fn prepare_attempt(&mut self, io: &Io, base: &View, changes: &ChangeSet) -> Result<Option<Attempt>> {
        let mut edit = match self.is_first {
            true => Edit::from_nothing(&base.metadata)?,
            false => Edit::new(&base.metadata),
        };
        redefine(io, &mut edit, &self.start, &self.intent)?;
        if let Some(definition) = &self.intent.definition {
            java_rules::check_dropped_columns(io, base, &definition.schema).await?;
        }
        if !io.has_catalog() {
            location::follow_move(&mut edit, &base.paths);
        }
        if !changes.marks.is_empty() && base.branch_name() != MAIN {
            return Err(not_on_a_branch("an upsert that deletes by orderBy"));
        }
        let versions = self.intent.app_version.iter().chain(&changes.marks);
        let versions = versions.map(|(app_id, version)| (app_property(app_id), version.to_string()));
        edit.set_properties(versions.collect());
        let (added, removed) = (&changes.written[..], &changes.removed[..]);
        let operation = match self.intent.operation {
            Operation::Compact => "replace",
            Operation::Overwrite => "overwrite",
            _ if removed.is_empty() => "append",
            _ if added.is_empty() => "delete",
            _ => "overwrite",
        };
        let rows = Recipe { id: self.snapshot_id, operation, added, removed, ..Recipe::default() };
        let branch = base.branch_name();
        match self.intent.operation.clone() {
            Operation::Create | Operation::Alter if added.is_empty() => {}
            Operation::Compact => {
                self.add_snapshot(io, base, &mut edit, branch, &Recipe { tidy: true, ..rows }).await?
            }
            Operation::Restore(earlier) => {
                let Some(version) = &earlier.info().version else {
                    bail!(InvalidArgument, "there is no version to restore at that point");
                };
                let restored = base.version(version)?;
                edit.require_snapshot(branch, restored.id);
                let restored = Some(restored.clone());
                let recipe = Recipe { id: self.snapshot_id, operation: "overwrite", restored, ..Recipe::default() };
                self.add_snapshot(io, base, &mut edit, branch, &recipe).await?;
            }
            Operation::Expire { expiry, fence } => self.expire(io, base, &mut edit, expiry, fence).await?,
            operation @ (Operation::CreateRef { .. } | Operation::DropRef { .. } | Operation::FastForward { .. }) => {
                edit_ref(base, &mut edit, &operation, io.now_ms())?;
            }
            _ => self.add_snapshot(io, base, &mut edit, branch, &rows).await?,
        }
        let commit = edit.metadata.commit(self.snapshot_id.into()).map(|commit| commit.id);
        (!edit.updates.is_empty()).then(|| Attempt::new(io, &base.paths.root, edit, commit, self.is_first)).transpose()
    }

    async fn add_snapshot(
        &mut self,
        io: &Io,
        base: &View,
        edit: &mut Edit,
        branch: &str,
        recipe: &Recipe<'_>,
    ) -> Result<()> {
        let view = View::new(Rc::new(edit.metadata.clone()), &base.paths.root, &At::Branch(branch.to_owned()))?;
        edit.add_commit(branch, &produce(io, &view, recipe, &mut self.stored).await?)
    }

    async fn expire(&mut self, io: &Io, base: &View, edit: &mut Edit, expiry: Expiry, fence: bool) -> Result<()> {
        let survey = base.survey();
        let expired = expiry::expired(base, io, expiry, &survey.times).await?;
        if let Some(created_ms) = survey.created_ms.filter(|ms| base.metadata.amount(CREATED) != Some(*ms)) {
            edit.set_properties(Properties::from([(CREATED.to_owned(), created_ms.to_string())]));
        }
        let same_rows = |id| Recipe { id, operation: "replace", ..Recipe::default() };
        let is_replaced = !expired.tainted.is_empty();
        if is_replaced {
            let recipe = Recipe { rewritten: expired.tainted, ..same_rows(self.snapshot_id) };
            self.add_snapshot(io, base, edit, base.branch_name(), &recipe).await?;
        }
        if fence {
            edit.set_properties(Properties::from([(VACUUM_FENCE.to_owned(), io.uuid())]));
            // A catalog can require the head of a branch, but not a property.
            if io.has_catalog() && !(is_replaced && base.branch_name() == MAIN) {
                let id = if is_replaced { self.snapshot_id ^ 1 << 8 } else { self.snapshot_id };
                self.add_snapshot(io, base, edit, MAIN, &same_rows(id)).await?;
            }
        }
        expired.refs.iter().for_each(|name| edit.remove_ref(name));
        // Summaries by partition hold values, and earlier metadata files hold those summaries.
        let holds_values = |id: &SnapshotId| {
            base.metadata
                .commit(*id)
                .is_some_and(|commit| commit.summary().keys().any(|key| key.starts_with("partitions.")))
        };
        if expiry.forced && expired.commits.iter().any(holds_values) {
            edit.metadata.metadata_log.clear();
        }
        edit.remove_commits(&expired.commits);
        Ok(())
    }

    fn outcome(&self, metadata: Rc<Metadata>) -> Outcome {
        let expired_to =
            if let Operation::Expire { expiry, .. } = self.intent.operation { Some(expiry.cutoff_ms) } else { None };
        match self.start.moved_to(metadata) {
            Ok(mut view) => {
                view.expired_to = expired_to;
                Outcome::Won(Rc::new(view))
            }
            Err(error) => Outcome::Unknown(error),
        }
    }
}

fn writes_rows(operation: &Operation) -> bool {
    use Operation::*;
    matches!(operation, Create | Append | Overwrite | Delete | Update | Upsert | Compact)
}

/// The versions are table properties, which all branches share. Other engines fast-forward, drop and expire branches
/// without a trace, so no record could tell later whether `main` has a branch's write.
fn not_on_a_branch(what: &str) -> Error {
    err!(
        Unsupported,
        "{what} is not supported on a branch, as Iceberg keeps its record for the whole table. Write to {MAIN}"
    )
}

/// A commit by path beside a catalog's would fork the table's history.
async fn require_path_commits(io: &Io, metadata: &Metadata) -> Result<()> {
    let is_versioned = names::version_of(&metadata.path).is_some();
    if is_versioned && (metadata.flag(COMMITS_BY_PATH, false) || hint::exists(io, path::parent(&metadata.path)).await?)
    {
        return Ok(());
    }
    let sign =
        if is_versioned { "there is no version-hint.text beside it" } else { "it is not named vN.metadata.json" };
    bail!(
        Unsupported,
        "a catalog seems to own {}, as {sign}. Open the table with openCatalog to write to it",
        metadata.path
    )
}

fn redefine(io: &Io, edit: &mut Edit, start: &View, intent: &Intent) -> Result<()> {
    intent.definition.iter().try_for_each(|new| evolve::apply(io, edit, Some(&start.info.definition), new))
}

#[async_trait(?Send)]
impl Transaction for IcebergTransaction {
    fn layout(&self) -> Rc<Layout> {
        self.layout.clone()
    }

    fn naming(&self) -> Rc<dyn FileNaming> {
        self.naming.clone()
    }

    fn has_own_changes(&self) -> bool {
        self.has_own_changes
    }

    /// Brings the manifest list, and the manifests that are due to be merged, into the cache.
    async fn prepare(&self, io: &Io) -> Result<()> {
        if matches!(self.intent.operation, Operation::Append) {
            let manifests = self.start.manifests(io, self.start.commit.as_ref()).await;
            // The handle's version may have expired. `publish` reports any fault of the newest.
            let Ok(manifests) = manifests else { return Ok(()) };
            let mut entries =
                EntryReader::new(&self.start, io, super::merge::by_tiers(&self.start, &manifests), Some(Vec::new()));
            while let Ok(Some(_)) = entries.next().await {}
        }
        Ok(())
    }

    async fn publish(&mut self, io: &Io, base: Option<&Rc<dyn Snapshot>>, changes: &ChangeSet) -> Result<Outcome> {
        let mut attempt = match self.attempt.take().filter(|attempt| attempt.in_doubt) {
            Some(attempt) => attempt,
            None => {
                self.outdated.append(&mut self.stored);
                let base = base.map_or(Ok(self.start.clone()), |base| base.downcast::<View>())?;
                let Some(attempt) = self.prepare_attempt(io, &base, changes).await? else {
                    return Ok(Outcome::Won(base));
                };
                attempt
            }
        };
        let sent = attempt.send(io).await;
        let outcome = sent.map(|sent| match sent {
            Sent::Applied(metadata) => self.outcome(metadata),
            Sent::Refused => Outcome::Lost,
            Sent::Unknown(error) => Outcome::Unknown(error),
        });
        attempt.in_doubt |= matches!(outcome, Ok(Outcome::Unknown(_)));
        self.attempt = Some(attempt);
        outcome
    }

    async fn landed(&mut self, io: &Io, newest: Option<&Rc<dyn Snapshot>>) -> Result<Landed> {
        let Some(attempt) = &mut self.attempt else { return Ok(Landed::No) };
        let newest = newest.map(|newest| newest.downcast::<View>()).transpose()?;
        Ok(match attempt.has_landed(io, newest.as_ref().map(|view| &*view.metadata)).await? {
            Some(true) => Landed::Yes(
                attempt.commit().map(|id| id.to_string()).or(newest.and_then(|view| view.info.version.clone())),
            ),
            Some(false) => {
                attempt.in_doubt = false;
                Landed::No
            }
            None => Landed::Undecided,
        })
    }

    async fn finish(&mut self, io: &Io, newest: &Rc<dyn Snapshot>) {
        let (Some(attempt), Ok(newest)) = (&self.attempt, newest.downcast::<View>()) else { return };
        futures::join!(attempt.tidy_up(io, &newest.paths, &newest.metadata), discard(io, &self.outdated));
    }

    async fn abort(&mut self, io: &Io) {
        self.outdated.append(&mut self.stored);
        discard(io, &self.outdated).await;
    }
}

/// A file that stays behind is an orphan for a later vacuum.
async fn discard(io: &Io, files: &[String]) {
    join_all(files.iter().map(|file| io.delete(file))).await;
}
