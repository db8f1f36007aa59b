//! Requests to JavaScript as futures. `js/engine/protocol.ts` declares the same messages.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::calls::Part;
use crate::err;
use crate::error::{Code, Error, Result};

#[wasm_bindgen]
extern "C" {
    /// One call's side in JavaScript. No method throws or runs the user's code.
    pub type Session;

    /// Makes room for the body of the next request, which `append` fills.
    #[wasm_bindgen(method)]
    fn stage(this: &Session, length: usize);
    #[wasm_bindgen(method)]
    fn append(this: &Session, bytes: &[u8]);
    #[wasm_bindgen(method)]
    fn begin(this: &Session, id: u32, request: JsValue, shielded: bool);
    #[wasm_bindgen(method)]
    fn reply(this: &Session, id: u32) -> Option<String>;
    #[wasm_bindgen(method, js_name = copyBody)]
    fn copy_body(this: &Session, id: u32, target: &mut [u8]);
    /// Forgets a request, and cancels it if it is still running.
    #[wasm_bindgen(method)]
    fn release(this: &Session, id: u32);

    #[wasm_bindgen(method)]
    pub fn succeed(this: &Session, reply: JsValue);
    #[wasm_bindgen(method)]
    pub fn fail(this: &Session, failure: JsValue);
    #[wasm_bindgen(method)]
    pub fn report(this: &Session, metrics: JsValue);

    #[wasm_bindgen(method, getter)]
    pub fn aborted(this: &Session) -> bool;
    #[wasm_bindgen(method, getter, js_name = singleWriter)]
    pub fn single_writer(this: &Session) -> bool;
    #[wasm_bindgen(method, getter, js_name = hasCatalog)]
    pub fn has_catalog(this: &Session) -> bool;
    #[wasm_bindgen(method, getter)]
    pub fn requests(this: &Session) -> f64;
    #[wasm_bindgen(method, getter)]
    pub fn bytes(this: &Session) -> f64;

    #[wasm_bindgen(method, js_name = zoneOffset)]
    pub fn zone_offset(this: &Session, zone: &str, at_ms: f64) -> Option<f64>;
    #[wasm_bindgen(method, js_name = isTurnDue)]
    pub fn is_turn_due(this: &Session) -> bool;
    #[wasm_bindgen(method)]
    pub fn rewind(this: &Session) -> bool;

    /// `s3` or `azure` where the engine composes listings and uploads.
    #[wasm_bindgen(method)]
    pub fn dialect(this: &Session, path: &str) -> Option<String>;
    #[wasm_bindgen(method)]
    pub fn guarantee(this: &Session, path: &str) -> Option<u8>;
    #[wasm_bindgen(method, js_name = rememberGuarantee)]
    pub fn remember_guarantee(this: &Session, path: &str, guarantee: u8);
}

#[derive(Serialize)]
#[serde(tag = "op", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Request<'a> {
    Read {
        path: &'a str,
        limit: usize,
    },
    ReadRange {
        path: &'a str,
        start: u64,
        end: u64,
    },
    ReadTail {
        path: &'a str,
        suffix: u64,
    },
    List {
        path: &'a str,
        after: Option<&'a str>,
        recursive: bool,
        cursor: Option<&'a str>,
    },
    Write {
        path: &'a str,
        if_absent: bool,
        etag: Option<&'a str>,
        generation: Option<&'a str>,
    },
    Delete {
        path: &'a str,
    },
    /// The body is a JSON array of paths, and `path` is one of them.
    DeleteBatch {
        path: &'a str,
    },
    BeginUpload {
        path: &'a str,
    },
    WritePart {
        path: &'a str,
    },
    CompleteUpload {
        path: &'a str,
    },
    AbortUpload {
        path: &'a str,
    },
    /// A listing or a step of an upload, for the transport to address, sign and retry.
    Forward {
        path: &'a str,
        method: &'a str,
        query: &'a str,
        headers: Vec<(&'a str, &'a str)>,
    },
    Catalog {
        call: &'a str,
    },
    Sleep {
        ms: u64,
    },
    Turn,
    Receive,
    Send {
        part: Part,
    },
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    #[default]
    Done,
    Missing,
    Refused,
    /// The rest come with an error.
    Failed,
    /// A read that may mean a missing file, a listing that is not offered, or a write that may have landed.
    Doubtful,
}

