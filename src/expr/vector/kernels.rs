//! The nodes that run on whole arrays. Each kernel gives just what `scalar` would, or else `None`, as on an overflow.
//! None is generic, since each copy would add to the size of the binary.

use arrow_buffer::{BooleanBuffer, Buffer};

use super::dictionary::Dictionary;
use super::text;
use super::values::{Floats, Integers, Truth, Unit, Vector, bits, each};
use crate::expr::arithmetic::{Arithmetic, Operator};
use crate::expr::functions::Function;
use crate::expr::{Comparison, Expr};
use crate::model::time::NANOS_PER_DAY;
use crate::model::{Type, Value};

/// The value of a node, from those of its operands.
pub fn apply(expr: &Expr, operands: &[Vector], rows: usize) -> Option<Vector> {
    Some(match (expr, operands) {
        (Expr::Not(_), [inner]) => Vector::Truth(inner.truth(rows).not()),
        (Expr::And(_) | Expr::Or(_), _) => {
            let is_and = matches!(expr, Expr::And(_));
            let join = |truth: Truth, part: &Vector| truth.join(&part.truth(rows), is_and);
            Vector::Truth(operands.iter().fold(Truth::constant(Some(is_and), rows), join))
        }
        (Expr::IsNull(_), [subject]) => {
            let valid = subject.valid(rows);
            Vector::Truth(Truth { yes: !&valid, no: valid })
        }
        (Expr::Compare(_, comparison, _), [left, right]) => Vector::Truth(compare(left, *comparison, right, rows)?),
        (Expr::Like(_, pattern), [Vector::Texts(texts)]) => Vector::Truth(text::like(texts, pattern)?),
        (Expr::Cast(_, ty) | Expr::TryCast(_, ty), [inner]) => cast(inner, ty, rows)?,
        (Expr::Call(Function::Arithmetic(arithmetic), _), [left, right]) => calculate(*arithmetic, left, right, rows)?,
        (Expr::Call(function @ (Function::Negate | Function::Abs), _), [number]) => change_sign(*function, number)?,
        (Expr::Call(Function::IsNan, _), [Vector::Floats(floats)]) => {
            let values: &[f64] = &floats.values;
            let yes = &bits(rows, |row| values[row].is_nan()) & &floats.valid;
            Vector::Truth(Truth { no: !&yes, yes })
        }
        (Expr::Call(Function::Coalesce, _), _) => {
            let branches: Vec<_> = operands.iter().map(|operand| (operand.valid(rows), operand)).collect();
            choose(&branches, rows)?
        }
        (Expr::Case(_), _) => {
            let (branches, [fallback]) = operands.as_chunks() else { return None };
            let mut branches: Vec<_> = branches.iter().map(|[when, then]| (when.truth(rows).yes, then)).collect();
            branches.push((BooleanBuffer::new_set(rows), fallback));
            choose(&branches, rows)?
        }
        (Expr::Call(function, _), [Vector::Texts(texts)]) => text::apply(*function, texts)?,
        _ => return None,
    })
}

/// Moves timestamps to the start of their day or hour, where that is all that the node sees of them. Then they repeat.
pub fn coarsen(expr: &Expr, operand: Vector) -> Vector {
    let period = match expr {
        Expr::Cast(_, Type::Date) => Some(NANOS_PER_DAY as i64),
        Expr::Call(function, arguments) => function.period(arguments.iter().find_map(|argument| match argument {
            Expr::Literal(literal) => literal.as_str(),
            _ => None,
        })),
        _ => None,
    };
    let Vector::Integers(moments) = &operand else { return operand };
    let Some(step @ 2..) = period.zip(moments.unit.nanos()).map(|(period, unit)| period / unit) else { return operand };
    let values: &[i64] = &moments.values;
    let starts = each(values.len(), |row| values[row].saturating_sub(values[row].rem_euclid(step)));
    Vector::Integers(Integers { values: starts.into(), ..moments.clone() })
}

/// Whether a node on these two works in floating point.
fn is_floating(left: &Vector, right: &Vector) -> Option<bool> {
    Some(left.is_float()? | right.is_float()?)
}

#[inline(always)]
fn holds(comparison: Comparison, is_less: bool, is_greater: bool) -> bool {
    (comparison.less & is_less) | (comparison.greater & is_greater) | (comparison.equal & !(is_less | is_greater))
}

/// NaN equals itself, and is above every number.
#[inline(always)]
fn is_less(a: f64, b: f64) -> bool {
    (a < b) | (b.is_nan() & !a.is_nan())
}

