//! A pin is JSON text that names one metadata file, and a branch or a snapshot in it. It opens the same state of the
//! table again without a search.

use std::rc::Rc;

use serde_json::{Value as Json, json};

use super::{catalog, file_system};
use crate::bail;
use crate::error::Result;
use crate::format::iceberg::metadata::json::{self, required};
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::io::Io;

/// The pin of a position in this metadata.
pub fn new(metadata: &TableMetadata, branch: Option<&str>, version: Option<&str>) -> String {
    let pin = json!({
        "file": metadata.path,
        "uuid": metadata.uuid,
        "updated": metadata.last_updated_ms,
        "branch": branch,
        "version": version,
    });
    pin.to_string()
}

/// The metadata file that a pin names.
pub fn file(pin: &str) -> Result<String> {
    let pin = json::parse(pin)?;
    Ok(required(&pin, "file", Json::as_str)?.to_owned())
}

/// The very metadata that a pin names. Another table, or a late writer, may have used the file's name since.
pub async fn load(io: &Io, pin: &str) -> Result<Rc<TableMetadata>> {
    let file = file(pin)?;
    // The catalog's reply also brings the credentials for the table's files.
    let newest = if io.has_catalog() { catalog::load(io).await? } else { None };
    let metadata = match newest.filter(|newest| newest.path == file) {
        Some(newest) => newest,
        None => file_system::get(io, &file).await?,
    };

    let pin = json::parse(pin)?;
    // A catalog's reply need not have the date of its file.
    let has_other_date = !io.has_catalog() && pin["updated"] != metadata.last_updated_ms;
    if pin["uuid"] != *metadata.uuid || has_other_date {
        bail!(NotFound, "another table or version has taken the place of {file}; open the table again");
    }
    Ok(metadata)
}
