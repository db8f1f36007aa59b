//! Encodes manifests and manifest lists, and chooses the manifests to merge.

pub mod avro_schemas;
pub mod bounds;
pub mod merge;
mod partition_stats;
pub mod writer;
