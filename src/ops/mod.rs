//! The verbs of the API, over any format.

pub mod change;
mod feed;
mod inspect;
mod query;
mod scan;
mod tasks;

use serde::Deserialize;

pub use feed::changes;
pub use inspect::{explain, files, health, partitions};
pub use query::{Query, Source};
pub use scan::{Rows, count, scan};
pub use tasks::{Work, plan};

use crate::err;
use crate::error::Result;
use crate::format::At;
use crate::model::time;

/// A point in history, as a request spells it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Point {
    Version(String),
    Timestamp(String),
    Ref(String),
}

impl Point {
    pub fn to_at(&self) -> Result<At> {
        Ok(match self {
            Point::Version(version) => At::Version(version.clone()),
            Point::Ref(name) => At::Ref(name.clone()),
            Point::Timestamp(text) => {
                let millis = time::parse_timestamp(text).and_then(|n| i64::try_from(n.div_euclid(1_000_000)).ok());
                At::Timestamp(millis.ok_or_else(|| err!(InvalidArgument, "'{text}' is not an ISO 8601 timestamp"))?)
            }
        })
    }
}
