//! Reads through the caller's `storage.cache`, which `js/storage/range-cache.ts` keeps.

use super::bridge::{Outcome, Request, Wanted};
use super::host::JsHost;
use crate::error::Result;
use crate::io::{Fetched, Object, Span};

impl JsHost {
    /// Reads from the cache if it has the bytes, and else from the store. A whole file may have `limit` bytes.
    pub(super) async fn read_cached(&self, path: &str, span: Span, limit: usize) -> Result<Fetched> {
        let file = &self.session().resolve(path);
        if !self.session().caches(file) {
            let fetched = self.read_stored(file, span, limit).await?;
            if let Fetched::Found { object, size } = &fetched
                && file.ends_with(".json")
            {
                let etag = object.tag.as_ref().and_then(|tag| tag.etag.as_deref()).unwrap_or_default();
                let stamp = format!("{etag} {} {}", object.modified_ms.unwrap_or(0), size.unwrap_or(0));
                self.session().note_commit(file, &stamp);
            }
            return Ok(fetched);
        }

        let wanted = match &span {
            Span::Whole => Wanted::Whole { limit },
            Span::Range(range) => Wanted::Range { start: range.start, end: range.end },
            Span::Tail(suffix) => Wanted::Tail { suffix: *suffix },
        };
        let reply = self.ask(Request::FindCached { file, span: wanted }, &[]).await?;
        if reply.outcome == Outcome::Done {
            let object = Object { bytes: reply.body, tag: None, modified_ms: reply.modified };
            return Ok(Fetched::Found { object, size: reply.size });
        }

        let fetched = self.read_stored(file, span.clone(), limit).await?;
        if let Fetched::Found { object, size } = &fetched
            && let Some(start) = start_of(&span, object.bytes.len() as u64, *size)
        {
            let request = Request::Cache { file, start, size: *size, modified: object.modified_ms };
            // The read waits for this, since a Worker would cancel it once the call has returned.
            self.ask(request, &[&object.bytes]).await?;
        }
        Ok(fetched)
    }
}

/// Where the bytes of a read lie in their file. `None` if they are not all that was asked for.
fn start_of(span: &Span, length: u64, size: Option<u64>) -> Option<u64> {
    match span {
        _ if length == 0 => None,
        Span::Whole => Some(0),
        Span::Range(range) => (length == range.end - range.start).then_some(range.start),
        Span::Tail(_) => size?.checked_sub(length),
    }
}
