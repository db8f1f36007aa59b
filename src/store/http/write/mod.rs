//! Writes and deletes. Commit safety rests on [`HttpStore::write`] never saying "not written" of a write that was.

mod bulk_delete;
mod upload;

use bytes::Bytes;

use super::request::{Action, Addressed, Operation};
use super::response::Response;
use super::sending::Tries;
use super::transport::{Endpoint, Held, Service};
use super::{HttpStore, s3};
use crate::error::Result;
use crate::io::{Condition, Written};
use crate::{bail, err};

impl HttpStore {
    /// An error means that nothing was written.
    pub async fn write(&self, path: &str, bytes: Bytes, condition: Option<Condition>) -> Result<Written> {
        let body = self.transport.stage(&[&bytes]);
        drop(bytes);
        self.write_staged(path, body, condition).await
    }

    async fn write_staged(&self, path: &str, body: Held, condition: Option<Condition>) -> Result<Written> {
        let service = self.transport.endpoint().service;
        let mut operation = Operation::new(Action::Write, "PUT", path);
        operation.body = Some(body);
        if let Some(condition) = &condition {
            add_condition(&mut operation, service, condition)?;
        }
        if service == Service::Azure {
            operation.headers.set("x-ms-blob-type", "BlockBlob");
        }

        let mut tries = Tries::default();
        let response = self.send_with(&operation, &mut tries).await;
        match response.and_then(|response| self.judge_write(&response, &operation, condition.as_ref())) {
            Err(error) if tries.may_have_landed => Ok(Written::Unknown(error)),
            written => written,
        }
    }

    fn judge_write(
        &self,
        response: &Response,
        operation: &Operation<'_>,
        condition: Option<&Condition>,
    ) -> Result<Written> {
        if response.status == 200 && response.is_web_page() {
            let path = operation.subject.path;
            bail!(Unsupported, "Cannot write {path}: the host answers with an HTML page, as static hosts do");
        }
        if response.is_ok() {
            return Ok(Written::Done(response.tag()));
        }

        // Azure and OneLake answer 409 where the file exists, and some of S3's kin 304.
        let is_unmet = matches!(response.status, 304 | 412) || response.code_is("BlobAlreadyExists PathAlreadyExists");
        let is_gone =
            response.status == 404 && matches!(condition, Some(Condition::Unchanged(_))) && !response.lacks_bucket();
        if condition.is_some() && (is_unmet || is_gone) {
            // Browsers and proxies repeat a request on a broken connection without telling, so any refusal may be ours.
            return Ok(Written::Refused { maybe_ours: true });
        }
        Err(self.refusal(response, operation.subject))
    }

    /// A file that is not there counts as deleted.
    pub async fn delete(&self, path: &str) -> Result<()> {
        let operation = Operation::new(Action::Delete, "DELETE", path);
        let response = self.send(&operation).await?;
        if response.is_ok() || (response.status == 404 && !response.lacks_bucket()) {
            return Ok(());
        }
        Err(self.refusal(&response, operation.subject))
    }

    /// Adds `Content-MD5` where the store wants it. DeleteObjects always does.
    pub(super) fn with_checksum(
        &self,
        mut plain: Addressed,
        operation: &Operation<'_>,
        endpoint: &Endpoint,
    ) -> Addressed {
        let is_wanted = match operation.action {
            Action::DeleteBatch => endpoint.service != Service::Azure,
            _ => endpoint.sends_checksums && operation.method == "PUT",
        };
        if is_wanted && let Some(body) = &operation.body {
            plain.headers.set("content-md5", &s3::md5(&self.transport.staged_bytes(body)));
        }
        plain
    }
}

fn add_condition(operation: &mut Operation<'_>, service: Service, condition: &Condition) -> Result<()> {
    const GENERATION_MATCH: &str = "x-goog-if-generation-match";
    let is_google = service == Service::Gcs;
    let (name, value) = match condition {
        Condition::Absent if is_google => (GENERATION_MATCH, Some("0")),
        Condition::Absent => ("if-none-match", Some("*")),
        Condition::Unchanged(tag) if is_google => (GENERATION_MATCH, tag.generation.as_deref()),
        Condition::Unchanged(tag) => ("if-match", tag.etag.as_deref()),
    };
    let value = value.filter(|value| !value.is_empty()).ok_or_else(|| {
        let path = operation.subject.path;
        let hidden = if is_google { "x-goog-generation" } else { "ETag" };
        err!(Network, "Cannot replace {path} safely: no {hidden} came back. Expose it in the CORS rule")
    })?;
    operation.headers.set(name, value);
    operation.is_conditional = true;
    Ok(())
}
