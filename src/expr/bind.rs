//! Builds expressions that are well typed, and gives each bare literal the type that is due.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::functions::Function;
use super::lex::Dialect;
use super::like::Pattern;
pub use super::typed::{Typed, check_depth, check_terms};
use super::{Comparison, Expr, scalar};
use crate::error::{Code, Result};
use crate::model::{Type, Value, decimal, time};
use crate::{bail, err, limits};

/// Stands for every exact number that is not known to be an integer.
pub const ANY_DECIMAL: Type = Type::Decimal { precision: 38, scale: 0 };

/// Refuses operands of which one is a rounded number and another a `long` or a `decimal`.
pub fn refuse_rounded(operands: &[&Typed]) -> Result<()> {
    let Some(rounded) = operands.iter().find(|operand| operand.is_rounded) else { return Ok(()) };
    operands.iter().filter(|other| !other.adapts).try_for_each(|other| rounded.check_storable_as(&other.ty))
}

/// Takes the last of a node's parts.
pub fn pop(parts: &mut Vec<Expr>) -> Box<Expr> {
    Box::new(parts.pop().unwrap_or(Expr::Literal(Value::Null)))
}

/// Unlike a stored value, a literal need not fit the column: `small > '1000'` is merely false.
pub fn read_literal(text: &str, ty: &Type) -> Result<Value> {
    let value = match ty {
        Type::Float => Value::parse(text, ty).ok().filter(|value| value.as_float().is_some_and(f64::is_normal)),
        _ if ty.is_number() && !ty.is_float() => exact_number(text),
        Type::Date | Type::Timestamp { .. } => time::parse_timestamp(text).map(Value::Timestamp),
        Type::Time => time::parse_time(text).map(Value::Time),
        Type::Binary | Type::Fixed(_) => return read_base64(text),
        _ => None,
    };
    let fallback = if *ty == Type::Float { &Type::Double } else { ty };
    value.map_or_else(|| Value::parse(text, fallback).map_err(|error| error.with_code(Code::InvalidArgument)), Ok)
}

/// A binary as `json: true` gives it.
fn read_base64(text: &str) -> Result<Value> {
    BASE64_STANDARD.decode(text).map(Value::Bytes).map_err(|_| {
        err!(InvalidArgument, "text that stands for a binary must be base64; or write X'…' or CAST('…' AS binary)")
    })
}

fn exact_number(text: &str) -> Option<Value> {
    decimal::parse(text).map(|(digits, scale)| scalar::exact(digits, scale))
}

/// A bare number, which is exact if it can be.
pub fn number(text: &str) -> Result<Typed> {
    let value = exact_number(text).or_else(|| text.parse().ok().map(Value::Float));
    value.map(Typed::untyped).ok_or_else(|| err!(InvalidArgument, "{text} is not a number"))
}

/// Such as `DATE '2024-03-05'` or `X'00ff'`.
pub fn typed_literal(keyword: &str, text: &str) -> Result<Typed> {
    let ty = if keyword == "X" { Type::Binary } else { Type::parse(keyword)? };
    let value = match ty {
        Type::Binary => Value::from_hex(text).ok_or_else(|| err!(InvalidArgument, "X'…' takes pairs of hex digits"))?,
        Type::Date => Value::parse(text, &ty).map_err(|error| error.with_code(Code::InvalidArgument))?,
        _ => read_literal(text, &ty)?,
    };
    // This is how the `sql` tag spells a number that is no safe integer, which is otherwise a bare number.
    if ty == Type::Double && value.is_unsafe_integer() {
        let mut rounded = Typed::untyped(value);
        rounded.is_rounded = true;
        return Ok(rounded);
    }
    Ok(Typed::leaf(Expr::Literal(value), &ty))
}

/// Whether two types are of one family, such as numbers. Null compares with anything.
fn comparable(a: &Type, b: &Type) -> bool {
    let family = |ty: &Type| match ty {
        _ if ty.is_number() => Some(0),
        Type::Date | Type::Timestamp { .. } => Some(1),
        Type::Binary | Type::Fixed(_) | Type::Uuid => Some(2),
        Type::Boolean => Some(3),
        Type::Time => Some(4),
        Type::String => Some(5),
        _ => None,
    };
    *a == Type::Void || *b == Type::Void || family(a).is_some_and(|kind| family(b) == Some(kind))
}

/// Lets a bare literal on either side take the type of the other side.
fn reconcile(left: Typed, right: Typed) -> Result<(Typed, Typed)> {
    refuse_rounded(&[&left, &right])?;
    let right = if left.adapts && left.ty == Type::String { right } else { right.adapt(&left.ty)? };
    let left = left.adapt(&right.ty)?;
    if !comparable(&left.ty, &right.ty) {
        bail!(InvalidArgument, "cannot compare a value of type {} with one of type {}", left.ty, right.ty);
    }
    Ok((left, right))
}

