//! Hash grouping, within the memory budget and without writing anything.
//!
//! A pass finds each row's group in a `table` of keys, and updates an `accumulator` for each aggregate. When the
//! groups do not fit, the pass starts again for half of the keys' hashes, and other passes do the rest. The values of a
//! `DISTINCT` aggregate are divided among passes in the same way. `table_input` feeds it from a table, with a `summary`
//! in place of each file whose metadata has the answer.

mod accumulator;
mod summary;
mod table;
mod table_input;

use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch};
use futures::TryStreamExt;

pub use table_input::table_input;

use super::cells::Validity;
use super::keys::{KeyPart, Keys};
use super::workspace::{Passes, Workspace, evaluate, pieces};
use crate::err;
use crate::error::Result;
use crate::expr::{Aggregate, AggregateFunction, Expression, Grouping};
use crate::io::{Io, Share};
use crate::model::arrow::{array_of, arrow_schema, batch_of};
use crate::model::{Schema, Type, Value};
use crate::read::{Emitter, Stream, generate, keep_rows};
use accumulator::Accumulator;
use summary::Summary;
use table::{HashRange, KeyTable, NO_GROUP};

/// The most cells in one batch of groups.
const CELLS_PER_BATCH: usize = 16 << 10;

/// What a grouping takes in.
pub enum Input {
    Rows(RecordBatch),
    Summaries(Vec<Summary>),
}

/// An input that can be read again and again.
#[derive(Clone)]
pub struct GroupInput {
    /// That of its rows.
    pub schema: Rc<Schema>,
    pub read: Rc<dyn Fn() -> Stream<Input>>,
}

/// A grouping of some input.
#[derive(Clone)]
pub struct Grouped {
    pub io: Io,
    pub grouping: Rc<Grouping>,
    pub input: GroupInput,
    /// If there are no aggregates and any groups will do: how many are enough.
    pub enough: Option<u64>,
    pub passes: Passes,
}

/// What a pass had too many of.
enum Overflow {
    Groups,
    DistinctValues,
}

impl Grouped {
    /// The groups that pass `HAVING`, in the grouping's schema and in no promised order.
    pub fn batches(&self) -> Stream<RecordBatch> {
        let grouped = self.clone();
        generate(|out| async move { grouped.emit_all(&out).await })
    }

    async fn emit_all(&self, out: &Emitter<RecordBatch>) -> Result<()> {
        let seed = self.io.random();
        let mut keys = Some(HashRange::all(seed));
        let mut values = HashRange::all(!seed);
        while let Some(range) = keys {
            let mut groups = Groups::new(&self.io, &self.grouping, range);
            match self.fill(&mut groups, values).await? {
                None => {
                    groups.emit(out).await?;
                    keys = range.next();
                }
                Some(Overflow::Groups) => keys = Some(range.first_half()),
                Some(Overflow::DistinctValues) => values = values.first_half(),
            }

            if self.enough.is_none() {
                self.passes.expect(keys.map_or(0.0, HashRange::ranges_left) * values.ranges_left())?;
            }
        }
        Ok(())
    }

    /// Aggregates the input, with a pass for each range of distinct values from `first_values` on.
    async fn fill(&self, groups: &mut Groups<'_>, first_values: HashRange) -> Result<Option<Overflow>> {
        let columns = self.grouping.keys.len() + self.grouping.aggregates.len();
        let mut values = Some(first_values);
        while let Some(range) = values {
            self.passes.add(1.0)?;
            groups.start_pass(range);

            let mut inputs = (self.input.read)();
            while let Some(input) = inputs.try_next().await? {
                match input {
                    Input::Summaries(summaries) => {
                        groups.add(&Columns::of_summaries(&self.grouping, &summaries)?)?;
                        if let Some(overflow) = groups.charge().await? {
                            return Ok(Some(overflow));
                        }
                    }
                    Input::Rows(batch) => {
                        for piece in pieces(&self.io, &batch, columns) {
                            groups.add(&Columns::of_rows(&self.io, &self.grouping, &piece, &self.input.schema)?)?;
                            if self.has_enough(groups) {
                                break;
                            }
                            if let Some(overflow) = groups.charge().await? {
                                return Ok(Some(overflow));
                            }
                        }
                    }
                }
                self.io.report_progress();
                if self.has_enough(groups) {
                    return Ok(None);
                }
            }
            values = range.next();
        }
        Ok(None)
    }

    fn has_enough(&self, groups: &Groups) -> bool {
        self.enough.is_some_and(|enough| groups.table.len() as u64 >= enough)
    }
}

