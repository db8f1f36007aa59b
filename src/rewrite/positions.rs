//! Reads rows together with their positions in their file, which the reader gives as an inherited column.

use std::rc::Rc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_buffer::ScalarBuffer;

use crate::expr::Predicate;
use crate::format::TableView;
use crate::model::{Field, Inherited, Schema, Slice, Type, Value};
use crate::read::Stream;

/// The id of `_pos` under "Reserved Field IDs" in Iceberg's specification, which no table's column has.
const POSITION_ID: i32 = 2_147_483_645;

/// [`TableView::read_each`], with the positions in an extra last column.
pub fn read_each(
    table: &TableView,
    slices: &[Rc<Slice>],
    schema: &Schema,
    predicate: &Rc<Predicate>,
) -> Stream<Option<RecordBatch>> {
    let mut schema = schema.clone();
    schema.fields.push(Field { hidden: true, ..Field::new("_pos", Type::Long, true).with_id(POSITION_ID) });

    let with_positions = |slice: &Rc<Slice>| {
        let mut slice = Slice::clone(slice);
        // As a constant it is never taken from the file, which may have a column of that name.
        slice.constants.push((POSITION_ID, Value::Null));
        slice.inherited.push((POSITION_ID, Inherited::Position(0)));
        Rc::new(slice)
    };
    table.read_each(slices.iter().map(with_positions).collect(), Rc::new(schema), predicate.clone())
}

/// Removes the positions from a batch that [`read_each`] gave.
pub fn take(batch: &mut RecordBatch) -> ScalarBuffer<i64> {
    let positions = batch.remove_column(batch.num_columns() - 1);
    positions.as_primitive::<Int64Type>().values().clone()
}
