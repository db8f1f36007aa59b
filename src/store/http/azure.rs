//! The rules of Azure Blob Storage and OneLake. Each names its page in the Azure Storage REST reference.

use super::request::Action;
use super::transport::Headers;

const VERSION: &str = "2023-11-03";
/// List Blobs: the first version with `startFrom`.
const VERSION_WITH_START: &str = "2026-02-06";

/// Versioning: with a SAS only `api-version` counts, and else the request runs at the version of the SAS.
pub fn add_version(action: Action, has_sas: bool, query: &mut String, headers: &mut Headers) {
    let version = if query.contains("&startFrom=") { VERSION_WITH_START } else { VERSION };
    match action {
        // Without the header, a read needs no CORS preflight.
        Action::Read if has_sas => {}
        // Before 2020-10-02 a listing does not mark directories.
        Action::List if has_sas => {
            query.push_str("&api-version=");
            query.push_str(version);
        }
        _ => headers.set("x-ms-version", version),
    }
}

/// A SAS may name an `api-version` too, and Azure refuses a parameter that comes twice.
pub fn without_repeated_version(sas: &str, url: &str) -> String {
    let has_version = url.contains("&api-version=");
    let is_repeated = |parameter: &str| has_version && parameter.starts_with("api-version=");
    let kept: Vec<&str> = sas.split('&').filter(|parameter| !is_repeated(parameter)).collect();
    kept.join("&")
}

/// The element that ends a good reply.
pub fn result_elements(action: Action) -> &'static [&'static str] {
    if action == Action::List { &["EnumerationResults"] } else { &[] }
}
