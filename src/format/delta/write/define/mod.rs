//! The protocol and metadata of a table that is created, altered, restored or cloned.

mod builder;
pub mod compatible;
mod tables;

pub use tables::{altered, cloned, new_table, restored};
