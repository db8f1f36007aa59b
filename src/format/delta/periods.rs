//! Partition columns that are generated from a time, which is how Delta spells `day(ts)`.

use super::schema::{GENERATION, generation_of, spark_name};
use crate::bail;
use crate::error::Result;
use crate::expr::spark::columns_named;
use crate::model::time::{self, NANOS_PER_DAY, NANOS_PER_HOUR};
use crate::model::{Bounds, Field, PartitionField, Schema, Transform, Type, Value};

/// Spark evaluates the usual expressions in its session's time zone, which the table does not record.
const WIDEST_ZONE_OFFSET: i128 = 18 * NANOS_PER_HOUR;

const UNITS: [Transform; 4] = [Transform::Year, Transform::Month, Transform::Day, Transform::Hour];

/// The usual expressions for the period that holds `$`. The first four follow the order of [`UNITS`].
const USUAL_FORMS: [(&str, Transform); 16] = [
    ("CAST(DATE_TRUNC('YEAR', $) AS DATE)", Transform::Year),
    ("CAST(DATE_TRUNC('MONTH', $) AS DATE)", Transform::Month),
    ("CAST($ AS DATE)", Transform::Day),
    ("DATE_TRUNC('HOUR', $)", Transform::Hour),
    ("DATE_TRUNC('YEAR', $)", Transform::Year),
    ("DATE_TRUNC('MONTH', $)", Transform::Month),
    ("DATE_TRUNC('DAY', $)", Transform::Day),
    ("TRUNC($, 'YEAR')", Transform::Year),
    ("TRUNC($, 'MONTH')", Transform::Month),
    ("YEAR($)", Transform::Year),
    ("DATE($)", Transform::Day),
    ("TO_DATE($)", Transform::Day),
    ("DATE_FORMAT($, 'yyyy')", Transform::Year),
    ("DATE_FORMAT($, 'yyyy-MM')", Transform::Month),
    ("DATE_FORMAT($, 'yyyy-MM-dd')", Transform::Day),
    ("DATE_FORMAT($, 'yyyy-MM-dd-HH')", Transform::Hour),
];

// Every calendar function of Spark's uses the session zone, and Delta allows no `UNIX_SECONDS` in a generated column
// (`AllowedUserProvidedExpressions`). So the UTC day and hour are counted from 1970. A timestamp cast to a number is in
// seconds for Spark and in nanoseconds for delta-rs; dividing by another timestamp makes both get the same count.
const UTC_DAY: &str =
    "DATE '1970-01-01' + CAST(FLOOR(CAST(TO_TIMESTAMP($) AS BIGINT) / CAST(TO_TIMESTAMP(86400) AS DOUBLE)) AS INT)";
const UTC_HOUR: &str = "CAST(FLOOR(CAST(TO_TIMESTAMP($) AS BIGINT) / CAST(TO_TIMESTAMP(3600) AS DOUBLE)) AS INT)";

/// Hours since 1970 by the wall clock. An hour is an `int`, as in Iceberg, because Spark takes a `timestamp` partition
/// value through its session zone, and some versions record it shifted.
const WALL_CLOCK_HOUR: &str = "DATEDIFF(CAST($ AS DATE), DATE '1970-01-01') * 24 + HOUR($)";

/// In which time zone a period is computed.
#[derive(Clone, Copy, PartialEq)]
pub enum Zone {
    /// In UTC by every engine: the expression is one that we declare.
    Utc,
    /// In Spark's session zone by Spark, but lakelet 0.1.0 made the column and promised UTC.
    UtcByConvention,
    Session,
}

pub struct Period {
    /// The id of the partition column.
    pub column: i32,
    /// The id of the column that it is generated from.
    pub source: i32,
    pub unit: Transform,
    pub zone: Zone,
    /// How far outside the period, read as UTC, a source value may lie.
    slack: i128,
}

impl Period {
    pub fn of(column: &Field, schema: &Schema) -> Option<Period> {
        let text = generation_of(column)?;
        // A keyword such as DATE may be the name of a column too.
        let candidates = columns_named(text, schema).ok()?;
        candidates.into_iter().take(8).find_map(|id| Period::from_source(column, text, schema.field(id)?, schema))
    }

