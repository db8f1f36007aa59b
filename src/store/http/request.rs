//! What is asked of a store, and the URL and headers that ask it.

use super::signing::{self, Scope};
use super::transport::{Endpoint, Headers, Held, Keep, Secrets, Service, Subject};
use super::{azure, s3};
use crate::err;
use crate::error::Result;
use crate::io::path;

/// A page of a listing is a few megabytes at most.
pub const XML_BYTES: u64 = 32 << 20;

/// The kinds of request to a bucket.
#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "write"), expect(dead_code))]
pub enum Action {
    Read,
    List,
    Write,
    Delete,
    DeleteBatch,
    BeginUpload,
    WritePart,
    CompleteUpload,
    AbortUpload,
}

/// A request, before it has an address. Each try is addressed anew, since a refusal may move the bucket.
pub struct Operation<'a> {
    pub action: Action,
    pub method: &'static str,
    pub subject: Subject<'a>,
    pub query: String,
    pub headers: Headers,
    pub body: Option<Held>,
    pub keep: Keep,
    pub is_conditional: bool,
    /// Lowers the caller's number.
    pub max_retries: u32,
}

impl<'a> Operation<'a> {
    /// Without a query, headers or a body.
    pub fn new(action: Action, method: &'static str, path: &'a str) -> Operation<'a> {
        let reported = match action {
            Action::List => "LIST",
            Action::DeleteBatch => "DELETE",
            _ => method,
        };
        Operation {
            action,
            method,
            subject: Subject { method: reported, path, files: None },
            query: String::new(),
            headers: Headers::default(),
            body: None,
            keep: Keep::Whole { limit: XML_BYTES },
            is_conditional: false,
            max_retries: u32::MAX,
        }
    }

    /// Where the query's parameter that starts a listing in the middle of a folder is. It is always the last.
    pub fn start_parameter(&self) -> Option<usize> {
        self.query.find("&start-after=").or_else(|| self.query.find("&startFrom="))
    }

    /// The URL and headers of one try, without secrets.
    pub fn address(&self, endpoint: &Endpoint) -> Addressed {
        let mut headers = self.headers.clone();
        let mut query = self.query.clone();
        if endpoint.lists_from_start
            && let Some(at) = self.start_parameter()
        {
            query.truncate(at);
        }

        match (endpoint.service, &endpoint.encryption) {
            (Service::Azure, _) => azure::add_version(self.action, endpoint.has_sas, &mut query, &mut headers),
            (Service::S3, Some(encryption)) => s3::add_encryption(self.action, encryption, &mut headers),
            _ => {}
        }

        let is_for_bucket = matches!(self.action, Action::List | Action::DeleteBatch);
        let mut url = if is_for_bucket { endpoint.base.clone() } else { url_of(endpoint, self.subject.path) };
        add_query(&mut url, &query);
        Addressed { url, headers }
    }
}

/// Where a try goes, and with which headers.
#[derive(Clone)]
pub struct Addressed {
    pub url: String,
    pub headers: Headers,
}

impl Addressed {
    /// The same with the secrets, and a signature where there are keys.
    pub fn authorize(&self, method: &str, endpoint: &Endpoint, secrets: &Secrets) -> Result<Addressed> {
        let mut url = self.url.clone();
        for query in &secrets.queries {
            add_query(&mut url, &azure::without_repeated_version(query, &self.url));
        }

        let mut headers = secrets.headers.clone();
        for (name, value) in self.headers.iter() {
            headers.set(name, value);
        }
        if let Some(token) = &secrets.token {
            headers.set("authorization", &format!("Bearer {token}"));
        }

        if let Some(keys) = &secrets.keys {
            let service = if endpoint.is_directory_bucket { "s3express" } else { "s3" };
            let scope = Scope { service, region: s3::signing_region(endpoint) };
            // S3 takes a payload without its hash, which saves a pass over every upload.
            signing::sign(method, &url, &mut headers, None, keys, scope).ok_or_else(|| {
                err!(InvalidArgument, "The request cannot be signed: its URL or a header is not valid")
            })?;
        }
        Ok(Addressed { url, headers })
    }
}

/// What follows `scheme://authority/`.
pub fn key_of(path: &str) -> &str {
    path.splitn(4, '/').nth(3).unwrap_or_default()
}

/// The URL of a file.
pub fn url_of(endpoint: &Endpoint, path: &str) -> String {
    // Some static servers leave the escapes of reserved characters undecoded; S3 behind a CDN takes `+` for a space.
    let unescaped = if endpoint.service == Service::Web { "/;,:@&=$!*'()" } else { "/" };
    if let Some(root) = &endpoint.web_root
        && let Some(below) = path.strip_prefix(root.path.as_str())
        && (below.is_empty() || below.starts_with('/'))
    {
        return format!("{}{}", root.url, path::percent_encode(below, unescaped));
    }
    format!("{}/{}", endpoint.base, path::percent_encode(key_of(path), unescaped))
}

fn add_query(url: &mut String, query: &str) {
    if !query.is_empty() {
        url.push(if url.contains('?') { '&' } else { '?' });
        url.push_str(query);
    }
}
