//! `whenMatched: { set }`, whose expressions see the stored row as `target` and the new one as `source`.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StructArray};

use super::super::assign::Assignments;
use crate::error::{Context, Result};
use crate::model::{Field, Schema, Type, arrow};
use crate::write::Layout;

/// The place of each of the two structs in [`Setter::pair`].
const TARGET: usize = 0;
const SOURCE: usize = 1;

/// Computes what becomes of matched rows.
pub struct Setter<'a> {
    assignments: Assignments<'a>,
    /// The two structs that the expressions read.
    pair: Schema,
}

impl<'a> Setter<'a> {
    /// `source` has the table's columns, and then any that only the new rows have.
    pub fn new(expressions: &BTreeMap<String, String>, table: &'a Schema, source: &Schema) -> Result<Setter<'a>> {
        let as_struct = |name, schema: &Schema| Field::new(name, Type::Struct(schema.fields.clone()), false);
        let mut pair = Schema::new(vec![as_struct("target", table), as_struct("source", source)], table.matching);
        pair.walk_mut(&mut |field| field.id = Field::NO_ID);
        pair.assign_ids(&mut 0);

        let mut assignments = Assignments::new(table);
        assignments.add_expressions(expressions, &pair).within("whenMatched")?;
        Ok(Setter { assignments, pair })
    }

    /// The names of the top-level columns of the new rows that the expressions read.
    pub fn source_columns(&self) -> Vec<String> {
        let paths = self.assignments.inputs().into_iter().filter_map(|id| self.pair.path_to(id));
        let of_source = paths.filter(|path| path[0].id == self.pair.fields[SOURCE].id);
        of_source.filter_map(|path| Some(path.get(1)?.name.clone())).collect()
    }

    /// The `stored` rows with their fields set. `given` has the new row of each.
    pub fn apply(&self, stored: &RecordBatch, given: &RecordBatch, layout: &Layout) -> Result<RecordBatch> {
        let as_struct = |index: usize, rows: &RecordBatch| -> Result<ArrayRef> {
            let members = Schema::new(self.pair.fields[index].ty.children().to_vec(), self.pair.matching);
            let fields = arrow::arrow_schema(&members).fields().clone();
            Ok(Arc::new(StructArray::try_new(fields, rows.columns().to_vec(), None)?))
        };
        let columns = vec![as_struct(TARGET, stored)?, as_struct(SOURCE, given)?];
        let inputs = arrow::batch_of(&arrow::arrow_schema(&self.pair), columns, stored.num_rows())?;
        self.assignments.apply(stored, &inputs, &self.pair, layout)
    }
}
