//! One version of a Hudi table, and the way to its other versions.

use std::cell::RefCell;
use std::rc::Rc;

use async_trait::async_trait;
use futures::stream::LocalBoxStream;
use futures::try_join;

use super::archive::Reach;
use super::config::{self, Config};
use super::identity::Identity;
use super::instant::{self, Instant};
use super::listing::Lister;
use super::metadata::{self, Metadata};
use super::partition::Partitioning;
use super::schema::{self, TableSchema};
use super::timeline::{Timeline, Version};
use super::{changes, history, keys, plan};
use crate::error::{Code, Result};
use crate::expr::Predicate;
use crate::format::*;
use crate::io::Io;
use crate::model::Slice;
use crate::{bail, err};

const DEFAULT_FILE_SIZE: u64 = 120 << 20;
const DEFAULT_RETENTION_HOURS: u64 = 7 * 24;

pub struct HudiSnapshot {
    info: SnapshotInfo,
    pin: String,
    pub version: Version,
    pub schema: TableSchema,
    pub partitioning: Rc<Partitioning>,
    /// The oldest version that `history` last gave, and the one that it was committed on.
    oldest_link: RefCell<Option<(String, String)>>,
}

impl HudiSnapshot {
    /// On a timeline that was just listed.
    /// `known` is the table that it must belong to.
    pub async fn open(io: &Io, timeline: Timeline, at: &At, known: Option<&Identity>) -> Result<Rc<HudiSnapshot>> {
        let check_identity = async |timeline: &Rc<Timeline>| match known {
            Some(known) => known.check(io, timeline).await,
            None => Ok(()),
        };
        let timeline = Rc::new(timeline);
        check_identity(&timeline).await?;
        let (whole, snapshot) = futures::join!(timeline.check_whole(io), HudiSnapshot::find(io, timeline.clone(), at));
        match whole {
            // A listing is not atomic: it may have passed a commit's place just before that landed.
            Err(error) if matches!(error.code(), Code::Corrupt | Code::NotFound) => {
                let timeline = Rc::new(timeline.reload(io).await?);
                check_identity(&timeline).await?;
                timeline.check_whole(io).await?;
                HudiSnapshot::find(io, timeline, at).await
            }
            whole => whole.and(snapshot),
        }
    }

    pub async fn find(io: &Io, timeline: Rc<Timeline>, at: &At) -> Result<Rc<HudiSnapshot>> {
        let newest = Version::newest(timeline);
        let version = match at {
            At::Newest => newest,
            At::Version(time) => by_time(io, newest, time).await?,
            At::Pinned(pin) => match Identity::from_pin(pin).time.as_str() {
                "" => newest.after(0),
                time => by_time(io, newest, time).await?,
            },
            At::Timestamp(ms) => history::version_at(io, newest, *ms).await?,
            At::Ref(name) => {
                let time = find_savepoint(io, &newest.timeline, name).await?.time.clone();
                by_time(io, newest, &time).await?
            }
            At::Branch(_) => bail!(Unsupported, "Hudi tables have no branches"),
        };
        let is_old = version.count < version.timeline.commits.len();
        let retained = async { if is_old { version.check_retained(io, &version.timeline).await } else { Ok(()) } };
        let ((), schema) = try_join!(retained, TableSchema::load(io, &version))?;
        let pin = if let At::Pinned(pin) = at { pin.clone() } else { pin(&version) };
        Ok(Rc::new(HudiSnapshot::new(version, schema, pin)))
    }

    fn new(version: Version, schema: TableSchema, pin: String) -> HudiSnapshot {
        let config = version.config();
        let partitioning = Rc::new(Partitioning::new(config, &schema.model));
        let ids = |names: Vec<&str>| -> Option<Vec<i32>> {
            names.into_iter().map(|name| Some(schema::find(&schema.model, name)?.id)).collect()
        };
        let ordering = config.ordering_fields().ok().and_then(ids).filter(|ids| ids.len() == 1);
        let number = |key| config.get(key).and_then(|number| number.parse::<u64>().ok());
        let hours = number("hoodie.clean.hours.retained").or(number("hoodie.cleaner.hours.retained"));
        let mut properties = config.properties.clone();
        properties.remove(config::TABLE_ID);
        let definition = Definition {
            schema: schema.model.clone(),
            spec: partitioning.spec.clone(),
            sort: Vec::new(),
            primary_key: ids(config.list(config::KEY_FIELDS)).unwrap_or_default(),
            order_by: ordering.map(|ids| ids[0]),
            properties,
        };
        let mut write_rules = config.structure();
        for field in &schema.model.fields {
            write_rules.push_str(&format!("{}: {} {}\n", field.name, field.ty, field.nullable));
        }
        write_rules.extend(schema.internal.as_ref().map(|internal| internal["version_id"].to_string()));
        let info = SnapshotInfo {
            root: config.root.clone(),
            version: version.time().map(str::to_owned),
            definition,
            write_rules,
            target_file_size: target_file_size(config),
            retention_ms: hours.unwrap_or(DEFAULT_RETENTION_HOURS).min(1 << 32) as i64 * 3_600_000,
            mirrored: false,
            keys: keys::key_rules(config, &schema.model),
        };
        HudiSnapshot { info, pin, version, schema, partitioning, oldest_link: RefCell::default() }
    }

