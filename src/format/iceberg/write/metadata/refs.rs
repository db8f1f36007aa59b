//! Creating, moving and dropping branches and tags ("Snapshot References" in the specification).

use super::builder::MetadataBuilder;
use crate::error::Result;
use crate::format::Operation;
use crate::format::iceberg::metadata::snapshot::{MAIN, SnapshotRef};
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::format::iceberg::state::TableState;
use crate::{bail, err};

/// Applies an operation on refs. Any other operation changes nothing.
pub fn edit_ref(base: &TableState, builder: &mut MetadataBuilder, operation: &Operation, now_ms: i64) -> Result<()> {
    match operation {
        Operation::CreateRef { name, branch, version } => {
            if name == MAIN || base.metadata.refs.contains_key(name) {
                bail!(AlreadyExists, "the table has a branch or tag \"{name}\" already");
            }
            builder.set_ref(name, base.version(version)?.id, *branch, now_ms);
        }
        Operation::DropRef { name } => {
            if name == MAIN {
                bail!(InvalidArgument, "the branch \"{MAIN}\" cannot be dropped");
            }
            if name == base.branch_name() {
                bail!(InvalidArgument, "the branch \"{name}\" cannot be dropped through its own handle");
            }
            existing(&base.metadata, name)?;
            builder.remove_ref(name);
        }
        Operation::FastForward { name, to } => fast_forward(&base.metadata, builder, name, to, now_ms)?,
        _ => {}
    }
    Ok(())
}

/// Moves the branch `name` to the head of the ref `to`.
fn fast_forward(
    metadata: &TableMetadata,
    builder: &mut MetadataBuilder,
    name: &str,
    to: &str,
    now_ms: i64,
) -> Result<()> {
    let old_head = metadata.head(name);
    let new_head = existing(metadata, to)?.snapshot_id;

    // An empty table has no ref for `main` yet.
    let is_empty_main = name == MAIN && old_head.is_none();
    if !is_empty_main && !existing(metadata, name)?.is_branch {
        bail!(InvalidArgument, "\"{name}\" is a tag, and tags do not move");
    }
    if let Some(old_head) = old_head
        && !metadata.ancestors(Some(new_head)).iter().any(|snapshot| snapshot.id == old_head)
    {
        bail!(InvalidArgument, "\"{name}\" cannot be fast-forwarded, as \"{to}\" does not descend from it");
    }

    builder.rely_on(to);
    if old_head != Some(new_head) {
        // Later than every date so far, even by a slow clock, or time travel would find the move too early.
        builder.set_ref(name, new_head, true, now_ms.max(metadata.last_updated_ms.saturating_add(1)));
    }
    Ok(())
}

fn existing<'a>(metadata: &'a TableMetadata, name: &str) -> Result<&'a SnapshotRef> {
    metadata.refs.get(name).ok_or_else(|| err!(NotFound, "the table has no branch or tag \"{name}\""))
}
