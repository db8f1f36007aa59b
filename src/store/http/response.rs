//! A store's answer, and what its headers and XML say.

use std::rc::Rc;

use super::request::XML_BYTES;
use super::transport::Received;
use crate::err;
use crate::error::{Error, Result};
use crate::io::Tag;

/// Enough for any error document.
const TEXT_BYTES: u64 = 16 << 10;

/// A reply, with its error document at hand.
pub struct Response {
    pub status: u16,
    pub received: Rc<dyn Received>,
    /// The body of a failure. For a success it is empty until [`Response::read_text`].
    pub text: String,
    /// The service's name for the failure, if it is harmless to quote. Else empty.
    pub code: String,
}

/// What `Content-Range` says, if CORS shows it.
#[derive(Default)]
pub struct ContentRange {
    pub start: Option<u64>,
    pub size: Option<u64>,
}

impl Response {
    pub fn new(received: Rc<dyn Received>) -> Response {
        let mut response = Response { status: received.status(), received, text: String::new(), code: String::new() };
        if !response.is_ok() {
            response.read_text();
        }
        response
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Empty for a header that is absent, or hidden by CORS.
    pub fn header(&self, name: &str) -> String {
        self.received.header(name).unwrap_or_default()
    }

    /// Zero for a header that holds no whole number.
    pub fn number(&self, name: &str) -> u64 {
        self.header(name).parse().unwrap_or(0)
    }

    /// Reads `bytes START-END/SIZE`, in which either side of the slash may be `*`.
    pub fn content_range(&self) -> ContentRange {
        let header = self.header("content-range");
        let Some((range, size)) = header.strip_prefix("bytes ").and_then(|rest| rest.split_once('/')) else {
            return ContentRange::default();
        };
        // JavaScript counts no further.
        let number = |digits: &str| digits.parse().ok().filter(|_| digits.len() <= 15);
        ContentRange { start: range.split_once('-').and_then(|(start, _)| number(start)), size: number(size) }
    }

    /// All that was kept of the body.
    pub fn body(&self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        self.received.copy(0..self.received.length(), &mut body)?;
        Ok(body)
    }

    /// The body of a listing or of a step of an upload.
    pub fn xml(&self, path: &str) -> Result<Vec<u8>> {
        if !self.received.is_complete() {
            return Err(too_large(&format!("The store's reply about {path}"), XML_BYTES));
        }
        self.body()
    }

    /// Reads the start of a failure, or the end of a success, which is where that turns into an error.
    pub fn read_text(&mut self) {
        let start = if self.is_ok() { self.received.length().saturating_sub(TEXT_BYTES) } else { 0 };
        // With the room made here, the copy cannot fail.
        let mut bytes = Vec::with_capacity(TEXT_BYTES as usize);
        drop(self.received.copy(start..start + TEXT_BYTES, &mut bytes));
        self.text = String::from_utf8_lossy(&bytes).into_owned();

        let code = element(&self.text, "Code").map_or_else(|| self.header("x-ms-error-code"), str::to_owned);
        let is_name = code.bytes().next().is_some_and(|first| first.is_ascii_alphabetic())
            && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.');
        if is_name && code.len() <= 61 {
            self.code = code;
        }
    }

    /// Whether the code is one of these, which spaces separate.
    pub fn code_is(&self, codes: &str) -> bool {
        codes.split(' ').any(|code| code == self.code)
    }

    /// Whether the text has these words, given in lower case.
    pub fn mentions(&self, words: &str) -> bool {
        self.text.to_ascii_lowercase().contains(words)
    }

    pub fn tag(&self) -> Option<Tag> {
        // Compression weakens an ETag, and a weak one never matches.
        let etag = self.received.header("etag").map(|etag| etag.strip_prefix("W/").unwrap_or(&etag).to_owned());
        Tag::new(etag, self.received.header("x-goog-generation"))
    }

    /// No file of a table starts like markup.
    pub fn is_web_page(&self) -> bool {
        const BYTE_ORDER_MARK: &str = "\u{ef}\u{bb}\u{bf}";
        let head = self.received.head().to_ascii_lowercase();
        let Some(tag) = head.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&head).trim_start().strip_prefix('<') else {
            return false;
        };
        tag.starts_with("!doctype html")
            || tag.starts_with("html")
            || self.header("content-type").to_ascii_lowercase().starts_with("text/html")
    }
}

/// For a body that was not received to its end.
pub fn too_large(what: &str, limit: u64) -> Error {
    err!(Limit, "{what} is larger than the limit of {} MB for such a file", limit >> 20)
}

/// The text of the first element of this name that holds only text.
pub fn element<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let mut tags = xml.split('<').skip(1).peekable();
    while let Some(tag) = tags.next() {
        if let Some(text) = after_name(tag, name)
            && tags.peek().and_then(|next| after_name(next.strip_prefix('/')?, name)).is_some()
        {
            return Some(text);
        }
    }
    None
}

fn after_name<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    tag.strip_prefix(name)?.strip_prefix('>')
}

/// The name that a tag starts with, without its namespace.
pub fn local_name(tag: &str) -> &str {
    let end = tag.bytes().position(|byte| byte.is_ascii_whitespace() || b"/>".contains(&byte)).unwrap_or(tag.len());
    let name = &tag[..end];
    name.split_once(':').map_or(name, |(_, local)| local)
}

/// Whether an element ends in `xml` whose name starts with one of these.
pub fn closes_element(xml: &str, names: &[&str]) -> bool {
    xml.split('<').skip(1).any(|tag| {
        let Some((inside, _)) = tag.split_once('>') else { return false };
        let closed = inside.strip_prefix('/').or_else(|| inside.strip_suffix('/'));
        closed.is_some_and(|closed| names.iter().any(|name| local_name(closed).starts_with(name)))
    })
}
