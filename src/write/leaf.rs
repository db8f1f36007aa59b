//! The leaves of a schema, each of which is one column of a Parquet file.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, StructArray};
use arrow_schema::Field as ArrowField;
use parquet::schema::types::ColumnDescriptor;

use super::stored;
use crate::err;
use crate::error::Result;
use crate::model::{Field, Type, arrow};

/// One Parquet column.
pub struct Leaf {
    /// The position of its top-level column in a batch.
    pub column: usize,
    /// The dotted name, as table properties spell it.
    pub name: String,
    pub ty: Type,
    /// Its field's id. `None` inside a list, a map or a variant, where bounds mean nothing to a table.
    pub bounded_id: Option<i32>,
    /// The id of the innermost field that a schema can select it by: its own, or that of the list, map or variant.
    pub selected_by: i32,
    /// From the top-level column down, which child leads to it.
    path: Vec<usize>,
    /// The top-level column without its other leaves. A map becomes a list of keys or of values, which has the same
    /// repetition and definition levels.
    pub(super) alone: Field,
}

impl Leaf {
    /// The leaves of the top-level column at this position, in the order of the file.
    pub fn all_of(field: &Field, column: usize) -> Vec<Leaf> {
        if !field.ty.is_nested() {
            return vec![Leaf {
                column,
                name: field.name.clone(),
                ty: field.ty.clone(),
                bounded_id: (field.ty != Type::Void).then_some(field.id),
                selected_by: field.id,
                path: Vec::new(),
                alone: Field::new(&field.name, field.ty.clone(), field.nullable),
            }];
        }

        let variant = if field.ty == Type::Variant { arrow::variant_fields() } else { Vec::new() };
        let mut leaves = Vec::new();
        for (position, child) in field.ty.children().iter().chain(&variant).enumerate() {
            for mut leaf in Leaf::all_of(child, column) {
                let ty = match field.ty {
                    Type::List(_) | Type::Map(_) => Type::List(Box::new(leaf.alone)),
                    _ => Type::Struct(vec![leaf.alone]),
                };
                leaf.alone = Field::new(&field.name, ty, field.nullable);
                leaf.name = format!("{}.{}", field.name, leaf.name);
                if !matches!(field.ty, Type::Struct(_)) {
                    leaf.bounded_id = None;
                    leaf.selected_by = field.id;
                }
                leaf.path.insert(0, position);
                leaves.push(leaf);
            }
        }
        leaves
    }

    /// Whether a file of ours stores it in the physical type and with the levels of `column`.
    pub fn is_stored_like(&self, column: &ColumnDescriptor, fixed_decimals: bool) -> bool {
        let mut definition = 0;
        let mut repetition = 0;
        let mut level = Some(&self.alone);
        while let Some(field) = level {
            let is_repeated = i16::from(matches!(field.ty, Type::List(_)));
            definition += i16::from(field.nullable) + is_repeated;
            repetition += is_repeated;
            level = field.ty.children().first();
        }

        let (physical, length, _) = stored::primitive(&self.ty, fixed_decimals);
        column.physical_type() == physical
            && (length < 0 || column.type_length() == length)
            && (column.max_def_level(), column.max_rep_level()) == (definition, repetition)
    }

    /// An array of its top-level column, without the other leaves. No value is copied.
    pub fn isolate(&self, column: &ArrayRef) -> Result<ArrayRef> {
        isolate(column, &self.path)
    }
}

fn isolate(array: &ArrayRef, path: &[usize]) -> Result<ArrayRef> {
    let Some((position, rest)) = path.split_first() else { return Ok(array.clone()) };
    let (children, offsets) = if let Some(list) = array.as_list_opt::<i32>() {
        (std::slice::from_ref(list.values()), Some(list.offsets()))
    } else if let Some(map) = array.as_map_opt() {
        (map.entries().columns(), Some(map.offsets()))
    } else {
        (array.as_struct_opt().map_or(&[][..], StructArray::columns), None)
    };

    let child = children.get(*position).ok_or_else(|| err!(SchemaMismatch, "a column does not have its own type"))?;
    let child = isolate(child, rest)?;
    let field = Arc::new(ArrowField::new("", child.data_type().clone(), true));
    let nulls = array.nulls().cloned();
    Ok(match offsets {
        Some(offsets) => Arc::new(ListArray::try_new(field, offsets.clone(), child, nulls)?),
        None => Arc::new(StructArray::try_new(vec![field].into(), vec![child], nulls)?),
    })
}
