//! Intervals, such as `INTERVAL 7 DAYS` or `INTERVAL '1 hour 30 minutes'`. One is no value by itself: it is only ever
//! added to a date or a timestamp, or subtracted from one.

use super::bind::Typed;
use super::functions::Function;
use super::lex::{Dialect, Lexer, Token};
use crate::err;
use crate::error::Result;
use crate::model::{Value, decimal};

/// Months and days are kept apart from time, as they leave a date a date.
#[derive(Clone, Copy, Default)]
pub struct Interval {
    months: Option<i64>,
    days: Option<i64>,
    micros: Option<i64>,
}

/// What a unit counts in.
#[derive(Clone, Copy, PartialEq)]
enum Base {
    Months,
    Days,
    Micros,
}

const UNITS: [(&str, Base, i64); 9] = [
    ("YEAR", Base::Months, 12),
    ("MONTH", Base::Months, 1),
    ("WEEK", Base::Days, 7),
    ("DAY", Base::Days, 1),
    ("HOUR", Base::Micros, 3_600_000_000),
    ("MINUTE", Base::Micros, 60_000_000),
    ("SECOND", Base::Micros, 1_000_000),
    ("MILLISECOND", Base::Micros, 1000),
    ("MICROSECOND", Base::Micros, 1),
];

impl Interval {
    /// Reads one, if the lexer is at one. A column may be called `interval` too.
    pub fn parse(lexer: &mut Lexer) -> Result<Option<Interval>> {
        if !lexer.sees("INTERVAL") {
            return Ok(None);
        }
        let start = lexer.start;
        let mut ahead = lexer.ahead()?;

        let mut interval = Interval::default();
        let mut read = interval.add_amounts(&mut ahead);
        if let (Ok(false), Token::Text(text)) = (&read, ahead.token.clone()) {
            read = interval.add_text(&text).map(|()| true);
            ahead.advance()?;
        }
        if !read.map_err(|error| lexer.locate(error, start))? {
            return Ok(None);
        }
        *lexer = ahead;
        Ok(Some(interval))
    }

    /// The amounts and units of `INTERVAL '1 hour 30 minutes'`.
    fn add_text(&mut self, text: &str) -> Result<()> {
        let read = |mut inner: Lexer| Ok(self.add_amounts(&mut inner)? && inner.token == Token::End);
        match Lexer::new(text, Dialect::Standard).and_then(read) {
            Ok(true) => Ok(()),
            _ => {
                Err(err!(InvalidArgument, "an interval is written as INTERVAL 7 DAYS or INTERVAL '1 hour 30 minutes'"))
            }
        }
    }

    /// Takes every pair of an amount and a unit that comes next, and says whether there was one.
    fn add_amounts(&mut self, lexer: &mut Lexer) -> Result<bool> {
        let mut found = false;
        loop {
            let mut ahead = lexer.clone();
            let sign = if ahead.eat("-")? { "-" } else { "" };
            let amount = match ahead.advance()? {
                Token::Number(digits) => format!("{sign}{digits}"),
                Token::Text(text) => format!("{sign}{}", text.trim()),
                _ => return Ok(found),
            };
            let Token::Word(word) = ahead.advance()? else { return Ok(found) };
            let singular = word.strip_suffix(['s', 'S']).unwrap_or(word);
            let Some((_, base, size)) = UNITS.iter().find(|(name, ..)| name.eq_ignore_ascii_case(singular)) else {
                return Ok(found);
            };
            self.add(&amount, *base, *size).ok_or_else(|| {
                err!(InvalidArgument, "{word} of an interval must be a whole number, and not too large")
            })?;
            *lexer = ahead;
            found = true;
        }
    }

    /// Only a unit of time may have a fraction.
    fn add(&mut self, amount: &str, base: Base, size: i64) -> Option<()> {
        let (digits, scale) = decimal::parse(amount)?;
        if base != Base::Micros {
            decimal::rescale((digits, scale), 0)?;
        }
        let count = i64::try_from(decimal::rescale((digits.checked_mul(size.into())?, scale), 0)?).ok()?;
        let total = match base {
            Base::Months => &mut self.months,
            Base::Days => &mut self.days,
            Base::Micros => &mut self.micros,
        };
        *total = Some(total.unwrap_or(0).checked_add(count).filter(|sum| *sum != i64::MIN)?);
        Some(())
    }

    /// The same length, backwards.
    pub fn negated(self) -> Interval {
        let negate = |amount: Option<i64>| amount.map(|amount| -amount);
        Interval { months: negate(self.months), days: negate(self.days), micros: negate(self.micros) }
    }

    /// `moment + self`: first the months, then the days, then the time.
    pub fn add_to(self, mut moment: Typed) -> Result<Typed> {
        let steps =
            [(Function::AddMonths, self.months), (Function::AddDays, self.days), (Function::AddMicros, self.micros)];
        for (function, amount) in steps {
            if let Some(amount) = amount {
                moment = function.bind(vec![moment, Typed::untyped(Value::Int(amount))])?;
            }
        }
        Ok(moment)
    }
}
