//! An instant that writes files or changes the table's definition.

use std::cell::Cell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use bytes::Bytes;
use futures::try_join;
use serde_json::{Value as Json, json};

use super::avro_schema::to_internal;
use super::claim::Claim;
use super::define::Shape;
use super::naming::{self, Files, check_unplanned, files_of};
use super::records::{self, Stat};
use super::table_files::{delete_all, mark_partitions, properties_file, replace_properties};
use super::transaction::Completion;
use crate::error::{Code, Error, Result};
use crate::format::hudi::config::{self, Config};
use crate::format::hudi::evolution::{self, HISTORY_FOLDER, HISTORY_SUFFIX};
use crate::format::hudi::file_group::{FileName, Groups};
use crate::format::hudi::instant::{Action, Instant};
use crate::format::hudi::inventory::{self, Inventory};
use crate::format::hudi::keys::RecordKeys;
use crate::format::hudi::metadata::{APP_VERSION, INTERNAL_SCHEMA, INVENTORY, PARENT, SCHEMA};
use crate::format::hudi::snapshot::HudiSnapshot;
use crate::format::hudi::timeline::Timeline;
use crate::format::hudi::{history, identity};
use crate::format::{ChangeSet, Intent, Operation, Properties};
use crate::io::{Io, path};
use crate::write::{FileRole, Layout, WrittenFile};
use crate::{bail, err};

pub struct Commit {
    pub files: Rc<Files>,
    pub layout: Rc<Layout>,
    operation: &'static str,
    app_version: Option<(String, i64)>,
    redefines: bool,
    /// Files besides the instant's that an abort removes.
    litter: Vec<String>,
    /// The properties that an abort puts back, and those that took their place.
    replaced_config: Option<(Rc<Config>, Properties)>,
}

impl Commit {
    pub async fn begin(
        io: &Io,
        shape: Shape,
        keys: Option<RecordKeys>,
        intent: &Intent,
        base: Option<&HudiSnapshot>,
    ) -> Result<Commit> {
        let (action, operation) = match intent.operation {
            Operation::Overwrite | Operation::Restore(_) => (Action::Replace, "INSERT_OVERWRITE"),
            Operation::Compact => (Action::Replace, "CLUSTER"),
            Operation::Delete => (Action::Commit, "DELETE"),
            Operation::Update | Operation::Upsert => (Action::Commit, "UPSERT"),
            Operation::Alter => (Action::Commit, "ALTER_SCHEMA"),
            _ => (Action::Commit, "INSERT"),
        };
        let layout = Rc::new(naming::layout(&shape, keys.as_ref(), &intent.operation)?);
        let mut planned = Groups::default();
        if let Some(base) = base {
            let planning = Groups::replaced_by(io, &base.version.timeline.others);
            (planned, ()) = try_join!(planning, super::check_recent_files(io, base, keys.is_some()))?;
        }
        let latest = base.map_or("", |base| base.version.timeline.latest_time());
        let plan = if action == Action::Replace { records::replace_request(io)? } else { Bytes::new() };
        let claim = Claim::take(io, &shape.config, action, plan, latest).await?;
        Ok(Commit {
            files: Rc::new(Files { io: io.clone(), shape, claim, keys, planned, count: Cell::new(0) }),
            layout,
            operation,
            app_version: intent.app_version.clone(),
            redefines: intent.definition.is_some(),
            litter: Vec::new(),
            replaced_config: None,
        })
    }

    /// Before the lock is taken.
    pub async fn mark_partitions(&self, io: &Io, changes: &ChangeSet) -> Result<()> {
        let Files { shape, claim, .. } = &*self.files;
        let new = changes.written.iter().filter(|file| !matches!(file.role, FileRole::Successor(_)));
        let folders = new.filter_map(|file| path::relative(&shape.config.root, path::parent(&file.path))).collect();
        try_join!(mark_partitions(io, &shape.config, &claim.time, folders), claim.announce(io)).map(drop)
    }

