//! Multipart uploads through `object_store`: it composes the requests and parses the XML.
//!
//! The transport in JavaScript addresses, signs and retries each one, so the clients here have a made-up
//! address and no credentials. Google's XML API speaks S3's dialect.

use std::cell::RefCell;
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
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path;
use object_store::{ClientOptions, PutPayload, RetryConfig, StaticCredentialProvider};
use send_wrapper::SendWrapper;

use super::bridge::{Outcome, Request};
use super::host::JsHost;
use super::signing::Crypto;
use crate::err;
use crate::error::{Code, Error, Result};
use crate::io::{Fetched, Multipart, Span, Store};

const PLACEHOLDER: &str = "https://store.invalid";

/// The API in which a store lists and uploads.
#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    S3,
    Azure,
}

impl Dialect {
    /// `None` for a store that is not S3, GCS or Azure.
    pub fn of(host: &JsHost, path: &str) -> Option<Dialect> {
        host.session().dialect(path).map(|name| if name == "azure" { Dialect::Azure } else { Dialect::S3 })
    }
}

/// A client for one file.
pub struct Cloud {
    client: Client,
    transport: Rc<Transport>,
}

enum Client {
    S3(AmazonS3),
    Azure(MicrosoftAzure),
}

/// Calls a method by static dispatch: a trait object would link in every method of both clients.
macro_rules! on_client {
    ($cloud:expr, $method:ident($($argument:expr),*)) => {
        match &$cloud.client {
            Client::S3(client) => client.$method($($argument),*),
            Client::Azure(client) => client.$method($($argument),*),
        }
    };
}

impl Cloud {
    /// `None` for a store that is not S3, GCS or Azure.
    pub fn holding(host: &JsHost, path: &str) -> Result<Option<Cloud>> {
        let Some(dialect) = Dialect::of(host, path) else { return Ok(None) };
        let transport = Rc::new(Transport { host: host.clone(), path: path.to_owned(), last: RefCell::new(None) });
        let connector = Connector(SendWrapper::new(transport.clone()));
        // Its own retries sleep on Tokio timers, which panic here.
        let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let client = if dialect == Dialect::Azure {
            MicrosoftAzureBuilder::new()
                .with_endpoint(PLACEHOLDER.into())
                .with_account("account")
                .with_container_name("container")
                .with_credentials(Arc::new(StaticCredentialProvider::new(AzureCredential::SASToken(Vec::new()))))
                .with_skip_signature(true)
                .with_retry(retry)
                .with_http_connector(connector)
                .build()
                .map(Client::Azure)
        } else {
            let nobody = AwsCredential { key_id: String::new(), secret_key: String::new(), token: None };
            AmazonS3Builder::new()
                .with_endpoint(PLACEHOLDER)
                .with_bucket_name("bucket")
                .with_credentials(Arc::new(StaticCredentialProvider::new(nobody)))
                .with_skip_signature(true)
                .with_crypto_provider(Arc::new(Crypto))
                .with_retry(retry)
                .with_http_connector(connector)
                .build()
                .map(Client::S3)
        };
        Ok(Some(Cloud { client: client.map_err(|_| transport.failure())?, transport }))
    }

    pub async fn begin_multipart(self) -> Result<CloudUpload> {
        let key = Path::from("file");
        let id = on_client!(self, create_multipart(&key)).await.map_err(|_| self.transport.failure())?;
        Ok(CloudUpload { cloud: self, key, id, parts: RefCell::default() })
    }
}

pub struct CloudUpload {
    cloud: Cloud,
    key: Path,
    id: String,
    parts: RefCell<Vec<PartId>>,
}

#[async_trait(?Send)]
impl Multipart for CloudUpload {
    async fn put_part(&self, index: usize, pieces: Vec<Bytes>) -> Result<()> {
        let payload = PutPayload::from_iter(pieces);
        let part = on_client!(self.cloud, put_part(&self.key, &self.id, index, payload)).await;
        self.parts.borrow_mut().push(part.map_err(|_| self.cloud.transport.failure())?);
        Ok(())
    }

    async fn complete(&self) -> Result<()> {
        let transport = &self.cloud.transport;
        transport.last.take();
        // The transport has judged the reply. `object_store` would take a key that holds "SlowDown" for an error.
        drop(on_client!(self.cloud, complete_multipart(&self.key, &self.id, self.parts.take())).await);
        if transport.outcome() == Some(Outcome::Done) {
            return Ok(());
        }
        // After a lost reply, the retry finds the upload gone. Its name is unique, so a file there is ours.
        let failure = transport.failure();
        let landed = failure.code() == Code::NotFound
            && matches!(transport.host.read(&transport.path, Span::Range(0..1)).await?, Fetched::Found { .. });
        if landed { Ok(()) } else { Err(failure) }
    }

    async fn abort(&self) {
        if let Ok(Some(cloud)) = Cloud::holding(&self.cloud.transport.host.with_shield(), &self.cloud.transport.path) {
            drop(on_client!(cloud, abort_multipart(&self.key, &self.id)).await);
        }
    }
}

/// The way to the transport. It keeps the verdict on the last request, whose code `object_store` would lose.
struct Transport {
    host: JsHost,
    path: String,
    last: RefCell<Option<(Outcome, Option<Error>)>>,
}

impl Transport {
    fn outcome(&self) -> Option<Outcome> {
        self.last.borrow().as_ref().map(|(outcome, _)| *outcome)
    }

    fn failure(&self) -> Error {
        let error = self.last.take().and_then(|(_, error)| error);
        error.unwrap_or_else(|| err!(Network, "the store's reply about {} is not one that its API allows", self.path))
    }

    async fn forward(&self, request: HttpRequest) -> Option<HttpResponse> {
        let (head, mut body) = request.into_parts();
        let mut pieces = Vec::new();
        while let Poll::Ready(Some(Ok(frame))) = Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop()))
        {
            pieces.extend(frame.into_data().ok());
        }
        let pieces: Vec<&[u8]> = pieces.iter().map(Bytes::as_ref).collect();
        let request = Request::Forward {
            path: &self.path,
            method: head.method.as_str(),
            query: head.uri.query().unwrap_or_default(),
            headers: head
                .headers
                .iter()
                .filter_map(|(name, text)| Some((name.as_str(), text.to_str().ok()?)))
                .collect(),
        };
        let verdict = match self.host.ask(request, &pieces).await {
            Ok(reply) if reply.outcome == Outcome::Done => {
                self.last.replace(Some((Outcome::Done, None)));
                let mut response = HttpResponse::new(reply.body.into());
                if let Some(etag) = reply.etag {
                    response.headers_mut().insert(http::header::ETAG, etag.parse().ok()?);
                }
                return Some(response);
            }
            Ok(reply) => (reply.outcome, Some(reply.error())),
            Err(error) => (Outcome::Failed, Some(error)),
        };
        self.last.replace(Some(verdict));
        None
    }
}

#[derive(Clone)]
struct Connector(SendWrapper<Rc<Transport>>);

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
        let response = SendWrapper::new(self.0.forward(request)).await;
        response.ok_or_else(|| HttpError::new(HttpErrorKind::Unknown, fmt::Error))
    }
}
