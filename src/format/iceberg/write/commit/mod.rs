//! Makes new metadata the current one, by path or through a catalog ("Optimistic Concurrency" in the specification).

pub mod attempt;
pub mod hint_update;
mod next_file;
pub mod rest;