    /// Under the lock: whether the commit may follow those of `timeline`.
    pub async fn check(&self, io: &Io, timeline: &Timeline, changes: &ChangeSet) -> Result<()> {
        let claim = &self.files.claim;
        let (planned, cleaned, ()) = try_join!(
            Groups::replaced_by(io, &timeline.others),
            timeline.clean_targets(io, &claim.time),
            claim.check_alive(io, timeline)
        )?;
        // The timeline would start at this commit, and lack the instants after it that the vacuum is deleting.
        if cleaned.iter().any(|oldest| *oldest > claim.time) {
            bail!(Conflict, "a vacuum has expired versions that began after this write");
        }
        for slice in &changes.removed {
            // Another run may go round a plan that this one did not know of.
            check_unplanned(&self.files.planned, files_of(slice)?).map_err(Error::lasting)?;
            check_unplanned(&planned, files_of(slice)?)?;
        }
        // Layout 1 orders commits by the time they began, and so does the choice of the newest schema.
        let must_be_last = self.redefines || !timeline.config.has_completion_times();
        if claim.time < timeline.start || (must_be_last && timeline.commits.iter().any(|other| other.time > claim.time))
        {
            bail!(Conflict, "another writer committed at a later instant");
        }
        Ok(())
    }

    /// Under the lock. `config` has the properties as they are stored.
    pub async fn complete(
        &mut self,
        io: &Io,
        base: &HudiSnapshot,
        timeline: &Timeline,
        instant: Instant,
        mut config: Rc<Config>,
        changes: &ChangeSet,
    ) -> Result<Completion> {
        let (mut extra, inventory) = try_join!(history::marks(io, &base.version), Inventory::load(io, base))?;
        let parent = base.version.commits().last().map_or("", |parent| parent.file.name());
        extra.insert(PARENT.into(), parent.into());
        // In layout 1 a pending replace commit will complete before this one, and take groups from its tally.
        let is_rival = |write: &Instant| write.action == Action::Replace && write.time < instant.time;
        if config.has_completion_times() || !timeline.pending_writes().any(is_rival) {
            extra.insert(INVENTORY.into(), self.inventory_after(inventory, changes)?);
        }
        let times = instant.file.name().split('.').next().unwrap_or_default();
        extra.extend(self.store_schemas(io, base, times).await?.map(|schema| (INTERNAL_SCHEMA.into(), schema)));
        let puts = vec![(instant.file.path.clone(), self.body(io, extra, changes)?)];

        if self.redefines {
            let mut properties = config.properties.clone();
            properties.retain(|key, _| config::is_structural(key));
            let declared = self.files.shape.config.properties.clone();
            properties.extend(declared.into_iter().filter(|(key, _)| !config::is_structural(key)));
            if properties != config.properties {
                self.replaced_config = Some((config.clone(), properties.clone()));
                config = replace_properties(io, &config, &properties).await?;
            }
        }
        Ok(Completion { config, instant, puts })
    }

    /// Under the lock, for the commit that makes the table.
    pub fn complete_first(&mut self, io: &Io, timeline: &Timeline, changes: &ChangeSet) -> Result<Completion> {
        let Files { shape, claim, .. } = &*self.files;
        let instant = claim.completed(io, timeline.latest_time());
        let mut extra = Properties::new();
        extra.insert(PARENT.into(), String::new());
        extra.insert(INVENTORY.into(), self.inventory_after(Some(Inventory::default()), changes)?);

        let mut properties = shape.config.properties.clone();
        properties.insert(config::TABLE_ID.into(), identity::new_id(io, &claim.time));
        let stored = properties_file(&properties);
        let config = Config::parse(&shape.config.root, &stored, &shape.config.options)?;
        // Without its properties there is no table, so they make the first commit visible.
        let puts = vec![
            (instant.file.path.clone(), self.body(io, extra, changes)?),
            (config::properties_path(&config.root), stored),
        ];
        self.litter.push(instant.file.path.clone());
        Ok(Completion { config, instant, puts })
    }

    fn body(&self, io: &Io, mut extra: Properties, changes: &ChangeSet) -> Result<Bytes> {
        let shape = &self.files.shape;
        extra.insert(SCHEMA.into(), shape.avro.clone());
        for (app_id, version) in self.app_version.iter().chain(&changes.marks) {
            extra.insert(format!("{APP_VERSION}{app_id}"), version.to_string());
        }
        let stats = changes.written.iter().map(|file| stat(&shape.config.root, file)).collect::<Result<Vec<_>>>()?;
        records::commit(io, &shape.config, self.operation, &extra, &stats, self.dropped(&stats, changes)?)
    }

