//! Evaluates an expression over a batch, a node at a time and a few thousand rows at a time.
//!
//! The common nodes have `kernels`, which run on whole arrays. Any other node is left to `scalar`, once for each entry
//! of its operand's `dictionary`. All operands are evaluated for all rows, even those that an earlier one guards. So
//! after any failure the rows are evaluated again one by one, and only that decides whether there is an error.

mod array;
mod dictionary;
mod kernels;
mod membership;
#[cfg(test)]
mod tests;
mod text;
mod values;

use std::cell::Cell;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::BooleanBufferBuilder;

use super::functions::check_text_bytes;
use super::{Expr, scalar};
use crate::err;
use crate::error::{Code, Result};
use crate::io::Io;
use crate::model::arrow::column_of;
use crate::model::{Schema, Type, Value};
use array::ArrayBuilder;
use dictionary::Dictionary;
use values::{Truth, Vector};

/// So many rows of every operand stay in the processor's cache.
const CHUNK_ROWS: usize = 4096;

/// What the operands of one chunk may take together. A larger expression is evaluated row by row.
const CHUNK_BYTES: usize = 16 << 20;

/// Starting on a part of a condition is about as much work as decoding this many bytes, and each row as one more.
const PART_BYTES: usize = 1 << 10;

/// A batch of `schema`, to evaluate expressions over.
pub struct Rows<'a> {
    pub batch: &'a RecordBatch,
    pub schema: &'a Schema,
}

impl Rows<'_> {
    /// Evaluates a condition.
    pub fn truth(&self, expr: &Expr) -> Result<Truth> {
        let rows = self.batch.num_rows();
        match expr {
            Expr::Not(inner) => return self.truth(inner).map(Truth::not),
            Expr::And(parts) | Expr::Or(parts) => {
                let is_and = matches!(expr, Expr::And(_));
                let mut truth = Truth::constant(Some(is_and), rows);
                for part in parts {
                    // A part may fail only on rows that an earlier one has decided.
                    let Ok(part) = self.truth(part) else { return self.truth_by_chunk(expr) };
                    truth = truth.join(&part, is_and);
                    if truth.is_decided(is_and) {
                        break;
                    }
                }
                return Ok(truth);
            }
            Expr::In(subject, members) => {
                if let Expr::Column(id, ty) = &**subject
                    && let Some(truth) = membership::test(&column_of(self.batch, self.schema, *id)?, ty, members)
                {
                    return Ok(truth);
                }
            }
            _ => {}
        }
        self.truth_by_chunk(expr)
    }

    /// [`Rows::truth`], which lets other work run between the parts of an `AND` or an `OR`.
    pub async fn truth_with_pauses(&self, expr: &Expr, io: &Io) -> Result<Truth> {
        let rows = self.batch.num_rows();
        let parts = match expr {
            Expr::And(parts) | Expr::Or(parts) => parts,
            Expr::Not(inner) => return Box::pin(self.truth_with_pauses(inner, io)).await.map(Truth::not),
            _ => return self.truth(expr),
        };
        let is_and = matches!(expr, Expr::And(_));
        let mut truth = Truth::constant(Some(is_and), rows);
        for part in parts {
            match Box::pin(self.truth_with_pauses(part, io)).await {
                Ok(part) => truth = truth.join(&part, is_and),
                Err(error) if error.code() == Code::Aborted => return Err(error),
                Err(_) => return self.truth_by_chunk(expr),
            }
            if truth.is_decided(is_and) {
                break;
            }
            io.pace(PART_BYTES + rows).await?;
        }
        Ok(truth)
    }

    fn truth_by_chunk(&self, expr: &Expr) -> Result<Truth> {
        let mut yes = BooleanBufferBuilder::new(self.batch.num_rows());
        let mut no = BooleanBufferBuilder::new(self.batch.num_rows());
        self.each_chunk(expr, &mut |vector, rows| {
            let truth = vector.truth(rows);
            yes.append_buffer(&truth.yes);
            no.append_buffer(&truth.no);
            Ok(())
        })?;
        Ok(Truth { yes: yes.finish(), no: no.finish() })
    }

    /// Evaluates an expression whose values fit `ty`.
    pub fn array(&self, expr: &Expr, ty: &Type) -> Result<ArrayRef> {
        let mut builder = ArrayBuilder::new(ty, self.batch.num_rows());
        self.each_chunk(expr, &mut |vector, rows| builder.append(vector, rows))?;
        builder.finish()
    }

    /// Evaluates any expression.
    #[cfg(feature = "write")]
    pub fn values(&self, expr: &Expr) -> Result<Vec<Value>> {
        let mut values = Vec::with_capacity(self.batch.num_rows());
        self.each_chunk(expr, &mut |vector, rows| {
            values.extend((0..rows).map(|row| vector.get(row)));
            Ok(())
        })?;
        Ok(values)
    }

    /// Gives `take` the result of each chunk, and its number of rows.
    fn each_chunk(&self, expr: &Expr, take: &mut dyn FnMut(Vector, usize) -> Result<()>) -> Result<()> {
        let mut columns = Vec::new();
        for id in expr.columns() {
            columns.push((id, column_of(self.batch, self.schema, id)?));
        }
        for start in (0..self.batch.num_rows()).step_by(CHUNK_ROWS) {
            let rows = CHUNK_ROWS.min(self.batch.num_rows() - start);
            let chunk = Chunk { columns: &columns, start, rows, room: Cell::new(CHUNK_BYTES) };
            take(chunk.evaluate(expr).or_else(|_| chunk.evaluate_by_row(expr))?, rows)?;
        }
        Ok(())
    }
}

