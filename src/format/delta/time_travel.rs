//! From an [`At`] to the version that it names.

use std::rc::Rc;

use super::json::NANOS_PER_MS;
use super::log::Log;
use super::snapshot::{DeltaSnapshot, parse_version};
use super::timing;
use crate::bail;
use crate::error::Result;
use crate::format::At;
use crate::io::Io;
use crate::model::Value;

/// Loads the table at `root`. `None` if there is no log.
pub async fn open(io: &Io, root: &str, at: &At) -> Result<Option<Rc<DeltaSnapshot>>> {
    // Detection asks every format, so a version that is not Delta's is an error only if there is a log.
    let wanted = match at {
        At::Version(text) | At::Pinned(text) => pinned_version(text).ok(),
        _ => None,
    };
    match DeltaSnapshot::open(io, Log::new(io, root), wanted).await? {
        Some(snapshot) => resolve(snapshot, io, at).await.map(Some),
        None => Ok(None),
    }
}

/// The version that `at` names, as seen from the snapshot `from`: a time after that snapshot gives that snapshot.
pub async fn resolve(from: Rc<DeltaSnapshot>, io: &Io, at: &At) -> Result<Rc<DeltaSnapshot>> {
    match at {
        At::Newest => Ok(from),
        At::Version(text) => from.at_version(io, parse_version(text)?).await,
        At::Timestamp(ms) => {
            let Some(version) = timing::version_at(&from, io, *ms).await? else {
                let time = Value::Timestamp(i128::from(*ms) * NANOS_PER_MS);
                bail!(NotFound, "the table has no version from {time} or earlier");
            };
            from.at_version(io, version).await
        }
        At::Pinned(wanted) => {
            let snapshot = from.at_version(io, pinned_version(wanted)?).await?;
            if pin(&snapshot) != *wanted {
                return Err(snapshot.replaced_error());
            }
            Ok(snapshot)
        }
        At::Branch(name) | At::Ref(name) => bail!(Unsupported, "Delta has no branches or tags, so no ref \"{name}\""),
    }
}

/// The version and the table's id, with a space between them.
pub fn pin(snapshot: &DeltaSnapshot) -> String {
    format!("{} {}", snapshot.version, snapshot.table.metadata.id)
}

/// Whether `pin` names some version of the snapshot's table.
pub fn is_pin_of_table(pin: &str, snapshot: &DeltaSnapshot) -> bool {
    pin.split_once(' ').is_some_and(|(_, id)| id == snapshot.table.metadata.id)
}

fn pinned_version(pin: &str) -> Result<u64> {
    parse_version(pin.split(' ').next().unwrap_or(pin))
}
