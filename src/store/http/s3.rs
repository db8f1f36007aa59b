//! The rules of Amazon S3 and of the stores that speak its API. Each names its page in the S3 API reference.

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};

use super::request::Action;
use super::response::{Response, element};
use super::transport::{Encryption, Endpoint, Headers, Lesson, Service};

/// The header that holds the secret.
pub const CUSTOMER_KEY: &str = "x-amz-server-side-encryption-customer-key";

/// As `Content-MD5` has it.
pub fn md5(bytes: &[u8]) -> String {
    BASE64_STANDARD.encode(Md5::digest(bytes).as_slice())
}

pub fn signing_region(endpoint: &Endpoint) -> &str {
    endpoint.region.as_deref().unwrap_or("us-east-1")
}

/// S3 answers 400 to a request with encryption headers that it does not take. Its own keys are chosen when an object is
/// made (PutObject, CreateMultipartUpload). A customer's key is not stored, so it goes wherever the content does.
pub fn add_encryption(action: Action, encryption: &Encryption, headers: &mut Headers) {
    use Action::*;
    match (encryption, action) {
        (Encryption::Customer { key }, Read | Write | BeginUpload | WritePart | CompleteUpload) => {
            // The bits past the key's last byte need not be zero, which a strict decoder would refuse.
            let config = base64::engine::GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
            let bytes = base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(key.as_bytes());
            headers.set("x-amz-server-side-encryption-customer-algorithm", "AES256");
            headers.set(CUSTOMER_KEY, key);
            headers.set("x-amz-server-side-encryption-customer-key-md5", &md5(&bytes.unwrap_or_default()));
        }
        #[cfg(feature = "write")]
        (Encryption::Managed { algorithm, key_id }, Write | BeginUpload) => {
            headers.set("x-amz-server-side-encryption", algorithm);
            if let Some(key_id) = key_id {
                headers.set("x-amz-server-side-encryption-aws-kms-key-id", key_id);
            }
        }
        _ => {}
    }
}

/// How the element that ends a good reply starts. S3 may send its 200 before it knows the outcome
/// (CompleteMultipartUpload).
pub fn result_elements(action: Action) -> &'static [&'static str] {
    match action {
        Action::List => &["ListBucket", "ListObjects"],
        Action::BeginUpload => &["InitiateMultipartUpload", "CreateMultipartUpload"],
        Action::CompleteUpload => &["CompleteMultipartUpload"],
        Action::DeleteBatch => &["DeleteResult", "DeleteObjects"],
        _ => &[],
    }
}

/// What a refusal asks for that `tried` did not do.
pub fn lesson_in(response: &Response, tried: &Endpoint) -> Option<Lesson> {
    // PutObject: a bucket with a default Object Lock retention takes no upload without a checksum.
    #[cfg(feature = "write")]
    if !tried.sends_checksums
        && response.status == 400
        && ["content-md5", "contentmd5", "x-amz-checksum"].iter().any(|name| response.mentions(name))
    {
        return Some(Lesson::SendChecksums);
    }
    // How Alibaba OSS and Tencent COS refuse an address with the bucket in its path.
    if !tried.has_addressing && response.code_is("SecondLevelDomainForbidden PathStyleDomainForbidden") {
        return Some(Lesson::VirtualHosted);
    }
    (tried.has_spare_keys && response.is_denial()).then_some(Lesson::UseSpareKeys)
}

/// The other region that S3 names, unless the caller insists on one.
pub fn region_to_follow(response: &Response, tried: &Endpoint) -> Option<String> {
    if tried.service != Service::S3 || !tried.follows_region || !matches!(response.status, 301 | 307 | 400) {
        return None;
    }
    region_in(response).filter(|region| Some(region) != tried.region.as_ref())
}

/// The region that a reply names, or that its redirect leads to.
pub fn region_in(response: &Response) -> Option<String> {
    let target = response.header("location");
    let header = response.header("x-amz-bucket-region");

    // A presigned target needs no signature of ours.
    let parameters = target.to_ascii_lowercase().replace('?', "&");
    let is_presigned = parameters.contains("&signature=") || parameters.contains("&x-amz-signature=");
    let in_headers = if is_presigned { None } else { as_region(&header).or_else(|| region_of_host(&target)) };

    let region = in_headers
        .or_else(|| as_region(element(&response.text, "Region")?))
        .or_else(|| region_of_host(element(&response.text, "Endpoint")?));
    region.map(str::to_owned)
}

/// It becomes part of a host name.
fn as_region(name: &str) -> Option<&str> {
    let is_label = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    (is_label && (1..=40).contains(&name.len())).then_some(name)
}

/// From `s3.REGION.amazonaws.com`, `s3.dualstack.REGION.amazonaws.com` or `s3-REGION.amazonaws.com`.
fn region_of_host(text: &str) -> Option<&str> {
    let host = &text[..text.find(".amazonaws.com")?];
    let label_start = host.bytes().rposition(|byte| b"./".contains(&byte)).map_or(0, |at| at + 1);
    let (before, label) = host.split_at(label_start);
    let region = match label.strip_prefix("s3-") {
        Some(region) => region,
        None if before.ends_with("s3.") || before.ends_with("s3.dualstack.") => label,
        None => return None,
    };
    // As in `eu-west-1`, and not `external-1` or `accelerate`.
    let is_region = matches!(region.as_bytes(), [_, _, b'-', .., b'0'..=b'9']);
    as_region(region).filter(|_| is_region)
}
