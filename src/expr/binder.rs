//! What the parser asks of a dialect: the types of literals, and how operands of different types meet.
//! All dialects build the same tree, which one evaluator runs.

use super::Comparison;
use super::arithmetic::{Arithmetic, Operator};
use super::bind::{self, Typed};
use super::functions::Function;
use super::lex::Dialect;
use crate::err;
use crate::error::Result;
use crate::model::Type;

/// Types the nodes that the parser finds, and refuses those that its dialect does not allow.
pub trait Binder {
    /// How quotes and escapes are read.
    fn dialect(&self) -> Dialect;

    /// A number as it is written.
    fn number(&self, text: &str) -> Result<Typed>;

    /// Such as `DATE '2024-03-05'`. The keyword is in upper case.
    fn typed_literal(&self, keyword: &str, text: &str) -> Result<Typed>;

    /// `left = right`, `left < right` and the like.
    fn compare(&self, left: Typed, comparison: Comparison, right: Typed) -> Result<Typed>;

    /// `subject IN (items)`.
    fn is_in(&self, subject: Typed, items: Vec<Typed>) -> Result<Typed>;

    /// `left + right` and the like.
    fn arithmetic(&self, left: Typed, operator: Operator, right: Typed) -> Result<Typed>;

    /// A call of a function.
    fn call(&self, function: Function, arguments: Vec<Typed>) -> Result<Typed>;

    /// The type that a `CAST` names.
    fn type_named(&self, text: &str) -> Result<Type>;

    /// `CAST(inner AS ty)`.
    fn cast(&self, inner: Typed, ty: Type) -> Result<Typed>;

    /// Conditions and results in turn, then the fallback.
    fn case(&self, parts: Vec<Typed>) -> Result<Typed>;
}

/// The dialect of filters and of `set`, which `docs/filters.md` describes.
pub struct Standard {
    /// A filter drops the row instead. In `set`, a null would erase a stored value.
    pub refuses_zero_divisor: bool,
}

impl Binder for Standard {
    fn dialect(&self) -> Dialect {
        Dialect::Standard
    }

    fn number(&self, text: &str) -> Result<Typed> {
        bind::number(text)
    }

    fn typed_literal(&self, keyword: &str, text: &str) -> Result<Typed> {
        bind::typed_literal(keyword, text)
    }

    fn compare(&self, left: Typed, comparison: Comparison, right: Typed) -> Result<Typed> {
        bind::compare(left, comparison, right)
    }

    fn is_in(&self, subject: Typed, items: Vec<Typed>) -> Result<Typed> {
        bind::is_in(subject, items)
    }

    fn arithmetic(&self, left: Typed, operator: Operator, right: Typed) -> Result<Typed> {
        bind::refuse_rounded(&[&left, &right])?;
        if left.ty == Type::Date && right.ty.is_integer() && matches!(operator, Operator::Add | Operator::Subtract) {
            let days = if operator == Operator::Add { right } else { Function::Negate.bind(vec![right])? };
            return Function::AddDays.bind(vec![left, days]);
        }
        let arithmetic = Arithmetic { operator, refuses_zero: self.refuses_zero_divisor, scale: None };
        Function::Arithmetic(arithmetic).bind(vec![left, right])
    }

    fn call(&self, function: Function, mut arguments: Vec<Typed>) -> Result<Typed> {
        if function == Function::StartsWith && arguments.len() == 2 {
            return bind::starts_with(arguments.remove(0), arguments.remove(0));
        }
        function.bind(arguments)
    }

    fn type_named(&self, text: &str) -> Result<Type> {
        match text.trim().to_ascii_uppercase().as_str() {
            "VARCHAR" | "TEXT" => Ok(Type::String),
            "REAL" => Ok(Type::Float),
            "DECIMAL" => Type::decimal(10, 0),
            _ => Type::parse(text),
        }
    }

