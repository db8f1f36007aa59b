//! Judges a predicate by bounds. Each node gives the set of results that some row might have, out of
//! true, false and null. `NOT` then swaps two of them, and never negates a "maybe".

use std::cmp::Ordering;

use super::functions::{DatePart, Function};
use super::like::Pattern;
use super::{Comparison, Expr, Predicate, as_stored, scalar};
use crate::model::{Bounds, ColumnBounds, PartitionField, Slice, Transform, Type, Value};

/// How many of the rows match.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    None,
    Maybe,
    All,
}

impl Verdict {
    /// Whether the rows have to be read.
    pub fn may_match(self) -> bool {
        self != Verdict::None
    }
}

/// What is known of some rows without reading them: a manifest's, a file's, a row group's or a page's.
pub trait Evidence {
    /// What the field with this id may hold.
    fn bounds(&self, id: i32) -> Bounds;

    /// Whether a value of the column's type may be present, by a bucket or a bloom filter.
    fn may_contain(&self, _id: i32, _value: &Value) -> bool {
        true
    }
}

/// The evidence in a table's metadata. `results` has bounds for each field of `spec`.
struct Metadata<'a> {
    columns: &'a ColumnBounds,
    spec: &'a [PartitionField],
    results: &'a [Bounds],
    constants: &'a [(i32, Value)],
}

impl Metadata<'_> {
    fn partitions_of(&self, id: i32) -> impl Iterator<Item = (&Transform, &Bounds)> {
        let on_column = self.spec.iter().zip(self.results).filter(move |(field, _)| field.source == id);
        on_column.map(|(field, results)| (&field.transform, results))
    }
}

impl Evidence for Metadata<'_> {
    fn bounds(&self, id: i32) -> Bounds {
        if let Some((_, value)) = self.constants.iter().find(|(known, _)| *known == id) {
            return Bounds::exactly(value);
        }

        let statistics = self.columns.iter().find(|(known, _)| *known == id);
        let mut bounds = statistics.map_or(Bounds::UNKNOWN, |(_, bounds)| bounds.clone());
        for (transform, results) in self.partitions_of(id) {
            bounds.narrow(&transform.source_bounds(results));
        }
        bounds
    }

    fn may_contain(&self, id: i32, value: &Value) -> bool {
        let mut buckets = self.partitions_of(id).filter(|(transform, _)| matches!(transform, Transform::Bucket(_)));
        buckets.all(|(transform, results)| transform.apply(value).map_or(true, |bucket| encloses(results, &bucket)))
    }
}

/// What a slice's constants, statistics and partition together say of a field.
pub fn slice_bounds(slice: &Slice, id: i32) -> Bounds {
    let results: Vec<Bounds> = slice.partition.iter().map(Bounds::exactly).collect();
    Metadata { columns: &slice.bounds, spec: &slice.spec, results: &results, constants: &slice.constants }.bounds(id)
}

impl Predicate {
    /// By bounds on columns, and bounds on the results of each field of `spec`.
    pub fn judge(&self, columns: &ColumnBounds, spec: &[PartitionField], results: &[Bounds]) -> Verdict {
        self.judge_by(&Metadata { columns, spec, results, constants: &[] })
    }

    /// By the slice's constants, partition and statistics.
    pub fn judge_slice(&self, slice: &Slice) -> Verdict {
        self.judge_slice_with(slice, &slice.bounds)
    }

    /// How many of a slice's rows match, where metadata alone tells.
    pub fn known_matches(&self, slice: &Slice) -> Option<u64> {
        slice.live_rows().filter(|_| self.judge_slice(slice) == Verdict::All)
    }

    /// Leaves the slice's statistics aside.
    pub fn judge_partition(&self, slice: &Slice) -> Verdict {
        self.judge_slice_with(slice, &Vec::new())
    }

    fn judge_slice_with(&self, slice: &Slice, columns: &ColumnBounds) -> Verdict {
        if self.is_always_true() {
            return Verdict::All;
        }
        let results: Vec<Bounds> = slice.partition.iter().map(Bounds::exactly).collect();
        self.judge_by(&Metadata { columns, spec: &slice.spec, results: &results, constants: &slice.constants })
    }

    /// By any evidence. It errs only towards [`Verdict::Maybe`].
    pub fn judge_by(&self, evidence: &dyn Evidence) -> Verdict {
        match possible(&self.root, evidence) {
            Possible { yes: false, .. } => Verdict::None,
            Possible { no: false, null: false, .. } => Verdict::All,
            _ => Verdict::Maybe,
        }
    }
}

