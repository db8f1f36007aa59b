//! The loaded state of one version: its timeline, schema and partitioning.

use std::cell::RefCell;
use std::rc::Rc;

use futures::{join, try_join};

use super::archive::ArchiveRange;
use super::config::{self, TableConfig};
use super::identity::Identity;
use super::listing::{PartitionLister, Wanted};
use super::partition::Partitioning;
use super::savepoints::find_savepoint;
use super::schema::{self, TableSchema};
use super::timeline::Timeline;
use super::version::Version;
use super::{history, instant, keys, retention, tail};
use crate::bail;
use crate::error::{Code, Result};
use crate::expr::Predicate;
use crate::format::{At, Definition, SnapshotInfo};
use crate::io::Io;

const DEFAULT_FILE_SIZE: u64 = 120 << 20;
const DEFAULT_RETENTION_HOURS: u64 = 7 * 24;

/// One version of a table. Its files are not part of it: each plan lists them.
pub struct HudiSnapshot {
    pub info: SnapshotInfo,
    /// A digest of the timeline and the properties, `@`, and the table's [`Identity`].
    pub pin: String,
    pub version: Version,
    pub schema: TableSchema,
    pub partitioning: Rc<Partitioning>,
    /// The oldest version that `history` last gave, and the one that it was committed on.
    pub oldest_link: RefCell<Option<(String, String)>>,
}

impl HudiSnapshot {
    /// Loads a version from a timeline that was just listed. With `known`, it must be that very table.
    pub async fn open(io: &Io, timeline: Rc<Timeline>, at: &At, known: Option<&Identity>) -> Result<Rc<HudiSnapshot>> {
        let check_identity = async |timeline: &Rc<Timeline>| match known {
            Some(known) => known.check(io, timeline).await,
            None => Ok(()),
        };
        check_identity(&timeline).await?;

        let (checked, snapshot) =
            join!(timeline.check_no_lost_commit(io), HudiSnapshot::find(io, timeline.clone(), at));
        match checked {
            Ok(()) => snapshot,
            // A listing is not atomic: it may have passed a commit's place just before that landed.
            Err(error) if matches!(error.code(), Code::Corrupt | Code::NotFound) => {
                let timeline = tail::reload(io, &timeline).await?;
                check_identity(&timeline).await?;
                timeline.check_no_lost_commit(io).await?;
                HudiSnapshot::find(io, timeline, at).await
            }
            Err(error) => Err(error),
        }
    }

    /// Loads a version from a timeline that needs no more checks.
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
        // No clean can have passed the newest version.
        let is_old = version.count < version.timeline.commits.len();
        let retained =
            async { if is_old { retention::check_retained(io, &version, &version.timeline).await } else { Ok(()) } };
        let ((), schema) = try_join!(retained, TableSchema::load(io, &version))?;
        let pin = if let At::Pinned(pin) = at { pin.clone() } else { pin(&version) };
        Ok(Rc::new(HudiSnapshot::new(version, schema, pin)))
    }

    fn new(version: Version, schema: TableSchema, pin: String) -> HudiSnapshot {
        let config = version.config();
        let partitioning = Rc::new(Partitioning::new(config, &schema.model));
        let info = SnapshotInfo {
            root: config.root.clone(),
            version: version.time().map(str::to_owned),
            definition: definition(config, &schema, &partitioning),
            write_rules: write_rules(config, &schema),
            target_file_size: target_file_size(config),
            retention_ms: retention_ms(config),
            mirrored: false,
            keys: keys::key_rules(config, &schema.model),
        };
        HudiSnapshot { info, pin, version, schema, partitioning, oldest_link: RefCell::default() }
    }

    /// The table's properties.
    pub fn config(&self) -> &Rc<TableConfig> {
        self.version.config()
    }

    /// Lists the partitions in which `predicate` may match.
    pub fn lister(&self, io: &Io, predicate: Rc<Predicate>) -> Rc<PartitionLister> {
        PartitionLister::new(io, self.version.clone(), self.partitioning.clone(), predicate, Wanted::Live)
    }

    /// Whether nothing that a snapshot shows differs on this timeline.
    #[cfg(feature = "write")]
    pub fn is_newest_on(&self, timeline: &Rc<Timeline>) -> bool {
        pin(&self.version) == pin(&Version::newest(timeline.clone()))
    }
}

fn definition(config: &TableConfig, schema: &TableSchema, partitioning: &Partitioning) -> Definition {
    let ids = |names: Vec<&str>| -> Option<Vec<i32>> {
        names.into_iter().map(|name| Some(schema::find(&schema.model, name)?.id)).collect()
    };
    let order_by = match config.ordering_fields().ok().and_then(ids).as_deref() {
        Some([only]) => Some(*only),
        _ => None,
    };

    let mut properties = config.properties.clone();
    properties.remove(config::TABLE_ID);

    Definition {
        schema: schema.model.clone(),
        spec: partitioning.spec.clone(),
        sort: Vec::new(),
        primary_key: ids(config.list(config::KEY_FIELDS)).unwrap_or_default(),
        order_by,
        properties,
    }
}

/// See [`SnapshotInfo::write_rules`].
fn write_rules(config: &TableConfig, schema: &TableSchema) -> String {
    let mut rules = config.structure();
    for field in &schema.model.fields {
        rules.push_str(&format!("{}: {} {}\n", field.name, field.ty, field.nullable));
    }
    if let Some(internal) = &schema.internal {
        rules.push_str(&internal["version_id"].to_string());
    }
    rules
}

/// The property has two names (`HoodieCleanConfig`).
fn retention_ms(config: &TableConfig) -> i64 {
    let number = |key| config.get(key).and_then(|number| number.parse::<u64>().ok());
    let hours = number("hoodie.clean.hours.retained").or(number("hoodie.cleaner.hours.retained"));
    hours.unwrap_or(DEFAULT_RETENTION_HOURS).min(1 << 32) as i64 * 3_600_000
}

/// The size that base files aim at (`HoodieStorageConfig`).
pub fn target_file_size(config: &TableConfig) -> u64 {
    let size = config.get("hoodie.parquet.max.file.size").and_then(|size| size.parse().ok());
    size.filter(|size| *size > 0).unwrap_or(DEFAULT_FILE_SIZE)
}

fn pin(version: &Version) -> String {
    let timeline = &version.timeline;
    let mut digest = crc32fast::Hasher::new_with_initial(timeline.digest);
    for service in timeline.others.iter().filter(|instant| instant.completed.is_some()) {
        digest.update(service.file.name().as_bytes());
    }
    for (key, value) in &timeline.config.properties {
        digest.update(format!("{key}={value}\n").as_bytes());
    }
    format!("{:08x}@{}", digest.finalize(), Identity::of(version))
}

/// The version whose last commit has this instant time, which may be in the archive.
async fn by_time(io: &Io, mut newest: Version, time: &str) -> Result<Version> {
    if newest.timeline.position(time).is_none() && instant::is_time(time) {
        newest = newest.with_archive(io, ArchiveRange::since(time)).await?;
    }
    let position = newest.timeline.position(time).ok_or_else(|| newest.timeline.version_not_found(time))?;
    Ok(newest.after(position + 1))
}
