//! Metadata records full paths under the table's `location`. A table may be reached by another name,
//! or have been copied, so those paths are moved to the root that it was opened at, and back.

use serde_json::Value as Json;

use super::json;
use super::properties::FORMER_LOCATIONS;
use super::table_metadata::TableMetadata;
use crate::bail;
use crate::error::Result;
use crate::io::path;

/// Every path is compared with each former location.
const MAX_FORMER_LOCATIONS: usize = 64;

/// Translates between recorded paths and the places where the files are.
#[derive(Clone)]
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers read some of the fields"))]
pub struct Paths {
    /// Where the table was opened.
    pub root: String,
    /// Where its metadata says that it is.
    pub location: String,
    /// The locations that it had before it was copied, newest first.
    pub former: Vec<String>,
    /// Whether the root holds only metadata, for data files that lie under the recorded location. Paimon does that.
    pub is_export: bool,
}

impl Paths {
    /// For a table that has had no other location.
    pub fn new(root: &str, location: &str) -> Paths {
        let location = without_dot(location).trim_end_matches('/').to_owned();
        Paths { root: root.to_owned(), location, former: Vec::new(), is_export: false }
    }

    /// For the table with this metadata, opened at `root`.
    pub fn of(root: &str, metadata: &TableMetadata) -> Paths {
        let mut paths = Paths::new(root, &metadata.location);
        if let Some(Ok(former)) = metadata.property(FORMER_LOCATIONS).map(json::parse) {
            let newest_first = json::list(&former).iter().filter_map(Json::as_str);
            paths.former = newest_first.take(MAX_FORMER_LOCATIONS).map(str::to_owned).collect();
        }

        // A table that records its metadata where that is has not been moved, whatever its location says.
        if paths.location != root
            && let Some(list) = metadata.snapshots.last().and_then(|snapshot| snapshot.manifest_list())
            && paths.split(&list).is_none()
            && path::relative(root, &list).is_some()
        {
            return Paths { is_export: true, ..Paths::new(root, root) };
        }
        paths
    }

    /// The nearest location that a recorded path lies under, and the rest of the path.
    fn split<'a>(&self, recorded: &'a str) -> Option<(&str, &'a str)> {
        let climbs = climbs(recorded);
        let below = |location: &str| {
            let spelt_alike = recorded.strip_prefix(location).and_then(|rest| rest.strip_prefix('/'));
            spelt_alike.filter(|_| !climbs).or_else(|| path::relative(location, recorded))
        };

        let locations = std::iter::once(&self.location).chain(&self.former);
        let splits = locations.filter_map(|location| Some((location.as_str(), below(location)?)));
        splits.min_by_key(|(_, below)| below.len())
    }

    /// Where the file with this recorded path is.
    pub fn resolve(&self, recorded: &str) -> Result<String> {
        let recorded = without_dot(recorded);
        Ok(match self.split(recorded) {
            Some((_, below)) => path::join(&self.root, below),
            None if path::is_absolute(recorded) => path::normalize(recorded),
            None if climbs(recorded) => bail!(Corrupt, "the relative path {recorded} leads out of the table"),
            None => path::join(&self.root, recorded),
        })
    }

    /// The path to record for a file.
    #[cfg(feature = "write")]
    pub fn record(&self, file: &str) -> String {
        path::relative(&self.root, file).map_or_else(|| file.to_owned(), |below| path::join(&self.location, below))
    }

    /// For a path under a former location, the path that leads other engines to the file today.
    #[cfg(feature = "write")]
    pub fn updated(&self, recorded: &str) -> Option<String> {
        let (location, below) = self.split(without_dot(recorded))?;
        (location != self.location).then(|| path::join(&self.location, below))
    }
}

/// Whether a path has a `..` segment.
fn climbs(path: &str) -> bool {
    path.contains("..") && path.split(['/', '\\']).any(|segment| segment == "..")
}

fn without_dot(path: &str) -> &str {
    path.strip_prefix("./").unwrap_or(path)
}
