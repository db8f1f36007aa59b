//! Gives the values that a query computes Spark's types, and makes each fit its type or fail. Text is read, and
//! values are compared, as in a filter, so that a condition means the same in `WHERE` and in `CASE`.

use crate::error::Result;
use crate::expr::arithmetic::{Arithmetic, Operator};
use crate::expr::bind::{self, Typed};
use crate::expr::binder::{Binder, Standard};
use crate::expr::functions::Function;
use crate::expr::lex::Dialect;
use crate::expr::spark::literals::{self, narrow_literal};
use crate::expr::spark::types::{self, Digits, is_datetime, is_decimal};
use crate::expr::{Comparison, Expr};
use crate::model::{Type, Value, decimal};
use crate::{bail, err};

/// The dialect of `WHERE`.
pub const FILTER: Standard = Standard { refuses_zero_divisor: false };

/// The dialect of the other clauses.
pub struct Query;

impl Binder for Query {
    fn dialect(&self) -> Dialect {
        Dialect::Standard
    }

    fn number(&self, text: &str) -> Result<Typed> {
        literals::number(text).map(Typed::into_bare)
    }

    fn typed_literal(&self, keyword: &str, text: &str) -> Result<Typed> {
        FILTER.typed_literal(keyword, text)
    }

    fn compare(&self, left: Typed, comparison: Comparison, right: Typed) -> Result<Typed> {
        FILTER.compare(left, comparison, right)
    }

    fn is_in(&self, subject: Typed, items: Vec<Typed>) -> Result<Typed> {
        FILTER.is_in(subject, items)
    }

    fn arithmetic(&self, mut left: Typed, operator: Operator, mut right: Typed) -> Result<Typed> {
        if left.ty == Type::Date {
            return FILTER.arithmetic(left, operator, right);
        }
        bind::refuse_rounded(&[&left, &right])?;
        left = self.as_number(left)?;
        right = self.as_number(right)?;
        narrow_literal(&mut left, &right);
        narrow_literal(&mut right, &left);

        let mut arithmetic = Arithmetic { operator, refuses_zero: false, scale: None };
        let common = common_type(&left.ty, &right.ty)?;
        let ty = match Digits::of(&common) {
            Some(digits) if is_decimal(&common) => {
                // A bare NULL takes the other operand's type.
                let digits_of = |operand: &Typed| Digits::of(&operand.ty).unwrap_or(digits);
                let ty = types::decimal_result(digits_of(&left), operator, digits_of(&right));
                arithmetic.scale = Digits::of(&ty).map(|digits| digits.scale);
                ty
            }
            _ if operator == Operator::Divide || common == Type::Void => Type::Double,
            _ => common,
        };
        checked(Function::Arithmetic(arithmetic), vec![left, right], ty)
    }

    fn call(&self, function: Function, mut arguments: Vec<Typed>) -> Result<Typed> {
        if function.chooses_an_argument() {
            let ty = unify(arguments.iter_mut().collect())?;
            return function.node(arguments, ty);
        }
        let keeps_type =
            matches!(function, Function::Negate | Function::Abs | Function::Round | Function::Floor | Function::Ceil);
        if !keeps_type || arguments.is_empty() {
            return FILTER.call(function, arguments);
        }

        let number = self.as_number(arguments.remove(0))?;
        let places = match &arguments[..] {
            [] => 0,
            [places] if function == Function::Round => match places.literal() {
                Some(Value::Int(places)) => (*places).clamp(-38, 38),
                _ => bail!(InvalidArgument, "ROUND takes its places as a whole number"),
            },
            _ => bail!(InvalidArgument, "{} cannot take {} arguments", function.name(), arguments.len() + 1),
        };
        let ty = match (function, Digits::of(&number.ty).filter(|_| is_decimal(&number.ty))) {
            (Function::Round, Some(digits)) => digits.rounded_to(places.max(0) as u8),
            (Function::Floor | Function::Ceil, Some(digits)) if digits.scale > 0 => digits.rounded_to(0),
            (Function::Floor | Function::Ceil, None) => Type::Long,
            _ if number.ty == Type::Void => Type::Double,
            _ => number.ty.clone(),
        };
        arguments.insert(0, number);
        checked(function, arguments, ty)
    }

    fn type_named(&self, text: &str) -> Result<Type> {
        FILTER.type_named(text)
    }

    fn cast(&self, inner: Typed, ty: Type) -> Result<Typed> {
        FILTER.cast(inner, ty)
    }

    fn case(&self, mut parts: Vec<Typed>) -> Result<Typed> {
        let ty = unify(bind::case_results(&mut parts)?)?;
        Typed::node(parts, ty, &Expr::Case)
    }
}

impl Query {
    /// An operand of arithmetic. The `sql` tag gives a decimal as a string, so a string literal may be one.
    fn as_number(&self, operand: Typed) -> Result<Typed> {
        match operand.literal() {
            Some(Value::Str(text)) if decimal::parse(text).is_some() => self.number(text),
            _ if operand.ty.is_number() || operand.ty == Type::Void => Ok(operand),
            _ => Err(err!(InvalidArgument, "arithmetic cannot take a value of type {}", operand.ty)),
        }
    }
}

/// A call whose result must fit `ty`. The cast rounds a `float`, and fails on an overflow.
fn checked(function: Function, arguments: Vec<Typed>, ty: Type) -> Result<Typed> {
    let call = function.node(arguments, ty.clone())?;
    if ty == Type::Double { Ok(call) } else { bind::cast(call, ty) }
}

fn common_type(a: &Type, b: &Type) -> Result<Type> {
    // Spark has no nanoseconds, and a cast would not drop them.
    let in_nanos = [a, b].into_iter().find(|ty| matches!(ty, Type::Timestamp { nanos: true, .. }));
    match in_nanos {
        Some(ty) if is_datetime(a) && is_datetime(b) => Ok(ty.clone()),
        _ => types::common_type(a, b).ok_or_else(|| err!(InvalidArgument, "the results mix the types {a} and {b}")),
    }
}

/// Casts alternative results to one type, which a string literal among others has no say in.
fn unify(results: Vec<&mut Typed>) -> Result<Type> {
    bind::refuse_rounded(&results.iter().map(|result| &**result).collect::<Vec<_>>())?;
    let is_text_literal = |result: &Typed| matches!(result.written_literal(), Some(Value::Str(_)));
    let mut ty = Type::Void;
    for result in results.iter().filter(|result| !is_text_literal(result)) {
        if ty != Type::Void && result.ty != Type::Void && (ty == Type::String) != (result.ty == Type::String) {
            bail!(InvalidArgument, "the results mix the types {ty} and {}", result.ty);
        }
        ty = common_type(&ty, &result.ty)?;
    }
    if ty == Type::Void && results.iter().any(|result| is_text_literal(result)) {
        ty = Type::String;
    }

    for result in results {
        if result.ty != ty && result.ty != Type::Void {
            let adapted = std::mem::replace(result, Typed::null()).adapt(&ty)?;
            *result = bind::cast(adapted, ty.clone())?;
        }
    }
    Ok(ty)
}

/// A type as Spark spells it in a column's name.
pub fn spark_type_name(ty: &Type) -> String {
    match ty {
        Type::Byte => "TINYINT".to_owned(),
        Type::Short => "SMALLINT".to_owned(),
        Type::Long => "BIGINT".to_owned(),
        _ => ty.to_string().to_ascii_uppercase(),
    }
}