/// Puts a literal on the right, where pruning looks for it.
pub fn compare(left: Typed, comparison: Comparison, right: Typed) -> Result<Typed> {
    let (left, right) = reconcile(left, right)?;
    let is_swapped = left.literal().is_some();
    let comparison = if is_swapped { comparison.mirrored() } else { comparison };
    let operands = if is_swapped { vec![right, left] } else { vec![left, right] };
    Typed::node(operands, Type::Boolean, &|mut operands| {
        let right = pop(&mut operands);
        let left = pop(&mut operands);
        Expr::Compare(left, comparison, right)
    })
}

/// `subject IS NULL`.
pub fn is_null(subject: Typed) -> Result<Typed> {
    subject.wrap(Type::Boolean, &Expr::IsNull)
}

/// `NOT inner`.
pub fn not(inner: Typed) -> Result<Typed> {
    inner.into_condition()?.wrap(Type::Boolean, &Expr::Not)
}

/// The parts must be conditions.
pub fn and(parts: Vec<Typed>) -> Result<Typed> {
    Typed::node(parts, Type::Boolean, &Expr::And)
}

/// Equalities on one column become one `IN`, which costs a search instead of a pass each.
pub fn or(parts: Vec<Typed>) -> Result<Typed> {
    Typed::node(parts, Type::Boolean, &|parts| {
        let mut merged = Vec::new();
        let mut sets: Vec<ColumnSet> = Vec::new();
        for part in parts {
            let Some(set) = ColumnSet::of(&part) else {
                // Nothing moves past this part, as an equality before it may be its guard.
                merged.extend(sets.drain(..).map(ColumnSet::into_test));
                merged.push(part);
                continue;
            };
            match sets.iter_mut().find(|known| known.id == set.id) {
                Some(known) => known.values.extend(set.values),
                None => sets.push(set),
            }
        }
        merged.extend(sets.into_iter().map(ColumnSet::into_test));
        if merged.len() == 1 { *pop(&mut merged) } else { Expr::Or(merged) }
    })
}

/// The values that a column is tested to be among.
struct ColumnSet {
    id: i32,
    ty: Type,
    values: Vec<Value>,
}

impl ColumnSet {
    fn of(test: &Expr) -> Option<ColumnSet> {
        let (id, values) = test.as_membership()?;
        let (Expr::Compare(column, ..) | Expr::In(column, _)) = test else { return None };
        let Expr::Column(_, ty) = &**column else { return None };
        let is_sortable = values.iter().all(|value| sorts_with(value, ty));
        is_sortable.then(|| ColumnSet { id, ty: ty.clone(), values: values.to_vec() })
    }

    fn into_test(self) -> Expr {
        member_of(Expr::Column(self.id, self.ty), self.values)
    }
}

/// Floats and exact numbers in one set would have no consistent order, nor would all that `void` compares with.
fn sorts_with(value: &Value, ty: &Type) -> bool {
    !value.is_null() && *ty != Type::Void && matches!(value, Value::Float(_)) == ty.is_float()
}

/// `subject IN (values)`, for values that sort with each other. Nulls are dropped.
pub fn member_of(subject: Expr, mut values: Vec<Value>) -> Expr {
    values.retain(|value| !value.is_null());
    values.sort_unstable_by(Value::order);
    values.dedup_by(|a, b| a.order(b).is_eq());
    Expr::In(Box::new(subject), values)
}

/// `subject IN (items)`. Literals form one sorted set, and each other item an equality.
pub fn is_in(subject: Typed, items: Vec<Typed>) -> Result<Typed> {
    let mut values = Vec::new();
    let mut parts = Vec::new();
    let mut terms = 0;
    for item in items {
        refuse_rounded(&[&subject, &item])?;
        let item = item.adapt(&subject.ty)?;
        match item.literal() {
            Some(value) if !subject.adapts && comparable(&subject.ty, &item.ty) && sorts_with(value, &subject.ty) => {
                values.push(value.clone());
            }
            _ => {
                let equal = compare(subject.repeat()?, Comparison::EQUAL, item)?;
                terms += equal.terms;
                check_terms(terms)?;
                parts.push(equal);
            }
        }
    }
    if !values.is_empty() {
        parts.insert(0, subject.wrap(Type::Boolean, &|subject| member_of(*subject, values.clone()))?);
    }
    or(parts)
}

