//! What the three formats have in common: types, values, partitions, and files with overlays.

pub mod arrow;
mod bounds;
mod cast;
pub mod decimal;
pub mod gather;
mod partition;
mod schema;
mod slice;
pub mod time;
mod type_text;
mod value;

pub use bounds::{Bounds, ColumnBounds, ExactStats};
pub use partition::{PartitionField, PartitionSpec, SortKey, Transform};
pub use schema::{Field, Matching, Schema, Type, find_by_name, same_but_for_case};
pub use slice::{DataFile, FileKind, Inherited, Overlay, Slice};
pub use type_text::quote_name;
pub use value::Value;

#[cfg(test)]
mod tests;

/// The column that says what happened to a row, in a change feed and in Delta's change files.
pub const CHANGE_TYPE: &str = "_change_type";
