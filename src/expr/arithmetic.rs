//! The five arithmetic operators, on values that are not null.

use arrow_buffer::i256;

use super::scalar;
use crate::error::Result;
use crate::model::decimal::Exact;
use crate::model::{Value, decimal};
use crate::{bail, err};

/// The most decimal places that a filter's quotient has.
const QUOTIENT_PLACES: u8 = 18;

/// A binary operator on numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Operator {
    /// As SQL writes it.
    pub fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "%"][self as usize]
    }

    /// Whether its right operand divides.
    pub fn has_divisor(self) -> bool {
        matches!(self, Operator::Divide | Operator::Remainder)
    }
}

/// An operator, with the choices in which filters, `set` and Spark differ.
#[derive(Clone, Copy, PartialEq)]
pub struct Arithmetic {
    pub operator: Operator,
    /// Whether a divisor of zero is an error. Otherwise the result is null.
    pub refuses_zero: bool,
    /// The scale that a decimal result is rounded to, half up. Without one, only a quotient loses digits.
    pub scale: Option<u8>,
}

impl Arithmetic {
    /// Exact for integers and decimals, except that dividing integers gives a double. Overflow is an error.
    pub fn apply(self, a: &Value, b: &Value) -> Result<Value> {
        let symbol = self.operator.symbol();
        if self.operator.has_divisor() && b.compare(&Value::Int(0)).is_some_and(|order| order.is_eq()) {
            if self.refuses_zero {
                bail!(InvalidArgument, "{a} {symbol} {b} divides by zero");
            }
            return Ok(Value::Null);
        }
        let divides_integers = self.operator == Operator::Divide && a.as_int().is_some() && b.as_int().is_some();
        let result = match (a.as_decimal().zip(b.as_decimal()), self.scale) {
            (Some((a, b)), Some(scale)) => self.rounded(a, b, scale),
            (Some((a, b)), None) if !divides_integers => self.exact(a, b),
            _ => a.as_float().zip(b.as_float()).map(|(a, b)| Value::Float(self.floating(a, b))),
        };
        result.ok_or_else(|| err!(InvalidArgument, "{a} {symbol} {b} overflows"))
    }

    /// For two doubles, of which a divisor is not zero.
    #[inline(always)]
    pub fn floating(self, a: f64, b: f64) -> f64 {
        match self.operator {
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide => a / b,
            Operator::Remainder => a % b,
        }
    }

    fn exact(self, (a, a_scale): Exact, (b, b_scale): Exact) -> Option<Value> {
        if self.operator == Operator::Multiply {
            return Some(scalar::exact(a.checked_mul(b)?, a_scale.checked_add(b_scale)?));
        }
        let scale = a_scale.max(b_scale);
        let a = decimal::rescale((a, a_scale), scale)?;
        let b = decimal::rescale((b, b_scale), scale)?;
        let digits = match self.operator {
            Operator::Add => a.checked_add(b)?,
            Operator::Subtract => a.checked_sub(b)?,
            Operator::Remainder => a.checked_rem(b)?,
            _ => {
                let quotient = |places| Some(Value::Decimal(decimal::rescale((a, 0), places)?.checked_div(b)?, places));
                return (0..=QUOTIENT_PLACES).rev().find_map(quotient);
            }
        };
        Some(scalar::exact(digits, scale))
    }

    /// Works in 256 bits, which hold the product of any two decimals, and rounds once.
    fn rounded(self, a: Exact, b: Exact, scale: u8) -> Option<Value> {
        let (a_digits, a_scale) = a;
        let (b_digits, b_scale) = b;
        let common = a_scale.max(b_scale);
        let aligned = |(digits, own): Exact| shift_left(i256::from_i128(digits), (common - own).into());
        let left = i256::from_i128(a_digits);
        let right = i256::from_i128(b_digits);

        // The exact result is `numerator / denominator`, at the scale `exact_scale`.
        let numerator = match self.operator {
            Operator::Add => aligned(a)?.checked_add(aligned(b)?)?,
            Operator::Subtract => aligned(a)?.checked_sub(aligned(b)?)?,
            Operator::Remainder => aligned(a)?.checked_rem(aligned(b)?)?,
            Operator::Multiply => left.checked_mul(right)?,
            Operator::Divide => left,
        };
        let denominator = if self.operator == Operator::Divide { right } else { i256::ONE };
        let exact_scale = match self.operator {
            Operator::Multiply => i32::from(a_scale) + i32::from(b_scale),
            Operator::Divide => i32::from(a_scale) - i32::from(b_scale),
            _ => common.into(),
        };

        let missing_places = i32::from(scale) - exact_scale;
        let numerator = shift_left(numerator, missing_places)?;
        let denominator = shift_left(denominator, -missing_places)?;
        let quotient = numerator.checked_div(denominator)?.to_i128()?;
        let rest = numerator.checked_rem(denominator)?.wrapping_abs();
        let rounds_away = rest >= denominator.wrapping_abs().wrapping_sub(rest);
        let sign = if numerator.is_negative() == denominator.is_negative() { 1 } else { -1 };
        Some(Value::Decimal(quotient.checked_add(sign * i128::from(rounds_away))?, scale))
    }
}

/// Appends `places` decimal zeros, or none if that is negative.
fn shift_left(number: i256, places: i32) -> Option<i256> {
    (0..places).try_fold(number, |shifted, _| shifted.checked_mul(i256::from_i128(10)))
}
