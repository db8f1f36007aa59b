//! Partition fields and sort keys as options spell them.

use super::lex::{Dialect, Lexer, Token};
use super::resolve_column;
use crate::error::{Context, Result};
use crate::model::{Field, PartitionField, Schema, SortKey, Transform};
use crate::{bail, err};

/// `city`, `day(ts)` or `bucket(16, id)`.
pub fn parse_partition_field(text: &str, schema: &Schema) -> Result<PartitionField> {
    let (field, transform) = parse_term(text, schema).within(text)?;
    let path = schema.path_to(field.id).unwrap_or_default();
    let column = path.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(".");
    let name = match transform {
        Transform::Identity => column,
        Transform::Truncate(_) => format!("{column}_trunc"),
        _ => format!("{column}_{}", transform.name()),
    };
    Ok(PartitionField { name, source: field.id, transform })
}

/// A partition field, then optionally `asc` or `desc`, then optionally `nulls first` or `nulls last`.
pub fn parse_sort_key(text: &str, schema: &Schema) -> Result<SortKey> {
    let mut term = text.trim_end();
    let says_first = strip_words(&mut term, " nulls first");
    let says_last = strip_words(&mut term, " nulls last");
    let descending = strip_words(&mut term, " desc");
    strip_words(&mut term, " asc");

    // Unless it is said, nulls sort as the least value.
    let nulls_first = says_first || !(says_last || descending);
    let (field, transform) = parse_term(term, schema).within(text)?;
    Ok(SortKey { source: field.id, transform, descending, nulls_first })
}

/// Takes `suffix`, in any case, off the end of `text`, and says whether it was there.
fn strip_words(text: &mut &str, suffix: &str) -> bool {
    let split = text.len().checked_sub(suffix.len()).and_then(|at| text.split_at_checked(at));
    match split {
        Some((rest, end)) if end.eq_ignore_ascii_case(suffix) => {
            *text = rest.trim_end();
            true
        }
        _ => false,
    }
}

/// A column, or a transform of one that suits its type.
fn parse_term<'a>(text: &str, schema: &'a Schema) -> Result<(&'a Field, Transform)> {
    let (field, transform) = match resolve_column(text, schema) {
        Err(_) if text.contains('(') => parse_call(text, schema)?,
        column => (column?, Transform::Identity),
    };
    if field.hidden || transform.result_type(&field.ty).is_none() {
        bail!(InvalidArgument, "{} does not apply to \"{}\", of type {}", transform.name(), field.name, field.ty);
    }
    Ok((field, transform))
}

fn parse_call<'a>(text: &str, schema: &'a Schema) -> Result<(&'a Field, Transform)> {
    let mut lexer = Lexer::new(text, Dialect::Standard)?;
    let function = lexer.name()?.to_ascii_lowercase();
    lexer.require("(")?;
    let mut size = None;
    let mut names = Vec::new();
    loop {
        if let (Token::Number(digits), None) = (&lexer.token, size) {
            size = Some(digits.parse::<i32>().map_err(|_| lexer.unexpected("a whole number"))?.unsigned_abs());
            lexer.advance()?;
        } else if names.is_empty() {
            let first = lexer.name()?;
            names = lexer.path_from(first)?;
        }
        if !lexer.eat(",")? {
            break;
        }
    }
    lexer.require(")")?;
    lexer.require_end()?;
    let transform = match (function.trim_end_matches('s'), size) {
        ("identity", None) => Transform::Identity,
        ("year", None) => Transform::Year,
        ("month", None) => Transform::Month,
        ("day", None) => Transform::Day,
        ("hour", None) => Transform::Hour,
        ("void", None) => Transform::Void,
        ("bucket", Some(count)) => Transform::Bucket(count),
        ("truncate", Some(width)) => Transform::Truncate(width),
        _ => {
            return Err(err!(
                InvalidArgument,
                "use year(c), month(c), day(c), hour(c), bucket(n, c) or truncate(n, c)"
            ));
        }
    };
    Ok((schema.resolve(&names)?, transform))
}
