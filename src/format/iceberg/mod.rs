//! Apache Iceberg, format versions 1 to 3.
//!
//! Reading goes `locate` or `catalog` → `metadata` → `view` → `manifest_list` → `manifest` → `plan`.
//! Writing goes `transaction` → `evolve` and `produce` → `edit` → `publish`.

mod avro_schemas;
mod catalog;
mod changes;
mod data_files;
mod defaults;
mod deletes;
mod edit;
mod entry;
mod evolve;
mod expiry;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
mod json;
mod locate;
mod manifest;
mod manifest_list;
mod manifest_writer;
mod merge;
mod metadata;
mod name_mapping;
mod partition;
mod paths;
mod plan;
mod produce;
mod publish;
mod record;
mod refs;
mod schema;
mod summary;
#[cfg(test)]
mod tests;
mod transaction;
mod values;
mod view;

use std::rc::Rc;

use async_trait::async_trait;

use super::{At, Format, Intent, Settings, Snapshot, Transaction};
use crate::error::Result;
use crate::io::{Io, path};
use metadata::Metadata;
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
        let names_a_file = locate::parse_name(location).is_some();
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
        Ok(Some(Rc::new(View::new(metadata, &root, at)?)))
    }

    async fn open_after(&self, io: &Io, root: &str, pin: &str, _: &Settings) -> Result<Option<Rc<dyn Snapshot>>> {
        let newest = match io.has_catalog() {
            true => catalog::load(io).await?,
            false => locate::newest(io, path::parent(&view::pinned_file(pin)?), None).await?,
        };
        let pin = json::parse(pin)?;
        let Some(newest) = newest.filter(|newest| pin["uuid"] == *newest.uuid) else { return Ok(None) };
        let at = pin["branch"].as_str().map_or(At::Newest, |name| At::Branch(name.to_owned()));
        Ok(Some(Rc::new(View::new(newest, root, &at)?)))
    }

    async fn create(&self, io: &Io, root: &str, intent: &Intent, _: &Settings) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::create(io, root, intent).await?))
    }
}

async fn load_pinned(io: &Io, pin: &str) -> Result<Rc<Metadata>> {
    let file = view::pinned_file(pin)?;
    // The catalog's reply also brings the credentials for the table's files.
    if io.has_catalog()
        && let Some(newest) = catalog::load(io).await?.filter(|newest| newest.path == file)
    {
        return Ok(newest);
    }
    Metadata::decode(io, &file, &io.get(&file).await?).map(Rc::new)
}
