//! Keeps a vacuum within `maxRequests`. Deleting can stop anywhere; deciding what to delete cannot.

use crate::bail;
use crate::error::Result;
use crate::io::Io;

/// The requests that a call may make.
#[derive(Clone, Copy)]
pub struct Allowance(pub Option<u64>);

impl Allowance {
    /// A look at the table's newest version, and one delete.
    pub const AFTER_LISTING: u64 = 4;

    /// The commit that expires versions, a look at what the table then needs, and one delete.
    pub const TO_EXPIRE: u64 = 12;

    /// How many are not made yet.
    pub fn left(self, io: &Io) -> u64 {
        self.0.map_or(u64::MAX, |most| most.saturating_sub(io.metrics().requests))
    }

    /// Fails unless so many are left: calling again would get no further.
    pub fn require(self, io: &Io, requests: u64, purpose: &str) -> Result<()> {
        if let Some(most) = self.0.filter(|_| self.left(io) < requests) {
            bail!(Limit, "maxRequests is {most}, which is too few {purpose} and then delete any");
        }
        Ok(())
    }
}
