//! Loads the overlays that hide rows, and applies them.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use futures::future::{LocalBoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use roaring::RoaringTreemap;

use super::{Positioned, ReadSpec, read_slice};
use crate::codec::bitmap;
use crate::error::{Context, Result};
use crate::io::{Io, Reservation, Share};
use crate::model::arrow::tuples_of;
use crate::model::{DataFile, Field, Matching, Overlay, Schema, Slice, Type, Value};
use crate::{bail, err};

/// The ids of `file_path` and `pos`, from "Position Delete Files" in Iceberg's specification.
pub const POSITION_DELETE_PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;

/// What a hash table spends on an entry, beside its key's bytes.
const ENTRY_BYTES: usize = 40;

const LOADS_AT_ONCE: usize = 16;

/// One delete file, decoded.
struct Deletes {
    /// By the path of the data file.
    positions: HashMap<String, RoaringTreemap>,
    keys: HashSet<Vec<u8>>,
    reserved: Reservation,
}

/// A delete file that is loaded, or on its way.
type Loading = Shared<LocalBoxFuture<'static, Result<Rc<Deletes>>>>;

/// The delete files of one scan. Many slices share one, so it is loaded once while memory allows.
#[derive(Default)]
pub struct DeleteFiles(RefCell<HashMap<String, Loading>>);

impl DeleteFiles {
    /// `keys` are the columns of an equality delete file; without them it holds positions.
    fn load(&self, io: &Io, file: &DataFile, keys: Option<&Rc<Schema>>) -> Loading {
        let mut known = self.0.borrow_mut();
        if let Some(loading) = known.get(&file.path) {
            return loading.clone();
        }

        // A file is idle when only this map holds it.
        let idle_bytes = |loading: &Loading| match loading.peek() {
            Some(Ok(deletes)) if Rc::strong_count(deletes) == 1 => deletes.reserved.bytes(),
            _ => 0,
        };
        if known.values().map(idle_bytes).sum::<usize>() > io.share(Share::IdleDeletes) {
            known.retain(|_, loading| idle_bytes(loading) == 0);
        }

        let loading = decode(io.clone(), file.clone(), keys.cloned()).boxed_local().shared();
        known.insert(file.path.clone(), loading.clone());
        loading
    }
}

/// The columns of a position delete file.
pub fn position_delete_schema() -> Schema {
    let field =
        |name: &str, ty, id| Field { aliases: vec![name.to_owned()], ..Field::new(name, ty, false).with_id(id) };
    let fields = vec![field("file_path", Type::String, POSITION_DELETE_PATH_ID), field("pos", Type::Long, POSITION_ID)];
    Schema::new(fields, Matching::ById)
}

async fn decode(io: Io, file: DataFile, keys: Option<Rc<Schema>>) -> Result<Rc<Deletes>> {
    let schema = keys.clone().unwrap_or_else(|| Rc::new(position_delete_schema()));
    let path = file.path.clone();
    let slice = Rc::new(Slice { file: Some(file), ..Slice::default() });

    let mut reserved = io.reservation("delete files");
    reserved.grow(path.len() + 256)?;
    let mut deletes = Deletes { positions: HashMap::new(), keys: HashSet::new(), reserved };

    let mut batches = read_slice(io, slice, ReadSpec::for_metadata(schema.clone()));
    while let Some(batch) = batches.try_next().await? {
        let added = if keys.is_some() { deletes.add_keys(&batch, &schema) } else { deletes.add_positions(&batch) };
        added.within(&path)?;
    }
    Ok(Rc::new(deletes))
}

/// For each row, the bytes of its values in the leaves of `keys`.
fn keys_of(batch: &RecordBatch, schema: &Schema, keys: &Schema) -> Result<Vec<Vec<u8>>> {
    let mut leaves = Vec::new();
    keys.walk(&mut |field| leaves.extend((!field.ty.is_nested()).then_some(field.id)));
    Ok(tuples_of(batch, schema, &leaves)?.iter().map(|tuple| Value::key(tuple)).collect())
}

impl Deletes {
    fn add_keys(&mut self, batch: &RecordBatch, schema: &Schema) -> Result<()> {
        for key in keys_of(batch, schema, schema)? {
            self.reserved.grow(key.len() + ENTRY_BYTES)?;
            // A copy has no spare capacity.
            self.keys.insert(key.as_slice().to_vec());
        }
        Ok(())
    }

    fn add_positions(&mut self, batch: &RecordBatch) -> Result<()> {
        let paths = batch.column(0).as_string::<i32>();
        let positions = batch.column(1).as_primitive::<Int64Type>();
        if paths.null_count() + positions.null_count() > 0 {
            bail!(Corrupt, "a position delete lacks its file_path or pos");
        }

        // The file is sorted by path, so take a run of equal paths at a time.
        let mut start = 0;
        while start < paths.len() {
            let path = paths.value(start);
            let end = (start..paths.len()).find(|row| paths.value(*row) != path).unwrap_or(paths.len());
            let known = self.positions.entry(path.to_owned()).or_default();
            let before = if known.is_empty() { 0 } else { known.serialized_size() + path.len() + ENTRY_BYTES };
            known.extend(positions.values()[start..end].iter().map(|position| position.cast_unsigned()));
            self.reserved.grow((known.serialized_size() + path.len() + ENTRY_BYTES).saturating_sub(before))?;
            start = end;
        }
        Ok(())
    }
}

