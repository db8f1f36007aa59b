//! What a vacuum commits before it deletes, so that other writers know which versions are gone.

use crate::bail;
use crate::error::Result;
use crate::format::Expiry;
use crate::format::delta::log::discover;
use crate::format::delta::snapshot::DeltaSnapshot;
use crate::io::Io;

/// The value of the property `VACUUM_FENCE`, for a forced vacuum that commits `version`.
pub fn fence(version: u64, expiry: &Expiry) -> String {
    format!("{version} {}", expiry.cutoff_ms)
}

/// A vacuum commits its cutoff before it deletes, as the version of this application. Unlike a change
/// of metadata, that stops no other writer.
pub const VACUUM_APP: &str = "lakelet.vacuum";

/// The `txn` that a vacuum commits. Its cutoff never moves back.
pub async fn app_version(io: &Io, base: &DeltaSnapshot, expiry: &Expiry) -> Result<(String, i64)> {
    let earlier_ms = base.txn_version(io, VACUUM_APP).await?.unwrap_or(i64::MIN);
    Ok((VACUUM_APP.into(), earlier_ms.max(expiry.cutoff_ms)))
}

/// Refuses a version that a vacuum has given up. Its files may still be there, and about to be deleted.
pub async fn require_retained(io: &Io, base: &DeltaSnapshot, version: u64) -> Result<()> {
    let Some(cutoff_ms) = base.txn_version(io, VACUUM_APP).await? else { return Ok(()) };

    // A version is expired if it had been superseded by the cutoff.
    let index = discover::list_from(io, &base.log, version + 1).await?.unwrap_or_default();
    if index.commits.get(&(version + 1)).is_none_or(|successor| successor.file.modified_ms <= Some(cutoff_ms)) {
        bail!(NotFound, "version {version} cannot be restored or cloned: a vacuum has expired it");
    }
    Ok(())
}
