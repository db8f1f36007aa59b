//! The proleptic Gregorian calendar, and ISO 8601 text, over the whole range of a timestamp.

pub const NANOS_PER_SECOND: i128 = 1_000_000_000;
pub const NANOS_PER_HOUR: i128 = 3600 * NANOS_PER_SECOND;
pub const NANOS_PER_DAY: i128 = 24 * NANOS_PER_HOUR;

const DAYS_PER_400_YEARS: i64 = 146_097;
/// Years that start in March have their leap day last. This many days lie from March of year 0 to 1970.
const DAYS_BEFORE_1970: i64 = 719_468;

/// The days from 1 January 1970 to a date. Months and days count from one.
pub fn days_from_civil(year: i64, month: u32, day: u32) -> i64 {
    let (year, month) = if month <= 2 { (year - 1, i64::from(month) + 9) } else { (year, i64::from(month) - 3) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    year * 365 + leap_days + (153 * month + 2) / 5 + i64::from(day) - 1 - DAYS_BEFORE_1970
}

/// Year, month and day.
pub fn civil_from_days(days: i64) -> (i64, u32, u32) {
    let estimate = ((days + DAYS_BEFORE_1970) * 400).div_euclid(DAYS_PER_400_YEARS) + 1;
    let year = (estimate - 2..=estimate).rev().find(|year| days_from_civil(*year, 3, 1) <= days).unwrap_or(estimate);
    let day_of_year = days - days_from_civil(year, 3, 1);
    let month = (5 * day_of_year + 2) / 153;
    let day = (day_of_year - (153 * month + 2) / 5 + 1) as u32;
    if month < 10 { (year, month as u32 + 3, day) } else { (year + 1, month as u32 - 9, day) }
}

/// Days since 1970 and nanoseconds into that day.
pub fn split_instant(nanos: i128) -> (i64, i64) {
    let days = nanos.div_euclid(NANOS_PER_DAY).clamp(i32::MIN.into(), i32::MAX.into());
    (days as i64, nanos.rem_euclid(NANOS_PER_DAY) as i64)
}

/// Four digits, or else with a sign, as ISO 8601 and Java have it.
pub fn format_year(year: i64) -> String {
    let sign = match year {
        ..0 => "-",
        0..=9999 => "",
        _ => "+",
    };
    format!("{sign}{:04}", year.abs())
}

/// `YYYY-MM-DD`, from days since 1970.
pub fn format_date(days: i64) -> String {
    let (year, month, day) = civil_from_days(days);
    format!("{}-{month:02}-{day:02}", format_year(year))
}

/// `HH:MM:SS`, with six or nine fractional digits where they are needed.
pub fn format_time(nanos: i64) -> String {
    let seconds = nanos / 1_000_000_000;
    let fraction = nanos % 1_000_000_000;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    match fraction {
        0 => clock,
        _ if fraction % 1000 == 0 => format!("{clock}.{:06}", fraction / 1000),
        _ => format!("{clock}.{fraction:09}"),
    }
}

/// Date and time without a zone.
pub fn format_timestamp(nanos: i128, separator: char) -> String {
    let (days, time) = split_instant(nanos);
    format!("{}{separator}{}", format_date(days), format_time(time))
}

/// A number written with nothing but digits, as many as `lengths` allows.
fn digits(text: &str, lengths: std::ops::RangeInclusive<usize>) -> Option<i64> {
    (lengths.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())).then(|| text.parse().ok())?
}

/// `YYYY-M-D`, in days since 1970.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut parts = text.strip_prefix(['-', '+']).unwrap_or(text).splitn(3, '-');
    let year = digits(parts.next()?, 4..=7)? * if text.starts_with('-') { -1 } else { 1 };
    let month = digits(parts.next()?, 1..=2)? as u32;
    let day = digits(parts.next()?, 1..=2)? as u32;
    let days = days_from_civil(year, month, day);
    (civil_from_days(days) == (year, month, day)).then(|| i32::try_from(days).ok())?
}

/// `HH:MM[:SS[.fffffffff]]`, in nanoseconds.
pub fn parse_time(text: &str) -> Option<i64> {
    let (clock, fraction) = text.split_once('.').unwrap_or((text, "0"));
    let mut parts = clock.splitn(3, ':');
    let hour = digits(parts.next()?, 1..=2)?;
    let minute = digits(parts.next()?, 2..=2)?;
    let second = parts.next().map_or((!text.contains('.')).then_some(0), |part| digits(part, 2..=2))?;
    let nanos = digits(fraction, 1..=9)? * 10i64.pow(9 - fraction.len() as u32);
    (hour < 24 && minute < 60 && second < 60).then_some(((hour * 60 + minute) * 60 + second) * 1_000_000_000 + nanos)
}

/// A date with an optional time and offset, in nanoseconds. It is UTC unless it has an offset.
pub fn parse_timestamp(text: &str) -> Option<i128> {
    let (date, rest) = text.split_once(['T', 't', ' ']).unwrap_or((text, "00:00"));
    let (clock, zone) = rest.split_at(rest.find(['Z', 'z', 'U', '+', '-', ' ']).unwrap_or(rest.len()));
    let local = i128::from(parse_date(date)?) * NANOS_PER_DAY + i128::from(parse_time(clock)?);
    Some(local - i128::from(parse_offset(zone.trim())?) * NANOS_PER_SECOND)
}

/// `Z`, `+02`, `-0530` or `+05:30:15`, in seconds.
pub fn parse_offset(zone: &str) -> Option<i64> {
    if matches!(zone, "" | "Z" | "z" | "UTC") {
        return Some(0);
    }
    let compact = zone.strip_prefix(['+', '-'])?.replace(':', "");
    let padded = digits(&compact, 2..=6).filter(|_| compact.len() % 2 == 0)? * 10i64.pow(6 - compact.len() as u32);
    let hours = padded / 10_000;
    let minutes = padded / 100 % 100;
    let seconds = padded % 100;
    let sign = if zone.starts_with('-') { -1 } else { 1 };
    (hours <= 18 && minutes < 60 && seconds < 60).then_some(sign * (hours * 3600 + minutes * 60 + seconds))
}
