//! Builds Spark's expressions. As in Spark's analyzer, every operand is first cast to the type that is due, so
//! nothing is left to the lenient rules of our own filters.

use super::cast::{self, Cast};
use super::literals::{self, narrow_literal};
use super::types::{self, Digits, is_datetime, is_decimal};
use crate::error::Result;
use crate::expr::arithmetic::{Arithmetic, Operator};
use crate::expr::bind::{self, Typed};
use crate::expr::binder::Binder;
use crate::expr::functions::{DatePart, Function};
use crate::expr::lex::Dialect;
use crate::expr::{Comparison, Expr};
use crate::model::{Type, Value};
use crate::{bail, err};

/// Spark in a session with this offset, in seconds east of UTC.
pub struct Spark {
    pub offset: i32,
}

impl Binder for Spark {
    fn dialect(&self) -> Dialect {
        Dialect::Spark
    }

    fn number(&self, text: &str) -> Result<Typed> {
        literals::number(text)
    }

    fn typed_literal(&self, keyword: &str, text: &str) -> Result<Typed> {
        literals::typed(keyword, text, self.offset)
    }

    fn compare(&self, mut left: Typed, comparison: Comparison, mut right: Typed) -> Result<Typed> {
        narrow_literal(&mut left, &right);
        narrow_literal(&mut right, &left);
        let ty = common_type(&left.ty, &right.ty)?;
        bind::compare(self.for_comparison(left, &ty)?, comparison, self.for_comparison(right, &ty)?)
    }

    fn is_in(&self, subject: Typed, items: Vec<Typed>) -> Result<Typed> {
        if items.is_empty() {
            bail!(InvalidArgument, "IN needs at least one value in Spark SQL");
        }
        let ty = items.iter().try_fold(subject.ty.clone(), |ty, item| common_type(&ty, &item.ty))?;
        let subject = self.for_comparison(subject, &ty)?;
        let items = self.coerce_all(items, &ty)?;
        if items.iter().all(|item| item.literal().is_some()) {
            let zone_uses: usize = items.iter().map(|item| item.zone_uses).sum();
            let mut test = bind::is_in(subject, items)?;
            test.zone_uses += zone_uses;
            return Ok(test);
        }
        // In their order, since an item may fail where no earlier one matches.
        let mut tests = Vec::new();
        let mut terms = 0;
        for item in items {
            let test = bind::compare(subject.repeat()?, Comparison::EQUAL, item)?;
            terms += test.terms;
            bind::check_terms(terms)?;
            tests.push(test);
        }
        bind::or(tests)
    }

    fn arithmetic(&self, mut left: Typed, operator: Operator, mut right: Typed) -> Result<Typed> {
        narrow_literal(&mut left, &right);
        narrow_literal(&mut right, &left);
        let common = common_type(&left.ty, &right.ty)?;
        if !common.is_number() || left.ty == Type::String || right.ty == Type::String {
            bail!(InvalidArgument, "{} on {} and {} is not supported", operator.symbol(), left.ty, right.ty);
        }

        let mut arithmetic = Arithmetic { operator, refuses_zero: true, scale: None };
        let mut operands = vec![left, right];
        let ty = if let Some(digits) = Digits::of(&common).filter(|_| is_decimal(&common)) {
            // A bare NULL takes the other operand's type.
            let digits_of = |index: usize| Digits::of(&operands[index].ty).unwrap_or(digits);
            let ty = types::decimal_result(digits_of(0), operator, digits_of(1));
            arithmetic.scale = Digits::of(&ty).map(|digits| digits.scale);
            ty
        } else {
            let ty = if operator == Operator::Divide { Type::Double } else { common };
            operands = self.coerce_all(operands, &ty)?;
            ty
        };
        self.checked(Function::Arithmetic(arithmetic), operands, ty)
    }

