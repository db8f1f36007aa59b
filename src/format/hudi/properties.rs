//! Java's properties files: Latin-1 text with backslash escapes, as `java.util.Properties.load` defines them.

use crate::format::Properties;

/// Never fails: Java takes any line for a key, with or without a value.
pub fn parse(bytes: &[u8]) -> Properties {
    let text: String = bytes.iter().map(|byte| char::from(*byte)).collect();
    let mut lines = text.lines().map(|line| line.trim_start_matches(is_blank));
    let mut properties = Properties::new();
    while let Some(mut piece) = lines.next() {
        if piece.is_empty() || piece.starts_with(['#', '!']) {
            continue;
        }

        let mut line = String::new();
        while continues_on_next_line(piece) {
            line.push_str(&piece[..piece.len() - 1]);
            piece = lines.next().unwrap_or_default();
        }
        line.push_str(piece);

        let (key, value) = split(&line);
        properties.insert(unescape(key), unescape(value));
    }
    properties
}

/// An odd number of backslashes at its end escapes the line break.
fn continues_on_next_line(line: &str) -> bool {
    let backslashes = line.len() - line.trim_end_matches('\\').len();
    backslashes % 2 == 1
}

fn is_blank(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\x0c')
}

/// The key ends at the first `=`, `:` or blank that is not escaped.
fn split(line: &str) -> (&str, &str) {
    let mut escaped = false;
    let end = line.find(|character| {
        let ends = !escaped && (matches!(character, '=' | ':') || is_blank(character));
        escaped = !escaped && character == '\\';
        ends
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(is_blank);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(is_blank))
}

fn unescape(text: &str) -> String {
    let mut units = Vec::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        units.push(match escaped {
            Some('u') => {
                let digits: String = characters.by_ref().take(4).collect();
                u16::from_str_radix(&digits, 16).unwrap_or(char::REPLACEMENT_CHARACTER as u16)
            }
            Some('t') => u16::from(b'\t'),
            Some('n') => u16::from(b'\n'),
            Some('f') => u16::from(b'\x0c'),
            Some('r') => u16::from(b'\r'),
            Some(plain) => plain as u16,
            None => character as u16,
        });
    }
    String::from_utf16_lossy(&units)
}

/// One line for each entry, in ASCII.
pub fn format<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    entries.map(|(key, value)| format!("{}={}\n", escape(key), escape(value))).collect()
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(special @ ('\\' | '=' | ':' | '#' | '!' | ' ')) => escaped.extend(['\\', special]),
            Ok(plain @ '"'..='~') => escaped.push(plain),
            _ => escaped.push_str(&format!("\\u{unit:04X}")),
        }
    }
    escaped
}
