//! Which delete files apply to which data files ("Scan Planning" in the specification).
//!
//! The answer never depends on a scan's filter: a rewrite needs every delete, and a slice's identity
//! must be the same in every plan.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use super::entry::{Column, Content, Entry, lookup};
use super::manifest_list::ManifestFile;
use super::view::View;
use crate::error::Result;
use crate::io::{Io, Reservation};
use crate::model::{Bounds, DataFile, Overlay, Schema, Value};
use crate::{bail, err};

/// The `file_path` column of a position delete file.
const FILE_PATH: i32 = 2_147_483_546;

pub struct Delete {
    pub manifest: Rc<ManifestFile>,
    /// Whether it has applied to any data file so far.
    pub used: Cell<bool>,
    sequence: i64,
    file: DataFile,
    scope: Scope,
}

enum Scope {
    Vector {
        offset: u64,
        length: u64,
    },
    /// Bounds on the paths of the data files that it names.
    Positions(Option<(Vec<u8>, Vec<u8>)>),
    Equality(Rc<Keys>, Vec<Bounds>),
}

impl Scope {
    fn memory_size(&self) -> usize {
        match self {
            Scope::Positions(Some((lower, upper))) => lower.len() + upper.len(),
            Scope::Equality(_, bounds) => {
                let values = bounds.iter().flat_map(|bounds| [&bounds.min, &bounds.max]).flatten();
                let bytes: usize = values.filter_map(Value::as_bytes).map(<[u8]>::len).sum();
                bytes + bounds.len() * size_of::<Bounds>()
            }
            _ => 0,
        }
    }
}

/// The columns of some equality deletes.
struct Keys {
    /// Its place in the index.
    index: usize,
    schema: Rc<Schema>,
    columns: Vec<Column>,
}

impl Keys {
    fn bounds(&self, entry: &Entry) -> Vec<Bounds> {
        self.columns.iter().map(|column| entry.file.bounds(column)).collect()
    }
}

pub struct DeleteIndex {
    /// By the recorded path of the one data file that they name.
    by_file: HashMap<Vec<u8>, Vec<Delete>>,
    by_partition: HashMap<Vec<u8>, Vec<Delete>>,
    global: Vec<Delete>,
    keys: Vec<(Vec<i32>, Rc<Keys>)>,
    held: Reservation,
}

impl DeleteIndex {
    pub fn new(io: &Io) -> DeleteIndex {
        let held = io.reservation("the list of delete files");
        DeleteIndex {
            by_file: HashMap::new(),
            by_partition: HashMap::new(),
            global: Vec::new(),
            keys: Vec::new(),
            held,
        }
    }

    pub fn add(&mut self, view: &View, entry: &Entry) -> Result<()> {
        let stored = &entry.file;
        let path_bound = |bounds| lookup::<Vec<u8>>(bounds, FILE_PATH).cloned();
        let paths = path_bound(&stored.metrics.lower).zip(path_bound(&stored.metrics.upper));
        let sole_path = paths.as_ref().filter(|(lower, upper)| lower == upper).map(|(path, _)| path.clone());
        let target = stored.referenced_file.clone().map(String::into_bytes).or(sole_path);
        let (scope, target) = match (stored.content, stored.content_offset, stored.content_size) {
            (Content::EqualityDeletes, ..) => {
                let keys = self.keys(view, entry)?;
                let bounds = keys.bounds(entry);
                (Scope::Equality(keys, bounds), None)
            }
            _ if !stored.is_vector() => (Scope::Positions(paths.filter(|_| target.is_none())), target),
            (_, Some(offset), Some(length)) if target.is_some() => (Scope::Vector { offset, length }, target),
            _ => bail!(Corrupt, "{}: a deletion vector lacks its data file, offset or length", entry.manifest.path),
        };
        let file = match scope {
            Scope::Vector { .. } => {
                DataFile { path: view.paths.resolve(&stored.path)?, rows: Some(stored.rows), ..DataFile::default() }
            }
            _ => stored.to_data_file(&view.paths)?,
        };
        let (lists, key) = match target {
            Some(target) => (Some(&mut self.by_file), target),
            None if stored.content == Content::EqualityDeletes && entry.spec.is_unpartitioned() => (None, Vec::new()),
            None => (Some(&mut self.by_partition), entry.partition_key()),
        };
        self.held.grow(size_of::<Delete>() + file.path.len() + key.len() + scope.memory_size() + 32)?;
        let list = lists.map_or(&mut self.global, |lists| lists.entry(key).or_insert_with(|| Vec::with_capacity(1)));
        list.push(Delete {
            manifest: entry.manifest.clone(),
            used: Cell::new(false),
            sequence: entry.sequence,
            file,
            scope,
        });
        Ok(())
    }

