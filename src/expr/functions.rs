//! Functions: what they give, and the types that they take in a filter. The calendar is that of UTC.

use super::arithmetic::{self, Operator};
use super::bind::{self, ANY_DECIMAL, Typed};
use super::{Expr, scalar};
use crate::error::Result;
use crate::model::time::{self, NANOS_PER_DAY, NANOS_PER_HOUR, NANOS_PER_SECOND};
use crate::model::{Type, Value, decimal};
use crate::{bail, err};

/// What a call does. Some have no name, and are only put in by a binder.
#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Arithmetic(arithmetic::Arithmetic),
    Negate,
    Abs,
    Round,
    IsNan,
    Coalesce,
    Concat,
    Lower,
    Upper,
    Trim,
    Length,
    Substring,
    /// An index into [`calendar_fields`].
    Extract(usize),
    DateDiff,
    DateFormat,
    DateTrunc,
    Trunc,
    /// From an instant to the wall clock of a zone that is this many seconds east of UTC.
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    ToWallClock(i32),
    /// The reverse.
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    ToInstant(i32),
    /// Gives back a decimal whose sign Spark can change without rounding it, and refuses any other.
    #[cfg_attr(not(feature = "write"), expect(dead_code))]
    CheckNegatable,
}

use Function::*;

const NAMES: [(&str, Function); 23] = [
    ("ABS", Abs),
    ("ROUND", Round),
    ("ISNAN", IsNan),
    ("COALESCE", Coalesce),
    ("CONCAT", Concat),
    ("LOWER", Lower),
    ("UPPER", Upper),
    ("TRIM", Trim),
    ("LENGTH", Length),
    ("CHAR_LENGTH", Length),
    ("SUBSTRING", Substring),
    ("SUBSTR", Substring),
    ("YEAR", Extract(0)),
    ("MONTH", Extract(1)),
    ("DAY", Extract(2)),
    ("DAYOFMONTH", Extract(2)),
    ("HOUR", Extract(3)),
    ("MINUTE", Extract(4)),
    ("SECOND", Extract(5)),
    ("DATEDIFF", DateDiff),
    ("DATE_FORMAT", DateFormat),
    ("DATE_TRUNC", DateTrunc),
    ("TRUNC", Trunc),
];

/// Spark negates a decimal in Scala's default `MathContext`, which keeps this many digits.
const SPARK_NEGATION_DIGITS: u8 = 34;

const DATE_PATTERNS: [&str; 6] = ["yyyy", "MM", "dd", "HH", "mm", "ss"];

/// The types that a function takes and gives in a filter.
struct Signature {
    parameters: Vec<Type>,
    /// How many of the last parameters may be left out.
    optional: usize,
    result: Type,
}

