//! A shortcut for the commonest columns: top-level numbers and strings, plain or in a dictionary.
//! The `parquet` crate decodes all others. It copies each string by itself, which in wasm is a call
//! into the runtime; here a short one is a few loads and stores.
//!
//! The crate is built for size, so a loop over values may call only what is small enough to be inlined.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, StringArray, make_array};
use arrow_buffer::bit_chunk_iterator::UnalignedBitChunk;
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, MutableBuffer, NullBuffer, OffsetBuffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use parquet::basic::{Encoding, Type as Physical};
use parquet::column::page::{Page, PageReader};

use super::FileScan;
use super::column::Pages;
use super::hybrid::Hybrid;
use super::page::{Sections, damaged, split};
use crate::bail;
use crate::error::Result;
use crate::io::Share;

/// Values that are decoded in one go, so that their indexes stay in the processor's cache.
const STEP: usize = 2048;

/// A string up to this long is copied as one block, with whatever follows it.
const BLOCK: usize = 32;

const DECIMAL: usize = 16;

#[derive(Clone, Copy)]
enum Form {
    /// Four or eight bytes, which Arrow holds as they are stored.
    Fixed(usize),
    Decimal {
        width: usize,
        big_endian: bool,
    },
    Bytes,
}

/// Where a string starts and ends.
type Span = [u32; 2];

enum Values {
    Plain(Bytes),
    Indexes(Hybrid),
}

pub struct FlatColumn {
    pages: Pages,
    ty: DataType,
    form: Form,
    optional: bool,
    /// What one batch's strings may add up to.
    most_bytes: usize,
    /// Numbers as Arrow holds them, or strings with their `entries`.
    dictionary: Bytes,
    entries: Vec<Span>,
    /// The next row, and how many the present page still has.
    row: u64,
    left: usize,
    levels: Hybrid,
    values: Values,
}

/// A batch in the making. Nulls take no room until it is finished.
struct Output {
    valid: BooleanBufferBuilder,
    bytes: MutableBuffer,
    /// For strings: zero, and then where each one ends.
    ends: Vec<i32>,
}

impl FlatColumn {
    pub fn new(scan: &FileScan, group: usize, leaf: usize, pages: Pages) -> Option<FlatColumn> {
        let (chunk, ty) = (scan.file.footer.chunk(group, leaf), scan.file.footer.leaf_types[leaf].clone());
        let column = chunk.column_descr();
        let form = match (&ty, column.physical_type()) {
            (DataType::Utf8 | DataType::Binary, Physical::BYTE_ARRAY) => Form::Bytes,
            (DataType::Decimal128(..), Physical::INT32) => Form::Decimal { width: 4, big_endian: false },
            (DataType::Decimal128(..), Physical::INT64) => Form::Decimal { width: 8, big_endian: false },
            (DataType::Decimal128(..), Physical::FIXED_LEN_BYTE_ARRAY) if (1..=16).contains(&column.type_length()) => {
                Form::Decimal { width: column.type_length() as usize, big_endian: true }
            }
            (_, Physical::INT32 | Physical::FLOAT) if ty.primitive_width() == Some(4) => Form::Fixed(4),
            (_, Physical::INT64 | Physical::DOUBLE) if ty.primitive_width() == Some(8) => Form::Fixed(8),
            _ => return None,
        };
        // The encodings from 2 to 4 are those of the old dictionary and of levels.
        let is_simple = |encoding: Encoding| encoding as u8 <= 4 || encoding == Encoding::RLE_DICTIONARY;
        let is_flat = column.path().parts().len() == 1 && column.max_rep_level() == 0;
        (is_flat && chunk.encodings().all(is_simple) && chunk.encodings().next().is_some()).then(|| FlatColumn {
            pages,
            ty,
            form,
            optional: column.max_def_level() > 0,
            most_bytes: scan.io.share(Share::Everything).min(i32::MAX as usize),
            dictionary: Bytes::new(),
            entries: Vec::new(),
            row: 0,
            left: 0,
            levels: Hybrid::default(),
            values: Values::Plain(Bytes::new()),
        })
    }

    /// `positions` hold this many `rows`, and lie after all that has been read.
    pub fn read(&mut self, positions: &[Range<u64>], rows: usize) -> Result<ArrayRef> {
        let mut output = self.output(rows);
        for range in positions {
            while self.row < range.start {
                self.skip((range.start - self.row) as usize, rows)?;
            }
            while self.row < range.end {
                self.decode((range.end - self.row) as usize, &mut output)?;
            }
        }
        self.finish(output)
    }

    fn width(&self) -> usize {
        match self.form {
            Form::Fixed(width) => width,
            Form::Decimal { .. } => DECIMAL,
            Form::Bytes => 0,
        }
    }

