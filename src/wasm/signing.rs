//! AWS signatures for the catalogs' clients, which are in JavaScript.

use object_store::aws::AwsCredential;
use wasm_bindgen::prelude::*;

use crate::store::http::signing::{Scope, sign};
use crate::store::http::transport::Headers;

/// Gives the request's headers, the signature's among them, as names and values in turn.
///
/// `fields` holds the method, URL, service, region, key id, secret and session token (or an empty string), and then
/// header names and values.
#[wasm_bindgen(js_name = signV4)]
pub fn sign_v4(fields: Vec<String>, body: Vec<u8>) -> Option<Vec<String>> {
    let [method, url, service, region, key_id, secret, token, headers @ ..] = fields.as_slice() else { return None };
    let mut headers = Headers::from_flat(headers);
    let keys = keys(key_id, secret, token);
    sign(method, url, &mut headers, Some(body), &keys, Scope { service, region })?;

    let mut signed = Vec::new();
    for (name, value) in headers.iter() {
        signed.push(name.to_owned());
        signed.push(value.to_owned());
    }
    Some(signed)
}

/// An empty `token` stands for none.
pub(super) fn keys(key_id: &str, secret: &str, token: &str) -> AwsCredential {
    let token = (!token.is_empty()).then(|| token.to_owned());
    AwsCredential { key_id: key_id.to_owned(), secret_key: secret.to_owned(), token }
}
