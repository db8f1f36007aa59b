//! The data of a write, pulled piece by piece and fitted to a table's columns.

pub mod batches;
mod fit;
mod infer;
mod ipc;
mod ipc_arrays;
mod naming;
mod pieces;
mod replay;
mod spelling;
mod tagged;

use arrow_array::RecordBatch;

pub use fit::{Fitter, in_row};
pub use infer::settle_types;
pub use ipc_arrays::decode_batch_message;
#[cfg(any(test, feature = "testing"))]
pub use pieces::Fixed;
pub use pieces::{Piece, Pieces};
pub use spelling::fit_given;

use crate::error::Result;
use crate::io::Io;
use crate::model::{Field, Value};
use ipc::IpcReader;
use replay::ReplayBuffer;
use tagged::TaggedReader;

/// The values in one chunk, counting those that its rows leave out.
const CHUNK_VALUES: usize = 64 << 10;

/// As Arrow, a value takes a quarter of the memory.
const ARROW_CHUNK_VALUES: usize = 4 * CHUNK_VALUES;

/// Some decoded input, not yet fitted to the table.
pub enum Chunk {
    /// The types of the rows that follow.
    Declared(Vec<Field>),
    /// Each a [`Value::Struct`].
    Rows(Vec<Value>),
    /// In the caller's own Arrow types.
    Arrow(RecordBatch),
}

/// The data of one write, decoded chunk by chunk.
pub struct Source {
    io: Io,
    pieces: Box<dyn Pieces>,
    tagged: TaggedReader,
    ipc: IpcReader,
    repeatable: bool,
    /// For data that is not repeatable, until it outgrows the buffer.
    replay: Option<ReplayBuffer>,
    ended: bool,
}

impl Source {
    /// Pulls no piece yet.
    pub fn new(io: &Io, mut pieces: Box<dyn Pieces>) -> Source {
        let repeatable = pieces.rewind();
        Source {
            io: io.clone(),
            pieces,
            tagged: TaggedReader::default(),
            ipc: IpcReader::new(io),
            repeatable,
            replay: (!repeatable).then(|| ReplayBuffer::new(io)),
            ended: false,
        }
    }

    /// Whether [`Source::rewind`] works however much is read.
    pub fn is_repeatable(&self) -> bool {
        self.repeatable
    }

    /// Whether [`Source::rewind`] would work now.
    pub fn can_rewind(&self) -> bool {
        self.repeatable || self.replay.is_some()
    }

    /// Starts again from the first row. False if that is no longer possible.
    pub fn rewind(&mut self) -> bool {
        self.tagged = TaggedReader::default();
        self.ipc = IpcReader::new(&self.io);
        if let Some(replay) = &mut self.replay {
            replay.rewind();
        }
        if self.repeatable {
            self.ended = !self.pieces.rewind();
        }
        self.can_rewind()
    }

    /// The next rows, for a table whose rows take as much memory as `width` numbers.
    pub async fn next(&mut self, width: usize) -> Result<Option<Chunk>> {
        self.pull(width, false).await
    }

    /// Adds the columns and struct fields that the data has and `fields` lacks, without ids, and
    /// leaves the data unread. Of a long stream it sees only the start.
    pub async fn extend(&mut self, fields: &mut Vec<Field>) -> Result<()> {
        while let Some(chunk) = self.pull(1, true).await? {
            infer::extend(fields, &chunk)?;
        }
        self.rewind();
        Ok(())
    }

    /// With `must_replay`, it ends early rather than give up the replay buffer.
    async fn pull(&mut self, width: usize, must_replay: bool) -> Result<Option<Chunk>> {
        let rows_of = |values: usize| (values / width.max(1)).clamp(16, CHUNK_VALUES);
        loop {
            self.io.pause().await?;
            if let Some(chunk) = self.tagged.next(rows_of(CHUNK_VALUES), CHUNK_VALUES)? {
                return Ok(Some(chunk));
            }
            if let Some(chunk) = self.ipc.next(rows_of(ARROW_CHUNK_VALUES)).await? {
                return Ok(Some(chunk));
            }

            if self.replay.as_ref().is_some_and(|replay| replay.is_exhausted(&self.io)) {
                if must_replay {
                    return Ok(None);
                }
                self.replay = None;
            }
            match self.receive(must_replay).await? {
                Some(Piece::Arrow(bytes)) => self.ipc.push(bytes),
                Some(Piece::Values(bytes)) => {
                    self.ipc.require_boundary()?;
                    self.tagged = TaggedReader::new(bytes);
                }
                None => return self.ipc.require_boundary().map(|()| None),
            }
        }
    }

    async fn receive(&mut self, must_replay: bool) -> Result<Option<Piece>> {
        if let Some(piece) = self.replay.as_mut().and_then(ReplayBuffer::next) {
            return Ok(Some(piece));
        }

        self.io.check_abort()?;
        let piece = if self.ended { None } else { self.pieces.next().await? };
        self.ended = piece.is_none();

        if let Some(piece) = &piece
            && let Some(replay) = &mut self.replay
        {
            if !must_replay && self.io.is_crowded(piece.memory_size()) {
                self.replay = None;
            } else {
                replay.record(&self.io, piece).await?;
            }
        }
        Ok(piece)
    }
}
