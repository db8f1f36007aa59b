//! Spark's `Cast` in ANSI mode, on one value. What Spark fails on is `INVALID_ARGUMENT`; where we cannot tell
//! what Spark gives, it is `UNSUPPORTED`.

use crate::error::{Code, Result};
use crate::expr::scalar;
use crate::model::time::{self, NANOS_PER_SECOND};
use crate::model::{Type, Value, decimal};
use crate::{bail, err};

/// Every Java version spells a double alike up to this many digits.
const PORTABLE_DIGITS: u8 = 15;

/// A cast that takes instants and wall clocks as they are: the binder moves between the two.
#[derive(Clone, PartialEq)]
pub struct Cast {
    pub to: Type,
    /// The session zone's offset in seconds, for a text that has none.
    pub offset: i32,
}

impl Cast {
    /// Casts one value, and fails where Spark fails.
    pub fn apply(&self, value: Value) -> Result<Value> {
        let to = &self.to;
        let value = match value {
            Value::Str(text) if *to != Type::String => return from_text(&text, to, self.offset),
            Value::Bool(flag) if to.is_number() => Value::Int(flag.into()),
            Value::Int(_) | Value::Float(_) | Value::Decimal(..) if *to == Type::Boolean => {
                Value::Bool(value.as_float() != Some(0.0))
            }
            // By way of a double, these would be rounded twice.
            Value::Int(_) | Value::Decimal(..) if *to == Type::Float => Value::parse(&value.to_string(), to)?,
            Value::Float(number) if to.is_integer() && number.abs() <= i64::MAX as f64 => Value::Int(number as i64),
            Value::Float(number) => {
                if let Type::Decimal { scale, .. } = to {
                    check_digits(number, *scale)?;
                }
                value
            }
            _ => value,
        };
        scalar::cast(value, to)
    }
}

/// Spark takes a double's digits from Java's `Double.toString`, which before Java 19 may give more than it needs.
pub fn check_digits(number: f64, scale: u8) -> Result<()> {
    let limit = 10f64.powi(PORTABLE_DIGITS.into());
    let is_short = |(digits, _): (i128, u8)| decimal::fits(digits, PORTABLE_DIGITS);
    let keeps_few = number.abs() * 10f64.powi(scale.into()) < limit;
    if !keeps_few && !scalar::digits_of(&Value::Float(number)).is_some_and(is_short) {
        bail!(Unsupported, "the decimal digits that Spark gives {} depend on its Java version", Value::Float(number));
    }
    Ok(())
}

/// Reads text as Spark casts it. `offset` is the session zone's, in seconds.
pub fn from_text(text: &str, to: &Type, offset: i32) -> Result<Value> {
    let trimmed = text.trim_matches(|character: char| character <= ' ');
    let value = match to {
        Type::Binary => Some(Value::Bytes(text.as_bytes().to_vec())),
        Type::Boolean => match trimmed.to_ascii_lowercase().as_str() {
            "t" | "true" | "y" | "yes" | "1" => Some(Value::Bool(true)),
            "f" | "false" | "n" | "no" | "0" => Some(Value::Bool(false)),
            _ => None,
        },
        Type::Date => date_of(trimmed),
        Type::Timestamp { utc, .. } => timestamp_of(trimmed, *utc, offset),
        Type::Decimal { .. } => decimal::parse(trimmed).map(|(digits, scale)| Value::Decimal(digits, scale)),
        _ if to.is_integer() => trimmed.parse().ok().map(Value::Int),
        _ => Value::parse(trimmed, to).ok(),
    };
    let Some(value) = value else {
        // Spark knows more spellings of these than we do, such as zone names and hexadecimal floats.
        let may_be_valid = !to.is_integer() && *to != Type::Boolean;
        let shown: String = text.chars().take(60).collect();
        let error = err!(InvalidArgument, "the text '{shown}' cannot be cast to {to}");
        return Err(if may_be_valid { error.with_code(Code::Unsupported) } else { error });
    };
    scalar::cast(value, to)
}

/// `yyyy`, `yyyy-m` or `yyyy-m-d`. Whatever follows a whole date after a space or a `T` is ignored, an offset too.
fn date_of(text: &str) -> Option<Value> {
    let days = match text.split_once([' ', 'T']) {
        Some((date, _)) => time::parse_date(date),
        None => ["", "-1", "-1-1"].iter().find_map(|missing| time::parse_date(&format!("{text}{missing}"))),
    };
    days.map(Value::Date)
}

/// The parts of a timestamp's text.
struct TimestampText<'a> {
    date: &'a str,
    clock: &'a str,
    zone: &'a str,
}

fn split_timestamp(text: &str) -> Option<TimestampText<'_>> {
    let (date, rest) = text.split_once([' ', 'T'])?;
    let (clock, zone) = rest.split_at(rest.find(['Z', 'U', '+', '-', ' ']).unwrap_or(rest.len()));
    Some(TimestampText { date, clock, zone: zone.trim_start_matches(' ') })
}

/// Whether a timestamp's text names an instant by itself.
pub fn has_offset(text: &str) -> bool {
    split_timestamp(text.trim()).is_some_and(|parts| !parts.zone.is_empty())
}

fn timestamp_of(text: &str, is_instant: bool, session_offset: i32) -> Option<Value> {
    let mut offset = i64::from(session_offset);
    let wall_clock = match split_timestamp(text) {
        None => date_of(text)?.as_instant()?,
        Some(TimestampText { date, clock, zone }) => {
            if !zone.is_empty() {
                // A zone may follow only the seconds.
                offset = time::parse_offset(zone).filter(|_| clock.matches(':').count() == 2)?;
            }
            let midnight = Value::Date(time::parse_date(date)?).as_instant()?;
            midnight + i128::from(time::parse_time(cut_to_micros(clock)?)?)
        }
    };
    // A `timestamp_ntz` takes the wall clock as it is written.
    Some(Value::Timestamp(if is_instant { wall_clock - i128::from(offset) * NANOS_PER_SECOND } else { wall_clock }))
}

fn cut_to_micros(clock: &str) -> Option<&str> {
    let Some((seconds, fraction)) = clock.split_once('.') else { return Some(clock) };
    fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| &clock[..seconds.len() + 1 + fraction.len().min(6)])
}
