//! Reads the Avro files that list a snapshot's files ("Manifests" and "Manifest Lists" in the specification).

pub mod avro;
pub mod entry;
mod field_ids;
pub mod file;
pub mod list;
pub mod reader;
pub mod totals;
pub mod values;
