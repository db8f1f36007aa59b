//! Everything that adds to the log or cleans it up. Nothing outside this folder imports from it.
//!
//! `writer` is the way in. It checks the table's rules, has `define` work out any new protocol and metadata, and
//! starts a `transaction`. That gives the engine a `layout` for its data files, spells the `commit`, and publishes it.

pub mod checkpoint;
mod cloning;
mod commit;
mod confirm;
mod define;
mod expiry;
mod file_set;
mod layout;
mod locations;
mod ownership;
mod properties;
mod protocol;
mod rules;
mod schema;
mod settings;
mod stats;
mod table_config;
mod time_partitions;
mod transaction;
mod vacuum;
mod vectors;
mod writer;
