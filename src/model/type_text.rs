//! Types as the API spells them, such as `map<string,decimal(10,2)>`.

use std::fmt::{self, Display};

use super::{Field, Type};
use crate::error::Result;
use crate::{bail, err, limits};

/// The first name of a type is the one that is printed.
const SIMPLE_TYPES: [(&str, Type); 25] = [
    ("void", Type::Void),
    ("boolean", Type::Boolean),
    ("byte", Type::Byte),
    ("short", Type::Short),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::TIMESTAMP),
    ("timestamp_ntz", Type::TIMESTAMP_NTZ),
    ("timestamp_ns", Type::Timestamp { utc: true, nanos: true }),
    ("timestamp_ntz_ns", Type::Timestamp { utc: false, nanos: true }),
    ("string", Type::String),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
    ("variant", Type::Variant),
    ("bool", Type::Boolean),
    ("tinyint", Type::Byte),
    ("smallint", Type::Short),
    ("integer", Type::Int),
    ("bigint", Type::Long),
    ("timestamptz", Type::TIMESTAMP),
    ("timestamptz_ns", Type::Timestamp { utc: true, nanos: true }),
];

const MAX_FIXED_WIDTH: i64 = 1 << 20;

/// A name as a filter or a type would spell it.
pub fn quote_name(name: &str) -> String {
    let plain = name.chars().all(is_word) && name.chars().next().is_some_and(|first| !first.is_ascii_digit());
    if plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let member = |field: &Field| format!("{}{}", field.ty, if field.nullable { "" } else { " not null" });
        match self {
            Type::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Type::Fixed(width) => write!(f, "fixed({width})"),
            Type::Spatial(spelling) => f.write_str(spelling),
            Type::List(element) => write!(f, "list<{}>", member(element)),
            Type::Map(entry) => write!(f, "map<{},{}>", entry[0].ty, member(&entry[1])),
            Type::Struct(fields) => {
                let members: Vec<String> =
                    fields.iter().map(|field| format!("{}:{}", quote_name(&field.name), member(field))).collect();
                write!(f, "struct<{}>", members.join(","))
            }
            simple => f.write_str(SIMPLE_TYPES.iter().find(|(_, ty)| ty == simple).map_or("?", |(name, _)| name)),
        }
    }
}

impl Type {
    /// Reads a type as the API spells it, such as `list<decimal(10,2)>`.
    pub fn parse(text: &str) -> Result<Type> {
        Ok(Field::parse("", text)?.ty)
    }
}

impl Field {
    /// A field from its type's text, which may end in `not null`.
    pub fn parse(name: &str, text: &str) -> Result<Field> {
        let mut parser = TypeParser { rest: text };
        let field = parser.field(name, 1)?;
        if !parser.rest.trim().is_empty() {
            bail!(InvalidArgument, "unexpected \"{}\" after a type", parser.rest.trim());
        }
        Ok(field)
    }
}

struct TypeParser<'a> {
    rest: &'a str,
}

impl<'a> TypeParser<'a> {
    fn field(&mut self, name: &str, depth: usize) -> Result<Field> {
        if depth > limits::SCHEMA_DEPTH + 1 {
            bail!(Limit, "a type is nested more than {} deep", limits::SCHEMA_DEPTH);
        }
        let ty = self.bare_type(depth)?;
        let before = self.rest;
        let required = self.word().eq_ignore_ascii_case("not") && self.word().eq_ignore_ascii_case("null");
        if !required {
            self.rest = before;
        }
        Ok(Field::new(name, ty, !required))
    }

    fn bare_type(&mut self, depth: usize) -> Result<Type> {
        let word = self.word().to_ascii_lowercase();
        let (ty, closing) = match word.as_str() {
            "decimal" => {
                self.require('(')?;
                (Type::decimal(self.number()?, if self.eat(',') { self.number()? } else { 0 })?, ')')
            }
            "fixed" => {
                self.require('(')?;
                match self.number()? {
                    width @ 1..=MAX_FIXED_WIDTH => (Type::Fixed(width as u32), ')'),
                    width => bail!(InvalidArgument, "fixed({width}): the width must be 1 to {MAX_FIXED_WIDTH}"),
                }
            }
            "list" | "array" => {
                self.require('<')?;
                (Type::List(Box::new(self.field("element", depth + 1)?)), '>')
            }
            "map" => {
                self.require('<')?;
                let key = self.field("key", depth + 1)?;
                self.require(',')?;
                let value = self.field("value", depth + 1)?;
                (Type::map(key.ty, value.ty, value.nullable), '>')
            }
            "struct" => {
                self.require('<')?;
                let mut fields = Vec::new();
                while fields.is_empty() || self.eat(',') {
                    let name = self.name()?;
                    self.eat(':');
                    fields.push(self.field(&name, depth + 1)?);
                }
                (Type::Struct(fields), '>')
            }
            "geometry" | "geography" => {
                let length = if self.rest.starts_with('(') { self.rest.find(')').map_or(0, |at| at + 1) } else { 0 };
                let (parameters, rest) = self.rest.split_at(length);
                self.rest = rest;
                return Ok(Type::Spatial(word + parameters));
            }
            _ => {
                let known = SIMPLE_TYPES.iter().find(|(name, _)| *name == word).map(|(_, ty)| ty.clone());
                return known.ok_or_else(|| {
                    err!(
                        InvalidArgument,
                        "unknown type \"{word}\"; try long, double, string, decimal(10,2) or list<int>"
                    )
                });
            }
        };
        self.require(closing)?;
        Ok(ty)
    }

    fn name(&mut self) -> Result<String> {
        let Some(quote) = ['`', '"'].into_iter().find(|quote| self.eat(*quote)) else {
            return match self.word() {
                "" => Err(err!(InvalidArgument, "a struct needs a field name before \"{}\"", self.rest)),
                word => Ok(word.to_owned()),
            };
        };
        let mut name = String::new();
        loop {
            let (part, rest) = self.rest.split_once(quote).ok_or_else(|| err!(InvalidArgument, "unclosed {quote}"))?;
            name.push_str(part);
            self.rest = rest.strip_prefix(quote).unwrap_or(rest);
            if self.rest.len() == rest.len() {
                return Ok(name);
            }
            name.push(quote);
        }
    }

    fn word(&mut self) -> &'a str {
        let text = self.rest.trim_start();
        let (word, rest) = text.split_at(text.find(|c| !is_word(c)).unwrap_or(text.len()));
        self.rest = rest;
        word
    }

    fn number(&mut self) -> Result<i64> {
        let word = self.word();
        word.parse().map_err(|_| err!(InvalidArgument, "a type needs a number in place of \"{word}\""))
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.rest.trim_start().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, symbol: char) -> Result<()> {
        if !self.eat(symbol) {
            bail!(InvalidArgument, "a type needs \"{symbol}\" before \"{}\"", self.rest);
        }
        Ok(())
    }
}
