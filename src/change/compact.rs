//! Rewrites files without changing rows. Every bin leaves fewer small files, fewer overlays or fewer
//! unordered files behind, so calls that each take a few bins come to an end.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::create::sort_order;
use crate::bail;
use crate::commit::{Change, Committed, Draft};
use crate::error::Result;
use crate::format::{Definition, Operation, Selection, TableView};
use crate::io::Io;
use crate::model::{DataFile, FileKind, Schema, Slice, Value};
use crate::query::bind_filter;
use crate::read::ParquetFile;
use crate::rewrite::{Order, write_sorted};
use crate::write::{Arrangement, Lane};

/// The footer key that names the order which a compaction gave a file.
const ORDER_KEY: &str = "lakelet.order";

/// What a compaction rewrites, and in which order.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct CompactOptions {
    /// Considers only the files that may hold a row which matches.
    pub filter: Option<String>,
    /// Rewrites every file, sorted by these terms, such as `ts desc`.
    pub sort_by: Vec<String>,
    /// Rewrites every file, clustered by these columns.
    pub z_order_by: Vec<String>,
    /// Rewrites about this many bytes at most.
    pub max_bytes: Option<u64>,
}

/// What a compaction did.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct CompactResult {
    /// The version that it made, or the table's own if it had nothing to do.
    pub version: Option<String>,
    /// The files that it replaced.
    pub files_removed: usize,
    /// The files that took their place.
    pub files_added: usize,
    /// False while [`CompactOptions::max_bytes`] leaves work for another call.
    pub done: bool,
}

pub struct Compact {
    options: CompactOptions,
    done: bool,
}

/// Slices of one partition that are rewritten together.
#[derive(Default)]
struct Bin {
    slices: Vec<Rc<Slice>>,
    bytes: u64,
    /// Whether one of them would be worth rewriting alone.
    is_due: bool,
}

#[async_trait(?Send)]
impl Change for Compact {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Compact, None))
    }

    async fn stage(&mut self, table: &TableView, draft: &mut Draft) -> Result<()> {
        let layout = draft.layout.clone();
        let asked = self.order(&layout.schema)?;
        let mark = asked.as_ref().map(describe);
        let selection = Selection {
            predicate: bind_filter(self.options.filter.as_deref(), table.schema())?,
            ..Selection::default()
        };
        let plan = table.plan(&selection).await?;
        let bins = self.choose(table, &plan.slices, mark.as_deref(), draft.writer.target_file_size()).await?;
        let slices: Vec<Rc<Slice>> = bins.iter().flat_map(|bin| bin.slices.clone()).collect();
        draft.reads.require_live(selection, &slices);

        let order =
            asked.or_else(|| (!layout.sort.is_empty()).then(|| Order { keys: layout.sort.clone(), clustered: false }));
        draft.writer.arrangement = order.as_ref().map(|order| Arrangement {
            is_layout_order: !order.clustered && order.keys == layout.sort,
            mark: mark.map(|mark| (ORDER_KEY.to_owned(), mark)),
        });
        let mut batches = table.read_each(slices.clone(), layout.schema.clone(), Rc::default());
        for bin in &bins {
            draft.writer.source = bin.slices.first().filter(|slice| !slice.zoneless.is_empty()).cloned();
            if let Some(order) = &order {
                write_sorted(table, draft, &bin.slices, &mut batches, order).await?;
                continue;
            }
            for _ in &bin.slices {
                while let Some(Some(batch)) = batches.try_next().await? {
                    draft.writer.write(Lane::Rewritten, &batch).await?;
                }
            }
            draft.writer.close_rewritten().await?;
        }
        draft.changes.removed = slices;
        Ok(())
    }
}

impl Compact {
    pub fn new(options: CompactOptions) -> Compact {
        Compact { options, done: true }
    }

    pub fn result(&self, Committed { version, changes, .. }: &Committed) -> CompactResult {
        CompactResult {
            version: version.clone(),
            files_removed: changes.removed.len(),
            files_added: changes.written.len(),
            done: self.done,
        }
    }