/// One shape for every reply keeps the decoder small.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reply {
    pub outcome: Outcome,
    code: Option<Code>,
    message: String,
    /// See [`JsCause`].
    cause: Option<u32>,
    length: usize,
    #[serde(skip)]
    pub body: Bytes,
    pub status: u16,
    pub size: Option<u64>,
    pub etag: Option<String>,
    pub generation: Option<String>,
    pub modified: Option<i64>,
    pub maybe_ours: bool,
    pub is_arrow: bool,
    pub files: Vec<(String, u64, i64)>,
    pub folders: Vec<String>,
    pub cursor: Option<String>,
    /// The files of a batch that were not deleted.
    pub remaining: Vec<String>,
}

impl Reply {
    pub fn error(&self) -> Error {
        let error = Error::new(self.code.unwrap_or(Code::Network), self.message.as_str());
        match self.cause {
            Some(number) => error.caused_by(JsCause { number }),
            None => error,
        }
    }
}

/// Stands for an error that was thrown in JavaScript, which the session keeps under this number.
#[derive(Debug)]
pub struct JsCause {
    pub number: u32,
}

impl std::fmt::Display for JsCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an error in JavaScript")
    }
}

impl std::error::Error for JsCause {}

/// `None` becomes `null`. A map becomes a `Map`, since an object cannot take every text as a key.
pub fn to_js(value: &impl Serialize) -> Result<JsValue> {
    let serializer = serde_wasm_bindgen::Serializer::new().serialize_missing_as_null(true);
    value.serialize(&serializer).map_err(|_| err!(Corrupt, "the table holds a number too large for JavaScript"))
}

pub struct Bridge {
    pub session: Session,
    last_id: Cell<u32>,
    waiting: RefCell<HashMap<u32, Waker>>,
}

/// Cancels its request when the future is dropped.
struct Pending<'a>(&'a Bridge, u32);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.0.waiting.borrow_mut().remove(&self.1);
        self.0.session.release(self.1);
    }
}

impl Bridge {
    pub fn new(session: Session) -> Bridge {
        Bridge { session, last_id: Cell::new(0), waiting: RefCell::default() }
    }

    pub fn wake(&self, ready: &[u32]) {
        for id in ready {
            let waker = self.waiting.borrow_mut().remove(id);
            waker.into_iter().for_each(Waker::wake);
        }
    }

    /// JavaScript copies `body` at once, so the caller need not hold it while it waits.
    pub(super) fn ask<'a>(
        &'a self,
        request: Request<'_>,
        body: &[&[u8]],
        shielded: bool,
    ) -> impl Future<Output = Result<Reply>> + use<'a> {
        self.wait(self.begin(&request, body, shielded))
    }

    async fn wait(&self, pending: Result<Pending<'_>>) -> Result<Reply> {
        let pending = pending?;
        let text = poll_fn(|context| {
            // A scan polls every request that it has open, and asking JavaScript about each would add up.
            let is_unanswered = self.waiting.borrow().contains_key(&pending.1);
            if !is_unanswered && let Some(text) = self.session.reply(pending.1) {
                return Poll::Ready(text);
            }
            self.waiting.borrow_mut().insert(pending.1, context.waker().clone());
            Poll::Pending
        });
        self.read_reply(pending.1, &text.await)
    }

    fn begin(&self, request: &Request<'_>, body: &[&[u8]], shielded: bool) -> Result<Pending<'_>> {
        let request = to_js(request)?;
        if !body.is_empty() {
            self.session.stage(body.iter().map(|part| part.len()).sum());
            body.iter().for_each(|part| self.session.append(part));
        }
        let id = self.last_id.get().wrapping_add(1);
        self.last_id.set(id);
        self.session.begin(id, request, shielded);
        Ok(Pending(self, id))
    }

    fn read_reply(&self, id: u32, text: &str) -> Result<Reply> {
        let mut reply: Reply = serde_json::from_slice(text.as_bytes())?;
        if reply.outcome == Outcome::Failed {
            return Err(reply.error());
        }
        if reply.length > 0 {
            let mut body = Vec::new();
            let length = reply.length;
            body.try_reserve_exact(length)
                .map_err(|_| err!(Limit, "no memory is left for a reply of {length} bytes"))?;
            crate::codec::compression::extend_zeros(&mut body, length);
            self.session.copy_body(id, &mut body);
            reply.body = body.into();
        }
        Ok(reply)
    }
}
