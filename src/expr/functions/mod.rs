//! Functions: their names, and the types that they take and give. `numbers`, `text` and `calendar` compute them.
//! Names and meanings are those of Spark SQL.

mod calendar;
mod numbers;
mod text;

pub use calendar::DatePart;

use super::Expr;
use super::arithmetic::{self, Operator};
use super::bind::{self, ANY_DECIMAL, Typed};
use crate::error::Result;
use crate::model::{Type, Value, decimal};
use crate::{bail, err, limits};

/// What a call does. Some have no name, and are only put in by a binder.
#[derive(Clone, Copy, PartialEq)]
pub enum Function {
    Arithmetic(arithmetic::Arithmetic),
    Negate,
    Abs,
    Round,
    Floor,
    Ceil,
    Sign,
    Sqrt,
    Power,
    Exp,
    Ln,
    Log10,
    Log2,
    IsNan,

    Coalesce,
    Greatest,
    Least,

    Concat,
    ConcatWs,
    Lower,
    Upper,
    InitCap,
    Trim,
    TrimStart,
    TrimEnd,
    Length,
    OctetLength,
    Substring,
    Left,
    Right,
    PadStart,
    PadEnd,
    Repeat,
    Replace,
    Reverse,
    Instr,
    Contains,
    StartsWith,
    EndsWith,
    SplitPart,

    Extract(DatePart),
    /// The seconds of a minute, to the microsecond.
    FractionalSecond,
    DateDiff,
    DateFormat,
    DateTrunc,
    Trunc,
    LastDay,
    MakeDate,
    UnixSeconds,
    UnixMillis,
    FromSeconds,
    FromMillis,
    /// A date stays a date, and a timestamp a timestamp.
    AddMonths,
    /// Likewise.
    AddDays,
    /// A date becomes a timestamp.
    AddMicros,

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

/// Messages use a function's first name. [`DatePart`] has the names of `Extract`, and `binder` those of the
/// functions that are defined by others.
const NAMES: &[(&str, Function)] = &[
    ("ABS", Abs),
    ("ROUND", Round),
    ("FLOOR", Floor),
    ("CEIL", Ceil),
    ("CEILING", Ceil),
    ("SIGN", Sign),
    ("SIGNUM", Sign),
    ("SQRT", Sqrt),
    ("POWER", Power),
    ("POW", Power),
    ("EXP", Exp),
    ("LN", Ln),
    ("LOG10", Log10),
    ("LOG2", Log2),
    ("ISNAN", IsNan),
    ("COALESCE", Coalesce),
    ("GREATEST", Greatest),
    ("LEAST", Least),
    ("CONCAT", Concat),
    ("CONCAT_WS", ConcatWs),
    ("LOWER", Lower),
    ("LCASE", Lower),
    ("UPPER", Upper),
    ("UCASE", Upper),
    ("INITCAP", InitCap),
    ("TRIM", Trim),
    ("LTRIM", TrimStart),
    ("RTRIM", TrimEnd),
    ("LENGTH", Length),
    ("LEN", Length),
    ("CHAR_LENGTH", Length),
    ("CHARACTER_LENGTH", Length),
    ("OCTET_LENGTH", OctetLength),
    ("SUBSTRING", Substring),
    ("SUBSTR", Substring),
    ("LEFT", Left),
    ("RIGHT", Right),
    ("LPAD", PadStart),
    ("RPAD", PadEnd),
    ("REPEAT", Repeat),
    ("REPLACE", Replace),
    ("REVERSE", Reverse),
    ("INSTR", Instr),
    ("CONTAINS", Contains),
    ("STARTSWITH", StartsWith),
    ("ENDSWITH", EndsWith),
    ("SPLIT_PART", SplitPart),
    ("DATEDIFF", DateDiff),
    ("DATE_DIFF", DateDiff),
    ("DATE_FORMAT", DateFormat),
    ("DATE_TRUNC", DateTrunc),
    ("TRUNC", Trunc),
    ("LAST_DAY", LastDay),
    ("MAKE_DATE", MakeDate),
    ("UNIX_SECONDS", UnixSeconds),
    ("UNIX_TIMESTAMP", UnixSeconds),
    ("UNIX_MILLIS", UnixMillis),
    ("TIMESTAMP_SECONDS", FromSeconds),
    ("TIMESTAMP_MILLIS", FromMillis),
    ("ADD_MONTHS", AddMonths),
    ("DATE_ADD", AddDays),
];

/// Spark negates a decimal in Scala's default `MathContext`, which keeps this many digits.
const SPARK_NEGATION_DIGITS: u8 = 34;

/// The types that a function takes and gives in a filter.
struct Signature {
    parameters: Vec<Type>,
    /// How many of the last parameters may be left out.
    optional: usize,
    result: Type,
}

impl Signature {
    #[inline(never)]
    fn new(parameters: &[Type], result: &Type) -> Signature {
        Signature { parameters: parameters.to_vec(), optional: 0, result: result.clone() }
    }

