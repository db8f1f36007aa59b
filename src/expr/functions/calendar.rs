//! The functions on dates and timestamps. The calendar is that of UTC.

use super::Function::{self, *};
use crate::model::Value::{self, Date, Int, Str, Timestamp};
use crate::model::time::{self, NANOS_PER_DAY, NANOS_PER_HOUR, NANOS_PER_SECOND};

const NANOS_PER_MINUTE: i128 = 60 * NANOS_PER_SECOND;
const NANOS_PER_MILLI: i128 = 1_000_000;

/// Past this, no date has the year.
const MOST_YEARS: i64 = 6_000_000;

/// A field of a date or a timestamp.
#[derive(Clone, Copy, PartialEq)]
pub enum DatePart {
    Year,
    Quarter,
    Month,
    /// Of ISO 8601.
    Week,
    Day,
    /// From 1 for Sunday.
    DayOfWeek,
    /// From 0 for Monday.
    Weekday,
    DayOfYear,
    Hour,
    Minute,
    Second,
}

const PART_FUNCTIONS: [(&str, DatePart); 12] = [
    ("YEAR", DatePart::Year),
    ("QUARTER", DatePart::Quarter),
    ("MONTH", DatePart::Month),
    ("WEEKOFYEAR", DatePart::Week),
    ("DAY", DatePart::Day),
    ("DAYOFMONTH", DatePart::Day),
    ("DAYOFWEEK", DatePart::DayOfWeek),
    ("WEEKDAY", DatePart::Weekday),
    ("DAYOFYEAR", DatePart::DayOfYear),
    ("HOUR", DatePart::Hour),
    ("MINUTE", DatePart::Minute),
    ("SECOND", DatePart::Second),
];

const PATTERN_LETTERS: [(&str, DatePart); 6] = [
    ("yyyy", DatePart::Year),
    ("MM", DatePart::Month),
    ("dd", DatePart::Day),
    ("HH", DatePart::Hour),
    ("mm", DatePart::Minute),
    ("ss", DatePart::Second),
];

impl DatePart {
    /// By the name of the function that gives it, in upper case.
    pub fn of_function(name: &str) -> Option<DatePart> {
        PART_FUNCTIONS.iter().find(|(known, _)| *known == name).map(|(_, part)| *part)
    }

    /// By its name in `EXTRACT` or `date_trunc`, in any case.
    pub fn of_unit(name: &str) -> Option<DatePart> {
        match name.to_ascii_uppercase().as_str() {
            "YYYY" | "YY" => Some(DatePart::Year),
            "MON" | "MM" => Some(DatePart::Month),
            "WEEK" => Some(DatePart::Week),
            "DD" => Some(DatePart::Day),
            "DOW" => Some(DatePart::DayOfWeek),
            "DOY" => Some(DatePart::DayOfYear),
            "WEEKOFYEAR" | "DAYOFMONTH" | "WEEKDAY" => None,
            other => DatePart::of_function(other),
        }
    }

    /// For messages.
    pub fn function_name(self) -> &'static str {
        PART_FUNCTIONS.iter().find(|(_, part)| *part == self).map_or("EXTRACT", |(name, _)| name)
    }

    /// It changes only at multiples of this many nanoseconds.
    fn period(self) -> i128 {
        match self {
            DatePart::Hour => NANOS_PER_HOUR,
            DatePart::Minute => NANOS_PER_MINUTE,
            DatePart::Second => NANOS_PER_SECOND,
            _ => NANOS_PER_DAY,
        }
    }

    fn of_instant(self, instant: i128) -> i64 {
        let (days, nanos) = time::split_instant(instant);
        let (year, month, day) = time::civil_from_days(days);
        let seconds = nanos / 1_000_000_000;
        match self {
            DatePart::Year => year,
            DatePart::Quarter => i64::from(month + 2) / 3,
            DatePart::Month => month.into(),
            // A week belongs to the year of its Thursday.
            DatePart::Week => (day_of_year(days - weekday(days) + 3) + 6) / 7,
            DatePart::Day => day.into(),
            DatePart::DayOfWeek => weekday(days + 1) + 1,
            DatePart::Weekday => weekday(days),
            DatePart::DayOfYear => day_of_year(days),
            DatePart::Hour => seconds / 3600,
            DatePart::Minute => seconds / 60 % 60,
            DatePart::Second => seconds % 60,
        }
    }

    /// The start of the year, month or other period that `instant` lies in.
    fn start(self, instant: i128) -> Option<i128> {
        let days = day_of(instant);
        let (year, month, _) = time::civil_from_days(days);
        let first_day = match self {
            DatePart::Year => time::days_from_civil(year, 1, 1),
            DatePart::Quarter => time::days_from_civil(year, month - (month - 1) % 3, 1),
            DatePart::Month => time::days_from_civil(year, month, 1),
            DatePart::Week => days - weekday(days),
            DatePart::DayOfWeek | DatePart::Weekday | DatePart::DayOfYear => return None,
            _ => return Some(instant - instant.rem_euclid(self.period())),
        };
        Some(i128::from(first_day) * NANOS_PER_DAY)
    }
}

