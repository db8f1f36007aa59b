//! Sends the rows of one write to files of the target size, partition by partition, in bounded memory.
//! Rows wait until memory is short; then the fullest outputs each write a row group.

use std::collections::{BTreeMap, BinaryHeap};
use std::rc::Rc;
use std::task::Poll;

use arrow_array::RecordBatch;
use futures::future::LocalBoxFuture;
use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt, poll};

use super::output::{OpenFile, Output};
use super::{FileNaming, FileRole, Layout, ParquetOptions, ParquetSink, Partitioned, WrittenFile};
use crate::error::Result;
use crate::io::{Io, Reservation, Share};
use crate::model::{CHANGE_TYPE, Field, Schema, Slice, Type, Value, arrow};

const MAX_OPEN_FILES: usize = 128;
const MAX_UPLOADS: usize = 32;

/// Well below the size at which a file is refused.
const MAX_TARGET_FILE_SIZE: u64 = 2 << 30;

/// New rows fill a file group only up to this size, since each filling copies the whole group.
const MAX_FILLED_BYTES: u64 = 16 << 20;

/// Rows that share files only with each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    New,
    /// From the slice or the group of slices being rewritten, up to [`DataWriter::close_rewritten`].
    Rewritten,
    Changes,
}

/// A file's place among the written ones, the memory that it held, and how storing it ended.
type Uploaded = (usize, usize, Result<WrittenFile>);

type Key = (Lane, Vec<u8>);

/// An order that the caller has put the rewritten rows in.
pub struct Arrangement {
    pub is_layout_order: bool,
    /// A key and a value for each file's footer.
    pub mark: Option<(String, String)>,
}

pub struct DataWriter {
    io: Io,
    layout: Rc<Layout>,
    naming: Rc<dyn FileNaming>,
    target_file_size: u64,
    pub arrangement: Option<Arrangement>,
    /// The slice that rewritten rows come from, where their files must know it. See [`FileRole::Copy`].
    pub source: Option<Rc<Slice>>,
    outputs: BTreeMap<Key, Output>,
    waiting: Reservation,
    /// Encoded bytes for each byte of Arrow, as last seen.
    shrinkage: f64,
    uploads: FuturesUnordered<LocalBoxFuture<'static, Uploaded>>,
    uploading_bytes: usize,
    /// Every file that may exist by now.
    paths: Vec<String>,
    /// In the order in which they ended, with a blank for each that is still on its way.
    written: Vec<WrittenFile>,
    written_memory: Reservation,
}

impl DataWriter {
    pub fn new(io: &Io, layout: Rc<Layout>, naming: Rc<dyn FileNaming>, target_file_size: Option<u64>) -> DataWriter {
        DataWriter {
            io: io.clone(),
            target_file_size: target_file_size.unwrap_or(layout.target_file_size).clamp(1, MAX_TARGET_FILE_SIZE),
            layout,
            naming,
            arrangement: None,
            source: None,
            outputs: BTreeMap::new(),
            waiting: io.reservation("rows waiting to be written"),
            shrinkage: 1.0,
            uploads: FuturesUnordered::new(),
            uploading_bytes: 0,
            paths: Vec::new(),
            written: Vec::new(),
            written_memory: io
                .reservation("the list of written files (send rows in partition order, or fewer at a time)"),
        }
    }

    pub fn target_file_size(&self) -> u64 {
        self.target_file_size
    }

    /// The batch has the layout's columns.
    pub async fn write(&mut self, lane: Lane, batch: &RecordBatch) -> Result<()> {
        for (partition, picks) in Partitioned::new(batch, &self.layout)?.into_picks() {
            if picks.rows() > 0 {
                let key = (lane, Value::key(&partition));
                let role = match (lane, &self.source) {
                    (Lane::Changes, _) => FileRole::Changes,
                    (Lane::Rewritten, Some(source)) => FileRole::Copy(source.clone()),
                    _ => FileRole::Data,
                };
                self.outputs.entry(key.clone()).or_insert_with(|| Output::new(partition, role));
                self.push(&key, picks.gather(std::slice::from_ref(batch))?).await?;
            }
        }
        self.io.report_progress();
        Ok(())
    }

