//! AWS Signature Version 4, for S3 and for catalogs, and the one digest that Web Crypto lacks.

use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderName, HeaderValue};
use md5::Md5;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    CryptoProvider, DigestAlgorithm, DigestContext, HmacContext, HttpRequest, Signer, SigningAlgorithm,
};
use sha2::{Digest, Sha256};
use wasm_bindgen::prelude::*;

/// Gives the request's headers, the signature's among them, as names and values in turn.
///
/// `fields` holds the method, URL, service, region, key id, secret and session token (or an empty string), and then
/// header names and values. Without a `body` the payload goes unsigned, which only S3 allows.
#[wasm_bindgen(js_name = signV4)]
pub fn sign_v4(fields: Vec<String>, body: Option<Vec<u8>>) -> Option<Vec<String>> {
    let [method, url, service, region, key_id, secret, token, headers @ ..] = fields.as_slice() else { return None };
    // The authorizer panics on text that no header can hold.
    if [service, region, key_id, token].iter().any(|text| !text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return None;
    }
    let signs_payload = body.is_some();
    let mut request = HttpRequest::new(body.unwrap_or_default().into());
    *request.method_mut() = method.parse().ok()?;
    *request.uri_mut() = url.parse().ok()?;
    for [name, value] in headers.as_chunks().0 {
        request.headers_mut().insert(name.parse::<HeaderName>().ok()?, HeaderValue::from_str(value).ok()?);
    }
    let token = (!token.is_empty()).then(|| token.clone());
    let credential = AwsCredential { key_id: key_id.clone(), secret_key: secret.clone(), token };
    let authorizer = AwsAuthorizer::new(&credential, service, region).with_crypto(&Crypto);
    authorizer.with_sign_payload(signs_payload).try_authorize(&mut request, None).ok()?;
    let mut signed = Vec::new();
    for (name, value) in request.headers() {
        signed.extend([name.as_str().to_owned(), value.to_str().ok()?.to_owned()]);
    }
    Some(signed)
}

/// S3 asks for it as `Content-MD5`, and beside a customer's key.
#[wasm_bindgen]
pub fn md5(bytes: &[u8]) -> Vec<u8> {
    Md5::digest(bytes).to_vec()
}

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
