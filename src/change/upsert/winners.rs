//! For each key the one new row that counts, and whether the table has that key.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use arrow_buffer::BooleanBuffer;
use futures::TryStreamExt;

use super::keys::{Encoded, KeyMatcher, RowKey, refuse_null_keys};
use super::rows::{MEMORY, NewRows, Position};
use crate::commit::ReadSet;
use crate::error::{Error, Result};
use crate::expr::Predicate;
use crate::format::{Keys, Selection, TableView};
use crate::io::{Io, Reservation};
use crate::model::{Field, Slice, Value, arrow};
use crate::read::keep_rows;
use crate::rewrite::Targets;
use crate::{bail, err};

/// The map's entry, and the key as values for the filter and for a format's index.
const BYTES_PER_KEY: usize = 224;

/// The new rows that count, one for each key.
pub struct Winners<'a> {
    pub rows: &'a NewRows,
    pub matcher: KeyMatcher,
    /// By [`KeyMatcher::identity`].
    pub by_identity: HashMap<Encoded, Winner>,
    /// Whether a stored row is left as it is, unless it is deleted.
    pub keeps_stored: bool,
    /// Two rows with one key. That is no fault if the table turns out to have the key in both their partitions.
    duplicate: Option<Error>,
    memory: Reservation,
}

/// The new row that counts for one key.
pub struct Winner {
    pub at: Position,
    /// Its value in the ordering column.
    pub rank: Value,
    /// If the table has the key, the partition of a row that has it.
    stored_in: Option<Encoded>,
}

impl Winner {
    /// Whether the table has the key. It is known after [`Winners::find_stored`].
    pub fn is_stored(&self) -> bool {
        self.stored_in.is_some()
    }

    /// Null is the least rank, and of equal ranks the newer row wins.
    fn beats(&self, stored: &RowKey) -> bool {
        self.rank.order(&stored.rank).is_ge()
    }
}

/// What the table has of the new keys.
struct Found {
    /// The slices in which a row changes.
    changing: Vec<Rc<Slice>>,
    /// Keys that were taken for one row, but are stored in several partitions.
    ambiguous: HashSet<Encoded>,
}

impl<'a> Winners<'a> {
    /// Compares the new rows with each other, and reads nothing of the table.
    pub fn choose(io: &Io, rows: &'a NewRows, matcher: KeyMatcher) -> Result<Winners<'a>> {
        let memory = io.reservation(MEMORY);
        let mut winners =
            Winners { rows, matcher, by_identity: HashMap::new(), keeps_stored: false, duplicate: None, memory };
        winners.refuse_null_keys()?;
        for (key, _) in winners.without_partition()? {
            winners.matcher.set_local(key, false);
        }
        winners.compare_rows()?;
        Ok(winners)
    }

    /// The ordering column, unless it is part of the key, where it orders nothing.
    pub fn ranking(&self) -> Option<&'a Field> {
        self.matcher.order_by.filter(|id| !self.matcher.key.contains(id)).and_then(|id| self.rows.schema.field(id))
    }

    /// The new row that takes the place of a stored one, or deletes it.
    pub fn over(&self, stored: &RowKey) -> Option<&Winner> {
        let winner = self.by_identity.get(&self.matcher.identity(stored))?;
        (winner.beats(stored) && (!self.keeps_stored || self.rows.deletes(winner.at))).then_some(winner)
    }

    /// For each batch, the winners that pass the test.
    pub fn masks(&self, test: &dyn Fn(&Winner) -> bool) -> Vec<BooleanBuffer> {
        let mut masks: Vec<Vec<bool>> = self.rows.batches.iter().map(|batch| vec![false; batch.num_rows()]).collect();
        for winner in self.by_identity.values() {
            masks[winner.at.batch][winner.at.row] = test(winner);
        }
        masks.into_iter().map(BooleanBuffer::from).collect()
    }

    /// Visits every new row, whether it wins or not.
    pub fn each_row(&self, visit: &mut dyn FnMut(Position, RowKey) -> Result<()>) -> Result<()> {
        for (index, batch) in self.rows.batches.iter().enumerate() {
            for (row, key) in self.matcher.row_keys(batch, &self.rows.schema)?.into_iter().enumerate() {
                visit(Position { batch: index, row }, key)?;
            }
        }
        Ok(())
    }

    /// Notes which keys are stored, and gives the slices in which a row changes.
    pub async fn find_stored(&mut self, table: &TableView, reads: &mut ReadSet) -> Result<Targets> {
        let selection = self.selection(table)?;
        let plan = table.plan(&selection).await?;
        let predicate = selection.predicate.clone();
        reads.require_exactly(selection, &plan.slices);

        let mut found = self.look_up(table, &plan.slices, &predicate).await?;
        if !found.ambiguous.is_empty() {
            self.match_by_partition(found.ambiguous)?;
            found = self.look_up(table, &plan.slices, &predicate).await?;
        }
        self.duplicate.take().map_or(Ok(Targets { slices: found.changing, may_change: predicate }), Err)
    }