/// The results that some row might have.
#[derive(Clone, Copy, Default)]
struct Possible {
    yes: bool,
    no: bool,
    null: bool,
}

impl Possible {
    const ANYTHING: Possible = Possible { yes: true, no: true, null: true };

    fn negated(self) -> Possible {
        Possible { yes: self.no, no: self.yes, null: self.null }
    }

    fn and(self, other: Possible) -> Possible {
        let null = (self.null && (other.yes || other.null)) || (other.null && self.yes);
        Possible { yes: self.yes && other.yes, no: self.no || other.no, null }
    }

    fn allow(&mut self, result: bool) {
        self.yes |= result;
        self.no |= !result;
    }
}

fn possible(expr: &Expr, evidence: &dyn Evidence) -> Possible {
    let only_true = Possible { yes: true, ..Possible::default() };
    match expr {
        Expr::Not(inner) => possible(inner, evidence).negated(),
        Expr::And(parts) => parts.iter().fold(only_true, |so_far, part| so_far.and(possible(part, evidence))),
        // De Morgan's law, which holds with nulls too.
        Expr::Or(parts) => {
            parts.iter().fold(only_true, |so_far, part| so_far.and(possible(part, evidence).negated())).negated()
        }
        _ => by_bounds(expr, evidence).or_else(|| by_constants(expr, evidence)).unwrap_or(Possible::ANYTHING),
    }
}

/// One column, or a function that keeps the order of its times, against literals.
fn by_bounds(expr: &Expr, evidence: &dyn Evidence) -> Option<Possible> {
    let subject = match expr {
        Expr::Compare(subject, ..) | Expr::In(subject, _) | Expr::IsNull(subject) | Expr::Like(subject, _) => subject,
        _ => expr,
    };
    let column = match subject {
        Expr::Column(id, ty) => {
            let mut bounds = evidence.bounds(*id);
            bounds.may_be_nan &= ty.is_float();
            Column { field: Some((*id, ty)), bounds, evidence }
        }
        _ => Column { field: None, bounds: time_bounds(subject, evidence)?, evidence },
    };
    Some(match expr {
        Expr::IsNull(_) => {
            let Bounds { may_be_null, may_be_ordinary, may_be_nan, .. } = column.bounds;
            Possible { yes: may_be_null, no: may_be_ordinary || may_be_nan, null: false }
        }
        Expr::Compare(_, comparison, right) => match &**right {
            Expr::Literal(Value::Null) => Possible { null: true, ..Possible::default() },
            Expr::Literal(literal) => column.compared(*comparison, literal),
            _ => return None,
        },
        Expr::In(_, members) => column.among(members),
        Expr::Like(_, pattern) => column.like(pattern),
        _ => column.compared(Comparison::EQUAL, &Value::Bool(true)),
    })
}

/// The bounds of a date or timestamp column, or of a function of one that never gives less for a later time.
fn time_bounds(expr: &Expr, evidence: &dyn Evidence) -> Option<Bounds> {
    use Function::{AddDays, AddMicros, DateTrunc, Extract, Trunc, UnixMillis, UnixSeconds};
    match expr {
        Expr::Column(id, Type::Date | Type::Timestamp { .. }) => {
            return Some(Bounds { may_be_nan: false, ..evidence.bounds(*id) });
        }
        Expr::Cast(_, Type::Date | Type::Timestamp { .. }) => {}
        Expr::Call(Extract(DatePart::Year) | DateTrunc | Trunc | AddDays | AddMicros | UnixSeconds | UnixMillis, _) => {
        }
        _ => return None,
    }

    let is_constant = |operand: &Expr| matches!(operand, Expr::Literal(value) if !value.is_null());
    let mut varying = expr.operands().filter(|operand| !is_constant(operand));
    let (Some(time), None) = (varying.next(), varying.next()) else { return None };
    let bounds = time_bounds(time, evidence)?;
    let result_at = |bound: &Option<Value>| {
        let bound = bound.as_ref().filter(|bound| bound.as_instant().is_some())?;
        let of = |operand: &Expr| Ok(if let Expr::Literal(value) = operand { value.clone() } else { bound.clone() });
        scalar::evaluate_node(expr, &of).ok()
    };
    Some(Bounds { min: result_at(&bounds.min), max: result_at(&bounds.max), ..bounds })
}

