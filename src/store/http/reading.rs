//! Reads from hosts that may ignore `Range`, hide headers, or answer a missing file with a web page.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

use super::HttpStore;
use super::request::{Action, Operation};
use super::response::{Response, too_large};
use super::transport::{Keep, Received, Service};
use crate::error::{Error, Result};
use crate::io::{Fetched, Object, Span};
use crate::{err, limits};

/// Reading on costs less than asking again when a file is at most this much longer than the tail wanted.
const TAIL_SLACK: u64 = 256 << 10;
/// More than the largest file that Cloudflare Pages, which ignores ranges, will host.
const WHOLE_FILE_BYTES: u64 = 26 << 20;
/// Where Cloudflare, Fastly and CloudFront, Vercel, and nginx say that a reply came from their cache.
const CACHE_HEADERS: [&str; 4] = ["cf-cache-status", "x-cache", "x-vercel-cache", "x-cache-status"];

/// Whole files that a host sent in answer to a range, so that one call need not fetch them again for each range.
#[derive(Default)]
pub struct WholeFiles {
    /// Oldest first.
    files: RefCell<Vec<WholeFile>>,
}

struct WholeFile {
    path: String,
    received: Rc<dyn Received>,
    size: u64,
}

impl WholeFiles {
    fn get(&self, path: &str) -> Option<Rc<dyn Received>> {
        self.files.borrow().iter().find(|file| file.path == path).map(|file| file.received.clone())
    }

    fn keep(&self, path: &str, received: Rc<dyn Received>) {
        let mut files = self.files.borrow_mut();
        files.retain(|file| file.path != path);
        files.push(WholeFile { path: path.to_owned(), size: received.length(), received });
        while files.iter().map(|file| file.size).sum::<u64>() > WHOLE_FILE_BYTES {
            files.remove(0);
        }
    }
}

/// The answer to one GET.
enum Got {
    /// A success, or a 416.
    Content(Response),
    /// What else the read comes to.
    Instead(Fetched),
}

impl HttpStore {
    pub async fn read(&self, path: &str, span: Span) -> Result<Fetched> {
        match (&span, self.whole_files.get(path)) {
            (Span::Whole, _) => self.read_whole(path, limits::METADATA_BYTES as u64).await,
            (_, Some(file)) => part_of(&*file, &span),
            (Span::Range(range), None) => self.read_range(path, range.clone()).await,
            (Span::Tail(suffix), None) => self.read_tail(path, *suffix).await,
        }
    }

    pub async fn read_whole(&self, path: &str, limit: u64) -> Result<Fetched> {
        let response = match self.get(path, Keep::Whole { limit }).await? {
            Got::Content(response) => response,
            Got::Instead(fetched) => return Ok(fetched),
        };
        if response.is_web_page() {
            return Ok(web_page(path));
        }
        if !response.received.is_complete() {
            return Err(too_large(path, limit));
        }
        if matches!(response.status, 206 | 416) {
            return Err(wrong_bytes(path));
        }
        let modified_ms = response.received.date("last-modified");
        let object = Object { bytes: response.body()?.into(), tag: response.tag(), modified_ms };
        Ok(Fetched::Found { object, size: Some(response.received.length()) })
    }

    async fn read_range(&self, path: &str, range: Range<u64>) -> Result<Fetched> {
        let mut bytes = Vec::new();
        // A host may send less than it was asked for.
        loop {
            let start = range.start + bytes.len() as u64;
            let response = match self.get(path, Keep::Range { first: range.start, start, end: range.end }).await? {
                Got::Content(response) => response,
                Got::Instead(fetched) => return Ok(fetched),
            };
            match response.status {
                206 => {}
                416 => return Ok(found(bytes, None)),
                _ => return self.take_from_whole(path, &response, &Span::Range(range)),
            }
            if start == 0 && response.is_web_page() {
                return Ok(web_page(path));
            }

            let sent = response.content_range();
            if sent.start.is_some_and(|first| first != start) || !response.received.is_complete() {
                return Err(wrong_bytes(path));
            }
            let length = response.received.length();
            response.received.copy(0..length, &mut bytes)?;
            if start + length >= range.end.min(sent.size.unwrap_or(u64::MAX)) {
                return Ok(found(bytes, sent.size));
            }
            if length == 0 {
                return Err(wrong_bytes(path));
            }
        }
    }

    async fn read_tail(&self, path: &str, suffix: u64) -> Result<Fetched> {
        let endpoint = self.transport.endpoint();
        // Azure answers a suffix range with the whole file.
        if endpoint.service != Service::Azure && !endpoint.suffix_needs_preflight {
            let response = match self.get(path, Keep::Tail { suffix }).await? {
                Got::Content(response) => response,
                Got::Instead(fetched) => return Ok(fetched),
            };
            if response.status == 200 {
                return self.take_from_whole(path, &response, &Span::Tail(suffix));
            }
            let sent = response.content_range();
            if sent.start == Some(0) && response.is_web_page() {
                return Ok(web_page(path));
            }
            if let (206, Some(start), Some(size)) = (response.status, sent.start, sent.size)
                && start == size.saturating_sub(suffix)
                && response.received.length() == size - start
            {
                return Ok(found(response.body()?, Some(size)));
            }
        }
        self.read_tail_by_size(path, suffix).await
    }

