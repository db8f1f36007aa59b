//! Rewrites files without changing rows. Every bin leaves fewer small files, fewer overlays or fewer
//! unordered files behind, so calls that each take a few bins come to an end.

use std::collections::BTreeMap;
use std::rc::Rc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::create::sort_order;
use crate::bail;
use crate::commit::{Change, Committed, StagedCommit};
use crate::error::Result;
use crate::format::{Definition, Operation, Selection, TableView};
use crate::io::Io;
use crate::model::{DataFile, FileKind, Schema, Slice, Value};
use crate::query::bind_filter;
use crate::read::ParquetFile;
use crate::rewrite::{Order, Rewriter, write_sorted};
use crate::write::{OutputKind, Presorted};

/// The footer key that names the order which a compaction gave a file.
const ORDER_KEY: &str = "lakelet.order";

const FOOTERS_AT_ONCE: usize = 8;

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

/// The change that `compact` commits.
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

impl Bin {
    fn add(&mut self, slice: &Rc<Slice>, is_due: bool) {
        self.slices.push(slice.clone());
        self.bytes = self.bytes.saturating_add(slice.size());
        self.is_due |= is_due;
    }

    fn is_worth_rewriting(&self) -> bool {
        self.is_due || self.slices.len() > 1
    }
}

#[async_trait(?Send)]
impl Change for Compact {
    async fn declare(&mut self, _: &TableView) -> Result<(Operation, Option<Definition>)> {
        Ok((Operation::Compact, None))
    }

    async fn stage(&mut self, table: &TableView, staged: &mut StagedCommit) -> Result<()> {
        let layout = staged.layout.clone();
        let asked_order = self.asked_order(&layout.schema)?;
        let order_name = asked_order.as_ref().map(name_of);

        let predicate = bind_filter(self.options.filter.as_deref(), table.schema())?;
        let selection = Selection { predicate, ..Selection::default() };
        let plan = table.plan(&selection).await?;
        let bins = self.pack(table, &plan.slices, order_name.as_deref(), staged.writer.target_file_size()).await?;
        let bins = self.take_within_limit(bins);
        let slices: Vec<Rc<Slice>> = bins.iter().flat_map(|bin| bin.slices.clone()).collect();
        staged.reads.require_live(selection, &slices);

        let table_order = || (!layout.sort.is_empty()).then(|| Order { keys: layout.sort.clone(), clustered: false });
        let order = asked_order.or_else(table_order);
        let only_folds_overlays = |bin: &Bin| matches!(&bin.slices[..], [slice] if !slice.overlays.is_empty());
        if order.is_none() && layout.edits.compacts_in_place() && bins.iter().all(only_folds_overlays) {
            return Rewriter::new(table, staged, false).copy(slices).await;
        }
        staged.writer.presorted = order.as_ref().map(|order| Presorted {
            is_layout_order: !order.clustered && order.keys == layout.sort,
            footer_entry: order_name.map(|name| (ORDER_KEY.to_owned(), name)),
        });

        let mut batches = table.read_each(slices.clone(), layout.schema.clone(), Rc::default());
        for bin in &bins {
            staged.writer.copy_from(bin.slices.first());
            if let Some(order) = &order {
                write_sorted(table, staged, &bin.slices, &mut batches, order).await?;
                continue;
            }
            for _ in &bin.slices {
                while let Some(Some(batch)) = batches.try_next().await? {
                    staged.writer.write(OutputKind::Rewritten, &batch).await?;
                }
            }
            staged.writer.close_rewritten().await?;
        }
        staged.changes.removed = slices;
        Ok(())
    }
}

impl Compact {
    /// Chooses no files until it is staged.
    pub fn new(options: CompactOptions) -> Compact {
        Compact { options, done: true }
    }

    /// What the commit of this change did.
    pub fn result(&self, Committed { version, changes, .. }: &Committed) -> CompactResult {
        CompactResult {
            version: version.clone(),
            files_removed: changes.removed.len(),
            files_added: changes.written.len(),
            done: self.done,
        }
    }

    fn asked_order(&self, schema: &Schema) -> Result<Option<Order>> {
        let CompactOptions { sort_by, z_order_by, .. } = &self.options;
        if !sort_by.is_empty() && !z_order_by.is_empty() {
            bail!(InvalidArgument, "give sortBy or zOrderBy, not both");
        }
        let keys = sort_order(if sort_by.is_empty() { z_order_by } else { sort_by }, schema)?;
        Ok((!keys.is_empty()).then_some(Order { keys, clustered: z_order_by.len() > 1 }))
    }