    fn call(&self, function: Function, arguments: Vec<Typed>) -> Result<Typed> {
        let Some(first) = arguments.first() else { bail!(InvalidArgument, "{} needs an argument", function.name()) };
        let (due, result) = match function {
            Function::Coalesce => {
                let ty = arguments.iter().try_fold(Type::Void, |ty, argument| common_type(&ty, &argument.ty))?;
                (vec![ty.clone(); arguments.len()], ty)
            }
            Function::Negate | Function::Abs | Function::Round => return self.numeric(function, arguments),
            Function::IsNan => (vec![Type::Double], Type::Boolean),
            Function::Concat => (vec![Type::String; arguments.len()], Type::String),
            Function::Lower | Function::Upper | Function::Trim => (vec![Type::String], Type::String),
            Function::Length => (vec![Type::String], Type::Int),
            Function::Substring if arguments.len() == 2 => (vec![Type::String, Type::Int], Type::String),
            Function::Substring => (vec![Type::String, Type::Int, Type::Int], Type::String),
            Function::Extract(DatePart::Year | DatePart::Month | DatePart::Day) => (vec![Type::Date], Type::Int),
            Function::Extract(DatePart::Hour | DatePart::Minute | DatePart::Second) => {
                (vec![if first.ty == Type::TIMESTAMP_NTZ { Type::TIMESTAMP_NTZ } else { Type::TIMESTAMP }], Type::Int)
            }
            Function::DateDiff => (vec![Type::Date; 2], Type::Int),
            Function::DateFormat => (vec![Type::TIMESTAMP, Type::String], Type::String),
            Function::DateTrunc => (vec![Type::String, Type::TIMESTAMP], Type::TIMESTAMP_NTZ),
            Function::Trunc => (vec![Type::Date, Type::String], Type::Date),
            _ => bail!(InvalidArgument, "{} is not supported in a table's rule", function.name()),
        };
        if arguments.len() != due.len() {
            bail!(InvalidArgument, "{} takes {} arguments, not {}", function.name(), due.len(), arguments.len());
        }

        let mut prepared = Vec::new();
        for (argument, due) in arguments.into_iter().zip(&due) {
            if function == Function::Coalesce {
                prepared.push(self.coerce(argument, due)?);
                continue;
            }
            if !is_implicit_cast(&argument.ty, due) {
                bail!(InvalidArgument, "{} cannot take a value of type {}", function.name(), argument.ty);
            }
            // The calendar functions work on the wall clock.
            let argument = self.coerce(argument, due)?;
            prepared.push(if *due == Type::TIMESTAMP { self.wall_clock(argument)? } else { argument });
        }
        let call = function.node(prepared, result)?;
        if function == Function::DateTrunc { self.instant(call) } else { Ok(call) }
    }

    fn type_named(&self, text: &str) -> Result<Type> {
        literals::type_named(text)
    }

    fn cast(&self, mut inner: Typed, to: Type) -> Result<Typed> {
        let from = inner.ty.clone();
        if !is_supported_cast(&from, &to) {
            bail!(InvalidArgument, "casting {from} to {to} is not supported");
        }
        if to == Type::TIMESTAMP && from != to && is_datetime(&from) {
            return self.instant(inner);
        }
        if from == Type::TIMESTAMP && from != to {
            inner = self.wall_clock(inner)?;
        }
        let names_instant = inner.literal().and_then(Value::as_str).is_some_and(cast::has_offset);
        inner.zone_uses += usize::from(from == Type::String && to == Type::TIMESTAMP && !names_instant);
        let cast = Cast { to: to.clone(), offset: self.offset };
        inner.into_fixed().wrap(to, &|inner| Expr::SparkCast(inner, cast.clone()))
    }

    fn case(&self, parts: Vec<Typed>) -> Result<Typed> {
        let last = parts.len().saturating_sub(1);
        let is_result = |index: usize| index % 2 == 1 || index == last;
        let mut ty = Type::Void;
        for (index, part) in parts.iter().enumerate() {
            if is_result(index) {
                ty = common_type(&ty, &part.ty)?;
            } else if part.ty != Type::Boolean {
                bail!(InvalidArgument, "expected a condition but found a value of type {}", part.ty);
            }
        }
        let coerce = |(index, part)| if is_result(index) { self.coerce(part, &ty) } else { Ok(part) };
        let parts = parts.into_iter().enumerate().map(coerce).collect::<Result<_>>()?;
        Typed::node(parts, ty, &Expr::Case)
    }
}

impl Spark {
    /// An implicit cast. One that changes no value leaves a column bare, so that it is tested on its buffers.
    fn coerce(&self, typed: Typed, ty: &Type) -> Result<Typed> {
        let is_same_kind = (typed.ty.is_integer() && ty.is_integer()) || (typed.ty.is_float() && ty.is_float());
        if typed.ty != *ty && !(is_same_kind && typed.ty.widens_to(ty)) {
            return self.cast(typed, ty.clone());
        }
        let mut typed = typed.into_fixed();
        typed.ty = ty.clone();
        Ok(typed)
    }