/// The keys and the aggregates' arguments of some rows, or of some summaries.
struct Columns {
    rows: usize,
    keys: Vec<ArrayRef>,
    /// `None` for `count(*)` of rows.
    arguments: Vec<Option<ArrayRef>>,
    /// Whether the argument of a plain `count` is itself a count.
    has_counts: bool,
}

impl Columns {
    fn of_rows(io: &Io, grouping: &Grouping, batch: &RecordBatch, schema: &Schema) -> Result<Columns> {
        let mut keys = evaluate(io, &expressions_of(grouping), batch, schema)?;
        let mut rest = keys.split_off(grouping.keys.len()).into_iter();
        let argument = |aggregate: &Aggregate| aggregate.argument.as_ref().and_then(|_| rest.next());
        let arguments = grouping.aggregates.iter().map(argument).collect();
        Ok(Columns { rows: batch.num_rows(), keys, arguments, has_counts: false })
    }

    fn of_summaries(grouping: &Grouping, summaries: &[Summary]) -> Result<Columns> {
        let array = |ty: &Type, pick: &dyn Fn(&Summary) -> &Value| {
            array_of(ty, &summaries.iter().map(|summary| pick(summary).clone()).collect::<Vec<_>>())
        };

        let mut columns = Columns { rows: summaries.len(), keys: Vec::new(), arguments: Vec::new(), has_counts: true };
        for (index, key) in grouping.keys.iter().enumerate() {
            columns.keys.push(array(key.ty(), &|summary| &summary.keys[index])?);
        }
        for (index, aggregate) in grouping.aggregates.iter().enumerate() {
            let argument = aggregate.argument.as_ref().filter(|_| !is_plain_count(aggregate));
            let ty = argument.map_or(&Type::Long, |argument| argument.ty());
            columns.arguments.push(Some(array(ty, &|summary| &summary.arguments[index])?));
        }
        Ok(columns)
    }
}

/// The keys, and then the aggregates' arguments.
fn expressions_of(grouping: &Grouping) -> Vec<&Expression> {
    let arguments = grouping.aggregates.iter().filter_map(|aggregate| aggregate.argument.as_ref());
    grouping.keys.iter().chain(arguments).collect()
}

fn is_plain_count(aggregate: &Aggregate) -> bool {
    aggregate.function == AggregateFunction::Count && !aggregate.distinct
}

/// The groups whose keys have a hash in one range.
struct Groups<'a> {
    io: &'a Io,
    grouping: &'a Grouping,
    key_parts: Vec<KeyPart>,
    table: KeyTable,
    accumulators: Vec<Accumulator>,
    /// For each `DISTINCT` aggregate, the pairs of a group and a value that this pass has seen.
    seen: Vec<Option<KeyTable>>,
    /// The other aggregates take their rows in the first pass alone.
    is_first_pass: bool,
    workspace: Workspace,
}

