//! The names of metadata files, which tell how a table commits ("File System Tables" and "Metastore Tables" in the
//! specification).

use super::metadata::Metadata;
use crate::io::path;

pub const PLAIN: &str = ".metadata.json";
const GZIPPED: &str = ".gz.metadata.json";

/// Above this, the number in a name is the time at which a catalog exported the file.
pub const MAX_VERSION: u64 = 999_999_999;

#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    /// `v7.metadata.json`. Creating the file is the commit.
    Versioned(u64),
    /// `00007-….metadata.json`. The file is committed only if a catalog went on to point at it.
    Catalog(u64),
    Other,
}

/// A metadata file's name without its suffix.
pub fn stem(file: &str) -> Option<&str> {
    [GZIPPED, PLAIN, ".metadata.json.gz"].iter().find_map(|suffix| path::name(file).strip_suffix(suffix))
}

/// `None` if this is not a metadata file.
pub fn parse(file: &str) -> Option<Name> {
    let stem = stem(file)?;
    let prefix = stem.split_once('-').map_or(stem, |(prefix, _)| prefix);
    let digits = prefix.strip_prefix('v').unwrap_or(prefix);
    Some(match digits.parse().ok().filter(|_| !digits.starts_with('+')) {
        Some(number) if prefix == stem && digits != prefix && number <= MAX_VERSION => Name::Versioned(number),
        Some(number) => Name::Catalog(number),
        None => Name::Other,
    })
}

/// The number in either kind of name.
pub fn number_of(file: &str) -> Option<u64> {
    if let Some(Name::Versioned(number) | Name::Catalog(number)) = parse(file) { Some(number) } else { None }
}

pub fn version_of(file: &str) -> Option<u64> {
    if let Some(Name::Versioned(version)) = parse(file) { Some(version) } else { None }
}

/// The file that a commit on top of `base` creates, if the table commits by path.
pub fn successor(base: &Metadata) -> Option<String> {
    Some(versioned(path::parent(&base.path), version_of(&base.path)? + 1, is_gzipped(base)))
}

pub fn versioned(folder: &str, version: u64, gzipped: bool) -> String {
    path::join(folder, &format!("v{version}{}", if gzipped { GZIPPED } else { PLAIN }))
}

pub fn is_gzipped(metadata: &Metadata) -> bool {
    metadata.property("write.metadata.compression-codec").is_some_and(|codec| codec.eq_ignore_ascii_case("gzip"))
}
