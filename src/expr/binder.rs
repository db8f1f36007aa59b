//! What the parser asks of a dialect: the types of literals, and how operands of different types meet.
//! Both dialects build the same tree, which one evaluator runs.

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
        let arithmetic = Arithmetic { operator, refuses_zero: self.refuses_zero_divisor, scale: None };
        Function::Arithmetic(arithmetic).bind(vec![left, right])
    }

    fn call(&self, function: Function, arguments: Vec<Typed>) -> Result<Typed> {
        function.bind(arguments)
    }

    fn type_named(&self, text: &str) -> Result<Type> {
        Type::parse(text)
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
            ("IF" | "DATE" | "TO_DATE" | "NVL" | "IFNULL" | "NULLIF", count) => {
                Err(err!(InvalidArgument, "{name} cannot take {count} arguments"))
            }
            _ => {
                let function = Function::named(name).ok_or_else(|| err!(InvalidArgument, "unknown function {name}"))?;
                self.call(function, arguments)
            }
        }
    }
}