    pub async fn write_changes(&mut self, change_type: &str, batch: &RecordBatch) -> Result<()> {
        let mut columns = batch.columns().to_vec();
        columns.push(arrow::repeat(&Type::String, &Value::Str(change_type.to_owned()), batch.num_rows())?);
        let schema = arrow::arrow_schema(&self.change_schema());
        self.write(Lane::Changes, &arrow::batch_of(&schema, columns, batch.num_rows())?).await
    }

    /// Adds rows to the file that takes the slice's place in its group, of which `updated` are not copies.
    pub async fn write_successor(&mut self, slice: &Rc<Slice>, batch: RecordBatch, updated: usize) -> Result<()> {
        self.successor(slice).rows_updated += updated as u64;
        self.push(&(Lane::Rewritten, Vec::new()), batch).await
    }

    /// The partitions whose new rows are few enough to fill a small slice.
    pub fn unplaced_partitions(&self) -> Vec<Vec<Value>> {
        let unplaced = self.outputs.iter().filter(|((lane, _), output)| *lane == Lane::New && output.file.is_none());
        unplaced.map(|(_, output)| output.partition.clone()).collect()
    }

    /// Whether the new rows of the slice's partition would go into its successor.
    pub fn would_fill(&self, slice: &Slice) -> bool {
        self.outputs.get(&(Lane::New, Value::key(&slice.partition))).is_some_and(|new| {
            let size = slice.size() + (new.waiting_bytes as f64 * self.shrinkage) as u64;
            new.file.is_none() && self.naming.may_fill(slice) && size <= MAX_FILLED_BYTES.min(self.target_file_size)
        })
    }

    /// Ends the slice's successor, which exists even if it has no rows.
    pub async fn close_successor(&mut self, slice: &Rc<Slice>) -> Result<()> {
        self.successor(slice);
        if self.would_fill(slice)
            && let Some(mut new) = self.outputs.remove(&(Lane::New, Value::key(&slice.partition)))
        {
            self.release(&new)?;
            self.successor(slice).rows_inserted += new.waiting_rows as u64;
            self.io.metrics().rows -= new.waiting_rows as u64;
            for batch in new.take(usize::MAX) {
                self.write_successor(slice, batch, 0).await?;
            }
        }
        self.close_rewritten().await
    }

    pub async fn close_rewritten(&mut self) -> Result<()> {
        let keys = self.outputs.range((Lane::Rewritten, Vec::new())..(Lane::Changes, Vec::new()));
        self.close_outputs(keys.map(|(key, _)| key.clone()).collect()).await
    }

    /// The files, once all are stored.
    pub async fn finish(&mut self) -> Result<Vec<WrittenFile>> {
        self.close_outputs(self.outputs.keys().cloned().collect()).await?;
        self.wait_for_uploads().await?;
        Ok(std::mem::take(&mut self.written))
    }

    /// Removes every file, and says whether that worked.
    pub async fn discard(&mut self) -> bool {
        for file in std::mem::take(&mut self.outputs).into_values().filter_map(|output| output.file) {
            file.sink.abort().await;
        }
        // An upload that outran its delete would stay for good.
        while self.uploads.next().await.is_some() {}
        let io = self.io.shielded();
        let deletes = stream::iter(&self.paths).map(|path| io.delete(path)).buffer_unordered(MAX_UPLOADS);
        deletes.fold(true, async |so_far, deleted| so_far && deleted.is_ok()).await
    }

    fn successor(&mut self, slice: &Rc<Slice>) -> &mut Output {
        let start = || Output::new(slice.partition.clone(), FileRole::Successor(slice.clone()));
        self.outputs.entry((Lane::Rewritten, Vec::new())).or_insert_with(start)
    }

    fn change_schema(&self) -> Schema {
        let mut schema = Schema::clone(&self.layout.schema);
        schema.fields.push(Field::new(CHANGE_TYPE, Type::String, true));
        schema
    }

    fn sorts(&self, output: &Output) -> bool {
        !self.layout.sort.is_empty() && self.arrangement.is_none() && !matches!(output.role, FileRole::Changes)
    }

    fn weight(&self, output: &Output) -> usize {
        output.weight(self.sorts(output))
    }

