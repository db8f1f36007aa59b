//! Deletes, in batches where the store has a request for that.

use futures::{StreamExt, TryStreamExt, stream};

use super::{Io, path};
use crate::error::Result;

/// The most that S3's `DeleteObjects` and an R2 binding take.
const BATCH_FILES: usize = 1000;

const SINGLE_DELETES_AT_ONCE: usize = 32;

impl Io {
    /// A missing file is fine.
    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        self.store()?.delete(&path::normalize(path)).await
    }

    /// Deletes files in no set order, in as few requests as the store allows. A missing file is fine.
    ///
    /// After an error, any of them may be gone.
    pub(crate) async fn delete_all(&self, paths: &[String]) -> Result<()> {
        for batch in paths.chunks(BATCH_FILES) {
            let mut remaining: Vec<String> = batch.iter().map(|file| path::normalize(file)).collect();
            if remaining.len() > 1 {
                remaining = self.store()?.delete_batch(remaining).await?;
            }
            // A request of its own tries a file again, and says why it cannot go.
            let deletes = stream::iter(&remaining).map(|file| self.delete(file));
            deletes.buffer_unordered(SINGLE_DELETES_AT_ONCE).try_collect::<()>().await?;
        }
        Ok(())
    }
}
