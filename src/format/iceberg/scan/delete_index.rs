//! Which delete files apply to which data files ("Scan Planning" in the specification, and Java's
//! `DeleteFileIndex`).
//!
//! The answer never depends on a scan's filter: a rewrite needs every delete, and a slice's identity
//! must be the same in every plan.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::error::Result;
use crate::format::iceberg::manifest::entry::{Column, ContentFile, FileContent, ManifestEntry, lookup};
use crate::format::iceberg::manifest::file::ManifestFile;
use crate::format::iceberg::state::TableState;
use crate::io::{Io, Reservation, Share};
use crate::model::{Bounds, DataFile, Overlay, Schema, Value};
use crate::{bail, err};

/// The id of the `file_path` column of a position delete file ("Reserved Field IDs").
const FILE_PATH: i32 = 2_147_483_546;

/// What a delete takes beside its text: its `DataFile`, and its part of a hash table.
const ENTRY_BYTES: usize = 112;

/// A delete file or a deletion vector in the index.
#[cfg_attr(not(feature = "write"), allow(dead_code, reason = "only writers read some of the fields"))]
pub struct DeleteFile {
    /// The manifest that lists it.
    pub manifest: Rc<ManifestFile>,
    /// Whether it has applied to any data file so far.
    pub used: Cell<bool>,
    pub file: Rc<DataFile>,
    sequence_number: i64,
    scope: Scope,
}

/// The kind of a delete, with what narrows the data files that it applies to.
enum Scope {
    /// A range of a Puffin file.
    Vector {
        offset: u64,
        length: u64,
    },
    Positions(Option<PathRange>),
    /// With the bounds of the deleted values, for each key column.
    Equality(Rc<EqualityKeys>, Vec<Bounds>),
}

/// Bounds on the paths of the data files that a position delete file names.
struct PathRange {
    lower: Vec<u8>,
    upper: Vec<u8>,
}

impl PathRange {
    fn of(file: &ContentFile) -> Option<PathRange> {
        let lower = lookup(&file.metrics.lower, FILE_PATH)?.clone();
        let upper = lookup(&file.metrics.upper, FILE_PATH)?.clone();
        Some(PathRange { lower, upper })
    }

    fn contains(&self, path: &[u8]) -> bool {
        &self.lower[..] <= path && path <= &self.upper[..]
    }
}

impl Scope {
    fn memory_size(&self) -> usize {
        match self {
            Scope::Positions(Some(paths)) => paths.lower.len() + paths.upper.len(),
            Scope::Equality(_, bounds) => {
                let values = bounds.iter().flat_map(|bounds| [&bounds.min, &bounds.max]).flatten();
                let bytes: usize = values.filter_map(Value::as_bytes).map(<[u8]>::len).sum();
                bytes + bounds.len() * size_of::<Bounds>()
            }
            _ => 0,
        }
    }
}

/// The columns that some equality deletes compare.
struct EqualityKeys {
    /// Its place in [`DeleteIndex::keys`].
    index: usize,
    /// Sorted.
    ids: Vec<i32>,
    schema: Rc<Schema>,
    columns: Vec<Column>,
}

impl EqualityKeys {
    fn bounds(&self, entry: &ManifestEntry) -> Vec<Bounds> {
        self.columns.iter().map(|column| entry.file.bounds(column)).collect()
    }
}

/// The deletes of a snapshot, by the data files that they may apply to.
pub struct DeleteIndex {
    /// By the recorded path of the one data file that they name.
    by_file: HashMap<Vec<u8>, Vec<DeleteFile>>,
    /// By [`ManifestEntry::partition_key`].
    by_partition: HashMap<Vec<u8>, Vec<DeleteFile>>,
    /// Equality deletes of an unpartitioned spec, which apply in every partition.
    global: Vec<DeleteFile>,
    /// Each set of key columns, once.
    keys: Vec<Rc<EqualityKeys>>,
    coverage: Coverage,
    held: Reservation,
}

/// Which of the deletes that it is given an index keeps.
enum Coverage {
    All,
    /// All, while they take no more than this many bytes.
    AllUpTo(usize),
    /// None, as they took more.
    Overflowed,
    /// Those that may apply to some data files, whose recorded paths and partition keys these are.
    Only(HashSet<Vec<u8>>),
}

