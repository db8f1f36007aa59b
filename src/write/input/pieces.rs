//! The data of a write as it arrives: in pieces of bytes, pulled one at a time.

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::Result;

/// Some bytes of the data.
#[derive(Clone)]
pub enum Piece {
    /// Tagged values, one object for each row.
    #[cfg_attr(
        not(any(target_arch = "wasm32", test)),
        allow(dead_code, reason = "only the bridge to JavaScript sends them")
    )]
    Values(Bytes),
    /// Any part of one or more Arrow IPC streams.
    Arrow(Bytes),
}

impl Piece {
    /// The memory that it holds.
    pub(super) fn memory_size(&self) -> usize {
        let (Piece::Values(bytes) | Piece::Arrow(bytes)) = self;
        size_of::<Piece>() + bytes.len()
    }
}

/// Where the data comes from.
#[async_trait(?Send)]
pub trait Pieces {
    /// `None` after the last piece.
    async fn next(&mut self) -> Result<Option<Piece>>;

    /// Starts again. False if the data can be read only once.
    fn rewind(&mut self) -> bool;
}

/// Pieces in memory, which may stand for a stream.
#[cfg(any(test, feature = "testing"))]
pub struct Fixed {
    pub pieces: Vec<Piece>,
    pub position: usize,
    pub is_repeatable: bool,
}

#[cfg(any(test, feature = "testing"))]
impl Fixed {
    /// They can be read again.
    pub fn held(pieces: Vec<Piece>) -> Box<dyn Pieces> {
        Box::new(Fixed { pieces, position: 0, is_repeatable: true })
    }

    /// They can be read once.
    pub fn streamed(pieces: Vec<Piece>) -> Box<dyn Pieces> {
        Box::new(Fixed { pieces, position: 0, is_repeatable: false })
    }
}

#[cfg(any(test, feature = "testing"))]
#[async_trait(?Send)]
impl Pieces for Fixed {
    async fn next(&mut self) -> Result<Option<Piece>> {
        self.position += 1;
        Ok(self.pieces.get(self.position - 1).cloned())
    }

    fn rewind(&mut self) -> bool {
        if self.is_repeatable {
            self.position = 0;
        }
        self.is_repeatable
    }
}
