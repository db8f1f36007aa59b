//! Deletes many files of one bucket in few requests. Each function gives the paths that may still exist.

use crate::error::{Code, Result};
use crate::store::http::HttpStore;
use crate::store::http::request::{Action, Addressed, Operation, key_of, url_of};
use crate::store::http::response::{element, local_name};
use crate::store::http::transport::{Endpoint, Headers, Lesson, Service};

/// Single deletes are there to fall back on, as when a CORS rule allows no POST.
const BATCH_RETRIES: u32 = 3;
/// Blob Batch takes no more subrequests.
const MOST_IN_BLOB_BATCH: usize = 256;

/// The request that deletes several files.
struct Batch<'a> {
    paths: &'a [String],
    query: &'a str,
    content_type: &'a str,
    body: &'a str,
}

impl HttpStore {
    /// Deletes up to 1,000 files, and gives those that may still exist.
    pub async fn delete_batch(&self, paths: Vec<String>) -> Result<Vec<String>> {
        let endpoint = self.transport.endpoint();
        let remaining = match endpoint.service {
            _ if !endpoint.deletes_in_bulk => return Ok(paths),
            Service::Web => return Ok(paths),
            Service::Azure => self.delete_blobs(&paths, &endpoint).await,
            Service::S3 | Service::Gcs => self.delete_objects(&paths).await,
        };
        match remaining.as_ref().map_err(|error| error.code()) {
            Ok(_) | Err(Code::Aborted) => remaining,
            // A Worker's cap passes with its invocation.
            Err(Code::Limit) => Ok(paths),
            // Stores without the call refuse it in many ways. Single deletes report a fault that they share.
            Err(_) => self.transport.learn(Lesson::DeleteSingly).map(|()| paths),
        }
    }

    /// Gives the text of the reply.
    async fn post(&self, batch: Batch<'_>) -> Result<String> {
        let first = batch.paths.first().map_or("", String::as_str);
        let mut operation = Operation::new(Action::DeleteBatch, "POST", first);
        operation.subject.files = Some(batch.paths.len());
        operation.query = batch.query.to_owned();
        operation.headers.set("content-type", batch.content_type);
        operation.body = Some(self.transport.stage(&[batch.body.as_bytes()]));
        operation.max_retries = BATCH_RETRIES;

        let response = self.send(&operation).await?;
        if !response.is_ok() || !response.received.is_complete() {
            return Err(self.refusal(&response, operation.subject));
        }
        Ok(String::from_utf8_lossy(&response.body()?).into_owned())
    }

    /// S3's DeleteObjects, in the quiet mode that reports only failures.
    async fn delete_objects(&self, paths: &[String]) -> Result<Vec<String>> {
        let spellings: Vec<Option<String>> = paths.iter().map(|path| in_xml(key_of(path))).collect();
        let objects: String =
            spellings.iter().flatten().flat_map(|key| ["<Object><Key>", key, "</Key></Object>"]).collect();
        if objects.is_empty() {
            return Ok(paths.to_vec());
        }
        let body =
            format!("<Delete xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">{objects}<Quiet>true</Quiet></Delete>");
        let reply = self.post(Batch { paths, query: "delete=", content_type: "application/xml", body: &body }).await?;

        // The status is 200 even if no key was deleted.
        let mut remains: Vec<bool> = spellings.iter().map(Option::is_none).collect();
        for (at, _) in reply.match_indices('<').filter(|(at, _)| local_name(&reply[at + 1..]) == "Error") {
            let failure = &reply[at..];
            let failure = failure.split_once("</Error>").map_or(failure, |(inside, _)| inside);
            let key = element(failure, "Key");
            match spellings.iter().position(|spelling| key.is_some() && spelling.as_deref() == key) {
                Some(index) => remains[index] = true,
                // The key is spelt in another way, so all are in doubt.
                None => return Ok(paths.to_vec()),
            }
        }
        Ok(those_remaining(paths, &remains))
    }

    /// Azure's Blob Batch: several deletes in one `multipart/mixed` request.
    async fn delete_blobs(&self, paths: &[String], endpoint: &Endpoint) -> Result<Vec<String>> {
        let mut remaining = Vec::new();
        for paths in paths.chunks(MOST_IN_BLOB_BATCH) {
            let id = uuid::Uuid::from_u64_pair(self.transport.random(), self.transport.random());
            let boundary = format!("batch_{id}");
            let body = self.blob_batch_body(paths, endpoint, &boundary).await?;
            let content_type = &format!("multipart/mixed; boundary={boundary}");
            let query = "restype=container&comp=batch";
            let reply = self.post(Batch { paths, query, content_type, body: &body }).await?;

            // The batch itself succeeds whatever its subrequests do.
            let mut remains = vec![true; paths.len()];
            for index in reply.split("\n--").filter_map(succeeded_subrequest) {
                if let Some(remains) = remains.get_mut(index) {
                    *remains = false;
                }
            }
            remaining.extend(those_remaining(paths, &remains));
        }
        Ok(remaining)
    }

    /// Each subrequest is authorised by itself.
    async fn blob_batch_body(&self, paths: &[String], endpoint: &Endpoint, boundary: &str) -> Result<String> {
        let secrets = self.transport.secrets().await?;
        let mut headers = Headers::default();
        headers.set("x-ms-date", &chrono::Utc::now().format("%a, %d %b %Y %H:%M:%S GMT").to_string());

        let mut body = String::new();
        for (index, path) in paths.iter().enumerate() {
            let plain = Addressed { url: url_of(endpoint, path), headers: headers.clone() };
            let signed = plain.authorize("DELETE", endpoint, &secrets)?;
            body += &format!(
                "--{boundary}\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\
                 Content-ID: {index}\r\n\r\nDELETE /{} HTTP/1.1\r\n",
                key_of(&signed.url)
            );
            for (name, value) in signed.headers.iter() {
                body += &format!("{name}: {value}\r\n");
            }
            body += "Content-Length: 0\r\n\r\n";
        }
        Ok(body + &format!("--{boundary}--\r\n"))
    }
}

/// `None` for a key that has to be deleted singly: XML cannot hold most control characters, and a server may trim
/// spaces and so delete another key.
fn in_xml(key: &str) -> Option<String> {
    let is_padding = |character: char| character.is_whitespace() || character == '\u{feff}';
    let is_forbidden = |character: char| character.is_control() || matches!(character, '\u{fffe}' | '\u{ffff}');
    let fits = key == key.trim_matches(is_padding) && !key.contains(is_forbidden);
    fits.then(|| key.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

/// The position of the subrequest that this part of a reply answers, if that succeeded.
fn succeeded_subrequest(part: &str) -> Option<usize> {
    let part = part.to_ascii_lowercase();
    let status_line = part.lines().find(|line| line.starts_with("http/"))?;
    let (_, status) = status_line.split_once(' ')?;
    let id = part.lines().find_map(|line| line.strip_prefix("content-id:"))?;
    id.trim().parse().ok().filter(|_| status.starts_with('2'))
}

fn those_remaining(paths: &[String], remains: &[bool]) -> Vec<String> {
    paths.iter().zip(remains).filter(|(_, remains)| **remains).map(|(path, _)| path.clone()).collect()
}
