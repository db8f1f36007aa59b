//! Gathers the `field_summary` of one partition field of a manifest, as Java's `PartitionSummary` does.

use super::bounds;
use crate::format::iceberg::manifest::file::FieldSummary;
use crate::model::{Type, Value};

/// What has been seen of a partition field's values.
#[derive(Clone, Default)]
pub struct PartitionFieldStats {
    contains_null: bool,
    contains_nan: bool,
    /// The least and the greatest of the other values.
    range: Option<(Value, Value)>,
}

impl PartitionFieldStats {
    /// Takes in one entry's value.
    pub fn add(&mut self, value: &Value) {
        // -0.0 is below 0.0 here.
        let is_below = |a: &Value, b: &Value| match (a, b) {
            (Value::Float(a), Value::Float(b)) => a.total_cmp(b).is_lt(),
            _ => a.order(b).is_lt(),
        };

        match &mut self.range {
            _ if value.is_null() => self.contains_null = true,
            _ if value.is_nan() => self.contains_nan = true,
            Some((min, _)) if is_below(value, min) => *min = value.clone(),
            Some((_, max)) if is_below(max, value) => *max = value.clone(),
            Some(_) => {}
            None => self.range = Some((value.clone(), value.clone())),
        }
    }

    /// `None` if there are values without safe bounds: a summary without bounds says that there are none.
    pub fn summary(&self, ty: &Type) -> Option<FieldSummary> {
        let mut summary = FieldSummary {
            contains_null: self.contains_null,
            contains_nan: Some(self.contains_nan),
            lower: None,
            upper: None,
        };
        if let Some((min, max)) = &self.range {
            if !bounds::is_portable_range(min, max, ty) {
                return None;
            }
            summary.lower = Some(bounds::to_bytes(min, ty)?);
            summary.upper = Some(bounds::to_bytes(max, ty)?);
        }
        Some(summary)
    }
}
