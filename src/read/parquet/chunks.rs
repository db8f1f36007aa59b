//! A file's column chunks as they are stored, for a rewrite that copies them without decoding.

use std::ops::Range;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures::stream::LocalBoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::basic::{CompressionCodec, Encoding, Type as Physical};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};
use parquet::file::page_index::offset_index::OffsetIndexMetaData;

use super::footer::chunk_range;
use super::{Held, ParquetFile, bloom, statistics};
use crate::error::Result;
use crate::io::{Io, Reservation, Share};
use crate::model::{DataFile, Field, Matching, Schema, Type, arrow};
use crate::read::conform::{find_stored, is_converted};

const ARROW_SCHEMA: &str = "ARROW:schema";
const INDEXES: &str = "a Parquet file's indexes";

/// One is stored while the next is fetched.
const WINDOWS_AT_ONCE: usize = 2;

/// An open Parquet file. Leaves and row groups are given by their positions in it.
pub struct StoredChunks {
    io: Io,
    file: Rc<ParquetFile>,
    /// All of the page index once it has been fetched, if it is small.
    indexes: Held,
    memory: Reservation,
}

/// The descriptions of some chunks of a row group, each `None` if its page index is damaged.
pub struct Described {
    pub chunks: Vec<Option<ColumnCloseResult>>,
    _memory: Reservation,
}

impl StoredChunks {
    /// Fetches the footer, or takes it from the cache.
    pub async fn open(io: &Io, file: &DataFile) -> Result<StoredChunks> {
        let file = ParquetFile::open(io, file).await?;
        Ok(StoredChunks { io: io.clone(), file, indexes: Held::default(), memory: io.reservation(INDEXES) })
    }

    /// The positions of each row group's rows.
    pub fn row_groups(&self) -> Vec<Range<u64>> {
        self.file.footer.group_starts.windows(2).map(|span| span[0]..span[1]).collect()
    }

    /// The chunks of a row group.
    pub fn chunks(&self, group: usize) -> &[ColumnChunkMetaData] {
        self.file.footer.metadata.row_group(group).columns()
    }

    /// Whether every chunk has an offset index.
    pub fn has_page_index(&self) -> bool {
        self.all_chunks().all(|chunk| self.index_ranges(chunk)[0].is_some())
    }

    fn all_chunks(&self) -> impl Iterator<Item = &ColumnChunkMetaData> {
        let groups = self.file.footer.metadata.row_groups().iter();
        groups.filter(|group| group.num_rows() > 0).flat_map(|group| group.columns())
    }

    /// For each column of `schema` and each of its leaves, the file's leaf if that holds the very values which reading
    /// gives, in the same type and with the same levels.
    pub fn verbatim_leaves(&self, schema: &Schema) -> Vec<Vec<Option<usize>>> {
        let footer = &self.file.footer;
        let stored = &footer.schema.fields;
        let starts = first_leaves(stored, 0);
        let is_counted_rightly = starts.last() == Some(&footer.leaf_types.len());
        let shared = self.shared_dictionaries();

        let of_column = |field: &Field| {
            let found = find_stored(field, stored, schema.matching);
            let found = found.filter(|at| is_counted_rightly && shared.get(*at) == Some(&false));
            let mut leaves = Vec::new();
            self.match_leaves(field, found.map(|at| (&stored[at], starts[at])), schema.matching, &mut leaves);
            leaves
        };
        schema.fields.iter().map(of_column).collect()
    }

    /// `stored` is the file's field for `wanted`, with its first leaf.
    fn match_leaves(
        &self,
        wanted: &Field,
        stored: Option<(&Field, usize)>,
        matching: Matching,
        leaves: &mut Vec<Option<usize>>,
    ) {
        let stored = stored.filter(|(stored, _)| stored.nullable == wanted.nullable);
        if !wanted.ty.is_nested() {
            let footer = &self.file.footer;
            let is_verbatim = |(stored, leaf): &(&Field, usize)| {
                !stored.ty.is_nested()
                    && footer.leaf_types[*leaf] == arrow::data_type(&wanted.ty)
                    && !is_converted(stored, wanted, matching)
                    && footer.calendar.for_column(&wanted.ty, footer.is_int96(*leaf)).is_none()
            };
            return leaves.push(stored.filter(is_verbatim).map(|(_, leaf)| leaf));
        }

        // A shredded variant has more members than these two, and its `value` is not all of the value.
        let is_alike = |(stored, _): &(&Field, usize)| match (&wanted.ty, &stored.ty) {
            (Type::Variant, Type::Struct(members)) => members.len() == 2,
            _ => std::mem::discriminant(&wanted.ty) == std::mem::discriminant(&stored.ty),
        };
        let (children, first_leaf) =
            stored.filter(is_alike).map_or((&[][..], 0), |(field, leaf)| (field.ty.children(), leaf));
        let starts = first_leaves(children, first_leaf);
        let (variant, matching) = if wanted.ty == Type::Variant {
            (arrow::variant_fields(), Matching::ByName)
        } else {
            (Vec::new(), matching)
        };
        for (position, child) in wanted.ty.children().iter().chain(&variant).enumerate() {
            let found = match wanted.ty {
                Type::List(_) | Type::Map(_) => Some(position).filter(|at| *at < children.len()),
                _ => find_stored(child, children, matching),
            };
            self.match_leaves(child, found.map(|at| (&children[at], starts[at])), matching, leaves);
        }
    }