    fn output(&self, rows: usize) -> Output {
        let mut ends = Vec::with_capacity(if self.width() == 0 { rows + 1 } else { 1 });
        ends.push(0);
        Output { valid: BooleanBufferBuilder::new(rows), bytes: MutableBuffer::new(rows * self.width()), ends }
    }

    /// Passes over a page without decompressing it where it can.
    fn skip(&mut self, rows: usize, batch_rows: usize) -> Result<()> {
        let next = if self.left == 0 { self.pages.peek_next_page()? } else { None };
        match next.map(|page| page.num_rows.or(page.num_levels)) {
            Some(Some(in_page)) if in_page <= rows => {
                self.row += in_page as u64;
                Ok(self.pages.skip_next_page()?)
            }
            _ => self.decode(rows.min(batch_rows.max(64)), &mut self.output(0)),
        }
    }

    /// Opens a page, or else decodes some of `rows`.
    fn decode(&mut self, rows: usize, output: &mut Output) -> Result<()> {
        if self.left == 0 {
            let page = self.pages.take_unvetted()?.ok_or_else(damaged)?;
            return self.open(page);
        }
        let (rows, start) = (rows.min(self.left).min(STEP), output.valid.len());
        if self.optional {
            self.levels.read_bits(rows, &mut output.valid).ok_or_else(damaged)?;
        } else {
            output.valid.append_n(rows, true);
        }
        let present = UnalignedBitChunk::new(output.valid.as_slice(), start, rows).count_ones();
        (self.row, self.left) = (self.row + rows as u64, self.left - rows);
        let mut indexes = [0; STEP];
        let indexes = &mut indexes[..present];
        if let Values::Indexes(encoded) = &mut self.values {
            encoded.read(indexes).ok_or_else(damaged)?;
        }
        match (self.form, &mut self.values) {
            (Form::Bytes, Values::Plain(page)) => {
                let spans = spans_of(page, present).ok_or_else(damaged)?;
                output.copy_strings(page, &spans, self.most_bytes)?;
                page.advance(spans.last().map_or(0, |[_, end]| *end as usize));
            }
            (Form::Bytes, Values::Indexes(_)) => {
                let mut spans = [[0; 2]; STEP];
                look_up(&self.entries, indexes, &mut spans).ok_or_else(damaged)?;
                output.copy_strings(&self.dictionary, &spans[..present], self.most_bytes)?;
            }
            (form, Values::Plain(page)) => copy_numbers(form, page, present, &mut output.bytes).ok_or_else(damaged)?,
            (_, Values::Indexes(_)) => {
                let (start, width, from) = (output.bytes.len(), self.width(), &self.dictionary[..]);
                output.bytes.extend_zeros(present * width);
                let to = &mut output.bytes[start..];
                match width {
                    4 => look_up(from.as_chunks::<4>().0, indexes, to.as_chunks_mut().0),
                    8 => look_up(from.as_chunks::<8>().0, indexes, to.as_chunks_mut().0),
                    _ => look_up(from.as_chunks::<DECIMAL>().0, indexes, to.as_chunks_mut().0),
                }
                .ok_or_else(damaged)?;
            }
        }
        Ok(())
    }

    fn open(&mut self, page: Page) -> Result<()> {
        let count = page.num_values() as usize;
        if page.is_dictionary_page() {
            return self.load_dictionary(page.buffer().clone(), count).ok_or_else(damaged);
        }
        let Sections { definition, values: mut bytes, .. } = Sections::of(&page, 0, self.optional.into())?;
        self.levels = Hybrid::new(definition, 1).ok_or_else(damaged)?;
        self.values = match page.encoding() {
            Encoding::PLAIN => Values::Plain(bytes),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = bytes.try_get_u8().unwrap_or(0);
                Values::Indexes(Hybrid::new(bytes, width).ok_or_else(damaged)?)
            }
            _ => return Err(damaged()),
        };
        self.left = count;
        Ok(())
    }

    fn load_dictionary(&mut self, mut bytes: Bytes, count: usize) -> Option<()> {
        self.dictionary = match self.form {
            Form::Bytes => {
                self.entries = spans_of(&bytes, count)?;
                [&bytes[..], &[0; BLOCK]].concat().into()
            }
            Form::Fixed(width) => split(&mut bytes, count.checked_mul(width)?)?,
            Form::Decimal { .. } => {
                let mut widened = MutableBuffer::new(0);
                copy_numbers(self.form, &mut bytes, count, &mut widened)?;
                Bytes::copy_from_slice(&widened)
            }
        };
        Some(())
    }

    fn finish(&self, Output { mut valid, mut bytes, mut ends }: Output) -> Result<ArrayRef> {
        let (rows, width) = (valid.len(), self.width());
        let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
        if let Some(nulls) = &nulls {
            bytes.extend_zeros(nulls.null_count() * width);
            match width {
                4 => spread(bytes.as_chunks_mut::<4>().0, nulls.inner()),
                8 => spread(bytes.as_chunks_mut::<8>().0, nulls.inner()),
                DECIMAL => spread(bytes.as_chunks_mut::<DECIMAL>().0, nulls.inner()),
                _ => {
                    ends.extend_from_slice(&vec![0; nulls.null_count()]);
                    spread(&mut ends[1..], nulls.inner());
                }
            }
        }
        Ok(match self.ty {
            DataType::Utf8 => Arc::new(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?),
            DataType::Binary => Arc::new(BinaryArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), nulls)?),
            _ => {
                make_array(ArrayData::builder(self.ty.clone()).len(rows).add_buffer(bytes.into()).nulls(nulls).build()?)
            }
        })
    }
}

