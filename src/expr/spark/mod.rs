//! Spark SQL, in which Delta tables declare constraints and generated columns.
//!
//! Reading a table needs `cast` and [`columns_named`], and a query takes its types from `types` and `literals`.
//! The rest evaluates the rules on rows that are written.

#[cfg(feature = "write")]
mod binder;
mod cast;
pub(super) mod literals;
#[cfg(feature = "write")]
mod rule;
pub(super) mod types;

pub use cast::{Cast, from_text, has_offset};
#[cfg(feature = "write")]
pub use rule::{SessionZone, SparkExpression, check_portable};

use super::lex::{Dialect, Lexer, Token};
use crate::error::{Code, Error, Result};
use crate::limits;
use crate::model::Schema;

fn unsupported(error: Error) -> Error {
    error.with_code(Code::Unsupported)
}

/// The fields that an expression may read, found by their names alone, so that its functions need not be known.
pub fn columns_named(text: &str, schema: &Schema) -> Result<Vec<i32>> {
    let mut lexer = Lexer::new(text, Dialect::Spark).map_err(unsupported)?;
    let mut ids = Vec::new();
    while lexer.token != Token::End {
        if !matches!(lexer.token, Token::Word(_) | Token::QuotedName(_)) {
            lexer.advance().map_err(unsupported)?;
            continue;
        }
        let names = lexer.name().and_then(|first| lexer.path_from(first)).map_err(unsupported)?;
        // The rest of a path may lead into a list.
        let lengths = 1..=names.len().min(limits::SCHEMA_DEPTH);
        let field = lengths.map_while(|length| schema.resolve(&names[..length]).ok()).last();
        if let Some(field) = field.filter(|field| !lexer.sees("(") && !ids.contains(&field.id)) {
            ids.push(field.id);
        }
    }
    Ok(ids)
}

#[cfg(test)]
mod tests;
