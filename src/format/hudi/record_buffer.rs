//! The winning log record of each key, as in Hudi's `FileGroupRecordBuffer`. Records stay in Arrow, and the base
//! file streams past them.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::{RecordBatch, make_array};
use arrow_data::ArrayData;
use arrow_data::transform::MutableArrayData;
use serde::{Deserialize, Serialize};

use super::keys::RecordKeys;
use super::log::OrderingValue;
use crate::bail;
use crate::error::Result;
use crate::io::{Io, Reservation};
use crate::model::arrow::{arrow_schema, batch_of, tuples_of};
use crate::model::{Schema, Type, Value};
use crate::read::KeyedUpdates;

const BATCH_ROWS: usize = 4096;

/// How the records of one key are found and compared.
#[derive(Clone, Serialize, Deserialize)]
pub struct MergeRules {
    pub keys: RecordKeys,
    /// The ordering fields, each with the nanoseconds in its unit should it be a timestamp.
    pub ordering: Vec<(i32, i32)>,
    /// A record deletes its key if one of these fields has this text.
    pub delete_markers: Vec<(i32, String)>,
}

impl MergeRules {
    /// The ids of the fields that the rules read.
    pub fn fields(&self) -> Vec<i32> {
        let markers = self.delete_markers.iter().map(|(id, _)| *id);
        self.keys.ids.iter().copied().chain(self.ordering_ids()).chain(markers).collect()
    }

    fn ordering_ids(&self) -> Vec<i32> {
        self.ordering.iter().map(|(id, _)| *id).collect()
    }
}

/// A row of one of the pieces.
#[derive(Clone, Copy)]
struct Row {
    piece: u32,
    index: u32,
}

/// A batch of log records, or for a moment one of the base file's rows.
struct Piece {
    batch: RecordBatch,
    /// Which columns the rows have. Only a partial update lacks any.
    present: Rc<[bool]>,
}

/// The state of one key, after all its records so far.
#[derive(Clone)]
struct Record {
    /// Empty for a record that goes by the order of commits.
    order: Vec<Value>,
    /// Each column comes from the first of these that has it. A delete has none.
    layers: Vec<Row>,
}

/// What the logs hold for one key.
struct BufferedRecord {
    record: Record,
    /// Whether the base file has the key. If not, the record is an insert.
    is_in_base: bool,
}

/// The merged log records of one file slice.
pub struct RecordBuffer {
    schema: Rc<Schema>,
    rules: MergeRules,
    pieces: Vec<Piece>,
    /// Where each key is in `records`.
    positions: HashMap<String, usize>,
    /// In the order in which their keys first came.
    records: Vec<BufferedRecord>,
    /// How many of `records` `next_batch` has been through.
    given: usize,
    memory: Reservation,
}

impl Record {
    /// Of two records with equal ordering values, the later wins.
    fn beats(&self, earlier: &Record) -> bool {
        let compare = |(new, old): (&Value, &Value)| new.order(old);
        self.order.iter().zip(&earlier.order).map(compare).find(|order| order.is_ne()) != Some(Ordering::Less)
    }

    /// Merges with a later record of the same key.
    fn then(self, later: Record, pieces: &[Piece]) -> Record {
        let (mut winner, loser) = if later.beats(&self) { (later, self) } else { (self, later) };
        let has = |row: &Row, column: usize| pieces[row.piece as usize].present[column];
        let columns = pieces.first().map_or(0, |piece| piece.present.len());
        for layer in loser.layers {
            let adds = |column| has(&layer, column) && !winner.layers.iter().any(|row| has(row, column));
            if !winner.layers.is_empty() && (0..columns).any(adds) {
                winner.layers.push(layer);
            }
        }
        winner
    }
}

impl RecordBuffer {
    /// An empty buffer for records of this schema.
    pub fn new(io: &Io, schema: Rc<Schema>, rules: MergeRules) -> RecordBuffer {
        let memory = io.reservation("the log records of a Hudi file group");
        RecordBuffer {
            schema,
            rules,
            pieces: Vec::new(),
            positions: HashMap::new(),
            records: Vec::new(),
            given: 0,
            memory,
        }
    }

    /// Takes a batch as the next piece, and gives its rows' keys and records.
    fn add_piece(&mut self, batch: RecordBatch, present: Rc<[bool]>) -> Result<Vec<(Option<String>, Record)>> {
        let ids = self.rules.ordering_ids();
        let piece = self.pieces.len() as u32;
        // A partial update that lacks an ordering field goes by the order of commits.
        let lacks = |id: &i32| {
            let top = self.schema.path_to(*id).and_then(|path| path.first().map(|field| field.id));
            self.schema.fields.iter().zip(&*present).any(|(field, present)| Some(field.id) == top && !present)
        };
        let orders = tuples_of(&batch, &self.schema, if ids.iter().any(lacks) { &[] } else { &ids })?;
        let records = (0..).zip(orders).map(|(index, order)| Record { order, layers: vec![Row { piece, index }] });
        let keyed = self.rules.keys.of_rows(&batch, &self.schema)?.into_iter().zip(records).collect();
        self.pieces.push(Piece { batch, present });
        Ok(keyed)
    }

