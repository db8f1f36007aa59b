//! Decompression with a bounded output and reused state.

use std::cell::RefCell;
use std::io::Read;

use crate::error::{Code, Error, Result};
use crate::{bail, err, limits};

/// How a Parquet page, an Avro block or a metadata file is compressed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    None,
    /// The raw block format.
    Snappy,
    Gzip,
    /// Without a header.
    Deflate,
    Zstd,
    /// The raw block format.
    Lz4,
    /// Parquet's deprecated LZ4: Hadoop's framing, or whatever an old writer made of it.
    LegacyLz4,
    Brotli,
}

thread_local! {
    // Setting either up costs more than a small block takes to decode.
    static ZSTD: RefCell<Option<zstd::bulk::Decompressor<'static>>> = const { RefCell::new(None) };
    static INFLATE: RefCell<Option<flate2::Decompress>> = const { RefCell::new(None) };
}

impl Codec {
    /// The codec to write with, by the name that table properties use.
    #[cfg(feature = "write")]
    pub fn for_writing(name: &str) -> Result<Codec> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "none" | "uncompressed" => Codec::None,
            "snappy" => Codec::Snappy,
            "gzip" => Codec::Gzip,
            // Readers take each file's codec from the file, and Brotli's encoder is too large to ship.
            "zstd" | "brotli" => Codec::Zstd,
            "lz4" | "lz4_raw" | "lz4raw" => Codec::Lz4,
            _ => bail!(Unsupported, "writing with the compression codec {name} is not supported"),
        })
    }

    /// Appends exactly `size` decompressed bytes to `output`.
    pub fn decompress_exact(self, input: &[u8], size: usize, output: &mut Vec<u8>) -> Result<()> {
        let start = output.len();
        make_room(output, size)?;
        match self {
            Codec::Zstd => with_zstd(|context| {
                let mut cursor = std::io::Cursor::new(&mut *output);
                cursor.set_position(start as u64);
                context.decompress_to_buffer(input, &mut cursor).map(drop).map_err(damaged)
            })?,
            Codec::Lz4 => lz4_block(input, size, output)?,
            Codec::LegacyLz4 => {
                if lz4_hadoop(input, size, output).is_none() {
                    output.truncate(start);
                    if self.decompress_up_to(input, size, output).is_err() {
                        output.truncate(start);
                        lz4_block(input, size, output)?;
                    }
                }
            }
            _ => self.decompress_up_to(input, size, output).map_err(|error| error.with_code(Code::Corrupt))?,
        }
        if output.len() - start != size {
            bail!(Corrupt, "a compressed block holds {} bytes instead of {size}", output.len() - start);
        }
        Ok(())
    }

    /// Appends the decompressed bytes to `output`, when nothing records their size.
    pub fn decompress_up_to(self, input: &[u8], limit: usize, output: &mut Vec<u8>) -> Result<()> {
        match self {
            Codec::None => drain(&mut { input }, limit, output),
            Codec::Snappy => {
                let start = output.len();
                let size = snap::raw::decompress_len(input).map_err(damaged)?;
                // Three bytes of Snappy stand for 64 at most.
                if size / 22 > input.len() {
                    bail!(Corrupt, "a compressed block claims more bytes than it can hold");
                }
                check_size(size, limit)?;
                make_room(output, size)?;
                extend_zeros(output, size);
                snap::raw::Decoder::new().decompress(input, &mut output[start..]).map(drop).map_err(damaged)
            }
            Codec::Gzip => drain(&mut flate2::bufread::MultiGzDecoder::new(input), limit, output),
            Codec::Deflate => inflate(input, limit, output),
            Codec::Zstd => drain(&mut zstd::stream::read::Decoder::with_buffer(input).map_err(damaged)?, limit, output),
            Codec::Lz4 | Codec::LegacyLz4 => drain(&mut lz4_flex::frame::FrameDecoder::new(input), limit, output),
            Codec::Brotli => drain(&mut brotli_decompressor::Decompressor::new(input, 4096), limit, output),
        }
    }
}

