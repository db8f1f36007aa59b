//! The data of a write, pulled piece by piece and fitted to a table's columns.

pub mod batches;
mod fit;
mod infer;
mod ipc;
mod ipc_arrays;
mod naming;
mod pieces;
mod spelling;
mod tagged;

use arrow_array::RecordBatch;

pub use fit::{Fitter, in_row};
pub use infer::settle_types;
#[cfg(any(test, feature = "testing"))]
pub use pieces::Fixed;
pub use pieces::{Piece, Pieces};
pub use spelling::fit_given;

use crate::error::Result;
use crate::io::{Io, Reservation, Share};
use crate::model::{Field, Value};
use ipc::IpcReader;
use tagged::TaggedReader;

/// Of a stream that can be read only once, this much is kept: to take types from, and to write again.
const TAPE_BYTES: usize = 4 << 20;
const TAPE: &str = "the start of the data";

/// The values in one chunk, counting those that its rows leave out.
const CHUNK_VALUES: usize = 64 << 10;

/// As Arrow, a value takes a quarter of the memory.
const ARROW_CHUNK_VALUES: usize = 4 * CHUNK_VALUES;

pub enum Chunk {
    /// The types of the rows that follow.
    Declared(Vec<Field>),
    /// Each a [`Value::Struct`].
    Rows(Vec<Value>),
    /// In the caller's own Arrow types.
    Arrow(RecordBatch),
}

pub struct Source {
    io: Io,
    pieces: Box<dyn Pieces>,
    tagged: TaggedReader,
    ipc: IpcReader,
    repeatable: bool,
    /// Every piece so far, until they outgrow [`TAPE_BYTES`].
    tape: Option<(Vec<Piece>, Reservation)>,
    position: usize,
    ended: bool,
}

impl Source {
    pub fn new(io: &Io, mut pieces: Box<dyn Pieces>) -> Source {
        let repeatable = pieces.rewind();
        Source {
            io: io.clone(),
            pieces,
            tagged: TaggedReader::default(),
            ipc: IpcReader::new(io),
            repeatable,
            tape: (!repeatable).then(|| (Vec::new(), io.reservation(TAPE))),
            position: 0,
            ended: false,
        }
    }

    /// Whether [`Source::rewind`] works however much is read.
    pub fn is_repeatable(&self) -> bool {
        self.repeatable
    }

    pub fn can_rewind(&self) -> bool {
        self.repeatable || self.tape.is_some()
    }

    pub fn rewind(&mut self) -> bool {
        (self.tagged, self.ipc, self.position) = (TaggedReader::default(), IpcReader::new(&self.io), 0);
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

    async fn pull(&mut self, width: usize, keep_tape: bool) -> Result<Option<Chunk>> {
        let rows_of = |values: usize| (values / width.max(1)).clamp(16, CHUNK_VALUES);
        loop {
            self.io.pause().await?;
            if let Some(chunk) = self.tagged.next(rows_of(CHUNK_VALUES), CHUNK_VALUES)? {
                return Ok(Some(chunk));
            }
            if let Some(chunk) = self.ipc.next(rows_of(ARROW_CHUNK_VALUES)).await? {
                return Ok(Some(chunk));
            }
            let is_full = |(tape, held): &(Vec<Piece>, Reservation)| {
                self.position == tape.len() && held.bytes() >= TAPE_BYTES.min(self.io.share(Share::InputTape))
            };
            if self.tape.as_ref().is_some_and(is_full) {
                if keep_tape {
                    return Ok(None);
                }
                self.tape = None;
            }
            match self.receive(keep_tape).await? {
                Some(Piece::Arrow(bytes)) => self.ipc.push(bytes),
                Some(Piece::Values(bytes)) => {
                    self.ipc.require_boundary()?;
                    self.tagged = TaggedReader::new(bytes);
                }
                None => return self.ipc.require_boundary().map(|()| None),
            }
        }
    }

    async fn receive(&mut self, keep_tape: bool) -> Result<Option<Piece>> {
        if let Some(piece) = self.tape.as_ref().and_then(|(tape, _)| tape.get(self.position)) {
            self.position += 1;
            return Ok(Some(piece.clone()));
        }
        self.io.check_abort()?;
        let piece = if self.ended { None } else { self.pieces.next().await? };
        self.ended = piece.is_none();
        if let (Some((tape, held)), Some(piece @ (Piece::Values(bytes) | Piece::Arrow(bytes)))) =
            (&mut self.tape, &piece)
        {
            let more = bytes.len() + size_of::<Piece>();
            if !keep_tape && self.io.is_crowded(more) {
                self.tape = None;
            } else {
                self.io.resize(held, held.bytes() + more, TAPE).await?;
                tape.push(piece.clone());
                self.position += 1;
            }
        }
        Ok(piece)
    }
}
