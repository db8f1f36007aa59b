//! Adds to the log. A table's rules are checked here, before anything is uploaded.

pub mod checkpoint;
pub mod clones;
mod commit;
mod define;
mod landing;
mod layout;
mod ownership;
mod settings;
mod stats;
mod transaction;
mod vacuum;

use std::rc::Rc;

pub use ownership::is_named_by_us;
pub use vacuum::retained;

use super::log::Log;
use super::properties;
use super::snapshot::DeltaSnapshot;
use crate::bail;
use crate::error::Result;
use crate::format::{Intent, Operation, Transaction};
use crate::io::Io;
use clones::Release;
use transaction::DeltaTransaction;

pub fn create(io: &Io, root: &str, intent: &Intent) -> Result<Box<dyn Transaction>> {
    if intent.format_version.is_some() {
        bail!(
            InvalidArgument,
            "formatVersion does not apply to Delta, whose protocol follows from the features in use"
        );
    }
    let Some(definition) = &intent.definition else { bail!(InvalidArgument, "a new table needs a schema") };
    let table = Rc::new(define::new_table(io, definition)?);
    Ok(Box::new(DeltaTransaction::start(io, Log::new(io, root), table, intent, None)?))
}

pub async fn begin(base: Rc<DeltaSnapshot>, io: &Io, intent: &Intent) -> Result<Box<dyn Transaction>> {
    use Operation::*;
    let old = &base.table;
    old.check_writable()?;
    if old.is_on(properties::APPEND_ONLY)
        && matches!(intent.operation, Overwrite | Delete | Update | Upsert | Restore(_))
    {
        bail!(Unsupported, "the table is append-only ({}), so its rows cannot be changed", properties::APPEND_ONLY);
    }
    let (log, table, source) = match (&intent.operation, &intent.definition) {
        (CreateRef { .. } | FastForward { .. }, _) => {
            bail!(Unsupported, "Delta has no branches or tags")
        }
        (Clone(root), _) => (Log::new(io, root), Rc::new(define::cloned(io, old)?), Some(base.clone())),
        (Restore(earlier), _) => {
            let earlier = earlier.downcast::<DeltaSnapshot>()?;
            (base.log.clone(), Rc::new(define::restored(old, &earlier.table)?), Some(earlier))
        }
        (Alter, Some(definition)) => {
            let table = define::altered(io, old, definition)?;
            define::compatible::check_new_names(old, &table)?;
            (base.log.clone(), Rc::new(table), None)
        }
        (_, Some(definition)) => (base.log.clone(), Rc::new(define::altered(io, old, definition)?), None),
        (_, None) => (base.log.clone(), old.clone(), None),
    };
    let mut transaction = DeltaTransaction::start(io, log, table, intent, source)?;
    match &intent.operation {
        Clone(root) => transaction.hold = clones::hold(io, &base, root).await?,
        DropRef { name } => {
            let records = Release::records_of(io, &base.log.root, name).await?;
            return Ok(Box::new(Release { records, layout: transaction.layout(), naming: transaction.naming() }));
        }
        _ => {}
    }
    Ok(Box::new(transaction))
}
