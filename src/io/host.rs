//! What a runtime supplies for one call.

use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use serde::Serialize;

use super::Store;
use crate::error::Result;

/// What a call has done so far.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Metrics {
    pub requests: u64,
    pub bytes: u64,
    pub rows: u64,
    pub files_done: u64,
    pub files_total: u64,
    pub files_read: u64,
    pub files_skipped: u64,
    pub row_groups_read: u64,
    pub row_groups_skipped: u64,
    pub pages_read: u64,
    pub pages_skipped: u64,
}

/// A request about the opened table, with its REST body.
pub enum CatalogCall {
    Load,
    Create(String),
    Commit(String),
}

pub struct CatalogReply {
    /// Zero when the reply was lost.
    pub status: u16,
    pub body: Bytes,
}

#[async_trait(?Send)]
pub trait Host {
    fn store(&self) -> &dyn Store;
    fn single_writer(&self) -> bool;
    fn has_catalog(&self) -> bool;
    async fn catalog(&self, call: CatalogCall) -> Result<CatalogReply>;

    fn aborted(&self) -> bool;
    /// A host for the same call that an abort does not reach.
    fn shielded(&self) -> Rc<dyn Host>;

    fn now_ms(&self) -> i64;
    /// Ends early on an abort.
    async fn sleep(&self, ms: u64);
    /// Yields to the event loop when it is due a turn.
    async fn breathe(&self);
    fn random(&self) -> u64;
    fn zone_offset_ms(&self, zone: &str, at_ms: i64) -> Option<i64>;

    /// Requests made and bytes moved so far, retries included.
    fn traffic(&self) -> (u64, u64);
    fn report(&self, metrics: &Metrics);
}
