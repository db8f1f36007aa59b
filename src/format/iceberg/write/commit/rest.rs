//! The REST catalog's calls that change a table: `createTable` and `updateTable` in its OpenAPI document.

use std::rc::Rc;

use serde_json::Value as Json;

use crate::error::{Code, Error, Result};
use crate::format::iceberg::locate::catalog::{metadata_in, refusal};
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::io::{CatalogCall, Io};

/// How a request that changes the table ended.
pub enum CommitStatus {
    /// With the table's new metadata.
    Applied(Rc<TableMetadata>),
    /// Another writer came first, or the catalog was busy.
    Refused,
    Unknown(Error),
}

/// A table that a catalog has agreed to make.
pub struct NewTable {
    pub metadata: Rc<TableMetadata>,
    /// Whether it is only staged, for the first commit to create. If not, it exists from now on, empty.
    pub is_staged: bool,
}

/// Has the catalog choose a location and field ids. It asks to stage the table first, which not every catalog can do.
pub async fn create(io: &Io, mut request: Json) -> Result<NewTable> {
    let mut is_staged = true;
    loop {
        request["stage-create"] = is_staged.into();
        let reply = io.catalog(CatalogCall::Create(request.to_string())).await?;
        match reply.status {
            200 | 201 => return Ok(NewTable { metadata: metadata_in(io, &reply).await?, is_staged }),
            400 | 406 | 501 if is_staged => is_staged = false,
            status => {
                let error = refusal(&reply, "create the table");
                let may_exist = !is_staged && is_undecided(status);
                return Err(if may_exist { error.with_code(Code::CommitUnknown) } else { error });
            }
        }
    }
}

/// Sends a `CommitTableRequest`. An error means that it was certainly not applied.
pub async fn commit(io: &Io, request: &str) -> Result<CommitStatus> {
    let reply = io.catalog(CatalogCall::Commit(request.to_owned())).await?;
    if (200..300).contains(&reply.status) {
        return Ok(metadata_in(io, &reply).await.map_or_else(CommitStatus::Unknown, CommitStatus::Applied));
    }

    let error = refusal(&reply, "commit");
    // No requirement covers a sequence number or row ids that a commit to another branch has taken.
    let overtaken = ["sequence number", "first-row-id"].iter().any(|sign| error.message().contains(sign));
    match reply.status {
        409 | 429 => Ok(CommitStatus::Refused),
        400 if overtaken => Ok(CommitStatus::Refused),
        status if is_undecided(status) => Ok(CommitStatus::Unknown(error)),
        _ => Err(error),
    }
}

/// Whether a request with this status may have been applied all the same. 0 stands for no reply.
fn is_undecided(status: u16) -> bool {
    matches!(status, 0 | 408 | 500..)
}
