//! The bounds on queries and on computed text. Past one, the call fails with `LIMIT`.

/// Terms in a query outside its `WHERE`. Each may be compared with every key of `GROUP BY`.
pub const QUERY_TERMS: usize = 1 << 15;

/// Items in one clause of a query, and its aggregates.
pub const QUERY_ITEMS: usize = 4096;

/// What one call of `replace`, `repeat` or the like adds to a string.
pub const TEXT_GROWTH_BYTES: usize = 64 << 10;

/// The strings that one expression makes of one batch.
pub const COMPUTED_TEXT_BYTES: usize = 64 << 20;