impl<'a> Groups<'a> {
    fn new(io: &'a Io, grouping: &'a Grouping, range: HashRange) -> Groups<'a> {
        Groups {
            io,
            grouping,
            key_parts: grouping.keys.iter().map(|key| KeyPart::ascending(key.ty())).collect(),
            table: KeyTable::new(range),
            accumulators: grouping.aggregates.iter().map(Accumulator::new).collect(),
            seen: Vec::new(),
            is_first_pass: true,
            workspace: Workspace::new(io, Share::Groups, "the groups of a query"),
        }
    }

    /// Without keys there is one group, even of no rows.
    fn len(&self) -> usize {
        if self.key_parts.is_empty() { 1 } else { self.table.len() }
    }

    fn start_pass(&mut self, values: HashRange) {
        let table_for = |aggregate: &Aggregate| aggregate.distinct.then(|| KeyTable::new(values));
        self.seen = self.grouping.aggregates.iter().map(table_for).collect();
        self.is_first_pass = values.is_first();
    }

    fn add(&mut self, columns: &Columns) -> Result<()> {
        let mut groups = vec![0; columns.rows];
        if !self.key_parts.is_empty() {
            self.table.find_or_add(&Keys::encode(&self.key_parts, &columns.keys, columns.rows)?, &mut groups);
        }

        let count = self.len();
        for (index, aggregate) in self.grouping.aggregates.iter().enumerate() {
            let seen = self.seen[index].as_mut();
            if seen.is_none() && !self.is_first_pass {
                continue;
            }

            let argument = columns.arguments[index].as_ref();
            let mut targets = groups.clone();
            if let Some((values, expression)) = argument.zip(aggregate.argument.as_ref()) {
                skip_nulls(&mut targets, values);
                if let Some(seen) = seen {
                    skip_repeats(&mut targets, values, expression.ty(), seen)?;
                }
            }

            let is_one_each =
                aggregate.function == AggregateFunction::Count && (aggregate.distinct || !columns.has_counts);
            self.accumulators[index].update(count, &targets, argument.filter(|_| !is_one_each))?;
        }
        Ok(())
    }

    /// Charges the budget with what the groups hold, unless that is too much and dividing them would help.
    async fn charge(&mut self) -> Result<Option<Overflow>> {
        let group_bytes = self.group_bytes();
        let value_bytes: usize = self.seen.iter().flatten().map(KeyTable::memory_size).sum();
        if self.workspace.overflows(group_bytes + value_bytes) {
            let has_many_values = self.seen.iter().flatten().any(|seen| seen.len() > 1);
            if has_many_values && value_bytes > group_bytes {
                return Ok(Some(Overflow::DistinctValues));
            }
            if self.len() > 1 {
                return Ok(Some(Overflow::Groups));
            }
        }

        self.workspace.hold(group_bytes + value_bytes).await?;
        self.io.pause().await?;
        Ok(None)
    }

    fn group_bytes(&self) -> usize {
        self.table.memory_size() + self.accumulators.iter().map(Accumulator::memory_size).sum::<usize>()
    }

    async fn emit(&mut self, out: &Emitter<RecordBatch>) -> Result<()> {
        self.seen.clear();
        self.workspace.hold(self.group_bytes()).await?;

        let schema = &self.grouping.schema;
        let by_bytes = self.io.share(Share::Batch) / (self.group_bytes() / self.len().max(1) + size_of::<Value>());
        let size = by_bytes.min(CELLS_PER_BATCH / schema.fields.len().max(1)).max(1);
        for first in (0..self.len()).step_by(size) {
            let batch = self.batch(first, size.min(self.len() - first))?;
            let batch = keep_rows(batch.clone(), self.grouping.having.matches(&batch, schema)?)?;
            if batch.num_rows() > 0 {
                out.emit(batch).await;
            }
            self.io.pause().await?;
        }
        Ok(())
    }

    /// `count` groups from `first` on.
    fn batch(&self, first: usize, count: usize) -> Result<RecordBatch> {
        let mut arrays = Vec::new();
        if !self.key_parts.is_empty() {
            let mut keys: Vec<&[u64]> = (first..first + count).map(|group| self.table.key(group)).collect();
            for part in &self.key_parts {
                let values: Option<Vec<Value>> = keys.iter_mut().map(|key| part.read(key)).collect();
                let values = values.ok_or_else(|| err!(Corrupt, "a group's key is not of the type {}", part.ty))?;
                arrays.push(array_of(&part.ty, &values)?);
            }
        }

        for (accumulator, aggregate) in self.accumulators.iter().zip(&self.grouping.aggregates) {
            let results = (first..first + count).map(|group| accumulator.result(group, aggregate));
            arrays.push(array_of(&aggregate.ty, &results.collect::<Result<Vec<_>>>()?)?);
        }
        batch_of(&arrow_schema(&self.grouping.schema), arrays, count)
    }
}

/// Takes the rows whose value is null out of their groups.
fn skip_nulls(targets: &mut [u32], values: &ArrayRef) {
    let validity = Validity::of(values);
    let valid = validity.bits();
    if valid.are_all_set() {
        return;
    }

    let mut row = 0;
    while row < targets.len() {
        if !valid.has(row) {
            targets[row] = NO_GROUP;
        }
        row += 1;
    }
}

/// Takes out the rows whose value their group has had before, or will have in another pass.
fn skip_repeats(targets: &mut [u32], values: &ArrayRef, ty: &Type, seen: &mut KeyTable) -> Result<()> {
    let groups: Vec<i32> = targets.iter().map(|group| group.cast_signed()).collect();
    let groups: ArrayRef = Arc::new(Int32Array::new(groups.into(), None));
    let parts = [KeyPart::ascending(&Type::Int), KeyPart::ascending(ty)];
    let pairs = Keys::encode(&parts, &[groups, values.clone()], targets.len())?;

    // Pairs are numbered as they first appear.
    let mut next_new = seen.len() as u32;
    let mut numbers = targets.to_vec();
    let numbers = &mut numbers[..];
    seen.find_or_add(&pairs, numbers);

    let mut row = 0;
    while row < targets.len() {
        if numbers[row] == next_new {
            next_new += 1;
        } else {
            targets[row] = NO_GROUP;
        }
        row += 1;
    }
    Ok(())
}
