//! What `.hoodie/hoodie.properties` declares, and the caller's own Hudi options.

use std::rc::Rc;

use super::properties;
use crate::error::Result;
use crate::format::{Properties, Settings};
use crate::io::{Io, path};
use crate::{bail, err};

pub const META_FOLDER: &str = ".hoodie";

pub const NAME: &str = "hoodie.table.name";
pub const TYPE: &str = "hoodie.table.type";
pub const VERSION: &str = "hoodie.table.version";
pub const CHECKSUM: &str = "hoodie.table.checksum";
pub const CREATE_SCHEMA: &str = "hoodie.table.create.schema";
pub const KEY_FIELDS: &str = "hoodie.table.recordkey.fields";
pub const PARTITION_FIELDS: &str = "hoodie.table.partition.fields";
pub const KEY_GENERATOR: &str = "hoodie.table.keygenerator.type";
/// In version 9, and before it.
pub const ORDERING_FIELDS: [&str; 2] = ["hoodie.table.ordering.fields", "hoodie.table.precombine.field"];
pub const MERGE_MODE: &str = "hoodie.record.merge.mode";
pub const MERGE_STRATEGY: &str = "hoodie.record.merge.strategy.id";
pub const PAYLOAD_CLASS: &str = "hoodie.compaction.payload.class";
pub const TIMELINE_ZONE: &str = "hoodie.table.timeline.timezone";
pub const HIVE_STYLE: &str = "hoodie.datasource.write.hive_style_partitioning";
pub const URL_ENCODE: &str = "hoodie.datasource.write.partitionpath.urlencode";
pub const DROP_PARTITION_COLUMNS: &str = "hoodie.datasource.write.drop.partition.columns";
pub const META_FIELDS: &str = "hoodie.populate.meta.fields";
/// Hudi has no id for a table, so we keep one. See [`super::identity`].
pub const TABLE_ID: &str = "lakelet.table.id";
pub const METADATA_TABLE: [&str; 2] = ["hoodie.table.metadata.partitions", "hoodie.table.metadata.partitions.inflight"];

pub const EVENT_TIME_STRATEGY: &str = "eeb8d96f-b1e4-49fd-bbf8-28ac514178e5";
pub const COMMIT_TIME_STRATEGY: &str = "ce9acb64-bde0-424c-9b91-f6ebba25356d";
/// Leaves merging to the payload class.
const PAYLOAD_STRATEGY: &str = "00000000-0000-0000-0000-000000000000";

pub type Options = crate::format::HudiSettings;

impl Options {
    pub(crate) fn from_settings(io: &Io, settings: &Settings) -> Result<Options> {
        let options = settings.hudi.clone();
        match &options.timeline_zone {
            Some(zone) if io.zone_offset_ms(zone, 0).is_none() => {
                bail!(InvalidArgument, "hudi.timelineZone: \"{zone}\" is no IANA time zone")
            }
            _ => Ok(options),
        }
    }
}

/// How a table turns a row into its partition's folder.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyGenerator {
    /// The partition columns' values.
    Simple,
    /// Likewise, but a record key of one field may be spelled with that field's name.
    Complex,
    /// A formatted time.
    Timestamp,
    Other,
}

pub struct Config {
    pub root: String,
    pub properties: Properties,
    pub options: Options,
    pub version: u32,
}

pub fn properties_path(root: &str) -> String {
    path::join(root, ".hoodie/hoodie.properties")
}

