//! Finds out how the table's own writer encodes record keys, so that ours match.

use std::rc::Rc;

use futures::stream::TryStreamExt;

use super::write_config::WriteConfig;
use crate::bail;
use crate::error::Result;
use crate::format::hudi::config::KeyGenerator;
use crate::format::hudi::keys::RecordKeys;
use crate::format::hudi::merge::LogSource;
use crate::format::hudi::schema::{self, RECORD_KEY};
use crate::format::hudi::state::HudiSnapshot;
use crate::format::{Selection, Snapshot};
use crate::io::Io;
use crate::model::Value;
use crate::model::arrow::tuples_of;
use crate::read::{ReadSpec, read_slices};

/// How to make the record key of a new row.
pub struct KeyEncoding {
    pub keys: RecordKeys,
    /// Whether the stored keys follow a rule that we cannot repeat, so that we must make no new one.
    pub is_foreign: bool,
}

/// The table does not record all that decides how a key is encoded, so a stored row has to show it. Whether a
/// complex key of one field has that field's name depends on the release, and the text of a timestamp on a setting.
pub async fn detect(io: &Io, base: &Rc<HudiSnapshot>, write_config: &WriteConfig) -> Result<KeyEncoding> {
    let config = base.config();
    if config.key_generator() == KeyGenerator::Other {
        bail!(Unsupported, "writing rows with the key generator {} is not supported", config.key_generator_name());
    }

    let mut keys = RecordKeys::new(&write_config.table_config, &write_config.schema)?;
    let may_be_bare = keys.labelled && keys.ids.len() == 1;
    let may_be_foreign = !keys.are_encoded_alike() && !config.was_made_by_lakelet();
    let needs_sample = config.has_meta_fields() && (may_be_bare || may_be_foreign);
    let sample = if needs_sample { sample_row(io, base, &keys).await? } else { None };
    let Some(row) = sample else { return Ok(KeyEncoding { keys, is_foreign: false }) };

    let stored_key = row[0].as_str();
    let key_values = &row[1..];
    if may_be_bare {
        keys.labelled = false;
        let is_bare = keys.encode(key_values).as_deref() == stored_key;
        keys.labelled = !is_bare && stored_key.is_some_and(|key| key.contains(':'));
    }
    let is_foreign = may_be_foreign && stored_key.is_some() && keys.encode(key_values).as_deref() != stored_key;
    Ok(KeyEncoding { keys, is_foreign })
}

/// The stored record key of any one row, followed by the values of its key fields. `None` for an empty table.
async fn sample_row(io: &Io, base: &Rc<HudiSnapshot>, keys: &RecordKeys) -> Result<Option<Vec<Value>>> {
    let table = &base.schema.model;
    let mut ids = vec![schema::find(table, RECORD_KEY).map_or(0, |field| field.id)];
    ids.extend(&keys.ids);
    let spec = ReadSpec::new(table, Rc::new(table.select(&ids)), Rc::default(), Some(Rc::new(LogSource)));

    let slices = base.clone().plan(io.clone(), Selection { expect_few: true, ..Selection::default() }).map_ok(Rc::new);
    let Some(batch) = read_slices(io.clone(), Box::pin(slices), spec.clone()).try_next().await? else {
        return Ok(None);
    };
    Ok(Some(tuples_of(&batch.slice(0, 1), spec.output(), &ids)?.concat()))
}
