//! Bounds on input, set well above real tables. Past one, the call fails with `LIMIT`.

/// One metadata file as stored: a commit, a manifest, a footer, a log file.
pub const METADATA_BYTES: usize = 128 << 20;

/// An Iceberg metadata file or manifest, which is read in parts, and its text after decompression.
pub const STREAMED_METADATA_BYTES: u64 = 512 << 20;

/// One Parquet page after decompression.
pub const DECOMPRESSED_BYTES: usize = 256 << 20;

/// What the heap may hold beyond twice the memory budget.
#[cfg(target_arch = "wasm32")]
pub const UNBUDGETED_BYTES: usize = 256 << 20;

/// One Avro block after decompression. Writers start a new one at about 64 kB.
pub const AVRO_BLOCK_BYTES: usize = 32 << 20;

/// Nesting of types and of values.
pub const SCHEMA_DEPTH: usize = 32;

/// Fields in one schema, nested ones included. Fields are found by search, so the work grows as the square of this.
pub const SCHEMA_FIELDS: usize = 20_000;

/// The widths of a schema's `fixed` fields together. A null takes its full width in memory.
pub const FIXED_BYTES: u64 = 16 << 20;

/// Nesting of a filter. A flat `AND` or `OR` is one level.
pub const FILTER_DEPTH: usize = 64;

/// Terms in a filter. A long literal or a wide struct counts as the terms that would fill its memory.
pub const FILTER_TERMS: usize = 1 << 20;

/// Terms in what `BETWEEN` and the like repeat, since nesting them would multiply the tree.
pub const REPEATED_TERMS: usize = 1000;

/// A `LIKE` pattern. Matching may take its length times that of the text.
pub const PATTERN_CHARACTERS: usize = 1000;

/// Values in one `IN` list.
pub const IN_LIST_VALUES: usize = 100_000;

/// Terms in a query outside its `WHERE`. Each may be compared with every key of `GROUP BY`.
pub const QUERY_TERMS: usize = 1 << 15;

/// Items in one clause of a query, and its aggregates.
pub const QUERY_ITEMS: usize = 4096;

/// What one call of `replace`, `repeat` or the like adds to a string.
pub const TEXT_GROWTH_BYTES: usize = 64 << 10;

/// The strings that one expression makes of one batch.
pub const COMPUTED_TEXT_BYTES: usize = 64 << 20;

/// The text of a filter or a query.
pub const FILTER_BYTES: usize = 4 << 20;

/// Items of a scan's `orderBy`.
pub const ORDER_KEYS: usize = 256;

/// How many times over a sort or a grouping that does not fit in memory may read its rows.
pub const QUERY_PASSES: u32 = 512;

/// How long a page's cursor works after its version has been replaced.
pub const CURSOR_LIFE_MS: i64 = 60 * 60 * 1000;

/// Different keys in the objects that one struct's type is taken from.
#[cfg(feature = "write")]
pub const INFERRED_FIELDS: usize = 10_000;

/// The message and the metadata of one commit.
#[cfg(feature = "write")]
pub const COMMIT_NOTE_BYTES: usize = 16 << 10;
