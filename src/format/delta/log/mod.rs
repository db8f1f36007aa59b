//! The `_delta_log` folder: which files make up a version, and the actions in them.

pub mod checkpoint;
pub mod commits;
pub mod discover;
mod folder;
pub mod index;
pub mod last_checkpoint;
pub mod lines;
pub mod place;
mod probe;
pub mod replay;
mod segment;

pub use folder::*;
pub use segment::*;
