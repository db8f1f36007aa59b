//! Decodes log blocks into a [`RecordBuffer`], a piece at a time.

use std::rc::Rc;

use arrow_array::RecordBatch;
use futures::stream::TryStreamExt;

use super::evolution::StoredNames;
use super::log::{Block, BlockType, HeaderKey};
use super::log_content::Contents;
use super::record_buffer::RecordBuffer;
use super::schema;
use crate::codec::avro::{self, Decoder};
use crate::error::{Context, Result};
use crate::io::{Io, Share};
use crate::model::arrow::{array_of, arrow_schema, batch_of};
use crate::model::{DataFile, Field, Schema, Value, find_by_name};
use crate::read::{ParquetFile, conform_field, is_converted};
use crate::{bail, err};

/// Avro records become Arrow in pieces of at most about this many bytes.
const PIECE_BYTES: usize = 256 << 10;

/// The event loop may have a turn after this many records.
const RECORDS_PER_STEP: u64 = 1024;

/// Adds the records of these blocks to the buffer, in order.
pub async fn apply(io: &Io, blocks: &[&Block], names: &StoredNames, buffer: &mut RecordBuffer) -> Result<()> {
    let streamed: Vec<&Block> = blocks.iter().copied().filter(|block| !is_large_parquet(io, block)).collect();
    let mut contents = Contents::new(io, &streamed);
    let mut last_layout: Option<BlockLayout> = None;
    for block in blocks {
        let applying = async {
            if !is_large_parquet(io, block) {
                contents.begin(block).await?;
            }
            match block.kind {
                BlockType::Delete => return apply_deletes(io, &mut contents, buffer).await,
                BlockType::Avro | BlockType::Parquet => {}
                BlockType::HFile => bail!(Unsupported, "HFile log blocks are not supported"),
                _ => bail!(Unsupported, "a log block is of a kind or a version that is not supported"),
            }

            let source = LayoutSource::of(block, names);
            let layout = match last_layout.take().filter(|layout| layout.source == source) {
                Some(layout) => layout,
                None => BlockLayout::new(block, source, buffer)?,
            };
            let layout = last_layout.insert(layout);
            match block.kind {
                BlockType::Parquet => apply_parquet(io, block, &mut contents, layout, buffer).await,
                _ => apply_avro(io, &mut contents, layout, buffer).await,
            }
        };
        applying.await.within(&block.file.path)?;
    }
    Ok(())
}

/// Whether a block is read as a Parquet file of its own is: only the wanted columns, a few pages at a time.
fn is_large_parquet(io: &Io, block: &Block) -> bool {
    let is_large = block.content.end - block.content.start > io.share(Share::AvroWindow) as u64;
    block.kind == BlockType::Parquet && is_large && block.file.held(&block.content).is_none()
}

/// All that a [`BlockLayout`] depends on. Blocks in a row mostly agree in it.
#[derive(PartialEq)]
struct LayoutSource<'a> {
    avro: Option<&'a str>,
    /// A partial block holds only the columns that its statement set.
    is_partial: bool,
    stored_names: &'a [(i32, String)],
}

impl<'a> LayoutSource<'a> {
    fn of(block: &'a Block, names: &'a StoredNames) -> LayoutSource<'a> {
        LayoutSource {
            avro: block.header(HeaderKey::Schema),
            is_partial: block.header(HeaderKey::IsPartial) == Some("true"),
            stored_names: names.at(block.header(HeaderKey::Instant).unwrap_or_default()),
        }
    }
}

/// How the fields of a data block become the buffer's columns.
struct BlockLayout<'a> {
    source: LayoutSource<'a>,
    avro: avro::Schema,
    /// The fields of `avro`.
    stored: Vec<Field>,
    /// That of the buffer, with the names that its fields had when the block was written.
    schema: Rc<Schema>,
    /// Which of `stored` each field of `schema` is.
    positions: Vec<Option<usize>>,
    /// Which fields of `schema` the block's records give a value.
    present: Rc<[bool]>,
    /// Which of `stored` holds each record's key, if one does.
    key_position: Option<usize>,
}

