//! The table properties and summary keys that both readers and writers use.

/// Table properties with this prefix are our own bookkeeping, which callers neither see nor set.
pub const PRIVATE_PREFIX: &str = "lakelet.";

/// A vacuum changes this property to make the writes that are in flight start again.
pub const VACUUM_FENCE: &str = "lakelet.vacuum-fence";

/// The property that holds the last `txn` version of an application.
pub fn app_property(app_id: &str) -> String {
    format!("{PRIVATE_PREFIX}txn.{app_id}")
}

/// In the summary of a restore, whose parent is the restored snapshot: the head that it took over from.
pub const REPLACED_HEAD: &str = "lakelet.replaced-snapshot-id";

/// A JSON list of the locations that a copied table had before. Its older snapshots record paths under them.
pub const FORMER_LOCATIONS: &str = "lakelet.former-locations";

/// What our snapshots give as their `engine-name`.
pub const ENGINE: &str = "lakelet";

/// The folder of new metadata files, in place of `metadata` under the root. It is Java's property.
pub const METADATA_PATH: &str = "write.metadata.path";
