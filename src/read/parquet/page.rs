//! One page: its header, its checksum, its decompression and its sections.

use bytes::{Buf, Bytes};
use parquet::basic::{CompressionCodec, Encoding};
use parquet::column::page::Page;

use super::room::Gauge;
use crate::codec::compression::Codec;
use crate::codec::thrift::Reader;
use crate::error::{Error, Result};
use crate::{bail, err};

/// `PageType` in parquet.thrift.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Data,
    Dictionary,
    DataV2,
    /// An index page, which holds no values.
    Other,
}

/// The numbers in a Thrift struct, by field id.
type Numbers = [Option<i64>; 8];

/// `PageHeader` in parquet.thrift, whose field ids are the numbers in this file.
#[derive(Clone, Copy)]
pub struct Header {
    pub kind: Kind,
    /// Of the header itself.
    pub length: usize,
    pub stored_bytes: usize,
    pub decoded_bytes: usize,
    checksum: Option<i64>,
    /// From the struct that belongs to `kind`.
    detail: Numbers,
}

fn numbers(reader: &mut Reader, mut detail: Option<&mut Numbers>) -> Option<Numbers> {
    let mut found = Numbers::default();
    let mut id = 0;
    while let Some(field) = reader.field(id)? {
        id = field.id;
        match &mut detail {
            Some(detail) if field.is_struct() && (5..=8).contains(&id) => **detail = numbers(reader, None)?,
            _ => {
                let number = reader.number(field)?;
                if let Some(slot) = usize::try_from(id).ok().and_then(|id| found.get_mut(id)) {
                    *slot = number;
                }
            }
        }
    }
    Some(found)
}

/// The error for a page that makes no sense.
pub fn damaged() -> Error {
    err!(Corrupt, "a Parquet page is damaged")
}

/// The decompressor for a column chunk's pages.
pub fn codec(codec: CompressionCodec) -> Result<Codec> {
    Ok(match codec {
        CompressionCodec::UNCOMPRESSED => Codec::None,
        CompressionCodec::SNAPPY => Codec::Snappy,
        CompressionCodec::GZIP => Codec::Gzip,
        CompressionCodec::BROTLI => Codec::Brotli,
        CompressionCodec::LZ4 => Codec::LegacyLz4,
        CompressionCodec::ZSTD => Codec::Zstd,
        CompressionCodec::LZ4_RAW => Codec::Lz4,
        CompressionCodec::LZO => bail!(Unsupported, "the compression codec LZO is not supported"),
    })
}

impl Header {
    /// `None` if `bytes` do not start with a whole header.
    pub fn parse(bytes: &[u8]) -> Option<Header> {
        let mut reader = Reader { rest: bytes };
        let mut detail = Numbers::default();
        let fields = numbers(&mut reader, Some(&mut detail))?;
        let size = |id: usize| usize::try_from(i32::try_from(fields[id]?).ok()?).ok();
        let kind = match fields[1]? {
            0 => Kind::Data,
            1 => Kind::Other,
            2 => Kind::Dictionary,
            3 => Kind::DataV2,
            _ => return None,
        };
        let length = bytes.len() - reader.rest.len();
        Some(Header { kind, length, decoded_bytes: size(2)?, stored_bytes: size(3)?, checksum: fields[4], detail })
    }

    fn count(&self, id: usize) -> Result<u32> {
        self.detail[id].and_then(|count| u32::try_from(i32::try_from(count).ok()?).ok()).ok_or_else(damaged)
    }

    /// Nulls included.
    pub fn values(&self) -> Result<u32> {
        self.count(1)
    }

    /// For a version 2 page.
    pub fn rows(&self) -> Result<u32> {
        self.count(3)
    }

    fn encoding(&self, id: usize) -> Result<Encoding> {
        let known = Encoding::VARIANTS.iter().find(|encoding| Some(**encoding as i64) == self.detail[id]);
        known
            .copied()
            .ok_or_else(|| err!(Unsupported, "the Parquet encoding {} is not supported", self.detail[id].unwrap_or(-1)))
    }