impl DeleteIndex {
    /// An empty index.
    pub fn new(io: &Io) -> DeleteIndex {
        let held = io.reservation("the list of delete files");
        DeleteIndex {
            by_file: HashMap::new(),
            by_partition: HashMap::new(),
            global: Vec::new(),
            keys: Vec::new(),
            coverage: Coverage::All,
            held,
        }
    }

    /// An empty index that answers for these data files alone.
    pub fn for_files<'a>(io: &Io, files: impl Iterator<Item = &'a ManifestEntry>) -> DeleteIndex {
        let keys = files.flat_map(|entry| [entry.file.path.clone().into_bytes(), entry.partition_key()]);
        DeleteIndex { coverage: Coverage::Only(keys.collect()), ..DeleteIndex::new(io) }
    }

    /// Makes it give up, rather than fail, if the deletes take more than their share of the budget.
    pub fn allow_overflow(&mut self, io: &Io) {
        self.coverage = Coverage::AllUpTo(io.share(Share::Deletes));
    }

    /// Whether it has given up, and so knows nothing but the key columns.
    pub fn has_overflowed(&self) -> bool {
        matches!(self.coverage, Coverage::Overflowed)
    }

    /// Adds the entry of a delete file.
    pub fn add(&mut self, table: &TableState, entry: &ManifestEntry) -> Result<()> {
        let stored = &entry.file;
        let is_equality = stored.content == FileContent::EqualityDeletes;
        let paths = PathRange::of(stored);
        // The one data file that it names, if that is known.
        let target = match (&stored.referenced_data_file, &paths) {
            _ if is_equality => None,
            (Some(path), _) => Some(path.clone().into_bytes()),
            (None, Some(paths)) if paths.lower == paths.upper => Some(paths.lower.clone()),
            _ => None,
        };

        let scope = if is_equality {
            let keys = self.keys(table, entry)?;
            let bounds = keys.bounds(entry);
            Scope::Equality(keys, bounds)
        } else if !stored.is_deletion_vector() {
            Scope::Positions(paths.filter(|_| target.is_none()))
        } else if let Some(offset) = stored.content_offset
            && let Some(length) = stored.content_size
            && target.is_some()
        {
            Scope::Vector { offset, length }
        } else {
            bail!(Corrupt, "{}: a deletion vector lacks its data file, offset or length", entry.manifest.path);
        };
        let file = match scope {
            Scope::Vector { .. } => {
                DataFile { path: table.paths.resolve(&stored.path)?, rows: Some(stored.rows), ..DataFile::default() }
            }
            _ => stored.to_data_file(&table.paths)?,
        };

        let (lists, key) = match target {
            Some(target) => (Some(&mut self.by_file), target),
            None if is_equality && entry.spec.is_unpartitioned() => (None, Vec::new()),
            None => (Some(&mut self.by_partition), entry.partition_key()),
        };
        let bytes = size_of::<DeleteFile>() + file.path.len() + key.len() + scope.memory_size() + ENTRY_BYTES;
        match &self.coverage {
            Coverage::AllUpTo(most) if self.held.bytes() + bytes > *most => return self.overflow(),
            Coverage::Only(wanted) if lists.is_some() && !wanted.contains(&key) => return Ok(()),
            Coverage::Overflowed => return Ok(()),
            _ => self.held.grow(bytes)?,
        }

        let list = match lists {
            Some(lists) => lists.entry(key).or_insert_with(|| Vec::with_capacity(1)),
            None => &mut self.global,
        };
        list.push(DeleteFile {
            manifest: entry.manifest.clone(),
            used: Cell::new(false),
            sequence_number: entry.sequence_number,
            file: Rc::new(file),
            scope,
        });
        Ok(())
    }

    fn overflow(&mut self) -> Result<()> {
        self.coverage = Coverage::Overflowed;
        self.by_file = HashMap::new();
        self.by_partition = HashMap::new();
        self.global = Vec::new();
        self.held.resize(0)
    }

    /// The key columns of an equality delete file. They apply even after being dropped ("Equality Delete Files").
    fn keys(&mut self, table: &TableState, entry: &ManifestEntry) -> Result<Rc<EqualityKeys>> {
        let mut ids = entry.file.equality_ids.clone();
        ids.sort();
        ids.dedup();
        if let Some(keys) = self.keys.iter().find(|keys| keys.ids == ids) {
            return Ok(keys.clone());
        }

        let invalid =
            || err!(Corrupt, "the equality delete file {} does not name columns of the table", entry.file.path);
        if ids.is_empty() {
            return Err(invalid());
        }
        let mut schema = Schema::new(Vec::new(), table.schema().matching);
        for id in &ids {
            let whole = table.schema_with(*id).ok_or_else(invalid)?;
            schema.include(&whole.path_to(*id).ok_or_else(invalid)?);
        }

        self.held.grow(ids.len() * 512)?;
        let columns = Column::all(&schema, &ids);
        let keys = Rc::new(EqualityKeys { index: self.keys.len(), ids, schema: Rc::new(schema), columns });
        self.keys.push(keys.clone());
        Ok(keys)
    }

    /// The deletes that apply to a data file, which it marks as used. The entry needs the metrics of every key column.
    pub fn overlays(&self, data: &ManifestEntry) -> Result<Vec<Overlay>> {
        if self.has_overflowed() {
            bail!(Limit, "the table has more delete files than the memory budget has room for");
        }
        let of_file = self.by_file.get(data.file.path.as_bytes());
        let of_partition =
            if self.by_partition.is_empty() { None } else { self.by_partition.get(&data.partition_key()) };
        let candidates = of_file.into_iter().chain(of_partition).flatten().chain(&self.global);

        let bounds: Vec<Vec<Bounds>> = self.keys.iter().map(|keys| keys.bounds(data)).collect();
        let mut deletes: Vec<&DeleteFile> = candidates.filter(|delete| delete.applies_to(data, &bounds)).collect();

        // A data file has at most one vector, which holds all its earlier position deletes ("Deletion Vectors").
        match deletes.iter().filter(|delete| matches!(delete.scope, Scope::Vector { .. })).count() {
            0 => {}
            1 => deletes.retain(|delete| !matches!(delete.scope, Scope::Positions(_))),
            _ => bail!(Corrupt, "the data file {} has more than one deletion vector", data.file.path),
        }

        for delete in &deletes {
            delete.used.set(true);
        }
        Ok(deletes.iter().map(|delete| delete.overlay(&data.file.path)).collect())
    }

    /// The columns that equality deletes compare.
    pub fn key_columns(&self) -> Vec<i32> {
        self.keys.iter().flat_map(|keys| keys.ids.clone()).collect()
    }

    /// Every delete, in no order.
    #[cfg(feature = "write")]
    pub fn all(&self) -> impl Iterator<Item = &DeleteFile> {
        self.by_file.values().chain(self.by_partition.values()).flatten().chain(&self.global)
    }
}

