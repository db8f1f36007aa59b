//! S3, Google Cloud Storage, Azure and static hosts, over a [`Transport`].
//!
//! Every request takes one way. [`HttpStore::send`] addresses and signs it, sends it, and tries again until it has an
//! answer that another try would not change. The module that asked then says what that answer means.

mod azure;
mod listing;
mod reading;
mod refusals;
mod request;
mod response;
mod resuming;
mod s3;
mod sending;
pub mod signing;
pub mod transport;
#[cfg(feature = "write")]
mod write;

use std::rc::Rc;

pub use reading::WholeFiles;
use transport::Transport;

/// One bucket, container or host, for one call. Its methods are those of [`crate::io::Store`].
#[derive(Clone)]
pub struct HttpStore {
    transport: Rc<dyn Transport>,
    whole_files: Rc<WholeFiles>,
}

impl HttpStore {
    /// The stores of one call share `whole_files`.
    pub fn new(transport: Rc<dyn Transport>, whole_files: Rc<WholeFiles>) -> HttpStore {
        HttpStore { transport, whole_files }
    }
}
