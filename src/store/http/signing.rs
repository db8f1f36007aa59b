//! AWS Signature Version 4, by `object_store`'s authorizer, and the digests that it asks its user for.

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, HeaderValue};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, HttpRequest, Signer, SigningAlgorithm,
};
use sha2::{Digest, Sha256};

use super::transport::Headers;

/// A proxy or a runtime may change other headers on the way, and only these have to be signed.
const SIGNED_PREFIXES: [&str; 3] = ["x-amz-", "if-", "content-md5"];

/// What a signature holds for.
pub struct Scope<'a> {
    pub service: &'a str,
    pub region: &'a str,
}

/// Adds the signature to `headers`. Without a `body` the payload goes unsigned, which only S3 allows.
///
/// `None` if the URL or a header is not valid.
pub fn sign(
    method: &str,
    url: &str,
    headers: &mut Headers,
    body: Option<Vec<u8>>,
    keys: &AwsCredential,
    Scope { service, region }: Scope<'_>,
) -> Option<()> {
    // The authorizer panics on text that no header can hold.
    let texts = [service, region, &keys.key_id, keys.token.as_deref().unwrap_or_default()];
    if texts.iter().any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return None;
    }

    let signs_payload = body.is_some();
    let mut request = HttpRequest::new(body.unwrap_or_default().into());
    *request.method_mut() = method.parse().ok()?;
    *request.uri_mut() = url.parse().ok()?;
    for (name, value) in headers.iter() {
        if SIGNED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
            request.headers_mut().insert(name.parse::<HeaderName>().ok()?, HeaderValue::from_str(value).ok()?);
        }
    }

    let authorizer = AwsAuthorizer::new(keys, service, region).with_crypto(&Crypto);
    authorizer.with_sign_payload(signs_payload).try_authorize(&mut request, None).ok()?;
    for (name, value) in request.headers() {
        // `fetch` sets this one itself.
        if name != http::header::HOST {
            headers.set(name.as_str(), value.to_str().ok()?);
        }
    }
    Some(())
}

/// SHA-256 and its HMAC.
#[derive(Debug)]
pub struct Crypto;

impl CryptoProvider for Crypto {
    fn digest(&self, _: DigestAlgorithm) -> object_store::Result<Box<dyn DigestContext>> {
        Ok(Box::new(Hashing { state: Sha256::new(), output: [0; 32] }))
    }

    fn hmac(&self, _: DigestAlgorithm, secret: &[u8]) -> object_store::Result<Box<dyn HmacContext>> {
        let state = Hmac::<Sha256>::new_from_slice(secret).map_err(|_| unsupported("this HMAC key"))?;
        Ok(Box::new(Hashing { state, output: [0; 32] }))
    }

    fn sign(&self, _: SigningAlgorithm, _: &[u8]) -> object_store::Result<Box<dyn Signer>> {
        Err(unsupported("RSA"))
    }
}

fn unsupported(what: &str) -> object_store::Error {
    object_store::Error::NotSupported { source: what.into() }
}

struct Hashing<State> {
    state: State,
    output: [u8; 32],
}

impl DigestContext for Hashing<Sha256> {
    fn update(&mut self, data: &[u8]) {
        self.state.update(data);
    }

    fn finish(&mut self) -> object_store::Result<&[u8]> {
        self.output = self.state.clone().finalize().into();
        Ok(&self.output)
    }
}

impl HmacContext for Hashing<Hmac<Sha256>> {
    fn update(&mut self, data: &[u8]) {
        self.state.update(data);
    }

    fn finish(&mut self) -> object_store::Result<&[u8]> {
        self.output = self.state.clone().finalize().into_bytes().into();
        Ok(&self.output)
    }
}
