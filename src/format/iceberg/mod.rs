//! Apache Iceberg, format versions 1 to 3.
//!
//! Reading goes `locate` or `catalog` → `metadata` → `view` → `manifest_list` → `manifest` → `plan`.
//! Writing goes `transaction` → `evolve` and `produce` → `edit` → `publish`.
//! A vacuum goes `ownership` → `store_times` → `expiry` → `retained`.

mod avro_schemas;
mod catalog;
mod changes;
mod column_properties;
mod data_files;
mod defaults;
mod deletes;
mod edit;
mod entry;
mod evolve;
mod expiry;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod hint;
mod java_rules;
mod json;
mod listed;
mod locate;
mod location;
mod manifest;
mod manifest_list;
mod manifest_writer;
mod merge;
mod metadata;
mod name_mapping;
mod names;
mod ownership;
mod partition;
mod paths;
mod plan;
mod produce;
mod publish;
mod record;
mod refs;
mod retained;
mod schema;
mod store_times;
mod summary;
#[cfg(test)]
mod tests;
mod totals;
mod transaction;
mod travel;
mod values;
mod view;

use std::rc::Rc;

use async_trait::async_trait;

use super::{At, Expiry, Format, FormatWriter, Intent, Retained, Settings, Snapshot, Transaction};
use crate::bail;
use crate::error::Result;
use crate::io::{Entry, Io, path};
use metadata::{MAIN, Metadata};
use transaction::IcebergTransaction;
use view::View;

const METADATA_FOLDER: &str = "metadata";

pub struct Iceberg;

#[async_trait(?Send)]
impl Format for Iceberg {
    fn root_end(&self, file: &str) -> Option<usize> {
        file.find("/metadata/").filter(|_| file.contains(".metadata.json"))
    }

    async fn open(&self, io: &Io, location: &str, at: &At, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        let names_a_file = names::parse(location).is_some();
        let metadata = match at {
            At::Pinned(pin) => Some(load_pinned(io, pin).await?),
            _ if io.has_catalog() => catalog::load(io).await?,
            _ if names_a_file => locate::load(io, location).await?,
            _ => locate::newest(io, &path::join(location, METADATA_FOLDER), None).await?,
        };
        let Some(metadata) = metadata else { return Ok(None) };
        let folder = path::parent(location);
        let is_in_place = path::name(folder) == METADATA_FOLDER && metadata.property("write.metadata.path").is_none();
        let root = match names_a_file {
            _ if io.has_catalog() => path::normalize(&metadata.location),
            false => location.to_owned(),
            true if is_in_place || !path::is_absolute(&metadata.location) => path::parent(folder).to_owned(),
            true => path::normalize(&metadata.location),
        };
        Ok(Some(Rc::new(View::open(io, metadata, &root, MAIN, at).await?)))
    }

    async fn open_after(&self, io: &Io, root: &str, pin: &str, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        let newest = match io.has_catalog() {
            true => catalog::load(io).await?,
            false => locate::newest(io, path::parent(&view::pinned_file(pin)?), None).await?,
        };
        let pin = json::parse(pin)?;
        let is_same_table = |newest: &Rc<Metadata>| !newest.uuid.is_empty() && pin["uuid"] == *newest.uuid;
        let Some(newest) = newest.filter(is_same_table) else { return Ok(None) };
        let at = pin["branch"].as_str().map_or(At::Newest, |name| At::Branch(name.to_owned()));
        Ok(Some(Rc::new(View::new(newest, root, &at)?)))
    }
}

/// The very metadata that a pin names. Another table, or a late writer, may have used the file's name since.
async fn load_pinned(io: &Io, pin: &str) -> Result<Rc<Metadata>> {
    let file = view::pinned_file(pin)?;
    // The catalog's reply also brings the credentials for the table's files.
    let newest = if io.has_catalog() { catalog::load(io).await? } else { None };
    let metadata = match newest.filter(|newest| newest.path == file) {
        Some(newest) => newest,
        None => Rc::new(Metadata::decode(io, &file, &io.get(&file).await?)?),
    };
    let pin = json::parse(pin)?;
    // A catalog's reply need not have the date of its file.
    if pin["uuid"] != *metadata.uuid || (!io.has_catalog() && pin["updated"] != metadata.last_updated_ms) {
        bail!(NotFound, "another table or version has taken the place of {file}; open the table again");
    }
    Ok(metadata)
}

#[async_trait(?Send)]
impl FormatWriter for Iceberg {
    async fn create(&self, io: &Io, root: &str, intent: &Intent, settings: &Settings) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::create(io, root, settings.recorded_location.as_deref(), intent).await?))
    }

    async fn begin(&self, io: &Io, base: &Rc<dyn Snapshot>, intent: &Intent) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::begin(io, base.downcast()?, intent).await?))
    }

    async fn retained(
        &self,
        io: &Io,
        snapshot: &Rc<dyn Snapshot>,
        expiry: Expiry,
        listing: &[Entry],
    ) -> Result<Retained> {
        retained::retained(&*snapshot.downcast::<View>()?, io, expiry, listing).await
    }

    fn named_file(&self, name: &str) -> bool {
        ownership::is_our_data_file(name) || ownership::is_manifest_or_list(name)
    }
}
