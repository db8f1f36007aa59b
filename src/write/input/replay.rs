//! Keeps the start of a stream that can be read only once: to take types from, and to write again after a conflict.

use super::Piece;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};

/// However large the budget is.
const MAX_BYTES: usize = 4 << 20;
const PURPOSE: &str = "the start of the data";

/// Every piece of a stream so far.
pub struct ReplayBuffer {
    pieces: Vec<Piece>,
    /// The next piece to give. It is past the last one, unless the buffer has been rewound.
    position: usize,
    memory: Reservation,
}

impl ReplayBuffer {
    /// Charges the pieces to the budget of `io`.
    pub fn new(io: &Io) -> ReplayBuffer {
        ReplayBuffer { pieces: Vec::new(), position: 0, memory: io.reservation(PURPOSE) }
    }

    /// Makes [`ReplayBuffer::next`] start from the first piece.
    pub fn rewind(&mut self) {
        self.position = 0;
    }

    /// `None` once the reader has caught up with the stream.
    pub fn next(&mut self) -> Option<Piece> {
        let piece = self.pieces.get(self.position)?;
        self.position += 1;
        Some(piece.clone())
    }

    /// Whether it has no piece left to give, and no room for another.
    pub fn is_exhausted(&self, io: &Io) -> bool {
        self.position == self.pieces.len() && self.memory.bytes() >= MAX_BYTES.min(io.share(Share::InputTape))
    }

    /// Keeps a piece that the reader has just taken from the stream.
    pub async fn record(&mut self, io: &Io, piece: &Piece) -> Result<()> {
        let bytes = self.memory.bytes() + piece.memory_size();
        io.resize(&mut self.memory, bytes, PURPOSE).await?;
        self.pieces.push(piece.clone());
        self.position += 1;
        Ok(())
    }
}
