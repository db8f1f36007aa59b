//! Every store, as `js/storage` routes to it.

use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;

use super::bridge::{Outcome, Request};
use super::cloud::{Cloud, Dialect};
use super::host::JsHost;
use super::listing;
use crate::error::Result;
use crate::io::{
    Condition, Entry, Fetched, Guarantee, Multipart, Object, Page, PageRequest, Span, Store, Tag, Written,
};
use crate::limits;

#[async_trait(?Send)]
impl Store for JsHost {
    async fn read(&self, path: &str, span: Span) -> Result<Fetched> {
        let request = match span {
            Span::Whole => Request::Read { path, limit: limits::METADATA_BYTES },
            Span::Range(range) => Request::ReadRange { path, start: range.start, end: range.end },
            Span::Tail(suffix) => Request::ReadTail { path, suffix },
        };
        let reply = self.ask(request, &[]).await?;
        Ok(match reply.outcome {
            Outcome::Done => {
                let tag = Tag::new(reply.etag, reply.generation);
                let object = Object { bytes: reply.body, tag, modified_ms: reply.modified };
                Fetched::Found { object, size: reply.size }
            }
            Outcome::Missing => Fetched::Missing,
            _ => Fetched::Doubtful(reply.error()),
        })
    }

    async fn list(&self, request: PageRequest<'_>) -> Result<Page> {
        if let Some(dialect) = Dialect::of(self, request.folder) {
            return listing::list(self, dialect, request).await;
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
        let (etag, generation) = match &condition {
            Some(Condition::Unchanged(tag)) => (tag.etag.as_deref(), tag.generation.as_deref()),
            _ => (None, None),
        };
        let if_absent = matches!(condition, Some(Condition::Absent));
        let reply = self.ask(Request::Write { path, if_absent, etag, generation }, &[&bytes]);
        drop(bytes);
        let reply = reply.await?;
        Ok(match reply.outcome {
            Outcome::Done => Written::Done(Tag::new(reply.etag, reply.generation)),
            Outcome::Refused => Written::Refused { maybe_ours: reply.maybe_ours },
            _ => Written::Unknown(reply.error()),
        })
    }

    #[cfg(feature = "write")]
    async fn begin_multipart(&self, path: &str) -> Result<Rc<dyn Multipart>> {
        if let Some(cloud) = Cloud::holding(self, path)? {
            return Ok(Rc::new(cloud.begin_multipart().await?));
        }
        self.ask(Request::BeginUpload { path }, &[]).await?;
        Ok(Rc::new(HostedUpload { host: self.clone(), path: path.to_owned() }))
    }

    #[cfg(feature = "write")]
    async fn delete(&self, path: &str) -> Result<()> {
        self.ask(Request::Delete { path }, &[]).await.map(drop)
    }

    #[cfg(feature = "write")]
    async fn delete_batch(&self, paths: Vec<String>) -> Result<Vec<String>> {
        let Some(path) = paths.first() else { return Ok(paths) };
        let body = serde_json::Value::from(paths.as_slice()).to_string();
        Ok(self.ask(Request::DeleteBatch { path }, &[body.as_bytes()]).await?.remaining)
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

/// An upload to a store that lives in JavaScript.
struct HostedUpload {
    host: JsHost,
    path: String,
}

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
