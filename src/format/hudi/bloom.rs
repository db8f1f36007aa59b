//! The key index in a base file's footer: the range of its record keys, and a bloom filter of them
//! (`HoodieBloomFilterWriteSupport`).

use std::cmp::Ordering;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// The footer's entry for the filter, in base 64.
pub const FILTER: &str = "org.apache.hudi.bloomfilter";
const FILTER_TYPE: &str = "hoodie_bloom_filter_type_code";
/// The footer's entry for the least record key.
pub const MIN_KEY: &str = "hoodie_min_record_key";
/// The footer's entry for the greatest.
pub const MAX_KEY: &str = "hoodie_max_record_key";

/// Hudi's MurmurHash2, whose tail bytes are signed and in the opposite order to the standard's.
fn murmur(bytes: &[u8], seed: u32) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = bytes.as_chunks::<4>();
    let mut hash = seed ^ bytes.len() as u32;
    for word in words {
        let word = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (word ^ (word >> 24)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().fold(0, |word, byte| (word << 8) ^ *byte as i8 as u32)).wrapping_mul(M);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(M);
    hash ^ (hash >> 15)
}

/// A key's bits, before they are reduced to a filter's size. Each hash seeds the next.
pub fn hashes(key: &str, count: u32) -> impl Iterator<Item = usize> {
    let mut seed = 0;
    (0..count).map(move |_| {
        seed = murmur(key.as_bytes(), seed);
        (seed as i32).unsigned_abs() as usize
    })
}

/// The order of `String.compareTo`, which is by UTF-16 code units.
pub fn java_order(a: &str, b: &str) -> Ordering {
    if a.is_ascii() || b.is_ascii() { a.cmp(b) } else { a.encode_utf16().cmp(b.encode_utf16()) }
}

/// Whether a file with this footer may hold one of the keys. What cannot be read rules out nothing.
pub fn may_hold<'a>(footer: &dyn Fn(&str) -> Option<&'a str>, keys: &[String]) -> bool {
    let bytes = footer(FILTER).and_then(|text| STANDARD.decode(text).ok()).unwrap_or_default();
    let filters = match footer(FILTER_TYPE) {
        None | Some("SIMPLE") => filters(&bytes),
        // Behind a header of its own, a dynamic filter is a row of simple ones.
        Some("DYNAMIC_V0") => bytes.get(25..).and_then(filters),
        Some(_) => None,
    };
    let range = footer(MIN_KEY).zip(footer(MAX_KEY));
    let in_range =
        |key: &str| range.is_none_or(|(min, max)| java_order(min, key).is_le() && java_order(key, max).is_le());
    let in_filter = |key: &str| filters.as_ref().is_none_or(|filters| filters.iter().any(|filter| filter.has(key)));
    keys.iter().any(|key| in_range(key) && in_filter(key))
}

/// A `SimpleBloomFilter`.
struct Filter<'a> {
    hashes: u32,
    size: usize,
    bits: &'a [u8],
}

impl Filter<'_> {
    fn has(&self, key: &str) -> bool {
        hashes(key, self.hashes).map(|hash| hash % self.size).all(|bit| self.bits[bit / 8] >> (bit % 8) & 1 == 1)
    }
}

/// Parses filters that follow each other. Each has a header: the version -1 (4 bytes), the number of hashes (4),
/// the hash's type (1) and the number of bits (4).
fn filters(mut bytes: &[u8]) -> Option<Vec<Filter<'_>>> {
    let mut filters = Vec::new();
    while filters.is_empty() || !bytes.is_empty() {
        let (header, rest) = bytes.split_first_chunk::<13>()?;
        let number = |at: usize| u32::from_be_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
        let hashes = number(4);
        let size = number(9) as usize;

        let is_murmur_filter = number(0) == u32::MAX && header[8] == 1;
        if !is_murmur_filter || hashes > 64 || size == 0 || filters.len() >= 1024 {
            return None;
        }

        let (bits, rest) = rest.split_at_checked(size.div_ceil(8))?;
        filters.push(Filter { hashes, size, bits });
        bytes = rest;
    }
    Some(filters)
}
