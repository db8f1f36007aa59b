//! One entry of a manifest: a data file or a delete file.

use std::rc::Rc;

use super::manifest_list::{ManifestFile, Status};
use super::partition::Spec;
use super::paths::Paths;
use super::record::Datum;
use super::values;
use crate::codec::avro::Schema as AvroSchema;
use crate::error::Result;
use crate::model::{Bounds, ColumnBounds, DataFile, FileKind, Schema, Transform, Type, Value};
use crate::{bail, err};

/// The fields of `manifest_entry` and `data_file`.
const ENTRY_FIELDS: [(&str, i32); 25] = [
    ("status", 0),
    ("snapshot_id", 1),
    ("data_file", 2),
    ("sequence_number", 3),
    ("file_sequence_number", 4),
    ("file_path", 100),
    ("file_format", 101),
    ("partition", 102),
    ("record_count", 103),
    ("file_size_in_bytes", 104),
    ("column_sizes", 108),
    ("value_counts", 109),
    ("null_value_counts", 110),
    ("lower_bounds", 125),
    ("upper_bounds", 128),
    ("key_metadata", 131),
    ("split_offsets", 132),
    ("content", 134),
    ("equality_ids", 135),
    ("nan_value_counts", 137),
    ("sort_order_id", 140),
    ("first_row_id", 142),
    ("referenced_data_file", 143),
    ("content_offset", 144),
    ("content_size_in_bytes", 145),
];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Content {
    #[default]
    Data,
    PositionDeletes,
    EqualityDeletes,
}

/// By field id.
#[derive(Default)]
pub struct Metrics {
    pub sizes: Vec<(i32, i64)>,
    pub values: Vec<(i32, i64)>,
    pub nulls: Vec<(i32, i64)>,
    pub nans: Vec<(i32, i64)>,
    pub lower: Vec<(i32, Vec<u8>)>,
    pub upper: Vec<(i32, Vec<u8>)>,
}

/// The specification's `data_file`. Paths are as recorded.
#[derive(Default)]
pub struct ContentFile {
    pub content: Content,
    pub path: String,
    pub format: String,
    pub partition: Vec<Value>,
    pub rows: u64,
    pub size: u64,
    pub metrics: Metrics,
    pub split_offsets: Vec<i64>,
    pub equality_ids: Vec<i32>,
    pub sort_order_id: Option<i64>,
    pub first_row_id: Option<i64>,
    pub referenced_file: Option<String>,
    pub content_offset: Option<u64>,
    pub content_size: Option<u64>,
}

/// With all that it inherits from its manifest.
pub struct Entry {
    pub manifest: Rc<ManifestFile>,
    pub spec: Rc<Spec>,
    pub status: Status,
    pub snapshot_id: i64,
    pub sequence: i64,
    pub file_sequence: Option<i64>,
    pub file: ContentFile,
}

/// A column whose bounds are wanted.
#[derive(Clone)]
pub struct Column {
    pub id: i32,
    pub ty: Type,
    nested: bool,
}

impl Column {
    pub fn all(schema: &Schema, ids: &[i32]) -> Vec<Column> {
        let column = |id: &i32| {
            let path = schema.path_to(*id)?;
            let ty = path.last().map(|field| &field.ty).filter(|ty| ty.is_ordered())?;
            Some(Column { id: *id, ty: ty.clone(), nested: path.len() > 1 })
        };
        ids.iter().filter_map(column).collect()
    }
}

pub fn lookup<T>(map: &[(i32, T)], id: i32) -> Option<&T> {
    map.iter().find(|(known, _)| *known == id).map(|(_, value)| value)
}

impl Entry {
    /// Keeps the metrics of `columns`, or all of them.
    pub fn decode(
        record: Datum,
        manifest: &Rc<ManifestFile>,
        spec: &Rc<Spec>,
        columns: Option<&[i32]>,
    ) -> Result<Entry> {
        let (mut status, mut snapshot_id, mut sequence, mut file_sequence, mut file) = (None, None, None, None, None);
        record.fields(&ENTRY_FIELDS, &mut |id, datum| {
            match id {
                0 => status = Some(datum.long()?),
                1 => snapshot_id = Some(datum.long()?),
                2 => file = Some(ContentFile::decode(datum, spec, columns)?),
                3 => sequence = Some(datum.long()?),
                4 => file_sequence = Some(datum.long()?),
                _ => datum.skip()?,
            }
            Ok(())
        })?;
        let status = match status {
            Some(0) => Status::Existing,
            Some(1) => Status::Added,
            Some(2) => Status::Deleted,
            _ => bail!(Corrupt, "an entry has no valid status"),
        };
        let file = file.ok_or_else(|| err!(Corrupt, "an entry has no data_file"))?;
        if (file.content != Content::Data) != manifest.holds_deletes {
            bail!(Corrupt, "the entry of {} is in the wrong kind of manifest", file.path);
        }
        let inherited = (status != Status::Existing || manifest.sequence == 0).then_some(manifest.sequence);
        let Some(sequence) = sequence.or(inherited) else {
            bail!(Corrupt, "the entry of {} has no sequence number", file.path);
        };
        Ok(Entry {
            manifest: manifest.clone(),
            spec: spec.clone(),
            status,
            snapshot_id: snapshot_id.unwrap_or(manifest.added_by),
            sequence,
            file_sequence: file_sequence.or(inherited),
            file,
        })
    }

    /// Equal for the files of one partition of one spec.
    pub fn partition_key(&self) -> Vec<u8> {
        let mut key = Value::key(&self.file.partition);
        key.extend(self.spec.id.to_le_bytes());
        key
    }
}