    fn refuse_null_keys(&self) -> Result<()> {
        for (batch, details) in self.rows.batches.iter().zip(&self.rows.details) {
            refuse_null_keys(batch, &self.rows.schema, &self.matcher.key, details.first_row)?;
        }
        Ok(())
    }

    /// The rows that do not say which partition they are in, where that matters, each with its key.
    fn without_partition(&self) -> Result<Vec<(Encoded, Position)>> {
        let columns: Vec<usize> =
            self.matcher.partition.iter().filter_map(|id| self.rows.column_holding(*id)).collect();
        let mut found = Vec::new();
        if !columns.is_empty() {
            self.each_row(&mut |at, row| {
                let is_named = columns.iter().all(|column| self.rows.names(at, *column));
                if !is_named {
                    found.push((row.key, at));
                }
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Chooses the winners afresh.
    fn compare_rows(&mut self) -> Result<()> {
        let mut chosen: HashMap<Encoded, Winner> = HashMap::new();
        let mut duplicate = None;
        self.by_identity = HashMap::new();
        self.memory.resize(0)?;
        for (index, batch) in self.rows.batches.iter().enumerate() {
            for (row, key) in self.matcher.row_keys(batch, &self.rows.schema)?.into_iter().enumerate() {
                let at = Position { batch: index, row };
                let identity = self.matcher.identity(&key);
                match chosen.get(&identity) {
                    Some(_) if self.matcher.keeps_first => continue,
                    Some(earlier) if self.matcher.order_by.is_none() => {
                        duplicate.get_or_insert_with(|| self.same_key(at, earlier.at));
                    }
                    Some(earlier) if key.rank.order(&earlier.rank).is_lt() => continue,
                    Some(_) => {}
                    None => self.memory.grow(BYTES_PER_KEY + 3 * identity.len() + key.partition.len())?,
                }
                chosen.insert(identity, Winner { at, rank: key.rank, stored_in: None });
            }
        }

        self.by_identity = chosen;

        match duplicate {
            Some(error) if self.matcher.partition.is_empty() => return Err(error),
            undecided => self.duplicate = undecided,
        }
        Ok(())
    }

    fn same_key(&self, at: Position, earlier: Position) -> Error {
        let names: Vec<String> = self.matcher.key.iter().map(|id| self.rows.name_of(*id)).collect();
        err!(
            InvalidArgument,
            "Row {}, column \"{}\": row {} has the same key; remove the duplicate, or give orderBy",
            self.rows.number(at),
            names.join("\", \""),
            self.rows.number(earlier)
        )
    }

    /// The slices that may hold one of the keys.
    fn selection(&self, table: &TableView) -> Result<Selection> {
        let fields = &self.matcher.key;
        let mut tuples = Vec::new();
        for (batch, mask) in self.rows.batches.iter().zip(self.masks(&|_| true)) {
            tuples.extend(arrow::tuples_of(&keep_rows(batch.clone(), mask)?, &self.rows.schema, fields)?);
        }

        let mut conditions = Vec::new();
        for (index, id) in fields.iter().enumerate() {
            let values = tuples.iter().map(|tuple| tuple[index].clone()).collect();
            conditions.push(Predicate::one_of(table.schema(), *id, values)?);
        }

        let keys = Some(Rc::new(Keys { fields: fields.clone(), tuples }));
        Ok(Selection { predicate: Rc::new(Predicate::all_of(conditions)), keys, ..Selection::default() })
    }

    /// Reads the keys of the slices, and notes in each winner whether its own is among them.
    async fn look_up(&mut self, table: &TableView, slices: &[Rc<Slice>], predicate: &Rc<Predicate>) -> Result<Found> {
        let schema = Rc::new(table.schema().select(&self.matcher.fields()));
        let mut batches = table.read_each(slices.to_vec(), schema.clone(), predicate.clone());
        let mut found = Found { changing: Vec::new(), ambiguous: HashSet::new() };
        for slice in slices {
            let mut changes = false;
            while let Some(Some(batch)) = batches.try_next().await? {
                for stored in self.matcher.row_keys(&batch, &schema)? {
                    let Some(winner) = self.by_identity.get_mut(&self.matcher.identity(&stored)) else { continue };
                    changes |= winner.beats(&stored) && (!self.keeps_stored || self.rows.deletes(winner.at));
                    let first_partition = winner.stored_in.get_or_insert_with(|| stored.partition.clone());
                    if *first_partition != stored.partition {
                        found.ambiguous.insert(stored.key);
                    }
                }
            }
            if changes {
                found.changing.push(slice.clone());
            }
        }
        Ok(found)
    }

    /// From here on, a new row with one of these keys meets only the stored row of its own partition.
    fn match_by_partition(&mut self, keys: HashSet<Encoded>) -> Result<()> {
        if let Some((_, at)) = self.without_partition()?.into_iter().find(|(key, _)| keys.contains(key)) {
            bail!(
                InvalidArgument,
                "Row {}: the table has this key in several partitions; give the row its partition columns",
                self.rows.number(at)
            );
        }
        for key in keys {
            self.matcher.set_local(key, true);
        }
        self.compare_rows()
    }
}