/// Some rows of a batch.
struct Chunk<'a> {
    /// Whole, by their field ids.
    columns: &'a [(i32, ArrayRef)],
    start: usize,
    rows: usize,
    /// What is left of [`CHUNK_BYTES`].
    room: Cell<usize>,
}

impl Chunk<'_> {
    fn column(&self, id: i32) -> Result<ArrayRef> {
        let found = self.columns.iter().find(|(known, _)| *known == id);
        let (_, column) = found.ok_or_else(|| err!(Corrupt, "no column has the id {id}"))?;
        Ok(column.slice(self.start, self.rows))
    }

    fn spend(&self, bytes: usize) -> Result<()> {
        let left = self.room.get().checked_sub(bytes).ok_or_else(|| err!(Limit, "the operands are too large"))?;
        self.room.set(left);
        Ok(())
    }

    fn evaluate(&self, expr: &Expr) -> Result<Vector> {
        match expr {
            Expr::Literal(value) => return self.spend(value.memory_size()).map(|()| Vector::Constant(value.clone())),
            Expr::Column(id, _) => {
                // Strings stay where the batch has them.
                let column = Vector::of_array(&self.column(*id)?)?;
                self.spend(if let Vector::Texts(_) = column { self.rows } else { column.memory_size() })?;
                return Ok(column);
            }
            Expr::IsNull(subject) => {
                // A nested column is not worth reading for this.
                if let Expr::Column(id, _) = **subject {
                    let valid = values::validity(&self.column(id)?);
                    return Ok(Vector::Truth(Truth { yes: !&valid, no: valid }));
                }
            }
            _ => {}
        }

        let operands = expr.operands().map(|operand| self.evaluate(operand)).collect::<Result<Vec<_>>>()?;
        let result = self.evaluate_node(expr, operands)?;
        self.spend(result.memory_size())?;
        Ok(result)
    }

    fn evaluate_node(&self, expr: &Expr, mut operands: Vec<Vector>) -> Result<Vector> {
        let varying: Vec<usize> =
            (0..operands.len()).filter(|at| !matches!(operands[*at], Vector::Constant(_))).collect();
        let has_dictionary = matches!(varying[..], [only] if matches!(operands[only], Vector::Dictionary(_)));
        if !has_dictionary && let Some(result) = kernels::apply(expr, &operands, self.rows) {
            return Ok(result);
        }

        let [only] = varying[..] else {
            let entries = self.apply_to_each(expr, self.rows, &|operand, row| operands[operand].get(row))?;
            return Ok(Vector::Dictionary(Dictionary::of_rows(entries)));
        };
        let operand = std::mem::replace(&mut operands[only], Vector::Constant(Value::Null));
        let Dictionary { keys, entries } = Dictionary::encode(kernels::coarsen(expr, operand), self.rows);
        let value = |operand: usize, entry: usize| {
            if operand == only { entries[entry].clone() } else { operands[operand].get(0) }
        };
        Ok(Vector::Dictionary(Dictionary { keys, entries: self.apply_to_each(expr, entries.len(), &value)? }))
    }

    /// Evaluates one node `count` times. `value` takes the position of an operand, and which time it is.
    fn apply_to_each(&self, expr: &Expr, count: usize, value: &dyn Fn(usize, usize) -> Value) -> Result<Vec<Value>> {
        let computed: Vec<(usize, &Expr)> =
            expr.operands().enumerate().filter(|(_, operand)| !matches!(operand, Expr::Literal(_))).collect();
        let mut results = Vec::with_capacity(count);
        for index in 0..count {
            let of = |operand: &Expr| match operand {
                Expr::Literal(literal) => Ok(literal.clone()),
                _ => {
                    let found = computed.iter().find(|(_, known)| std::ptr::eq(*known, operand));
                    Ok(found.map_or(Value::Null, |(position, _)| value(*position, index)))
                }
            };
            let result = scalar::evaluate_node(expr, &of)?;
            self.spend(result.memory_size() - size_of::<Value>())?;
            results.push(result);
        }
        Ok(results)
    }

    fn evaluate_by_row(&self, expr: &Expr) -> Result<Vector> {
        let mut columns = Vec::new();
        for (id, _) in self.columns {
            columns.push((*id, Vector::of_array(&self.column(*id)?)?));
        }
        let mut entries = Vec::with_capacity(self.rows);
        let mut text_bytes = 0;
        for row in 0..self.rows {
            let cell =
                |id| columns.iter().find(|(known, _)| *known == id).map_or(Value::Null, |(_, cells)| cells.get(row));
            let value = scalar::evaluate(expr, &cell)?;
            text_bytes += value.as_bytes().map_or(0, <[u8]>::len);
            check_text_bytes(text_bytes)?;
            entries.push(value);
        }
        Ok(Vector::Dictionary(Dictionary::of_rows(entries)))
    }
}
