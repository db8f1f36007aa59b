//! Creates, moves and drops branches and tags.

use serde::Deserialize;

use crate::err;
use crate::error::Result;
use crate::format::{Operation, TableView};
use crate::query::Point;

/// A change to a table's named versions.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub enum RefEdit {
    /// Starts an Iceberg branch.
    CreateBranch(NewRef),
    /// Makes an Iceberg tag or a Hudi savepoint, which a vacuum keeps.
    CreateTag(NewRef),
    /// Removes a branch, tag or savepoint, or lets a vacuum take the files that a clone shares.
    Drop {
        /// As [`crate::Table::refs`] gives it.
        name: String,
    },
    /// Moves an Iceberg branch forward.
    FastForward {
        /// The branch to move.
        name: String,
        /// The ref to whose head it moves, which must descend from it.
        to: String,
    },
}

/// A name for a version.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct NewRef {
    /// The name.
    pub name: String,
    /// The table's own version by default.
    pub at: Option<Point>,
}

impl RefEdit {
    /// Finds the version that a new ref names.
    pub(crate) async fn into_operation(self, table: &TableView) -> Result<Operation> {
        let branch = matches!(self, RefEdit::CreateBranch(_));
        let NewRef { name, at } = match self {
            RefEdit::Drop { name } => return Ok(Operation::DropRef { name }),
            RefEdit::FastForward { name, to } => return Ok(Operation::FastForward { name, to }),
            RefEdit::CreateBranch(new) | RefEdit::CreateTag(new) => new,
        };

        let mut snapshot = table.snapshot.clone();
        if let Some(point) = at {
            snapshot = snapshot.at(&table.io, &point.to_at()?).await?;
        }
        let unwritten = || err!(InvalidArgument, "the table has no version for \"{name}\" to name; write to it first");
        let version = snapshot.info().version.clone().ok_or_else(unwritten)?;
        Ok(Operation::CreateRef { name, branch, version })
    }
}
