//! Which table properties a caller may set, and the features that they need.

use super::super::properties::{self, *};
use super::super::protocol::{self, Protocol};
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::Result;
use crate::format::Properties;

/// Properties that turn a feature on.
const SWITCHES: [(&str, &str); 5] = [
    (APPEND_ONLY, protocol::APPEND_ONLY),
    (CHANGE_DATA_FEED, protocol::CHANGE_DATA_FEED),
    (IN_COMMIT_TIMESTAMPS, protocol::IN_COMMIT_TIMESTAMP),
    (TYPE_WIDENING, protocol::TYPE_WIDENING),
    ("delta.enableDeletionVectors", protocol::DELETION_VECTORS),
];

/// Properties that writers keep, and that no caller sets.
const KEPT_BY_WRITERS: [&str; 5] =
    [MAX_COLUMN_ID, IN_COMMIT_TIMESTAMPS_SINCE_MS, IN_COMMIT_TIMESTAMPS_SINCE_VERSION, PRIMARY_KEY, VACUUM_FENCE];

/// The properties to store when the caller wants `wanted` in place of `old`. Raises the protocol to match.
pub fn apply(old: &Properties, wanted: &Properties, protocol: &mut Protocol) -> Result<Properties> {
    let mut stored = Properties::new();
    for (key, value) in wanted {
        let is_new = old.get(key) != Some(value);
        if is_new && apply_to_protocol(key, value, protocol)? {
            continue;
        }
        if is_new {
            check(wanted, key, value)?;
            require_feature(wanted, key, value, protocol)?;
        }
        stored.insert(key.clone(), value.clone());
    }
    carry(old, &mut stored, &KEPT_BY_WRITERS);
    Ok(stored)
}

/// Makes `to` agree with `from` on these keys.
pub fn carry(from: &Properties, to: &mut Properties, keys: &[&str]) {
    to.retain(|key, _| !keys.contains(&key.as_str()));
    to.extend(from.iter().filter(|(key, _)| keys.contains(&key.as_str())).map(|(k, v)| (k.clone(), v.clone())));
}

/// Whether the property is an order to the protocol, which is not stored.
fn apply_to_protocol(key: &str, value: &str, protocol: &mut Protocol) -> Result<bool> {
    match (key, key.strip_prefix("delta.feature."), value.trim().parse()) {
        ("delta.minReaderVersion", _, Ok(version @ 1..=3)) => protocol.raise(version, if version == 2 { 5 } else { 1 }),
        ("delta.minWriterVersion", _, Ok(version @ 1..=7)) => protocol.raise(1, version),
        ("delta.minReaderVersion" | "delta.minWriterVersion", ..) => bail!(Unsupported, "{key} cannot be {value}"),
        (_, Some(feature), _) if matches!(value, "supported" | "enabled") => protocol.require(feature)?,
        (_, Some(_), _) => bail!(InvalidArgument, "{key} can only be set to 'supported'"),
        _ => return Ok(false),
    }
    Ok(true)
}

/// A value that Spark cannot parse would stop it from using the table.
fn check(wanted: &Properties, key: &str, value: &str) -> Result<()> {
    let is_switch = key.starts_with("delta.enable") || [APPEND_ONLY, STATS_AS_JSON, STATS_AS_STRUCT].contains(&key);
    let within = |least: i64| properties::number(wanted, key).is_some_and(|n| (least..=i32::MAX.into()).contains(&n));
    let (valid, expected) = match key {
        _ if KEPT_BY_WRITERS.contains(&key) => bail!(InvalidArgument, "{key} is kept by the writer, and cannot be set"),
        MIRRORS => bail!(Unsupported, "UniForm ({key}) is not supported"),
        CODEC => return Codec::for_writing(value).map(drop),
        CHECKPOINT_INTERVAL => (within(1), "a positive number"),
        INDEXED_COLUMNS => (within(-1), "a number from -1"),
        FILE_RETENTION | LOG_RETENTION => (parse_duration(value).is_some(), "a duration such as 'interval 7 days'"),
        TARGET_FILE_SIZE => (parse_size(value).is_some(), "a size such as '64mb'"),
        "delta.checkpointPolicy" => (matches!(value, "classic" | "v2"), "'classic' or 'v2'"),
        _ => (!is_switch || flag(wanted, key).is_some(), "'true' or 'false'"),
    };
    if !valid {
        bail!(InvalidArgument, "the property {key} must be {expected}, not '{value}'");
    }
    Ok(())
}

fn require_feature(wanted: &Properties, key: &str, value: &str, protocol: &mut Protocol) -> Result<()> {
    let is_on = flag(wanted, key) == Some(true);
    match SWITCHES.iter().find(|(switch, _)| *switch == key) {
        Some((_, feature)) if is_on => protocol.require(feature),
        None if is_on && key.starts_with("delta.enable") && key != LOG_CLEANUP => {
            bail!(Unsupported, "the Delta feature that {key} turns on is not supported")
        }
        _ if key.starts_with(CONSTRAINT_PREFIX) => protocol.require(protocol::CHECK_CONSTRAINTS),
        _ if key == COLUMN_MAPPING && !value.eq_ignore_ascii_case("none") => protocol.require(protocol::COLUMN_MAPPING),
        _ if key == "delta.checkpointPolicy" && value == "v2" => protocol.require(protocol::V2_CHECKPOINT),
        _ => Ok(()),
    }
}
