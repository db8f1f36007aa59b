//! Reads a file's statistics (PROTOCOL.md, Per-file Statistics).
//!
//! Writers cut and round them, so each bound is widened until it holds for every row.

use super::json::{self, Members, NANOS_PER_MS};
use super::schema::TYPE_CHANGES;
use crate::model::time::{self, NANOS_PER_DAY, NANOS_PER_SECOND};
use crate::model::{Bounds, ColumnBounds, ExactStats, Schema, Type, Value, decimal};

/// Far more than a few roundings of a double, relative to its size.
const DOUBLE_ERROR: f64 = 1e-14;

/// With no more digits than this, [`DOUBLE_ERROR`] is less than a decimal's last place.
const EXACT_PRECISION: u8 = 13;

/// Until then some zones had offsets with seconds, which Spark leaves out of a timestamp's text.
const WHOLE_MINUTE_ZONES: i128 = 3 * 365 * NANOS_PER_DAY;

struct Column {
    id: i32,
    /// Stored names, from the top level down.
    path: Vec<String>,
    ty: Type,
    was_widened: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Min,
    Max,
}

/// What the log says of one file's rows.
pub struct FileStats {
    /// The number that are stored, those that a deletion vector hides included.
    pub rows: Option<u64>,
    pub bounds: ColumnBounds,
    pub exact: Vec<ExactStats>,
}

/// Reads the bounds of the columns that a filter names.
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

    /// Reads the JSON of one file's statistics. Whatever cannot be read is unknown.
    pub fn read(&self, stats: &str) -> FileStats {
        let stats = Members::of(stats);
        let rows = stats.get("numRecords").and_then(count);
        let mut found = FileStats { rows, bounds: Vec::new(), exact: Vec::new() };
        if self.columns.is_empty() {
            return found;
        }

        let min_values = stats.nested("minValues");
        let max_values = stats.nested("maxValues");
        let null_counts = stats.nested("nullCount");
        // Wide bounds need not be any row's values, and their null counts tell only none and all.
        let are_tight = stats.get("tightBounds").is_none_or(|json| matches!(json, "true" | "null"));
        for column in &self.columns {
            let min = column.find(&min_values);
            let max = column.find(&max_values);
            // Some logs count no nulls in a column that the file lacks. Only a bound shows that it has the column.
            let is_stored = [min, max].iter().any(|bound| bound.is_some_and(|json| json != "null"));
            let nulls = column.find(&null_counts).and_then(count).filter(|nulls| *nulls > 0 || is_stored);

            let bound = |json: Option<&str>, side| column.bound(&json::text_of(json?)?, side);
            let bounds = Bounds::new(bound(min, Side::Min), bound(max, Side::Max), rows, nulls, None);
            if are_tight && column.path.len() == 1 {
                let recorded = if column.has_exact_bounds() { &bounds } else { &Bounds::UNKNOWN };
                found.exact.push(ExactStats::new(column.id, recorded, nulls));
            }
            found.bounds.push((column.id, bounds));
        }
        found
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

    /// Whether no writer loses anything of a bound, so that [`Column::bound`] leaves it where it is.
    fn has_exact_bounds(&self) -> bool {
        match &self.ty {
            Type::Decimal { precision, .. } => *precision <= EXACT_PRECISION,
            ty => ty.is_integer() || matches!(ty, Type::Boolean | Type::Date),
        }
    }

    /// A recorded minimum or maximum, moved outwards by as much as a writer may have lost.
    fn bound(&self, text: &str, side: Side) -> Option<Value> {
        let is_max = side == Side::Max;
        let sign: i8 = if is_max { 1 } else { -1 };
        let outwards = |number: f64, error: f64| number + f64::from(sign) * number.abs() * error;
        match &self.ty {
            // Spark marks a cut maximum with one of these, though the next character may be greater.
            Type::String if is_max => Some(Bounds::above_prefix(text.trim_end_matches(['\u{fffd}', '\u{7f}', '?']))),
            Type::Timestamp { .. } => {
                // Digits beyond the column's are dropped when its values are read.
                let nanos = time::parse_timestamp(text)?.div_euclid(1000) * 1000;
                let has_offset = text.rsplit_once('T').is_some_and(|(_, clock)| clock.contains(['+', '-']));
                let zone_error = if has_offset && nanos < WHOLE_MINUTE_ZONES { 60 * NANOS_PER_SECOND } else { 0 };
                // Statistics are cut to milliseconds.
                let cut = if is_max { NANOS_PER_MS - 1000 } else { 0 };
                Some(Value::Timestamp(nanos + i128::from(sign) * zone_error + cut))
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
