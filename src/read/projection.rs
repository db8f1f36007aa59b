//! Which leaves of a Parquet file a schema needs, and how its batches are put together from them.

use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, SchemaRef};

use super::calendar::Calendar;
use super::conform::{
    conform_leaf, conform_scalar, convert_leaf, find_stored, is_converted, mismatch, variant_storage, with_children,
};
use crate::err;
use crate::error::{Context, Result};
use crate::model::arrow::{arrow_schema, batch_of, repeat};
use crate::model::{Field, Matching, Schema, Type, Value};

pub struct Projection {
    pub schema: Rc<Schema>,
    /// The file's leaves to decode, in ascending order.
    pub leaves: Vec<usize>,
    /// What a row's made-up values weigh.
    pub filled_bytes: usize,
    origins: HashMap<i32, Origin>,
    columns: Vec<Column>,
    arrow: SchemaRef,
}

pub enum Origin {
    Leaf {
        index: usize,
        ty: Type,
        legacy_calendar: bool,
    },
    /// Null too, where a struct above it is.
    Filled {
        value: Value,
        nested: bool,
    },
}

enum Column {
    Filled(Value),
    /// Its place among the decoded siblings.
    Stored(usize, Shape),
}

enum Shape {
    Leaf(Option<Calendar>),
    /// From this stored type. It has no origin, as the file's statistics are of other values.
    Converted(Type),
    /// The type to build, which for a variant is its storage.
    Nested(Type, Vec<Column>),
}

struct Planner<'a> {
    constants: &'a [(i32, Value)],
    calendar: &'a dyn Fn(usize, &Type) -> Option<Calendar>,
    leaves: Vec<usize>,
    filled_bytes: usize,
    origins: HashMap<i32, Origin>,
}

fn leaf_count(ty: &Type) -> usize {
    ty.children().iter().map(|child| leaf_count(&child.ty)).sum::<usize>().max(1)
}

impl Planner<'_> {
    /// `first` is the first leaf of `stored`, and `find` gives a wanted field's place in it.
    fn siblings(
        &mut self,
        (wanted, stored): (&[Field], &[Field]),
        first: usize,
        find: &dyn Fn(usize, &Field) -> Option<usize>,
        (matching, nested): (Matching, bool),
    ) -> Result<Vec<Column>> {
        let mut starts = vec![first];
        stored.iter().for_each(|field| starts.push(starts[starts.len() - 1] + leaf_count(&field.ty)));
        let (mut columns, mut used) = (Vec::new(), Vec::new());
        for (place, field) in wanted.iter().enumerate() {
            let constant = self.constants.iter().find(|(id, _)| *id == field.id).map(|(_, value)| value);
            let found = find(place, field).filter(|_| field.ty != Type::Void && (nested || constant.is_none()));
            columns.push(match found {
                Some(at) => {
                    used.push(at);
                    let shape = self.shape(field, &stored[at], starts[at], matching);
                    Column::Stored(at, shape.within(&format!("column \"{}\"", field.name))?)
                }
                None => {
                    let given = constant.unwrap_or(&field.initial_default).clone();
                    let value = conform_scalar(given.clone(), &field.ty).ok_or_else(|| mismatch(&given, &field.ty))?;
                    self.filled_bytes += field.ty.blank_bytes() + value.memory_size() - size_of::<Value>();
                    self.origins.insert(field.id, Origin::Filled { value: value.clone(), nested });
                    Column::Filled(value)
                }
            });
        }
        used.sort_unstable();
        used.dedup();
        for column in &mut columns {
            if let Column::Stored(at, _) = column {
                *at = used.partition_point(|other| other < at);
            }
        }
        Ok(columns)
    }

    fn shape(&mut self, wanted: &Field, stored: &Field, first: usize, matching: Matching) -> Result<Shape> {
        if is_converted(stored, wanted, matching) {
            self.leaves.push(first);
            return Ok(Shape::Converted(stored.ty.clone()));
        }
        let stored = &stored.ty;
        let (ty, matching) = match &wanted.ty {
            Type::Variant => (variant_storage(stored)?, Matching::ByName),
            other => (other.clone(), matching),
        };
        if !stored.is_nested() && (!ty.is_nested() || *stored == Type::Void) {
            let calendar = (self.calendar)(first, if *stored == Type::Date { stored } else { &ty });
            self.leaves.push(first);
            self.origins.insert(wanted.id, Origin::Leaf { index: first, ty, legacy_calendar: calendar.is_some() });
            return Ok(Shape::Leaf(calendar));
        }
        if std::mem::discriminant(stored) != std::mem::discriminant(&ty) {
            return Err(mismatch(stored, &ty));
        }
        let is_struct = matches!(ty, Type::Struct(_));
        let find = |place, field: &Field| {
            if is_struct { find_stored(field, stored.children(), matching) } else { Some(place) }
        };
        let before = self.leaves.len();
        let columns = self.siblings((ty.children(), stored.children()), first, &find, (matching, true))?;
        if self.leaves.len() == before || matches!(ty, Type::Map(_)) && columns.iter().any(is_filled) {
            self.outline(stored, first);
        }
        Ok(Shape::Nested(ty, columns))
    }

    /// Takes just enough leaves to learn where a value is null, and how long it is.
    fn outline(&mut self, stored: &Type, first: usize) {
        match (stored, stored.children()) {
            (Type::Map(_), [key, value]) => {
                self.outline(&key.ty, first);
                self.outline(&value.ty, first + leaf_count(&key.ty));
            }
            (_, [child, ..]) => self.outline(&child.ty, first),
            (_, []) => self.leaves.push(first),
        }
    }
}

