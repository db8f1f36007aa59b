//! The table properties that we act on.

use crate::format::Properties;

pub const APPEND_ONLY: &str = "delta.appendOnly";
pub const CHANGE_DATA_FEED: &str = "delta.enableChangeDataFeed";
pub const CHECKPOINT_INTERVAL: &str = "delta.checkpointInterval";
pub const CODEC: &str = "delta.parquet.compression.codec";
pub const COLUMN_MAPPING: &str = "delta.columnMapping.mode";
pub const CONSTRAINT_PREFIX: &str = "delta.constraints.";
pub const FILE_RETENTION: &str = "delta.deletedFileRetentionDuration";
pub const IN_COMMIT_TIMESTAMPS: &str = "delta.enableInCommitTimestamps";
pub const IN_COMMIT_TIMESTAMPS_SINCE_MS: &str = "delta.inCommitTimestampEnablementTimestamp";
pub const IN_COMMIT_TIMESTAMPS_SINCE_VERSION: &str = "delta.inCommitTimestampEnablementVersion";
pub const INDEXED_COLUMNS: &str = "delta.dataSkippingNumIndexedCols";
pub const LOG_CLEANUP: &str = "delta.enableExpiredLogCleanup";
pub const LOG_RETENTION: &str = "delta.logRetentionDuration";
pub const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub const MIRRORS: &str = "delta.universalFormat.enabledFormats";
pub const STATS_AS_JSON: &str = "delta.checkpoint.writeStatsAsJson";
pub const STATS_AS_STRUCT: &str = "delta.checkpoint.writeStatsAsStruct";
pub const STATS_COLUMNS: &str = "delta.dataSkippingStatsColumns";
pub const TARGET_FILE_SIZE: &str = "delta.targetFileSize";
pub const TYPE_WIDENING: &str = "delta.enableTypeWidening";

/// A JSON list of the stored names of top-level columns.
pub const PRIMARY_KEY: &str = "lakelet.primaryKey";
/// The version of the last forced vacuum. Its change stops every write that began before it.
pub const VACUUM_FENCE: &str = "lakelet.vacuumFence";
/// These two are our own record, and are not shown as properties.
pub const PRIVATE: [&str; 2] = [PRIMARY_KEY, VACUUM_FENCE];

const DAY_MS: i64 = 86_400_000;

pub fn flag(properties: &Properties, key: &str) -> Option<bool> {
    properties.get(key)?.trim().to_ascii_lowercase().parse().ok()
}

pub fn number(properties: &Properties, key: &str) -> Option<i64> {
    properties.get(key)?.trim().parse().ok()
}

/// A duration that cannot be read is endless, so that nothing is deleted by mistake.
pub fn retention_ms(properties: &Properties, key: &str, default_days: i64) -> i64 {
    const ENDLESS: i64 = 1_000_000 * DAY_MS;
    properties.get(key).map_or(default_days * DAY_MS, |text| parse_duration(text).unwrap_or(ENDLESS).min(ENDLESS))
}

/// `interval 1 week 2 days`, in milliseconds.
pub fn parse_duration(text: &str) -> Option<i64> {
    let text = text.to_ascii_lowercase();
    let words: Vec<&str> = text.split_whitespace().filter(|word| *word != "interval").collect();
    let add = |total: i64, pair: &[&str]| {
        let unit = match pair.get(1)?.trim_end_matches('s') {
            "week" => 7 * DAY_MS,
            "day" => DAY_MS,
            "hour" => 3_600_000,
            "minute" => 60_000,
            "second" => 1000,
            "millisecond" => 1,
            "microsecond" | "nanosecond" => 0,
            _ => return None,
        };
        total.checked_add(i64::from(pair[0].parse::<u32>().ok()?).checked_mul(unit)?)
    };
    words.chunks(2).try_fold(0, add).filter(|_| !words.is_empty())
}

/// `1048576` or `100mb`.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "k", "m", "g"].iter().position(|known| *known == unit.trim_end_matches('b'))?;
    digits.parse::<u64>().ok()?.checked_mul(1 << (10 * power)).filter(|size| *size > 0)
}