impl Config {
    pub fn parse(root: &str, bytes: &[u8], options: &Options) -> Result<Rc<Config>> {
        let (properties, file) = (properties::parse(bytes), properties_path(root));
        let whole = bytes.ends_with(b"\n") || properties.contains_key(CHECKSUM);
        let version = properties.get(VERSION).and_then(|version| version.trim().parse().ok());
        let Some(version) = version.filter(|_| whole && properties.contains_key(NAME)) else {
            bail!(Corrupt, "{file} is cut short, or lacks the table's name or version");
        };
        let config = Config { root: root.to_owned(), properties, options: options.clone(), version };
        if !matches!(version, 6 | 8 | 9) {
            bail!(Unsupported, "{file}: Hudi table version {version} is not supported; 6, 8 and 9 are");
        }
        let choices = [
            (TYPE, &["COPY_ON_WRITE", "MERGE_ON_READ"][..]),
            ("hoodie.table.base.file.format", &["PARQUET"]),
            ("hoodie.table.format", &["native"]),
        ];
        for (key, known) in choices {
            if let Some(value) = config.get(key).filter(|value| !known.iter().any(|k| k.eq_ignore_ascii_case(value))) {
                bail!(Unsupported, "{file}: {key}={value} is not supported, only {}", known.join(" and "));
            }
        }
        Ok(Rc::new(config))
    }

    /// Hudi changes the properties by copying them aside, deleting the file and writing it anew. Its readers
    /// take the copy meanwhile, or for good if the writer died (`ConfigUtils.fetchConfigs`).
    pub async fn from_backup(io: &Io, root: &str, options: &Options) -> Result<Option<Rc<Config>>> {
        let file = properties_path(root);
        let found = match io.find(&format!("{file}.backup")).await? {
            Some(backup) => Some(backup),
            // The writer may have finished since the caller looked.
            None => io.find(&file).await?,
        };
        found.map(|found| Config::parse(root, &found.bytes, options)).transpose()
    }