fn is_filled(column: &Column) -> bool {
    matches!(column, Column::Filled(_))
}

impl Projection {
    /// `calendar` gives the rule for a leaf that is read as a type.
    pub fn new(
        schema: Rc<Schema>,
        stored: &Schema,
        constants: &[(i32, Value)],
        calendar: &dyn Fn(usize, &Type) -> Option<Calendar>,
    ) -> Result<Projection> {
        let mut planner = Planner { constants, calendar, leaves: Vec::new(), filled_bytes: 0, origins: HashMap::new() };
        let find = |_, field: &Field| find_stored(field, &stored.fields, schema.matching);
        let columns = planner.siblings((&schema.fields, &stored.fields), 0, &find, (schema.matching, false))?;
        let Planner { mut leaves, filled_bytes, origins, .. } = planner;
        leaves.sort_unstable();
        leaves.dedup();
        Ok(Projection { arrow: arrow_schema(&schema), schema, leaves, filled_bytes, origins, columns })
    }

    pub fn origin(&self, id: i32) -> Option<&Origin> {
        self.origins.get(&id)
    }

    /// From the top-level columns that decoding `leaves` gave.
    pub fn assemble(&self, decoded: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
        batch_of(&self.arrow, assemble(&self.columns, &self.schema.fields, decoded, rows)?, rows)
    }
}

fn assemble(columns: &[Column], fields: &[Field], decoded: &[ArrayRef], rows: usize) -> Result<Vec<ArrayRef>> {
    let build = |column: &Column, field: &Field| {
        let (at, shape) = match column {
            Column::Filled(value) => return repeat(&field.ty, value, rows),
            Column::Stored(at, shape) => (*at, shape),
        };
        let array = decoded.get(at).ok_or_else(|| err!(Corrupt, "it was not decoded"))?;
        match shape {
            Shape::Converted(stored) => convert_leaf(array, stored, &field.ty),
            Shape::Leaf(None) => conform_leaf(array, &field.ty),
            // A date is rebased as it is stored, whatever it has been widened to since.
            Shape::Leaf(Some(calendar)) if *array.data_type() == DataType::Date32 => {
                conform_leaf(&calendar.rebase(array.clone(), &Type::Date)?, &field.ty)
            }
            Shape::Leaf(Some(calendar)) => calendar.rebase(conform_leaf(array, &field.ty)?, &field.ty),
            Shape::Nested(ty, columns) => {
                let members = array.as_struct_opt().or(array.as_map_opt().map(|map| map.entries()));
                let children = match (members, array.as_list_opt::<i32>()) {
                    (Some(members), _) => assemble(columns, ty.children(), members.columns(), members.len())?,
                    (_, Some(list)) => {
                        assemble(columns, ty.children(), std::slice::from_ref(list.values()), list.values().len())?
                    }
                    _ => return Err(mismatch(array.data_type(), ty)),
                };
                with_children(array, ty, children)
            }
        }
    };
    let named = |(column, field): (&Column, &Field)| {
        build(column, field).map_err(|error| error.within(&format!("column \"{}\"", field.name)))
    };
    columns.iter().zip(fields).map(named).collect()
}