impl ContentFile {
    fn decode(record: Datum, spec: &Spec, columns: Option<&[i32]>) -> Result<ContentFile> {
        let (mut file, mut rows, mut size) = (ContentFile::default(), None, None);
        let is_wanted = |id: i32| columns.is_none_or(|wanted| wanted.contains(&id));
        let counts = |map: Datum, into: &mut Vec<_>| {
            map.by_column(&mut |id, count| count.long().map(|count| into.extend(is_wanted(id).then_some((id, count)))))
        };
        let bounds = |map: Datum, into: &mut Vec<_>| {
            map.by_column(&mut |id, bound| {
                bound.bytes().map(|bound| into.extend(is_wanted(id).then(|| (id, bound.to_vec()))))
            })
        };
        record.fields(&ENTRY_FIELDS, &mut |id, datum| {
            match id {
                134 => {
                    file.content = match datum.long()? {
                        0 => Content::Data,
                        1 => Content::PositionDeletes,
                        2 => Content::EqualityDeletes,
                        other => bail!(Unsupported, "files with the content type {other} are not supported"),
                    }
                }
                100 => file.path = datum.text()?.to_owned(),
                101 => file.format = datum.text()?.to_ascii_uppercase(),
                102 => file.partition = decode_partition(datum, spec)?,
                103 => rows = datum.count()?,
                104 => size = datum.count()?,
                108 if columns.is_none() => counts(datum, &mut file.metrics.sizes)?,
                109 if columns.is_none() => counts(datum, &mut file.metrics.values)?,
                110 => counts(datum, &mut file.metrics.nulls)?,
                137 => counts(datum, &mut file.metrics.nans)?,
                125 => bounds(datum, &mut file.metrics.lower)?,
                128 => bounds(datum, &mut file.metrics.upper)?,
                131 => datum.refuse_encryption()?,
                132 if columns.is_none() => {
                    datum.items(&mut |item| item.long().map(|at| file.split_offsets.push(at)))?
                }
                135 => datum.items(&mut |item| item.int().map(|id| file.equality_ids.push(id)))?,
                140 => file.sort_order_id = Some(datum.long()?),
                142 => file.first_row_id = Some(datum.long()?),
                143 => file.referenced_file = Some(datum.text()?.to_owned()),
                144 => file.content_offset = datum.count()?,
                145 => file.content_size = datum.count()?,
                _ => datum.skip()?,
            }
            Ok(())
        })?;
        // Paimon records -1 as the size of a deletion vector's file, of which only the vector's own range is read.
        let vector_end = file.content_offset.zip(file.content_size).map(|(offset, size)| offset.saturating_add(size));
        match rows.zip(size.or(vector_end.filter(|_| file.is_vector()))) {
            Some((rows, size)) if !file.path.is_empty() && file.partition.len() == spec.fields.len() => {
                Ok(ContentFile { rows, size, ..file })
            }
            _ => bail!(Corrupt, "an entry lacks its file's path, partition, size or number of rows"),
        }
    }

    pub fn is_vector(&self) -> bool {
        self.format == "PUFFIN"
    }

    pub fn to_data_file(&self, paths: &Paths) -> Result<DataFile> {
        let kind = match self.format.as_str() {
            "PARQUET" => FileKind::Parquet,
            "AVRO" => FileKind::Avro,
            "ORC" => FileKind::Orc,
            other => bail!(Unsupported, "{}: the file format {other} is not supported", self.path),
        };
        Ok(DataFile { path: paths.resolve(&self.path)?, size: self.size, kind, rows: Some(self.rows) })
    }

    pub fn bounds(&self, column: &Column) -> Bounds {
        let bound = |map| values::from_bytes(lookup::<Vec<u8>>(map, column.id)?, &column.ty);
        let count = |map| u64::try_from(*lookup::<i64>(map, column.id)?).ok();
        // Writers disagree on whether a null struct counts as a null in its fields.
        let nulls = count(&self.metrics.nulls).filter(|nulls| *nulls > 0 || !column.nested);
        Bounds::new(
            bound(&self.metrics.lower),
            bound(&self.metrics.upper),
            Some(self.rows),
            nulls,
            count(&self.metrics.nans),
        )
    }

    pub fn column_bounds(&self, columns: &[Column]) -> ColumnBounds {
        columns.iter().map(|column| (column.id, self.bounds(column))).collect()
    }
}

fn decode_partition(record: Datum, spec: &Spec) -> Result<Vec<Value>> {
    let AvroSchema::Record(stored) = record.schema else { bail!(Corrupt, "an entry's partition is not a record") };
    let Value::Struct(_, mut values) = record.value()? else { bail!(Corrupt, "an entry has no partition") };
    let position = |id: &i32| stored.fields.iter().position(|field| field.id == *id);
    // Some writers of version 1 number the fields differently in each place.
    let in_order = values.len() == spec.fields.len() && !spec.field_ids.iter().all(|id| position(id).is_some());
    let take = |index: usize| {
        let field = &spec.fields[index];
        let at = if in_order { Some(index) } else { position(&spec.field_ids[index]) };
        let value = match (at.map(|at| std::mem::take(&mut values[at])), &spec.types[index]) {
            _ if field.transform == Transform::Void => Some(Value::Null),
            (Some(value), Some(ty)) => values::from_avro(value, ty),
            (value, _) => value,
        };
        value.ok_or_else(|| err!(Corrupt, "an entry has no valid value for the partition field {}", field.name))
    };
    (0..spec.fields.len()).map(take).collect()
}
