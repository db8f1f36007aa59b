//! Creates, moves and drops branches and tags.

use serde::Deserialize;

use crate::err;
use crate::error::Result;
use crate::format::{Operation, Table};
use crate::ops::Point;

#[derive(Deserialize)]
pub struct Arguments {
    edit: Edit,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Edit {
    CreateBranch(NewRef),
    CreateTag(NewRef),
    Drop { name: String },
    FastForward { name: String, to: String },
}

#[derive(Deserialize)]
struct NewRef {
    name: String,
    at: Option<Point>,
}

pub async fn operation(table: &Table, Arguments { edit }: Arguments) -> Result<Operation> {
    let branch = matches!(edit, Edit::CreateBranch(_));
    Ok(match edit {
        Edit::Drop { name } => Operation::DropRef { name },
        Edit::FastForward { name, to } => Operation::FastForward { name, to },
        Edit::CreateBranch(NewRef { name, at }) | Edit::CreateTag(NewRef { name, at }) => {
            let snapshot = match at {
                Some(point) => table.snapshot.clone().at(&table.io, &point.to_at()?).await?,
                None => table.snapshot.clone(),
            };
            let unwritten =
                || err!(InvalidArgument, "the table has no version for \"{name}\" to name; write to it first");
            Operation::CreateRef { version: snapshot.info().version.clone().ok_or_else(unwritten)?, name, branch }
        }
    })
}
