//! The types that Spark gives to operands that meet, and to their results.
//! The rules are those of its `AnsiTypeCoercion`, `DecimalPrecision` and `DecimalType`.

use crate::expr::arithmetic::Operator;
use crate::model::Type;

const MAX_PRECISION: u8 = 38;

/// A result with too many digits gives up decimal places, but keeps this many.
const MIN_ADJUSTED_SCALE: u8 = 6;

/// The digits of a decimal type, before and after the point.
#[derive(Clone, Copy)]
pub struct Digits {
    pub whole: u8,
    pub scale: u8,
}

impl Digits {
    /// For a decimal or an integer type.
    pub fn of(ty: &Type) -> Option<Digits> {
        let whole = match ty {
            Type::Byte => 3,
            Type::Short => 5,
            Type::Int => 10,
            Type::Long => 20,
            Type::Decimal { precision, scale } => return Some(Digits { whole: precision - scale, scale: *scale }),
            _ => return None,
        };
        Some(Digits { whole, scale: 0 })
    }

    /// The decimal type of at most 38 digits that keeps the whole digits, but no fewer than `least_scale` places.
    fn into_type(self, least_scale: u8) -> Type {
        let room = MAX_PRECISION.saturating_sub(self.whole);
        let scale = self.scale.min(room.max(least_scale));
        Type::Decimal { precision: (self.whole + scale).min(MAX_PRECISION), scale }
    }

    /// The type of a decimal after `ROUND`, which may carry into one more digit.
    pub fn rounded_to(self, places: u8) -> Type {
        let scale = self.scale.min(places);
        Digits { whole: self.whole + 1, scale }.into_type(scale)
    }
}

/// A decimal of any precision and scale.
pub fn is_decimal(ty: &Type) -> bool {
    matches!(ty, Type::Decimal { .. })
}

/// A date or a timestamp.
pub fn is_datetime(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Timestamp { .. })
}

/// The type that both are cast to for a comparison, or as alternative results.
pub fn common_type(a: &Type, b: &Type) -> Option<Type> {
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Type::Void, other) | (other, Type::Void) => other.clone(),
        (Type::String, other) | (other, Type::String) => match other {
            _ if other.is_integer() => Type::Long,
            _ if other.is_number() => Type::Double,
            _ if other.is_ordered() => other.clone(),
            _ => return None,
        },
        _ if is_datetime(a) && is_datetime(b) => {
            if [a, b].contains(&&Type::TIMESTAMP) {
                Type::TIMESTAMP
            } else {
                Type::TIMESTAMP_NTZ
            }
        }
        _ if !a.is_number() || !b.is_number() => return None,
        // A `float` stays one only beside another.
        _ if a.is_float() || b.is_float() => Type::Double,
        _ if a.is_integer() && b.is_integer() => if a.widens_to(b) { b } else { a }.clone(),
        _ => {
            let a = Digits::of(a)?;
            let b = Digits::of(b)?;
            Digits { whole: a.whole.max(b.whole), scale: a.scale.max(b.scale) }.into_type(0)
        }
    })
}

/// The type of arithmetic on decimals.
pub fn decimal_result(a: Digits, operator: Operator, b: Digits) -> Type {
    let finer = a.scale.max(b.scale);
    let digits = match operator {
        Operator::Add | Operator::Subtract => Digits { whole: a.whole.max(b.whole) + 1, scale: finer },
        Operator::Multiply => Digits { whole: a.whole + b.whole + 1, scale: a.scale + b.scale },
        Operator::Divide => {
            Digits { whole: a.whole + b.scale, scale: (a.scale + b.whole + b.scale + 1).max(MIN_ADJUSTED_SCALE) }
        }
        Operator::Remainder => Digits { whole: a.whole.min(b.whole), scale: finer },
    };
    digits.into_type(MIN_ADJUSTED_SCALE)
}
