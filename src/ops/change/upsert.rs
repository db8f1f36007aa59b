//! Merges rows by key. The new rows are held in memory; of the table, only keys are read, and the
//! slices in which a row changes.

use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::RecordBatch;
use arrow_buffer::BooleanBuffer;
use async_trait::async_trait;
use futures::TryStreamExt;
use serde::Deserialize;

use super::create::key_columns;
use crate::commit::{Change, Draft};
use crate::error::{Context, Result};
use crate::expr::Predicate;
use crate::format::{Definition, Keys, Operation, Selection, Table};
use crate::io::{Io, Reservation};
use crate::model::{Field, Schema, Slice, Value, arrow};
use crate::read::keep_rows;
use crate::rewrite::{Edit, Rewriter};
use crate::write::gather::Picks;
use crate::write::{Fitter, Layout, Rules, Source, batch_bytes};
use crate::{bail, err};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Arguments {
    on: Option<Vec<String>>,
    order_by: Option<String>,
    delete_where: Option<String>,
}

pub struct Upsert {
    source: Source,
    arguments: Arguments,
}

/// The new rows, and for each key the one that counts.
struct Incoming {
    schema: Rc<Schema>,
    key: Vec<i32>,
    order_by: Option<i32>,
    batches: Vec<RecordBatch>,
    winners: HashMap<Vec<u8>, Winner>,
    memory: Reservation,
}

struct Winner {
    batch: usize,
    row: usize,
    rank: Value,
    deletes: bool,
    /// Whether the table has the key.
    is_stored: bool,
}

impl Upsert {
    pub fn new(io: &Io, arguments: Arguments) -> Upsert {
        Upsert { source: Source::new(io), arguments }
    }

    fn start(&self, table: &Table, schema: &Rc<Schema>) -> Result<Incoming> {
        let definition = &table.info().definition;
        let key = match &self.arguments.on {
            Some(names) => key_columns(names, schema)?,
            None => definition.primary_key.clone(),
        };
        if key.is_empty() {
            bail!(InvalidArgument, "the table has no primary key, so upsert needs the option \"on\"");
        }
        let order_by = key_columns(self.arguments.order_by.as_slice(), schema).within("orderBy")?.pop();
        Ok(Incoming {
            schema: schema.clone(),
            key,
            order_by: order_by.or(definition.order_by),
            batches: Vec::new(),
            winners: HashMap::new(),
            memory: table.io.reservation("the rows of an upsert (send fewer at a time)"),
        })
    }

    /// The table's columns, then those that only the data has and `deleteWhere` reads; and that filter.
    async fn bind_deletes(&mut self, table: &Schema) -> Result<(Schema, Result<Predicate>)> {
        let text = self.arguments.delete_where.as_deref().unwrap_or("FALSE");
        let mut schema = table.clone();
        if let Ok(predicate) = Predicate::parse(text, table) {
            return Ok((schema, Ok(predicate)));
        }
        let mut found = table.fields.clone();
        self.source.extend(&mut found).await?;
        schema.fields.extend(found.drain(table.fields.len()..));
        let mut free_id = Field::NO_ID;
        for field in &mut schema.fields[table.fields.len()..] {
            number_downwards(field, &mut free_id);
        }
        let predicate = Predicate::parse(text, &schema).within("deleteWhere");
        let paths = predicate.iter().flat_map(Predicate::columns).filter_map(|id| schema.path_to(*id));
        let read: Vec<i32> = paths.map(|path| path[0].id).collect();
        let mut index = 0..;
        schema.fields.retain(|field| index.next() < Some(table.fields.len()) || read.contains(&field.id));
        Ok((schema, predicate))
    }

    async fn receive(&mut self, incoming: &mut Incoming, layout: &Layout) -> Result<()> {
        let rules = Rules::new(layout)?;
        let (schema, deletes) = self.bind_deletes(&layout.schema).await?;
        // Without rows there are no fields for the filter to name, and nothing for it to do.
        let deletes = match deletes {
            Err(_) if self.source.next(1).await?.is_none() => return Ok(()),
            deletes => deletes?,
        };
        let (mut fitter, stored, mut first_rows) =
            (Fitter::new(&schema), arrow::arrow_schema(&layout.schema), Vec::new());
        while let Some((batch, first_row)) = fitter.next(&mut self.source).await? {
            let deleted = deletes.matches(&batch, &schema)?;
            let batch = arrow::batch_of(&stored, batch.columns()[..stored.fields().len()].to_vec(), batch.num_rows())?;
            first_rows.push(first_row);
            incoming.add(rules.apply(batch, Some(first_row), Some(&deleted))?, &deleted, &first_rows)?;
        }
        Ok(())
    }
}

/// Gives ids that no table's column has.
fn number_downwards(field: &mut Field, last: &mut i32) {
    *last -= 1;
    field.id = *last;
    field.ty.children_mut().iter_mut().for_each(|child| number_downwards(child, last));
}

#[async_trait(?Send)]
impl Change for Upsert {
    async fn declare(&mut self, _: &Table) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Upsert, None))
    }

    async fn stage(&mut self, table: &Table, draft: &mut Draft) -> Result<()> {
        let mut incoming = self.start(table, &draft.layout.schema)?;
        self.receive(&mut incoming, &draft.layout).await?;
        if incoming.winners.is_empty() {
            return Ok(());
        }
        let changing = incoming.find(table, draft).await?;
        let mut rewriter = Rewriter::new(table, draft, !changing.is_empty());
        for batch in incoming.winning(|winner| !winner.is_stored && !winner.deletes) {
            rewriter.insert(&batch?).await?;
        }
        rewriter.rewrite(changing, &|batch| incoming.edit(batch)).await?;
        rewriter.fill_small_slices().await
    }

    fn restart(&mut self) -> bool {
        self.source.rewind()
    }
}

