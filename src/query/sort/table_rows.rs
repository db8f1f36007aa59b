//! Feeds a sort from a table. Files are read in the order of their bounds, in growing waves, until none is left that
//! could hold a wanted row. Each wave's filter has the threshold so far, by which the reader skips row groups and pages.

use std::collections::BinaryHeap;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch};
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};

use super::candidates::{Candidate, Order, ROW_ID, Source, row_id_part};
use super::{SortInput, Sorter};
use crate::error::Result;
use crate::expr::{Expression, OrderKey, Predicate};
use crate::format::{Selection, TableView};
use crate::io::Share;
use crate::model::arrow::column_of;
use crate::model::{Field, FileKind, Schema, Type};
use crate::query::keys::{KeyPart, Keys};
use crate::query::workspace::{Passes, Pieces, Workspace, evaluate};
use crate::read::{ParquetFile, Part, ReadSpec, project, read_parts};

/// The most candidates that are read under one threshold.
const WIDEST_WAVE: usize = 256;

/// A smaller file is read whole, which takes fewer round trips than looking at its row groups first.
const WORTH_SPLITTING: u64 = 128 << 10;

/// Of a long row group, this many rows at one end are read first. If it is sorted, they rule out its other pages.
const PROBE_ROWS: u64 = 16 << 10;

/// About how many times larger rows are in memory than in their files.
const EXPANSION: f64 = 4.0;

/// The matching rows of a table.
pub struct TableRows {
    pub table: TableView,
    /// What the rest is bound to.
    pub schema: Rc<Schema>,
    /// The columns to give.
    pub output: Rc<Schema>,
    pub predicate: Rc<Predicate>,
    pub order: Vec<OrderKey>,
    pub base_files_only: bool,
    pub passes: Passes,
}

/// The rank of a candidate, kept without it.
#[derive(Default)]
struct Rank {
    least: Vec<u64>,
    hash: i64,
}

impl Rank {
    fn get(&self) -> (&[u64], i64) {
        (&self.least, self.hash)
    }
}

/// As many of the first candidates as fit in memory.
struct Queue {
    candidates: BinaryHeap<Candidate>,
    /// The rank from which candidates have been left out.
    cutoff: Option<Rank>,
    /// How many slices the plan gave, and their size.
    planned_files: u64,
    planned_bytes: f64,
    workspace: Workspace,
}

/// What one pass has read.
#[derive(Default)]
struct Visited {
    waves: u32,
    files: u64,
    bytes: f64,
    /// Of those rows that metadata says match.
    rows: f64,
}

#[async_trait(?Send)]
impl SortInput for TableRows {
    fn key_parts(&self) -> Vec<KeyPart> {
        self.order.iter().map(KeyPart::of).chain([row_id_part()]).collect()
    }

    async fn feed(&self, sorter: &mut Sorter) -> Result<()> {
        let io = &self.table.io;
        let mut visited = Visited::default();
        let mut queue = self.plan(&Rank::default(), sorter).await?;
        loop {
            self.read_queue(&mut queue, sorter, &mut visited).await?;
            let Some(cutoff) = queue.cutoff.take().filter(|cutoff| !sorter.excludes(&cutoff.least)) else { break };

            // The plan counts the files that it skips, and it has done so once.
            let skipped = io.metrics().files_skipped;
            drop(queue);
            queue = self.plan(&cutoff, sorter).await?;
            io.metrics().files_skipped = skipped;
        }
        io.metrics().files_skipped += queue.planned_files.saturating_sub(visited.files);

        let pass = visited.bytes / queue.planned_bytes.max(1.0);
        self.passes.add(pass)?;
        if sorter.threshold().is_some() && sorter.rows() < sorter.wanted() {
            let rows_left = visited.rows.min(sorter.wanted() as f64);
            self.passes.expect(pass * rows_left / sorter.rows_that_fit())?;
        }
        Ok(())
    }
}

