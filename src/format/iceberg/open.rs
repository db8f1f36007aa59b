//! Opens a table: finds its metadata file, and the root that its files are under.

use std::rc::Rc;

use async_trait::async_trait;

use super::locate::file_names::{self, METADATA_FOLDER};
use super::locate::{catalog, file_system, pin};
use super::metadata::json;
use super::metadata::properties::METADATA_PATH;
use super::metadata::snapshot::MAIN;
use super::metadata::table_metadata::TableMetadata;
use super::state::TableState;
use crate::error::Result;
use crate::format::{self, At, Format, Settings};
use crate::io::{Io, path};

/// The Apache Iceberg table format.
pub struct Iceberg;

#[async_trait(?Send)]
impl Format for Iceberg {
    fn root_end(&self, file: &str) -> Option<usize> {
        file.find("/metadata/").filter(|_| file.contains(".metadata.json"))
    }

    async fn open(&self, io: &Io, location: &str, at: &At, _: &Settings) -> Result<Option<Rc<dyn format::Snapshot>>> {
        let metadata = match at {
            At::Pinned(pin) => Some(pin::load(io, pin).await?),
            _ if io.has_catalog() => catalog::load(io).await?,
            _ if file_names::parse(location).is_some() => file_system::load(io, location).await?,
            _ => file_system::newest(io, &path::join(location, METADATA_FOLDER), None).await?,
        };
        let Some(metadata) = metadata else { return Ok(None) };

        let root = table_root(io, location, &metadata);
        Ok(Some(Rc::new(TableState::open(io, metadata, &root, MAIN, at).await?)))
    }

    async fn open_after(
        &self,
        io: &Io,
        root: &str,
        pin: &str,
        _: &Settings,
    ) -> Result<Option<Rc<dyn format::Snapshot>>> {
        let newest = match io.has_catalog() {
            true => catalog::load(io).await?,
            false => file_system::newest(io, path::parent(&pin::file(pin)?), None).await?,
        };

        let pin = json::parse(pin)?;
        let is_same_table = |newest: &Rc<TableMetadata>| !newest.uuid.is_empty() && pin["uuid"] == *newest.uuid;
        let Some(newest) = newest.filter(is_same_table) else { return Ok(None) };

        let at = pin["branch"].as_str().map_or(At::Newest, |name| At::Branch(name.to_owned()));
        Ok(Some(Rc::new(TableState::open(io, newest, root, MAIN, &at).await?)))
    }
}

/// The folder that the table's files are under, for a table that was opened at `location`.
fn table_root(io: &Io, location: &str, metadata: &TableMetadata) -> String {
    if io.has_catalog() {
        return path::normalize(&metadata.location);
    }
    if file_names::parse(location).is_none() {
        return location.to_owned();
    }

    // A metadata file in its usual place shows where the table is now, even if that is a copy.
    let folder = path::parent(location);
    let is_in_place = path::name(folder) == METADATA_FOLDER && metadata.property(METADATA_PATH).is_none();
    if is_in_place || !path::is_absolute(&metadata.location) {
        path::parent(folder).to_owned()
    } else {
        path::normalize(&metadata.location)
    }
}
