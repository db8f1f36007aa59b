//! What a vacuum carries from one of its steps to the next.

use std::collections::HashSet;
use std::rc::Rc;

use super::store_times::StoreTimes;
use crate::format::iceberg::state::TableState;

/// When the table was made, by the store's clock. A vacuum records it, as it deletes the files that tell.
pub const CREATED: &str = "lakelet.created-ms";

/// What a vacuum has learnt from its listing. Its commit needs this, and so does its second look after that.
#[derive(Default)]
pub struct Findings {
    /// That of the vacuum, which tells its findings from those of another.
    pub cutoff_ms: i64,
    pub times: StoreTimes,
    /// The value for [`CREATED`], if it is known.
    pub created_ms: Option<i64>,
    /// Files of expired snapshots that would not pass for orphans, such as imported ones.
    pub imported: HashSet<String>,
}

impl Findings {
    /// Those of the last vacuum of `table`, or of a state that it was refreshed from. Empty if there was none.
    pub fn of(table: &TableState) -> Rc<Findings> {
        let kept = table.vacuum_findings.borrow().clone();
        kept.and_then(|kept| kept.downcast().ok()).unwrap_or_default()
    }

    /// Leaves them with `table`, for [`Findings::of`].
    pub fn keep_in(self, table: &TableState) {
        table.vacuum_findings.replace(Some(Rc::new(self)));
    }
}
