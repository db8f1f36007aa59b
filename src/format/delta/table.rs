//! What a `protocol` and a `metaData` action mean together.

use std::rc::Rc;

use super::actions::{Metadata, TextMap};
use super::periods::Period;
use super::properties::{self, flag};
use super::protocol::{self, Protocol};
use super::schema::{self, Mapping};
use crate::error::Result;
use crate::format::{Definition, Properties, SnapshotInfo};
use crate::model::{Field, PartitionField, PartitionSpec, Schema, Transform, find_by_name};
use crate::write::DEFAULT_TARGET_FILE_SIZE;
use crate::{bail, err};

/// In a partitioning or a primary key.
pub const MAX_KEY_COLUMNS: usize = 256;

pub struct Table {
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// Private ones too.
    pub properties: Properties,
    pub mapping: Mapping,
    pub schema: Rc<Schema>,
    pub partitioning: Partitioning,
    /// The partition columns that are generated from a time.
    pub periods: Vec<Period>,
}

/// Delta partitions by the values of top-level columns, and by nothing else.
pub struct Partitioning {
    pub columns: Vec<Field>,
    pub spec: PartitionSpec,
}

impl Partitioning {
    pub fn new(columns: Vec<Field>) -> Partitioning {
        let by_value =
            |c: &Field| PartitionField { name: c.name.clone(), source: c.id, transform: Transform::Identity };
        Partitioning { spec: columns.iter().map(by_value).collect(), columns }
    }

    pub fn has(&self, id: i32) -> bool {
        self.columns.iter().any(|column| column.id == id)
    }
}

impl Table {
    pub fn new(protocol: Protocol, metadata: Metadata) -> Result<Table> {
        protocol.check_readable()?;
        if let Some(provider) =
            metadata.format["provider"].as_str().filter(|name| !name.eq_ignore_ascii_case("parquet"))
        {
            bail!(Unsupported, "the table's data files are {provider}, and only Parquet is supported");
        }
        let set = metadata.configuration.0.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        let properties: Properties = set.collect();
        let mapping = Mapping::of(&protocol, &properties)?;
        let schema = schema::parse(&metadata.schema_string, mapping)?;
        let column = |name: &String| match find_by_name(&schema.fields, name) {
            Ok(Some(index)) => Ok(schema.fields[index].clone()),
            _ => Err(err!(Corrupt, "the partition column \"{name}\" is not in the schema")),
        };
        if metadata.partition_columns.len() > MAX_KEY_COLUMNS {
            bail!(Limit, "the table has more than {MAX_KEY_COLUMNS} partition columns");
        }
        let partitioning = Partitioning::new(metadata.partition_columns.iter().map(column).collect::<Result<_>>()?);
        let generated = partitioning.columns.iter().filter(|_| protocol.supports(protocol::GENERATED_COLUMNS));
        let periods = generated.filter_map(|column| Period::of(column, &schema)).collect();
        Ok(Table { protocol, metadata, properties, mapping, schema: Rc::new(schema), partitioning, periods })
    }

    pub fn with_properties(&self, properties: &Properties) -> Result<Table> {
        Table::new(self.protocol.clone(), Metadata { configuration: TextMap::of(properties), ..self.metadata.clone() })
    }

    /// Whatever the order of keys in their JSON.
    pub fn has_metadata_of(&self, other: &Table) -> bool {
        let (own, others) = (&self.metadata, &other.metadata);
        (&own.name, &own.description, &own.partition_columns, &self.properties, &self.schema)
            == (&others.name, &others.description, &others.partition_columns, &other.properties, &other.schema)
    }

    pub fn is_on(&self, property: &str) -> bool {
        flag(&self.properties, property) == Some(true)
    }

    pub fn records_changes(&self) -> bool {
        self.is_on(properties::CHANGE_DATA_FEED) && self.protocol.supports(protocol::CHANGE_DATA_FEED)
    }

    pub fn has_in_commit_timestamps(&self) -> bool {
        self.is_on(properties::IN_COMMIT_TIMESTAMPS) && self.protocol.supports(protocol::IN_COMMIT_TIMESTAMP)
    }

    fn is_mirrored(&self) -> bool {
        self.properties.get(properties::MIRRORS).is_some_and(|formats| !formats.trim().is_empty())
    }

    pub fn check_writable(&self) -> Result<()> {
        self.protocol.check_writable()?;
        if self.is_mirrored() {
            bail!(Unsupported, "writing would leave the table's UniForm copy stale ({})", properties::MIRRORS);
        }
        Ok(())
    }

    pub fn file_retention_ms(&self) -> i64 {
        properties::retention_ms(&self.properties, properties::FILE_RETENTION, 7)
    }

    pub fn target_file_size(&self) -> u64 {
        let size = self.properties.get(properties::TARGET_FILE_SIZE);
        size.and_then(|text| properties::parse_size(text)).unwrap_or(DEFAULT_TARGET_FILE_SIZE)
    }

    /// Empty if another engine has dropped one of its columns.
    pub fn primary_key(&self) -> Vec<i32> {
        let names = self.properties.get(properties::PRIMARY_KEY).and_then(|json| serde_json::from_str(json).ok());
        let id = |name: &String| self.schema.fields.iter().find(|field| field.stored_name() == name).map(|f| f.id);
        let names = names.filter(|names: &Vec<String>| names.len() <= MAX_KEY_COLUMNS);
        names.and_then(|names| names.iter().map(id).collect()).unwrap_or_default()
    }

    /// A generated partition column is shown as the transform that it stands for, such as `day(ts)`.
    pub fn definition(&self) -> Definition {
        let shown = |field: &PartitionField| match self.periods.iter().find(|period| period.column == field.source) {
            Some(period) => PartitionField { source: period.source, transform: period.unit.clone(), ..field.clone() },
            None => field.clone(),
        };
        let mut properties = self.properties.clone();
        properties.retain(|key, _| !properties::PRIVATE.contains(&key.as_str()));
        Definition {
            schema: self.schema.clone(),
            spec: self.partitioning.spec.iter().map(shown).collect(),
            primary_key: self.primary_key(),
            properties,
            ..Definition::default()
        }
    }

    pub fn info(&self, root: &str, version: u64) -> SnapshotInfo {
        let mut features = self.protocol.features();
        features.sort_unstable();
        let Metadata { id, name, description, schema_string, partition_columns, .. } = &self.metadata;
        SnapshotInfo {
            root: root.to_owned(),
            version: Some(version.to_string()),
            definition: self.definition(),
            write_rules: format!(
                "{id} {name:?} {description:?} {features:?} {partition_columns:?} {:?} {schema_string}",
                self.properties
            ),
            target_file_size: self.target_file_size(),
            retention_ms: self.file_retention_ms(),
            mirrored: self.is_mirrored(),
            keys: Default::default(),
        }
    }
}
