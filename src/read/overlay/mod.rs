//! Loads the overlays that hide rows, and applies them.
//!
//! `vectors` and `positions` give the rows that are hidden by position, and `equality` those that are hidden by key.

mod delete_keys;
mod equality;
mod key_table;
mod positions;
mod row_hash;
mod vectors;

use std::rc::Rc;
use std::task::Poll;

use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use futures::future::poll_fn;
use futures::{FutureExt, StreamExt, TryStreamExt, stream, try_join};
use roaring::RoaringTreemap;

#[cfg(feature = "write")]
pub use positions::{POSITION_DELETE_PATH_ID, position_delete_schema};
pub use row_hash::RowHasher;

use super::Positioned;
use super::ahead::Turn;
use crate::codec::bitmap;
use crate::err;
use crate::error::{Context, Result};
use crate::expr::Predicate;
use crate::io::{Io, Reservation};
use crate::model::{Overlay, Schema, Slice};
use equality::{EqualityDeletes, Probe, Resolved, Target};
use positions::PositionFiles;
use vectors::VectorFiles;

const LOADS_AT_ONCE: usize = 16;

/// The files of one scan that hide rows. Many slices share each of them.
#[derive(Default)]
pub struct DeleteFiles {
    vectors: VectorFiles,
    positions: PositionFiles,
    equalities: EqualityDeletes,
}

impl DeleteFiles {
    /// The positions that a slice's vectors and position deletes hide, with the memory that they take.
    pub async fn hidden_positions(&self, io: &Io, slice: &Slice) -> Result<(RoaringTreemap, Reservation)> {
        let mut hidden = RoaringTreemap::new();
        let mut held = io.reservation("deleted positions");
        let by_position = slice.overlays.iter().filter(|overlay| !matches!(overlay, Overlay::Equality { .. }));
        let loads = stream::iter(by_position).map(|overlay| self.positions_of(io, overlay).boxed_local());
        let mut loads = loads.buffer_unordered(LOADS_AT_ONCE);
        while let Some(positions) = loads.try_next().await? {
            if !positions.is_empty() {
                hidden |= positions;
                held.resize(hidden.serialized_size())?;
            }
        }
        Ok((hidden, held))
    }

    async fn positions_of(&self, io: &Io, overlay: &Overlay) -> Result<RoaringTreemap> {
        let counted = |positions: RoaringTreemap, cardinality: &u64| match positions.len() {
            found if found == *cardinality => Ok(positions),
            found => Err(err!(Corrupt, "a deletion vector hides {found} rows, but the table says {cardinality}")),
        };
        match overlay {
            Overlay::Vector { path, offset, length, cardinality } => {
                let _held = io.reserve(usize::try_from(*length).unwrap_or(usize::MAX), "a deletion vector").await?;
                let bytes = self.vectors.fetch(io, path, *offset..offset.saturating_add(*length)).await?;
                bitmap::decode_framed(&bytes).and_then(|positions| counted(positions, cardinality)).within(path)
            }
            Overlay::InlineVector { bytes, cardinality } => counted(bitmap::decode(bytes)?, cardinality),
            Overlay::Positions { file, target } => self.positions.positions(io, file, target).await,
            Overlay::Equality { .. } | Overlay::Keyed { .. } => Ok(RoaringTreemap::new()),
        }
    }
}

/// The positions that the overlays hide in their data file. Overlays of other kinds are left out.
#[cfg(feature = "write")]
pub async fn hidden_positions(io: &Io, overlays: Vec<Overlay>) -> Result<RoaringTreemap> {
    let slice = Slice { overlays, ..Slice::default() };
    Ok(DeleteFiles::default().hidden_positions(io, &slice).await?.0)
}

/// All that hides rows of one slice.
pub struct Hidden<'a> {
    io: &'a Io,
    files: &'a DeleteFiles,
    predicate: &'a Rc<Predicate>,
    positions: RoaringTreemap,
    held: Reservation,
    /// Equality deletes that have not been loaded yet.
    unresolved: Option<Rc<Target>>,
    probe: Option<Probe>,
}

impl<'a> Hidden<'a> {
    /// Fetches and decodes the slice's overlays, apart from a keyed one. Equality deletes may be large, so those of a
    /// slice that is read ahead wait for its first rows.
    ///
    /// Rows that do not match `predicate` may be taken for live. It is the same for all slices that share `files`.
    pub async fn load(
        io: &'a Io,
        slice: &Slice,
        files: &'a DeleteFiles,
        predicate: &'a Rc<Predicate>,
        turn: &Turn,
    ) -> Result<Hidden<'a>> {
        io.pace(256 * slice.overlays.len()).await?;
        let target = files.equalities.register(slice);
        let early = async {
            let Some(target) = target.as_ref().filter(|_| turn.within(0).now_or_never().is_some()) else {
                return Ok(None);
            };
            let_others_start().await;
            files.equalities.resolve(io, target, predicate).await.map(Some)
        };
        let ((positions, held), resolved) = try_join!(files.hidden_positions(io, slice), early)?;

        let mut hidden = Hidden { io, files, predicate, positions, held, unresolved: target, probe: None };
        if let Some(resolved) = resolved {
            hidden.take(resolved)?;
        }
        Ok(hidden)
    }

    fn take(&mut self, resolved: Resolved) -> Result<()> {
        self.unresolved = None;
        match resolved {
            Resolved::ByKey(probe) => self.probe = Some(probe),
            Resolved::ByPosition(positions) => {
                self.positions |= positions;
                self.held.resize(self.positions.serialized_size())?;
            }
        }
        Ok(())
    }

    /// The rows that stay, or `None` for all. `schema` has the keys of every equality overlay.
    pub async fn survivors(&mut self, rows: &Positioned, schema: &Schema) -> Result<Option<BooleanBuffer>> {
        if let Some(target) = &self.unresolved {
            let resolved = self.files.equalities.resolve(self.io, target, self.predicate).await?;
            self.take(resolved)?;
        }
        if self.positions.is_empty() && self.probe.is_none() {
            return Ok(None);
        }

        let mut live = BooleanBufferBuilder::new(rows.batch.num_rows());
        for range in &rows.positions {
            let offset = live.len();
            let mut hidden = self.positions.iter();
            live.append_n((range.end - range.start) as usize, true);
            hidden.advance_to(range.start);
            let inside = hidden.take_while(|position| *position < range.end);
            for position in inside.filter(|position| *position >= range.start) {
                live.set_bit(offset + (position - range.start) as usize, false);
            }
        }

        if let Some(probe) = &self.probe {
            for row in probe.deleted_rows(self.io, &rows.batch, schema).await? {
                live.set_bit(row, false);
            }
        }
        Ok(Some(live.finish()))
    }
}

/// Waits for one poll, in which the slices behind this one are opened. Their deletes can then be fetched with its own.
async fn let_others_start() {
    let mut has_waited = false;
    poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