    fn last_is_optional(self) -> Signature {
        Signature { optional: 1, ..self }
    }
}

impl Function {
    /// By its name in upper case.
    pub fn named(name: &str) -> Option<Function> {
        let listed = NAMES.iter().find(|(known, _)| *known == name).map(|(_, function)| *function);
        listed.or_else(|| DatePart::of_function(name).map(Extract))
    }

    /// For messages.
    pub fn name(self) -> &'static str {
        match self {
            Extract(part) => part.function_name(),
            FractionalSecond => "EXTRACT",
            _ => NAMES.iter().find(|(_, function)| *function == self).map_or("arithmetic", |(name, _)| name),
        }
    }

    /// Whether its result is one of its arguments, of which it takes any number.
    pub fn chooses_an_argument(self) -> bool {
        matches!(self, Coalesce | Greatest | Least)
    }

    /// Whether it may give a value though an argument is null.
    pub fn takes_nulls(self) -> bool {
        self.chooses_an_argument() || matches!(self, IsNan | ConcatWs)
    }

    /// A call in a filter, where a bare literal takes the type that is due.
    pub fn bind(self, mut arguments: Vec<Typed>) -> Result<Typed> {
        let signature = self.signature(&mut arguments)?;

        // `unify` has checked the arguments of the others.
        if !self.chooses_an_argument() {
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
        const TEXT: Type = Type::String;
        const WHOLE: Type = Type::Long;
        const MOMENT: Type = Type::TIMESTAMP;

        let takes = Signature::new;
        let number = || number_type(arguments);
        let first = arguments.first().map_or(Type::Void, |first| first.ty.clone());
        Ok(match self {
            Coalesce | Greatest | Least => takes(&[], &bind::unify(&mut arguments.iter_mut().collect::<Vec<_>>())?),

            Arithmetic(arithmetic) if arithmetic.operator == Operator::Divide && number() != ANY_DECIMAL => {
                takes(&[number(), number()], &Type::Double)
            }
            Arithmetic(_) => takes(&[number(), number()], &number()),
            Negate | Abs | CheckNegatable => takes(&[number()], &number()),
            Round => takes(&[number(), WHOLE], &number()).last_is_optional(),
            Floor | Ceil => takes(&[number()], &WHOLE),
            Sign | Sqrt | Exp | Ln | Log10 | Log2 => takes(&[Type::Double], &Type::Double),
            Power => takes(&[Type::Double, Type::Double], &Type::Double),
            IsNan => takes(&[Type::Double], &Type::Boolean),

            Concat => takes(&vec![TEXT; arguments.len()], &TEXT),
            ConcatWs => takes(&vec![TEXT; arguments.len().max(1)], &TEXT),
            Lower | Upper | InitCap | Trim | TrimStart | TrimEnd | Reverse => takes(&[TEXT], &TEXT),
            Length | OctetLength => takes(&[TEXT], &Type::Int),
            Substring => takes(&[TEXT, WHOLE, WHOLE], &TEXT).last_is_optional(),
            Left | Right | Repeat => takes(&[TEXT, WHOLE], &TEXT),
            PadStart | PadEnd => takes(&[TEXT, WHOLE, TEXT], &TEXT).last_is_optional(),
            Replace => takes(&[TEXT, TEXT, TEXT], &TEXT).last_is_optional(),
            Instr => takes(&[TEXT, TEXT], &Type::Int),
            Contains | StartsWith | EndsWith => takes(&[TEXT, TEXT], &Type::Boolean),
            SplitPart => takes(&[TEXT, TEXT, WHOLE], &TEXT),

            Extract(_) => takes(&[MOMENT], &Type::Int),
            FractionalSecond => takes(&[MOMENT], &Type::Decimal { precision: 8, scale: 6 }),
            DateDiff => takes(&[MOMENT, MOMENT], &Type::Int),
            DateFormat => takes(&[MOMENT, TEXT], &TEXT),
            DateTrunc => takes(&[TEXT, MOMENT], &MOMENT),
            Trunc => takes(&[MOMENT, TEXT], &Type::Date),
            LastDay => takes(&[MOMENT], &Type::Date),
            MakeDate => takes(&[WHOLE, WHOLE, WHOLE], &Type::Date),
            UnixSeconds | UnixMillis => takes(&[MOMENT], &WHOLE),
            FromSeconds | FromMillis => takes(&[WHOLE], &MOMENT),
            AddMonths | AddDays if first == Type::Date => takes(&[MOMENT, WHOLE], &Type::Date),
            AddMonths | AddDays | AddMicros => {
                takes(&[MOMENT, WHOLE], if matches!(first, Type::Timestamp { .. }) { &first } else { &MOMENT })
            }
            ToWallClock(_) | ToInstant(_) => takes(&[MOMENT], &MOMENT),
        })
    }

    /// A call on arguments of the right types.
    pub fn node(self, arguments: Vec<Typed>, result: Type) -> Result<Typed> {
        if matches!(self, DateFormat | DateTrunc | Trunc) {
            // A pattern that we cannot follow is refused now, before any row is written.
            let sample = |typed: &Typed| typed.literal().cloned().unwrap_or(Value::Timestamp(0));
            self.apply(&arguments.iter().map(sample).collect::<Vec<_>>())?;
        }
        if matches!(self, Greatest | Least) && !result.is_ordered() {
            bail!(InvalidArgument, "{} cannot take a value of type {result}", self.name());
        }
        Typed::node(arguments, result, &|arguments| Expr::Call(self, arguments))
    }

    fn check_argument(self, argument: Typed, due: &Type) -> Result<Typed> {
        if matches!(self, Concat | ConcatWs) && !matches!(argument.ty, Type::String | Type::Void) {
            return bind::cast(argument, Type::String);
        }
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
        if !self.takes_nulls() && arguments.iter().any(Value::is_null) {
            return Ok(Value::Null);
        }
        let present = || arguments.iter().filter(|argument| !argument.is_null());
        let result = match (self, arguments) {
            (Arithmetic(arithmetic), [a, b]) => return arithmetic.apply(a, b),
            (CheckNegatable, [number]) => return check_negatable(number),
            (Greatest, _) => Some(present().max_by(|a, b| a.order(b)).cloned().unwrap_or_default()),
            (Least, _) => Some(present().min_by(|a, b| a.order(b)).cloned().unwrap_or_default()),
            _ => match numbers::apply(self, arguments).or_else(|| calendar::apply(self, arguments)) {
                None => text::apply(self, arguments)?,
                result => result,
            },
        };
        result.ok_or_else(|| {
            let shown: Vec<String> =
                arguments.iter().map(|value| value.to_string().chars().take(60).collect()).collect();
            err!(InvalidArgument, "{} overflows or is not supported for {}", self.name(), shown.join(", "))
        })
    }

    /// The nanoseconds of the longest period, counted from 1970, within which no change of a timestamp argument
    /// changes the result. `text` is the call's unit or pattern.
    pub fn period(self, text: Option<&str>) -> Option<i64> {
        calendar::period(self, text)
    }
}

/// Bounds the strings that an expression makes of one batch.
pub fn check_text_bytes(bytes: usize) -> Result<()> {
    if bytes > limits::COMPUTED_TEXT_BYTES {
        bail!(Limit, "an expression makes more than {} bytes of text from one batch", limits::COMPUTED_TEXT_BYTES);
    }
    Ok(())
}

fn check_negatable(number: &Value) -> Result<Value> {
    if number.as_decimal().is_some_and(|(digits, _)| !decimal::fits(digits, SPARK_NEGATION_DIGITS)) {
        bail!(Unsupported, "Spark may round {number} to {SPARK_NEGATION_DIGITS} digits to change its sign");
    }
    Ok(number.clone())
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
