//! Locations as text. Keys are literal, and a folder has no trailing slash.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::err;
use crate::error::Result;

/// Everything but the unreserved characters of RFC 3986, section 2.3.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The path of `name` in `folder`; the folder itself for an empty name.
pub fn join(folder: &str, name: &str) -> String {
    let folder = folder.strip_suffix('/').unwrap_or(folder);
    if name.is_empty() { folder.to_owned() } else { format!("{folder}/{name}") }
}

/// The last segment.
pub fn name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}

/// Everything before the last segment; empty for a bare name.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Whether it starts with a scheme or a slash.
pub fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || split_scheme(path).is_some()
}

/// The scheme, and the rest from its first slash on.
fn split_scheme(path: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = path.split_once(':')?;
    let valid = scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && scheme.bytes().all(|b| b.is_ascii_alphanumeric() || b"+.-".contains(&b));
    (valid && rest.starts_with('/')).then_some((scheme, rest))
}

/// One spelling for the aliases that tables record. `js/storage/location.ts` gives a root the same one.
pub fn normalize(path: &str) -> String {
    let (scheme, rest) = match split_scheme(path) {
        Some((scheme, rest)) => (scheme.to_ascii_lowercase(), rest),
        None if path.starts_with('/') => return format!("file://{}", path.trim_end_matches('/')),
        None => return path.trim_end_matches('/').to_owned(),
    };
    let (authority, key) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let key = key.trim_end_matches('/');
    match scheme.as_str() {
        "s3a" | "s3n" => format!("s3://{authority}{key}"),
        "gcs" => format!("gs://{authority}{key}"),
        "file" if authority == "localhost" => format!("file://{key}"),
        "abfs" | "abfss" | "wasb" | "wasbs" | "az" | "azure" => {
            let scheme = if authority.contains('@') { "abfss" } else { "az" };
            format!("{scheme}://{}{key}", authority.replacen(".blob.", ".dfs.", 1))
        }
        _ => format!("{scheme}://{authority}{key}"),
    }
}

/// The part of `path` below `root`, whichever aliases they use. `None` when it is outside or climbs with `..`.
pub fn relative<'a>(root: &str, path: &'a str) -> Option<&'a str> {
    let full = normalize(path);
    let below = full.strip_prefix(&normalize(root))?;
    let below = if below.is_empty() { below } else { below.strip_prefix('/')? };
    if below.split(['/', '\\']).any(|segment| segment == "..") {
        return None;
    }
    let path = path.trim_end_matches('/');
    path.get(path.len().checked_sub(below.len())?..).filter(|tail| *tail == below)
}

/// Decodes once. `+` stays, and so does a `%` that starts no escape.
pub fn percent_decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| err!(Corrupt, "the path {text} has escapes that are not UTF-8"))
}

/// Escapes everything but ASCII letters, digits, `-._~` and the ASCII characters in `keep`.
pub fn percent_encode(text: &str, keep: &str) -> String {
    let is_kept = |character: char| character.is_ascii() && keep.contains(character);

    let mut encoded = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_kept) {
        let before = piece.strip_suffix(is_kept).unwrap_or(piece);
        encoded.extend(utf8_percent_encode(before, ESCAPED));
        encoded.push_str(&piece[before.len()..]);
    }
    encoded
}