    fn max_bytes(&self) -> u64 {
        self.options.max_bytes.unwrap_or(u64::MAX)
    }

    /// Packs the slices that are small or due into bins, and gives those worth rewriting. `order_name` names the order
    /// that was asked for.
    async fn pack(
        &self,
        table: &TableView,
        slices: &[Rc<Slice>],
        order_name: Option<&str>,
        target_file_size: u64,
    ) -> Result<Vec<Bin>> {
        let max_bytes = self.max_bytes();
        let target_size = target_file_size.min(max_bytes);
        let capacity = if order_name.is_some() { max_bytes } else { target_size };

        // Without a limit everything is ordered as a whole; with one, each call skips what earlier calls did.
        let is_unordered = async |slice: &Rc<Slice>| match order_name {
            Some(name) if max_bytes < u64::MAX => Result::<bool>::Ok(!has_order(&table.io, slice, name).await?),
            _ => Ok(order_name.is_some()),
        };
        let unordered: Vec<bool> =
            stream::iter(slices).map(&is_unordered).buffered(FOOTERS_AT_ONCE).try_collect().await?;

        let mut partitions: BTreeMap<Vec<u8>, Vec<Bin>> = BTreeMap::new();
        for (slice, is_unordered) in slices.iter().zip(unordered) {
            let is_due = is_unordered || !slice.overlays.is_empty() || slice.live_rows() == Some(0);
            if !is_due && !slice.is_small(target_size) {
                continue;
            }
            let bins = partitions.entry(partition_key(slice, table.schema())).or_default();
            if bins.last().is_none_or(|bin| bin.bytes.saturating_add(slice.size()) > capacity) {
                bins.push(Bin::default());
            }
            if let Some(bin) = bins.last_mut() {
                bin.add(slice, is_due);
            }
        }
        Ok(partitions.into_values().flatten().filter(Bin::is_worth_rewriting).collect())
    }

    /// The bins that [`CompactOptions::max_bytes`] allows, and the first one at any rate. Notes whether any are left.
    fn take_within_limit(&mut self, mut bins: Vec<Bin>) -> Vec<Bin> {
        let all = bins.len();
        let mut taken_bytes: Option<u64> = None;
        bins.retain(|bin| {
            let total = taken_bytes.unwrap_or(0).saturating_add(bin.bytes);
            let is_taken = taken_bytes.is_none() || total <= self.max_bytes();
            if is_taken {
                taken_bytes = Some(total);
            }
            is_taken
        });
        self.done = bins.len() == all;
        bins
    }
}

/// Equal for slices of one partition under one spec. A time with a zone and one without are two partitions.
fn partition_key(slice: &Slice, schema: &Schema) -> Vec<u8> {
    let spec = slice.spec.iter().map(|field| Value::Str(field.describe(schema)));
    let zoneless = slice.zoneless.iter().map(|id| Value::Int((*id).into()));
    Value::key(&spec.chain(slice.partition.iter().cloned()).chain(zoneless).collect::<Vec<_>>())
}

/// Names the keys by field id, so that the name outlives a renaming.
fn name_of(order: &Order) -> String {
    let mut terms = Vec::new();
    for key in &order.keys {
        let direction = if key.descending { "desc" } else { "asc" };
        let nulls = if key.nulls_first { "first" } else { "last" };
        terms.push(format!("{} {direction} nulls {nulls}", key.transform.describe(&key.source.to_string())));
    }
    let kind = if order.clustered { "curve" } else { "sort" };
    format!("{kind}({})", terms.join(", "))
}

/// Whether the file's footer says that a compaction gave it this order.
async fn has_order(io: &Io, slice: &Slice, order_name: &str) -> Result<bool> {
    let is_parquet = |file: &&DataFile| matches!(file.kind, FileKind::Parquet | FileKind::ParquetWithBulkyFooter);
    let Some(file) = slice.file.as_ref().filter(is_parquet) else { return Ok(false) };
    let opened = ParquetFile::open(io, &DataFile { kind: FileKind::Parquet, ..file.clone() }).await?;
    Ok(opened.key_value(ORDER_KEY) == Some(order_name))
}
