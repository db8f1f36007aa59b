//! Tries a request until the answer is final: again after a passing fault, and adapted after a refusal that says how.

use futures::FutureExt;

use super::request::{Action, Operation};
use super::response::{Response, closes_element};
use super::resuming::{Resumed, Resumption};
use super::transport::{Attempt, Endpoint, Lesson, Request, Secrets, Service};
use super::{HttpStore, azure, s3};
use crate::err;
use crate::error::{Error, Result};

const FIRST_DELAY_MS: u64 = 25;
const LONGEST_DELAY_MS: u64 = 2000;
/// A server that asks for a longer wait is not tried again.
const LONGEST_RETRY_AFTER_MS: u64 = 60_000;

/// What the tries of one request have done so far.
#[derive(Default)]
pub struct Tries {
    /// One of them may have taken effect although it failed.
    pub may_have_landed: bool,
    retries: u32,
    has_moved: bool,
    has_renewed: bool,
    resumption: Resumption,
}

/// A failure that another try may not meet.
struct Transient {
    error: Error,
    max_retries: Option<u32>,
    retry_after_ms: u64,
}

/// What one try comes to.
enum Verdict {
    Final(Response),
    /// The next try is made in another way, and at once.
    Adapted,
    Retry(Transient),
}

impl HttpStore {
    /// Gives the first answer that another try would not change, which may be a refusal.
    pub(super) async fn send(&self, operation: &Operation<'_>) -> Result<Response> {
        self.send_with(operation, &mut Tries::default()).await
    }

    /// As [`HttpStore::send`], for a caller that needs to know what the tries did.
    pub(super) async fn send_with(&self, operation: &Operation<'_>, tries: &mut Tries) -> Result<Response> {
        loop {
            // Boxed, to keep the state of a try out of every caller's future.
            if let Some(response) = self.try_once(operation, tries).boxed_local().await? {
                return Ok(response);
            }
        }
    }

    /// Gives nothing when it is time for another try.
    async fn try_once(&self, operation: &Operation<'_>, tries: &mut Tries) -> Result<Option<Response>> {
        let endpoint = self.transport.endpoint();
        let secrets = self.transport.secrets().await?;

        let rest = tries.resumption.rest_of(operation);
        let transient = match self.fetch(rest.as_ref().unwrap_or(operation), &endpoint, &secrets).await? {
            Attempt::Lost { error, max_retries, broken } => {
                tries.may_have_landed = true;
                if let Some(broken) = broken {
                    tries.resumption.keep(operation, &Response::new(broken));
                }
                Transient { error, max_retries, retry_after_ms: 0 }
            }
            Attempt::Answered(received) => {
                match self.judge(Response::new(received), operation, &endpoint, &secrets, tries).await? {
                    Verdict::Final(response) => return Ok(Some(response)),
                    Verdict::Adapted => return Ok(None),
                    Verdict::Retry(transient) => transient,
                }
            }
        };

        // Only tries that bring nothing new count, so a link that breaks after every megabyte carries any file.
        if tries.resumption.has_advanced() {
            tries.retries = 0;
        }
        let max_retries = endpoint.max_retries.min(operation.max_retries);
        if tries.retries >= max_retries.min(transient.max_retries.unwrap_or(u32::MAX)) {
            return Err(transient.error);
        }
        self.transport.sleep(self.delay_ms(transient, tries.retries)?).await?;
        tries.retries += 1;
        Ok(None)
    }

    async fn judge(
        &self,
        response: Response,
        operation: &Operation<'_>,
        endpoint: &Endpoint,
        secrets: &Secrets,
        tries: &mut Tries,
    ) -> Result<Verdict> {
        let Resumed::Reply(mut response) = tries.resumption.finish(response) else {
            let error =
                err!(Network, "Cannot read {}: its reply broke off, and the rest did not come", operation.subject.path);
            return Ok(Verdict::Retry(Transient { error, max_retries: None, retry_after_ms: 0 }));
        };

        if response.is_ok() {
            if !is_false_success(operation.action, endpoint.service, &mut response) {
                return Ok(Verdict::Final(response));
            }
            tries.resumption.keep(operation, &response);
        } else if !response.is_passing() {
            let goes_on = self.adapt(operation, endpoint, secrets, &response, tries).await?;
            return Ok(if goes_on { Verdict::Adapted } else { Verdict::Final(response) });
        }

        tries.may_have_landed |= response.is_ok() || response.status >= 500;
        let error = self.refusal(&response, operation.subject);
        Ok(Verdict::Retry(Transient { error, max_retries: None, retry_after_ms: retry_after_ms(&response) }))
    }