impl Incoming {
    /// For each row its key as SQL compares it, and its value in the ordering column.
    fn keys_and_ranks(&self, batch: &RecordBatch, schema: &Schema) -> Result<Vec<(Vec<u8>, Value)>> {
        let column = |id: i32| arrow::values_of(&arrow::column_of(batch, schema, id)?);
        let mut keys = vec![Vec::new(); batch.num_rows()];
        for id in &self.key {
            for (key, value) in keys.iter_mut().zip(column(*id)?) {
                if value == Value::Float(0.0) { Value::Float(0.0) } else { value }.write_key(key);
            }
        }
        let ranks = self.order_by.map_or(Ok(vec![Value::Null; batch.num_rows()]), column)?;
        Ok(keys.into_iter().zip(ranks).collect())
    }

    /// Of equal ranks the later row wins. `first_rows` numbers each batch's rows, this one's included.
    fn add(&mut self, batch: RecordBatch, deleted: &BooleanBuffer, first_rows: &[u64]) -> Result<()> {
        /// The map's entry, and the key as values for the filter and for a format's index.
        const BYTES_PER_KEY: usize = 224;
        let (index, name) = (self.batches.len(), |id: &i32| self.schema.full_name(*id).unwrap_or_default());
        let number = |batch: usize, row: usize| first_rows[batch] + row as u64;
        for id in &self.key {
            let column = arrow::column_of(&batch, &self.schema, *id)?;
            if let Some(row) = column.logical_nulls().and_then(|nulls| (!nulls.inner()).set_indices().next()) {
                bail!(
                    SchemaMismatch,
                    "Row {}, column \"{}\": the key of an upsert cannot be null",
                    number(index, row),
                    name(id)
                );
            }
        }
        self.memory.grow(batch_bytes(&batch))?;
        for (row, (key, rank)) in self.keys_and_ranks(&batch, &self.schema)?.into_iter().enumerate() {
            match self.winners.get(&key) {
                Some(earlier) if self.order_by.is_none() => {
                    let columns = self.key.iter().map(name).collect::<Vec<_>>().join("\", \"");
                    let (row, earlier) = (number(index, row), number(earlier.batch, earlier.row));
                    return Err(err!(
                        InvalidArgument,
                        "Row {row}, column \"{columns}\": row {earlier} has the same key; remove the duplicate, or give orderBy"
                    ));
                }
                Some(earlier) if rank.order(&earlier.rank).is_lt() => continue,
                Some(_) => {}
                None => self.memory.grow(BYTES_PER_KEY + 3 * key.len())?,
            }
            self.winners.insert(key, Winner { batch: index, row, rank, deletes: deleted.value(row), is_stored: false });
        }
        self.batches.push(batch);
        Ok(())
    }

    /// Notes which keys are stored, and gives the slices in which a row changes.
    async fn find(&mut self, table: &Table, draft: &mut Draft) -> Result<Vec<Rc<Slice>>> {
        let mut tuples = Vec::new();
        for batch in self.winning(|_| true) {
            tuples.extend(arrow::tuples_of(&batch?, &self.schema, &self.key)?);
        }
        let among = |(index, id): (usize, &i32)| {
            Predicate::one_of(table.schema(), *id, tuples.iter().map(|tuple| tuple[index].clone()).collect())
        };
        let predicate = Rc::new(Predicate::all_of(self.key.iter().enumerate().map(among).collect::<Result<_>>()?));
        let keys = Some(Rc::new(Keys { fields: self.key.clone(), tuples }));
        let selection = Selection { predicate: predicate.clone(), keys, ..Selection::default() };
        let plan = table.plan(&selection).await?;
        draft.reads.require_exactly(selection, &plan.slices);
        let schema = Rc::new(table.schema().select(&[&self.key, self.order_by.as_slice()].concat()));
        let (mut batches, mut changing) = (table.read_each(plan.slices.clone(), schema.clone(), predicate), Vec::new());
        for slice in &plan.slices {
            let mut changes = false;
            while let Some(Some(batch)) = batches.try_next().await? {
                for (key, rank) in self.keys_and_ranks(&batch, &schema)? {
                    if let Some(winner) = self.winners.get_mut(&key) {
                        winner.is_stored = true;
                        changes |= winner.rank.order(&rank).is_ge();
                    }
                }
            }
            changing.extend(changes.then(|| slice.clone()));
        }
        Ok(changing)
    }

    /// For each batch, the winners that pass the test.
    fn winning(&self, test: fn(&Winner) -> bool) -> impl Iterator<Item = Result<RecordBatch>> {
        let mut masks: Vec<Vec<bool>> = self.batches.iter().map(|batch| vec![false; batch.num_rows()]).collect();
        for winner in self.winners.values() {
            masks[winner.batch][winner.row] = test(winner);
        }
        self.batches.iter().zip(masks).map(|(batch, mask)| keep_rows(batch.clone(), mask.into()))
    }

    fn edit(&self, batch: &RecordBatch) -> Result<Edit> {
        let (mut deleted, mut updated, mut picks) = (Vec::new(), Vec::new(), Picks::default());
        for (key, rank) in self.keys_and_ranks(batch, &self.schema)? {
            let winner = self.winners.get(&key).filter(|winner| winner.rank.order(&rank).is_ge());
            deleted.push(winner.is_some_and(|winner| winner.deletes));
            let replacement = winner.filter(|winner| !winner.deletes);
            updated.push(replacement.is_some());
            replacement.into_iter().for_each(|winner| picks.push(winner.batch, winner.row));
        }
        Ok(Edit { deleted: deleted.into(), updated: updated.into(), replacements: picks.gather(&self.batches)? })
    }
}
