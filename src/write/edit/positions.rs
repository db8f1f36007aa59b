//! Merge-on-read by position, as in Delta and Iceberg: the file stays, and an overlay hides its changed rows.

use std::cell::RefCell;
use std::rc::Rc;

use async_trait::async_trait;
use roaring::RoaringTreemap;

use super::{EditStrategy, EditedRows, RewriteFile, RowsNeeded, SliceOutcome};
use crate::codec::bitmap;
use crate::error::Result;
use crate::io::Io;
use crate::model::{Overlay, Slice};
use crate::read::hidden_positions;
use crate::write::{DataWriter, OutputKind};

/// Hides the deleted and the updated rows, and writes the updated ones anew. Its overlay is an
/// [`Overlay::InlineVector`] of the newly hidden positions, which the format stores in its own way when it commits.
pub struct HidePositions {
    io: Io,
    /// Those of the slice at hand.
    hidden: RefCell<RoaringTreemap>,
}

impl HidePositions {
    /// For one commit.
    pub fn new(io: &Io) -> HidePositions {
        HidePositions { io: io.clone(), hidden: RefCell::default() }
    }

    /// Whether hiding this many more rows leaves none.
    async fn leaves_no_row(&self, slice: &Slice, more: u64) -> Result<bool> {
        if let Some(live) = slice.live_rows() {
            return Ok(live == more);
        }

        // Delete files may overlap, or name other data files too, so their counts are only an upper bound.
        let at_most = |overlay: &Overlay| match overlay {
            Overlay::Vector { cardinality, .. } | Overlay::InlineVector { cardinality, .. } => *cardinality,
            Overlay::Positions { file, .. } => file.rows.unwrap_or(u64::MAX),
            _ => 0,
        };
        let Some(stored) = slice.file.as_ref().and_then(|file| file.rows) else { return Ok(false) };
        if slice.overlays.iter().map(at_most).fold(more, u64::saturating_add) < stored {
            return Ok(false);
        }
        let earlier = hidden_positions(&self.io, slice.overlays.clone()).await?;
        Ok(earlier.range_cardinality(..stored) + more == stored)
    }
}

/// A file that this very commit wrote has no token, and no record to attach an overlay to. Delta requires the number
/// of rows of a file with a deletion vector. Any other file is copied.
fn can_overlay(slice: &Slice) -> bool {
    slice.token.is_some() && slice.file.as_ref().is_some_and(|file| file.rows.is_some())
}

#[async_trait(?Send)]
impl EditStrategy for HidePositions {
    fn rows_needed(&self, slice: &Slice) -> RowsNeeded {
        if can_overlay(slice) { RowsNeeded::ChangedWithPositions } else { RowsNeeded::All }
    }

    async fn write_batch(&self, writer: &mut DataWriter, slice: &Rc<Slice>, rows: EditedRows) -> Result<()> {
        let Some(positions) = &rows.positions else { return RewriteFile.write_batch(writer, slice, rows).await };

        let changed = &rows.deleted | &rows.updated;
        self.hidden.borrow_mut().extend(changed.set_indices().map(|row| positions[row].cast_unsigned()));

        // Rows whose partition is spelled without a zone need files of their own, which keep that spelling.
        let kind = if slice.zoneless.is_empty() { OutputKind::New } else { OutputKind::Rewritten };
        writer.write(kind, &rows.after).await
    }

    async fn finish_slice(&self, writer: &mut DataWriter, slice: &Rc<Slice>) -> Result<SliceOutcome> {
        writer.close_rewritten().await?;

        let hidden = self.hidden.take();
        let cardinality = hidden.len();
        if !can_overlay(slice) || self.leaves_no_row(slice, cardinality).await? {
            return Ok(SliceOutcome::Removed);
        }
        if hidden.is_empty() {
            return Ok(SliceOutcome::Unchanged);
        }
        Ok(SliceOutcome::Overlaid(Overlay::InlineVector { bytes: bitmap::encode(hidden)?, cardinality }))
    }
}
