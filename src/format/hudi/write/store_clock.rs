//! Keeps our instants out of the future when this device's clock runs fast.
//!
//! Spark names its instants by its own clock, whatever the timeline holds, and the file with the later instant wins.
//! So its changes would lose to an earlier one of ours from the future. The time at which the store got one of our
//! files shows how far ahead we are, and instants are then named by the store's clock.

use std::rc::Rc;

use crate::error::Result;
use crate::io::Io;

/// A smaller lead is left alone. Stores give their times in whole seconds.
const TOLERANCE_MS: i64 = 5000;

const CACHE_KEY: &str = "hudi clock lead";

/// How far this device's clock is known to be ahead of the store's.
pub fn lead_ms(io: &Io) -> i64 {
    io.cached::<i64>(CACHE_KEY).map_or(0, |lead_ms| *lead_ms)
}

/// A moment just before a file was sent to the store.
#[derive(Clone, Copy)]
pub struct Reading {
    device_ms: i64,
    /// What was known at that moment.
    lead_ms: i64,
}

impl Reading {
    /// The present.
    pub fn now(io: &Io) -> Reading {
        Reading { device_ms: io.now_ms(), lead_ms: lead_ms(io) }
    }

    /// Learns from the store's time of the file. It says whether a time chosen at this moment lay in the future.
    pub fn was_ahead_of(self, io: &Io, stored_ms: Option<i64>) -> bool {
        let Some(stored_ms) = stored_ms.filter(|ms| *ms > 0) else { return false };
        let lead_ms = self.device_ms.saturating_sub(stored_ms).max(0);
        if lead_ms.abs_diff(self.lead_ms) > TOLERANCE_MS.unsigned_abs() {
            io.cache(CACHE_KEY, Rc::new(if lead_ms > TOLERANCE_MS { lead_ms } else { 0 }), 0);
        }
        lead_ms - self.lead_ms > TOLERANCE_MS
    }

    /// As [`Reading::was_ahead_of`], at the cost of a request.
    pub async fn was_ahead_of_file(self, io: &Io, path: &str) -> Result<bool> {
        Ok(self.was_ahead_of(io, io.find(path).await?.and_then(|found| found.modified_ms)))
    }
}
