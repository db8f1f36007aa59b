//! Constraints and generation expressions, evaluated as Spark does.
//!
//! Spark checks these rules again whenever it rewrites a file, so one row that it would judge differently stops its
//! `DELETE` and `OPTIMIZE`. An expression therefore gets Spark 4's default (ANSI) meaning, or is refused.
//!
//! Spark evaluates in its session's time zone, which a table does not record. An expression that uses the zone is
//! bound once for each offset from UTC, and has a value only where all of them agree.

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;

use super::binder::Spark;
use super::unsupported;
use crate::error::Result;
use crate::expr::lex::{Dialect, Lexer, Token};
use crate::expr::{Expr, Predicate, parse, scalar, vector};
use crate::model::{Schema, Value};
use crate::{bail, limits};

/// The offsets that zones have, in minutes east of UTC. The extremes come first, as they differ soonest.
const ZONE_OFFSETS: [i16; 40] = [
    -720, 840, 0, 345, -660, -600, -570, -540, -480, -420, -360, -300, -240, -210, -180, -150, -120, -60, 60, 120, 180,
    210, 240, 270, 300, 330, 360, 390, 420, 480, 525, 540, 570, 600, 630, 660, 720, 765, 780, 825,
];

/// The longest text that is bound once for each zone.
const ZONED_TEXT_BYTES: usize = limits::FILTER_BYTES / 256;

/// What is known of the time zone of the Spark sessions that use a table.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum SessionZone {
    #[default]
    Unknown,
    /// Seconds east of UTC.
    Fixed(i32),
}

impl SessionZone {
    pub const UTC: SessionZone = SessionZone::Fixed(0);
}

/// A constraint or a generation expression, bound to a schema.
pub struct SparkExpression {
    /// One for each zone that Spark may be in, or just one if the zone does not matter.
    trees: Vec<Expr>,
    columns: Vec<i32>,
    uses_zone: bool,
}

impl SparkExpression {
    /// Anything that we cannot evaluate as Spark does is `UNSUPPORTED`.
    pub fn parse(text: &str, schema: &Schema, zone: SessionZone) -> Result<SparkExpression> {
        SparkExpression::bind(text, schema, zone, false).map_err(unsupported)
    }

    /// Like [`SparkExpression::parse`], for an expression that must be true or false.
    pub fn parse_condition(text: &str, schema: &Schema, zone: SessionZone) -> Result<SparkExpression> {
        SparkExpression::bind(text, schema, zone, true).map_err(unsupported)
    }

    fn bind(text: &str, schema: &Schema, zone: SessionZone, is_condition: bool) -> Result<SparkExpression> {
        let bind_at = |offset: i32| parse::parse(text, schema, &Spark { offset }, is_condition);
        let first = match zone {
            SessionZone::Fixed(offset) => bind_at(offset)?,
            SessionZone::Unknown => bind_at(i32::from(ZONE_OFFSETS[0]) * 60)?,
        };
        let uses_zone = first.zone_uses > 0;
        let columns = first.expr.columns();

        let mut trees = vec![first.into_expr()];
        if uses_zone && zone == SessionZone::Unknown {
            if text.len() > ZONED_TEXT_BYTES {
                bail!(Limit, "it depends on Spark's time zone, and is longer than {ZONED_TEXT_BYTES} bytes");
            }
            for minutes in &ZONE_OFFSETS[1..] {
                trees.push(bind_at(i32::from(*minutes) * 60)?.into_expr());
            }
        }
        Ok(SparkExpression { trees, columns, uses_zone })
    }

    /// The ids of the fields that it reads.
    pub fn columns(&self) -> &[i32] {
        &self.columns
    }

    /// Whether Spark's session zone takes part in it, known or not.
    pub fn uses_zone(&self) -> bool {
        self.uses_zone
    }

    /// The value for a row, which has one value for each of [`SparkExpression::columns`].
    /// `None` if that depends on the zone. It fails where Spark fails.
    pub fn evaluate(&self, row: &[Value]) -> Result<Option<Value>> {
        let mut results = self.results(row);
        let first = results.next().unwrap_or(Ok(Value::Null));
        let agrees = |other: Result<Value>| match (&first, &other) {
            (Ok(a), Ok(b)) => a.is_not_distinct_from(b),
            _ => first.is_err() && other.is_err(),
        };
        if results.all(agrees) { first.map(Some) } else { Ok(None) }
    }

    /// Whether Spark gets `value` for the row in some zone.
    pub fn may_give(&self, row: &[Value], value: &Value) -> bool {
        self.results(row).flatten().any(|result| result.is_not_distinct_from(value))
    }

    fn results(&self, row: &[Value]) -> impl Iterator<Item = Result<Value>> {
        let cell = move |id: i32| self.columns.iter().position(|known| *known == id).and_then(|index| row.get(index));
        self.trees.iter().map(move |tree| scalar::evaluate(tree, &|id| cell(id).cloned().unwrap_or_default()))
    }

    /// A quick test of a condition: the rows that satisfy it in every zone, or none if it fails on any.
    pub fn surely_true(&self, batch: &RecordBatch, schema: &Schema) -> BooleanBuffer {
        let mut surely = BooleanBuffer::new_set(batch.num_rows());
        for tree in &self.trees {
            match (vector::Rows { batch, schema }).truth(tree) {
                Ok(truth) => surely = &surely & &truth.yes,
                Err(_) => return BooleanBuffer::new_unset(batch.num_rows()),
            }
        }
        surely
    }
}

impl Predicate {
    /// Parses a condition as Spark in UTC reads it; anything that we cannot evaluate is `UNSUPPORTED`.
    pub fn parse_spark(text: &str, schema: &Schema) -> Result<Predicate> {
        let typed = parse::parse(text, schema, &Spark { offset: 0 }, true).map_err(unsupported)?;
        Ok(Predicate::new(typed.into_expr()))
    }
}

/// Refuses a condition that is about to be stored in a table, unless every Spark reads it as its author means it.
pub fn check_portable(text: &str, schema: &Schema) -> Result<()> {
    let mut lexer = Lexer::new(text, Dialect::Spark).map_err(unsupported)?;
    while lexer.token != Token::End {
        match lexer.token {
            Token::Text(_) if text[lexer.start..].starts_with('"') => {
                bail!(Unsupported, "Spark reads double quotes as a string; put a name in `…`, and a string in '…'")
            }
            Token::Word(word) if !word.is_ascii() => bail!(Unsupported, "Spark needs backticks around the name {word}"),
            _ => lexer.advance().map_err(unsupported)?,
        };
    }
    if SparkExpression::parse_condition(text, schema, SessionZone::UTC)?.uses_zone {
        bail!(
            Unsupported,
            "its result would depend on Spark's session time zone; compare a timestamp with a literal that has an \
             offset, such as TIMESTAMP '2024-03-05 00:00:00Z'"
        );
    }
    Ok(())
}
