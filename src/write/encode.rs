//! Encodes one top-level column of a row group. Only one column's dictionaries and compressor exist
//! at a time, so memory does not grow with the width of a table.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_schema::Field as ArrowField;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::statistics::Statistics;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::blocks::Blocks;
use super::checksum::{EncodedChunk, PageStores};
use super::stored::{self, Leaf};
use super::{ColumnStats, ParquetOptions};
use crate::codec::compression::Codec;
use crate::err;
use crate::error::Result;
use crate::model::{Field, Value, arrow};

/// A point lookup reads one page of each column, and its dictionary.
const PAGES_PER_CHUNK: usize = 32;
const PAGE_BYTES: usize = 128 << 10;
const DICTIONARY_BYTES: usize = 256 << 10;
const DICTIONARY_SAMPLE: usize = 2048;
const BOUND_BYTES: usize = 1024;
const BLOOM_FALSE_POSITIVES: f64 = 0.01;

/// One top-level column of a file, with its statistics so far.
pub struct ColumnEncoder {
    /// Its part of the Parquet schema.
    pub node: TypePtr,
    name: String,
    arrow: ArrowField,
    leaves: Vec<(Leaf, ColumnStats)>,
}

impl ColumnEncoder {
    /// Refuses a type that Parquet cannot store.
    pub fn new(field: &Field, options: &ParquetOptions) -> Result<ColumnEncoder> {
        let (node, arrow) = stored::declare(field, options)?;
        let with_stats = |leaf: Leaf| {
            let id = leaf.field.as_ref().map_or(Field::NO_ID, |field| field.id);
            (leaf, ColumnStats { id, nulls: 0, nans: 0, range: None })
        };
        let leaves = stored::leaves(field).into_iter().map(with_stats).collect();
        Ok(ColumnEncoder { node, name: field.name.clone(), arrow, leaves })
    }

    /// Encodes the column's values in one row group, and gives a chunk for each leaf.
    pub fn encode(&mut self, arrays: Vec<ArrayRef>, options: &ParquetOptions) -> Result<Vec<EncodedChunk>> {
        let message = stored::message(vec![self.node.clone()])?;
        let properties = self.properties(&arrays, &message, options)?.build();
        // The `parquet` crate makes column writers only for a file, so this column gets one that is never written.
        let unused_file = SerializedFileWriter::new(Blocks::default(), message, Arc::new(properties))?;
        let schema = Arc::new(arrow_schema::Schema::new(vec![self.arrow.clone()]));
        let stores = Arc::new(PageStores::new(self.leaves.len()));
        let factory =
            ArrowRowGroupWriterFactory::try_new(&unused_file, schema)?.with_page_store_factory(stores.clone());
        let mut writers = factory.create_column_writers(0)?;

        for array in arrays {
            for (writer, levels) in writers.iter_mut().zip(compute_leaves(&self.arrow, &array)?) {
                writer.write(&levels).map_err(|error| err!(SchemaMismatch, "column \"{}\": {error}", self.name))?;
            }
        }

        let mut chunks = Vec::new();
        for (index, (writer, (leaf, stats))) in writers.into_iter().zip(&mut self.leaves).enumerate() {
            let mut summary = writer.close()?.close().clone();
            if let (Some(field), Some(statistics)) = (&leaf.field, summary.metadata.statistics()) {
                stats.add(statistics, &field.ty);
            }
            withdraw_bounds_beside_nan(&mut summary)?;
            chunks.push(stores.finish(index, summary)?);
        }
        Ok(chunks)
    }

    /// For each leaf outside lists and maps.
    pub fn into_stats(self) -> impl Iterator<Item = ColumnStats> {
        self.leaves.into_iter().filter_map(|(leaf, stats)| leaf.field.map(|_| stats))
    }

    fn properties(
        &self,
        arrays: &[ArrayRef],
        message: &TypePtr,
        options: &ParquetOptions,
    ) -> Result<WriterPropertiesBuilder> {
        let rows: usize = arrays.iter().map(|array| array.len()).sum();
        let mut builder = WriterProperties::builder()
            .set_compression(compression(options.codec))
            .set_data_page_row_count_limit((rows / PAGES_PER_CHUNK).clamp(1024, 16_384))
            .set_data_page_size_limit(PAGE_BYTES)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES)
            .set_dictionary_enabled(self.leaves.len() > 1 || repeats_values(arrays)?)
            .set_statistics_truncate_length(Some(BOUND_BYTES));
        for ((leaf, _), column) in self.leaves.iter().zip(SchemaDescriptor::new(message.clone()).columns()) {
            if options.bloom_columns.contains(&leaf.name) {
                builder = builder
                    .set_column_bloom_filter_fpp(column.path().clone(), BLOOM_FALSE_POSITIVES)
                    .set_column_bloom_filter_max_ndv(column.path().clone(), rows as u64);
            }
        }
        Ok(builder)
    }
}

fn compression(codec: Codec) -> Compression {
    match codec {
        Codec::None => Compression::UNCOMPRESSED,
        Codec::Snappy => Compression::SNAPPY,
        Codec::Gzip | Codec::Deflate => Compression::GZIP(Default::default()),
        Codec::Lz4 | Codec::LegacyLz4 => Compression::LZ4_RAW,
        Codec::Zstd | Codec::Brotli => Compression::ZSTD(Default::default()),
    }
}

/// A dictionary of unique values saves nothing, and every lookup would have to fetch it.
fn repeats_values(arrays: &[ArrayRef]) -> Result<bool> {
    let mut seen = HashSet::new();
    let mut sampled = 0;
    let mut present = 0;
    for array in arrays {
        if array.data_type().is_nested() {
            return Ok(true);
        }
        let rows = array.len().min(DICTIONARY_SAMPLE - sampled);
        for value in arrow::values_of(&array.slice(0, rows))?.into_iter().filter(|value| !value.is_null()) {
            seen.insert(Value::key(&[value]));
            present += 1;
        }
        sampled += rows;
    }

    Ok(seen.len() * 10 <= present * 9)
}

/// Spark sorts NaN highest and ignores the count of NaNs, so it would skip rows by bounds that omit them.
fn withdraw_bounds_beside_nan(chunk: &mut ColumnCloseResult) -> Result<()> {
    let unbounded = match chunk.metadata.statistics() {
        Some(statistics) if statistics.nan_count_opt().unwrap_or(0) == 0 => return Ok(()),
        Some(Statistics::Float(known)) => Statistics::float(None, None, None, known.null_count_opt(), false),
        Some(Statistics::Double(known)) => Statistics::double(None, None, None, known.null_count_opt(), false),
        _ => return Ok(()),
    };
    chunk.metadata = chunk.metadata.clone().into_builder().set_statistics(unbounded).build()?;
    chunk.column_index = None;
    Ok(())
}