    fn keys(&mut self, view: &View, entry: &Entry) -> Result<Rc<Keys>> {
        let mut ids = entry.file.equality_ids.clone();
        ids.sort();
        ids.dedup();
        if let Some((_, keys)) = self.keys.iter().find(|(known, _)| *known == ids) {
            return Ok(keys.clone());
        }
        let invalid =
            || err!(Corrupt, "the equality delete file {} does not name columns of the table", entry.file.path);
        let mut schema = Schema::new(Vec::new(), view.schema().matching);
        for id in &ids {
            schema.include(&view.schema_with(*id).as_ref().and_then(|all| all.path_to(*id)).ok_or_else(invalid)?);
        }
        if ids.is_empty() {
            return Err(invalid());
        }
        self.held.grow(ids.len() * 512)?;
        let keys =
            Rc::new(Keys { index: self.keys.len(), columns: Column::all(&schema, &ids), schema: Rc::new(schema) });
        self.keys.push((ids, keys.clone()));
        Ok(keys)
    }

    /// Marks the deletes that it gives as used. The entry needs the metrics of every equality column.
    pub fn overlays(&self, data: &Entry) -> Result<Vec<Overlay>> {
        let named = self.by_file.get(data.file.path.as_bytes());
        let local = if self.by_partition.is_empty() { None } else { self.by_partition.get(&data.partition_key()) };
        let bounds: Vec<Vec<Bounds>> = self.keys.iter().map(|(_, keys)| keys.bounds(data)).collect();
        let candidates = named.into_iter().chain(local).flatten().chain(&self.global);
        let mut deletes: Vec<&Delete> = candidates.filter(|delete| delete.applies_to(data, &bounds)).collect();
        match deletes.iter().filter(|delete| matches!(delete.scope, Scope::Vector { .. })).count() {
            0 => {}
            1 => deletes.retain(|delete| !matches!(delete.scope, Scope::Positions(_))),
            _ => bail!(Corrupt, "the data file {} has more than one deletion vector", data.file.path),
        }
        deletes.iter().for_each(|delete| delete.used.set(true));
        Ok(deletes.iter().map(|delete| delete.overlay(&data.file.path)).collect())
    }

    /// The columns that equality deletes compare.
    pub fn key_columns(&self) -> Vec<i32> {
        self.keys.iter().flat_map(|(ids, _)| ids.clone()).collect()
    }

    pub fn all(&self) -> impl Iterator<Item = &Delete> {
        self.by_file.values().chain(self.by_partition.values()).flatten().chain(&self.global)
    }
}

impl Delete {
    /// Its resolved path and, as vectors share files, its offset.
    pub fn identity(&self) -> (String, Option<u64>) {
        (self.file.path.clone(), if let Scope::Vector { offset, .. } = self.scope { Some(offset) } else { None })
    }

    /// `bounds` are the data file's, for each set of keys.
    fn applies_to(&self, data: &Entry, bounds: &[Vec<Bounds>]) -> bool {
        let path = data.file.path.as_bytes();
        match &self.scope {
            Scope::Equality(keys, deleted) => {
                let overlaps = |((column, deleted), stored)| may_share_a_value(stored, deleted, column);
                data.sequence < self.sequence && keys.columns.iter().zip(deleted).zip(&bounds[keys.index]).all(overlaps)
            }
            Scope::Positions(Some((lower, upper))) if path < &lower[..] || path > &upper[..] => false,
            _ => data.sequence <= self.sequence,
        }
    }

    fn overlay(&self, target: &str) -> Overlay {
        let file = self.file.clone();
        match &self.scope {
            &Scope::Vector { offset, length } => {
                Overlay::Vector { path: file.path, offset, length, cardinality: file.rows.unwrap_or(0) }
            }
            Scope::Positions(_) => Overlay::Positions { file, target: target.to_owned() },
            Scope::Equality(keys, _) => Overlay::Equality { file, keys: keys.schema.clone() },
        }
    }
}

fn may_share_a_value(a: &Bounds, b: &Bounds, column: &Column) -> bool {
    let below = |max: &Option<Value>, min: &Option<Value>| {
        max.as_ref().zip(min.as_ref()).and_then(|(max, min)| max.compare(min)).is_some_and(|order| order.is_lt())
    };
    (a.may_be_null && b.may_be_null)
        || (a.may_be_nan && b.may_be_nan && column.ty.is_float())
        || (a.may_be_ordinary && b.may_be_ordinary && !below(&a.max, &b.min) && !below(&b.max, &a.min))
}