impl Function {
    /// By its name in upper case.
    pub fn named(name: &str) -> Option<Function> {
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, function)| *function)
    }

    /// For messages.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, function)| *function == self).map_or("arithmetic", |(name, _)| name)
    }

    /// A call in a filter, where a bare literal takes the type that is due.
    pub fn bind(self, mut arguments: Vec<Typed>) -> Result<Typed> {
        let signature = self.signature(&mut arguments)?;

        // `unify` has checked the arguments of COALESCE, which takes any number.
        if self != Coalesce {
            let most = signature.parameters.len();
            if !(most - signature.optional..=most).contains(&arguments.len()) {
                bail!(InvalidArgument, "{} takes {most} arguments, not {}", self.name(), arguments.len());
            }
            let check = |(argument, due): (Typed, &Type)| self.check_argument(argument, due);
            arguments = arguments.into_iter().zip(&signature.parameters).map(check).collect::<Result<_>>()?;
        }

        // Values are computed as doubles, so a `float` result has to be rounded.
        let is_single = signature.result == Type::Float;
        let call = self.node(arguments, signature.result)?;
        if is_single { bind::cast(call, Type::Float) } else { Ok(call) }
    }

    fn signature(self, arguments: &mut [Typed]) -> Result<Signature> {
        let takes =
            |parameters: &[Type], result: Type| Signature { parameters: parameters.to_vec(), optional: 0, result };
        let number = || number_type(arguments);
        Ok(match self {
            Coalesce => takes(&[], bind::unify(&mut arguments.iter_mut().collect::<Vec<_>>())?),
            Arithmetic(arithmetic) if arithmetic.operator == Operator::Divide && number() != ANY_DECIMAL => {
                takes(&[number(), number()], Type::Double)
            }
            Arithmetic(_) => takes(&[number(), number()], number()),
            Negate | Abs | CheckNegatable => takes(&[number()], number()),
            Round => Signature { optional: 1, ..takes(&[number(), Type::Long], number()) },
            IsNan => takes(&[Type::Double], Type::Boolean),
            Concat => takes(&vec![Type::String; arguments.len()], Type::String),
            Lower | Upper | Trim => takes(&[Type::String], Type::String),
            Length => takes(&[Type::String], Type::Long),
            Substring => Signature { optional: 1, ..takes(&[Type::String, Type::Long, Type::Long], Type::String) },
            Extract(_) => takes(&[Type::TIMESTAMP], Type::Long),
            DateDiff => takes(&[Type::TIMESTAMP, Type::TIMESTAMP], Type::Long),
            DateFormat => takes(&[Type::TIMESTAMP, Type::String], Type::String),
            DateTrunc => takes(&[Type::String, Type::TIMESTAMP], Type::TIMESTAMP),
            Trunc => takes(&[Type::TIMESTAMP, Type::String], Type::Date),
            ToWallClock(_) | ToInstant(_) => takes(&[Type::TIMESTAMP], Type::TIMESTAMP),
        })
    }

    /// A call on arguments of the right types.
    pub fn node(self, arguments: Vec<Typed>, result: Type) -> Result<Typed> {
        if matches!(self, DateFormat | DateTrunc | Trunc) {
            // A pattern that we cannot follow is refused now, before any row is written.
            let sample = |typed: &Typed| typed.literal().cloned().unwrap_or(Value::Timestamp(0));
            self.apply(&arguments.iter().map(sample).collect::<Vec<_>>())?;
        }
        Typed::node(arguments, result, &|arguments| Expr::Call(self, arguments))
    }

    fn check_argument(self, argument: Typed, due: &Type) -> Result<Typed> {
        let argument = argument.adapt(due)?;
        let fits = match &argument.ty {
            Type::Void => true,
            Type::Date | Type::Timestamp { .. } => *due == Type::TIMESTAMP,
            given if due.is_integer() => given.is_integer(),
            given => given == due || (given.is_number() && due.is_number()),
        };
        if !fits {
            bail!(InvalidArgument, "{} cannot take a value of type {}", self.name(), argument.ty);
        }
        Ok(argument)
    }

    /// Not for `Coalesce`, which evaluates only the arguments that it needs.
    pub fn apply(self, arguments: &[Value]) -> Result<Value> {
        if self != IsNan && arguments.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        if let (Arithmetic(arithmetic), [a, b]) = (self, arguments) {
            return arithmetic.apply(a, b);
        }
        if let (CheckNegatable, [number]) = (self, arguments) {
            if number.as_decimal().is_some_and(|(digits, _)| !decimal::fits(digits, SPARK_NEGATION_DIGITS)) {
                bail!(Unsupported, "Spark may round {number} to {SPARK_NEGATION_DIGITS} digits to change its sign");
            }
            return Ok(number.clone());
        }
        self.apply_to_values(arguments).ok_or_else(|| {
            let shown: Vec<String> = arguments.iter().map(Value::to_string).collect();
            err!(InvalidArgument, "{} overflows or is not supported for {}", self.name(), shown.join(", "))
        })
    }

    fn apply_to_values(self, arguments: &[Value]) -> Option<Value> {
        Some(match (self, arguments) {
            (Negate, [Value::Float(number)]) => Value::Float(-number),
            (Abs, [Value::Float(number)]) => Value::Float(number.abs()),
            (Negate | Abs, [number]) => {
                let (digits, scale) = number.as_decimal()?;
                scalar::exact(if self == Negate { digits.checked_neg()? } else { digits.checked_abs()? }, scale)
            }
            (Round, [number, places @ ..]) => {
                let places = u8::try_from(places.first().map_or(Some(0), Value::as_int)?).ok()?;
                let Some(exact) = scalar::digits_of(number) else { return Some(number.clone()) };
                let (digits, scale) = decimal::round(exact, places);
                let rounded = scalar::exact(digits, scale);
                if let Value::Float(_) = number { Value::Float(rounded.as_float()?) } else { rounded }
            }
            (IsNan, [value]) => Value::Bool(value.is_nan()),
            (Concat, parts) => Value::Str(parts.iter().map(Value::as_str).collect::<Option<_>>()?),
            (Lower, [Value::Str(text)]) => Value::Str(text.to_lowercase()),
            (Upper, [Value::Str(text)]) => Value::Str(text.to_uppercase()),
            (Trim, [Value::Str(text)]) => Value::Str(text.trim_matches(' ').to_owned()),
            (Length, [Value::Str(text)]) => Value::Int(text.chars().count() as i64),
            (Substring, [Value::Str(text), Value::Int(position), length @ ..]) => {
                let start = if *position < 0 { text.chars().count() as i64 + position } else { (position - 1).max(0) };
                let end = start.saturating_add(length.first().map_or(Some(i64::MAX), Value::as_int)?);
                Value::Str((0..end).zip(text.chars()).filter(|(at, _)| *at >= start).map(|(_, c)| c).collect())
            }
            (Extract(index), [moment]) => Value::Int(calendar_fields(moment.as_instant()?)[index]),
            (DateDiff, [end, start]) => {
                Value::Int(time::split_instant(end.as_instant()?).0 - time::split_instant(start.as_instant()?).0)
            }
            (DateFormat, [moment, Value::Str(pattern)]) => Value::Str(format_date(moment.as_instant()?, pattern)?),
            (DateTrunc, [Value::Str(unit), moment]) => Value::Timestamp(start_of(unit, moment.as_instant()?)?),
            // Only a month or more takes 2 January back to the 1st. For less, Spark gives null.
            (Trunc, [moment, Value::Str(unit)]) if start_of(unit, NANOS_PER_DAY)? == 0 => {
                Value::Date(time::split_instant(start_of(unit, moment.as_instant()?)?).0 as i32)
            }
            (ToWallClock(offset), [moment]) => {
                Value::Timestamp(moment.as_instant()? + i128::from(offset) * NANOS_PER_SECOND)
            }
            (ToInstant(offset), [moment]) => {
                Value::Timestamp(moment.as_instant()? - i128::from(offset) * NANOS_PER_SECOND)
            }
            _ => return None,
        })
    }
}