    async fn fetch(&self, operation: &Operation<'_>, endpoint: &Endpoint, secrets: &Secrets) -> Result<Attempt> {
        let plain = operation.address(endpoint);
        #[cfg(feature = "write")]
        let plain = self.with_checksum(plain, operation, endpoint);
        let signed = plain.authorize(operation.method, endpoint, secrets)?;

        let names = plain.headers.iter().map(|(name, _)| name);
        let request = Request {
            method: operation.method,
            url: &signed.url,
            headers: &signed.headers,
            public_headers: names.filter(|name| *name != s3::CUSTOMER_KEY).collect(),
            body: operation.body.as_ref(),
            keep: operation.keep,
            region: (endpoint.service == Service::S3).then(|| s3::signing_region(endpoint)),
            subject: operation.subject,
            is_write: operation.action == Action::Write,
            is_conditional: operation.is_conditional,
        };
        self.transport.fetch(request).await
    }

    /// Changes what a refusal asks to have changed, and tells whether there was anything.
    async fn adapt(
        &self,
        operation: &Operation<'_>,
        tried: &Endpoint,
        secrets: &Secrets,
        response: &Response,
        tries: &mut Tries,
    ) -> Result<bool> {
        if !tries.has_moved
            && let Some(region) = s3::region_to_follow(response, tried)
        {
            tries.has_moved = true;
            self.transport.learn(Lesson::Region(region))?;
            return Ok(true);
        }
        if let Some(lesson) = lesson_in(response, operation, tried) {
            self.transport.learn(lesson)?;
            return Ok(true);
        }
        if tries.has_renewed || !response.is_denial() {
            return Ok(false);
        }
        tries.has_renewed = self.transport.renew(secrets).await?;
        Ok(tries.has_renewed)
    }

    /// Exponential backoff with jitter, or as long as the server asks. Fails if that is too long for a call.
    fn delay_ms(&self, Transient { error, retry_after_ms, .. }: Transient, retries: u32) -> Result<u64> {
        if retry_after_ms > LONGEST_RETRY_AFTER_MS {
            let seconds = retry_after_ms.div_ceil(1000);
            let message = format!("{error}. The server asks for {seconds} seconds before another try (Retry-After)");
            return Err(Error::new(error.code(), message));
        }
        let longest = (FIRST_DELAY_MS << retries.min(16)).min(LONGEST_DELAY_MS);
        let delay = longest - self.transport.random() % (longest / 2);
        Ok(delay.max(retry_after_ms))
    }
}

/// Each lesson is drawn only while it has not been learnt, so the tries end.
fn lesson_in(response: &Response, operation: &Operation<'_>, tried: &Endpoint) -> Option<Lesson> {
    let starts_in_middle =
        !tried.lists_from_start && operation.start_parameter().is_some() && !operation.query.contains("&marker=");
    if starts_in_middle && matches!(response.status, 400 | 501) && !response.is_denial() {
        return Some(Lesson::ListFromStart);
    }
    if tried.service == Service::S3 { s3::lesson_in(response, tried) } else { None }
}

/// A status of success over a reply that says otherwise, or that stops before it says anything.
fn is_false_success(action: Action, service: Service, response: &mut Response) -> bool {
    match (action, response.status) {
        // A firewall's challenge is a 202, and 204 has no content.
        (Action::Read, 202 | 204) | (Action::Write | Action::WritePart, 202) => {
            response.read_text();
            return true;
        }
        // S3 and Azure never compress a file on the way.
        (Action::Read, _) => return matches!(service, Service::S3 | Service::Azure) && ends_early(response),
        _ => {}
    }
    // The caller says what these two mean.
    if !response.received.is_complete() || (action == Action::List && response.is_web_page()) {
        return false;
    }

    response.read_text();
    if response.text.trim_end().ends_with("</Error>") {
        return true;
    }
    let results = if service == Service::Azure { azure::result_elements(action) } else { s3::result_elements(action) };
    !results.is_empty() && !closes_element(&response.text, results)
}

/// Not every `fetch` fails when a body is shorter than it was announced.
fn ends_early(response: &Response) -> bool {
    response.status == 200
        && response.received.is_complete()
        && response.received.header("content-encoding").is_none()
        && response.received.length() < response.number("content-length")
}

/// How long a reply asks us to wait. A date is on the server's clock (RFC 9110, section 10.2.3).
fn retry_after_ms(response: &Response) -> u64 {
    let after = response.header("retry-after");
    if after.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return after.parse().map_or(0, |seconds: f64| (seconds * 1000.0) as u64);
    }
    let now = response.received.date("date").unwrap_or_else(|| chrono::Utc::now().timestamp_millis());
    response.received.date("retry-after").map_or(0, |then| (then - now).max(0) as u64)
}
