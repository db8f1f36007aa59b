//! The meaning of every expression, one row at a time. `vector` has faster paths for the common ones.

use super::functions::check_text_bytes;
use super::{Expr, Function};
use crate::error::{Code, Error, Result};
use crate::model::{Type, Value, decimal, time};

/// An integer where one holds the number, else a decimal.
pub fn exact(digits: i128, scale: u8) -> Value {
    i64::try_from(digits).ok().filter(|_| scale == 0).map_or(Value::Decimal(digits, scale), Value::Int)
}

/// The digits that a number or a text is spelled with.
pub fn digits_of(value: &Value) -> Option<(i128, u8)> {
    match value {
        // Its scale would not fit a byte.
        Value::Float(number) if number.abs() < 1e-230 => Some((0, 0)),
        _ => value.as_decimal().or_else(|| decimal::parse(&value.to_string())),
    }
}

fn contains(sorted: &[Value], value: &Value) -> bool {
    sorted.binary_search_by(|member| member.order(value)).is_ok()
}

/// The value for one row. `column` gives the row's value for a field id.
pub fn evaluate(expr: &Expr, column: &dyn Fn(i32) -> Value) -> Result<Value> {
    match expr {
        Expr::Column(id, _) => Ok(column(*id)),
        _ => evaluate_node(expr, &|operand| evaluate(operand, column)),
    }
}

/// The value of one node that is not a column. `of` gives the value of an operand, if that is needed.
pub fn evaluate_node(expr: &Expr, of: &dyn Fn(&Expr) -> Result<Value>) -> Result<Value> {
    let unless_null = |value: Value, test: &dyn Fn(&Value) -> bool| match value {
        Value::Null => Value::Null,
        _ => Value::Bool(test(&value)),
    };
    Ok(match expr {
        Expr::Literal(value) => value.clone(),
        Expr::Column(..) | Expr::Aggregate(_) => Value::Null,
        Expr::Not(inner) => unless_null(of(inner)?, &|value| *value == Value::Bool(false)),
        Expr::And(parts) | Expr::Or(parts) => {
            let decisive = matches!(expr, Expr::Or(_));
            let mut result = Value::Bool(!decisive);
            for part in parts {
                match of(part)? {
                    Value::Bool(flag) if flag == decisive => return Ok(Value::Bool(decisive)),
                    Value::Null => result = Value::Null,
                    _ => {}
                }
            }
            result
        }
        Expr::Compare(left, comparison, right) => match of(left)? {
            Value::Null => Value::Null,
            left => left.compare(&of(right)?).map_or(Value::Null, |ordering| Value::Bool(comparison.holds(ordering))),
        },
        Expr::In(subject, members) => unless_null(of(subject)?, &|value| contains(members, value)),
        Expr::IsNull(subject) => Value::Bool(of(subject)?.is_null()),
        Expr::Like(subject, pattern) => {
            unless_null(of(subject)?, &|value| value.as_str().is_some_and(|text| pattern.matches(text)))
        }
        Expr::Cast(inner, ty) => cast(of(inner)?, ty)?,
        Expr::TryCast(inner, ty) => cast(of(inner)?, ty).unwrap_or_default(),
        Expr::SparkCast(inner, cast) => cast.apply(of(inner)?)?,
        Expr::Call(Function::Coalesce, arguments) => {
            arguments.iter().map(of).find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))?
        }
        Expr::Call(function, arguments) => call(*function, arguments, of)?,
        Expr::Case(parts) => {
            for branch in parts.chunks(2) {
                match branch {
                    [condition, _] if of(condition)? != Value::Bool(true) => {}
                    [.., result] => return of(result),
                    [] => {}
                }
            }
            Value::Null
        }
    })
}

/// As in Spark, a null argument makes the result null before a later one can fail, and a divisor comes first.
fn call(function: Function, arguments: &[Expr], of: &dyn Fn(&Expr) -> Result<Value>) -> Result<Value> {
    let is_reversed = matches!(function, Function::Arithmetic(arithmetic) if arithmetic.operator.has_divisor());
    let stops_at_null = !function.takes_nulls() && function != Function::Concat;
    let mut text_bytes = 0;
    let mut values = vec![Value::Null; arguments.len()];
    for step in 0..arguments.len() {
        let index = if is_reversed { arguments.len() - 1 - step } else { step };
        values[index] = of(&arguments[index])?;
        text_bytes += values[index].as_str().map_or(0, str::len);
        check_text_bytes(text_bytes)?;
        if stops_at_null && values[index].is_null() {
            return Ok(Value::Null);
        }
    }
    function.apply(&values)
}

/// SQL's `CAST`, which unlike [`Value::cast`] may drop digits.
pub fn cast(value: Value, ty: &Type) -> Result<Value> {
    let invalid = |error: Error| error.with_code(Code::InvalidArgument);
    let digits = || digits_of(&value);
    let nearer = match (&value, ty) {
        (Value::Null, _) => None,
        (Value::Timestamp(nanos), Type::String) => {
            let text = time::format_timestamp(*nanos, ' ');
            Some(Value::Str(if text.contains('.') { text.trim_end_matches('0').to_owned() } else { text }))
        }
        (_, Type::String) => Some(Value::Str(value.to_string())),
        (Value::Str(text), Type::Date) => {
            time::parse_timestamp(text).map(|at| Value::Date(time::split_instant(at).0 as i32))
        }
        (Value::Timestamp(nanos), Type::Date) => Some(Value::Date(time::split_instant(*nanos).0 as i32)),
        (_, Type::Decimal { scale, .. }) => {
            let rounded = digits().map(|number| decimal::round(number, *scale));
            rounded.map(|(digits, scale)| exact(digits, scale))
        }
        _ if ty.is_integer() => digits().map(|(digits, scale)| {
            let whole = decimal::power_of_ten(scale.into()).map_or(0, |unit| digits / unit);
            exact(whole, 0)
        }),
        (Value::Str(text), _) => return Value::parse(text, ty).map_err(invalid),
        (_, Type::Float) => value.as_float().map(|number| Value::Float((number as f32).into())),
        (_, Type::Double) => value.as_float().map(Value::Float),
        _ => None,
    };
    nearer.unwrap_or(value).cast(ty).map_err(invalid)
}
