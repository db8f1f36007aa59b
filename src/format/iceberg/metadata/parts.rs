//! A metadata file or a manifest as a stream of parts, so that its size does not decide the memory that it takes.

use std::ops::Range;

use bytes::Bytes;
use futures::stream::{self, StreamExt};

use crate::bail;
use crate::error::{Code, Result};
use crate::io::{Io, Share};
use crate::limits::STREAMED_METADATA_BYTES;
use crate::read::Stream;

/// The ranges of a large file that are in memory or on their way.
const RANGES_AT_ONCE: usize = 3;

/// However small the budget, a file of this size is fetched whole.
const LEAST_WHOLE_BYTES: usize = 256 << 10;

/// A file whose bytes are still to be read. Its reader charges [`FileParts::held_bytes`] to the budget.
pub struct FileParts {
    /// The size of the whole file.
    pub size: u64,
    /// The most that the parts hold at once.
    pub held_bytes: usize,
    /// In order.
    pub parts: Stream<Bytes>,
}

/// A larger file is fetched in ranges.
pub fn whole_file_bytes(io: &Io) -> usize {
    io.share(Share::MetadataWave).max(LEAST_WHOLE_BYTES)
}

impl FileParts {
    /// For a file that is in memory.
    pub fn of_bytes(bytes: Bytes) -> FileParts {
        FileParts { size: bytes.len() as u64, held_bytes: bytes.len(), parts: stream::iter([Ok(bytes)]).boxed_local() }
    }

    /// For a file of unknown size. A small one takes one request. `None` if it is not there.
    pub async fn find(io: &Io, path: &str) -> Result<Option<FileParts>> {
        match io.find_up_to(path, whole_file_bytes(io)).await {
            Err(error) if error.code() == Code::Limit => FileParts::in_ranges(io, path).await.map(Some),
            found => Ok(found?.map(|object| FileParts::of_bytes(object.bytes))),
        }
    }

    /// For a file that is known to be large. It asks for the size alone.
    pub async fn in_ranges(io: &Io, path: &str) -> Result<FileParts> {
        let (_, size) = io.get_tail(path, 1).await?;
        if size > STREAMED_METADATA_BYTES {
            bail!(Limit, "{path} is larger than the limit of {} MB for such a file", STREAMED_METADATA_BYTES >> 20);
        }

        let held_bytes = whole_file_bytes(io);
        let step = held_bytes / RANGES_AT_ONCE;
        let ranges = (0..size).step_by(step).map(move |start| start..size.min(start + step as u64));

        let io = io.clone();
        let path = path.to_owned();
        let fetch = move |range: Range<u64>| {
            let io = io.clone();
            let path = path.clone();
            async move { io.get_range(&path, range).await }
        };
        Ok(FileParts {
            size,
            held_bytes,
            parts: stream::iter(ranges).map(fetch).buffered(RANGES_AT_ONCE).boxed_local(),
        })
    }
}
