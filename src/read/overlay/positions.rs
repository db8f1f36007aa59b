//! Loads position delete files ("Position Delete Files" in Iceberg's specification).

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, RecordBatch};
use futures::future::{LocalBoxFuture, Shared};
use futures::{FutureExt, TryStreamExt};
use roaring::RoaringTreemap;

use crate::bail;
use crate::error::{Context, Result};
use crate::io::{Io, Reservation, Share};
use crate::model::{DataFile, Field, Matching, Schema, Slice, Type};
use crate::read::{ReadSpec, read_slice};

/// The ids of `file_path` and `pos`.
pub const POSITION_DELETE_PATH_ID: i32 = 2_147_483_546;
const POSITION_ID: i32 = 2_147_483_545;

/// What a hash table and an empty bitmap spend on a data file, beside its path.
const ENTRY_BYTES: usize = 256;

/// The files that are known are weighed again once they have grown by this fraction.
const GROWTH_DIVISOR: usize = 16;

/// One delete file, decoded.
struct Deletes {
    /// By the path of the data file.
    positions: HashMap<String, RoaringTreemap>,
    held: Reservation,
}

/// A delete file that is loaded, or on its way.
type Loading = Shared<LocalBoxFuture<'static, Result<Rc<Deletes>>>>;

/// The position delete files of one scan. Many slices share one, so it is loaded once while memory allows.
#[derive(Default)]
pub struct PositionFiles {
    known: RefCell<HashMap<String, Loading>>,
    /// The loads that may start before the known files are weighed again.
    loads_left: Cell<usize>,
}

impl PositionFiles {
    /// The positions that `file` deletes in the data file `target`.
    pub async fn positions(&self, io: &Io, file: &DataFile, target: &str) -> Result<RoaringTreemap> {
        Ok(self.load(io, file).await?.positions.get(target).cloned().unwrap_or_default())
    }

    fn load(&self, io: &Io, file: &DataFile) -> Loading {
        let mut known = self.known.borrow_mut();
        if let Some(loading) = known.get(&file.path) {
            return loading.clone();
        }

        // A large file may fill the share by itself.
        let is_large = file.size > (io.share(Share::IdleDeletes) / known.len().max(1)) as u64;
        match self.loads_left.get().checked_sub(1).filter(|_| !is_large) {
            Some(left) => self.loads_left.set(left),
            None => {
                drop_idle(io, &mut known);
                self.loads_left.set(known.len() / GROWTH_DIVISOR);
            }
        }

        let loading = decode(io.clone(), file.clone()).boxed_local().shared();
        known.insert(file.path.clone(), loading.clone());
        loading
    }
}

/// Drops the files that only `known` holds, if they take more than their share.
fn drop_idle(io: &Io, known: &mut HashMap<String, Loading>) {
    let idle_bytes = |loading: &Loading| match loading.peek() {
        Some(Ok(deletes)) if Rc::strong_count(deletes) == 1 => deletes.held.bytes(),
        _ => 0,
    };
    if known.values().map(idle_bytes).sum::<usize>() > io.share(Share::IdleDeletes) {
        known.retain(|_, loading| idle_bytes(loading) == 0);
    }
}

/// The columns of a position delete file.
pub fn position_delete_schema() -> Schema {
    let field =
        |name: &str, ty, id| Field { aliases: vec![name.to_owned()], ..Field::new(name, ty, false).with_id(id) };
    let fields = vec![field("file_path", Type::String, POSITION_DELETE_PATH_ID), field("pos", Type::Long, POSITION_ID)];
    Schema::new(fields, Matching::ById)
}

async fn decode(io: Io, file: DataFile) -> Result<Rc<Deletes>> {
    let path = file.path.clone();
    let slice = Rc::new(Slice { file: Some(file), ..Slice::default() });

    let mut held = io.reservation("delete files");
    held.grow(path.len() + ENTRY_BYTES)?;
    let mut deletes = Deletes { positions: HashMap::new(), held };

    let mut batches = read_slice(io, slice, ReadSpec::for_metadata(Rc::new(position_delete_schema())));
    while let Some(batch) = batches.try_next().await? {
        deletes.add(&batch).within(&path)?;
    }
    Ok(Rc::new(deletes))
}

impl Deletes {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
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
            self.held.grow((known.serialized_size() + path.len() + ENTRY_BYTES).saturating_sub(before))?;
            start = end;
        }
        Ok(())
    }
}