    fn order(&self, schema: &Schema) -> Result<Option<Order>> {
        let CompactOptions { sort_by, z_order_by, .. } = &self.options;
        if !sort_by.is_empty() && !z_order_by.is_empty() {
            bail!(InvalidArgument, "give sortBy or zOrderBy, not both");
        }
        let keys = sort_order(if sort_by.is_empty() { z_order_by } else { sort_by }, schema)?;
        Ok((!keys.is_empty()).then_some(Order { keys, clustered: z_order_by.len() > 1 }))
    }

    /// `mark` names the order that was asked for.
    async fn choose(
        &mut self,
        table: &TableView,
        slices: &[Rc<Slice>],
        mark: Option<&str>,
        target: u64,
    ) -> Result<Vec<Bin>> {
        let allowance = self.options.max_bytes.unwrap_or(u64::MAX);
        let target = target.min(allowance);
        let capacity = if mark.is_some() { allowance } else { target };
        // Without a limit everything is ordered as a whole; with one, each call skips what earlier calls did.
        let is_unordered = async |slice: &Rc<Slice>| match mark {
            Some(mark) if allowance < u64::MAX => Result::<bool>::Ok(!has_order(&table.io, slice, mark).await?),
            _ => Ok(mark.is_some()),
        };
        let unordered: Vec<bool> = stream::iter(slices).map(&is_unordered).buffered(8).try_collect().await?;
        let mut partitions: BTreeMap<Vec<u8>, Vec<Bin>> = BTreeMap::new();
        for (slice, is_unordered) in slices.iter().zip(unordered) {
            let is_due = is_unordered || !slice.overlays.is_empty() || slice.live_rows() == Some(0);
            if !is_due && !slice.is_small(target) {
                continue;
            }
            let bins = partitions.entry(partition_key(slice, table.schema())).or_default();
            if bins.last().is_none_or(|bin| bin.bytes.saturating_add(slice.size()) > capacity) {
                bins.push(Bin::default());
            }
            if let Some(bin) = bins.last_mut() {
                bin.slices.push(slice.clone());
                (bin.bytes, bin.is_due) = (bin.bytes.saturating_add(slice.size()), bin.is_due || is_due);
            }
        }
        let (mut chosen, mut bytes) = (Vec::new(), 0u64);
        self.done = true;
        for bin in partitions.into_values().flatten().filter(|bin| bin.is_due || bin.slices.len() > 1) {
            if !chosen.is_empty() && bytes.saturating_add(bin.bytes) > allowance {
                self.done = false;
            } else {
                bytes = bytes.saturating_add(bin.bytes);
                chosen.push(bin);
            }
        }
        Ok(chosen)
    }
}

/// Equal for slices of one partition under one spec. A time with a zone and one without are two partitions.
fn partition_key(slice: &Slice, schema: &Schema) -> Vec<u8> {
    let spec = slice.spec.iter().map(|field| Value::Str(field.describe(schema)));
    let zoneless = slice.zoneless.iter().map(|id| Value::Int((*id).into()));
    Value::key(&spec.chain(slice.partition.iter().cloned()).chain(zoneless).collect::<Vec<_>>())
}

/// By field id, so that it outlives a renaming.
fn describe(order: &Order) -> String {
    let keys = order.keys.iter().map(|key| {
        let (direction, nulls) =
            (if key.descending { "desc" } else { "asc" }, if key.nulls_first { "first" } else { "last" });
        format!("{} {direction} nulls {nulls}", key.transform.describe(&key.source.to_string()))
    });
    format!("{}({})", if order.clustered { "curve" } else { "sort" }, keys.collect::<Vec<_>>().join(", "))
}

async fn has_order(io: &Io, slice: &Slice, mark: &str) -> Result<bool> {
    let is_parquet = |file: &&DataFile| matches!(file.kind, FileKind::Parquet | FileKind::ParquetWithBulkyFooter);
    let Some(file) = slice.file.as_ref().filter(is_parquet) else { return Ok(false) };
    let opened = ParquetFile::open(io, &DataFile { kind: FileKind::Parquet, ..file.clone() }).await?;
    Ok(opened.key_value(ORDER_KEY) == Some(mark))
}
