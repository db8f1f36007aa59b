//! Which `location` a commit by path records. Other engines follow recorded paths as they stand, so it is the place
//! where they will find the table.

use serde_json::{Value as Json, json};

use super::builder::MetadataBuilder;
use crate::bail;
use crate::error::Result;
use crate::format::Properties;
use crate::format::iceberg::metadata::paths::Paths;
use crate::format::iceberg::metadata::properties::{FORMER_LOCATIONS, METADATA_PATH};
use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::io::path;

/// While this property is true, the location stays as it is wherever the table is opened.
pub const KEEP_LOCATION: &str = "lakelet.keep-location";

/// The properties that name the folder of new data files, as Java's `LocationProviders` reads them.
pub const DATA_FOLDERS: [&str; 3] = ["write.data.path", "write.object-storage.path", "write.folder-storage.path"];

/// A root with one of these schemes says in full where it is, to any engine.
const SHARED_SCHEMES: [&str; 4] = ["file", "s3", "gs", "abfss"];

/// Other stores whose buckets can be opened as `s3://`.
const S3_COMPATIBLE_SCHEMES: [&str; 6] = ["gs", "oss", "cos", "cosn", "obs", "tos"];

/// Other engines reach R2 through its S3 API.
pub fn for_other_engines(root: &str) -> String {
    let Address { scheme: "r2", bucket, key } = Address::parse(root) else { return root.to_owned() };
    // Databricks writes `r2://BUCKET@ACCOUNT.r2.cloudflarestorage.com`.
    let bucket = bucket.split_once('@').map_or(bucket, |(bucket, _)| bucket);
    path::join(&format!("s3://{bucket}"), key)
}

/// The location to record for the option `recordedLocation`.
pub fn declared(given: &str) -> Result<String> {
    let location = given.trim_end_matches('/');
    let has_dots = location.split('/').any(|segment| segment == "." || segment == "..");
    // A query may hold a token, and no file's name can be added after it.
    if !path::is_absolute(location) || has_dots || location.contains(['?', '#']) {
        bail!(InvalidArgument, "recordedLocation must be a full location without a query, such as s3://bucket/table");
    }
    Ok(for_other_engines(location))
}

/// Whether a declared location is only the root in full, as `abfss://` is for `az://`, and so no other place.
pub fn spells_root(location: &str, root: &str) -> bool {
    let normalized = path::normalize(location);
    let full = Address::parse(&normalized);
    let short = Address::parse(root);
    let container = full.bucket.split_once('@').map(|(container, _)| container);
    normalized == root || (short.scheme == "az" && container == Some(short.bucket) && full.key == short.key)
}

/// A normalised location in its parts.
#[derive(Default)]
struct Address<'a> {
    scheme: &'a str,
    bucket: &'a str,
    key: &'a str,
}

impl Address<'_> {
    fn parse(location: &str) -> Address<'_> {
        let Some((scheme, rest)) = location.split_once("://") else { return Address::default() };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        Address { scheme, bucket, key }
    }
}

/// The location that a table should have in place of its own, if it has been copied or moved.
///
/// A root that differs from the location may also be another name for it: a CDN, or a store of the caller's.
pub fn after_move(paths: &Paths, metadata: &TableMetadata) -> Option<String> {
    let recorded = path::normalize(&paths.location);
    let actual = for_other_engines(&paths.root);
    if recorded == actual || metadata.bool_property(KEEP_LOCATION, false) {
        return None;
    }

    let old = Address::parse(&recorded);
    let new = Address::parse(&actual);
    let is_another_name = if paths.root.starts_with("r2://") {
        // A binding does not know its bucket, so the name in the root may be any.
        // Databricks reads its own spelling, which names the account.
        old.key == new.key && (old.scheme == "s3" || (old.scheme == "r2" && old.bucket.contains('@')))
    } else if new.scheme == "s3" && S3_COMPATIBLE_SCHEMES.contains(&old.scheme) {
        old.bucket == new.bucket && old.key == new.key
    } else {
        !SHARED_SCHEMES.contains(&new.scheme) && new.scheme != old.scheme
    };
    (!is_another_name).then_some(actual)
}

/// Gives a copied or moved table its real location. The snapshot producer then brings each branch's manifests up to
/// date with the branch's next snapshot.
pub fn follow_move(builder: &mut MetadataBuilder, paths: &Paths) {
    let Some(location) = after_move(paths, &builder.metadata) else { return };

    let mut former = paths.former.clone();
    former.retain(|former| path::normalize(former) != location);
    former.insert(0, paths.location.clone());
    builder.set_properties(Properties::from([(FORMER_LOCATIONS.to_owned(), json!(former).to_string())]));

    let paths = Paths { former, ..Paths::new(&paths.root, &location) };
    let metadata = &mut builder.metadata;
    metadata.location = location;
    for key in DATA_FOLDERS.into_iter().chain([METADATA_PATH]) {
        let updated = metadata.property(key).and_then(|folder| paths.updated(folder));
        metadata.properties.extend(updated.map(|folder| (key.to_owned(), folder)));
    }

    let update = |entries: &mut [Json], key: &str| {
        for entry in entries {
            if let Some(file) = entry[key].as_str().and_then(|file| paths.updated(file)) {
                entry[key] = file.into();
            }
        }
    };
    update(&mut metadata.metadata_log, "metadata-file");
    update(&mut metadata.statistics, "statistics-path");
    update(&mut metadata.partition_statistics, "statistics-path");
}
