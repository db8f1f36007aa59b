//! From the caller's data to checked rows, and from rows to Parquet files.

mod blocks;
mod checksum;
mod encode;
#[cfg(any(test, feature = "testing"))]
pub mod fuzz;
pub mod gather;
mod input;
mod layout;
pub mod order;
mod output;
mod partition;
mod rules;
mod sink;
mod stats;
mod stored;
#[cfg(test)]
pub(crate) mod tests;
mod writer;

#[cfg(any(test, feature = "testing"))]
pub use input::Fixed;
pub use input::{Chunk, Fitter, Piece, Pieces, Source, batches, fit_given, in_row, settle_types};
pub use layout::*;
pub use partition::Partitioned;
pub use rules::Rules;
pub use sink::{ParquetOptions, ParquetSink, batch_bytes, buffer_limit};
pub use stats::{lower_prefix, upper_prefix};
pub use writer::{Arrangement, DataWriter, Lane};
