//! The functions on numbers.

use super::Function::{self, *};
use crate::expr::scalar;
use crate::model::{Value, decimal};

/// `None` for another function, or an overflow.
pub fn apply(function: Function, arguments: &[Value]) -> Option<Value> {
    Some(match (function, arguments) {
        (Negate, [Value::Float(number)]) => Value::Float(-number),
        (Abs, [Value::Float(number)]) => Value::Float(number.abs()),
        (Negate | Abs, [number]) => {
            let (digits, scale) = number.as_decimal()?;
            scalar::exact(if function == Negate { digits.checked_neg()? } else { digits.checked_abs()? }, scale)
        }
        (Round, [number, places @ ..]) => round(number, places.first().map_or(Some(0), Value::as_int)?)?,
        // As in Spark, the result is a long: NaN gives zero, and a larger number the nearest long.
        (Floor, [Value::Float(number)]) => Value::Int(number.floor() as i64),
        (Ceil, [Value::Float(number)]) => Value::Int(number.ceil() as i64),
        (Floor | Ceil, [number]) => {
            let (digits, scale) = number.as_decimal()?;
            let unit = decimal::power_of_ten(scale.into())?;
            let goes_up = function == Ceil && digits % unit != 0;
            scalar::exact(digits.div_euclid(unit) + i128::from(goes_up), 0)
        }
        (Power, [base, exponent]) => Value::Float(base.as_float()?.powf(exponent.as_float()?)),
        (Sign | Sqrt | Exp | Ln | Log10 | Log2, [number]) => of_double(function, number.as_float()?),
        (IsNan, [value]) => Value::Bool(value.is_nan()),
        _ => return None,
    })
}

fn of_double(function: Function, number: f64) -> Value {
    Value::Float(match function {
        Sign if number == 0.0 => number,
        Sign => number.signum(),
        Sqrt => number.sqrt(),
        Exp => number.exp(),
        _ if number <= 0.0 => return Value::Null,
        Log10 => number.log10(),
        Log2 => number.log2(),
        _ => number.ln(),
    })
}

/// Half away from zero. A float is rounded by the digits that it is spelled with. Negative places round to tens,
/// hundreds and so on.
fn round(number: &Value, places: i64) -> Option<Value> {
    let Some((digits, scale)) = scalar::digits_of(number) else { return Some(number.clone()) };
    let size = u8::try_from(places.unsigned_abs()).ok()?;
    let rounded = if places >= 0 {
        let (digits, scale) = decimal::round((digits, scale), size);
        scalar::exact(digits, scale)
    } else {
        let (multiples, _) = decimal::round((digits, scale.checked_add(size)?), 0);
        scalar::exact(decimal::rescale((multiples, 0), size)?, 0)
    };
    Some(if let Value::Float(_) = number { Value::Float(rounded.as_float()?) } else { rounded })
}