    fn cast(&self, inner: Typed, ty: Type) -> Result<Typed> {
        inner.check_storable_as(&ty)?;
        bind::cast(inner, ty)
    }

    fn case(&self, parts: Vec<Typed>) -> Result<Typed> {
        bind::case(parts)
    }
}

/// The forms that are defined by others.
impl dyn Binder + '_ {
    /// Equality under which null equals null, and the result is never null.
    pub fn identical(&self, left: Typed, right: Typed) -> Result<Typed> {
        let left_null = bind::is_null(left.repeat()?)?;
        let right_null = bind::is_null(right.repeat()?)?;
        let equal = self.compare(left, Comparison::EQUAL, right)?;
        let both_present = bind::and(vec![equal, bind::not(left_null.repeat()?)?, bind::not(right_null.repeat()?)?])?;
        let both_null = bind::and(vec![left_null, right_null])?;
        bind::or(vec![both_present, both_null])
    }

    /// `subject BETWEEN low AND high`, which includes both ends.
    pub fn between(&self, subject: Typed, low: Typed, high: Typed) -> Result<Typed> {
        let above = self.compare(subject.repeat()?, Comparison::AT_LEAST, low)?;
        let below = self.compare(subject, Comparison::AT_MOST, high)?;
        bind::and(vec![above, below])
    }

    /// A function by its name, which is in upper case.
    pub fn call_named(&self, name: &str, mut arguments: Vec<Typed>) -> Result<Typed> {
        match (name, arguments.len()) {
            ("IF", 3) => self.case(arguments),
            ("DATE" | "TO_DATE", 1) => self.cast(arguments.remove(0), Type::Date),
            ("NVL" | "IFNULL", 2) => self.call(Function::Coalesce, arguments),
            ("NULLIF", 2) => {
                let value = arguments.remove(0);
                let is_equal = self.compare(value.repeat()?, Comparison::EQUAL, arguments.remove(0))?;
                self.case(vec![is_equal, Typed::null(), value])
            }
            ("TO_TIMESTAMP", 1) => self.cast(arguments.remove(0), Type::TIMESTAMP),
            ("LOG", 1) => self.call(Function::Ln, arguments),
            ("LOG", 2) => {
                let base = self.call(Function::Ln, vec![arguments.remove(0)])?;
                self.arithmetic(self.call(Function::Ln, arguments)?, Operator::Divide, base)
            }
            ("LOCATE" | "POSITION", 2) => {
                arguments.reverse();
                self.call(Function::Instr, arguments)
            }
            ("MOD", 2) => self.arithmetic(arguments.remove(0), Operator::Remainder, arguments.remove(0)),
            ("DATE_ADD" | "DATE_SUB" | "ADD_MONTHS", 2) => {
                let date = self.cast(arguments.remove(0), Type::Date)?;
                let amount =
                    if name == "DATE_SUB" { self.call(Function::Negate, arguments)? } else { arguments.remove(0) };
                self.call(
                    if name == "ADD_MONTHS" { Function::AddMonths } else { Function::AddDays },
                    vec![date, amount],
                )
            }
            (
                "IF" | "DATE" | "TO_DATE" | "NVL" | "IFNULL" | "NULLIF" | "TO_TIMESTAMP" | "LOG" | "LOCATE"
                | "POSITION" | "MOD" | "DATE_SUB",
                count,
            ) => Err(err!(InvalidArgument, "{name} cannot take {count} arguments")),
            // Each page of a scan, and each attempt of a write, would see another time.
            ("NOW" | "CURRENT_TIMESTAMP" | "CURRENT_DATE", _) => Err(err!(
                InvalidArgument,
                "{name} is not supported; give the time as a value, as in sql`${{new Date()}}`"
            )),
            _ => {
                let function = Function::named(name).ok_or_else(|| err!(InvalidArgument, "unknown function {name}"))?;
                self.call(function, arguments)
            }
        }
    }
}