impl DeleteFile {
    /// An equality delete applies only to older data, and a position delete also to data of its own commit.
    ///
    /// `bounds` are the data file's, for each set of keys.
    fn applies_to(&self, data: &ManifestEntry, bounds: &[Vec<Bounds>]) -> bool {
        match &self.scope {
            Scope::Equality(keys, deleted) => {
                let mut columns = keys.columns.iter().zip(deleted).zip(&bounds[keys.index]);
                data.sequence_number < self.sequence_number
                    && columns.all(|((column, deleted), stored)| may_share_a_value(stored, deleted, column))
            }
            Scope::Positions(Some(paths)) if !paths.contains(data.file.path.as_bytes()) => false,
            _ => data.sequence_number <= self.sequence_number,
        }
    }

    /// Where a deletion vector starts in its file, which it may share with others.
    #[cfg(feature = "write")]
    pub fn vector_offset(&self) -> Option<u64> {
        match self.scope {
            Scope::Vector { offset, .. } => Some(offset),
            _ => None,
        }
    }

    fn overlay(&self, target: &str) -> Overlay {
        let file = &self.file;
        match &self.scope {
            &Scope::Vector { offset, length } => {
                Overlay::Vector { path: file.path.clone(), offset, length, cardinality: file.rows.unwrap_or(0) }
            }
            Scope::Positions(_) => Overlay::Positions { file: DataFile::clone(file), target: target.to_owned() },
            Scope::Equality(keys, _) => Overlay::Equality { file: file.clone(), keys: keys.schema.clone() },
        }
    }
}

fn may_share_a_value(a: &Bounds, b: &Bounds, column: &Column) -> bool {
    let is_below = |low: &Bounds, high: &Bounds| match (&low.max, &high.min) {
        (Some(max), Some(min)) => max.compare(min).is_some_and(|order| order.is_lt()),
        _ => false,
    };
    (a.may_be_null && b.may_be_null)
        || (a.may_be_nan && b.may_be_nan && column.ty.is_float())
        || (a.may_be_ordinary && b.may_be_ordinary && !is_below(a, b) && !is_below(b, a))
}
