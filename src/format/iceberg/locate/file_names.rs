//! The names of metadata files, which tell how a table commits ("File System Tables" and "Metastore Tables" in the
//! specification).

use crate::format::iceberg::metadata::table_metadata::TableMetadata;
use crate::io::path;

/// How the name of an uncompressed metadata file ends.
pub const PLAIN_SUFFIX: &str = ".metadata.json";
const GZIPPED_SUFFIX: &str = ".gz.metadata.json";

/// Above this, the number in a name is the time at which a catalog exported the file.
pub const MAX_VERSION: u64 = 999_999_999;

/// What a metadata file's name says.
#[derive(Clone, Copy, PartialEq)]
pub enum FileName {
    /// `v7.metadata.json`. Creating the file is the commit.
    Versioned(u64),
    /// `00007-….metadata.json`. The file is committed only if a catalog went on to point at it.
    Catalog(u64),
    /// A name without a number.
    Other,
}

/// A metadata file's name without its suffix. Gzip has two ("Naming for GZIP compressed Metadata JSON files").
pub fn stem(file: &str) -> Option<&str> {
    [GZIPPED_SUFFIX, PLAIN_SUFFIX, ".metadata.json.gz"].iter().find_map(|suffix| path::name(file).strip_suffix(suffix))
}

/// `None` if this is not a metadata file.
pub fn parse(file: &str) -> Option<FileName> {
    let stem = stem(file)?;
    let prefix = stem.split_once('-').map_or(stem, |(prefix, _)| prefix);
    let digits = prefix.strip_prefix('v').unwrap_or(prefix);
    let is_v_and_digits = prefix == stem && digits != prefix;

    // Rust's parser would take a sign.
    let number = digits.parse().ok().filter(|_| !digits.starts_with('+'));
    Some(match number {
        Some(number) if is_v_and_digits && number <= MAX_VERSION => FileName::Versioned(number),
        Some(number) => FileName::Catalog(number),
        None => FileName::Other,
    })
}

/// The number in either kind of name.
pub fn number_of(file: &str) -> Option<u64> {
    match parse(file)? {
        FileName::Versioned(number) | FileName::Catalog(number) => Some(number),
        FileName::Other => None,
    }
}

/// The N of `vN.metadata.json`. `None` for any other name.
pub fn version_of(file: &str) -> Option<u64> {
    match parse(file)? {
        FileName::Versioned(version) => Some(version),
        _ => None,
    }
}

/// The file that a commit on top of `base` creates, if the table commits by path.
pub fn successor(base: &TableMetadata) -> Option<String> {
    Some(versioned(path::parent(&base.path), version_of(&base.path)? + 1, is_gzipped(base)))
}

/// The path of `vN.metadata.json`.
pub fn versioned(folder: &str, version: u64, gzipped: bool) -> String {
    path::join(folder, &format!("v{version}{}", if gzipped { GZIPPED_SUFFIX } else { PLAIN_SUFFIX }))
}

/// Whether the table's next metadata file is to be gzipped.
pub fn is_gzipped(metadata: &TableMetadata) -> bool {
    metadata.property("write.metadata.compression-codec").is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"))
}

/// The folder of the metadata files, under the root.
pub const METADATA_FOLDER: &str = "metadata";