/// Any expression, where each of its columns has one value, as partition columns do.
fn by_constants(expr: &Expr, evidence: &dyn Evidence) -> Option<Possible> {
    let mut constants = Vec::new();
    let mut known = true;
    expr.walk(&mut |part| {
        if let Expr::Column(id, ty) = part {
            let constant = sole_value(evidence.bounds(*id), ty);
            known &= constant.is_some();
            constants.extend(constant.map(|value| (*id, value)));
        }
    });
    if !known {
        return None;
    }

    let constant = |id| constants.iter().find(|(known, _)| *known == id).map(|(_, value)| value.clone());
    let result = scalar::evaluate(expr, &|id| constant(id).unwrap_or_default()).ok()?;
    Some(Possible { yes: result == Value::Bool(true), no: result == Value::Bool(false), null: result.is_null() })
}

/// The value of every row, if the bounds leave only one.
pub fn sole_value(bounds: Bounds, ty: &Type) -> Option<Value> {
    match (bounds.may_be_ordinary, bounds.may_be_null) {
        _ if bounds.may_be_nan && ty.is_float() => None,
        (false, true) => Some(Value::Null),
        (true, false) if bounds.min == bounds.max => match (bounds.min?, ty) {
            (Value::Bytes(bytes), Type::String) => String::from_utf8(bytes).ok().map(Value::Str),
            (value, _) => value.cast(ty).ok(),
        },
        _ => None,
    }
}

/// How a bound orders against a value; `None` when nothing is known.
fn against(bound: &Option<Value>, value: &Value) -> Option<Ordering> {
    bound.as_ref()?.compare(value)
}

/// Whether `value` may lie between the least and the greatest.
fn encloses(bounds: &Bounds, value: &Value) -> bool {
    against(&bounds.min, value).is_none_or(Ordering::is_le) && against(&bounds.max, value).is_none_or(Ordering::is_ge)
}

/// A column with its bounds, to be tested against literals.
struct Column<'a> {
    /// Its id and type, unless the values are computed from it.
    field: Option<(i32, &'a Type)>,
    bounds: Bounds,
    evidence: &'a dyn Evidence,
}

impl Column<'_> {
    /// Before any value is considered: a null row gives null, whatever the test.
    fn start(&self) -> Possible {
        Possible { null: self.bounds.may_be_null, ..Possible::default() }
    }

    fn may_equal(&self, literal: &Value) -> bool {
        let indexed = |(id, ty)| as_stored(literal, ty).is_none_or(|value| self.evidence.may_contain(id, &value));
        encloses(&self.bounds, literal) && self.field.is_none_or(indexed)
    }

    fn compared(&self, comparison: Comparison, literal: &Value) -> Possible {
        let mut result = self.start();
        if self.bounds.may_be_nan {
            result.allow(if literal.is_nan() { comparison.equal } else { comparison.greater });
        }
        let orderings = [
            (against(&self.bounds.min, literal).is_none_or(Ordering::is_lt), comparison.less),
            (self.may_equal(literal), comparison.equal),
            (against(&self.bounds.max, literal).is_none_or(Ordering::is_gt), comparison.greater),
        ];
        for (occurs, holds) in orderings {
            if occurs && self.bounds.may_be_ordinary {
                result.allow(holds);
            }
        }
        result
    }

    /// `members` are sorted, so NaN comes last.
    fn among(&self, members: &[Value]) -> Possible {
        let mut result = self.start();
        let Bounds { min, max, .. } = &self.bounds;
        if self.bounds.may_be_nan {
            result.allow(members.last().is_some_and(Value::is_nan));
        }
        if self.bounds.may_be_ordinary {
            let first = members.partition_point(|member| against(min, member).is_some_and(Ordering::is_gt));
            let mut inside = members[first..].iter().take_while(|member| encloses(&self.bounds, member));
            result.yes |= inside.any(|member| self.may_equal(member));
            let sole = |member: &Value| [min, max].into_iter().all(|b| against(b, member) == Some(Ordering::Equal));
            result.no |= !members.get(first).is_some_and(sole);
        }
        result
    }

    fn like(&self, pattern: &Pattern) -> Possible {
        let mut result = self.start();
        if let Some(Value::Str(text)) = sole_value(self.bounds.clone(), &Type::String) {
            result.allow(pattern.matches(&text));
        } else if self.bounds.may_be_ordinary {
            let (prefix, enough) = pattern.prefix();
            let above = Bounds::above_prefix(&prefix);
            let least = Value::Str(prefix);
            let Bounds { min, max, .. } = &self.bounds;
            result.yes =
                against(max, &least).is_none_or(Ordering::is_ge) && against(min, &above).is_none_or(Ordering::is_lt);
            let inside =
                against(min, &least).is_some_and(Ordering::is_ge) && against(max, &above).is_some_and(Ordering::is_le);
            result.no = !(enough && inside);
        }
        result
    }
}
