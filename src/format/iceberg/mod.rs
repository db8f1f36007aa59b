//! Apache Iceberg, format versions 1 to 3. "The specification" is <https://iceberg.apache.org/spec/>, and "Java" is its
//! reference library.
//!
//! Each module imports only those above it:
//!
//! | module | job |
//! | --- | --- |
//! | `metadata` | reads a table metadata file as it arrives |
//! | `locate` | finds the current one |
//! | `time_travel` | finds the snapshot that was current at a time |
//! | `state` | holds a loaded table: its metadata, and a position in its history |
//! | `manifest` | reads manifest lists and manifests |
//! | `scan` | plans scans, and lists changes |
//! | `snapshot`, `open` | implement the traits for reading |
//! | `write` | commits and vacuums, behind the feature `write` |

#[cfg(all(feature = "write", any(test, feature = "testing")))]
pub mod fuzz;
mod locate;
mod manifest;
mod metadata;
mod open;
mod scan;
mod snapshot;
mod state;
#[cfg(test)]
#[cfg(feature = "write")]
mod tests;
mod time_travel;
#[cfg(feature = "write")]
mod write;

pub use open::Iceberg;