    /// Whether a data page holds places in the dictionary.
    pub fn uses_dictionary(&self) -> bool {
        let encoding = self.encoding(if self.kind == Kind::DataV2 { 4 } else { 2 });
        matches!(encoding, Ok(Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY))
    }

    /// `body` is what follows the header in the file. A data page counts in `gauge`; a dictionary is charged by its
    /// decoder, which may keep it in another form.
    pub fn decompress(&self, body: Bytes, codec: Codec, gauge: &Gauge) -> Result<Page> {
        if self.checksum.is_some_and(|checksum| checksum as u32 != crc32fast::hash(&body)) {
            bail!(Corrupt, "a Parquet page does not match its checksum");
        }
        let is_v2 = self.kind == Kind::DataV2;
        // A version 2 page keeps its levels uncompressed, and may keep its values so.
        let levels = if is_v2 { self.count(5)? as usize + self.count(6)? as usize } else { 0 };
        if levels > body.len().min(self.decoded_bytes) {
            return Err(damaged());
        }
        let buf = if codec == Codec::None || (is_v2 && self.detail[7] == Some(0)) {
            body
        } else {
            let mut buffer = body[..levels].to_vec();
            if self.decoded_bytes > levels {
                codec.decompress_exact(&body[levels..], self.decoded_bytes - levels, &mut buffer)?;
            }
            if self.kind == Kind::Dictionary { buffer.into() } else { gauge.track(buffer.into()) }
        };
        let num_values = self.values()?;
        Ok(match self.kind {
            // Each entry takes a bit at least, and the decoder allocates by the count.
            Kind::Dictionary if num_values as usize / 8 > buf.len() => return Err(damaged()),
            Kind::Dictionary => Page::DictionaryPage { buf, num_values, encoding: self.encoding(2)?, is_sorted: false },
            Kind::DataV2 => Page::DataPageV2 {
                buf,
                num_values,
                num_nulls: self.count(2)?,
                num_rows: self.rows()?,
                encoding: self.encoding(4)?,
                def_levels_byte_len: self.count(5)?,
                rep_levels_byte_len: self.count(6)?,
                is_compressed: false,
                statistics: None,
            },
            Kind::Data | Kind::Other => Page::DataPage {
                buf,
                num_values,
                encoding: self.encoding(2)?,
                def_level_encoding: self.encoding(3)?,
                rep_level_encoding: self.encoding(4)?,
                statistics: None,
            },
        })
    }
}

/// The parts of a data page. Levels that the column does not have are empty.
pub struct Sections {
    pub repetition: Bytes,
    pub definition: Bytes,
    pub values: Bytes,
}

impl Sections {
    /// Cuts up a decompressed data page.
    pub fn of(page: &Page, max_repetition: i16, max_definition: i16) -> Result<Sections> {
        let mut values = page.buffer().clone();
        let mut take = |length: Option<u32>| {
            let length = length.or_else(|| values.try_get_u32_le().ok());
            length.and_then(|length| split(&mut values, length as usize)).ok_or_else(damaged)
        };
        let (repetition, definition) = match *page {
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                (take(Some(rep_levels_byte_len))?, take(Some(def_levels_byte_len))?)
            }
            Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
                let mut levels = |max_level, encoding| match encoding {
                    _ if max_level == 0 => Ok(Bytes::new()),
                    Encoding::RLE => take(None),
                    _ => bail!(Unsupported, "Parquet's deprecated bit-packed levels are not supported"),
                };
                (levels(max_repetition, rep_level_encoding)?, levels(max_definition, def_level_encoding)?)
            }
            Page::DictionaryPage { .. } => return Err(damaged()),
        };
        Ok(Sections { repetition, definition, values })
    }
}

/// Takes the first `length` bytes, if there are as many.
pub fn split(bytes: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= bytes.len()).then(|| bytes.split_to(length))
}