    fn from_source(column: &Field, text: &str, source: &Field, schema: &Schema) -> Option<Period> {
        let name = spark_name(schema, source.id);
        let written = canonical(text);
        let is_written = |form: &str| canonical(&form.replace('$', &name)) == written;

        let declared = UNITS.into_iter().find(|unit| declared_form(unit, &source.ty).is_some_and(|f| is_written(&f)));
        let usual = || USUAL_FORMS.into_iter().find(|(form, _)| is_written(form)).map(|(_, unit)| unit);
        let is_declared = declared.is_some();
        let unit = declared.or_else(usual)?;
        unit.result_type(&source.ty)?;

        let has_our_name = [&column.name, column.stored_name()].contains(&&*column_name(schema, source.id, &unit));
        let zone = match usual_form(&unit) {
            _ if is_declared => Zone::Utc,
            Some(form) if has_our_name && form.replace('$', &name) == text => Zone::UtcByConvention,
            _ => Zone::Session,
        };
        let is_zoned = column.ty == Type::TIMESTAMP || (source.ty == Type::TIMESTAMP && zone != Zone::Utc);
        let slack = if is_zoned { WIDEST_ZONE_OFFSET } else { 0 };
        Some(Period { column: column.id, source: source.id, unit, zone, slack })
    }

    fn counts_hours(&self) -> bool {
        self.zone == Zone::Utc && self.unit == Transform::Hour
    }

    /// A short expression that gives the period when it is evaluated in UTC.
    pub fn expression_in_utc(&self, schema: &Schema) -> Option<String> {
        let form = if self.counts_hours() { WALL_CLOCK_HOUR } else { usual_form(&self.unit)? };
        Some(form.replace('$', &spark_name(schema, self.source)))
    }

    /// What a partition's value says of the source column.
    pub fn source_bounds(&self, value: &Value) -> Option<Bounds> {
        let start = match value {
            Value::Int(hours) if self.counts_hours() => i128::from(*hours) * NANOS_PER_HOUR,
            Value::Int(_) | Value::Str(_) => {
                let text = value.to_string();
                let mut parts = text.split('-');
                let [year, month, day, hour] = ["", "01", "01", "00"].map(|first| parts.next().unwrap_or(first));
                time::parse_timestamp(&format!("{year}-{month}-{day} {hour}:00"))?
            }
            _ => value.as_instant()?,
        };
        let longest = match self.unit {
            Transform::Year => 366 * NANOS_PER_DAY,
            Transform::Month => 31 * NANOS_PER_DAY,
            Transform::Day => NANOS_PER_DAY,
            _ => NANOS_PER_HOUR,
        };
        let min = Value::Timestamp(start - self.slack);
        let max = Value::Timestamp(start + longest - 1 + self.slack);
        Some(Bounds { min: Some(min), max: Some(max), ..Bounds::UNKNOWN })
    }
}

fn usual_form(unit: &Transform) -> Option<&'static str> {
    USUAL_FORMS.iter().find(|(_, known)| known == unit).map(|(form, _)| *form)
}

/// The expression that we declare for a period of `$`. Its result is the same in every time zone.
fn declared_form(unit: &Transform, source: &Type) -> Option<String> {
    let is_instant = *source == Type::TIMESTAMP;
    let day = if is_instant { UTC_DAY } else { "CAST($ AS DATE)" };
    Some(match unit {
        Transform::Hour if is_instant => UTC_HOUR.to_owned(),
        Transform::Hour => WALL_CLOCK_HOUR.to_owned(),
        Transform::Day => day.to_owned(),
        _ if *source == Type::Date => usual_form(unit)?.to_owned(),
        _ => usual_form(unit)?.replace('$', day),
    })
}

/// Such as `ts_day`.
fn column_name(schema: &Schema, source: i32, unit: &Transform) -> String {
    let path = schema.path_to(source).unwrap_or_default();
    let names: Vec<&str> = path.iter().map(|field| field.name.as_str()).chain([unit.name()]).collect();
    names.join("_").replace('.', "_")
}

/// Without spaces and backticks, and in upper case, except that a pattern such as `yyyy-MM` keeps its case.
fn canonical(expression: &str) -> String {
    let is_pattern = |index: usize, part: &str| index % 2 == 1 && part.contains(['-', ' ']) || part == "yyyy";
    let spell = |(index, part): (usize, &str)| {
        if is_pattern(index, part) { part.to_owned() } else { part.replace([' ', '`'], "").to_uppercase() }
    };
    expression.split('\'').enumerate().map(spell).collect::<Vec<_>>().join("'")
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
