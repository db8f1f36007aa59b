//! The memory of one row group's reader.
//!
//! Pages are slices of the buffers that they were fetched in, so only a buffer knows when it is freed. Each therefore
//! carries a [`Claim`], and the reader keeps its reservation above the sum of those.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::error::Error;
use crate::io::{Io, Reservation};

/// Names this memory in an error.
pub const PURPOSE: &str = "decoding a row group";

/// Why the work on a batch stopped. After all but a failure, it starts again from the batch's first row.
pub enum Halt {
    Failed(Error),
    /// The reader needs this many bytes in all, and cannot have them at once.
    NoRoom(usize),
    /// The rows are much larger than those before them. The batch grew too large at this row, or soon after it.
    TooManyRows(u64),
    /// A page refers to a dictionary that has been dropped.
    NeedsDictionary,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error)
    }
}

/// Adds up the claims that exist. It is atomic only because [`Bytes`] must be `Send`.
#[derive(Clone, Default)]
pub struct Gauge(Arc<AtomicUsize>);

/// Bytes that count until it is dropped.
pub struct Claim {
    gauge: Gauge,
    bytes: usize,
}

struct Claimed {
    bytes: Bytes,
    _claim: Claim,
}

impl Gauge {
    pub fn claim(&self, bytes: usize) -> Claim {
        self.0.fetch_add(bytes, Relaxed);
        Claim { gauge: self.clone(), bytes }
    }

    /// The same bytes, which count until their last slice is dropped.
    pub fn track(&self, bytes: Bytes) -> Bytes {
        self.claim(bytes.len()).attach(bytes)
    }
}

impl Claim {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn resize(&mut self, bytes: usize) {
        self.gauge.0.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
        self.bytes = bytes;
    }

    /// Makes the claim last as long as any slice of `bytes`.
    pub fn attach(self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Claimed { bytes, _claim: self })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.resize(0);
    }
}

impl AsRef<[u8]> for Claimed {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A reservation, and what is in use of it. It does not shrink by itself, so the next batch has room too.
pub struct Room {
    io: Io,
    pub gauge: Gauge,
    pub reserved: Reservation,
}

impl Room {
    pub fn new(io: &Io, reserved: Reservation) -> Room {
        Room { io: io.clone(), gauge: Gauge::default(), reserved }
    }

    pub fn in_use(&self) -> usize {
        self.gauge.0.load(Relaxed)
    }

    /// Makes sure that `more` bytes fit beside those in use. It never waits, as it holds memory.
    pub fn make(&mut self, more: usize) -> Result<(), Halt> {
        let needed = self.in_use().saturating_add(more);
        let missing = needed.saturating_sub(self.reserved.bytes());
        if missing == 0 || self.io.try_grow(&mut self.reserved, missing) { Ok(()) } else { Err(Halt::NoRoom(needed)) }
    }

    /// As [`Room::make`], for bytes that the reader can do without.
    pub fn make_if_spare(&mut self, more: usize) -> bool {
        let needed = self.in_use().saturating_add(more);
        let missing = needed.saturating_sub(self.reserved.bytes());
        missing == 0 || (missing <= self.io.spare_bytes() && !self.io.has_waiters() && self.reserved.try_resize(needed))
    }

    /// Gives back what is not in use.
    pub fn shrink(&mut self) {
        self.reserved.try_resize(self.in_use().min(self.reserved.bytes()));
    }
}