    /// Asks for everything, to learn the size, and then for the tail if the file is long.
    async fn read_tail_by_size(&self, path: &str, suffix: u64) -> Result<Fetched> {
        let response = match self.get(path, Keep::TailOfAll { suffix, largest: suffix + TAIL_SLACK }).await? {
            Got::Content(response) => response,
            Got::Instead(fetched) => return Ok(fetched),
        };
        if response.status == 416 {
            return Ok(found(Vec::new(), Some(0)));
        }
        // `Content-Length` is the one header with the size that CORS never hides.
        let size = response.content_range().size.unwrap_or_else(|| response.number("content-length"));
        if response.status != 206 || (response.received.is_complete() && response.received.length() >= size) {
            return self.take_from_whole(path, &response, &Span::Tail(suffix));
        }

        match self.read_range(path, size.saturating_sub(suffix)..size).await? {
            Fetched::Found { object, .. } if object.bytes.len() as u64 == size.min(suffix) => {
                Ok(Fetched::Found { object, size: Some(size) })
            }
            Fetched::Found { .. } => Err(wrong_bytes(path)),
            other => Ok(other),
        }
    }

    /// A reply of 200 to a range starts at the first byte of the file.
    fn take_from_whole(&self, path: &str, response: &Response, span: &Span) -> Result<Fetched> {
        if response.is_web_page() {
            return Ok(web_page(path));
        }
        if response.received.is_whole() {
            self.whole_files.keep(path, response.received.clone());
        }
        part_of(&*response.received, span)
    }

    async fn get(&self, path: &str, keep: Keep) -> Result<Got> {
        let mut operation = Operation::new(Action::Read, "GET", path);
        operation.keep = keep;
        match keep {
            Keep::Whole { .. } => {}
            Keep::Range { start, end, .. } => {
                operation.headers.set("range", &format!("bytes={start}-{}", end.saturating_sub(1)));
            }
            Keep::Tail { suffix } => operation.headers.set("range", &format!("bytes=-{suffix}")),
            Keep::TailOfAll { .. } => operation.headers.set("range", "bytes=0-"),
        }

        let mut response = self.send(&operation).await?;
        // A "not found" from a CDN's cache may hide a new commit, so ask under a URL that no cache has.
        if is_cached_miss(&response) {
            operation.query = format!("lakelet-fresh={}", self.transport.random());
            let fresh = self.send(&operation).await?;
            // A signed URL may not survive the added parameter.
            if fresh.is_ok() {
                response = fresh;
            }
        }

        if response.is_ok() || response.status == 416 {
            return Ok(Got::Content(response));
        }
        if matches!(response.status, 404 | 410) && !response.lacks_bucket() {
            return Ok(Got::Instead(Fetched::Missing));
        }
        let error = self.refusal(&response, operation.subject);
        if response.is_bare_denial() { Ok(Got::Instead(Fetched::Doubtful(error))) } else { Err(error) }
    }
}

/// A reply that may mean a missing file, and that a cache gave without asking the host (RFC 9111, section 5.1).
fn is_cached_miss(response: &Response) -> bool {
    let says_cached = |name: &&str| {
        let status = response.header(name).to_ascii_lowercase();
        status.contains("hit") || status.contains("stale")
    };
    matches!(response.status, 403 | 404 | 410) && (response.number("age") > 0 || CACHE_HEADERS.iter().any(says_cached))
}

/// From a body that starts at the first byte of the file.
fn part_of(file: &dyn Received, span: &Span) -> Result<Fetched> {
    let length = file.length();
    let range = match span {
        Span::Whole => 0..length,
        Span::Range(range) => range.clone(),
        Span::Tail(suffix) => length.saturating_sub(*suffix)..length,
    };
    let mut bytes = Vec::new();
    file.copy(range, &mut bytes)?;
    Ok(found(bytes, file.is_complete().then_some(length)))
}

fn found(bytes: Vec<u8>, size: Option<u64>) -> Fetched {
    Fetched::Found { object: Object { bytes: bytes.into(), tag: None, modified_ms: None }, size }
}

fn web_page(path: &str) -> Fetched {
    Fetched::Doubtful(err!(NotFound, "{path} does not exist: the host answers with an HTML page in its place"))
}

fn wrong_bytes(path: &str) -> Error {
    err!(Network, "The host sent other bytes of {path} than the range that was asked for")
}
