//! How new data files are laid out, named, and described in a manifest.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use super::entry::{ContentFile, Metrics};
use super::partition::Spec;
use super::schema::{LAST_UPDATED_SEQUENCE, ROW_ID};
use super::values;
use super::view::View;
use crate::bail;
use crate::codec::compression::Codec;
use crate::error::Result;
use crate::io::{Io, path};
use crate::model::{Transform, Type, Value};
use crate::write::{
    ColumnStats, FieldIds, FileNaming, FileRole, FileStamp, Layout, WrittenFile, lower_prefix, upper_prefix,
};

const DEFAULT_METRICS: &str = "truncate(16)";
const FOLDER_NAME_CHARS: usize = 64;

/// `only_new_rows` have no lineage to carry over.
pub fn layout(view: &View, only_new_rows: bool) -> Result<Layout> {
    let (metadata, definition) = (&view.metadata, &view.info.definition);
    let hidden = |id: &i32| view.schema().field(*id).is_some_and(|field| field.hidden);
    let is_sortable = definition.sort.len() == metadata.sort_order().len()
        && definition.sort.iter().all(|key| !matches!(key.transform, Transform::Unknown(_)));
    Ok(Layout {
        omitted: [ROW_ID, LAST_UPDATED_SEQUENCE].into_iter().filter(|id| only_new_rows && hidden(id)).collect(),
        reset_on_update: [LAST_UPDATED_SEQUENCE].into_iter().filter(hidden).collect(),
        field_ids: FieldIds::All,
        sort: if is_sortable { definition.sort.clone() } else { Vec::new() },
        codec: metadata.property("write.parquet.compression-codec").map_or(Ok(Codec::Zstd), Codec::for_writing)?,
        target_file_size: view.info.target_file_size,
        ..Layout::new(view.schema().clone(), definition.spec.clone(), &definition.properties)
    })
}

pub fn require_writable_spec(view: &View) -> Result<()> {
    let spec = view.spec(view.metadata.spec_id)?;
    for (field, ty) in spec.fields.iter().zip(&spec.types) {
        let (name, transform) = (&field.name, field.transform.name());
        if ty.is_none() {
            bail!(Unsupported, "writing with the partition transform {transform} of {name} is not supported");
        }
        if field.transform != Transform::Void && view.schema().field(field.source).is_none() {
            bail!(Unsupported, "writing is not supported while the table is partitioned by the dropped column {name}");
        }
    }
    Ok(())
}

/// The folder that a property names, or else `default` under the root.
pub fn folder(view: &View, property: &str, default: &str) -> Result<String> {
    view.paths.resolve(view.metadata.property(property).unwrap_or(default).trim_end_matches('/'))
}

pub struct Naming {
    folder: String,
    layout: Rc<Layout>,
    unique: String,
    count: Cell<u32>,
}

impl Naming {
    pub fn new(io: &Io, view: &View, layout: Rc<Layout>) -> Result<Naming> {
        Ok(Naming { folder: folder(view, "write.data.path", "data")?, layout, unique: io.uuid(), count: Cell::new(0) })
    }
}

impl FileNaming for Naming {
    /// Folders are only for people to read, so they keep to characters that no store or engine escapes.
    fn new_file(&self, partition: &[Value], _: &FileRole) -> Result<Box<dyn FileStamp>> {
        let plain = |text: &str| -> String {
            let safe = |c: char| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' };
            text.chars().take(FOLDER_NAME_CHARS).map(safe).collect()
        };
        let mut file = self.folder.clone();
        for (field, result) in self.layout.spec.iter().zip(partition) {
            let source = self.layout.schema.field(field.source).map_or(&Type::Void, |column| &column.ty);
            file += &format!("/{}={}", plain(&field.name), plain(&field.transform.display(result, source)));
        }
        let number = self.count.replace(self.count.get() + 1);
        Ok(Box::new(path::join(&file, &format!("{}-{number:05}.parquet", self.unique))))
    }
}

