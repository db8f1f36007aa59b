//! Where the shared code enters Iceberg's writer.

use std::rc::Rc;

use async_trait::async_trait;

use super::transaction::IcebergTransaction;
use super::vacuum::{ownership, retained};
use crate::error::Result;
use crate::format::iceberg::open::Iceberg;
use crate::format::iceberg::state::TableState;
use crate::format::{self, Expiry, FormatWriter, Intent, Retained, Settings, Transaction};
use crate::io::{Entry, Io};

#[async_trait(?Send)]
impl FormatWriter for Iceberg {
    async fn create(&self, io: &Io, root: &str, intent: &Intent, settings: &Settings) -> Result<Box<dyn Transaction>> {
        Ok(Box::new(IcebergTransaction::create(io, root, settings.recorded_location.as_deref(), intent).await?))
    }

    async fn begin(&self, io: &Io, base: &Rc<dyn format::Snapshot>, intent: &Intent) -> Result<Box<dyn Transaction>> {
        let base = base.downcast::<TableState>()?;
        base.metadata.require_whole_history()?;
        Ok(Box::new(IcebergTransaction::begin(io, base, intent).await?))
    }

    async fn retained(
        &self,
        io: &Io,
        snapshot: &Rc<dyn format::Snapshot>,
        expiry: Expiry,
        listing: &[Entry],
    ) -> Result<Retained> {
        let table = snapshot.downcast::<TableState>()?;
        table.metadata.require_whole_history()?;
        retained::retained(&table, io, expiry, listing).await
    }

    fn named_file(&self, name: &str) -> bool {
        ownership::is_our_data_file(name) || ownership::is_manifest_or_list(name)
    }
}
