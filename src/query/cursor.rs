//! A cursor as text. It has been through a client's hands, so nothing in it is trusted.
//!
//! It names a version and a place, and nothing about what is read. Its checksum covers the scan's own options, so a
//! cursor that is damaged, or is given to another scan, is refused rather than misread. That is no signature.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use super::ScanOptions;
use super::sort::Place;
use crate::err;
use crate::error::Result;
use crate::model::Schema;

/// Raise it when a cursor of an earlier release would be misread, as after a change to keys or to the ids of rows.
const LAYOUT: u8 = 1;

/// A place with a longer key would make a cursor too long for a URL.
const MOST_KEY_WORDS: usize = 48;
const MOST_CHARACTERS: usize = 1024;

/// Where the next page of a scan starts.
#[derive(Debug, PartialEq)]
pub struct Cursor {
    pub version: String,
    /// Of the table's columns when the first page was read.
    pub schema_hash: u64,
    /// How many rows of the order are before it.
    pub offset: u64,
    /// The same point, found faster.
    pub place: Option<Place>,
}

impl Cursor {
    /// URL-safe text, for the scan with these options.
    pub fn encode(&self, options: &ScanOptions) -> String {
        let mut words = vec![self.schema_hash, self.offset];
        if let Some(place) = self.place.as_ref().filter(|place| place.key.len() <= MOST_KEY_WORDS) {
            words.push(place.ties);
            words.extend(&place.key);
        }

        // No version has a space in it.
        let mut body = format!("{} ", self.version).into_bytes();
        body.extend(words.iter().flat_map(|word| word.to_be_bytes()));
        URL_SAFE_NO_PAD.encode([&checksum(options, &body).to_be_bytes()[..], &body].concat())
    }

    /// The inverse of [`Cursor::encode`].
    pub fn decode(text: &str, options: &ScanOptions) -> Result<Cursor> {
        Cursor::parse(text, options).ok_or_else(|| {
            err!(
                InvalidArgument,
                "after: this is not the `next` of a page of this scan. Each page needs the same filter, columns and \
                 orderBy as the first"
            )
        })
    }

    fn parse(text: &str, options: &ScanOptions) -> Option<Cursor> {
        let bytes = URL_SAFE_NO_PAD.decode(Some(text).filter(|text| text.len() <= MOST_CHARACTERS)?).ok()?;
        let (sum, body) = bytes.split_first_chunk()?;
        if u64::from_be_bytes(*sum) != checksum(options, body) {
            return None;
        }

        let space = body.iter().position(|byte| *byte == b' ')?;
        let version = str::from_utf8(&body[..space]).ok()?.to_owned();
        let (words, []) = body[space + 1..].as_chunks() else { return None };
        let words: Vec<u64> = words.iter().map(|word| u64::from_be_bytes(*word)).collect();

        let [schema_hash, offset, ref rest @ ..] = words[..] else { return None };
        let place = rest.split_first().map(|(ties, key)| Place { key: key.to_vec(), ties: *ties });
        Some(Cursor { version, schema_hash, offset, place })
    }
}

/// Differs between two schemas whose columns differ in name, id or type.
pub fn schema_hash(schema: &Schema) -> u64 {
    let mut hasher = Sha256::new();
    schema.walk(&mut |field| {
        add_text(&mut hasher, &field.name);
        add_text(&mut hasher, &format!("{} {}", field.id, field.ty));
    });
    first_word(hasher)
}

/// Covers all that decides which rows a scan has, and in what order.
fn checksum(options: &ScanOptions, body: &[u8]) -> u64 {
    let mut hasher = Sha256::new();
    hasher.update([LAYOUT, options.base_files_only.into(), options.columns.is_some().into()]);
    for texts in [options.filter.as_slice(), options.columns.as_deref().unwrap_or_default(), &options.order_by] {
        hasher.update((texts.len() as u64).to_be_bytes());
        texts.iter().for_each(|text| add_text(&mut hasher, text));
    }
    hasher.update(body);
    first_word(hasher)
}

fn add_text(hasher: &mut Sha256, text: &str) {
    hasher.update((text.len() as u64).to_be_bytes());
    hasher.update(text);
}

fn first_word(hasher: Sha256) -> u64 {
    hasher.finalize()[..8].iter().fold(0, |word, byte| word << 8 | u64::from(*byte))
}
