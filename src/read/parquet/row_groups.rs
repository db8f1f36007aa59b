//! What a footer tells a query: the bounds of each row group, to choose their order, and the statistics that are exact.

use std::ops::Range;
use std::rc::Rc;

use super::{ParquetFile, statistics};
use crate::model::{Bounds, ColumnBounds, ExactStats, Schema};
use crate::read::projection::Origin;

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

    /// The statistics of those fields that are top-level columns of the file, given what [`ParquetFile::bounds`] gave.
    pub fn exact_stats(&self, schema: &Schema, bounds: &ColumnBounds) -> Vec<ExactStats> {
        let footer = &self.footer;
        let of_column = |(id, bounds): &(i32, Bounds)| {
            let field = schema.fields.iter().find(|field| field.id == *id && field.ty.is_ordered())?;
            let projection = self.projection(Rc::new(schema.select(&[*id])), &[]).ok()?;
            let Origin::Leaf { index, .. } = projection.origin(*id)? else { return None };

            let nulls_in = |group| footer.chunk(group, *index).statistics()?.null_count_opt();
            let add_group = |nulls: u64, group| nulls.checked_add(nulls_in(group)?);
            let nulls = (0..footer.metadata.num_row_groups()).try_fold(0, add_group);
            // A count that says "all null" beside a bound contradicts itself.
            let nulls = nulls.filter(|nulls| *nulls < self.rows() || !bounds.may_be_ordinary);

            // A `float` that is read as a `double` may keep its digits, while its bounds keep their bits.
            Some(ExactStats::new(*id, if field.ty.is_float() { &Bounds::UNKNOWN } else { bounds }, nulls))
        };
        bounds.iter().filter_map(of_column).collect()
    }
}
