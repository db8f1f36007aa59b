//! What a store's error replies mean, and what to do about them.
//!
//! Only the reply's code is quoted: its text may repeat the request, secrets included.

use super::response::Response;
use super::transport::{Endpoint, Service, Subject};
use super::{HttpStore, s3};
use crate::error::{Code, Error};

/// Codes that ask for another try, though their status may not. The AWS SDKs retry the same ones.
const PASSING_CODES: &str = "BadDigest BandwidthLimitExceeded ClientDisconnect ConditionalRequestConflict \
    IncompleteBody InternalError KMS.ThrottlingException OperationAborted RequestLimitExceeded RequestThrottled \
    RequestTimeout SlowDown Throttling ThrottlingException TooManyRequests";

impl Response {
    pub(super) fn lacks_bucket(&self) -> bool {
        self.code_is("NoSuchBucket ContainerNotFound")
    }

    /// Another try may succeed.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..=504 | 506..) || self.code_is(PASSING_CODES)
    }

    pub(super) fn is_denial(&self) -> bool {
        matches!(self.status, 401 | 403) || self.has_expired() || self.code_is("InvalidToken")
    }

    /// A denial that blames no credential, which is also how some hosts say that a file is missing.
    pub(super) fn is_bare_denial(&self) -> bool {
        let blames_nothing =
            self.code.is_empty() || self.code_is("AccessDenied Forbidden AuthorizationPermissionMismatch");
        self.status == 403 && blames_nothing && !self.has_expired()
    }

    fn has_expired(&self) -> bool {
        if self.code_is("ExpiredToken TokenRefreshRequired ExpiredRequest") {
            return true;
        }
        let mut words = self.text.as_bytes().split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_');
        matches!(self.status, 400 | 401 | 403)
            && (words.any(|word| word.eq_ignore_ascii_case(b"expired"))
                || self.mentions("not valid in the specified time"))
    }

    /// As words, or as the name of a header.
    fn mentions_encryption(&self) -> bool {
        let text = self.text.to_ascii_lowercase();
        text.as_bytes().windows("server-side-encryption".len()).any(|words| {
            words.starts_with(b"server") && words[7..].starts_with(b"side") && words.ends_with(b"encryption")
        })
    }
}

impl HttpStore {
    /// The error for an answer that the caller cannot use.
    pub(super) fn refusal(&self, response: &Response, subject: Subject<'_>) -> Error {
        let verb = match subject.method {
            "GET" => "read",
            "LIST" => "list",
            "DELETE" => "delete",
            _ => "write",
        };
        let Response { status, code, .. } = response;
        let space = if code.is_empty() { "" } else { " " };
        let explain = |kind: Code, advice: &str| {
            Error::new(kind, format!("Cannot {verb} {}: HTTP {status}{space}{code}{advice}", subject.path))
        };

        if response.is_ok() && code.is_empty() {
            return explain(Code::Network, ", but the reply is cut short or is not the store's");
        }
        if response.lacks_bucket() {
            return explain(Code::NotFound, ". The bucket does not exist. Check its name and storage.endpoint");
        }
        if response.is_denial() {
            let advice = advice_on_denial(response, &self.transport.endpoint(), verb);
            return explain(Code::AccessDenied, &format!(". {advice}"));
        }
        if (matches!(status, 301 | 307) || response.code_is("AuthorizationHeaderMalformed"))
            && let Some(region) = s3::region_in(response)
        {
            let advice = format!(". The bucket is in another region: set storage.region to {region}");
            return explain(Code::InvalidArgument, &advice);
        }
        match status {
            300..400 => {
                explain(Code::Network, ". This redirect cannot be followed safely. Use the address that it leads to")
            }
            400 if response.mentions_encryption() => {
                explain(Code::InvalidArgument, ". Check that storage.encryption is what the file or bucket needs")
            }
            404 => explain(Code::NotFound, ""),
            405 | 501 => explain(Code::Unsupported, ". The server does not offer that"),
            413 | 507 => explain(Code::Limit, ". The store has no room for it"),
            _ => explain(Code::Network, ""),
        }
    }
}

fn advice_on_denial(response: &Response, endpoint: &Endpoint, verb: &str) -> String {
    let option = match endpoint.service {
        Service::S3 => "storage.credentials",
        Service::Gcs => "storage.token",
        Service::Azure => "storage.sas or storage.token",
        Service::Web => "storage.headers, or the token in the table's URL",
    };
    if response.received.lost_secrets() {
        return "A redirect led to another origin, where credentials are not sent. Use the address that it leads to"
            .into();
    }
    if !endpoint.is_home && !endpoint.has_secrets {
        return "It is on another origin than the table, and the table's credentials are not sent there".into();
    }
    if response.has_expired() {
        return format!("The credentials have expired. Renew {option}; a function there is called again in time");
    }
    match response.code.as_str() {
        "InvalidAccessKeyId" => format!("The store knows no such access key. Check {option} and storage.endpoint"),
        "SignatureDoesNotMatch" => format!("The signature is wrong. Check the secret key in {option}"),
        "RequestTimeTooSkewed" => "This machine's clock is wrong. Set it".into(),
        "InvalidObjectState" => "The file is archived. Restore it first".into(),
        code if code.ends_with("DomainForbidden") => "Set storage.addressing to \"virtual-hosted\"".into(),
        _ if !endpoint.has_secrets => format!("If it is not public, give {option}"),
        _ => format!("Check that {option} is right, and allowed to {verb} there"),
    }
}