fn compare(left: &Vector, comparison: Comparison, right: &Vector, rows: usize) -> Option<Truth> {
    if let Vector::Texts(texts) = left {
        return text::compare(texts, comparison, right);
    }
    if is_floating(left, right)? {
        let left = left.floats(rows)?;
        let right = right.floats(rows)?;
        let a: &[f64] = &left.values;
        let b: &[f64] = &right.values;
        let result = bits(rows, |row| holds(comparison, is_less(a[row], b[row]), is_less(b[row], a[row])));
        return Some(Truth::new(&result, &(&left.valid & &right.valid)));
    }
    let (left, right) = align(left.integers(rows)?, right.integers(rows)?)?;
    let a: &[i64] = &left.values;
    let b: &[i64] = &right.values;
    let result = bits(rows, |row| holds(comparison, a[row] < b[row], a[row] > b[row]));
    Some(Truth::new(&result, &(&left.valid & &right.valid)))
}

/// How many of the unit `to` make one of `from`, if that is a whole number.
fn ratio(from: Unit, to: Unit) -> Option<i64> {
    if let (Some(from), Some(to)) = (from.scale(), to.scale()) {
        return 10i64.checked_pow(to.checked_sub(from)?.into());
    }
    Some(from.nanos()? / to.nanos()?).filter(|ratio| *ratio > 0)
}

/// The same values, in a unit that is at least as fine.
fn convert(integers: Integers, unit: Unit) -> Option<Integers> {
    let factor = ratio(integers.unit, unit)?;
    if factor == 1 {
        return Some(Integers { unit, ..integers });
    }
    let values: &[i64] = &integers.values;
    let most = i64::MAX / factor;
    is_within(values, -most, most).then(|| Integers {
        unit,
        values: each(values.len(), |row| values[row] * factor).into(),
        valid: integers.valid.clone(),
    })
}

fn is_within(values: &[i64], least: i64, most: i64) -> bool {
    let mut row = 0;
    while row < values.len() && values[row] >= least && values[row] <= most {
        row += 1;
    }
    row == values.len()
}

/// Both in the finer of their units.
fn align(left: Integers, right: Integers) -> Option<(Integers, Integers)> {
    let unit = if ratio(left.unit, right.unit).is_some() { right.unit } else { left.unit };
    Some((convert(left, unit)?, convert(right, unit)?))
}

fn calculate(arithmetic: Arithmetic, left: &Vector, right: &Vector, rows: usize) -> Option<Vector> {
    if !is_floating(left, right)? {
        let left = left.integers(rows)?;
        let right = right.integers(rows)?;
        if arithmetic.operator != Operator::Divide {
            return calculate_exactly(arithmetic, left, right).map(Vector::Integers);
        }
        // Only integers divide to a double.
        if left.unit != Unit::Whole || right.unit != Unit::Whole || arithmetic.scale.is_some() {
            return None;
        }
    }

    let left = left.floats(rows)?;
    let right = right.floats(rows)?;
    let a: &[f64] = &left.values;
    let b: &[f64] = &right.values;
    let mut valid = &left.valid & &right.valid;
    if arithmetic.operator.has_divisor() {
        valid = without_zero_divisors(arithmetic, &valid, &bits(rows, |row| b[row] != 0.0))?;
    }
    // A loop for each of the commonest operators saves asking in every row.
    let values = match arithmetic.operator {
        Operator::Add => each(rows, |row| a[row] + b[row]),
        Operator::Multiply => each(rows, |row| a[row] * b[row]),
        _ => each(rows, |row| arithmetic.floating(a[row], b[row])),
    };
    Some(Vector::Floats(Floats { values: values.into(), valid }))
}

fn without_zero_divisors(
    arithmetic: Arithmetic,
    valid: &BooleanBuffer,
    not_zero: &BooleanBuffer,
) -> Option<BooleanBuffer> {
    let left = valid & not_zero;
    (!arithmetic.refuses_zero || left.count_set_bits() == valid.count_set_bits()).then_some(left)
}

fn calculate_exactly(arithmetic: Arithmetic, left: Integers, right: Integers) -> Option<Integers> {
    let operator = arithmetic.operator;
    let (left, right) = if operator == Operator::Multiply { (left, right) } else { align(left, right)? };
    let scale =
        left.unit.scale()?.checked_add(if operator == Operator::Multiply { right.unit.scale()? } else { 0 })?;
    let unit = match arithmetic.scale {
        Some(due) if due != scale => return None,
        None if scale == 0 => Unit::Whole,
        _ => Unit::Decimal(scale),
    };

    let a: &[i64] = &left.values;
    let b: &[i64] = &right.values;
    let mut valid = &left.valid & &right.valid;
    if operator.has_divisor() {
        valid = without_zero_divisors(arithmetic, &valid, &bits(b.len(), |row| b[row] != 0))?;
    }
    let mut overflows = false;
    let values = each(a.len(), |row| {
        let (a, b) = (a[row], b[row]);
        let (result, overflow) = match operator {
            Operator::Add => a.overflowing_add(b),
            Operator::Subtract => a.overflowing_sub(b),
            // In WebAssembly, a product is checked by a call.
            Operator::Multiply if a == i64::from(a as i32) && b == i64::from(b as i32) => (a * b, false),
            Operator::Multiply => a.overflowing_mul(b),
            _ => (a.checked_rem(b).unwrap_or(0), false),
        };
        overflows |= overflow;
        result
    });
    (!overflows).then(|| Integers { unit, values: values.into(), valid })
}

