//! Every file below a table's root, and the time by the store's clock.

use bytes::Bytes;
use futures::TryStreamExt;

use crate::error::Result;
use crate::io::{Entry, Io, Reservation, path};
use crate::{bail, err};

/// Starts the name of the scratch file that reads the store's clock. Every engine ignores such a hidden file.
const CLOCK_PREFIX: &str = ".lakelet-clock-";

/// The files below a root, charged to the budget.
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The store's time just before the listing, if it was asked for.
    pub store_time_ms: Option<i64>,
    _memory: Reservation,
}

impl Listing {
    /// Lists, and writes nothing.
    pub async fn read(io: &Io, root: &str) -> Result<Listing> {
        let mut entries = Vec::new();
        let mut memory = io.reservation("the list of the table's files");
        let mut found = io.walk(root);
        while let Some(entry) = found.try_next().await? {
            io.pace(entry.path.len()).await?;
            // Each is listed, and then indexed.
            memory.grow(entry.path.len() + 2 * size_of::<Entry>())?;
            entries.push(entry);
        }
        Ok(Listing { entries, store_time_ms: None, _memory: memory })
    }

    /// A device's clock can be wrong by any amount, and no store has a call that tells its own. So this
    /// writes a scratch file first, and takes the time that the listing shows for it.
    pub async fn read_with_time(io: &Io, root: &str) -> Result<Listing> {
        let scratch = path::join(root, &format!("{CLOCK_PREFIX}{}", io.uuid()));
        let listed = match io.put(&scratch, Bytes::from_static(b"0")).await {
            Ok(()) => Listing::read(io, root).await,
            Err(error) => Err(error),
        };
        // If it stays behind, it harms nothing.
        io.shielded().delete(&scratch).await.unwrap_or_default();

        let mut listing = listed?;
        let unlisted = || err!(Corrupt, "the listing of {root} lacks a file just written, so it cannot be trusted");
        let clock = listing.entries.iter().find(|entry| entry.name() == path::name(&scratch)).ok_or_else(unlisted)?;
        if clock.modified_ms <= 0 {
            bail!(
                Unsupported,
                "the store lists no modification times for {root}, and a vacuum needs them to tell the age of a file"
            );
        }
        listing.store_time_ms = Some(clock.modified_ms);
        Ok(listing)
    }

    /// When the newest file was written.
    pub fn newest_ms(&self) -> i64 {
        self.entries.iter().map(|entry| entry.modified_ms).max().unwrap_or(0)
    }
}