    fn release(&mut self, output: &Output) -> Result<()> {
        self.waiting.resize(self.waiting.bytes().saturating_sub(self.weight(output)))
    }

    async fn push(&mut self, key: &Key, batch: RecordBatch) -> Result<()> {
        self.io.metrics().rows += if key.0 == Lane::Changes { 0 } else { batch.num_rows() as u64 };
        let before = self.outputs.get(key).map_or(0, |output| self.weight(output));
        self.outputs.get_mut(key).map_or(Ok(()), |output| output.push(batch))?;
        let after = self.outputs.get(key).map_or(0, |output| self.weight(output));
        let total = (self.waiting.bytes() + after).saturating_sub(before);
        if total <= super::buffer_limit(&self.io) && self.charge(total) {
            return Ok(());
        }
        self.make_room().await
    }

    /// Rows can be written instead of waiting, so they leave some of the budget to what has no such choice.
    fn charge(&mut self, bytes: usize) -> bool {
        let spare = if bytes > self.waiting.bytes() { self.io.share(Share::WriterSpare) } else { 0 };
        self.waiting.resize(bytes + spare).and_then(|()| self.waiting.resize(bytes)).is_ok()
    }

    /// Writes out the fullest outputs, until half of what waits is gone and the rest fits the budget.
    async fn make_room(&mut self) -> Result<()> {
        let mut by_weight: BinaryHeap<(usize, Key)> =
            self.outputs.iter().map(|(key, output)| (self.weight(output), key.clone())).collect();
        let mut total: usize = by_weight.iter().map(|(weight, _)| weight).sum();
        let goal = total / 2;
        while (total > goal || !self.charge(total))
            && let Some((weight, key)) = by_weight.pop()
        {
            total -= weight;
            self.flush(key, false, total).await?;
            self.limit_open_files().await?;
        }
        Ok(())
    }

    /// Ends the largest files while the open ones are too many or hold too much.
    async fn limit_open_files(&mut self) -> Result<()> {
        loop {
            let closable = self.outputs.iter().filter(|(_, output)| !matches!(output.role, FileRole::Successor(_)));
            let open: Vec<_> = closable.filter_map(|(key, output)| Some((&output.file.as_ref()?.sink, key))).collect();
            let held: usize = open.iter().map(|(sink, _)| sink.memory_size()).sum();
            let fits = open.len() == 1 || (open.len() <= MAX_OPEN_FILES && held <= self.io.share(Share::OpenFiles));
            let largest = open.into_iter().max_by_key(|(sink, _)| sink.size()).map(|(_, key)| key.clone());
            let Some(output) = largest.filter(|_| !fits).and_then(|key| self.outputs.get_mut(&key)) else {
                return Ok(());
            };
            let mut ended = Output::new(output.partition.clone(), output.role.clone());
            ended.file = output.file.take();
            self.end_file(&mut ended).await?;
        }
    }

    async fn close_outputs(&mut self, keys: Vec<Key>) -> Result<()> {
        for key in keys {
            let weight = self.outputs.get(&key).map_or(0, |output| self.weight(output));
            self.flush(key, true, self.waiting.bytes().saturating_sub(weight)).await?;
        }
        Ok(())
    }

    /// `others` is the weight of the other outputs.
    async fn flush(&mut self, key: Key, close: bool, others: usize) -> Result<()> {
        let Some(mut output) = self.outputs.remove(&key) else { return Ok(()) };
        let mut flushed = self.write_waiting(&mut output, close, others).await;
        if close && flushed.is_ok() {
            flushed = self.end_file(&mut output).await;
        }
        // Put back even after an error, so that its upload is aborted.
        if output.file.is_some() {
            self.outputs.insert(key, output);
        }
        flushed
    }

