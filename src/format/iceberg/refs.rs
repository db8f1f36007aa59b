//! Creating, moving and dropping branches and tags.

use super::edit::Edit;
use super::metadata::MAIN;
use super::view::View;
use crate::error::Result;
use crate::format::Operation;
use crate::{bail, err};

pub fn edit_ref(base: &View, edit: &mut Edit, operation: &Operation, now_ms: i64) -> Result<()> {
    let metadata = &base.metadata;
    let existing =
        |name: &str| metadata.refs.get(name).ok_or_else(|| err!(NotFound, "the table has no branch or tag \"{name}\""));
    match operation {
        Operation::CreateRef { name, .. } if name == MAIN || metadata.refs.contains_key(name) => {
            bail!(AlreadyExists, "the table has a branch or tag \"{name}\" already")
        }
        Operation::CreateRef { name, branch, version } => {
            edit.set_ref(name, base.version(version)?.id, *branch, now_ms)
        }
        Operation::DropRef { name } if name == MAIN => {
            bail!(InvalidArgument, "the branch \"{MAIN}\" cannot be dropped")
        }
        Operation::DropRef { name } if name == base.branch_name() => {
            bail!(InvalidArgument, "the branch \"{name}\" cannot be dropped through its own handle")
        }
        Operation::DropRef { name } => existing(name).map(|_| edit.remove_ref(name))?,
        Operation::FastForward { name, to } => {
            let (from, head) = (metadata.head(name), existing(to)?.snapshot);
            if (name != MAIN || from.is_some()) && !existing(name)?.is_branch {
                bail!(InvalidArgument, "\"{name}\" is a tag, and tags do not move");
            }
            let lineage = metadata.lineage(Some(head));
            if from.is_some() && !lineage.iter().any(|commit| Some(commit.id) == from) {
                bail!(InvalidArgument, "\"{name}\" cannot be fast-forwarded, as \"{to}\" does not descend from it");
            }
            edit.rely_on(to);
            if from != Some(head) {
                // Later than every date so far, even by a slow clock, or time travel would find the move too early.
                edit.set_ref(name, head, true, now_ms.max(metadata.last_updated_ms.saturating_add(1)));
            }
        }
        _ => {}
    }
    Ok(())
}