/// All that hides rows of one slice.
pub struct Hidden {
    positions: RoaringTreemap,
    equalities: Vec<Equality>,
    reserved: Reservation,
}

/// An equality delete file, and the columns that it compares.
struct Equality {
    columns: Rc<Schema>,
    deletes: Rc<Deletes>,
}

/// What one overlay hides.
enum Loaded<'a> {
    Positions(RoaringTreemap),
    Keys(&'a Rc<Schema>, Rc<Deletes>),
    Nothing,
}

async fn load_one<'a>(io: &Io, overlay: &'a Overlay, files: &DeleteFiles) -> Result<Loaded<'a>> {
    let counted = |positions: RoaringTreemap, cardinality: &u64| match positions.len() {
        found if found == *cardinality => Ok(Loaded::Positions(positions)),
        found => Err(err!(Corrupt, "a deletion vector hides {found} rows, but the table says {cardinality}")),
    };
    match overlay {
        Overlay::Vector { path, offset, length, cardinality } => {
            let _reserved = io.reserve(usize::try_from(*length).unwrap_or(usize::MAX), "a deletion vector").await?;
            let bytes = io.get_range(path, *offset..offset.saturating_add(*length)).await?;
            bitmap::decode_framed(&bytes).and_then(|positions| counted(positions, cardinality)).within(path)
        }
        Overlay::InlineVector { bytes, cardinality } => counted(bitmap::decode(bytes)?, cardinality),
        Overlay::Positions { file, target } => {
            let deletes = files.load(io, file, None).await?;
            Ok(deletes.positions.get(target).cloned().map_or(Loaded::Nothing, Loaded::Positions))
        }
        Overlay::Equality { file, keys } => Ok(Loaded::Keys(keys, files.load(io, file, Some(keys)).await?)),
        Overlay::Keyed { .. } => Ok(Loaded::Nothing),
    }
}

impl Hidden {
    /// Fetches and decodes the slice's overlays, apart from a keyed one.
    pub async fn load(io: &Io, slice: &Slice, files: &DeleteFiles) -> Result<Hidden> {
        let reserved = io.reservation("deleted positions");
        let mut hidden = Hidden { positions: RoaringTreemap::new(), equalities: Vec::new(), reserved };
        let loads = stream::iter(&slice.overlays).map(|overlay| load_one(io, overlay, files).boxed_local());
        let mut loads = loads.buffer_unordered(LOADS_AT_ONCE);
        while let Some(loaded) = loads.try_next().await? {
            match loaded {
                Loaded::Positions(positions) => {
                    hidden.positions |= positions;
                    hidden.reserved.resize(hidden.positions.serialized_size())?;
                }
                Loaded::Keys(keys, deletes) => hidden.equalities.push(Equality { columns: keys.clone(), deletes }),
                Loaded::Nothing => {}
            }
        }
        Ok(hidden)
    }

    /// The rows that stay, or `None` for all. `schema` has the keys of every equality overlay.
    pub fn survivors(&self, rows: &Positioned, schema: &Schema) -> Result<Option<BooleanBuffer>> {
        if self.positions.is_empty() && self.equalities.is_empty() {
            return Ok(None);
        }
        let mut live = BooleanBufferBuilder::new(rows.batch.num_rows());
        for range in &rows.positions {
            let offset = live.len();
            let mut hidden = self.positions.iter();
            live.append_n((range.end - range.start) as usize, true);
            hidden.advance_to(range.start);
            let inside = hidden.take_while(|position| *position < range.end);
            for position in inside.filter(|position| *position >= range.start) {
                live.set_bit(offset + (position - range.start) as usize, false);
            }
        }

        // Files that compare the same columns share one pass over the rows.
        for alike in self.equalities.chunk_by(|a, b| a.columns == b.columns) {
            for (row, key) in keys_of(&rows.batch, schema, &alike[0].columns)?.iter().enumerate() {
                if alike.iter().any(|file| file.deletes.keys.contains(key)) {
                    live.set_bit(row, false);
                }
            }
        }
        Ok(Some(live.finish()))
    }
}

/// The positions that the overlays hide in their data file. Overlays of other kinds are left out.
#[cfg(feature = "write")]
pub async fn hidden_positions(io: &Io, mut overlays: Vec<Overlay>) -> Result<RoaringTreemap> {
    overlays.retain(|overlay| !matches!(overlay, Overlay::Equality { .. }));
    let slice = Slice { overlays, ..Slice::default() };
    Ok(Hidden::load(io, &slice, &DeleteFiles::default()).await?.positions)
}