/// In a build for size, `Vec::resize` writes one byte at a time.
pub fn extend_zeros(bytes: &mut Vec<u8>, count: usize) {
    let start = bytes.len();
    let end = bytes.len() + count;
    bytes.extend_from_slice(&[0; 256][..count.min(256)]);
    while bytes.len() < end {
        bytes.extend_from_within(start..start + (bytes.len() - start).min(end - bytes.len()).min(16 << 10));
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    err!(Corrupt, "a compressed block is damaged: {cause}")
}

fn check_size(size: usize, limit: usize) -> Result<()> {
    if size > limit {
        bail!(Limit, "a compressed block holds more than {limit} bytes");
    }
    Ok(())
}

fn make_room(output: &mut Vec<u8>, size: usize) -> Result<()> {
    check_size(size, limits::DECOMPRESSED_BYTES)?;
    output.try_reserve_exact(size).map_err(|_| err!(Limit, "there is no memory for a block of {size} bytes"))
}

fn with_zstd(work: impl FnOnce(&mut zstd::bulk::Decompressor<'static>) -> Result<()>) -> Result<()> {
    ZSTD.with_borrow_mut(|slot| match slot {
        Some(context) => work(context),
        None => work(slot.insert(zstd::bulk::Decompressor::new().map_err(damaged)?)),
    })
}

fn drain(source: &mut dyn Read, limit: usize, output: &mut Vec<u8>) -> Result<()> {
    let start = output.len();
    loop {
        // A `Vec` left to itself would double past the limit.
        let room = (output.len() - start).clamp(4096, 4 << 20);
        make_room(output, room)?;
        let read = source.take(room as u64 - 1).read_to_end(output).map_err(damaged)?;
        check_size(output.len() - start, limit)?;
        if read < room - 1 {
            return Ok(());
        }
    }
}

fn inflate(input: &[u8], limit: usize, output: &mut Vec<u8>) -> Result<()> {
    INFLATE.with_borrow_mut(|slot| {
        let state = slot.get_or_insert_with(|| flate2::Decompress::new(false));
        state.reset(false);
        let start = output.len();
        loop {
            let read = state.total_in() as usize;
            let filled = output.len();
            let room = (filled - start).max(input.len().saturating_mul(4)).clamp(256, 4 << 20);
            make_room(output, room)?;
            extend_zeros(output, room);
            let status = state.decompress(&input[read..], &mut output[filled..], flate2::FlushDecompress::None);
            output.truncate(start + state.total_out() as usize);
            check_size(output.len() - start, limit)?;
            if status.map_err(damaged)? == flate2::Status::StreamEnd {
                return Ok(());
            }
            if output.len() == filled && state.total_in() as usize == read {
                bail!(Corrupt, "a compressed block is cut short");
            }
        }
    })
}

fn lz4_block(input: &[u8], size: usize, output: &mut Vec<u8>) -> Result<()> {
    let start = output.len();
    extend_zeros(output, size);
    let written = lz4_flex::block::decompress_into(input, &mut output[start..]).map_err(damaged)?;
    output.truncate(start + written);
    Ok(())
}

/// Each frame is its decompressed size and then blocks, each after its own size; sizes are big-endian.
fn lz4_hadoop(mut input: &[u8], size: usize, output: &mut Vec<u8>) -> Option<()> {
    fn length(input: &mut &[u8]) -> Option<usize> {
        let (bytes, rest) = input.split_first_chunk()?;
        *input = rest;
        Some(u32::from_be_bytes(*bytes) as usize)
    }
    let end = output.len() + size;
    while !input.is_empty() {
        let frame_end = output.len().checked_add(length(&mut input)?).filter(|frame_end| *frame_end <= end)?;
        while output.len() < frame_end {
            let block_size = length(&mut input)?;
            lz4_block(input.split_off(..block_size)?, frame_end - output.len(), output).ok()?;
        }
    }
    (output.len() == end).then_some(())
}
