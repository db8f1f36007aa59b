//! Goes on with a read whose body broke off, by asking for the rest.
//!
//! Pieces are joined only if each carries the same strong ETag (RFC 9110, section 15.3.7.3). That is checked on the
//! reply, since `If-Range` or `If-Match` would cost a browser a CORS preflight.

use std::ops::Range;
use std::rc::Rc;

use super::request::{Action, Operation};
use super::response::Response;
use super::transport::{Keep, Received};
use crate::error::Result;

/// What the tries of one read have received so far.
#[derive(Default)]
pub struct Resumption {
    partial: Option<Partial>,
    /// The most bytes that were ever at hand.
    furthest: u64,
    /// The host has ignored a request for the rest.
    is_futile: bool,
}

/// What became of a reply.
pub enum Resumed {
    /// The reply to judge: the one given, or the first with all of its body.
    Reply(Response),
    /// Another try is needed.
    Unfinished,
}

impl Resumption {
    /// The request for what is missing, if a part is at hand.
    pub fn rest_of<'a>(&self, operation: &Operation<'a>) -> Option<Operation<'a>> {
        let Range { start, end } = self.partial.as_ref()?.missing();
        let mut rest = Operation::new(Action::Read, operation.method, operation.subject.path);
        rest.query = operation.query.clone();
        rest.headers.set("range", &format!("bytes={start}-{}", end - 1));
        rest.keep = Keep::Range { first: start, start, end };
        Some(rest)
    }

    /// Keeps what a broken reply brought, if the rest of it can be asked for.
    pub fn keep(&mut self, operation: &Operation<'_>, broken: &Response) {
        if operation.action != Action::Read || self.is_futile || !broken.is_ok() {
            return;
        }
        self.partial = match self.partial.take() {
            Some(partial) => self.extend(partial, broken),
            None => Partial::start(operation.keep, broken),
        };
        // The break came after the last byte, so there is no rest to ask for.
        self.partial.take_if(|partial| partial.missing().is_empty());
    }

    /// Takes a reply that did not break.
    pub fn finish(&mut self, response: Response) -> Resumed {
        // A failure is judged as ever, and what is at hand stays for the try that may follow it.
        let is_content = response.is_ok() || response.status == 416;
        let Some(partial) = self.partial.take_if(|_| is_content) else { return Resumed::Reply(response) };
        match self.extend(partial, &response) {
            Some(whole) if whole.missing().is_empty() => Resumed::Reply(Response::new(Rc::new(whole))),
            unfinished => {
                self.partial = unfinished;
                Resumed::Unfinished
            }
        }
    }

    /// Whether more is at hand than when this was last asked, or at any time before.
    pub fn has_advanced(&mut self) -> bool {
        let at_hand = self.partial.as_ref().map_or(0, Partial::length);
        let has_advanced = at_hand > self.furthest;
        self.furthest = self.furthest.max(at_hand);
        has_advanced
    }

    /// Gives nothing if the reply is not the rest of the same file, so that the read starts again.
    fn extend(&mut self, mut partial: Partial, rest: &Response) -> Option<Partial> {
        if strong_etag(rest).as_ref() != Some(&partial.etag) {
            return None;
        }
        let missing = partial.missing();
        let sent = rest.content_range();
        let end = sent.size.map_or(missing.end, |size| size.min(missing.end));
        let fits = rest.status == 206
            && sent.start.is_none_or(|start| start == missing.start)
            // A 200 may have been compressed on the way, so only the file's size says where it ends.
            && (partial.status() == 206 || sent.size.is_some_and(|size| size <= missing.end))
            && missing.start + rest.received.length() <= end;
        if !fits {
            self.is_futile = true;
            return None;
        }

        partial.range.end = end;
        if rest.received.length() > 0 {
            partial.length += rest.received.length();
            partial.later.push(rest.received.clone());
        }
        Some(partial)
    }
}

/// A reply whose body has come in pieces.
struct Partial {
    /// It has the status and the headers.
    first: Rc<dyn Received>,
    later: Vec<Rc<dyn Received>>,
    length: u64,
    etag: String,
    /// The bytes of the file that the whole body holds. For a 200, it ends at the limit until the size is known.
    range: Range<u64>,
}

impl Partial {
    fn start(keep: Keep, broken: &Response) -> Option<Partial> {
        let sent = broken.content_range();
        let range = match (broken.status, keep) {
            (200, Keep::Whole { limit }) => 0..limit,
            (206, Keep::Range { start, end, .. }) if sent.start.is_none_or(|first| first == start) => {
                let announced = Some(broken.number("content-length")).filter(|length| *length > 0);
                start..announced.map_or(end, |length| end.min(start.saturating_add(length)))
            }
            (206, Keep::Tail { suffix }) => sent.start.filter(|start| sent.size <= Some(start + suffix))?..sent.size?,
            _ => return None,
        };
        let length = broken.received.length();
        let partial =
            Partial { first: broken.received.clone(), later: Vec::new(), length, etag: strong_etag(broken)?, range };
        (length > 0).then_some(partial)
    }

    fn missing(&self) -> Range<u64> {
        self.range.start + self.length..self.range.end
    }
}

impl Received for Partial {
    fn status(&self) -> u16 {
        self.first.status()
    }

    fn header(&self, name: &str) -> Option<String> {
        self.first.header(name)
    }

    fn date(&self, name: &str) -> Option<i64> {
        self.first.date(name)
    }

    fn lost_secrets(&self) -> bool {
        self.first.lost_secrets()
    }

    fn length(&self) -> u64 {
        self.length
    }

    fn is_complete(&self) -> bool {
        self.missing().is_empty()
    }

    fn is_whole(&self) -> bool {
        self.is_complete()
    }

    fn head(&self) -> String {
        self.first.head()
    }

    fn copy(&self, range: Range<u64>, target: &mut Vec<u8>) -> Result<()> {
        // Room is made once. If there is none, the copy of a piece says so.
        drop(target.try_reserve_exact(range.end.min(self.length).saturating_sub(range.start) as usize));

        let mut offset = 0;
        for piece in std::iter::once(&self.first).chain(&self.later) {
            piece.copy(range.start.saturating_sub(offset)..range.end.saturating_sub(offset), target)?;
            offset += piece.length();
        }
        Ok(())
    }
}

/// Only a strong ETag promises the same bytes, and offsets in an encoded body are not those of what was received.
fn strong_etag(response: &Response) -> Option<String> {
    let is_encoded = !matches!(response.header("content-encoding").as_str(), "" | "identity");
    response.received.header("etag").filter(|etag| !is_encoded && !etag.is_empty() && !etag.starts_with("W/"))
}
