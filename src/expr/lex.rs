//! Splits SQL text into tokens.

use crate::error::{Error, Result};
use crate::{bail, err, limits};

/// The two spellings of SQL that are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// Double quotes hold a name, and a backslash is a character like any other.
    Standard,
    /// Double quotes hold a string, and a backslash escapes.
    Spark,
}

/// Names and texts have had their quotes and escapes removed.
#[derive(Clone, PartialEq)]
pub enum Token<'a> {
    /// A keyword or a bare name.
    Word(&'a str),
    QuotedName(String),
    Text(String),
    Number(&'a str),
    Symbol(&'static str),
    End,
}

const SYMBOLS: [&str; 21] =
    ["<=>", "<=", ">=", "<>", "!=", "==", "||", "::", "=", "<", ">", "+", "-", "*", "/", "%", "(", ")", ",", ".", ";"];

/// A cursor that looks one token ahead.
#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    dialect: Dialect,
    pub token: Token<'a>,
    /// Where `token` starts and ends, in bytes.
    pub start: usize,
    end: usize,
}

impl<'a> Lexer<'a> {
    /// Starts at the first token.
    pub fn new(text: &'a str, dialect: Dialect) -> Result<Lexer<'a>> {
        if text.len() > limits::FILTER_BYTES {
            bail!(Limit, "the filter is longer than {} bytes", limits::FILTER_BYTES);
        }
        let mut lexer = Lexer { text, dialect, token: Token::End, start: 0, end: 0 };
        lexer.advance()?;
        Ok(lexer)
    }

    /// Moves on, and gives the token that was current.
    pub fn advance(&mut self) -> Result<Token<'a>> {
        let rest = self.text[self.end..].trim_start();
        self.start = self.text.len() - rest.len();
        let (token, length) = self.scan(rest).map_err(|error| self.locate(error, self.start))?;
        self.end = self.start + length;
        Ok(std::mem::replace(&mut self.token, token))
    }

    /// The token that starts `rest`, and its length in bytes.
    fn scan(&self, rest: &'a str) -> Result<(Token<'a>, usize)> {
        let Some(first) = rest.chars().next() else { return Ok((Token::End, 0)) };
        if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
            let length = self.number_length(rest);
            return Ok((Token::Number(&rest[..length]), length));
        }
        if first.is_alphabetic() || first == '_' {
            let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            return Ok((Token::Word(&rest[..length]), length));
        }
        if matches!(first, '\'' | '"' | '`') {
            let is_text = first == '\'' || (first == '"' && self.dialect == Dialect::Spark);
            let (content, length) = unquote(rest, first, is_text && self.dialect == Dialect::Spark)?;
            return Ok((if is_text { Token::Text(content) } else { Token::QuotedName(content) }, length));
        }
        // Reading a comment as two minus signs would change the meaning silently.
        if rest.starts_with("--") {
            bail!(InvalidArgument, "comments are not allowed");
        }
        match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
            Some(symbol) => Ok((Token::Symbol(symbol), symbol.len())),
            None => Err(err!(InvalidArgument, "unexpected character {first}")),
        }
    }

    /// The length of the number that starts `text`: digits, a fraction and an exponent.
    fn number_length(&self, text: &str) -> usize {
        let end_of_digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();

        let mut length = end_of_digits(0);
        if text[length..].starts_with('.') {
            length = end_of_digits(length + 1);
        }
        if text[length..].starts_with(['e', 'E']) {
            let has_sign = text[length + 1..].starts_with(['+', '-']);
            let exponent = length + 1 + usize::from(has_sign);
            if end_of_digits(exponent) > exponent {
                length = end_of_digits(exponent);
            }
        }

        // Spark gives a number its type by a suffix, as in `1L`.
        if self.dialect == Dialect::Spark {
            length += text[length..].bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
        }
        length
    }

    /// Whether the current token is this symbol, or this keyword in any case.
    pub fn sees(&self, expected: &str) -> bool {
        matches!(self.token, Token::Word(text) | Token::Symbol(text) if text.eq_ignore_ascii_case(expected))
    }

    /// The same cursor, one token on.
    pub fn ahead(&self) -> Result<Lexer<'a>> {
        let mut ahead = self.clone();
        ahead.advance()?;
        Ok(ahead)
    }

    /// Moves past the current token if it is `expected`, and says whether it was.
    pub fn eat(&mut self, expected: &str) -> Result<bool> {
        if self.sees(expected) { self.advance().map(|_| true) } else { Ok(false) }
    }

    /// Moves past `expected`, or fails.
    pub fn require(&mut self, expected: &str) -> Result<()> {
        if self.eat(expected)? { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    /// Fails if any text is left.
    pub fn require_end(&self) -> Result<()> {
        if self.token == Token::End { Ok(()) } else { Err(self.unexpected("an operator or the end")) }
    }

    /// A bare or quoted name.
    pub fn name(&mut self) -> Result<String> {
        let name = match &self.token {
            Token::Word(word) => (*word).to_owned(),
            Token::QuotedName(name) => name.clone(),
            _ => return Err(self.unexpected("a column name")),
        };
        self.advance().map(|_| name)
    }

    /// `first`, and the names that follow it after dots.
    pub fn path_from(&mut self, first: String) -> Result<Vec<String>> {
        let mut names = vec![first];
        while self.eat(".")? {
            names.push(self.name()?);
        }
        Ok(names)
    }

    /// The text from `start` up to the current token.
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.start]
    }

    /// The error for finding the current token in place of `expected`.
    pub fn unexpected(&self, expected: &str) -> Error {
        let found: String = self.text[self.start..self.end].chars().take(40).collect();
        let found = if found.is_empty() { "the end" } else { &found };
        self.locate(err!(InvalidArgument, "expected {expected} but found {found}"), self.start)
    }

    /// Adds the position of the byte `offset` to an error, counted in characters from one.
    pub fn locate(&self, error: Error, offset: usize) -> Error {
        Error::new(error.code(), format!("{error} (at position {})", self.text[..offset].chars().count() + 1))
    }
}

/// The content of the quoted token that starts `text`, and the token's length.
fn unquote(text: &str, quote: char, escapes: bool) -> Result<(String, usize)> {
    let mut content = String::new();
    let mut characters = text.char_indices().skip(1).peekable();
    while let Some((offset, character)) = characters.next() {
        if character == quote && characters.next_if(|(_, next)| *next == quote).is_none() {
            return Ok((content, offset + 1));
        }
        // Spark 4.0 reads `'it''s'` as two strings that it joins, without the quote.
        if character == quote && escapes {
            bail!(InvalidArgument, "Spark does not read a doubled {quote} as one; write \\{quote}");
        }

        let escaped = if escapes && character == '\\' { characters.next() } else { None };
        match escaped {
            None => content.push(character),
            Some((_, 'n')) => content.push('\n'),
            Some((_, 't')) => content.push('\t'),
            Some((_, 'r')) => content.push('\r'),
            Some((_, wildcard @ ('%' | '_'))) => content.extend(['\\', wildcard]),
            Some((_, plain @ ('\\' | '\'' | '"'))) => content.push(plain),
            Some((_, other)) => bail!(InvalidArgument, "the escape \\{other} is not supported"),
        }
    }
    Err(err!(InvalidArgument, "this {quote} is never closed"))
}
