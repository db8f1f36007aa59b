//! What writing needs to copy rows and walk arrays.

use arrow_schema::{DataType, FieldRef};

pub use crate::model::gather::{Picks, concat, concat_arrays};

/// The fields of an array's child arrays.
pub fn children(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::Map(item, _) => std::slice::from_ref(item),
        _ => &[],
    }
}
