//! Takes each path to its store, as `js/storage/router.ts` decides: the HTTP store, or one that lives in JavaScript.

#[cfg(feature = "write")]
use std::rc::Rc;

use async_trait::async_trait;
#[cfg(feature = "write")]
use bytes::Bytes;

use super::bridge::{Outcome, Request};
use super::host::JsHost;
use crate::error::Result;
#[cfg(feature = "write")]
use crate::io::{Condition, Guarantee, Multipart, Written};
use crate::io::{Entry, Fetched, Object, Page, PageRequest, Span, Store, Tag};
use crate::limits;

impl JsHost {
    /// Reads from the store that holds `path`, which is resolved already. A whole file may have `limit` bytes.
    pub(super) async fn read_stored(&self, path: &str, span: Span, limit: usize) -> Result<Fetched> {
        if let Some(remote) = self.session().remote(path, false) {
            let store = self.http_store(remote);
            return match span {
                Span::Whole => store.read_whole(path, limit as u64).await,
                part => store.read(path, part).await,
            };
        }
        let request = match span {
            Span::Whole => Request::Read { path, limit },
            Span::Range(range) => Request::ReadRange { path, start: range.start, end: range.end },
            Span::Tail(suffix) => Request::ReadTail { path, suffix },
        };
        let reply = self.ask(request, &[]).await?;
        Ok(match reply.outcome {
            Outcome::Done => {
                let tag = Tag::new(reply.etag, None);
                let object = Object { bytes: reply.body, tag, modified_ms: reply.modified };
                Fetched::Found { object, size: reply.size }
            }
            Outcome::Missing => Fetched::Missing,
            _ => Fetched::Doubtful(reply.error()),
        })
    }
}

#[async_trait(?Send)]
impl Store for JsHost {
    async fn read(&self, path: &str, span: Span) -> Result<Fetched> {
        self.read_cached(path, span, limits::METADATA_BYTES).await
    }

    async fn read_up_to(&self, path: &str, limit: usize) -> Result<Fetched> {
        self.read_cached(path, Span::Whole, limit).await
    }

    async fn list(&self, request: PageRequest<'_>) -> Result<Page> {
        if let Some(remote) = self.session().remote(request.folder, false) {
            return self.http_store(remote).list(request).await;
        }
        let PageRequest { folder, after, recursive, token } = request;
        let reply = self.ask(Request::List { path: folder, after, recursive, cursor: token.as_deref() }, &[]).await?;
        if reply.outcome != Outcome::Done {
            return Ok(Page::Unavailable(reply.error()));
        }
        let files = reply.files.into_iter().map(|(path, size, modified_ms)| Entry { path, size, modified_ms });
        Ok(Page::Listed { files: files.collect(), folders: reply.folders, next: reply.cursor })
    }

    #[cfg(feature = "write")]
    async fn write(&self, path: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written> {
        if let Some(remote) = self.session().remote(path, true) {
            return self.http_store(remote).write(path, bytes, condition).await;
        }
        let etag = match &condition {
            Some(Condition::Unchanged(tag)) => tag.etag.as_deref(),
            _ => None,
        };
        let if_absent = matches!(condition, Some(Condition::Absent));
        let reply = self.ask(Request::Write { path, if_absent, etag }, &[&bytes]);
        drop(bytes);
        let reply = reply.await?;
        Ok(match reply.outcome {
            Outcome::Done => Written::Done(Tag::new(reply.etag, None)),
            Outcome::Refused => Written::Refused { maybe_ours: reply.maybe_ours },
            _ => Written::Unknown(reply.error()),
        })
    }

    #[cfg(feature = "write")]
    async fn begin_multipart(&self, path: &str) -> Result<Rc<dyn Multipart>> {
        if let Some(remote) = self.session().remote(path, true) {
            return self.http_store(remote).begin_multipart(path).await;
        }
        self.ask(Request::BeginUpload { path }, &[]).await?;
        Ok(Rc::new(HostedUpload { host: self.clone(), path: path.to_owned() }))
    }

    #[cfg(feature = "write")]
    async fn delete(&self, path: &str) -> Result<()> {
        if let Some(remote) = self.session().remote(path, true) {
            return self.http_store(remote).delete(path).await;
        }
        self.ask(Request::Delete { path }, &[]).await.map(drop)
    }

    #[cfg(feature = "write")]
    async fn delete_batch(&self, paths: Vec<String>) -> Result<Vec<String>> {
        let mut hosted = Vec::new();
        let mut buckets: Vec<BucketFiles> = Vec::new();
        for path in paths {
            let Some(remote) = self.session().remote(&path, true) else {
                hosted.push(path);
                continue;
            };
            match buckets.iter_mut().find(|bucket| bucket.remote == remote) {
                Some(bucket) => bucket.paths.push(path),
                None => buckets.push(BucketFiles { remote, paths: vec![path] }),
            }
        }

        // These go first, so that a path that is out of reach is refused before anything is deleted.
        let mut remaining = Vec::new();
        if let Some(path) = hosted.first() {
            let body = serde_json::Value::from(hosted.as_slice()).to_string();
            remaining = self.ask(Request::DeleteBatch { path }, &[body.as_bytes()]).await?.remaining;
        }
        for BucketFiles { remote, paths } in buckets {
            remaining.extend(self.http_store(remote).delete_batch(paths).await?);
        }
        Ok(remaining)
    }

    #[cfg(feature = "write")]
    fn guarantee(&self, path: &str) -> Option<Guarantee> {
        let levels = [Guarantee::Nothing, Guarantee::Create, Guarantee::CreateAndSwap];
        levels.get(usize::from(self.session().guarantee(path)?)).copied()
    }

    #[cfg(feature = "write")]
    fn remember_guarantee(&self, path: &str, guarantee: Guarantee) {
        self.session().remember_guarantee(path, guarantee as u8);
    }
}

/// The files of a batch that lie in one bucket.
#[cfg(feature = "write")]
struct BucketFiles {
    remote: super::fetch::Remote,
    paths: Vec<String>,
}

/// An upload to a store that lives in JavaScript.
#[cfg(feature = "write")]
struct HostedUpload {
    host: JsHost,
    path: String,
}

#[cfg(feature = "write")]
#[async_trait(?Send)]
impl Multipart for HostedUpload {
    async fn put_part(&self, _: usize, pieces: Vec<Bytes>) -> Result<()> {
        let request = Request::WritePart { path: &self.path };
        let reply = self.host.ask(request, &pieces.iter().map(Bytes::as_ref).collect::<Vec<_>>());
        drop(pieces);
        reply.await.map(drop)
    }

    async fn complete(&self) -> Result<()> {
        self.host.ask(Request::CompleteUpload { path: &self.path }, &[]).await.map(drop)
    }

    async fn abort(&self) {
        drop(self.host.with_shield().ask(Request::AbortUpload { path: &self.path }, &[]).await);
    }
}
