//! Uploads in parts. `object_store` composes each step and parses its XML, and [`HttpStore::send`] carries it, so it
//! is signed, retried and judged as every other request is.

use std::cell::RefCell;
use std::error::Error as _;
use std::fmt;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use async_trait::async_trait;
use bytes::Bytes;
use http_body::Body;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::azure::{AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{ClientOptions, PutPayload, RetryConfig, StaticCredentialProvider};
use send_wrapper::SendWrapper;

use crate::error::{Code, Error, Result};
use crate::io::{Fetched, Multipart, Span, Written};
use crate::store::http::HttpStore;
use crate::store::http::request::{Action, Operation, key_of};
use crate::store::http::signing::Crypto;
use crate::store::http::transport::{Held, Service};
use crate::{bail, err};

/// Stands for a reply to CompleteMultipartUpload that has been judged good. In the real one, `object_store` would take
/// a key that holds "SlowDown" for an error.
const COMPLETED: &str = "<CompleteMultipartUploadResult><ETag>\"\"</ETag></CompleteMultipartUploadResult>";

enum Client {
    S3(AmazonS3),
    Azure(MicrosoftAzure),
}

/// Calls a method by static dispatch: a trait object would link in every method of both clients.
macro_rules! on_client {
    ($client:expr, $method:ident($($argument:expr),*)) => {
        match &$client {
            Client::S3(client) => client.$method($($argument),*),
            Client::Azure(client) => client.$method($($argument),*),
        }
    };
}

impl HttpStore {
    pub async fn begin_multipart(&self, path: &str) -> Result<Rc<dyn Multipart>> {
        let file = File { store: self.clone(), path: path.to_owned() };
        if self.transport.endpoint().service == Service::Web {
            return Ok(Rc::new(GatheredUpload { file, pieces: RefCell::default() }));
        }
        let client = file.client()?;
        let key = Path::from(key_of(path));
        let id = on_client!(client, create_multipart(&key)).await.map_err(|error| file.failure(&error))?;
        Ok(Rc::new(Upload { file, client, key, id, parts: RefCell::default() }))
    }
}

struct Upload {
    file: File,
    client: Client,
    key: Path,
    id: String,
    parts: RefCell<Vec<PartId>>,
}

#[async_trait(?Send)]
impl Multipart for Upload {
    async fn put_part(&self, index: usize, pieces: Vec<Bytes>) -> Result<()> {
        let payload = PutPayload::from_iter(pieces);
        let part = on_client!(self.client, put_part(&self.key, &self.id, index, payload)).await;
        self.parts.borrow_mut().push(part.map_err(|error| self.file.failure(&error))?);
        Ok(())
    }

    async fn complete(&self) -> Result<()> {
        let completed = on_client!(self.client, complete_multipart(&self.key, &self.id, self.parts.take())).await;
        let Err(error) = completed else { return Ok(()) };

        // After a lost reply, the retry finds the upload gone. Its name is unique, so a file there is ours.
        let failure = self.file.failure(&error);
        let landed = failure.code() == Code::NotFound
            && matches!(self.file.store.read(&self.file.path, Span::Range(0..1)).await?, Fetched::Found { .. });
        if landed { Ok(()) } else { Err(failure) }
    }

    async fn abort(&self) {
        let mut file = self.file.clone();
        file.store.transport = file.store.transport.shielded();
        if let Ok(client) = file.client() {
            // Parts that stay behind are for the bucket's lifecycle rule.
            drop(on_client!(client, abort_multipart(&self.key, &self.id)).await);
        }
    }
}

/// A plain HTTP server has no way to take parts, so they are gathered for one write.
struct GatheredUpload {
    file: File,
    pieces: RefCell<Vec<Held>>,
}

#[async_trait(?Send)]
impl Multipart for GatheredUpload {
    async fn put_part(&self, _: usize, pieces: Vec<Bytes>) -> Result<()> {
        let pieces: Vec<&[u8]> = pieces.iter().map(Bytes::as_ref).collect();
        self.pieces.borrow_mut().push(self.file.store.transport.stage(&pieces));
        Ok(())
    }

    async fn complete(&self) -> Result<()> {
        let body = self.file.store.transport.join(self.pieces.take());
        match self.file.store.write_staged(&self.file.path, body, None).await? {
            Written::Unknown(error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn abort(&self) {}
}

/// The file that is being uploaded.
#[derive(Clone)]
struct File {
    store: HttpStore,
    path: String,
}

impl File {
    /// A client at the bucket's address, which leaves signing to the store.
    fn client(&self) -> Result<Client> {
        let endpoint = self.store.transport.endpoint();
        let connector = Connector(SendWrapper::new(self.clone()));
        // Its own retries sleep on Tokio timers, which panic here.
        let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };

        let client = if endpoint.service == Service::Azure {
            let (account_url, container) = endpoint.base.rsplit_once('/').unwrap_or_default();
            MicrosoftAzureBuilder::new()
                .with_endpoint(account_url.into())
                // Only a signature would use the name.
                .with_account("")
                .with_container_name(container)
                .with_credentials(Arc::new(StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()))))
                .with_skip_signature(true)
                .with_retry(retry)
                .with_http_connector(connector)
                .build()
                .map(Client::Azure)
        } else {
            let nobody = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
            AmazonS3Builder::new()
                // The address has the bucket's name already, in its host or in its path.
                .with_endpoint(endpoint.base)
                .with_virtual_hosted_style_request(true)
                .with_bucket_name("")
                .with_credentials(Arc::new(StaticCredentialProvider::new(nobody)))
                .with_skip_signature(true)
                .with_crypto_provider(Arc::new(Crypto))
                .with_retry(retry)
                .with_http_connector(connector)
                .build()
                .map(Client::S3)
        };
        client.map_err(|error| self.failure(&error))
    }

    /// Our own error if that is the cause. `object_store`'s message is left out, as it may quote a reply.
    fn failure(&self, error: &object_store::Error) -> Error {
        let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
        let ours = causes.find_map(|cause| cause.downcast_ref::<Error>());
        ours.cloned().unwrap_or_else(|| self.bad_reply())
    }

    fn bad_reply(&self) -> Error {
        err!(Network, "the store's reply about {} is not one that its API allows", self.path)
    }

    /// Sends one step. The store addresses it anew for each try, since a refusal may move the bucket.
    async fn carry(&self, request: HttpRequest) -> Result<HttpResponse> {
        let is_azure = self.store.transport.endpoint().service == Service::Azure;
        let operation = self.operation_of(request, is_azure);
        let response = self.store.send(&operation).await?;
        if !response.is_ok() {
            return Err(self.store.refusal(&response, operation.subject));
        }
        let body = response.xml(&self.path)?;

        let etag = response.tag().and_then(|tag| tag.etag).filter(|etag| !etag.is_empty());
        if operation.action == Action::WritePart && !is_azure && etag.is_none() {
            bail!(Network, "Cannot upload {} in parts: no ETag came back. Expose it in the CORS rule", self.path);
        }
        // Azure needs none, but `object_store` asks for one.
        let etag = etag.as_deref().unwrap_or("\"\"").parse().map_err(|_| self.bad_reply())?;

        let body = if operation.action == Action::CompleteUpload { COMPLETED.into() } else { body };
        let mut reply = HttpResponse::new(body.into());
        reply.headers_mut().insert(http::header::ETAG, etag);
        Ok(reply)
    }

    fn operation_of(&self, request: HttpRequest, is_azure: bool) -> Operation<'_> {
        let (head, body) = request.into_parts();
        let query = head.uri.query().unwrap_or_default();
        let has = |wanted: &str| query.split('&').any(|parameter| parameter.trim_end_matches('=') == wanted);
        let (action, method) = match head.method.as_str() {
            "DELETE" => (Action::AbortUpload, "DELETE"),
            "PUT" if has("comp=blocklist") => (Action::CompleteUpload, "PUT"),
            "PUT" => (Action::WritePart, "PUT"),
            _ if has("uploads") => (Action::BeginUpload, "POST"),
            _ => (Action::CompleteUpload, "POST"),
        };

        let mut operation = Operation::new(action, method, &self.path);
        // Not every server reads `+` in a query as a space.
        operation.query = query.replace('+', "%20");
        if let Some(Ok(content_type)) = head.headers.get(http::header::CONTENT_TYPE).map(|value| value.to_str()) {
            operation.headers.set("content-type", content_type);
        }

        let mut pieces = pieces_of(body);
        if is_azure && action == Action::CompleteUpload {
            // Put Block List: blocks named as `Uncommitted` are gone once it has worked, so only `Latest` can be repeated.
            pieces = vec![String::from_utf8_lossy(&pieces.concat()).replace("Uncommitted>", "Latest>").into()];
        }
        if action != Action::AbortUpload {
            let pieces: Vec<&[u8]> = pieces.iter().map(Bytes::as_ref).collect();
            operation.body = Some(self.store.transport.stage(&pieces));
        }
        operation
    }
}

/// The body is in memory, so it never waits.
fn pieces_of(mut body: HttpRequestBody) -> Vec<Bytes> {
    let mut context = Context::from_waker(Waker::noop());
    let mut pieces = Vec::new();
    while let Poll::Ready(Some(Ok(frame))) = Pin::new(&mut body).poll_frame(&mut context) {
        pieces.extend(frame.into_data().ok());
    }
    pieces
}

/// `object_store` wants its connector `Send`, though there is only one thread.
#[derive(Clone)]
struct Connector(SendWrapper<File>);

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connector")
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Connector {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let response = SendWrapper::new(self.0.carry(request)).await;
        response.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}
