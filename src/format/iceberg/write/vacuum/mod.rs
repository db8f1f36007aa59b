//! What a vacuum gives up and what it keeps. It goes `ownership` → `store_times` → `expiry` → `retained`.

pub mod expiry;
pub mod findings;
pub mod ownership;
pub mod retained;
pub mod store_times;
