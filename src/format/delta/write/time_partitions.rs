//! Declares and computes the generated columns that stand for `day(ts)` and the like.

use crate::bail;
use crate::error::Result;
use crate::format::delta::schema::{GENERATION, spark_name};
use crate::format::delta::time_partitions::{TimePartition, WALL_CLOCK_HOUR, column_name, declared_form, usual_form};
use crate::model::{Field, PartitionField, Schema, Transform, Type};

impl TimePartition {
    /// A short expression that gives the period when it is evaluated in UTC.
    pub fn expression_in_utc(&self, schema: &Schema) -> Option<String> {
        let form = if self.counts_hours() { WALL_CLOCK_HOUR } else { usual_form(&self.unit)? };
        Some(form.replace('$', &spark_name(schema, self.source)))
    }
}

/// The column that holds a transform's results.
pub fn generated_column(partition: &PartitionField, schema: &Schema) -> Result<Field> {
    let unit = &partition.transform;
    let Some(form) = schema.field(partition.source).and_then(|source| declared_form(unit, &source.ty)) else {
        bail!(
            Unsupported,
            "Delta cannot partition by {}; use a top-level column, or year, month, day or hour of one",
            partition.describe(schema)
        );
    };
    let ty = if *unit == Transform::Hour { Type::Int } else { Type::Date };
    let mut column = Field::new(&column_name(schema, partition.source, unit), ty, true);
    column.extra.insert(GENERATION.into(), form.replace('$', &spark_name(schema, partition.source)).into());
    Ok(column)
}
