//! Applies equality deletes ("Equality Delete Files" in Iceberg's specification).
//!
//! A scan keeps the deleted keys in one table, which its slices share and add to as their turns come. Where one slice
//! has more keys than fit, they are taken a tableful at a time and turned into positions. That reads the key columns
//! once for each tableful, so it is done at once for all the slices that are open and share those deletes.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use roaring::RoaringTreemap;

use super::delete_keys::{DeleteFile, DeletedKeys, StoredKeys, deleted_keys, is_filtered, leaves_of, stored_keys};
use super::key_table::{KEY_BYTES, KeyTable};
use super::row_hash::RowHasher;
use crate::error::Result;
use crate::expr::Predicate;
use crate::io::{Io, Reservation, Share};
use crate::model::{Overlay, Schema, Slice};
use crate::read::Stream;

/// The deletes of later slices are fetched along with a slice's own until the table is full by this fraction.
const AHEAD_DIVISOR: usize = 4;

/// More than a scan has open at once.
const MOST_TARGETS: usize = 128;

/// The equality deletes of one scan.
#[derive(Default)]
pub struct EqualityDeletes {
    hasher: OnceCell<Rc<RowHasher>>,
    /// It has every key of its files. Whoever adds to it takes it out, so a load that is dropped leaves none half done.
    table: RefCell<Option<Rc<KeyTable>>>,
    /// The slices that have been opened, from the one being read on. One that was dropped for its room will come again.
    targets: RefCell<VecDeque<Rc<Target>>>,
}

/// A slice that equality deletes apply to.
pub struct Target {
    /// Without its overlays.
    slice: Slice,
    deletes: Vec<DeleteFile>,
    /// What passes have found.
    found: OnceCell<Found>,
}

/// The positions of a slice's deleted rows.
struct Found {
    positions: RoaringTreemap,
    _held: Reservation,
}

/// How to tell a slice's deleted rows.
pub enum Resolved {
    ByKey(Probe),
    ByPosition(RoaringTreemap),
}

/// Looks one slice's rows up in a table.
pub struct Probe {
    table: Rc<KeyTable>,
    hasher: Rc<RowHasher>,
    filter: FileFilter,
}

/// Which of a table's files apply to a slice.
struct FileFilter {
    /// By the number of the file.
    applies: Vec<bool>,
    /// The fields of each different key among them.
    keys: Vec<Vec<i32>>,
}

impl FileFilter {
    fn new(table: &KeyTable, target: &Target) -> FileFilter {
        let mut filter = FileFilter { applies: vec![false; table.file_count()], keys: Vec::new() };
        for number in target.deletes.iter().filter_map(|delete| table.number_of(&delete.file.path)) {
            filter.applies[number] = true;
        }
        for alike in target.deletes.chunk_by(DeleteFile::is_like) {
            let leaves = leaves_of(&alike[0].keys);
            if !filter.keys.contains(&leaves) {
                filter.keys.push(leaves);
            }
        }
        filter
    }

    /// The rows of a batch of `schema` that `table` deletes. A row may be given twice.
    async fn deleted_rows(
        &self,
        io: &Io,
        table: &KeyTable,
        hasher: &RowHasher,
        batch: &RecordBatch,
        schema: &Schema,
    ) -> Result<Vec<usize>> {
        let mut deleted = Vec::new();
        for leaves in self.keys.iter().filter(|_| table.len() > 0) {
            let hashes = hasher.hash_rows(io, batch, schema, leaves).await?;
            deleted.extend((0..hashes.len()).filter(|row| table.contains(hashes[*row], &self.applies)));
        }
        Ok(deleted)
    }
}

impl Probe {
    /// The deleted rows of a batch of `schema`, which has the columns of every key.
    pub async fn deleted_rows(&self, io: &Io, batch: &RecordBatch, schema: &Schema) -> Result<Vec<usize>> {
        self.filter.deleted_rows(io, &self.table, &self.hasher, batch, schema).await
    }
}

impl Target {
    /// Its delete files that `table` lacks.
    fn missing_from<'a>(&'a self, table: &'a KeyTable) -> impl Iterator<Item = &'a DeleteFile> {
        self.deletes.iter().filter(|delete| table.number_of(&delete.file.path).is_none())
    }

    /// What `table` would take with all the keys of this slice.
    fn bytes_with(&self, table: &KeyTable) -> u64 {
        let rows = |delete: &DeleteFile| delete.file.rows.unwrap_or(0).saturating_mul(KEY_BYTES as u64);
        self.missing_from(table).map(rows).fold(table.memory_size() as u64, u64::saturating_add)
    }

