//! Finds what a query of one table cannot have, before a name in it is mistaken for a missing column.

use crate::err;
use crate::error::{Error, Result};
use crate::expr::lex::{Lexer, Token};

/// The error for a part of SQL that is left to a full engine.
pub fn refusal(feature: &str) -> Error {
    err!(
        Unsupported,
        "{feature} is not supported, as a query reads one table; for that, give the rows of a scan to DuckDB"
    )
}

/// Looks through a whole statement, and gives a cursor just past its `FROM`, if it has one.
pub fn check<'a>(statement: &Lexer<'a>) -> Result<Option<Lexer<'a>>> {
    let mut lexer = statement.clone();
    let mut previous = Token::End;
    let mut depth = 0usize;
    let mut from = None;
    while lexer.token != Token::End {
        let start = lexer.start;
        let token = lexer.advance()?;
        let follows =
            |word: &str| matches!(previous, Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(word));
        match token {
            Token::Symbol("(") => depth += 1,
            Token::Symbol(")") => depth = depth.saturating_sub(1),
            Token::Word(word) if !follows(".") && !follows("AS") => {
                let word = word.to_ascii_uppercase();
                let place =
                    Place { is_first: previous == Token::End, is_after_from: from.is_some(), follows: &follows };
                if let Some(feature) = feature_of(&word, &place, &lexer) {
                    return Err(lexer.locate(refusal(feature), start));
                }
                if word == "FROM" && depth == 0 && from.is_none() && !follows("DISTINCT") {
                    from = Some(lexer.clone());
                }
            }
            _ => {}
        }
        previous = token;
    }
    Ok(from)
}

/// Where a word stands.
struct Place<'a> {
    is_first: bool,
    is_after_from: bool,
    follows: &'a dyn Fn(&str) -> bool,
}

/// Any of these words may be a column's name too, so its neighbours decide.
fn feature_of(word: &str, place: &Place, next: &Lexer) -> Option<&'static str> {
    let follows = place.follows;
    let precedes_name = matches!(next.token, Token::Word(_) | Token::QuotedName(_)) && !next.sees("FROM");
    let precedes_query = ["SELECT", "ALL", "DISTINCT", "("].iter().any(|word| next.sees(word));
    Some(match word {
        "WITH" if place.is_first => "a subquery (WITH)",
        "SELECT" if follows("(") => "a subquery",
        "UNION" if precedes_query => "a set operation (UNION)",
        "INTERSECT" if precedes_query => "a set operation (INTERSECT)",
        "EXCEPT" | "MINUS" if precedes_query && place.is_after_from => "a set operation (EXCEPT)",
        "OVER" if follows(")") && (next.sees("(") || precedes_name) => "a window function (OVER)",
        "ROLLUP" | "CUBE" if next.sees("(") || follows("WITH") => "grouping by ROLLUP or CUBE",
        "SETS" if follows("GROUPING") => "grouping by GROUPING SETS",
        _ => return None,
    })
}

/// Looks at what follows the table's name and alias.
pub fn check_no_join(lexer: &Lexer) -> Result<()> {
    if starts_join(lexer) { Err(lexer.locate(refusal("a join"), lexer.start)) } else { Ok(()) }
}

/// Whether the current token would bring in a second table.
pub fn starts_join(lexer: &Lexer) -> bool {
    const STARTS: [&str; 11] =
        [",", "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "NATURAL", "SEMI", "ANTI", "LATERAL"];
    STARTS.iter().any(|word| lexer.sees(word))
}
