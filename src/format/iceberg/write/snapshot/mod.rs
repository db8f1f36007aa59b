//! Makes a new snapshot out of its parent and the files that a write added and removed.

mod deletes;
pub mod producer;
pub mod rewrite;
pub mod summary;
pub mod update;
