//! Builds structs, lists and maps around decoded leaves.
//!
//! Each leaf's levels describe every field above it, so a field is built from those of its first wanted leaf.
//! The `parquet` crate has made lists of the older layouts ("Backward-compatibility rules" in `LogicalTypes.md`), so
//! in its Arrow schema each nullable field, and each list or map, adds one definition level.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, ListArray, MapArray, StructArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, Fields};

use super::bits::at_least;
use super::leaf::{Leaf, LeafDecoder, Level};
use crate::bail;
use crate::error::Result;
use crate::read::parquet::page::damaged;

/// Gives the top-level `fields` that have a wanted leaf, with only those. `wanted` has the leaves' numbers in ascending
/// order, and `decoders` and `leaves` have one for each.
pub fn assemble(
    fields: &Fields,
    wanted: &[usize],
    decoders: &[&LeafDecoder],
    leaves: Vec<Leaf>,
    rows: usize,
) -> Result<Vec<ArrayRef>> {
    let mut assembler =
        Assembler { wanted, decoders, leaves: leaves.into_iter(), next_leaf: 0, taken: 0, decoded: None };
    let columns = assembler.members(fields, Place::default())?;
    if columns.iter().any(|column| column.len() != rows) {
        bail!(Corrupt, "a row group has fewer rows than the footer says");
    }
    Ok(columns)
}

/// Walks the file's schema once, depth first, as the leaves are numbered.
struct Assembler<'a> {
    wanted: &'a [usize],
    decoders: &'a [&'a LeafDecoder],
    leaves: std::vec::IntoIter<Leaf>,
    /// The number of the leaf that the walk reaches next.
    next_leaf: usize,
    /// How many wanted leaves it has passed.
    taken: usize,
    /// The next wanted leaf, once a field above it has needed its levels.
    decoded: Option<Leaf>,
}

/// Where a field stands.
#[derive(Clone, Copy, Default)]
struct Place {
    /// The definition level from which its parent is there.
    parent: u8,
    /// The levels of an element of the innermost list or map above it. They are zero outside of any.
    list: Level,
}

impl Assembler<'_> {
    /// The arrays of those fields that have a wanted leaf.
    fn members(&mut self, fields: &Fields, place: Place) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::new();
        for field in fields {
            let leaves = leaf_count(field.data_type());
            match self.wanted.get(self.taken) {
                None => break,
                Some(leaf) if *leaf >= self.next_leaf + leaves => self.next_leaf += leaves,
                Some(_) => arrays.push(self.field(field, field.is_nullable(), place)?),
            }
        }
        Ok(arrays)
    }

    /// The array of a field that has a wanted leaf.
    fn field(&mut self, field: &Field, is_optional: bool, place: Place) -> Result<ArrayRef> {
        let leaf = self.decoded.take().or_else(|| self.leaves.next()).ok_or_else(damaged)?;
        let defined = place.parent + u8::from(is_optional);
        if defined > self.decoder()?.max.definition {
            return Err(damaged());
        }
        if !field.data_type().is_nested() {
            return self.leaf(leaf, Level { definition: defined, ..place.list }, place);
        }

        let nulls = is_optional.then(|| NullBuffer::new(at_least(&leaf.slots(place.list), defined)));
        let nulls = nulls.filter(|nulls| nulls.null_count() > 0);
        if let DataType::Struct(fields) = field.data_type() {
            self.decoded = Some(leaf);
            let members = self.members(fields, Place { parent: defined, ..place })?;
            let fields = members.iter().map(|member| nullable("", member)).collect();
            return Ok(Arc::new(StructArray::try_new(fields, members, nulls)?));
        }

        let element = Level { definition: defined + 1, repetition: place.list.repetition + 1 };
        let offsets = offsets_of(&leaf, place.list, element).ok_or_else(damaged)?;
        self.decoded = Some(leaf);
        let inner = Place { parent: element.definition, list: element };
        match field.data_type() {
            DataType::List(item) => {
                let items = self.field(item, item.is_nullable(), inner)?;
                check_length(&offsets, &items)?;
                Ok(Arc::new(ListArray::try_new(nullable("element", &items).into(), offsets, items, nulls)?))
            }
            DataType::Map(entry, _) => {
                let entries = self.entries(entry, inner)?;
                check_length(&offsets, &entries)?;
                let entry = Field::new("key_value", entries.data_type().clone(), false);
                Ok(Arc::new(MapArray::try_new(entry.into(), offsets, entries, nulls, false)?))
            }
            _ => Err(damaged()),
        }
    }

    /// The keys and values of a map, both of which have a wanted leaf.
    fn entries(&mut self, entry: &Field, place: Place) -> Result<StructArray> {
        let DataType::Struct(pair) = entry.data_type() else { return Err(damaged()) };
        let [key, value] = &pair[..] else { return Err(damaged()) };

        // Some writers declare keys optional. The Arrow schema hides that, but the leaf has a level more.
        let depth = usize::from(place.parent) + depth_below(key.data_type(), self.next_leaf, self.wanted[self.taken]);
        let key_is_optional = depth < self.decoder()?.max.definition.into();
        let keys = self.field(key, key_is_optional, place)?;
        let values = self.field(value, value.is_nullable(), place)?;

        let fields = vec![Field::new("key", keys.data_type().clone(), false), nullable("value", &values)];
        Ok(StructArray::try_new(fields.into(), vec![keys, values], None)?)
    }

    /// `level` is what the schema gives for the leaf's values.
    fn leaf(&mut self, leaf: Leaf, level: Level, place: Place) -> Result<ArrayRef> {
        let is_next = self.wanted.get(self.taken) == Some(&self.next_leaf);
        let decoder = self.decoder()?;
        if !is_next || decoder.max != level {
            bail!(Corrupt, "its schema is damaged");
        }
        let array = decoder.finish(leaf, place.list)?;
        self.next_leaf += 1;
        self.taken += 1;
        Ok(array)
    }

    /// That of the next wanted leaf.
    fn decoder(&self) -> Result<&LeafDecoder> {
        self.decoders.get(self.taken).copied().ok_or_else(damaged)
    }
}