/// `None` for another function, or for arguments that have no result.
pub fn apply(function: Function, arguments: &[Value]) -> Option<Value> {
    Some(match (function, arguments) {
        (Extract(part), [moment]) => Int(part.of_instant(moment.as_instant()?)),
        (FractionalSecond, [moment]) => Value::Decimal(moment.as_instant()?.rem_euclid(NANOS_PER_MINUTE) / 1000, 6),
        (DateDiff, [end, start]) => Int(day_of(end.as_instant()?) - day_of(start.as_instant()?)),
        (DateFormat, [moment, Str(pattern)]) => Str(format(moment.as_instant()?, pattern)?),
        (DateTrunc, [Str(unit), moment]) => Timestamp(DatePart::of_unit(unit)?.start(moment.as_instant()?)?),
        (Trunc, [moment, Str(unit)]) => {
            // For less than a week, Spark gives null.
            let is_long = |part: &DatePart| *part != DatePart::Day && part.period() == NANOS_PER_DAY;
            date(day_of(DatePart::of_unit(unit).filter(is_long)?.start(moment.as_instant()?)?))?
        }
        (LastDay, [moment]) => {
            let (year, month, _) = time::civil_from_days(day_of(moment.as_instant()?));
            date(last_day(year, month))?
        }
        (MakeDate, [Int(year), Int(month @ 1..=12), Int(day @ 1..=31)]) if (-MOST_YEARS..MOST_YEARS).contains(year) => {
            let days = time::days_from_civil(*year, *month as u32, *day as u32);
            date(days).filter(|_| days <= last_day(*year, *month as u32))?
        }
        (UnixSeconds, [moment]) => Int(moment.as_instant()?.div_euclid(NANOS_PER_SECOND).try_into().ok()?),
        (UnixMillis, [moment]) => Int(moment.as_instant()?.div_euclid(NANOS_PER_MILLI).try_into().ok()?),
        (FromSeconds, [Int(seconds)]) => timestamp(i128::from(*seconds) * NANOS_PER_SECOND)?,
        (FromMillis, [Int(millis)]) => timestamp(i128::from(*millis) * NANOS_PER_MILLI)?,
        (AddMonths, [moment, Int(months)]) => {
            let days = day_of(moment.as_instant()?);
            add_days(moment, add_months(days, *months)? - days)?
        }
        (AddDays, [moment, Int(days)]) => add_days(moment, *days)?,
        (AddMicros, [moment, Int(micros)]) => timestamp(moment.as_instant()? + i128::from(*micros) * 1000)?,
        (ToWallClock(offset), [moment]) => Timestamp(moment.as_instant()? + i128::from(offset) * NANOS_PER_SECOND),
        (ToInstant(offset), [moment]) => Timestamp(moment.as_instant()? - i128::from(offset) * NANOS_PER_SECOND),
        _ => return None,
    })
}

/// See [`Function::period`].
pub fn period(function: Function, text: Option<&str>) -> Option<i64> {
    let nanos = match function {
        Extract(part) => part.period(),
        DateTrunc => DatePart::of_unit(text?)?.period(),
        DateFormat => {
            let pattern = text?;
            let finest = PATTERN_LETTERS.iter().rfind(|(letters, _)| pattern.contains(letters))?;
            finest.1.period()
        }
        Trunc | LastDay | DateDiff => NANOS_PER_DAY,
        _ => return None,
    };
    Some(nanos as i64)
}

fn day_of(instant: i128) -> i64 {
    time::split_instant(instant).0
}

fn date(days: i64) -> Option<Value> {
    days.try_into().ok().map(Date)
}

/// `None` past what a column of microseconds holds.
fn timestamp(nanos: i128) -> Option<Value> {
    i64::try_from(nanos / 1000).ok().map(|_| Timestamp(nanos))
}

/// From 0 for Monday. 1970 began on a Thursday.
fn weekday(days: i64) -> i64 {
    (days + 3).rem_euclid(7)
}

fn day_of_year(days: i64) -> i64 {
    let (year, ..) = time::civil_from_days(days);
    days - time::days_from_civil(year, 1, 1) + 1
}

fn last_day(year: i64, month: u32) -> i64 {
    time::days_from_civil(year + i64::from(month / 12), month % 12 + 1, 1) - 1
}

/// A day that the new month lacks becomes its last.
fn add_months(days: i64, months: i64) -> Option<i64> {
    let (year, month, day) = time::civil_from_days(days);
    let total = (year * 12 + i64::from(month) - 1).checked_add(months)?;
    let year = total.div_euclid(12);
    let month = total.rem_euclid(12) as u32 + 1;
    (year.abs() < MOST_YEARS).then(|| time::days_from_civil(year, month, day).min(last_day(year, month)))
}

fn add_days(moment: &Value, days: i64) -> Option<Value> {
    match moment {
        Date(start) => date(days.checked_add((*start).into())?),
        _ => timestamp(moment.as_instant()? + i128::from(days) * NANOS_PER_DAY),
    }
}

/// `None` for a pattern that has more than [`PATTERN_LETTERS`] and separators.
fn format(instant: i128, pattern: &str) -> Option<String> {
    let mut text = String::new();
    for run in pattern.as_bytes().chunk_by(|a, b| a == b) {
        match PATTERN_LETTERS.iter().find(|(letters, _)| letters.as_bytes() == run) {
            Some((_, DatePart::Year)) => text += &time::format_year(DatePart::Year.of_instant(instant)),
            Some((_, part)) => text += &format!("{:02}", part.of_instant(instant)),
            None if b"-/:. _".contains(&run[0]) => text.extend(run.iter().map(|byte| char::from(*byte))),
            None => return None,
        }
    }
    Some(text)
}