/// `subject LIKE pattern ESCAPE escape`, of which the last two must be literals.
pub fn like(mut subject: Typed, pattern: Typed, escape: Option<Typed>, dialect: Dialect) -> Result<Typed> {
    if !matches!(subject.ty, Type::String | Type::Void) {
        bail!(InvalidArgument, "LIKE needs a string, not a value of type {}", subject.ty);
    }
    let escape = match escape.as_ref().map(|escape| escape.written_literal().and_then(Value::as_str)) {
        None => '\\',
        Some(text) => text
            .and_then(|text| text.parse().ok())
            .ok_or_else(|| err!(InvalidArgument, "ESCAPE takes one character"))?,
    };
    match pattern.literal() {
        Some(Value::Null) => Ok(Typed::leaf(Expr::Literal(Value::Null), &Type::Boolean)),
        Some(Value::Str(text)) if dialect == Dialect::Spark && !Pattern::has_only_needed_escapes(text, escape) => {
            Err(err!(InvalidArgument, "in Spark's LIKE, {escape} may come only before %, _ or itself"))
        }
        Some(Value::Str(text)) if text.chars().count() > limits::PATTERN_CHARACTERS => {
            Err(err!(Limit, "a LIKE pattern has more than {} characters", limits::PATTERN_CHARACTERS))
        }
        Some(Value::Str(text)) => {
            subject.zone_uses += pattern.zone_uses;
            let pattern = Pattern::new(text, escape);
            subject.wrap(Type::Boolean, &|subject| Expr::Like(subject, pattern.clone()))
        }
        _ => Err(err!(InvalidArgument, "LIKE needs a pattern in quotes")),
    }
}

/// `startswith(subject, prefix)`. With a literal it is a `LIKE`, which prunes.
pub fn starts_with(subject: Typed, prefix: Typed) -> Result<Typed> {
    match prefix.literal() {
        Some(Value::Str(text)) if subject.ty == Type::String && text.len() < limits::PATTERN_CHARACTERS => {
            let pattern = Pattern::starting_with(text);
            subject.wrap(Type::Boolean, &|subject| Expr::Like(subject, pattern.clone()))
        }
        _ => Function::StartsWith.bind(vec![subject, prefix]),
    }
}

/// `CAST(inner AS ty)`: within a family of types, from a boolean to a number, or to or from text.
pub fn cast(inner: Typed, ty: Type) -> Result<Typed> {
    castable(inner, &ty)?.wrap(ty.clone(), &|inner| Expr::Cast(inner, ty.clone()))
}

/// `TRY_CAST(inner AS ty)`.
pub fn try_cast(inner: Typed, ty: Type) -> Result<Typed> {
    inner.check_storable_as(&ty)?;
    castable(inner, &ty)?.wrap(ty.clone(), &|inner| Expr::TryCast(inner, ty.clone()))
}

/// The operand of a cast to `ty`, if there is such a cast.
fn castable(inner: Typed, ty: &Type) -> Result<Typed> {
    let through_text = (inner.ty == Type::String && ty.is_ordered()) || (*ty == Type::String && inner.ty.is_ordered());
    if inner.ty == Type::Boolean && ty.is_number() {
        let number = |number| Typed::untyped(Value::Int(number));
        let is_false = not(inner.repeat()?)?;
        return case(vec![inner, number(1), is_false, number(0), Typed::null()]).map(Typed::into_fixed);
    }
    if !through_text && !comparable(&inner.ty, ty) {
        bail!(InvalidArgument, "cannot cast {} to {ty}", inner.ty);
    }
    // Engines do not agree on how to spell these.
    if *ty == Type::String && (inner.ty.is_float() || matches!(inner.ty, Type::Uuid | Type::Binary | Type::Fixed(_))) {
        bail!(InvalidArgument, "casting {} to string is not supported", inner.ty);
    }
    Ok(inner.into_fixed())
}

/// Gives alternative results one type.
pub fn unify(results: &mut [&mut Typed]) -> Result<Type> {
    refuse_rounded(&results.iter().map(|result| &**result).collect::<Vec<_>>())?;

    // The type is that of the first in this order: not null, not a bare literal, a float, not an integer.
    let rank = |typed: &Typed| (typed.ty != Type::Void, !typed.adapts, typed.ty.is_float(), !typed.ty.is_integer());
    let ty = results.iter().max_by_key(|typed| rank(typed)).map_or(Type::Void, |typed| typed.ty.clone());
    let is_wider = |typed: &&mut Typed| !typed.adapts && !matches!(typed.ty, Type::Float | Type::Void);
    let ty = if ty == Type::Float && results.iter().any(is_wider) { Type::Double } else { ty };

    for result in results {
        **result = std::mem::replace(*result, Typed::null()).adapt(&ty)?;
        if result.ty != ty && !comparable(&result.ty, &ty) {
            bail!(InvalidArgument, "the results mix the types {} and {ty}", result.ty);
        }
    }
    Ok(ty)
}

/// Conditions and results in turn, then the fallback.
pub fn case(mut parts: Vec<Typed>) -> Result<Typed> {
    let ty = unify(&mut case_results(&mut parts)?)?;
    Typed::node(parts, ty, &Expr::Case)
}

/// Checks the conditions among the parts of a `CASE`, and gives the results.
pub fn case_results(parts: &mut [Typed]) -> Result<Vec<&mut Typed>> {
    let last = parts.len() - 1;
    let mut results = Vec::new();
    for (index, part) in parts.iter_mut().enumerate() {
        if index % 2 == 1 || index == last {
            results.push(part);
        } else {
            *part = std::mem::replace(part, Typed::null()).into_condition()?;
        }
    }
    Ok(results)
}