/// Where each list starts among its elements. The lists are slots at `list`, and their elements at `element`.
fn offsets_of(leaf: &Leaf, list: Level, element: Level) -> Option<OffsetBuffer<i32>> {
    let mut offsets = vec![0; leaf.repetition.len() + 1];
    let mut lists = 0;
    let mut elements = 0;
    for at in 0..leaf.repetition.len() {
        let level = leaf.level(at);
        offsets[lists] = elements;
        lists += usize::from(level.starts_slot_in(list));
        elements += i32::from(level.starts_slot_in(element));
    }
    offsets[lists] = elements;
    offsets.truncate(lists + 1);
    offsets.shrink_to_fit();
    // Else the first element would continue a list that never began.
    (offsets[0] == 0).then(|| OffsetBuffer::new(offsets.into()))
}

/// The leaves under one list must agree on how many elements it has.
fn check_length(offsets: &[i32], elements: &dyn Array) -> Result<()> {
    if offsets.last() == Some(&(elements.len() as i32)) { Ok(()) } else { Err(damaged()) }
}

fn nullable(name: &str, array: &ArrayRef) -> Field {
    Field::new(name, array.data_type().clone(), true)
}

fn leaf_count(ty: &DataType) -> usize {
    match ty {
        DataType::Struct(fields) => fields.iter().map(|field| leaf_count(field.data_type())).sum(),
        DataType::List(child) | DataType::Map(child, _) => leaf_count(child.data_type()),
        _ => 1,
    }
}

/// The definition levels that the fields inside `ty` add on the way to `leaf`. Its own first leaf is `first`.
fn depth_below(ty: &DataType, mut first: usize, leaf: usize) -> usize {
    let through = |field: &Field, first| usize::from(field.is_nullable()) + depth_below(field.data_type(), first, leaf);
    match ty {
        DataType::Struct(fields) => {
            for field in fields {
                let next = first + leaf_count(field.data_type());
                if leaf < next {
                    return through(field, first);
                }
                first = next;
            }
            0
        }
        DataType::List(child) | DataType::Map(child, _) => 1 + through(child, first),
        _ => 0,
    }
}