impl TableRows {
    fn order(&self) -> Order<'_> {
        Order { keys: &self.order, schema: &self.schema }
    }

    fn order_columns(&self) -> Vec<i32> {
        self.order.iter().flat_map(|key| key.expression.columns()).collect()
    }

    /// The first candidates from a rank on that may hold a wanted row.
    async fn plan(&self, from: &Rank, sorter: &Sorter) -> Result<Queue> {
        let io = &self.table.io;
        let predicate = Rc::new(self.predicate.with_columns(&self.order_columns()));
        let selection = Selection { predicate, base_files_only: self.base_files_only, ..Selection::default() };
        let mut slices = self.table.slices(selection);

        let workspace = Workspace::new(io, Share::Candidates, "the files of a sort");
        let mut queue =
            Queue { candidates: BinaryHeap::new(), cutoff: None, planned_files: 0, planned_bytes: 0.0, workspace };
        let mut bytes = 0;
        while let Some(slice) = slices.try_next().await? {
            queue.planned_files += 1;
            queue.planned_bytes += slice.size() as f64;
            io.pace(slice.memory_size()).await?;

            let source = Rc::new(Source::new(slice, &self.table.info().root));
            let candidate = Candidate::new(source, None, &Vec::new(), self.order());
            let rank = candidate.rank();
            let is_due = rank >= from.get() && queue.cutoff.as_ref().is_none_or(|cutoff| rank < cutoff.get());
            if !is_due || candidate.is_before(sorter.start()) || sorter.excludes(&candidate.least) {
                continue;
            }

            bytes += candidate.memory_size();
            queue.candidates.push(candidate);
            if queue.workspace.overflows(bytes) {
                queue.keep_first_half();
                bytes = queue.candidates.iter().map(Candidate::memory_size).sum();
            }
            queue.workspace.hold(bytes).await?;
        }
        Ok(queue)
    }

    async fn read_queue(&self, queue: &mut Queue, sorter: &mut Sorter, visited: &mut Visited) -> Result<()> {
        loop {
            // A wave is read whole, so the first ones are narrow. With a threshold, a needless file costs less.
            let doublings =
                if sorter.threshold().is_some() { 2 * visited.waves } else { visited.waves.saturating_sub(1) };
            let wave = self.next_wave(queue, sorter, WIDEST_WAVE.min(1 << doublings.min(16))).await?;
            if wave.is_empty() {
                return Ok(());
            }
            visited.waves += 1;
            self.read_wave(wave, sorter, visited).await?;
            sorter.settle().await?;
        }
    }

    /// The first `width` candidates, and more if those have too few rows to fill the sorter.
    async fn next_wave(&self, queue: &mut Queue, sorter: &mut Sorter, width: usize) -> Result<Vec<Candidate>> {
        let mut wave: Vec<Candidate> = Vec::new();
        let mut load = Load { rows: sorter.rows(), stored_bytes: 0.0 };
        while (wave.len() < width || (wave.len() < WIDEST_WAVE && !load.fills(sorter)))
            && let Some(candidate) = queue.candidates.pop().filter(|first| !sorter.excludes(&first.least))
        {
            if wave.is_empty() && sorter.threshold().is_none() {
                let is_alone = candidate.least[..] > *sorter.start() && queue.comes_after(&candidate);
                let rows = self.known_matches(&candidate).filter(|_| is_alone);
                if rows.is_some_and(|rows| sorter.try_skip(rows)) {
                    continue;
                }
                if load.with(&candidate).fills(sorter)
                    && let Some(windows) = self.split(&candidate).await?
                {
                    let wanted = windows.into_iter().filter(|window| !window.is_before(sorter.start()));
                    wanted.for_each(|window| queue.candidates.push(window));
                    continue;
                }
            }
            load = load.with(&candidate);
            wave.push(candidate);
        }
        Ok(wave)
    }

    /// How many rows of a candidate match, where metadata alone tells.
    fn known_matches(&self, candidate: &Candidate) -> Option<u64> {
        let slice = &candidate.source.slice;
        let all = self.predicate.known_matches(slice)?;
        match &candidate.window {
            Some(window) => slice.overlays.is_empty().then_some(window.end - window.start),
            None => Some(all),
        }
    }

    /// A large Parquet file's row groups, as candidates of their own. `None` if it is better read whole.
    async fn split(&self, candidate: &Candidate) -> Result<Option<Vec<Candidate>>> {
        let source = &candidate.source;
        let is_whole = candidate.window.is_none() && source.has_positions() && !candidate.is_in_order();
        let file = source.slice.file.as_ref().filter(|file| is_whole && file.size >= WORTH_SPLITTING);
        let Some(file) = file.filter(|file| matches!(file.kind, FileKind::Parquet | FileKind::ParquetWithBulkyFooter))
        else {
            return Ok(None);
        };
        let is_stored = |key: &&OrderKey| key.expression.as_column().is_some_and(|id| source.is_stored(id));
        let Some(first_stored) = self.order.iter().find(is_stored) else { return Ok(None) };

        let mut ids = [&self.order_columns(), self.predicate.columns()].concat();
        ids.retain(|id| source.is_stored(*id));
        let footer = ParquetFile::open(&self.table.io, file).await?;

        let groups = footer.row_groups(&self.schema.stored_as(&source.slice.stored_names), &ids);
        source.row_groups.set(groups.len() as u64);

        let mut windows = Vec::new();
        for group in groups {
            if group.rows.is_empty() || !self.predicate.judge(&group.bounds, &[], &[]).may_match() {
                continue;
            }
            let window = |rows| Candidate::new(source.clone(), Some(rows), &group.bounds, self.order());
            let (start, end) = (group.rows.start, group.rows.end);
            if !group.has_page_index || end - start < 4 * PROBE_ROWS {
                windows.push(window(start..end));
            } else if first_stored.descending {
                windows
                    .extend([window(end - PROBE_ROWS..end).preferred(self.order()), window(start..end - PROBE_ROWS)]);
            } else {
                windows.extend([window(start..start + PROBE_ROWS), window(start + PROBE_ROWS..end)]);
            }
        }
        Ok(Some(windows))
    }

    async fn read_wave(&self, wave: Vec<Candidate>, sorter: &mut Sorter, visited: &mut Visited) -> Result<()> {
        let io = &self.table.io;
        let is_in_order = matches!(&wave[..], [only] if only.is_in_order());

        let predicate = self.narrowed(sorter);
        let mut parts = Vec::new();
        let mut new_files = 0;
        let mut groups_counted_again = 0;
        for candidate in wave.iter().filter(|candidate| predicate.judge_slice(&candidate.source.slice).may_match()) {
            let matches = self.known_matches(candidate);
            let is_every_row_wanted = matches.is_some() && candidate.source.slice.overlays.is_empty();
            let part = candidate.part(sorter.start(), is_every_row_wanted.then_some(sorter.wanted()));
            if candidate.source.was_read.replace(true) {
                groups_counted_again += candidate.source.row_groups.get();
            } else {
                new_files += 1;
            }
            // Rows that are in order are read just once, however many passes share them.
            if !candidate.is_in_order() {
                visited.bytes += candidate.stored_bytes();
                visited.rows += matches.unwrap_or(0) as f64;
            }
            parts.push(part);
        }

        visited.files += new_files;
        io.metrics().files_total += new_files;
        io.metrics().files_read += new_files;
        self.read_parts(parts, predicate, is_in_order, sorter).await?;
        io.metrics().files_done += new_files;
        // For each window, the reader counts all the file's other row groups as skipped.
        let skipped = io.metrics().row_groups_skipped;
        io.metrics().row_groups_skipped = skipped.saturating_sub(groups_counted_again);
        io.report_progress();
        Ok(())
    }

    /// If the rows come `in_order`, it stops at the first that is too late.
    async fn read_parts(
        &self,
        parts: Vec<Part>,
        predicate: Rc<Predicate>,
        in_order: bool,
        sorter: &mut Sorter,
    ) -> Result<()> {
        let io = &self.table.io;
        let schema = self.schema_to_read();
        let spec = ReadSpec::new(&self.schema, schema.clone(), predicate, self.table.keyed.clone());
        let parts = stream::iter(parts).map(Ok).boxed_local();

        let key_expressions: Vec<&Expression> = self.order.iter().map(|key| &key.expression).collect();
        let mut batches = read_parts(io.clone(), parts, spec.without_file_counts(), in_order);
        while let Some(batch) = batches.try_next().await? {
            let mut pieces = Pieces::new(io, batch, self.order.len() + 1);
            while let Some(piece) = pieces.next().await? {
                let output = project(&piece, &schema, &self.output)?;
                let mut keys = evaluate(io, &key_expressions, &piece, &schema)?;
                let ids = column_of(&piece, &schema, ROW_ID)?;
                keys.push(if ids.null_count() == 0 { ids } else { content_hashes(&output, &self.output)? });

                if sorter.add(output, &keys).await? && in_order {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The output, the columns of the keys, and the rows' ids.
    fn schema_to_read(&self) -> Rc<Schema> {
        let mut schema = Schema::clone(&self.output);
        for path in self.order_columns().into_iter().filter_map(|id| self.schema.path_to(id)) {
            schema.include(&path);
        }
        schema.fields.push(Field { hidden: true, ..Field::new("_lakelet_row_id", Type::Long, true).with_id(ROW_ID) });
        Rc::new(schema)
    }

    /// The filter, and that the first key lies between the sorter's start and its threshold.
    fn narrowed(&self, sorter: &Sorter) -> Rc<Predicate> {
        let Some(key) = self.order.first().filter(|key| key.expression.as_column().is_some()) else {
            return self.predicate.clone();
        };
        let first_value = |mut words: &[u64]| KeyPart::of(key).read(&mut words);

        let mut parts = vec![Predicate::clone(&self.predicate)];
        parts.extend(first_value(sorter.start()).map(|value| Predicate::at_or_after(key, &value)));
        parts.extend(sorter.threshold().and_then(first_value).map(|value| Predicate::at_or_before(key, &value)));
        if parts.len() == 1 { self.predicate.clone() } else { Rc::new(Predicate::all_of(parts)) }
    }
}

impl Queue {
    /// Whether everything that it holds, or has left out, comes after all of a candidate's rows.
    fn comes_after(&self, candidate: &Candidate) -> bool {
        self.candidates.peek().is_none_or(|next| candidate.is_before(&next.least))
            && self.cutoff.as_ref().is_none_or(|cutoff| candidate.is_before(&cutoff.least))
    }

    /// Leaves the later half to another plan. Candidates of one rank stay together.
    fn keep_first_half(&mut self) {
        let half = self.candidates.len().div_ceil(2);
        let mut kept: Vec<Candidate> = Vec::with_capacity(half);
        while let Some(next) = self.candidates.pop() {
            if kept.len() >= half && kept.last() != Some(&next) {
                let (least, hash) = next.rank();
                self.cutoff = Some(Rank { least: least.to_vec(), hash });
                break;
            }
            kept.push(next);
        }
        self.candidates = kept.into();
    }
}

/// The most that a sorter will hold once a wave has been read.
#[derive(Clone, Copy)]
struct Load {
    rows: u64,
    stored_bytes: f64,
}

impl Load {
    fn with(self, candidate: &Candidate) -> Load {
        // An unknown count fills any sorter that has a limit.
        let rows = self.rows.saturating_add(candidate.stored_rows().unwrap_or(u32::MAX.into()));
        Load { rows, stored_bytes: self.stored_bytes + candidate.stored_bytes() }
    }

    fn fills(self, sorter: &Sorter) -> bool {
        let is_large = self.stored_bytes * EXPANSION > sorter.capacity() as f64;
        sorter.threshold().is_some() || self.rows >= sorter.wanted() || is_large
    }
}

/// Ids for rows that have no position. Rows with one id look alike in all their flat columns.
fn content_hashes(batch: &RecordBatch, schema: &Schema) -> Result<ArrayRef> {
    let mut hashes = vec![0u64; batch.num_rows()];
    for (field, column) in schema.fields.iter().zip(batch.columns()).filter(|(field, _)| field.ty.is_ordered()) {
        let keys = Keys::encode(&[KeyPart::ascending(&field.ty)], std::slice::from_ref(column), hashes.len())?;
        for (row, hash) in hashes.iter_mut().enumerate() {
            *hash = keys.view().hash(row, hash.wrapping_add(1));
        }
    }
    let ids: Vec<i64> = hashes.into_iter().map(|hash| (hash >> 2) as i64).collect();
    Ok(Arc::new(Int64Array::from_iter_values(ids)))
}
