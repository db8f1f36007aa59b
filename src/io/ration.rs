//! A bound on the requests of a step that only reads, and so may fail at any point.

use std::cell::Cell;
use std::rc::Rc;

use super::Io;
use crate::bail;
use crate::error::Result;

/// What the clones of one [`Io`] may still ask of the store.
pub(super) struct Ration {
    max_requests: u64,
    left: Cell<u64>,
}

impl Ration {
    /// Counts one request, or refuses it.
    pub(super) fn take(&self) -> Result<()> {
        let Some(left) = self.left.get().checked_sub(1) else {
            bail!(
                Limit,
                "maxRequests is {}, which is too few to find out what to do and then do any",
                self.max_requests
            );
        };
        self.left.set(left);
        Ok(())
    }
}

impl Io {
    /// The same call, which fails with `LIMIT` rather than leave fewer than `kept` of its `max_requests`.
    pub(crate) fn rationed(&self, max_requests: Option<u64>, kept: u64) -> Io {
        let ration = max_requests.map(|max_requests| {
            let left = max_requests.saturating_sub(self.metrics().requests + kept);
            Rc::new(Ration { max_requests, left: Cell::new(left) })
        });
        Io { ration, ..self.clone() }
    }

    /// How many more requests [`Io::rationed`] allows.
    pub(crate) fn requests_left(&self) -> u64 {
        self.ration.as_ref().map_or(u64::MAX, |ration| ration.left.get())
    }
}