    fn inventory_after(&self, before: Option<Inventory>, changes: &ChangeSet) -> Result<String> {
        let Some(mut inventory) = before else { return Ok(inventory::TOO_LARGE.to_owned()) };
        let Files { shape, claim, .. } = &*self.files;
        for slice in &changes.removed {
            inventory.remove(files_of(slice)?);
        }
        for file in &changes.written {
            inventory.add(stat(&shape.config.root, file)?.folder, &claim.time);
        }
        Ok(inventory.to_text())
    }

    /// For a replace commit, the groups that have no successor.
    fn dropped<'a>(&self, stats: &[Stat], changes: &'a ChangeSet) -> Result<Option<BTreeMap<&'a str, Vec<&'a str>>>> {
        let succeeded: HashSet<(&str, &str)> = stats.iter().map(|stat| (stat.folder, stat.group)).collect();
        let mut dropped: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for slice in &changes.removed {
            let files = files_of(slice)?;
            if !succeeded.contains(&(&files.folder, &files.group)) {
                dropped.entry(&files.folder).or_default().push(&files.group);
            }
        }
        match self.files.claim.action {
            Action::Replace => Ok(Some(dropped)),
            _ if dropped.is_empty() => Ok(None),
            _ => Err(err!(Unsupported, "only an overwrite can drop a whole file group of a Hudi table")),
        }
    }

    /// Gives the commit's internal schema, if the table has those. Spark looks for their history
    /// beside a commit of the active timeline, so each commit stores it anew.
    async fn store_schemas(&mut self, io: &Io, base: &HudiSnapshot, times: &str) -> Result<Option<String>> {
        let Files { shape, claim, .. } = &*self.files;
        let version = claim.time.parse().unwrap_or(0);
        let evolved = shape.evolved.map(|last_id| to_internal(&shape.schema.fields, version, last_id));
        let earlier = match (&base.schema.internal, shape.evolved) {
            (Some(_), _) => evolution::history(io, &base.version).await?,
            (None, Some(last_id)) => Rc::new(vec![to_internal(&base.schema.model.fields, 0, last_id)]),
            (None, None) => return Ok(None),
        };
        let schemas: Vec<&Json> = evolved.iter().chain(&*earlier).collect();
        let file = shape.config.meta_path(&format!("{HISTORY_FOLDER}/{times}{HISTORY_SUFFIX}"));
        self.litter.push(file.clone());
        io.put(&file, json!({ "schemas": schemas }).to_string().into()).await?;
        Ok(evolved.as_ref().or(base.schema.internal.as_deref()).map(Json::to_string))
    }

    /// Undoes what `complete` stored. If the lock has run out, the properties may be another writer's by now.
    pub async fn undo(&mut self, io: &Io) -> Result<()> {
        if let Some((earlier, ours)) = self.replaced_config.take() {
            let ours = Config::parse(&earlier.root, &properties_file(&ours), &earlier.options)?;
            match replace_properties(io, &ours, &earlier.properties).await {
                Err(error) if error.code() != Code::Conflict => return Err(error),
                _ => {}
            }
        }
        delete_all(io, std::mem::take(&mut self.litter)).await
    }
}

fn stat<'a>(root: &str, file: &'a WrittenFile) -> Result<Stat<'a>> {
    let named = path::relative(root, &file.path).zip(FileName::parse(path::name(&file.path)));
    let (below, name) = named.ok_or_else(|| err!(InvalidArgument, "{} is not a file of this table", file.path))?;
    let mut stat = Stat {
        folder: path::parent(below),
        group: name.group,
        path: below,
        previous: None,
        size: file.size,
        rows: file.rows,
        deleted: 0,
        updated: 0,
        inserted: file.rows,
    };
    if let FileRole::Successor(slice) = &file.role {
        let kept = file.rows.saturating_sub(file.rows_inserted);
        stat.previous = Some(&files_of(slice)?.time);
        stat.deleted = slice.live_rows().unwrap_or(0).saturating_sub(kept);
        (stat.updated, stat.inserted) = (file.rows_updated, file.rows_inserted);
    }
    Ok(stat)
}