/// `-x` and `abs(x)`.
fn change_sign(function: Function, number: &Vector) -> Option<Vector> {
    let negates = function == Function::Negate;
    Some(match number {
        Vector::Floats(floats) => {
            let values: &[f64] = &floats.values;
            let changed = each(values.len(), |row| if negates { -values[row] } else { values[row].abs() });
            Vector::Floats(Floats { values: changed.into(), valid: floats.valid.clone() })
        }
        Vector::Integers(integers) if is_within(&integers.values, -i64::MAX, i64::MAX) => {
            let values: &[i64] = &integers.values;
            let changed = each(values.len(), |row| if negates { -values[row] } else { values[row].abs() });
            let unit = if integers.unit.scale()? == 0 { Unit::Whole } else { integers.unit };
            Vector::Integers(Integers { unit, values: changed.into(), valid: integers.valid.clone() })
        }
        _ => return None,
    })
}

/// The casts that drop no digits, and those to a float.
pub fn cast(inner: &Vector, ty: &Type, rows: usize) -> Option<Vector> {
    let (unit, most) = match ty {
        Type::Double => return inner.floats(rows).map(Vector::Floats),
        Type::Float => {
            let floats = inner.floats(rows)?;
            let values: &[f64] = &floats.values;
            let rounded = each(rows, |row| f64::from(values[row] as f32));
            return Some(Vector::Floats(Floats { values: rounded.into(), valid: floats.valid.clone() }));
        }
        Type::Byte => (Unit::Whole, i8::MAX.into()),
        Type::Short => (Unit::Whole, i16::MAX.into()),
        Type::Int => (Unit::Whole, i32::MAX.into()),
        Type::Long => (Unit::Whole, i64::MAX),
        Type::Decimal { precision, scale } => {
            (Unit::Decimal(*scale), 10i64.checked_pow((*precision).into()).map_or(i64::MAX, |limit| limit - 1))
        }
        Type::Date => (Unit::Days, i64::MAX),
        Type::Timestamp { nanos, .. } => (if *nanos { Unit::Nanos } else { Unit::Micros }, i64::MAX),
        _ => return None,
    };
    let converted = convert(inner.integers(rows)?, unit)?;
    is_within(&converted.values, -most, most).then_some(Vector::Integers(converted))
}

/// Each row takes its value from the first branch whose bit is set, or else from the last.
fn choose(branches: &[(BooleanBuffer, &Vector)], rows: usize) -> Option<Vector> {
    let mut undecided = BooleanBuffer::new_set(rows);
    let mut chosen = Vec::new();
    for (index, (applies, branch)) in branches.iter().enumerate() {
        let taken = if index + 1 == branches.len() { undecided.clone() } else { &undecided & applies };
        match taken.count_set_bits() {
            0 => continue,
            count if count == rows => return Some((*branch).clone()),
            _ => undecided = &undecided ^ &taken,
        }
        chosen.push((taken, *branch));
    }

    if chosen.iter().all(|(_, branch)| matches!(branch, Vector::Constant(_))) {
        let mut keys = vec![0; rows];
        for (key, (taken, _)) in chosen.iter().enumerate() {
            taken.set_indices().for_each(|row| keys[row] = key as u32);
        }
        let entries = chosen.iter().map(|(_, branch)| branch.get(0)).collect();
        return Some(Vector::Dictionary(Dictionary { keys: keys.into(), entries }));
    }
    chosen.retain(|(_, branch)| !matches!(branch, Vector::Constant(Value::Null)));
    blend(&chosen, rows)
}

/// Takes each branch's rows, if all are floats or count one unit. Other rows are null.
fn blend(chosen: &[(BooleanBuffer, &Vector)], rows: usize) -> Option<Vector> {
    let mut blended = Vec::new();
    let mut valid = BooleanBuffer::new_unset(rows);
    let mut common_unit = None;
    for (index, (taken, branch)) in chosen.iter().enumerate() {
        let (unit, values) = if branch.is_float()? {
            (None, branch.floats(rows)?.values.into_inner())
        } else {
            let integers = branch.integers(rows)?;
            (Some(integers.unit), integers.values.into_inner())
        };
        if index > 0 && unit != common_unit {
            return None;
        }
        common_unit = unit;
        valid = &valid | &(taken & &branch.valid(rows));

        let new: &[u64] = values.typed_data();
        if index == 0 {
            blended.extend_from_slice(new);
        } else {
            let slots = blended.as_mut_slice();
            taken.set_indices().for_each(|row| slots[row] = new[row]);
        }
    }
    let values = Buffer::from_vec(blended);
    Some(match common_unit {
        Some(unit) => Vector::Integers(Integers { unit, values: values.into(), valid }),
        None => Vector::Floats(Floats { values: values.into(), valid }),
    })
}
