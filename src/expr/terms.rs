//! Column names as options spell them.

use super::lex::{Dialect, Lexer};
use crate::error::Result;
use crate::model::{Field, Schema, find_by_name};

/// The names along a column's path. A top-level column needs no quotes, whatever it is called.
pub fn parse_column_path(text: &str, schema: &Schema) -> Result<Vec<String>> {
    let dotted = || {
        let mut lexer = Lexer::new(text, Dialect::Standard)?;
        let first = lexer.name()?;
        let names = lexer.path_from(first)?;
        lexer.require_end().map(|()| names)
    };

    let is_top_level = find_by_name(&schema.fields, text)?.is_some();
    if !is_top_level && let Ok(names) = dotted() {
        return Ok(names);
    }
    Ok(vec![text.to_owned()])
}

/// The field that an option names, such as `address.city`.
pub fn resolve_column<'a>(text: &str, schema: &'a Schema) -> Result<&'a Field> {
    schema.resolve(&parse_column_path(text, schema)?)
}
