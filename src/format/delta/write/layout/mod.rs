//! What a Delta table asks of new data files: their columns, their rules and their names.

pub mod rules;

use std::cell::Cell;
use std::rc::Rc;

pub use rules::added_constraints;

use super::super::actions::TextMap;
use super::super::properties::CODEC;
use super::super::protocol::MATERIALIZED_PARTITIONS;
use super::super::schema::Mapping;
use super::super::table::Table;
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::Result;
use crate::format::Operation;
use crate::io::path;
use crate::model::{Field, Slice, Type, Value, time};
use crate::write::{FieldIds, FileNaming, FileRole, FileStamp, Layout, WrittenFile};

pub const CHANGE_FOLDER: &str = "_change_data";

/// File systems allow 255 bytes in a name. Readers take partition values from the log, never from here.
const FOLDER_NAME_BYTES: usize = 200;

pub fn layout(table: &Table, operation: &Operation) -> Result<Layout> {
    use Operation::*;
    let mut layout = Layout::new(table.schema.clone(), table.partitioning.spec.clone(), &table.properties);
    if !table.protocol.supports(MATERIALIZED_PARTITIONS) {
        layout.omitted = table.partitioning.columns.iter().map(|column| column.id).collect();
    }
    layout.field_ids = if table.mapping == Mapping::None { FieldIds::None } else { FieldIds::Named };
    layout.change_files = table.records_changes();
    layout.target_file_size = table.target_file_size();
    let makes_rows = matches!(operation, Create | Append | Overwrite | Update | Upsert);
    if let Some(codec) = table.properties.get(CODEC).filter(|_| makes_rows || matches!(operation, Delete | Compact)) {
        layout.codec = Codec::for_writing(codec)?;
    }
    if makes_rows {
        rules::add_to(&mut layout, table)?;
    }
    Ok(layout)
}

/// The partition values to record for a new file, in a commit that removes the slices `removed`.
///
/// A `timestamp` without a zone is in its writer's zone (PROTOCOL.md, Partition Value Serialization). Marking it as
/// UTC would move the rows for every reader in that zone, so rows that stay in such a partition keep that spelling.
pub fn recorded_partition(table: &Table, file: &WrittenFile, removed: &[Rc<Slice>]) -> Result<TextMap> {
    let mut recorded = partition_values(table, &file.partition)?;
    let sources = match &file.role {
        FileRole::Copy(source) => std::slice::from_ref(source),
        FileRole::Changes => removed,
        _ => &[],
    };
    for (index, (column, value)) in table.partitioning.columns.iter().zip(&file.partition).enumerate() {
        let Value::Timestamp(nanos) = value else { continue };
        let mut same_value = sources.iter().filter(|slice| slice.partition.get(index) == Some(value));
        if !same_value.clone().any(|slice| slice.zoneless.contains(&column.id)) {
            continue;
        }
        if !same_value.all(|slice| slice.zoneless.contains(&column.id)) {
            bail!(
                Unsupported,
                "the partition {} = {value} is recorded both with and without a time zone, which one change data \
                 file cannot tell apart; change the rows of the two kinds in separate calls",
                column.name
            );
        }
        recorded.0[index].1 = Some(time::format_timestamp(*nanos, ' '));
    }
    Ok(recorded)
}

/// A partition's values as the log spells them.
pub fn partition_values(table: &Table, partition: &[Value]) -> Result<TextMap> {
    let entry = |(column, value): (&Field, &Value)| {
        let text = match value {
            Value::Null => return Ok((column.stored_name().to_owned(), None)),
            Value::Timestamp(nanos) if column.ty == Type::TIMESTAMP_NTZ => time::format_timestamp(*nanos, ' '),
            Value::Bytes(bytes) => match std::str::from_utf8(bytes) {
                Ok(text) => text.to_owned(),
                Err(_) => bail!(SchemaMismatch, "column \"{}\": a binary partition value must be UTF-8", column.name),
            },
            _ => value.to_text(&column.ty),
        };
        if text.is_empty() {
            bail!(
                SchemaMismatch,
                "column \"{}\": Delta reads an empty partition value as null; write null",
                column.name
            );
        }
        Ok((column.stored_name().to_owned(), Some(text)))
    };
    table.partitioning.columns.iter().zip(partition).map(entry).collect::<Result<_>>().map(TextMap)
}

pub struct Naming {
    pub root: Rc<str>,
    pub table: Rc<Table>,
    pub commit_id: String,
    pub files: Cell<u32>,
}

impl FileNaming for Naming {
    fn new_file(&self, partition: &[Value], role: &FileRole) -> Result<Box<dyn FileStamp>> {
        let is_changes = matches!(role, FileRole::Changes);
        let mut location = path::join(&self.root, if is_changes { CHANGE_FOLDER } else { "" });
        for (column, value) in partition_values(&self.table, partition)?.0 {
            let value = value.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__");
            let mut folder = format!("{}={}", path::percent_encode(&column, ""), path::percent_encode(value, ""));
            if folder.len() > FOLDER_NAME_BYTES {
                folder.truncate(folder[..FOLDER_NAME_BYTES].find('%').unwrap_or(FOLDER_NAME_BYTES));
                // Without it, what is left could be `..`, or a hidden name that no vacuum clears.
                folder.extend((!folder.contains('=')).then_some('='));
            }
            location = path::join(&location, &folder);
        }
        let (kind, number) = (if is_changes { "cdc" } else { "part" }, self.files.replace(self.files.get() + 1));
        Ok(Box::new(path::join(&location, &format!("{kind}-{number:05}-{}.parquet", self.commit_id))))
    }
}
