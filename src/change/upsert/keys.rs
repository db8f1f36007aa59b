//! What makes two rows of an upsert the same row.

use std::collections::HashSet;

use arrow_array::RecordBatch;

use super::super::create::key_columns;
use super::{UpsertOptions, WhenMatched};
use crate::bail;
use crate::error::{Context, Result};
use crate::format::{KeyScope, TableView};
use crate::model::{Schema, Value, arrow};

/// Values as bytes that are equal when SQL finds the values equal.
pub type Encoded = Vec<u8>;

/// The columns by which rows are matched and ranked, by field id.
pub struct KeyMatcher {
    pub key: Vec<i32>,
    /// The column whose greatest value wins.
    pub order_by: Option<i32>,
    /// Without such a column, whether the first new row of a key counts. If not, a second one is refused.
    pub keeps_first: bool,
    /// The partition columns, if one key may stand for a different row in each partition. See [`KeyScope`].
    pub partition: Vec<i32>,
    /// Whether keys count within a partition, rather than in the whole table.
    is_local_by_default: bool,
    /// The keys for which it is the other way round.
    exceptions: HashSet<Encoded>,
}

/// The columns of one row that matching looks at.
pub struct RowKey {
    pub key: Encoded,
    /// Empty unless [`KeyMatcher::partition`] has columns.
    pub partition: Encoded,
    /// The value in the ordering column.
    pub rank: Value,
}

impl KeyMatcher {
    /// From the call's options, and else the table's own key and ordering column.
    pub fn new(table: &TableView, schema: &Schema, options: &UpsertOptions) -> Result<KeyMatcher> {
        let definition = &table.info().definition;
        let key = match &options.on {
            Some(names) => key_columns(names, schema)?,
            None => definition.primary_key.clone(),
        };
        if key.is_empty() {
            bail!(InvalidArgument, "the table has no primary key, so upsert needs the option \"on\"");
        }
        let order_by = key_columns(options.order_by.as_slice(), schema).within("orderBy")?.pop();

        // Under an ordering that the caller did not ask for, some of the sums in a `set` would silently be skipped.
        let sets = matches!(options.when_matched, Some(WhenMatched::Set(_)));
        let order_by = if sets { order_by } else { order_by.or(definition.order_by) };

        let primary_key = &definition.primary_key;
        let is_primary = key.len() == primary_key.len() && key.iter().all(|id| primary_key.contains(id));
        let scope = if is_primary { table.info().keys.scope } else { KeyScope::Table };
        let sources = definition.spec.iter().map(|field| field.source);
        let partition = sources.filter(|id| scope != KeyScope::Table && !key.contains(id)).collect();
        Ok(KeyMatcher {
            key,
            order_by,
            keeps_first: false,
            partition,
            is_local_by_default: scope == KeyScope::Partition && options.on.is_none(),
            exceptions: HashSet::new(),
        })
    }

    /// The fields that [`KeyMatcher::row_keys`] reads.
    pub fn fields(&self) -> Vec<i32> {
        [&self.key, &self.partition, self.order_by.as_slice()].concat()
    }

    /// One for each row.
    pub fn row_keys(&self, batch: &RecordBatch, schema: &Schema) -> Result<Vec<RowKey>> {
        let keys = encode(batch, schema, &self.key)?;
        let partitions = encode(batch, schema, &self.partition)?;
        let ranks = match self.order_by {
            Some(id) => arrow::values_of(&arrow::column_of(batch, schema, id)?)?,
            None => vec![Value::Null; batch.num_rows()],
        };
        let parts = keys.into_iter().zip(partitions).zip(ranks);
        Ok(parts.map(|((key, partition), rank)| RowKey { key, partition, rank }).collect())
    }

    /// Whether this key stands for a different row in each partition.
    pub fn is_local(&self, key: &Encoded) -> bool {
        !self.partition.is_empty() && self.exceptions.contains(key) != self.is_local_by_default
    }

    /// Decides [`KeyMatcher::is_local`] for one key.
    pub fn set_local(&mut self, key: Encoded, is_local: bool) {
        if is_local == self.is_local_by_default {
            self.exceptions.remove(&key);
        } else {
            self.exceptions.insert(key);
        }
    }

    /// Equal for a new row and for each stored row that it takes the place of.
    pub fn identity(&self, row: &RowKey) -> Encoded {
        if self.is_local(&row.key) { [&row.key[..], &row.partition[..]].concat() } else { row.key.clone() }
    }
}

/// `key` has field ids. Rows are numbered in the message from `first_row`.
pub fn refuse_null_keys(batch: &RecordBatch, schema: &Schema, key: &[i32], first_row: u64) -> Result<()> {
    for id in key {
        let nulls = arrow::column_of(batch, schema, *id)?.logical_nulls();
        if let Some(row) = nulls.and_then(|nulls| (!nulls.inner()).set_indices().next()) {
            let number = first_row + row as u64;
            let path: Vec<&str> = schema.path_to(*id).iter().flatten().map(|field| field.name.as_str()).collect();
            bail!(SchemaMismatch, "Row {number}, column \"{}\": the key of an upsert cannot be null", path.join("."));
        }
    }
    Ok(())
}

fn encode(batch: &RecordBatch, schema: &Schema, fields: &[i32]) -> Result<Vec<Encoded>> {
    let mut encoded = vec![Vec::new(); batch.num_rows()];
    for id in fields {
        for (bytes, value) in encoded.iter_mut().zip(arrow::values_of(&arrow::column_of(batch, schema, *id)?)?) {
            // This makes the two zeros one.
            let value = if value == Value::Float(0.0) { Value::Float(0.0) } else { value };
            value.write_key(bytes);
        }
    }
    Ok(encoded)
}
