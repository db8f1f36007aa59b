//! What a slice's metadata proves of a grouping, so that its files need not be read.
//!
//! Every row must match the filter and fall into one group. A count then follows from the counts of rows and of nulls.
//! A minimum or a maximum follows from a bound only if the format says that some row has that very value, no overlay
//! could have removed that row, and no NaN could lie beyond it.

use super::is_plain_count;
use crate::expr::{Aggregate, AggregateFunction, Expression, Grouping, Predicate, slice_bounds, sole_value};
use crate::model::{Bounds, ExactStats, Schema, Slice, Value};

/// Stands in for rows that all belong to one group.
pub struct Summary {
    pub keys: Vec<Value>,
    /// For a plain count, the count. For any other aggregate, one argument that has the same effect as all the rows'.
    pub arguments: Vec<Value>,
}

/// The metadata of one slice.
pub struct SliceFacts<'a> {
    pub slice: &'a Slice,
    pub schema: &'a Schema,
}

/// Whether metadata can ever stand in for this aggregate's rows. Nothing records sums.
pub fn may_be_proved(aggregate: &Aggregate) -> bool {
    aggregate.distinct || !matches!(aggregate.function, AggregateFunction::Sum | AggregateFunction::Avg)
}

impl SliceFacts<'_> {
    /// The one group of the slice's rows and their number, if there are some and they all match.
    pub fn group(&self, grouping: &Grouping, filter: &Predicate) -> Option<(Vec<Value>, u64)> {
        let rows = filter.known_matches(self.slice).filter(|rows| *rows > 0)?;
        let keys = grouping.keys.iter().map(|key| self.constant(key)).collect::<Option<_>>()?;
        Some((keys, rows))
    }

    /// What a summary has for an aggregate, given that the slice has `rows` rows and that all of them count.
    pub fn argument(&self, aggregate: &Aggregate, rows: u64) -> Option<Value> {
        if is_plain_count(aggregate) {
            let values =
                aggregate.argument.as_ref().map_or(Some(rows), |argument| self.count_values(argument, rows))?;
            return values.try_into().ok().map(Value::Int);
        }

        let argument = aggregate.argument.as_ref().filter(|_| may_be_proved(aggregate))?;
        self.constant(argument).or_else(|| match aggregate.function {
            AggregateFunction::Min => self.extreme(argument, false),
            AggregateFunction::Max => self.extreme(argument, true),
            _ => None,
        })
    }

    /// What a column may hold. The statistics of a file say nothing of the values that its rows inherit.
    pub fn bounds(&self, id: i32) -> Bounds {
        if self.is_inherited(id) { Bounds::UNKNOWN } else { slice_bounds(self.slice, id) }
    }

    fn is_inherited(&self, id: i32) -> bool {
        self.slice.inherited.iter().any(|(known, _)| *known == id)
    }

    /// The value that an expression has in every row, if the bounds leave just one.
    fn constant(&self, expression: &Expression) -> Option<Value> {
        let column = |id: i32| sole_value(self.bounds(id), &self.schema.field(id)?.ty).filter(|value| !is_zero(value));
        if !expression.columns().into_iter().all(|id| column(id).is_some()) {
            return None;
        }
        // An error is left for the rows to give.
        expression.to_value(&|id| column(id).unwrap_or_default()).ok()
    }

    /// The statistics of a column, if they describe just the live rows.
    fn exact(&self, id: i32) -> Option<&ExactStats> {
        let describes_live_rows = self.slice.overlays.is_empty() && !self.is_inherited(id);
        let is_constant = self.slice.constants.iter().any(|(known, _)| *known == id);
        self.slice.exact.iter().find(|stats| stats.id == id && describes_live_rows && !is_constant)
    }

    /// How many of the rows have a value that is not null.
    fn count_values(&self, argument: &Expression, rows: u64) -> Option<u64> {
        if let Some(value) = self.constant(argument) {
            return Some(if value.is_null() { 0 } else { rows });
        }
        let id = argument.as_column()?;
        if self.bounds(id).may_be_null { rows.checked_sub(self.exact(id)?.nulls?) } else { Some(rows) }
    }

    /// The least or the greatest value of a column.
    fn extreme(&self, argument: &Expression, is_max: bool) -> Option<Value> {
        let id = argument.as_column()?;
        let (min, max) = self.exact(id)?.range.as_ref()?;
        // NaN is the greatest value. Writers leave it out of bounds, and some let it spoil the minimum too.
        if argument.ty().is_float() && self.bounds(id).may_be_nan {
            return None;
        }
        let value = if is_max { max } else { min };
        value.clone().cast(argument.ty()).ok().filter(|value| !is_zero(value))
    }
}

/// A bound of zero does not tell the sign of the rows' zeros.
fn is_zero(value: &Value) -> bool {
    *value == Value::Float(0.0)
}
