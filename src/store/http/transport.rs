//! What the HTTP store needs of its runtime: one bucket's settings and secrets, and one try of a request.

use std::any::Any;
use std::ops::Range;
use std::rc::Rc;

use async_trait::async_trait;
use object_store::aws::AwsCredential;
use serde::Serialize;

use crate::error::{Error, Result};

/// The way to one bucket, container or host, for one call.
#[async_trait(?Send)]
pub trait Transport {
    /// The settings as they are now. [`Transport::learn`] changes them.
    fn endpoint(&self) -> Endpoint;
    /// Keeps a lesson for later tries, and later calls.
    fn learn(&self, lesson: Lesson) -> Result<()>;

    /// Waits only if the caller's function has to be asked.
    async fn secrets(&self) -> Result<Secrets>;
    /// After a denial: tells whether there are now other secrets to try.
    async fn renew(&self, rejected: &Secrets) -> Result<bool>;

    /// Sends a request once. An error means that it was not sent.
    async fn fetch(&self, request: Request<'_>) -> Result<Attempt>;
    /// Fails on an abort.
    async fn sleep(&self, ms: u64) -> Result<()>;
    fn random(&self) -> u64;

    /// Copies a body out of the engine's memory, once for all its tries.
    #[cfg(feature = "write")]
    fn stage(&self, pieces: &[&[u8]]) -> Held;
    /// Makes one body of several.
    #[cfg(feature = "write")]
    fn join(&self, bodies: Vec<Held>) -> Held;
    /// Copies a staged body back.
    #[cfg(feature = "write")]
    fn staged_bytes(&self, body: &Held) -> Vec<u8>;
    /// The same way, out of an abort's reach.
    #[cfg(feature = "write")]
    fn shielded(&self) -> Rc<dyn Transport>;
}

/// Something that the transport keeps, and alone can look into.
pub type Held = Box<dyn Any>;

/// The API that a store speaks. Google's XML API lists, uploads and deletes as S3 does.
#[derive(Clone, Copy, PartialEq)]
pub enum Service {
    S3,
    Gcs,
    Azure,
    /// A static host.
    Web,
}

/// A bucket's address and options, checked already, and what its refusals have taught.
pub struct Endpoint {
    pub service: Service,
    /// The URL of the bucket, container or host.
    pub base: String,
    /// The root of a table on a static host.
    pub web_root: Option<WebRoot>,
    /// The region that requests are signed for.
    pub region: Option<String>,
    /// The caller does not insist on the region.
    pub follows_region: bool,
    /// Where the bucket's name goes in the URL has been chosen, or learnt.
    pub has_addressing: bool,
    /// One of S3 Express One Zone.
    pub is_directory_bucket: bool,
    pub encryption: Option<Encryption>,
    pub max_retries: u32,

    /// The caller or a catalog named this origin, and not only the table's metadata.
    pub is_home: bool,
    /// Requests carry a secret of some kind.
    pub has_secrets: bool,
    /// The URL's query authorises requests.
    pub has_sas: bool,
    /// There are keys to use once the bucket refuses an unsigned request.
    pub has_spare_keys: bool,
    /// A suffix range would cost a CORS preflight that other ranges do not.
    pub suffix_needs_preflight: bool,