/// Describes written files, with the statistics that the table's properties allow.
pub struct Describer<'a> {
    view: &'a View,
    pub spec: Rc<Spec>,
    /// Each column's id and type, and how many characters of its bounds are kept.
    columns: HashMap<i32, (Type, usize)>,
}

impl<'a> Describer<'a> {
    pub fn new(view: &'a View) -> Result<Describer<'a>> {
        let metadata = &view.metadata;
        let default = metadata.property("write.metadata.metrics.default").unwrap_or(DEFAULT_METRICS);
        let mut columns = HashMap::new();
        let mut pending: Vec<_> = view.schema().visible().map(|field| (field.name.clone(), field)).collect();
        while let Some((name, field)) = pending.pop() {
            if let Type::Struct(children) = &field.ty {
                pending.extend(children.iter().map(|child| (format!("{name}.{}", child.name), child)));
            }
            let mode = metadata.property(&format!("write.metadata.metrics.column.{name}")).unwrap_or(default);
            columns.extend(
                bound_length(mode).filter(|_| field.ty.is_ordered()).map(|kept| (field.id, (field.ty.clone(), kept))),
            );
        }
        Ok(Describer { view, spec: view.spec(metadata.spec_id)?, columns })
    }

    pub fn describe(&self, written: &WrittenFile) -> ContentFile {
        let mut results = written.partition.iter().cloned();
        // The layout leaves out void fields.
        let result = |transform: &Transform| if *transform == Transform::Void { None } else { results.next() };
        let mut metrics = Metrics::default();
        written.columns.iter().for_each(|column| self.add_column(column, written.rows, &mut metrics));
        let is_sorted = written.sorted && !self.view.info.definition.sort.is_empty();
        ContentFile {
            path: self.view.paths.record(&written.path),
            format: "PARQUET".to_owned(),
            partition: self
                .spec
                .fields
                .iter()
                .map(|field| &field.transform)
                .map(result)
                .map(Option::unwrap_or_default)
                .collect(),
            rows: written.rows,
            size: written.size,
            metrics,
            split_offsets: written.split_offsets.iter().map(|offset| *offset as i64).collect(),
            sort_order_id: Some(if is_sorted { self.view.metadata.sort_order_id.into() } else { 0 }),
            ..ContentFile::default()
        }
    }

    fn add_column(&self, column: &ColumnStats, rows: u64, metrics: &mut Metrics) {
        let Some((ty, kept)) = self.columns.get(&column.id) else { return };
        metrics.values.push((column.id, rows as i64));
        metrics.nulls.push((column.id, column.nulls as i64));
        metrics.nans.extend(ty.is_float().then_some((column.id, column.nans as i64)));
        let Some((min, max)) =
            column.range.as_ref().filter(|(min, max)| *kept > 0 && values::is_portable_range(min, max, ty))
        else {
            return;
        };
        let (min, max) = match ty {
            Type::String | Type::Binary => (lower_prefix(min, *kept), upper_prefix(max, *kept)),
            Type::Fixed(width) if min.as_bytes().is_some_and(|bytes| bytes.len() != *width as usize) => return,
            _ => (min.clone(), Some(max.clone())),
        };
        metrics.lower.extend(values::to_bytes(&min, ty).map(|bytes| (column.id, bytes)));
        metrics.upper.extend(max.and_then(|max| values::to_bytes(&max, ty)).map(|bytes| (column.id, bytes)));
    }
}

/// `None` for no metrics at all, and zero for counts alone.
fn bound_length(mode: &str) -> Option<usize> {
    match mode.trim().to_ascii_lowercase().as_str() {
        "none" => None,
        "counts" => Some(0),
        "full" => Some(usize::MAX),
        other => Some(other.trim_start_matches("truncate(").trim_end_matches(')').parse().unwrap_or(16)),
    }
}