    /// Numbers the files that `table` lacks, and adds them to `files`.
    fn enlist(&self, table: &mut KeyTable, files: &mut Vec<DeleteFile>) {
        for delete in &self.deletes {
            if table.number_of(&delete.file.path).is_none() {
                table.add_file(&delete.file.path);
                files.push(delete.clone());
            }
        }
    }
}

impl EqualityDeletes {
    /// Notes a slice that has been opened. `None` if it has no equality deletes.
    pub fn register(&self, slice: &Slice) -> Option<Rc<Target>> {
        let delete = |overlay: &Overlay| match overlay {
            Overlay::Equality { file, keys } => Some(DeleteFile { file: file.clone(), keys: keys.clone() }),
            _ => None,
        };
        let deletes: Vec<DeleteFile> = slice.overlays.iter().filter_map(delete).collect();
        if deletes.is_empty() {
            return None;
        }

        let mut targets = self.targets.borrow_mut();
        if let Some(known) = targets.iter().find(|known| known.slice.file == slice.file && known.deletes == deletes) {
            return Some(known.clone());
        }
        if targets.len() == MOST_TARGETS {
            targets.pop_front();
        }

        let slice = Slice {
            file: slice.file.clone(),
            constants: slice.constants.clone(),
            inherited: slice.inherited.clone(),
            ..Slice::default()
        };
        targets.push_back(Rc::new(Target { slice, deletes, found: OnceCell::new() }));
        targets.back().cloned()
    }

    /// Loads what a slice needs once its turn has come. Every call must have the same `predicate`, and the answer holds
    /// only for the rows that match it.
    pub async fn resolve(&self, io: &Io, target: &Rc<Target>, predicate: &Rc<Predicate>) -> Result<Resolved> {
        self.forget_those_before(target);
        if let Some(found) = target.found.get() {
            return Ok(Resolved::ByPosition(found.positions.clone()));
        }

        let hasher = self.hasher.get_or_init(|| Rc::new(RowHasher::new(io))).clone();
        let loader = Loader { io, predicate, hasher: &hasher, room: io.fair_share(Share::Deletes) };
        let table = match self.table.take() {
            Some(known) if target.missing_from(&known).next().is_none() => Some(known),
            known => {
                let unshared = known.and_then(Rc::into_inner);
                loader.load(unshared, target, &self.others(target)).await?.map(Rc::new)
            }
        };
        self.table.replace(table.clone());

        if let Some(table) = table {
            return Ok(Resolved::ByKey(Probe { filter: FileFilter::new(&table, target), table, hasher }));
        }
        loader.find_positions(target, &|| self.others(target)).await.map(Resolved::ByPosition)
    }

    fn forget_those_before(&self, target: &Rc<Target>) {
        let mut targets = self.targets.borrow_mut();
        let place = targets.iter().position(|other| Rc::ptr_eq(other, target));
        targets.drain(..place.unwrap_or(0));
    }

    /// The later slices whose deletes are still to be found.
    fn others(&self, target: &Rc<Target>) -> Vec<Rc<Target>> {
        let targets = self.targets.borrow();
        targets.iter().filter(|other| !Rc::ptr_eq(other, target) && other.found.get().is_none()).cloned().collect()
    }
}

/// Reads delete files into tables.
struct Loader<'a> {
    io: &'a Io,
    predicate: &'a Rc<Predicate>,
    hasher: &'a Rc<RowHasher>,
    /// The most that a table may take.
    room: usize,
}

