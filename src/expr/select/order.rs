//! The items of `ORDER BY`, and of a scan's `orderBy`.

use super::binder::Query;
use crate::bail;
use crate::error::Result;
use crate::expr::lex::{Dialect, Lexer, Token};
use crate::expr::parse::Parser;
use crate::expr::{Comparison, Expr, Expression, Predicate};
use crate::model::{Schema, Value};

/// Something to sort rows by. NaN is above every number.
#[derive(Clone)]
pub struct OrderKey {
    pub expression: Expression,
    pub descending: bool,
    pub nulls_first: bool,
}

impl OrderKey {
    /// An expression, then perhaps `asc` or `desc`, then perhaps `nulls first` or `nulls last`.
    /// A top-level column needs no quotes, whatever it is called.
    pub fn parse(text: &str, schema: &Schema) -> Result<OrderKey> {
        if let Some(key) = OrderKey::of_plain_name(text, schema) {
            return key;
        }
        let mut parser = Parser::new(text, schema, &Query)?;
        let value = parser.expression()?;
        if value.literal().is_some() {
            bail!(InvalidArgument, "a constant gives no order; name a column, or use sql.column(name)");
        }
        let key = OrderKey::with_direction(Expression::of(value), &mut parser.lexer)?;
        parser.lexer.require_end().map(|()| key)
    }

    /// `None` unless the text is the exact name of a column, and then at most a direction.
    fn of_plain_name(text: &str, schema: &Schema) -> Option<Result<OrderKey>> {
        let mut named: Vec<_> = schema.fields.iter().filter(|field| text.starts_with(&field.name)).collect();
        while let Some(longest) = (0..named.len()).max_by_key(|index| named[*index].name.len()) {
            let field = named.swap_remove(longest);
            let rest = &text[field.name.len()..];
            let Ok(mut lexer) = Lexer::new(rest, Dialect::Standard) else { continue };
            let key = OrderKey::with_direction(Expression::of_column(field), &mut lexer);
            if (rest.is_empty() || rest.starts_with(' ')) && lexer.token == Token::End {
                return Some(key);
            }
        }
        None
    }

    /// Reads the words after the expression. Unless they say otherwise, nulls sort as the least value, as in Spark.
    pub(super) fn with_direction(expression: Expression, lexer: &mut Lexer) -> Result<OrderKey> {
        let descending = !lexer.eat("ASC")? && lexer.eat("DESC")?;
        let mut nulls_first = !descending;
        if lexer.eat("NULLS")? {
            nulls_first = lexer.eat("FIRST")?;
            if !nulls_first && !lexer.eat("LAST")? {
                return Err(lexer.unexpected("FIRST or LAST"));
            }
        }
        if !expression.ty().is_ordered() {
            bail!(InvalidArgument, "values of type {} have no order", expression.ty());
        }
        Ok(OrderKey { expression, descending, nulls_first })
    }
}

impl Predicate {
    /// The rows that do not come before `value` in the key's order.
    pub fn at_or_after(key: &OrderKey, value: &Value) -> Predicate {
        let comparison = if key.descending { Comparison::AT_MOST } else { Comparison::AT_LEAST };
        Predicate::on_one_side(&key.expression.expr, comparison, value, !key.nulls_first)
    }

    /// The rows that do not come after `value` in the key's order.
    pub fn at_or_before(key: &OrderKey, value: &Value) -> Predicate {
        let comparison = if key.descending { Comparison::AT_LEAST } else { Comparison::AT_MOST };
        Predicate::on_one_side(&key.expression.expr, comparison, value, key.nulls_first)
    }

    fn on_one_side(key: &Expr, comparison: Comparison, value: &Value, has_nulls: bool) -> Predicate {
        let is_null = || Expr::IsNull(Box::new(key.clone()));
        let compared = || Expr::Compare(Box::new(key.clone()), comparison, Box::new(Expr::Literal(value.clone())));
        Predicate::new(match (value.is_null(), has_nulls) {
            (true, true) => is_null(),
            (true, false) => Expr::Literal(Value::Bool(true)),
            (false, true) => Expr::Or(vec![compared(), is_null()]),
            (false, false) => compared(),
        })
    }
}