    pub fn config(&self) -> &Rc<Config> {
        self.version.config()
    }

    pub fn lister(&self, io: &Io, predicate: Rc<Predicate>) -> Rc<Lister> {
        Lister::new(io, self.version.clone(), self.partitioning.clone(), predicate)
    }

    /// Whether nothing that a snapshot shows differs on this timeline.
    pub fn is_newest_on(&self, timeline: &Rc<Timeline>) -> bool {
        pin(&self.version) == pin(&Version::newest(timeline.clone()))
    }
}

pub fn target_file_size(config: &Config) -> u64 {
    let size = config.get("hoodie.parquet.max.file.size").and_then(|size| size.parse().ok());
    size.filter(|size| *size > 0).unwrap_or(DEFAULT_FILE_SIZE)
}

fn pin(version: &Version) -> String {
    let timeline = &version.timeline;
    let mut digest = crc32fast::Hasher::new_with_initial(timeline.digest);
    let services = timeline.others.iter().filter(|instant| instant.completed.is_some());
    services.for_each(|instant| digest.update(instant.file.name().as_bytes()));
    timeline.config.properties.iter().for_each(|(key, value)| digest.update(format!("{key}={value}\n").as_bytes()));
    format!("{:08x}@{}", digest.finalize(), Identity::of(version))
}

async fn by_time(io: &Io, mut newest: Version, time: &str) -> Result<Version> {
    if newest.timeline.place(time).is_none() && instant::is_time(time) {
        newest = newest.with_archive(io, Reach::since(time)).await?;
    }
    let place = newest.timeline.place(time).ok_or_else(|| newest.timeline.lacks(time))?;
    Ok(newest.after(place + 1))
}

/// Each savepoint with its name: the one that we gave it, or else its commit's time.
pub async fn named_savepoints<'a>(io: &Io, timeline: &'a Timeline) -> Result<Vec<(String, &'a Instant)>> {
    let savepoints = timeline.savepoints();
    let bodies = metadata::read_all(io, &savepoints).await?;
    let name = |savepoint: &Instant, body: &Metadata| body.name.clone().unwrap_or_else(|| savepoint.time.clone());
    Ok(savepoints.into_iter().zip(bodies).map(|(savepoint, body)| (name(savepoint, &body), savepoint)).collect())
}

pub async fn find_savepoint<'a>(io: &Io, timeline: &'a Timeline, name: &str) -> Result<&'a Instant> {
    let savepoints = named_savepoints(io, timeline).await?;
    let named = savepoints.iter().find(|(known, _)| known == name);
    let found = named.or(savepoints.iter().find(|(_, savepoint)| savepoint.time == name));
    found.map(|(_, savepoint)| *savepoint).ok_or_else(|| err!(NotFound, "the table has no savepoint \"{name}\""))
}

#[async_trait(?Send)]
impl Snapshot for HudiSnapshot {
    fn info(&self) -> &SnapshotInfo {
        &self.info
    }

    fn pin(&self) -> String {
        self.pin.clone()
    }

    fn memory_size(&self) -> usize {
        let size = |instant: &Instant| 256 + instant.archived.as_ref().map_or(0, |body| body.memory_size());
        self.version.timeline.instants().map(size).sum::<usize>() + 10 * self.schema.avro.len() + 4096
    }

    async fn refresh(self: Rc<Self>, io: &Io) -> Result<Rc<dyn Snapshot>> {
        self.at(io, &At::Newest).await
    }

    async fn at(self: Rc<Self>, io: &Io, at: &At) -> Result<Rc<dyn Snapshot>> {
        // Even a version that this snapshot knows may have been cleaned since.
        let timeline = self.version.timeline.reload(io).await?;
        Ok(HudiSnapshot::open(io, timeline, at, Some(&Identity::of(&self.version))).await?)
    }

    async fn history(&self, io: &Io, limit: usize) -> Result<Vec<HistoryEntry>> {
        let history::History { entries, parent } = history::history(io, &self.version, limit).await?;
        self.oldest_link.replace(entries.last().map(|oldest| oldest.version.clone()).zip(parent));
        Ok(entries)
    }

    fn predecessor(&self, version: &str) -> Option<String> {
        self.oldest_link.borrow().clone().filter(|(oldest, _)| oldest == version).map(|(_, parent)| parent)
    }

    fn plan(self: Rc<Self>, io: Io, selection: Selection) -> LocalBoxStream<'static, Result<Slice>> {
        plan::plan(self, io, selection)
    }

    fn commits(
        self: Rc<Self>,
        io: Io,
        from: String,
        to: Option<String>,
    ) -> LocalBoxStream<'static, Result<CommitFiles>> {
        changes::commits(self, io, from, to)
    }

    async fn refs(&self, io: &Io) -> Result<Vec<RefInfo>> {
        let savepoints = named_savepoints(io, &self.version.timeline).await?.into_iter();
        Ok(savepoints
            .map(|(name, saved)| RefInfo { name, kind: RefKind::Savepoint, version: saved.time.clone() })
            .collect())
    }

    async fn app_version(&self, io: &Io, app_id: &str) -> Result<Option<i64>> {
        history::app_version(io, &self.version, app_id).await
    }
}