    async fn write_waiting(&mut self, output: &mut Output, close: bool, others: usize) -> Result<()> {
        if self.sorts(output) {
            output.sort(&self.layout)?;
        }
        let is_successor = matches!(output.role, FileRole::Successor(_));
        if is_successor && output.file.is_none() {
            output.file = Some(self.open_file(output)?);
        }
        let target = if is_successor { u64::MAX } else { self.target_file_size };
        while output.waiting_rows > 0 {
            let size = output.file.as_ref().map_or(0, |file| file.sink.size());
            let (waiting, room) = (output.waiting_bytes, target.saturating_sub(size) as f64 / self.shrinkage);
            let batches = output.take((room as usize).max(1));
            let (taken, left) = (waiting - output.waiting_bytes, others + self.weight(output));
            let file = match output.file.take() {
                Some(file) => file,
                None => self.open_file(output)?,
            };
            let file = output.file.insert(file);
            if !close {
                file.stamp.before_write(&self.io).await?;
            }
            let stamped = batches.into_iter().map(|batch| file.stamp.stamp(batch)).collect::<Result<_>>()?;
            file.sink.write_row_group(stamped).await?;
            self.shrinkage = ((file.sink.size() - size) as f64 / taken.max(1) as f64).clamp(0.001, 1.0);
            // Only now are the rows gone. Other calls run while they are encoded, and would take their room.
            self.waiting.resize(left.min(self.waiting.bytes()))?;
            if !is_successor && file.sink.is_in_the_way().await? {
                self.end_file(output).await?;
                self.wait_for_uploads().await?;
                continue;
            }
            file.sink.charge().await?;
            if file.sink.size() >= target - target / 8 {
                self.end_file(output).await?;
            }
        }
        Ok(())
    }

    fn open_file(&mut self, output: &Output) -> Result<OpenFile> {
        let layout = &self.layout;
        let options = ParquetOptions {
            codec: layout.codec,
            field_ids: layout.field_ids,
            fixed_decimals: layout.fixed_decimals,
            bloom_columns: layout.bloom_columns.clone(),
            omitted: layout.omitted.clone(),
        };
        let changes = matches!(output.role, FileRole::Changes).then(|| self.change_schema());
        let stamp = self.naming.new_file(&output.partition, &output.role)?;
        let sink = ParquetSink::new(&self.io, stamp.path(), changes.as_ref().unwrap_or(&layout.schema), &options)?;
        self.paths.push(stamp.path().to_owned());
        let sorted = self.sorts(output) || self.arrangement.as_ref().is_some_and(|order| order.is_layout_order);
        Ok(OpenFile { stamp, sink, sorted })
    }

    /// Starts to store the output's file, and waits only if too many are on their way.
    async fn end_file(&mut self, output: &mut Output) -> Result<()> {
        let Some(file) = &mut output.file else { return Ok(()) };
        let mut footer = file.stamp.footer()?;
        let Some(OpenFile { mut stamp, sink, sorted }) = output.file.take() else { return Ok(()) };
        footer.extend(self.arrangement.as_ref().and_then(|order| order.mark.clone()));
        let (partition, role) = (output.partition.clone(), output.role.clone());
        let (rows_inserted, rows_updated) = (output.rows_inserted, output.rows_updated);
        let held = sink.memory_size() + footer.iter().map(|(_, value)| value.len()).sum::<usize>();
        let describe = move |file| WrittenFile { partition, role, sorted, rows_inserted, rows_updated, ..file };
        let io = self.io.clone();
        let store = async move {
            if let Err(error) = stamp.before_write(&io).await {
                sink.abort().await;
                return Err(error);
            }
            sink.finish(footer).await
        };
        let place = self.written.len();
        self.written.push(WrittenFile::default());
        self.uploads.push(store.map(move |stored| (place, held, stored.map(describe))).boxed_local());
        self.uploading_bytes += held;
        loop {
            let is_full = self.uploads.len() >= MAX_UPLOADS || self.uploading_bytes > self.io.share(Share::Uploads);
            match if is_full { Poll::Ready(self.uploads.next().await) } else { poll!(self.uploads.next()) } {
                Poll::Ready(Some(upload)) => self.record(upload)?,
                _ => return Ok(()),
            }
        }
    }

    async fn wait_for_uploads(&mut self) -> Result<()> {
        while let Some(upload) = self.uploads.next().await {
            self.record(upload)?;
        }
        Ok(())
    }

    fn record(&mut self, (place, held, stored): Uploaded) -> Result<()> {
        self.uploading_bytes -= held;
        self.written[place] = stored?;
        self.written_memory.grow(self.written[place].memory_size())?;
        self.io.report_progress();
        Ok(())
    }
}