    /// For each top-level column, whether it was written from Arrow dictionaries. Arrow's C++ writer stores the whole
    /// dictionary in each row group, so a copy of one would keep a value that is deleted from another.
    fn shared_dictionaries(&self) -> Vec<bool> {
        fn has_dictionary(field: arrow_ipc::Field<'_>) -> bool {
            field.dictionary().is_some() || field.children().into_iter().flatten().any(has_dictionary)
        }
        let columns = self.file.footer.schema.fields.len();
        let Some(encoded) = self.file.key_value(ARROW_SCHEMA) else { return vec![false; columns] };

        // An encapsulated message starts with a marker, which old writers left out, and a length.
        let bytes = BASE64_STANDARD.decode(encoded).unwrap_or_default();
        let header = bytes.strip_prefix(&[0xff; 4]).unwrap_or(&bytes).get(4..).unwrap_or_default();
        let fields = arrow_ipc::root_as_message(header).ok().and_then(|message| message.header_as_schema()?.fields());
        match fields.filter(|fields| fields.len() == columns) {
            Some(fields) => fields.iter().map(has_dictionary).collect(),
            None => vec![true; columns],
        }
    }

    /// Whether the chunk would mean the same in a file of ours, whose footer vouches for the order of all bounds.
    pub fn is_portable(&self, group: usize, leaf: usize) -> bool {
        let chunk = self.file.footer.chunk(group, leaf);
        let has_old_bounds = chunk.statistics().is_some_and(|statistics| {
            statistics.is_min_max_deprecated() && statistics.min_bytes_opt().or(statistics.max_bytes_opt()).is_some()
        });
        // Readers tell the two framings of the deprecated LZ4 codec apart by trial, or by the writer's name.
        !matches!(chunk.compression_codec(), CompressionCodec::LZ4 | CompressionCodec::LZO)
            && chunk.file_path().is_none()
            && chunk.encodings().next().is_some()
            && chunk_range(chunk).contains(&(chunk.data_page_offset() as u64))
            && !has_old_bounds
            && !self.may_hold_other_values(chunk)
            && statistics::vouches_for_order(&self.file.footer, leaf, false)
    }

