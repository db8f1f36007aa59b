//! Loads a table from a REST catalog (`loadTable` in its OpenAPI document), and reads the replies to any call.
//! The host does the HTTP.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::error::{Code, Context, Error, Result};
use crate::format::iceberg::metadata::cursor::Cursor;
use crate::format::iceberg::metadata::history::Focus;
use crate::format::iceberg::metadata::json;
use crate::format::iceberg::metadata::parse::Allowance;
use crate::format::iceberg::metadata::parts::FileParts;
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::io::{CatalogCall, CatalogReply, Io};
use crate::{bail, err};

/// How much of a catalog's own message an error repeats.
const MESSAGE_CHARS: usize = 500;

/// The current metadata. `None` if the catalog has no such table.
pub async fn load(io: &Io) -> Result<Option<Rc<TableMetadata>>> {
    let reply = io.catalog(CatalogCall::Load).await?;
    match reply.status {
        200 => metadata_in(io, &reply).await.map(Some),
        404 => Ok(None),
        _ => Err(refusal(&reply, "load the table")),
    }
}

/// The table metadata in a successful reply.
pub async fn metadata_in(io: &Io, reply: &CatalogReply) -> Result<Rc<TableMetadata>> {
    parse_reply(io, FileParts::of_bytes(reply.body.clone())).await.within("the catalog's reply")
}

async fn parse_reply(io: &Io, body: FileParts) -> Result<Rc<TableMetadata>> {
    let mut allowance = Allowance::for_file(io, &body).await?;
    let mut cursor = Cursor::new(io, body.parts).await?;
    let mut metadata = None;
    // A staged table has no file yet.
    let mut location = Json::Null;

    cursor.enter_object().await?;
    while let Some(key) = cursor.next_key().await? {
        match key.as_str() {
            "metadata" => metadata = Some(TableMetadata::parse(io, &mut cursor, &mut allowance, Focus::Newest).await?),
            "metadata-location" => location = json::parse(cursor.value().await?)?,
            _ => _ = cursor.value().await?,
        }
    }
    cursor.finish().await?;

    let Some(metadata) = metadata else { bail!(Corrupt, "it has no table metadata") };
    Ok(Rc::new(TableMetadata { path: location.as_str().unwrap_or_default().to_owned(), ..metadata }))
}

/// The error for a reply that is no success. The status 0 stands for no reply.
pub fn refusal(reply: &CatalogReply, action: &str) -> Error {
    let body = json::parse(str::from_utf8(&reply.body).unwrap_or_default()).unwrap_or_default();
    let reason = body["error"]["message"].as_str().or(body["message"].as_str()).unwrap_or("no reason given");
    let reason: String = reason.chars().take(MESSAGE_CHARS).collect();
    let code = match reply.status {
        0 => return err!(Network, "the catalog did not answer the request to {action}"),
        401 | 403 | 419 => Code::AccessDenied,
        404 => Code::NotFound,
        409 => Code::AlreadyExists,
        405 | 406 | 501 => Code::Unsupported,
        400 | 422 => Code::InvalidArgument,
        _ => Code::Network,
    };
    Error::new(code, format!("the catalog answered {} to the request to {action}: {reason}", reply.status))
}
