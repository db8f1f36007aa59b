//! Reads a file's statistics. Writers cut and round them, so each bound is widened until it holds.

use super::json::{self, Members, NANOS_PER_MS};
use super::schema::TYPE_CHANGES;
use crate::model::time::{self, NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::model::{Bounds, ColumnBounds, Schema, Type, Value, decimal};

/// Far more than a few roundings of a double, relative to its size.
const DOUBLE_ERROR: f64 = 1e-14;

/// Until then some zones had offsets with seconds, which Spark leaves out of a timestamp's text.
const WHOLE_MINUTE_ZONES: i128 = 3 * 365 * NANOS_PER_DAY;

struct Column {
    id: i32,
    /// Stored names, from the top level down.
    path: Vec<String>,
    ty: Type,
    was_widened: bool,
}

pub struct StatsReader {
    columns: Vec<Column>,
}

impl StatsReader {
    /// Nested columns are left out, as writers disagree on what their null counts count.
    pub fn new(schema: &Schema, ids: &[i32]) -> StatsReader {
        let column = |id: &i32| {
            let path = schema.path_to(*id)?;
            let leaf = path.last().filter(|leaf| !leaf.ty.is_nested())?;
            Some(Column {
                id: *id,
                path: path.iter().map(|field| field.stored_name().to_owned()).collect(),
                ty: leaf.ty.clone(),
                was_widened: leaf.extra.contains_key(TYPE_CHANGES),
            })
        };
        StatsReader { columns: ids.iter().filter_map(column).collect() }
    }

    /// The stored names of the top-level columns that it reads.
    pub fn stored_names(&self) -> Vec<String> {
        self.columns.iter().filter_map(|column| column.path.first().cloned()).collect()
    }

    /// The number of stored rows, and bounds. Whatever cannot be read is unknown.
    pub fn read(&self, stats: &str) -> (Option<u64>, ColumnBounds) {
        let stats = Members::of(stats);
        let rows = stats.get("numRecords").and_then(count);
        if self.columns.is_empty() {
            return (rows, Vec::new());
        }
        let [least, greatest, nulls] = ["minValues", "maxValues", "nullCount"].map(|key| stats.nested(key));
        let bounds = |column: &Column| {
            let bound = |group, side| column.bound(&json::text_of(column.find(group)?)?, side);
            // Some logs count no nulls in a column that the file lacks. Only a bound shows that it has the column.
            let is_stored = || [&least, &greatest].iter().any(|group| column.find(group).is_some_and(|b| b != "null"));
            let nulls = column.find(&nulls).and_then(count).filter(|nulls| *nulls > 0 || is_stored());
            (column.id, Bounds::new(bound(&least, -1), bound(&greatest, 1), rows, nulls, None))
        };
        (rows, self.columns.iter().map(bounds).collect())
    }
}

/// Some writers spell a count as `2.0` or as `"2"`.
fn count(json: &str) -> Option<u64> {
    let exact = || u64::try_from(decimal::rescale(decimal::parse(&json::text_of(json)?)?, 0)?).ok();
    json.parse().ok().or_else(exact)
}

impl Column {
    fn find<'a>(&self, group: &Members<'a>) -> Option<&'a str> {
        let (top, rest) = self.path.split_first()?;
        rest.iter().try_fold(group.get(top)?, |json, name| Members::of(json).get(name))
    }

    /// `side` is −1 for a minimum and 1 for a maximum.
    fn bound(&self, text: &str, side: i8) -> Option<Value> {
        let is_max = side > 0;
        let outwards = |number: f64, error: f64| number + f64::from(side) * number.abs() * error;
        match &self.ty {
            // Spark marks a cut maximum with one of these, though the next character may be greater.
            Type::String if is_max => Some(Bounds::above_prefix(text.trim_end_matches(['\u{fffd}', '\u{7f}', '?']))),
            Type::Timestamp { .. } => {
                // Digits beyond the column's are dropped when its values are read.
                let nanos = time::parse_timestamp(text)?.div_euclid(1000) * 1000;
                let has_offset = text.rsplit_once('T').is_some_and(|(_, clock)| clock.contains(['+', '-']));
                let zone_error = if has_offset && nanos < WHOLE_MINUTE_ZONES { 60 * NANOS_PER_SECOND } else { 0 };
                let cut = if is_max { NANOS_PER_MS - 1000 } else { 0 };
                Some(Value::Timestamp(nanos + i128::from(side) * zone_error + cut))
            }
            Type::Decimal { scale, .. } => {
                let number: f64 = text.parse().ok()?;
                // A writer that goes through a 64-bit integer stops at its limit.
                if !number.is_finite() || number.abs() == i64::MAX as f64 {
                    return None;
                }
                let digits = outwards(number * 10f64.powi((*scale).into()), DOUBLE_ERROR);
                Some(Value::Decimal(if is_max { digits.floor() } else { digits.ceil() } as i128, *scale))
            }
            // The shortest text of a `float` reads as another number when it is read as a `double`.
            Type::Double if self.was_widened => {
                let number: f64 = text.parse().ok()?;
                let as_float = f64::from(text.parse::<f32>().ok()?);
                Some(Value::Float(if is_max { number.max(as_float) } else { number.min(as_float) }))
            }
            Type::Binary => None,
            ty => Value::parse(text, ty).ok(),
        }
    }
}
