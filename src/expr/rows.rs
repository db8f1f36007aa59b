//! Evaluates over a batch. A column against literals runs on the Arrow buffers; the rest goes row by row.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::{ArrowNativeType, BooleanBuffer};

use super::{Comparison, Expr, as_stored, scalar};
use crate::error::Result;
use crate::model::arrow::{column_of, fixed_width_bits, fixed_width_bytes, values_of};
use crate::model::{Schema, Type, Value, compare_floats};

/// A batch of `schema`, to evaluate expressions over.
pub struct Rows<'a> {
    pub batch: &'a RecordBatch,
    pub schema: &'a Schema,
}

/// The rows for which a condition is true, and those for which it is false. A row in neither is null.
pub struct Truth {
    pub yes: BooleanBuffer,
    no: BooleanBuffer,
}

/// What a column's values are tested for.
#[derive(Clone, Copy)]
enum Test {
    /// Against one literal.
    Compare(Comparison),
    /// Among sorted literals.
    Member,
}

impl Rows<'_> {
    /// Evaluates a condition.
    pub fn truth(&self, expr: &Expr) -> Result<Truth> {
        let rows = self.batch.num_rows();
        match expr {
            Expr::Not(inner) => return self.truth(inner).map(|Truth { yes, no }| Truth { yes: no, no: yes }),
            Expr::And(parts) | Expr::Or(parts) => {
                let mut every = BooleanBuffer::new_set(rows);
                let mut any = BooleanBuffer::new_unset(rows);
                let is_and = matches!(expr, Expr::And(_));
                for part in parts {
                    // A part may fail only on rows that an earlier one has decided.
                    let Ok(Truth { yes, no }) = self.truth(part) else { return self.truth_by_row(expr) };
                    let (needed, decisive) = if is_and { (yes, no) } else { (no, yes) };
                    every = &every & &needed;
                    any = &any | &decisive;
                }
                return Ok(if is_and { Truth { yes: every, no: any } } else { Truth { yes: any, no: every } });
            }
            _ => {}
        }
        self.truth_from_buffers(expr)?.map_or_else(|| self.truth_by_row(expr), Ok)
    }

    fn truth_by_row(&self, expr: &Expr) -> Result<Truth> {
        let values = self.values(expr)?;
        let equal_to = |flag| BooleanBuffer::collect_bool(values.len(), |row| values[row] == Value::Bool(flag));
        Ok(Truth { yes: equal_to(true), no: equal_to(false) })
    }

    /// `None` unless it tests one column against literals, in a type that has a fast path.
    fn truth_from_buffers(&self, expr: &Expr) -> Result<Option<Truth>> {
        let (Expr::Compare(subject, ..) | Expr::In(subject, _) | Expr::IsNull(subject) | Expr::Like(subject, _)) = expr
        else {
            return Ok(None);
        };
        let Expr::Column(id, ty) = &**subject else { return Ok(None) };
        let column = column_of(self.batch, self.schema, *id)?;
        let valid = column.logical_nulls().map_or_else(|| BooleanBuffer::new_set(column.len()), |n| n.into_inner());
        let holds = match expr {
            Expr::IsNull(_) => return Ok(Some(Truth { yes: !&valid, no: valid })),
            Expr::Like(_, pattern) => column
                .as_string_opt::<i32>()
                .map(|text| BooleanBuffer::collect_bool(text.len(), |row| pattern.matches(text.value(row)))),
            Expr::In(_, members) => test_column(&column, ty, Test::Member, members),
            Expr::Compare(_, comparison, right) => match &**right {
                Expr::Literal(value) => {
                    test_column(&column, ty, Test::Compare(*comparison), std::slice::from_ref(value))
                }
                _ => None,
            },
            _ => None,
        };
        Ok(holds.map(|holds| Truth { yes: &holds & &valid, no: &!&holds & &valid }))
    }

    /// Evaluates any expression, row by row.
    pub fn values(&self, expr: &Expr) -> Result<Vec<Value>> {
        let load = |id| Ok((id, values_of(&column_of(self.batch, self.schema, id)?)?));
        let columns = expr.columns().into_iter().map(load).collect::<Result<Vec<_>>>()?;
        let cell = |row: usize, id: i32| columns.iter().find(|(known, _)| *known == id).map(|(_, v)| v[row].clone());
        (0..self.batch.num_rows()).map(|row| scalar::evaluate(expr, &|id| cell(row, id).unwrap_or_default())).collect()
    }
}

/// Null rows get any answer. `None` where the stored forms cannot be compared.
fn test_column(column: &ArrayRef, ty: &Type, test: Test, literals: &[Value]) -> Option<BooleanBuffer> {
    if let Some(text) = column.as_string_opt::<i32>() {
        let literals: Vec<&[u8]> = literals.iter().map(Value::as_bytes).collect::<Option<_>>()?;
        return test_each(text.len(), |row| text.value(row).as_bytes(), test, &literals, |a, b| a.cmp(b));
    }
    let (bytes, width) = fixed_width_bytes(column)?;
    let bits = literals.iter().map(|literal| fixed_width_bits(ty, &as_stored(literal, ty)?));
    let bits: Vec<i128> = bits.collect::<Option<_>>()?;
    let bits = bits.into_iter();
    match (ty, width) {
        (Type::Double, _) => {
            test_numbers(bytes.typed_data(), test, bits.map(|bits| f64::from_bits(bits as u64)), |a, b| {
                compare_floats(*a, *b)
            })
        }
        (Type::Float, _) => {
            test_numbers(bytes.typed_data(), test, bits.map(|bits| f32::from_bits(bits as u32)), |a, b| {
                compare_floats((*a).into(), (*b).into())
            })
        }
        (_, 4) => test_numbers(bytes.typed_data(), test, bits.map(|bits| bits as i32), i32::cmp),
        (_, 8) => test_numbers(bytes.typed_data(), test, bits.map(|bits| bits as i64), i64::cmp),
        (_, 16) => test_numbers(bytes.typed_data(), test, bits, i128::cmp),
        _ => None,
    }
}

fn test_numbers<T: ArrowNativeType>(
    values: &[T],
    test: Test,
    literals: impl Iterator<Item = T>,
    order: impl Fn(&T, &T) -> Ordering,
) -> Option<BooleanBuffer> {
    test_each(values.len(), |row| values[row], test, &literals.collect::<Vec<_>>(), order)
}

fn test_each<T>(
    rows: usize,
    value: impl Fn(usize) -> T,
    test: Test,
    literals: &[T],
    order: impl Fn(&T, &T) -> Ordering,
) -> Option<BooleanBuffer> {
    Some(match test {
        Test::Compare(comparison) => {
            let literal = literals.first()?;
            BooleanBuffer::collect_bool(rows, |row| comparison.holds(order(&value(row), literal)))
        }
        Test::Member => BooleanBuffer::collect_bool(rows, |row| {
            let value = value(row);
            literals.binary_search_by(|member| order(member, &value)).is_ok()
        }),
    })
}
