//! What a footer says of each row group, for a caller who chooses the order in which they are read.

use std::ops::Range;
use std::rc::Rc;

use super::{ParquetFile, statistics};
use crate::model::{ColumnBounds, Schema};

/// One row group.
pub struct RowGroupBounds {
    /// Its rows' positions in the file.
    pub rows: Range<u64>,
    pub bounds: ColumnBounds,
    /// Whether pages of the columns that were asked about can be skipped by their statistics.
    pub has_page_index: bool,
}

impl ParquetFile {
    /// Each row group, with the bounds of these fields.
    pub fn row_groups(&self, schema: &Schema, ids: &[i32]) -> Vec<RowGroupBounds> {
        let footer = &self.footer;
        // If the fields do not fit the file, reading it will say so.
        let projection = self.projection(Rc::new(schema.select(ids)), &[]).ok();

        let mut groups = Vec::new();
        for (group, span) in footer.group_starts.windows(2).enumerate() {
            let mut found = RowGroupBounds { rows: span[0]..span[1], bounds: Vec::new(), has_page_index: false };
            if let Some(projection) = &projection {
                let is_indexed = |leaf: &usize| footer.chunk(group, *leaf).column_index_offset().is_some();
                found.has_page_index = projection.leaves.iter().all(is_indexed);
                found.bounds =
                    ids.iter().map(|id| (*id, statistics::of_group(footer, projection, group, *id))).collect();
            }
            groups.push(found);
        }
        groups
    }
}
