//! One page of a bucket's listing: S3's `ListObjectsV2`, which Google's XML API speaks too, and Azure's `List Blobs`.
//!
//! `object_store` has these calls, but turns each key into a `Path`. That refuses `//`, and makes a folder's marker
//! look like a file. It also ignores `IsTruncated`, and so takes the first page of some servers for the whole.

use chrono::{DateTime, FixedOffset, ParseResult};
use serde::Deserialize;

use super::HttpStore;
use super::request::{Action, Operation, key_of};
use super::transport::Service;
use crate::error::Result;
use crate::io::{Entry, Page, PageRequest, path};
use crate::{bail, err};

impl HttpStore {
    /// A page's token is the part of the query that asks for it.
    pub async fn list(&self, request: PageRequest<'_>) -> Result<Page> {
        let folder = request.folder;
        let service = self.transport.endpoint().service;
        if service == Service::Web {
            return Ok(static_host(folder));
        }
        let folder_with_slash = format!("{folder}/");
        let prefix = key_of(&folder_with_slash);
        let bucket = folder_with_slash.strip_suffix(prefix).unwrap_or_default();

        let mut operation = Operation::new(Action::List, "GET", folder);
        operation.query = query_of(service, prefix, &request);
        let response = self.send(&operation).await?;
        if !response.is_ok() {
            let error = self.refusal(&response, operation.subject);
            let is_not_offered = matches!(response.status, 404 | 405 | 501) && !response.lacks_bucket();
            return if is_not_offered || response.is_bare_denial() { Ok(Page::Unavailable(error)) } else { Err(error) };
        }
        if response.is_web_page() {
            return Ok(static_host(folder));
        }

        // `send` has seen that the reply is a listing, and that it is whole.
        let xml = response.xml(folder)?;
        let page = match service {
            Service::Azure => quick_xml::de::from_reader(&*xml).map(|page| azure_page(page, bucket)),
            _ => quick_xml::de::from_reader(&*xml).map(|page| s3_page(page, bucket)),
        };
        page.map_err(|_| err!(Network, "the store's listing of {folder} is not one that its API allows"))?
    }
}

fn static_host(folder: &str) -> Page {
    Page::Unavailable(err!(
        Unsupported,
        "{folder} cannot be listed over plain HTTP. Open it as s3://, gs:// or az:// if it is in a bucket"
    ))
}

fn query_of(service: Service, prefix: &str, request: &PageRequest<'_>) -> String {
    // Azure's metadata tells a directory from an empty file where `ResourceType` is absent.
    let (call, start) = match service {
        Service::Azure => ("restype=container&comp=list&include=metadata", "startFrom"),
        _ => ("list-type=2", "start-after"),
    };
    let mut parameters = vec![call.to_owned(), parameter("prefix", prefix)];
    if !request.recursive {
        parameters.push(parameter("delimiter", "/"));
    }
    match (&request.token, request.after) {
        (Some(token), _) => parameters.push(token.clone()),
        (None, Some(after)) => parameters.push(parameter(start, &format!("{prefix}{after}"))),
        (None, None) => {}
    }
    parameters.join("&")
}

fn parameter(name: &str, value: &str) -> String {
    format!("{name}={}", path::percent_encode(value, ""))
}

/// Zero stands for a time that is not known.
fn millis(time: ParseResult<DateTime<FixedOffset>>) -> i64 {
    time.map_or(0, |time| time.timestamp_millis())
}

fn entry(path: String, size: &str, modified_ms: i64) -> Result<Entry> {
    let size = size.trim().parse().map_err(|_| err!(Network, "the store lists {path} without a size"))?;
    Ok(Entry { path, size, modified_ms })
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ListBucketResult {
    contents: Vec<S3Object>,
    common_prefixes: Vec<S3Prefix>,
    is_truncated: String,
    next_continuation_token: String,
    next_marker: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct S3Object {
    key: String,
    size: String,
    last_modified: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct S3Prefix {
    prefix: String,
}

fn s3_page(page: ListBucketResult, bucket: &str) -> Result<Page> {
    let next = next_s3_page(&page)?;
    let mut files = Vec::new();
    for object in &page.contents {
        let modified_ms = millis(DateTime::parse_from_rfc3339(object.last_modified.trim()));
        files.push(entry(format!("{bucket}{}", object.key), &object.size, modified_ms)?);
    }
    let folders = page.common_prefixes.iter().map(|folder| folder_path(bucket, &folder.prefix)).collect();
    Ok(Page::Listed { files, folders, next })
}

fn next_s3_page(page: &ListBucketResult) -> Result<Option<String>> {
    if !page.next_continuation_token.is_empty() {
        let is_last = page.is_truncated.trim().eq_ignore_ascii_case("false");
        return Ok((!is_last).then(|| parameter("continuation-token", &page.next_continuation_token)));
    }
    if !page.is_truncated.trim().eq_ignore_ascii_case("true") {
        return Ok(None);
    }
    // A server that knows only the first `ListObjects` goes on from `NextMarker`, or else from the last key.
    let last_file = page.contents.last().map(|object| &object.key);
    let last_folder = page.common_prefixes.last().map(|folder| &folder.prefix);
    let marker = if page.next_marker.is_empty() { last_file.max(last_folder) } else { Some(&page.next_marker) };
    let Some(marker) = marker else { bail!(Network, "the store cut a listing short, and gave no way to go on") };
    Ok(Some(format!("{}&{}", parameter("marker", marker), parameter("start-after", marker))))
}

fn folder_path(bucket: &str, prefix: &str) -> String {
    format!("{bucket}{}", prefix.strip_suffix('/').unwrap_or(prefix))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct EnumerationResults {
    blobs: Blobs,
    next_marker: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Blobs {
    blob: Vec<Blob>,
    blob_prefix: Vec<Blob>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Blob {
    name: BlobName,
    properties: BlobProperties,
    metadata: BlobMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BlobName {
    /// "true" for a name that XML cannot hold, which then comes percent-encoded.
    #[serde(rename = "@Encoded")]
    encoded: String,
    #[serde(rename = "$text")]
    text: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BlobProperties {
    #[serde(rename = "Content-Length")]
    size: String,
    #[serde(rename = "Last-Modified")]
    last_modified: String,
    #[serde(rename = "ResourceType")]
    resource_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct BlobMetadata {
    #[serde(alias = "Hdi_isfolder")]
    hdi_isfolder: String,
}

impl Blob {
    fn name(&self) -> Result<String> {
        if self.name.encoded == "true" { path::percent_decode(&self.name.text) } else { Ok(self.name.text.clone()) }
    }

    /// A hierarchical namespace lists its directories as empty blobs, and Hadoop's WASB driver writes such blobs.
    fn is_directory(&self) -> bool {
        self.properties.resource_type == "directory" || self.metadata.hdi_isfolder.eq_ignore_ascii_case("true")
    }
}

fn azure_page(page: EnumerationResults, container: &str) -> Result<Page> {
    let mut files = Vec::new();
    for blob in page.blobs.blob.iter().filter(|blob| !blob.is_directory()) {
        let modified_ms = millis(DateTime::parse_from_rfc2822(blob.properties.last_modified.trim()));
        files.push(entry(format!("{container}{}", blob.name()?), &blob.properties.size, modified_ms)?);
    }
    let mut folders = Vec::new();
    for folder in &page.blobs.blob_prefix {
        folders.push(folder_path(container, &folder.name()?));
    }
    let next = (!page.next_marker.is_empty()).then(|| parameter("marker", &page.next_marker));
    Ok(Page::Listed { files, folders, next })
}
