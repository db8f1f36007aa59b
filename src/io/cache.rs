//! Decoded metadata, kept between calls. Anything here can be fetched again.

use std::any::Any;
use std::collections::HashMap;
use std::rc::Rc;

use super::Io;

/// Tables are never closed, so the entries of all but the most recently used ones are dropped.
const TABLES: usize = 64;

/// Keeps the search for the oldest entry short.
const ENTRIES: usize = 4096;

const ENTRY_OVERHEAD: usize = 96;

#[derive(Default)]
pub(super) struct Cache {
    slots: HashMap<(u32, String), Slot>,
    /// Least recently used first.
    scopes: Vec<u32>,
    clock: u64,
    bytes: usize,
}

struct Slot {
    value: Rc<dyn Any>,
    bytes: usize,
    used: u64,
}

impl Cache {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes || self.slots.len() >= ENTRIES {
            let oldest = self.slots.iter().min_by_key(|(_, slot)| slot.used).map(|(key, _)| key.clone());
            let Some(oldest) = oldest else { return };
            self.remove(&oldest);
        }
    }

    fn get(&mut self, scope: u32, key: &str) -> Option<Rc<dyn Any>> {
        let slot = self.slots.get_mut(&(scope, key.to_owned()))?;
        self.clock += 1;
        slot.used = self.clock;
        let value = slot.value.clone();
        self.touch(scope);
        Some(value)
    }

    fn insert(&mut self, scope: u32, key: &str, value: Rc<dyn Any>, bytes: usize, capacity: usize) {
        let bytes = bytes.saturating_add(key.len() + ENTRY_OVERHEAD);
        let key = (scope, key.to_owned());
        self.remove(&key);
        let Some(room) = capacity.checked_sub(bytes) else { return };
        self.touch(scope);
        self.shrink_to(room);
        self.clock += 1;
        self.bytes += bytes;
        self.slots.insert(key, Slot { value, bytes, used: self.clock });
    }

    fn remove(&mut self, key: &(u32, String)) {
        self.bytes -= self.slots.remove(key).map_or(0, |slot| slot.bytes);
    }

    fn touch(&mut self, scope: u32) {
        self.scopes.retain(|other| *other != scope);
        self.scopes.push(scope);
        if self.scopes.len() > TABLES {
            let stale = self.scopes.remove(0);
            self.slots.retain(|(scope, _), _| *scope != stale);
            self.bytes = self.slots.values().map(|slot| slot.bytes).sum();
        }
    }
}

impl Io {
    /// Keys are private to the opened table.
    pub(crate) fn cached<T: 'static>(&self, key: &str) -> Option<Rc<T>> {
        self.cached_any(key)?.downcast().ok()
    }

    /// Keeps a finished value, which must not hold an `Io` or a `Reservation`. One too large is not kept.
    pub(crate) fn cache<T: 'static>(&self, key: &str, value: Rc<T>, bytes: usize) {
        self.cache_any(key, value, bytes);
    }

    fn cached_any(&self, key: &str) -> Option<Rc<dyn Any>> {
        self.call.memory.cache.borrow_mut().get(self.call.scope, key)
    }

    fn cache_any(&self, key: &str, value: Rc<dyn Any>, bytes: usize) {
        let memory = &self.call.memory;
        memory.cache.borrow_mut().insert(self.call.scope, key, value, bytes, memory.cache_capacity());
    }
}
