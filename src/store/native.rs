//! What a program without JavaScript has: the system's clock and randomness, and any `object_store` store.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::ObjectStore;

use super::adapter::Adapter;
use crate::err;
use crate::error::Result;
use crate::io::{CatalogCall, CatalogReply, DEFAULT_BUDGET, Host, Io, Memory, Metrics, Store};

/// How to reach a table.
#[derive(Clone, Debug)]
pub struct ConnectOptions {
    /// Locations in the same store, beside the table's root, whose files the table may name. A clone needs its source.
    pub allow: Vec<String>,
    /// The bytes that calls and the cache of metadata may hold together; 48 MiB by default.
    pub memory_budget: usize,
    /// Promises that nothing else writes, which allows a store without conditional writes.
    pub single_writer: bool,
}

impl Default for ConnectOptions {
    fn default() -> ConnectOptions {
        ConnectOptions { allow: Vec::new(), memory_budget: DEFAULT_BUDGET, single_writer: false }
    }
}

/// The way to the table whose root is at `root`, such as `s3://bucket/trips`.
///
/// `store` stands for the root's bucket, so that this table's keys start with `trips/`. It makes its own retries.
/// Files outside the root are refused, unless [`ConnectOptions::allow`] has them.
pub fn connect(store: Arc<dyn ObjectStore>, root: &str, options: ConnectOptions) -> Io {
    let adapter = Rc::new(Adapter::new(store, root, &options.allow));
    let host = NativeHost { adapter, single_writer: options.single_writer };
    Io::new(Rc::new(host), Rc::new(Memory::new(options.memory_budget)), 0)
}

#[derive(Clone)]
struct NativeHost {
    adapter: Rc<Adapter>,
    single_writer: bool,
}

#[async_trait(?Send)]
impl Host for NativeHost {
    fn store(&self) -> &dyn Store {
        self.adapter.as_ref()
    }

    fn single_writer(&self) -> bool {
        self.single_writer
    }

    fn has_catalog(&self) -> bool {
        false
    }

    async fn catalog(&self, _: CatalogCall) -> Result<CatalogReply> {
        Err(err!(Unsupported, "catalogs are reached only from JavaScript"))
    }

    /// A caller in Rust drops the future instead.
    fn aborted(&self) -> bool {
        false
    }

    fn shielded(&self) -> Rc<dyn Host> {
        Rc::new(self.clone())
    }

    fn now_ms(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
    }

    async fn sleep(&self, ms: u64) {
        futures_timer::Delay::new(Duration::from_millis(ms)).await;
    }

    async fn yield_now(&self) {}

    fn random(&self) -> u64 {
        rand::random()
    }

    /// The crate carries no table of zones.
    fn zone_offset_ms(&self, zone: &str, _: i64) -> Option<i64> {
        (zone == "UTC").then_some(0)
    }

    fn traffic(&self) -> (u64, u64) {
        self.adapter.traffic()
    }

    fn report(&self, _: &Metrics) {}
}