impl<'a> BlockLayout<'a> {
    fn new(block: &Block, source: LayoutSource<'a>, buffer: &RecordBuffer) -> Result<BlockLayout<'a>> {
        let avro = block.schema()?;
        let stored = schema::fields_of(&avro)?;
        let mut schema = buffer.schema().stored_as(source.stored_names);
        let key_field = buffer.rules().keys.verbatim_field();

        let mut positions = Vec::new();
        let mut present = Vec::new();
        let mut key_position = None;
        for field in &mut schema.fields {
            let position = find_by_name(&stored, field.stored_name())?;
            let is_present = position.is_some() || !source.is_partial;
            field.nullable |= !is_present;
            positions.push(position);
            present.push(is_present);
            if key_field == Some(field.id) {
                key_position = position;
            }
        }
        let schema = Rc::new(schema);
        Ok(BlockLayout { source, avro, stored, schema, positions, present: present.into(), key_position })
    }

    /// The key of an encoded record, where that can be had without decoding the record.
    fn peek_key<'r>(&self, encoded: &'r [u8]) -> Option<&'r str> {
        let (key, before) = self.avro.as_record()?.fields.get(..=self.key_position?)?.split_last()?;
        let mut decoder = Decoder::new(encoded);
        for field in before {
            decoder.skip(&field.schema).ok()?;
        }
        let is_text = matches!(decoder.branch(&key.schema).ok()?, avro::Schema::String(avro::Logical::None));
        if is_text { decoder.string().ok() } else { None }
    }

    /// `columns` has the values of the stored fields, and is left empty.
    fn to_batch(&self, columns: &mut [Vec<Value>], rows: usize) -> Result<RecordBatch> {
        let matching = self.schema.matching;
        let mut arrays = Vec::new();
        for (field, position) in self.schema.fields.iter().zip(&self.positions) {
            let mut values = position.map(|position| std::mem::take(&mut columns[position])).unwrap_or_default();
            let differs = |stored: &&Field| stored.ty != field.ty || is_converted(stored, field, matching);
            if let Some(stored) = position.map(|position| &self.stored[position]).filter(differs) {
                let conformed = values.into_iter().map(|value| conform_field(value, stored, field, matching));
                values = conformed.collect::<Result<_>>().within(&format!("\"{}\"", field.name))?;
            }
            values.resize(rows, field.initial_default.clone());
            arrays.push(array_of(&field.ty, &values)?);
        }
        batch_of(&arrow_schema(&self.schema), arrays, rows)
    }
}

async fn apply_deletes(io: &Io, contents: &mut Contents<'_>, buffer: &mut RecordBuffer) -> Result<()> {
    let mut deletes = contents.deletes().await?;
    let mut count = 0;
    while let Some((key, order)) = deletes.next().await? {
        buffer.delete(&key, order);
        count += 1;
        if count % RECORDS_PER_STEP == 0 {
            buffer.settle(io).await?;
        }
    }
    buffer.settle(io).await
}

async fn apply_parquet(
    io: &Io,
    block: &Block,
    contents: &mut Contents<'_>,
    layout: &BlockLayout<'_>,
    buffer: &mut RecordBuffer,
) -> Result<()> {
    let Block { file: log, content, .. } = block;
    let (file, file_io) = if is_large_parquet(io, block) {
        let file_io = io.embedded(&log.path, content.clone());
        let path = format!("{} at byte {}", log.path, content.start);
        let stored = DataFile { path, size: content.end - content.start, ..DataFile::default() };
        (ParquetFile::open(&file_io, &stored).await?, file_io)
    } else {
        (ParquetFile::from_bytes(&log.path, contents.rest().await?)?, io.clone())
    };

    let mut batches = file.batches(file_io, layout.schema.clone(), Rc::default());
    while let Some(batch) = batches.try_next().await? {
        buffer.upsert(batch, &layout.present)?;
        buffer.settle(io).await?;
    }
    Ok(())
}

async fn apply_avro(
    io: &Io,
    contents: &mut Contents<'_>,
    layout: &BlockLayout<'_>,
    buffer: &mut RecordBuffer,
) -> Result<()> {
    let record = layout.avro.as_record().ok_or_else(|| err!(Corrupt, "a log block's schema is not a record"))?;
    let mut is_wanted = vec![false; layout.stored.len()];
    for position in layout.positions.iter().flatten() {
        is_wanted[*position] = true;
    }
    let piece_bytes = PIECE_BYTES.min(io.share(Share::Batch));

    let mut columns = vec![Vec::new(); layout.stored.len()];
    let mut rows = 0;
    let mut bytes = 0;
    for left in (0..contents.record_count().await?).rev() {
        let encoded = contents.record().await?;
        let is_for_another_pass = buffer.is_split() && layout.peek_key(&encoded).is_some_and(|key| !buffer.covers(key));
        if !is_for_another_pass {
            let mut decoder = Decoder::new(&encoded);
            for ((field, values), is_wanted) in record.fields.iter().zip(&mut columns).zip(&is_wanted) {
                if *is_wanted { values.push(decoder.value(&field.schema)?) } else { decoder.skip(&field.schema)? }
            }
            rows += 1;
            bytes += encoded.len() + 4 * layout.schema.fields.len();
        }

        if rows > 0 && (bytes >= piece_bytes || left == 0) {
            buffer.upsert(layout.to_batch(&mut columns, rows)?, &layout.present)?;
            buffer.settle(io).await?;
            rows = 0;
            bytes = 0;
        } else if left % RECORDS_PER_STEP == 0 {
            io.pause().await?;
        }
    }
    Ok(())
}
