//! One memory budget for all calls of an instance. The cache lives in what they leave free.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::cache::Cache;
use super::{Call, Io, Share};
use crate::err;
use crate::error::{Error, Result};

/// The memory budget in bytes, unless another is set.
pub const DEFAULT_BUDGET: usize = 48 << 20;

/// Waiting is by timer, because workerd lets no request wake another.
const POLL_MS: u64 = 5;

/// After this long without a release, a waiter may take the room kept for [`Reservation::grow`].
const COURTESY_MS: u64 = 250;

/// After this long without a release, the holders are waiting too, or have been abandoned.
const PATIENCE_MS: u64 = 10_000;

/// A memory budget, and the metadata that is cached within it. Calls that share one wait for each other's room.
pub struct Memory {
    budget: Cell<usize>,
    reserved: Cell<usize>,
    /// Counts the times that memory was given back, which tells a waiter that others make progress.
    releases: Cell<u64>,
    pub(super) cache: RefCell<Cache>,
}

impl Memory {
    /// An unused budget of this many bytes.
    pub fn new(budget: usize) -> Memory {
        Memory { budget: Cell::new(budget), reserved: Cell::new(0), releases: Cell::new(0), cache: RefCell::default() }
    }

    /// Changes the budget. The cache shrinks at once, while running calls keep what they hold.
    pub fn set_budget(&self, budget: usize) {
        self.budget.set(budget);
        self.trim_cache();
    }

    /// The bytes that running calls hold.
    pub fn reserved(&self) -> usize {
        self.reserved.get()
    }

    /// The bytes of cached metadata.
    pub fn cached(&self) -> usize {
        self.cache.borrow().bytes()
    }

    pub(super) fn cache_capacity(&self) -> usize {
        self.free().min(Share::Cache.of(self.budget.get()))
    }

    fn free(&self) -> usize {
        self.budget.get().saturating_sub(self.reserved.get())
    }

    fn trim_cache(&self) {
        self.cache.borrow_mut().shrink_to(self.cache_capacity());
    }
}

/// A share of the budget, given back on drop.
pub struct Reservation {
    call: Rc<Call>,
    bytes: usize,
    what: &'static str,
}

impl Reservation {
    /// The size of the share.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more, or fails with `LIMIT`. It never waits.
    pub(crate) fn grow(&mut self, bytes: usize) -> Result<()> {
        let memory = &self.call.memory;
        if bytes > memory.free() {
            return Err(self.over_budget(bytes));
        }
        self.bytes += bytes;
        self.call.reserved.set(self.call.reserved.get() + bytes);
        memory.reserved.set(memory.reserved.get() + bytes);
        memory.trim_cache();
        Ok(())
    }

    /// Grows or shrinks to `bytes`.
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes {
            return self.grow(bytes - self.bytes);
        }
        self.release(self.bytes - bytes);
        Ok(())
    }

    fn release(&mut self, bytes: usize) {
        let memory = &self.call.memory;
        self.bytes -= bytes;
        self.call.reserved.set(self.call.reserved.get() - bytes);
        memory.reserved.set(memory.reserved.get() - bytes);
        memory.releases.set(memory.releases.get() + u64::from(bytes > 0));
    }

    fn over_budget(&self, more: usize) -> Error {
        let memory = &self.call.memory;
        err!(
            Limit,
            "the memory budget of {} kB has no room for {}: {} kB are needed and {} kB are in use for other things. \
             Raise it with configure({{ memoryBudget }})",
            memory.budget.get() >> 10,
            self.what,
            self.bytes.saturating_add(more).div_ceil(1024),
            (memory.reserved.get() - self.bytes) >> 10
        )
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release(self.bytes);
    }
}

impl Io {
    /// The bytes that all calls together may hold.
    pub(crate) fn budget(&self) -> usize {
        self.call.memory.budget.get()
    }

    /// An empty reservation, to grow.
    pub(crate) fn reservation(&self, what: &'static str) -> Reservation {
        Reservation { call: self.call.clone(), bytes: 0, what }
    }

    /// Takes `bytes` of the budget, and waits while other calls hold the room.
    ///
    /// Fails with `LIMIT` when waiting cannot help; `what` names the use in that error.
    pub async fn reserve(&self, bytes: usize, what: &'static str) -> Result<Reservation> {
        let memory = &self.call.memory;
        let mut releases = memory.releases.get();
        let mut idle_ms = 0;
        loop {
            let own = self.call.reserved.get();
            let is_alone = own == memory.reserved();
            let is_hopeless = bytes > self.budget().saturating_sub(own) || idle_ms >= PATIENCE_MS;
            // Growth cannot wait, so leave the other calls some room for it.
            let headroom = if idle_ms < COURTESY_MS { self.share(Share::Headroom) } else { 0 };
            let fits = bytes <= memory.free().saturating_sub(headroom);

            if fits || is_alone || is_hopeless {
                let mut reservation = self.reservation(what);
                reservation.grow(bytes)?;
                return Ok(reservation);
            }

            self.sleep(POLL_MS).await?;
            idle_ms = if releases == memory.releases.get() { idle_ms + POLL_MS } else { 0 };
            releases = memory.releases.get();
        }
    }

    /// For optional read-ahead: succeeds only while half of the budget stays free.
    pub(crate) fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        if bytes > self.call.memory.free().checked_sub(self.share(Share::FreeOfReadAhead))? {
            return None;
        }
        let mut reservation = self.reservation("reading ahead");
        reservation.grow(bytes).ok().map(|()| reservation)
    }
}
