//! Literals and type names as Spark's parser (`AstBuilder`) reads them.

#[cfg(feature = "write")]
use super::cast;
use super::types::is_decimal;
#[cfg(feature = "write")]
use crate::bail;
use crate::err;
use crate::error::Result;
use crate::expr::Expr;
use crate::expr::bind::Typed;
use crate::model::{Type, Value, decimal};

const MAX_DIGITS: usize = 38;

/// A literal whose type is settled.
pub fn literal(value: Value, ty: &Type) -> Typed {
    Typed::leaf(Expr::Literal(value), ty)
}

/// A number has a type of its own: by its suffix, else `double` with an exponent, else the narrowest of
/// `int`, `long` and `decimal` that holds it.
pub fn number(text: &str) -> Result<Typed> {
    let digits = text.trim_end_matches(|character: char| character.is_ascii_alphabetic());
    let is_whole = !digits.contains(['.', 'e', 'E']);
    let ty = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" if digits.contains(['e', 'E']) => Some(Type::Double),
        "" if digits.parse::<i32>().is_ok() => Some(Type::Int),
        "" if digits.parse::<i64>().is_ok() => Some(Type::Long),
        "" | "BD" => decimal_type(digits),
        "Y" if is_whole => Some(Type::Byte),
        "S" if is_whole => Some(Type::Short),
        "L" if is_whole => Some(Type::Long),
        "F" => Some(Type::Float),
        "D" => Some(Type::Double),
        _ => None,
    };
    let read = |ty: Type| {
        let value = Value::parse(digits, &ty).ok()?;
        value.as_float()?.is_finite().then(|| literal(value, &ty))
    };
    ty.and_then(read).ok_or_else(|| err!(InvalidArgument, "{text} is not a number in Spark SQL"))
}

/// The least decimal type that holds a number as it is written.
pub fn decimal_type(text: &str) -> Option<Type> {
    let written = text.trim_start_matches(['-', '0']).bytes().filter(u8::is_ascii_digit).count();
    if written > MAX_DIGITS || text.contains(['e', 'E']) {
        return None;
    }
    let (_, scale) = decimal::parse(text)?;
    let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    // Of a very long number, `parse` drops trailing zeros, which count here.
    let scale = usize::from(scale).max(places);
    Type::decimal(written.max(1) as i64, scale as i64).ok()
}

/// Beside a decimal, an integer literal counts as a decimal of just its digits (`DecimalPrecision`).
pub fn narrow_literal(operand: &mut Typed, other: &Typed) {
    if is_decimal(&other.ty)
        && operand.ty != Type::Byte
        && let Some(Value::Int(number)) = operand.written_literal()
        && let Some(ty) = decimal_type(&number.to_string())
    {
        *operand = literal(Value::Decimal((*number).into(), 0), &ty);
    }
}

/// `offset` is the session zone's, in seconds.
#[cfg(feature = "write")]
pub fn typed(keyword: &str, text: &str, offset: i32) -> Result<Typed> {
    let ty = match keyword {
        "DATE" => Type::Date,
        "TIMESTAMP" => Type::TIMESTAMP,
        "TIMESTAMP_NTZ" => Type::TIMESTAMP_NTZ,
        "X" => return crate::expr::bind::typed_literal(keyword, text),
        _ => bail!(InvalidArgument, "Spark SQL has no literal {keyword} '…'; use CAST"),
    };
    let mut typed = literal(cast::from_text(text, &ty, offset)?, &ty);
    typed.zone_uses = usize::from(ty == Type::TIMESTAMP && !cast::has_offset(text));
    Ok(typed)
}

/// The type that a `CAST` names, in Spark's spelling.
#[cfg(feature = "write")]
pub fn type_named(text: &str) -> Result<Type> {
    let name = text.trim().to_ascii_lowercase();
    let ty = match name.as_str() {
        "decimal" => Type::decimal(10, 0)?,
        "real" => Type::Float,
        _ => Type::parse(&name)?,
    };
    let is_sparks = match ty {
        Type::Boolean => name == "boolean",
        Type::Timestamp { .. } => matches!(name.as_str(), "timestamp" | "timestamp_ntz"),
        Type::Date | Type::String | Type::Binary => true,
        _ => ty.is_number(),
    };
    if !is_sparks {
        bail!(InvalidArgument, "Spark SQL has no type {name}");
    }
    Ok(ty)
}