    /// The store cannot start a listing in the middle of a folder.
    pub lists_from_start: bool,
    #[cfg(feature = "write")]
    pub sends_checksums: bool,
    #[cfg(feature = "write")]
    pub deletes_in_bulk: bool,
}

/// A root and its URL as the caller wrote it, since decoding loses `%2F`.
pub struct WebRoot {
    pub path: String,
    pub url: String,
}

/// S3's server-side encryption.
pub enum Encryption {
    /// With a key of S3's or in KMS.
    #[cfg(feature = "write")]
    Managed { algorithm: String, key_id: Option<String> },
    /// With the caller's key, in base64.
    Customer { key: String },
}

/// What a refusal says about how to make requests.
pub enum Lesson {
    Region(String),
    VirtualHosted,
    UseSpareKeys,
    ListFromStart,
    #[cfg(feature = "write")]
    SendChecksums,
    #[cfg(feature = "write")]
    DeleteSingly,
}

/// What was given for this origin.
pub struct Secrets {
    pub headers: Headers,
    /// Go into every URL: the location's own query, and a shared access signature.
    pub queries: Vec<String>,
    pub token: Option<String>,
    pub keys: Option<AwsCredential>,
    /// Tells [`Transport::renew`] which values these were.
    pub origin: Held,
}

/// A request's headers, by their names in lower case.
#[derive(Clone, Default)]
pub struct Headers {
    entries: Vec<(String, String)>,
}

impl Headers {
    /// From names and values in turn.
    pub fn from_flat(texts: &[String]) -> Headers {
        let mut headers = Headers::default();
        for [name, value] in texts.as_chunks().0 {
            headers.set(name, value);
        }
        headers
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.entries.retain(|(other, _)| other != name);
        self.entries.push((name.to_owned(), value.to_owned()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

/// One try, addressed and signed.
pub struct Request<'a> {
    pub method: &'a str,
    pub url: &'a str,
    pub headers: &'a Headers,
    /// The names of the headers that may follow a redirect to another origin.
    pub public_headers: Vec<&'a str>,
    pub body: Option<&'a Held>,
    pub keep: Keep,
    /// For a signer of the caller's or a catalog's.
    pub region: Option<&'a str>,
    pub subject: Subject<'a>,
    /// It puts a whole file.
    pub is_write: bool,
    pub is_conditional: bool,
}

/// What a request is about, as `onRequest` and messages tell it.
#[derive(Clone, Copy, Serialize)]
pub struct Subject<'a> {
    /// An HTTP method, or `LIST`.
    pub method: &'static str,
    pub path: &'a str,
    /// For a bulk delete, of which `path` is the first.
    pub files: Option<usize>,
}

/// How much of a successful reply to receive. A host may answer any range with the whole file, which is then kept
/// whole if it is small.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Keep {
    /// All of it, unless it is longer than `limit`.
    Whole { limit: u64 },
    /// `start..end` was asked for. Of a whole file, `first..end` is wanted.
    Range { first: u64, start: u64, end: u64 },
    /// The last bytes were asked for.
    Tail { suffix: u64 },
    /// Everything was asked for, and the last bytes are wanted. Nothing of a 206 from a file larger than `largest`.
    TailOfAll { suffix: u64, largest: u64 },
}

/// How one try ended.
pub enum Attempt {
    Answered(Rc<dyn Received>),
    /// No whole reply came, so the request may have taken effect.
    Lost {
        error: Error,
        /// Set for a fault that more tries than this are unlikely to mend.
        max_retries: Option<u32>,
        /// The start of the reply, if its body broke off.
        broken: Option<Rc<dyn Received>>,
    },
}

/// A reply. Its body stays with the transport, so that only what is wanted is copied, and only once.
pub trait Received {
    fn status(&self) -> u16;
    fn header(&self, name: &str) -> Option<String>;
    /// A header that holds a date, in milliseconds.
    fn date(&self, name: &str) -> Option<i64>;
    /// A redirect led to another origin, so the request went on without its secrets.
    fn lost_secrets(&self) -> bool;

    /// The bytes that have arrived, kept or not.
    fn length(&self) -> u64;
    /// The body has ended, so `length` is its size.
    fn is_complete(&self) -> bool;
    /// It has ended, and all of it was kept.
    fn is_whole(&self) -> bool;
    /// The first few bytes, as Latin-1.
    fn head(&self) -> String;
    /// Appends what was kept of a range.
    fn copy(&self, range: Range<u64>, target: &mut Vec<u8>) -> Result<()>;
}