/// The type that arithmetic on these works in.
fn number_type(arguments: &[Typed]) -> Type {
    let any = |test: &dyn Fn(&Typed) -> bool| arguments.iter().any(test);
    if any(&|argument| argument.ty.is_float()) {
        let wide = |a: &Typed| a.ty == Type::Double || (a.ty != Type::Float && a.literal().is_none());
        if any(&wide) { Type::Double } else { Type::Float }
    } else if any(&|argument| !argument.ty.is_integer()) {
        ANY_DECIMAL
    } else {
        Type::Long
    }
}

/// From the year to the second.
fn calendar_fields(instant: i128) -> [i64; 6] {
    let (days, nanos) = time::split_instant(instant);
    let (year, month, day) = time::civil_from_days(days);
    let seconds = nanos / 1_000_000_000;
    [year, month.into(), day.into(), seconds / 3600, seconds / 60 % 60, seconds % 60]
}

/// `None` for a pattern that has more than [`DATE_PATTERNS`] and separators.
fn format_date(instant: i128, pattern: &str) -> Option<String> {
    let fields = calendar_fields(instant);
    let mut text = String::new();
    for run in pattern.as_bytes().chunk_by(|a, b| a == b) {
        match DATE_PATTERNS.iter().position(|known| known.as_bytes() == run) {
            Some(0) => text += &time::format_year(fields[0]),
            Some(index) => text += &format!("{:0width$}", fields[index], width = run.len()),
            None if b"-/:. _".contains(&run[0]) => text.extend(run.iter().map(|byte| char::from(*byte))),
            None => return None,
        }
    }
    Some(text)
}

/// The start of the year, month or other `unit` that `instant` lies in.
fn start_of(unit: &str, instant: i128) -> Option<i128> {
    let [year, month, ..] = calendar_fields(instant);
    let first_of = |month: i64| Some(i128::from(time::days_from_civil(year, month as u32, 1)) * NANOS_PER_DAY);
    let step = match unit.to_ascii_uppercase().as_str() {
        "YEAR" | "YYYY" | "YY" => return first_of(1),
        "QUARTER" => return first_of(month - (month - 1) % 3),
        "MONTH" | "MON" | "MM" => return first_of(month),
        "DAY" | "DD" => NANOS_PER_DAY,
        "HOUR" => NANOS_PER_HOUR,
        "MINUTE" => 60 * NANOS_PER_SECOND,
        "SECOND" => NANOS_PER_SECOND,
        _ => return None,
    };
    Some(instant - instant.rem_euclid(step))
}
