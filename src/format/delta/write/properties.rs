//! The table properties that only writers act on, beside those that readers know too.

use crate::format::Properties;
pub use crate::format::delta::properties::*;

pub const APPEND_ONLY: &str = "delta.appendOnly";
pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
pub const CODEC: &str = "delta.parquet.compression.codec";
pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub const IN_COMMIT_TIMESTAMPS_SINCE_MS: &str = "delta.inCommitTimestampEnablementTimestamp";
pub const IN_COMMIT_TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
pub const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
pub const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
pub const LOG_RETENTION: &str = "delta.logRetentionDuration";
pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub const STATS_AS_JSON: &str = "delta.checkpoint.writeStatsAsJson";
pub const STATS_AS_STRUCT: &str = "delta.checkpoint.writeStatsAsStruct";
pub const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
pub const TYPE_WIDENING: &str = "delta.enableTypeWidening";

/// A whole-number property. `None` if it is absent or cannot be read.
pub fn number(properties: &Properties, key: &str) -> Option<i64> {
    properties.get(key)?.trim().parse().ok()
}
