//! The metadata that a new table starts from, before it has any rows.

use std::rc::Rc;

use serde_json::json;

use super::commit::rest;
use super::metadata::builder::MetadataBuilder;
use super::metadata::evolve::{self, FORMAT_VERSION};
use super::metadata::location::{self, KEEP_LOCATION};
use crate::bail;
use crate::error::Result;
use crate::format::iceberg::metadata::json;
use crate::format::iceberg::metadata::partition::FIRST_PARTITION_ID;
use crate::format::iceberg::metadata::table_metadata::{NEWEST_FORMAT, TableMetadata};
use crate::format::iceberg::state::TableState;
use crate::format::{At, Intent};
use crate::io::{Io, path};

/// Marks a table that we made by path, which is ours to write even if its hint was never stored.
pub const COMMITS_BY_PATH: &str = "lakelet.commits-by-path";

/// Java's default too.
const DEFAULT_FORMAT_VERSION: u32 = 2;

/// A new table without rows.
pub struct EmptyTable {
    pub table: TableState,
    /// Whether it exists already, as it does in a catalog that cannot stage a table.
    pub exists: bool,
}

/// The table that `intent` defines. `recorded_location` is where other engines will find it, if that is not `root`.
pub async fn empty_table(io: &Io, root: &str, recorded_location: Option<&str>, intent: &Intent) -> Result<EmptyTable> {
    let Some(definition) = &intent.definition else { bail!(InvalidArgument, "a new table needs a schema") };
    let by_property = definition.properties.get(FORMAT_VERSION).map(|version| version.parse().unwrap_or(0));
    let format_version = intent.format_version.or(by_property).unwrap_or(DEFAULT_FORMAT_VERSION);
    if !(2..=NEWEST_FORMAT).contains(&format_version) {
        bail!(Unsupported, "Iceberg format version {format_version} cannot be written; choose 2 or {NEWEST_FORMAT}");
    }

    let location = match recorded_location {
        Some(_) if io.has_catalog() => {
            bail!(InvalidArgument, "recordedLocation does not apply to a catalog's table; give its location")
        }
        Some(given) => location::declared(given)?,
        None => location::for_other_engines(root),
    };
    let blank = TableMetadata {
        format_version,
        uuid: io.uuid(),
        location,
        last_partition_id: FIRST_PARTITION_ID - 1,
        ..TableMetadata::default()
    };
    let mut builder = MetadataBuilder::new(&Rc::new(blank));
    evolve::apply(io, &mut builder, None, definition)?;
    let mut metadata = builder.metadata;

    if io.has_catalog() {
        return create_in_catalog(io, metadata).await;
    }
    metadata.properties.insert(COMMITS_BY_PATH.to_owned(), "true".to_owned());
    if recorded_location.is_some_and(|given| !location::spells_root(given, root)) {
        metadata.properties.insert(KEEP_LOCATION.to_owned(), "true".to_owned());
    }
    Ok(EmptyTable { table: TableState::new(Rc::new(metadata), root, &At::Newest)?, exists: false })
}

/// Sends a `CreateTableRequest`. The metadata in the reply takes the place of ours.
async fn create_in_catalog(io: &Io, mut metadata: TableMetadata) -> Result<EmptyTable> {
    metadata.properties.insert(FORMAT_VERSION.to_owned(), metadata.format_version.to_string());
    let request = json!({
        "schema": json::parse(metadata.schema_text(metadata.schema_id)?)?,
        "partition-spec": metadata.specs.first(),
        "write-order": metadata.sort_orders.first(),
        "properties": metadata.properties,
    });

    let created = rest::create(io, request).await?;
    let root = path::normalize(&created.metadata.location);
    Ok(EmptyTable { table: TableState::new(created.metadata, &root, &At::Newest)?, exists: !created.is_staged })
}