    /// Whether the chunk's dictionary may have the values of other row groups, in a file without an Arrow schema to say
    /// so. Only these writers are known to build each dictionary from the chunk's own values.
    fn may_hold_other_values(&self, chunk: &ColumnChunkMetaData) -> bool {
        const INTERNING_WRITERS: [&str; 3] = ["parquet-mr", "parquet-rs", "delta-rs"];
        let metadata = &self.file.footer.metadata;
        let writer = metadata.file_metadata().created_by().unwrap_or_default();
        let is_dictionary = |encoding| matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY);
        matches!(chunk.column_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY)
            && chunk.encodings().any(is_dictionary)
            && metadata.num_row_groups() > 1
            && !INTERNING_WRITERS.iter().any(|name| writer.starts_with(name))
            && self.file.key_value(ARROW_SCHEMA).is_none()
    }

    /// Where the chunk's offset index and its column index lie.
    fn index_ranges(&self, chunk: &ColumnChunkMetaData) -> [Option<Range<u64>>; 2] {
        let range = |offset: Option<i64>, length: Option<i32>| {
            let start = u64::try_from(offset?).ok()?;
            let end = start.checked_add(u64::try_from(length?).ok()?)?;
            (start < end && end <= self.file.footer.start).then_some(start..end)
        };
        [
            range(chunk.offset_index_offset(), chunk.offset_index_length()),
            range(chunk.column_index_offset(), chunk.column_index_length()),
        ]
    }

    /// Fetches the whole page index if it is small, which saves a round trip for each row group.
    pub async fn prefetch_page_index(&mut self) -> Result<()> {
        let ranges = self.all_chunks().flat_map(|chunk| self.index_ranges(chunk)).flatten();
        let Some(span) = ranges.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else { return Ok(()) };
        let bytes = span.end - span.start;
        if bytes <= self.io.share(Share::IndexWave) as u64 && self.memory.try_resize(bytes as usize) {
            let fetched = self.file.fetch(&self.io, std::slice::from_ref(&span)).await?;
            self.indexes = Held(fetched.into_iter().map(|bytes| (span.start, bytes)).collect());
        }
        Ok(())
    }

    /// What a footer needs to know of these leaves' chunks. Bloom filters that would crowd the budget are left out.
    pub async fn describe(&self, group: usize, leaves: &[usize], with_page_index: bool) -> Result<Described> {
        let footer = &self.file.footer;
        let mut bloom_room = self.io.share(Share::IndexWave) as u64;
        let mut places = Vec::new();
        for &leaf in leaves {
            let [offsets, bounds] =
                if with_page_index { self.index_ranges(footer.chunk(group, leaf)) } else { [None, None] };
            let bloom = bloom::range(footer, group, leaf).filter(|range| range.end - range.start <= bloom_room);
            bloom_room -= bloom.as_ref().map_or(0, |range| range.end - range.start);
            places.push([offsets, bounds, bloom]);
        }

        let is_missing = |range: &&Range<u64>| self.indexes.get(range).is_none();
        let missing: Vec<Range<u64>> = places.iter().flatten().flatten().filter(is_missing).cloned().collect();
        let bytes =
            missing.iter().fold(0, |bytes: usize, range| bytes.saturating_add((range.end - range.start) as usize));
        let memory = self.io.reserve(bytes.saturating_mul(2), INDEXES).await?;
        let mut fetched = self.file.fetch(&self.io, &missing).await?.into_iter();

        let mut chunks = Vec::new();
        for (&leaf, ranges) in leaves.iter().zip(places) {
            let [offsets, bounds, bloom] = ranges.map(|range| self.indexes.get(&range?).or_else(|| fetched.next()));
            let chunk = footer.chunk(group, leaf);
            let range = chunk_range(chunk);
            let rows = footer.group_rows(group);

            let offset_index = offsets.and_then(|bytes| decode_offset_index(&bytes).ok());
            let offset_index = offset_index.filter(|index| lies_within(index, &range, rows));
            let pages = offset_index.as_ref().map(|index| index.page_locations.len() as u64);
            let column_index = bounds.and_then(|bytes| decode_column_index(&bytes, chunk.column_type()).ok());

            let dictionary_offset = Some(range.start as i64).filter(|start| *start < chunk.data_page_offset());
            let described = ColumnCloseResult {
                bytes_written: range.end - range.start,
                rows_written: rows,
                metadata: chunk.clone().into_builder().set_dictionary_page_offset(dictionary_offset).build()?,
                bloom_filter: bloom.and_then(|bytes| bloom::decode(&bytes)),
                column_index: column_index.filter(|index| Some(index.num_pages()) == pages),
                offset_index,
            };
            chunks.push((pages.is_some() == with_page_index).then_some(described));
            self.io.pace(1024).await?;
        }
        Ok(Described { chunks, _memory: memory })
    }

    /// The bytes of these leaves' chunks, one chunk after the other. No piece has bytes of two.
    pub async fn bytes(&self, group: usize, leaves: &[usize]) -> Result<LocalBoxStream<'_, Result<Bytes>>> {
        let size = self.io.fair_share(Share::CopyWindow).max(1) as u64;
        let mut windows: Vec<Vec<Range<u64>>> = Vec::new();
        let mut total = 0u64;
        for &leaf in leaves {
            let mut rest = chunk_range(self.file.footer.chunk(group, leaf));
            total = total.saturating_add(rest.end - rest.start);
            while !rest.is_empty() {
                // A window spans the gaps between its pieces too, since near pieces share a request.
                let follows = |window: &&mut Vec<Range<u64>>| {
                    rest.start < window[0].start + size && window.last().is_some_and(|last| last.end <= rest.start)
                };
                let Some(window) = windows.last_mut().filter(follows) else {
                    windows.push(vec![rest.start..rest.end.min(rest.start + size); 1]);
                    rest.start = rest.end.min(rest.start + size);
                    continue;
                };
                let end = rest.end.min(window[0].start + size);
                window.push(rest.start..end);
                rest.start = end;
            }
        }

        let bytes = total.min(WINDOWS_AT_ONCE as u64 * size) as usize;
        let memory = self.io.reserve(bytes, "column chunks being copied").await?;
        let fetch = move |ranges: Vec<Range<u64>>| {
            let _held = &memory;
            async move { self.file.fetch(&self.io, &ranges).await }
        };
        let fetched = stream::iter(windows).map(fetch).buffered(WINDOWS_AT_ONCE);
        Ok(fetched.map_ok(|pieces| stream::iter(pieces).map(Ok)).try_flatten().boxed_local())
    }
}

/// Each field's first leaf, and then the one after them all.
fn first_leaves(fields: &[Field], first: usize) -> Vec<usize> {
    fn count(ty: &Type) -> usize {
        ty.children().iter().map(|child| count(&child.ty)).sum::<usize>().max(1)
    }
    let mut starts = vec![first];
    for field in fields {
        starts.push(starts[starts.len() - 1] + count(&field.ty));
    }
    starts
}

/// Whether the pages lie in order inside the chunk, and start at ascending rows of its group.
fn lies_within(index: &OffsetIndexMetaData, chunk: &Range<u64>, rows: u64) -> bool {
    let mut next_byte = chunk.start as i64;
    let mut next_row = 0;
    for page in &index.page_locations {
        if page.offset < next_byte || page.compressed_page_size <= 0 || page.first_row_index < next_row {
            return false;
        }
        next_byte = page.offset.saturating_add(page.compressed_page_size.into());
        next_row = page.first_row_index.saturating_add(1);
    }
    let starts_at_zero = index.page_locations.first().is_some_and(|page| page.first_row_index == 0);
    starts_at_zero && next_byte as u64 <= chunk.end && next_row as u64 <= rows
}