    /// A property that is set and not blank.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        self.get(key).unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
    }

    /// A path below `.hoodie`.
    pub fn meta_path(&self, below: &str) -> String {
        path::join(&path::join(&self.root, META_FOLDER), below)
    }

    /// Whether the timeline has its own folder, Avro bodies and completion times: layout 2.
    pub fn has_completion_times(&self) -> bool {
        self.version >= 8
    }

    pub fn timeline_folder(&self) -> String {
        let named = self.folder_name("hoodie.timeline.path", "timeline");
        self.meta_path(if self.has_completion_times() { named } else { "" })
    }

    pub fn archive_folder(&self) -> String {
        let name = match self.has_completion_times() {
            true => self.folder_name("hoodie.timeline.history.path", "history"),
            false => self.folder_name("hoodie.archivelog.folder", "archived"),
        };
        path::join(&self.timeline_folder(), name)
    }

    fn folder_name<'a>(&'a self, key: &str, default: &'a str) -> &'a str {
        self.get(key).filter(|name| !name.contains("..")).unwrap_or(default)
    }

    pub fn is_merge_on_read(&self) -> bool {
        self.get(TYPE).is_some_and(|kind| kind.eq_ignore_ascii_case("MERGE_ON_READ"))
    }

    pub fn has_meta_fields(&self) -> bool {
        self.get(META_FIELDS).is_none() || self.is_on(META_FIELDS)
    }

    pub fn has_metadata_table(&self) -> bool {
        METADATA_TABLE.iter().any(|key| self.get(key).is_some())
    }

    /// The time of the table's first instant, if we made the table and recorded that.
    pub fn birth(&self) -> Option<&str> {
        self.get(TABLE_ID)?.split_once('-').map(|(time, _)| time)
    }

    /// Version 0.1.0 gave its tables no id. They lack a property that Hudi's own writers always set.
    pub fn was_made_by_lakelet(&self) -> bool {
        let is_ours = ["hoodie.table.initial.version", CREATE_SCHEMA, KEY_GENERATOR].map(|key| self.get(key).is_some());
        self.birth().is_some() || (is_ours == [true; 3] && self.get("hoodie.archivelog.folder").is_none())
    }

    /// A field besides `_hoodie_is_deleted`, and the text in it that makes a record a delete.
    pub fn delete_marker(&self) -> Option<(&str, &str)> {
        let setting = |name: &str| {
            let key = format!("hoodie.payload.delete.{name}");
            self.get(&format!("hoodie.record.merge.property.{key}")).or(self.get(&key))
        };
        setting("field").zip(setting("marker"))
    }

    /// The zone of the instants; `None` if it is the writers' own, and the caller has not named it.
    pub fn zone(&self) -> Option<&str> {
        let is_utc = self.get(TIMELINE_ZONE).is_some_and(|zone| zone.eq_ignore_ascii_case("UTC"));
        if is_utc { Some("UTC") } else { self.options.timeline_zone.as_deref() }
    }

    /// The key generator's class without its package, or else its type.
    pub fn key_generator_name(&self) -> &str {
        let class = self.get("hoodie.table.keygenerator.class").and_then(|class| class.rsplit('.').next());
        class.or(self.get(KEY_GENERATOR)).unwrap_or("SIMPLE")
    }

    pub fn key_generator(&self) -> KeyGenerator {
        let name = self.key_generator_name().trim_end_matches("KeyGenerator");
        match name.trim_end_matches("Avro").trim_end_matches("_AVRO") {
            "Simple" | "SIMPLE" | "Nonpartitioned" | "NON_PARTITION" => KeyGenerator::Simple,
            "Complex" | "COMPLEX" => KeyGenerator::Complex,
            "TimestampBased" | "TIMESTAMP" => KeyGenerator::Timestamp,
            _ => KeyGenerator::Other,
        }
    }

    /// The fields whose greatest values win among rows of one key; none if the later commit wins.
    /// An error names a way of merging that needs the table's own Java code.
    pub fn ordering_fields(&self) -> Result<Vec<&str>> {
        let custom = |what: &str| err!(Unsupported, "the table merges rows with a custom merger: {what}");
        let partial = "hoodie.table.partial.update.mode";
        if let Some(mode) = self.get(partial).filter(|mode| !mode.eq_ignore_ascii_case("NONE")) {
            return Err(custom(&format!("{partial}={mode}")));
        }
        let strategy = self.get(MERGE_STRATEGY).or(self.get("hoodie.compaction.record.merger.strategy"));
        let foreign = strategy.filter(|id| ![EVENT_TIME_STRATEGY, COMMIT_TIME_STRATEGY, PAYLOAD_STRATEGY].contains(id));
        let payload = self.get(PAYLOAD_CLASS);
        let mode = self.get(MERGE_MODE).map(str::to_ascii_uppercase);
        let by_event_time = match (mode.as_deref(), foreign) {
            (Some("EVENT_TIME_ORDERING"), _) => true,
            (Some("COMMIT_TIME_ORDERING"), _) => false,
            (_, Some(id)) => return Err(custom(&format!("the strategy {id}"))),
            (mode, None) => match payload.map(|class| class.trim_start_matches("org.apache.hudi.common.model.")) {
                Some("DefaultHoodieRecordPayload" | "EventTimeAvroPayload") => true,
                Some("OverwriteWithLatestAvroPayload") => false,
                None if mode.is_none() => true,
                _ => return Err(custom(payload.or(mode).unwrap_or_default())),
            },
        };
        let named = ORDERING_FIELDS.iter().map(|key| self.list(key)).find(|fields| !fields.is_empty());
        Ok(named.filter(|_| by_event_time).unwrap_or_default())
    }

    /// The properties that say how files are named, keyed and merged.
    pub fn structure(&self) -> String {
        let comes_and_goes = |key: &str| METADATA_TABLE.contains(&key) || key == TABLE_ID || key.contains("index.defs");
        let is_fixed = |key: &str| is_structural(key) && !comes_and_goes(key);
        let entries = self.properties.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        properties::format(entries.filter(|(key, _)| is_fixed(key)))
    }
}

/// Whether Hudi itself keeps this property, so that it is not the owner's to change.
pub fn is_structural(key: &str) -> bool {
    const FAMILIES: [&str; 10] = [
        "archivelog.",
        "bootstrap.",
        "compaction.",
        "database.",
        "datasource.write.",
        "keygen.",
        "populate.",
        "record.merge.",
        "table.",
        "timeline.",
    ];
    key == TABLE_ID
        || key.strip_prefix("hoodie.").is_some_and(|rest| FAMILIES.iter().any(|family| rest.starts_with(family)))
}
