//! The finished files of one write, on their way to the store while later ones are encoded.

use std::task::Poll;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, poll};

use super::WrittenFile;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};

/// How many files are sent, or deleted again, at once.
pub const MAX_UPLOADS: usize = 32;

/// The uploads in flight, and the files that those before them stored.
pub struct Uploads {
    io: Io,
    pending: FuturesUnordered<LocalBoxFuture<'static, Finished>>,
    pending_bytes: usize,
    /// In the order in which they were started, with a blank for each that is still pending.
    files: Vec<WrittenFile>,
    files_memory: Reservation,
}

/// How one upload ended.
struct Finished {
    /// Its place in [`Uploads::files`].
    index: usize,
    held_bytes: usize,
    result: Result<WrittenFile>,
}

impl Uploads {
    /// Charges the list of stored files to the budget of `io`.
    pub fn new(io: &Io) -> Uploads {
        Uploads {
            io: io.clone(),
            pending: FuturesUnordered::new(),
            pending_bytes: 0,
            files: Vec::new(),
            files_memory: io
                .reservation("the list of written files (send rows in partition order, or fewer at a time)"),
        }
    }

    /// Starts an upload that holds `held_bytes` until it ends. Waits only while too much is in flight.
    pub async fn start(
        &mut self,
        held_bytes: usize,
        upload: LocalBoxFuture<'static, Result<WrittenFile>>,
    ) -> Result<()> {
        let index = self.files.len();
        self.files.push(WrittenFile::default());
        self.pending.push(upload.map(move |result| Finished { index, held_bytes, result }).boxed_local());
        self.pending_bytes += held_bytes;

        loop {
            let is_full = self.pending.len() >= MAX_UPLOADS || self.pending_bytes > self.io.share(Share::Uploads);
            let next = if is_full { Poll::Ready(self.pending.next().await) } else { poll!(self.pending.next()) };
            let Poll::Ready(Some(finished)) = next else { return Ok(()) };
            self.record(finished)?;
        }
    }

    /// Waits until every file is stored, or one has failed.
    pub async fn wait(&mut self) -> Result<()> {
        while let Some(finished) = self.pending.next().await {
            self.record(finished)?;
        }
        Ok(())
    }

    /// Waits until every upload has ended, however it does.
    pub async fn drain(&mut self) {
        while self.pending.next().await.is_some() {}
    }

    /// The stored files. Call it after [`Uploads::wait`].
    pub fn take_files(&mut self) -> Vec<WrittenFile> {
        std::mem::take(&mut self.files)
    }

    fn record(&mut self, Finished { index, held_bytes, result }: Finished) -> Result<()> {
        self.pending_bytes -= held_bytes;
        self.files[index] = result?;
        self.files_memory.grow(self.files[index].memory_size())?;
        self.io.report_progress();
        Ok(())
    }
}