impl Loader<'_> {
    /// A table with all the keys of `target`, which builds on `known` if there is room. `None` if they do not fit.
    async fn load(&self, known: Option<KeyTable>, target: &Target, others: &[Rc<Target>]) -> Result<Option<KeyTable>> {
        // Only reading them tells how many keys a filter leaves.
        let is_filtered = is_filtered(&target.deletes[0].keys, self.predicate);
        let may_fit = |table: &KeyTable| match is_filtered {
            true => table.memory_size() <= self.room / 2,
            false => target.bytes_with(table) <= self.room as u64,
        };
        let mut table = known.filter(may_fit).unwrap_or_else(|| KeyTable::new(self.io));
        if !may_fit(&table) {
            return Ok(None);
        }

        let first_number = table.file_count();
        let mut files = Vec::new();
        let mut expected = target.bytes_with(&table);
        target.enlist(&mut table, &mut files);

        // Each partition has delete files of its own, which would otherwise cost a round trip at each slice.
        let most = (self.room as u64).min(expected.saturating_add((self.room / AHEAD_DIVISOR) as u64));
        for other in others {
            expected = expected.saturating_add(other.bytes_with(&table) - table.memory_size() as u64);
            if expected > most {
                break;
            }
            other.enlist(&mut table, &mut files);
        }

        let mut keys = deleted_keys(self.io, files, self.predicate, self.hasher);
        while let Some(DeletedKeys { file, hashes }) = keys.try_next().await? {
            if self.is_full(&table) {
                return Ok(None);
            }
            table.add_keys(first_number + file, &hashes)?;
        }
        Ok(Some(table))
    }

    fn is_full(&self, table: &KeyTable) -> bool {
        table.len() * KEY_BYTES > self.room
    }

    /// The deleted positions of `target`. They are left with it, and so are those of the `others` that share a delete
    /// file with it.
    async fn find_positions(
        &self,
        target: &Rc<Target>,
        others: &dyn Fn() -> Vec<Rc<Target>>,
    ) -> Result<RoaringTreemap> {
        let mut table = KeyTable::new(self.io);
        let mut files = Vec::new();
        target.enlist(&mut table, &mut files);
        let mut keys = deleted_keys(self.io, files, self.predicate, self.hasher);
        self.fill(&mut table, &mut keys).await?;

        // More slices have been opened by now, and none has missed a pass.
        let mut others = others();
        others.retain(|other| other.missing_from(&table).count() < other.deletes.len());
        let first_number = table.file_count();
        let mut files = Vec::new();
        for other in &others {
            other.enlist(&mut table, &mut files);
        }
        let more_keys = deleted_keys(self.io, files, self.predicate, self.hasher);
        let renumbered = move |keys: DeletedKeys| DeletedKeys { file: first_number + keys.file, ..keys };
        let mut keys = keys.chain(more_keys.map_ok(renumbered)).fuse().boxed_local();

        let targets = [target].into_iter().chain(&others);
        let mut searches: Vec<Search> = targets.map(|of| Search::new(self.io, &table, of)).collect();
        loop {
            self.fill(&mut table, &mut keys).await?;
            if table.len() == 0 {
                break;
            }
            self.pass(&table, &mut searches).await?;
            table.clear_keys();
        }

        let own = searches[0].positions.clone();
        for Search { target, positions, held, .. } in searches {
            // Another stream of the same scan may have found the same meanwhile.
            _ = target.found.set(Found { positions, _held: held });
        }
        Ok(own)
    }

    /// Adds keys for one pass. The delete files that are open hold memory beside the data files, so it takes half the room.
    async fn fill(&self, table: &mut KeyTable, keys: &mut Stream<DeletedKeys>) -> Result<()> {
        while table.len() * KEY_BYTES <= self.room / 2
            && let Some(DeletedKeys { file, hashes }) = keys.try_next().await?
        {
            table.add_keys(file, &hashes)?;
        }
        Ok(())
    }

    /// Marks the rows whose keys are in `table`.
    async fn pass(&self, table: &KeyTable, searches: &mut [Search<'_>]) -> Result<()> {
        let mut affected: Vec<&mut Search> =
            searches.iter_mut().filter(|search| table.has_keys_of(&search.filter.applies)).collect();
        let Some(first) = affected.first() else { return Ok(()) };

        let mut schema = Schema::new(Vec::new(), first.target.deletes[0].keys.matching);
        for alike in affected.iter().flat_map(|search| search.target.deletes.chunk_by(DeleteFile::is_like)) {
            for field in &alike[0].keys.fields {
                schema.include(&[field]);
            }
        }

        let slices = affected.iter().map(|search| search.target.slice.clone()).collect();
        let mut batches = stored_keys(self.io, slices, &schema);
        while let Some(StoredKeys { file, batch, positions }) = batches.try_next().await? {
            let search = &mut *affected[file];
            let deleted = search.filter.deleted_rows(self.io, table, self.hasher, &batch, &schema).await?;
            search.positions.extend(deleted.into_iter().map(|row| positions[row]));
            search.held.resize(search.positions.serialized_size())?;
        }
        Ok(())
    }
}

/// The deleted positions of one slice, as far as the passes have found them.
struct Search<'a> {
    target: &'a Target,
    filter: FileFilter,
    positions: RoaringTreemap,
    held: Reservation,
}

impl<'a> Search<'a> {
    fn new(io: &Io, table: &KeyTable, target: &'a Target) -> Search<'a> {
        let held = io.reservation("deleted positions");
        Search { target, filter: FileFilter::new(table, target), positions: RoaringTreemap::new(), held }
    }
}
