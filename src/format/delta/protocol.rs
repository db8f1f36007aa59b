//! Protocol versions and table features: which we read, which we write, and how a table gains one.

use serde::{Deserialize, Serialize};

use crate::bail;
use crate::error::Result;

const READER_WITH_FEATURES: u32 = 3;
const WRITER_WITH_FEATURES: u32 = 7;

const MAX_FEATURES: usize = 256;

pub const APPEND_ONLY: &str = "appendOnly";
pub const CHANGE_DATA_FEED: &str = "changeDataFeed";
pub const CHECK_CONSTRAINTS: &str = "checkConstraints";
pub const COLUMN_MAPPING: &str = "columnMapping";
pub const DELETION_VECTORS: &str = "deletionVectors";
pub const GENERATED_COLUMNS: &str = "generatedColumns";
pub const IDENTITY_COLUMNS: &str = "identityColumns";
pub const IN_COMMIT_TIMESTAMP: &str = "inCommitTimestamp";
pub const MATERIALIZED_PARTITIONS: &str = "materializePartitionColumns";
pub const TIMESTAMP_NTZ: &str = "timestampNtz";
pub const TYPE_WIDENING: &str = "typeWidening";
pub const V2_CHECKPOINT: &str = "v2Checkpoint";
pub const VARIANT_TYPE: &str = "variantType";

/// The features that we write, each with the reader and writer versions that it takes.
const WRITABLE: [(&str, u32, u32); 16] = [
    (APPEND_ONLY, 1, 2),
    ("invariants", 1, 2),
    (CHECK_CONSTRAINTS, 1, 3),
    (CHANGE_DATA_FEED, 1, 4),
    (GENERATED_COLUMNS, 1, 4),
    (COLUMN_MAPPING, 2, 5),
    // Refused later, if a column uses it.
    (IDENTITY_COLUMNS, 1, 6),
    ("domainMetadata", 1, 7),
    (IN_COMMIT_TIMESTAMP, 1, 7),
    (MATERIALIZED_PARTITIONS, 1, 7),
    (DELETION_VECTORS, 3, 7),
    (TIMESTAMP_NTZ, 3, 7),
    (TYPE_WIDENING, 3, 7),
    (V2_CHECKPOINT, 3, 7),
    ("vacuumProtocolCheck", 3, 7),
    (VARIANT_TYPE, 3, 7),
];

const READ_ONLY: [&str; 1] = ["variantShredding"];

const CATALOG_MANAGED: [&str; 2] = ["catalogManaged", "catalogOwned"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    min_reader_version: u32,
    min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer_features: Option<Vec<String>>,
}

/// A preview of a feature that we know is stored as the feature is.
fn stable_name(feature: &str) -> &str {
    feature.strip_suffix("-preview").unwrap_or(feature)
}

fn versions_for(feature: &str) -> Option<(u32, u32)> {
    WRITABLE.iter().find(|(name, ..)| *name == stable_name(feature)).map(|(_, reader, writer)| (*reader, *writer))
}

impl Protocol {
    /// What every engine reads and writes.
    pub const PLAIN: Protocol =
        Protocol { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None };

    pub fn check_readable(&self) -> Result<()> {
        if [&self.reader_features, &self.writer_features].into_iter().flatten().any(|list| list.len() > MAX_FEATURES) {
            bail!(Limit, "the table's protocol lists more than {MAX_FEATURES} features");
        }
        let mut unknown = Vec::new();
        for feature in self.reader_features.iter().flatten() {
            if CATALOG_MANAGED.contains(&stable_name(feature)) {
                bail!(
                    Unsupported,
                    "the table is catalog-managed (the Delta feature {feature}): its newest commits may be known to \
                     its catalog alone, so it cannot be read from storage"
                );
            }
            if versions_for(feature).is_none() && !READ_ONLY.contains(&stable_name(feature)) {
                unknown.push(feature.as_str());
            }
        }
        if !unknown.is_empty() {
            bail!(
                Unsupported,
                "the table needs the Delta reader feature {}, which is not supported",
                unknown.join(", ")
            );
        }
        if self.min_reader_version > READER_WITH_FEATURES {
            bail!(Unsupported, "the table needs Delta reader version {}; 3 is supported", self.min_reader_version);
        }
        Ok(())
    }

    pub fn check_writable(&self) -> Result<()> {
        let unknown: Vec<&str> = self.features().into_iter().filter(|name| versions_for(name).is_none()).collect();
        if !unknown.is_empty() {
            bail!(Unsupported, "writing to a table with the Delta feature {} is not supported", unknown.join(", "));
        }
        if self.min_writer_version > WRITER_WITH_FEATURES {
            bail!(Unsupported, "the table needs Delta writer version {}; 7 is supported", self.min_writer_version);
        }
        Ok(())
    }

    /// Those that it lists, or that its versions imply.
    pub fn features(&self) -> Vec<&str> {
        let implied = WRITABLE.iter().filter(|(_, reader, writer)| {
            let by_writer = *writer <= self.min_writer_version && self.min_writer_version < WRITER_WITH_FEATURES;
            if *reader == 2 { self.min_reader_version == 2 } else { by_writer }
        });
        let listed = self.writer_features.iter().chain(&self.reader_features).flatten().map(String::as_str);
        let mut features = Vec::new();
        for feature in implied.map(|(name, ..)| *name).chain(listed) {
            if !features.contains(&feature) {
                features.push(feature);
            }
        }
        features
    }

    pub fn supports(&self, feature: &str) -> bool {
        self.features().iter().any(|known| stable_name(known) == stable_name(feature))
    }

    /// Raises the versions as little as the feature allows, and lists it where the protocol has lists.
    pub fn require(&mut self, feature: &str) -> Result<()> {
        let Some((reader, writer)) = versions_for(feature) else {
            bail!(Unsupported, "the Delta feature {feature} is not supported");
        };
        if !self.supports(feature) {
            self.raise_with(reader, writer, Some(feature));
        } else if self
            .writer_features
            .as_ref()
            .is_some_and(|listed| !listed.iter().any(|name| stable_name(name) == feature))
        {
            // Reader version 2 implies column mapping, but writer version 7 must list it all the same.
            self.raise_with(reader, writer, None);
        }
        Ok(())
    }

    pub fn raise(&mut self, reader: u32, writer: u32) {
        self.raise_with(reader, writer, None);
    }

    fn raise_with(&mut self, reader: u32, writer: u32, feature: Option<&str>) {
        if reader == 2 && feature.is_none() {
            self.min_reader_version = self.min_reader_version.max(reader);
        }
        // What the versions imply is listed before a version with lists takes their place.
        let features: Vec<String> = self.features().into_iter().chain(feature).map(String::from).collect();
        self.min_reader_version = self.min_reader_version.max(reader);
        self.min_writer_version = self.min_writer_version.max(writer);
        if self.min_reader_version >= READER_WITH_FEATURES {
            self.min_writer_version = self.min_writer_version.max(WRITER_WITH_FEATURES);
            let for_readers = |name: &&String| versions_for(name).is_some_and(|(reader, _)| reader > 1);
            self.reader_features = Some(features.iter().filter(for_readers).cloned().collect());
        }
        if self.min_writer_version >= WRITER_WITH_FEATURES {
            self.writer_features = Some(features);
        }
    }
}
