//! Turns manifests into slices: those of one snapshot, or those that each snapshot changed.

pub mod changes;
pub mod delete_index;
mod manifest_bounds;
pub mod plan;