    fn coerce_all(&self, values: Vec<Typed>, ty: &Type) -> Result<Vec<Typed>> {
        values.into_iter().map(|value| self.coerce(value, ty)).collect()
    }

    /// Exact numbers compare alike at any scale, so they need a cast only where it drops digits.
    fn for_comparison(&self, typed: Typed, ty: &Type) -> Result<Typed> {
        let keeps_digits = Digits::of(&typed.ty).zip(Digits::of(ty)).is_some_and(|(from, to)| from.scale <= to.scale);
        if keeps_digits { Ok(typed.into_fixed()) } else { self.coerce(typed, ty) }
    }

    /// A call whose result must fit `ty`. The cast rounds a `float`, and fails on an overflow.
    fn checked(&self, function: Function, arguments: Vec<Typed>, ty: Type) -> Result<Typed> {
        let call = function.node(arguments, ty.clone())?;
        if ty == Type::Double { Ok(call) } else { self.cast(call, ty) }
    }

    /// `-x`, `ABS(x)` and `ROUND(x, places)`.
    fn numeric(&self, function: Function, mut arguments: Vec<Typed>) -> Result<Typed> {
        let places = match &arguments[..] {
            [_] => Some(0),
            [_, places] if function == Function::Round && places.ty == Type::Int => {
                places.literal().and_then(Value::as_int).and_then(|places| u8::try_from(places).ok())
            }
            _ => None,
        };
        let number_type = arguments.first().map(|number| &number.ty).filter(|ty| ty.is_number());
        let Some((ty, places)) = number_type.zip(places) else {
            bail!(InvalidArgument, "{} is not supported for these arguments", function.name());
        };
        let ty = match Digits::of(ty) {
            Some(digits) if function == Function::Round && is_decimal(ty) => digits.rounded_to(places),
            _ => ty.clone(),
        };
        if function != Function::Round && is_decimal(&ty) {
            arguments = vec![Function::CheckNegatable.node(arguments, ty.clone())?];
        }
        self.checked(function, arguments, ty)
    }

    /// What a clock in the session's zone shows at an instant.
    fn wall_clock(&self, mut instant: Typed) -> Result<Typed> {
        // Moving to an instant and back needs no zone, as in `DATE_FORMAT` of a date.
        if let Expr::Call(Function::ToInstant(_), arguments) = &mut instant.expr
            && let Some(original) = arguments.pop()
        {
            instant.expr = original;
            instant.zone_uses = instant.zone_uses.saturating_sub(1);
            let cast = Cast { to: Type::TIMESTAMP_NTZ, offset: 0 };
            return instant.wrap(Type::TIMESTAMP_NTZ, &|inner| Expr::SparkCast(inner, cast.clone()));
        }
        instant.zone_uses += 1;
        Function::ToWallClock(self.offset).node(vec![instant], Type::TIMESTAMP_NTZ)
    }

    /// The instant at which the session's zone has this date or wall clock.
    fn instant(&self, mut wall_clock: Typed) -> Result<Typed> {
        wall_clock.zone_uses += 1;
        Function::ToInstant(self.offset).node(vec![wall_clock], Type::TIMESTAMP)
    }
}

fn common_type(a: &Type, b: &Type) -> Result<Type> {
    types::common_type(a, b).ok_or_else(|| err!(InvalidArgument, "Spark SQL has no common type for {a} and {b}"))
}

/// The casts that Spark allows in ANSI mode, less those whose results we do not match.
fn is_supported_cast(from: &Type, to: &Type) -> bool {
    let is_numeric = |ty: &Type| ty.is_number() || *ty == Type::Boolean;
    match (from, to) {
        _ if from == to => true,
        (Type::Void, _) => true,
        (Type::String, _) => to.is_ordered(),
        // Java spells a float its own way.
        (_, Type::String) => is_datetime(from) || (is_numeric(from) && !from.is_float()),
        _ => (is_numeric(from) && is_numeric(to)) || (is_datetime(from) && is_datetime(to)),
    }
}

/// Whether Spark casts a function's argument unasked.
fn is_implicit_cast(from: &Type, due: &Type) -> bool {
    let is_same_kind = (from.is_number() && due.is_number()) || (is_datetime(from) && is_datetime(due));
    is_same_kind || matches!(from, Type::Void | Type::String) || *due == Type::String
}