    /// Adds the records of a data block. `present` tells which columns the block has.
    pub fn upsert(&mut self, batch: RecordBatch, present: &Rc<[bool]>) -> Result<()> {
        self.memory.grow(batch.get_array_memory_size())?;
        let (ids, markers): (Vec<i32>, Vec<String>) = self.rules.delete_markers.iter().cloned().unzip();
        let marks = tuples_of(&batch, &self.schema, &ids)?;
        for ((key, mut record), marks) in self.add_piece(batch, present.clone())?.into_iter().zip(marks) {
            let Some(key) = key else { bail!(Corrupt, "a log record has no key") };
            if marks.iter().zip(&markers).any(|(mark, marker)| !mark.is_null() && mark.to_string() == *marker) {
                record.layers.clear();
                if record.order.iter().all(Value::is_null) {
                    record.order.clear();
                }
            }
            self.add(key, record)?;
        }
        Ok(())
    }

    /// Adds one record of a delete block.
    pub fn delete(&mut self, key: String, order: Vec<OrderingValue>) -> Result<()> {
        let is_default = matches!(order[..], [OrderingValue::Default]) || order.len() != self.rules.ordering.len();
        let typed = |(ordinal, (id, unit)): (OrderingValue, &(i32, i32))| {
            let value = if let OrderingValue::Value(value) = ordinal { value } else { Value::Int(0) };
            match (value, self.schema.field(*id).map(|field| &field.ty)) {
                (Value::Int(count), Some(Type::Timestamp { .. })) => {
                    Value::Timestamp(i128::from(count) * i128::from(*unit))
                }
                (Value::Int(days), Some(Type::Date)) => Value::Date(days as i32),
                (value, _) => value,
            }
        };
        let order = order.into_iter().zip(&self.rules.ordering).map(typed).filter(|_| !is_default).collect();
        self.add(key, Record { order, layers: Vec::new() })
    }

    fn add(&mut self, key: String, record: Record) -> Result<()> {
        let Some(position) = self.positions.get(&key) else {
            let order: usize = record.order.iter().map(Value::memory_size).sum();
            self.memory.grow(key.len() + order + 2 * (size_of::<Record>() + size_of::<String>()) + 16)?;
            self.positions.insert(key, self.records.len());
            self.records.push(BufferedRecord { record, is_in_base: false });
            return Ok(());
        };
        let known = &mut self.records[*position].record;
        // A delete without an ordering value is not weakened by one that has.
        if !(known.layers.is_empty() && known.order.is_empty() && record.layers.is_empty()) {
            *known = known.clone().then(record, &self.pieces);
        }
        Ok(())
    }

    /// One row for each of these records.
    fn gather(&self, records: &[&Record]) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for column in 0..self.schema.fields.len() {
            let sources: Vec<ArrayData> =
                self.pieces.iter().map(|piece| piece.batch.column(column).to_data()).collect();
            let mut output = MutableArrayData::try_new(sources.iter().collect(), true, records.len())?;
            let mut rows = records.iter().map(|record| {
                let has_column = |row: &&Row| self.pieces[row.piece as usize].present[column];
                record.layers.iter().find(has_column).unwrap_or(&record.layers[0])
            });
            // Rows that follow each other in one piece are copied as one run.
            let mut next = rows.next();
            while let Some(first) = next {
                let mut end = first.index + 1;
                next = rows.find(|row| {
                    let continues = (row.piece, row.index) == (first.piece, end);
                    end += u32::from(continues);
                    !continues
                });
                output.try_extend(first.piece as usize, first.index as usize, end as usize)?;
            }
            columns.push(make_array(output.freeze()));
        }
        batch_of(&arrow_schema(&self.schema), columns, records.len())
    }
}

impl KeyedUpdates for RecordBuffer {
    fn schema(&self) -> Rc<Schema> {
        self.schema.clone()
    }

    fn merge(&mut self, base: RecordBatch) -> Result<RecordBatch> {
        if self.records.is_empty() {
            return Ok(base);
        }

        let mut merged = Vec::new();
        let mut changed = false;
        for (key, record) in self.add_piece(base.clone(), vec![true; self.schema.fields.len()].into())? {
            let Some(update) = key.and_then(|key| self.records.get_mut(*self.positions.get(&key)?)) else {
                merged.push(record);
                continue;
            };
            update.is_in_base = true;
            changed = true;
            merged.push(record.then(update.record.clone(), &self.pieces));
        }

        let live: Vec<&Record> = merged.iter().filter(|record| !record.layers.is_empty()).collect();
        let batch = if changed { self.gather(&live) } else { Ok(base) };
        self.pieces.pop();
        batch
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut new = Vec::new();
        while let Some(BufferedRecord { record, is_in_base }) =
            self.records.get(self.given).filter(|_| new.len() < BATCH_ROWS)
        {
            self.given += 1;
            if !is_in_base && !record.layers.is_empty() {
                new.push(record);
            }
        }
        (!new.is_empty()).then(|| self.gather(&new)).transpose()
    }
}
