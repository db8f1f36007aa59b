//! The table metadata file and its parts ("Table Metadata" and appendix C in the specification).

pub mod cursor;
pub mod defaults;
pub mod history;
pub mod json;
pub mod name_mapping;
pub mod parse;
pub mod partition;
pub mod parts;
pub mod paths;
pub mod properties;
pub mod schema;
pub mod snapshot;
pub mod table_metadata;
