//! The stores that tables lie in.

#[cfg(not(target_arch = "wasm32"))]
mod adapter;
#[cfg(target_arch = "wasm32")]
pub(crate) mod http;
#[cfg(not(target_arch = "wasm32"))]
mod native;

#[cfg(not(target_arch = "wasm32"))]
pub use native::{ConnectOptions, connect};