impl Output {
    fn copy_strings(&mut self, source: &[u8], spans: &[Span], most_bytes: usize) -> Result<()> {
        let mut at = self.bytes.len();
        let end = spans.iter().fold(at as u64, |end, span| end + u64::from(span[1] - span[0]));
        if end > most_bytes as u64 {
            bail!(
                Limit,
                "a batch of strings is larger than the memory budget. Raise it with configure({{ memoryBudget }})"
            );
        }
        // Room for as many again as the batch has rows to come, so that the buffer grows once.
        let expected = end * self.valid.capacity() as u64 / self.valid.len() as u64;
        if end as usize + BLOCK > self.bytes.capacity() {
            self.bytes
                .reserve((expected + expected / 8).clamp(end, most_bytes as u64 / 16 + end) as usize - at + BLOCK);
        }
        self.bytes.resize(end as usize + BLOCK, 0);
        let (target, mut ends) = (self.bytes.as_slice_mut(), [0; STEP]);
        for (span, end) in spans.iter().zip(&mut ends) {
            let (Some(from), Some(to)) = (source.get(span[0] as usize..), target.get_mut(at..)) else { break };
            let length = (span[1] - span[0]) as usize;
            match (from.first_chunk::<BLOCK>(), to.first_chunk_mut()) {
                (Some(from), Some(to)) if length <= BLOCK => copy_block(from, to),
                _ => to[..length].copy_from_slice(&from[..length]),
            }
            at += length;
            *end = at as i32;
        }
        self.ends.extend_from_slice(&ends[..spans.len()]);
        self.bytes.truncate(at);
        Ok(())
    }
}

/// As two numbers, because an array of this size would be copied by a call.
#[inline(always)]
fn copy_block(from: &[u8; BLOCK], to: &mut [u8; BLOCK]) {
    if let (([a, b], _), ([c, d], _)) = (from.as_chunks::<16>(), to.as_chunks_mut::<16>()) {
        (*c, *d) = (u128::from_ne_bytes(*a).to_ne_bytes(), u128::from_ne_bytes(*b).to_ne_bytes());
    }
}

/// The first `count` strings, each of which follows its length.
fn spans_of(bytes: &[u8], count: usize) -> Option<Vec<Span>> {
    let (mut spans, mut end) = (vec![[0; 2]; Some(count).filter(|count| *count <= bytes.len() / 4)?], 0u32);
    for span in &mut spans {
        let length = u32::from_le_bytes(*bytes.get(end as usize..)?.first_chunk()?);
        *span = [end + 4, (end + 4).checked_add(length)?];
        end = span[1];
    }
    (end as usize <= bytes.len()).then_some(spans)
}

fn copy_numbers(form: Form, page: &mut Bytes, count: usize, output: &mut MutableBuffer) -> Option<()> {
    match form {
        Form::Decimal { width, big_endian } => {
            let (stored, start) = (split(page, count.checked_mul(width)?)?, output.len());
            output.extend_zeros(count.checked_mul(DECIMAL)?);
            for (from, to) in stored.chunks_exact(width).zip(output[start..].as_chunks_mut::<DECIMAL>().0) {
                let is_negative = from[if big_endian { 0 } else { width - 1 }] >= 0x80;
                *to = (-i128::from(is_negative)).to_le_bytes();
                for place in 0..width {
                    to[place] = from[if big_endian { width - 1 - place } else { place }];
                }
            }
        }
        Form::Fixed(width) => output.extend_from_slice(&split(page, count * width)?),
        Form::Bytes => return None,
    }
    Some(())
}

fn look_up<T: Copy>(dictionary: &[T], indexes: &[u32], values: &mut [T]) -> Option<()> {
    for (index, value) in indexes.iter().zip(values) {
        *value = *dictionary.get(*index as usize)?;
    }
    Some(())
}

/// Moves the values at the front to the rows that are valid. A null takes the value before it, or the default.
fn spread<T: Copy + Default>(values: &mut [T], valid: &BooleanBuffer) {
    let (bits, mut rank) = (valid.values(), valid.count_set_bits());
    for row in (0..values.len()).rev() {
        values[row] = if rank > 0 { values[rank - 1] } else { T::default() };
        rank -= usize::from(bits[row / 8] >> (row % 8) & 1);
    }
}
