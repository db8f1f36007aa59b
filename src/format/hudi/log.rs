//! The framing of log files (`HoodieLogFileReader`). Numbers are big-endian, and each block is:
//!
//! `#HUDI#`, length (8), version (4), type (4), header, content's length (8), content, footer, length (8).
//!
//! A log file may be larger than memory, so opening one reads only its blocks' headers. `log_content` reads the rest.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;

use crate::codec::avro;
use crate::err;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};

/// Starts each block.
pub const MAGIC: &[u8] = b"#HUDI#";

/// Above the number of header keys that Hudi has.
const MAX_HEADERS: u64 = 64;

/// What is fetched for a header. A file no larger than this is cached whole.
const HEAD_BYTES: u64 = 64 << 10;

/// What a block holds (`HoodieLogBlock.HoodieLogBlockType`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BlockType {
    Rollback,
    Delete,
    Avro,
    HFile,
    Parquet,
    /// Change records, which repeat what other blocks hold.
    Changes,
    Unknown,
    /// What a writer left when it failed part of the way, or damage. It may still have its header.
    Corrupt,
}

/// The header entries that we read, by their ordinals in `HoodieLogBlock.HeaderMetadataType`.
#[derive(Clone, Copy)]
pub enum HeaderKey {
    Instant = 0,
    Target = 1,
    Schema = 2,
    CompactedInstants = 4,
    IsPartial = 7,
}

const HEADER_KEYS: [HeaderKey; 5] =
    [HeaderKey::Instant, HeaderKey::Target, HeaderKey::Schema, HeaderKey::CompactedInstants, HeaderKey::IsPartial];

/// One block of a log file.
pub struct Block {
    pub file: Rc<LogFile>,
    pub kind: BlockType,
    header: Vec<(u64, Rc<str>)>,
    /// Where its content is in the file.
    pub content: Range<u64>,
}

impl Block {
    /// The text of a header entry.
    pub fn header(&self, key: HeaderKey) -> Option<&str> {
        let (_, value) = self.header.iter().find(|(known, _)| *known == key as u64)?;
        Some(value)
    }

    /// The schema that a data block's records were written with.
    pub fn schema(&self) -> Result<avro::Schema> {
        avro::Schema::parse(self.header(HeaderKey::Schema).ok_or_else(|| err!(Corrupt, "a log block has no schema"))?)
    }
}

/// A log file that has been opened.
pub struct LogFile {
    pub path: String,
    size: u64,
    /// Its first bytes, or all of them.
    head: Bytes,
}

impl LogFile {
    /// Fetches the file if it is wanted `whole`, and otherwise enough for its first header.
    pub async fn open(io: &Io, path: &str, size: u64, whole: bool) -> Result<LogFile> {
        // Writers may append to a file, and never change what it has.
        let key = format!("hudi log {path} {size}");
        let head = match io.cached::<Bytes>(&key) {
            Some(bytes) => Bytes::clone(&bytes),
            None => io.get_range(path, 0..if whole { size } else { size.min(HEAD_BYTES) }).await?,
        };
        if size <= HEAD_BYTES {
            io.cache(&key, Rc::new(head.clone()), head.len());
        }
        Ok(LogFile { path: path.to_owned(), size, head })
    }

    /// These bytes, if they are in memory.
    pub fn held(&self, range: &Range<u64>) -> Option<Bytes> {
        (range.end <= self.head.len() as u64).then(|| self.head.slice(range.start as usize..range.end as usize))
    }
}

/// The blocks of some log files, in order.
pub struct BlockIndex {
    pub blocks: Vec<Block>,
    /// Each block repeats its schema, which is held once.
    texts: HashSet<Rc<str>>,
    memory: Reservation,
}

impl BlockIndex {
    /// One without blocks.
    pub fn new(io: &Io) -> BlockIndex {
        let memory = io.reservation("the headers of a Hudi file group's log blocks");
        BlockIndex { blocks: Vec::new(), texts: HashSet::new(), memory }
    }

    /// Adds the blocks of a file. Corrupt blocks in a row come as one. With `keeps_bytes`, which the caller has
    /// charged, the blocks keep what was fetched when the file was opened.
    pub async fn add(&mut self, io: &Io, mut file: LogFile, keeps_bytes: bool) -> Result<()> {
        let window = if keeps_bytes { file.head.clone() } else { std::mem::take(&mut file.head) };
        let file = Rc::new(file);
        let mut cursor = Cursor { io, file: &file, offset: 0, window, window_start: 0 };
        let mut follows_corrupt = false;
        self.memory.grow(size_of::<LogFile>() + file.path.len())?;

        while cursor.offset < file.size {
            let start = cursor.offset;
            let mut block = Block { file: file.clone(), kind: BlockType::Corrupt, header: Vec::new(), content: 0..0 };
            self.parse(&mut cursor, &mut block).await?;

            let is_corrupt = block.kind == BlockType::Corrupt;
            if is_corrupt {
                cursor.seek_magic(start + 1).await?;
            }
            if !(is_corrupt && follows_corrupt) {
                self.memory.grow(2 * size_of::<Block>() + 64)?;
                self.blocks.push(block);
            }
            follows_corrupt = is_corrupt;
            io.pause().await?;
        }
        Ok(())
    }

    /// Fills in a block. If it is whole, it gets its kind and the cursor ends up after it.
    async fn parse(&mut self, cursor: &mut Cursor<'_>, block: &mut Block) -> Result<()> {
        let start = cursor.offset;
        let Some(lead) = cursor.take(26).await?.filter(|lead| lead.starts_with(MAGIC)) else { return Ok(()) };
        let end = (start + 14).saturating_add(big_endian(&lead[6..14]));
        let version = big_endian(&lead[14..18]);
        let kind = big_endian(&lead[18..22]);
        let headers = big_endian(&lead[22..26]);
        if headers > MAX_HEADERS {
            return Ok(());
        }

        for _ in 0..headers {
            let Some(entry) = cursor.take(8).await? else { return Ok(()) };
            let key = big_endian(&entry[..4]);
            let length = big_endian(&entry[4..]);
            if !HEADER_KEYS.iter().any(|known| *known as u64 == key) {
                cursor.offset += length;
                continue;
            }
            let Some(value) = cursor.take(length).await? else { return Ok(()) };
            if let Ok(text) = std::str::from_utf8(&value) {
                block.header.push((key, self.intern(text)?));
            }
        }

        let Some(length) = cursor.take(8).await? else { return Ok(()) };
        let content = cursor.offset..cursor.offset.saturating_add(big_endian(&length));
        if content.end.saturating_add(8) > end || end > cursor.file.size {
            return Ok(());
        }
        // A block is whole if the length at its end agrees with that at its start.
        cursor.offset = end - 8;
        if cursor.take(8).await?.is_none_or(|stated| big_endian(&stated) != end - start - 8) {
            return Ok(());
        }

        block.content = content;
        block.kind = match (version, kind) {
            (1, 0) => BlockType::Rollback,
            (1, 1) => BlockType::Delete,
            (1, 3) => BlockType::Avro,
            (1, 4) => BlockType::HFile,
            (1, 5) => BlockType::Parquet,
            (1, 6) => BlockType::Changes,
            _ => BlockType::Unknown,
        };
        Ok(())
    }

    fn intern(&mut self, text: &str) -> Result<Rc<str>> {
        if let Some(known) = self.texts.get(text) {
            return Ok(known.clone());
        }
        self.memory.grow(text.len() + 48)?;
        let text = Rc::<str>::from(text);
        self.texts.insert(text.clone());
        Ok(text)
    }
}

/// The number that up to eight bytes spell.
pub fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, digit| number << 8 | u64::from(*digit))
}

/// A place in a log file, with the bytes around it.
struct Cursor<'a> {
    io: &'a Io,
    file: &'a LogFile,
    offset: u64,
    window: Bytes,
    window_start: u64,
}

impl Cursor<'_> {
    /// The next bytes; `None` if the file ends before them, or they are too many for a header.
    async fn take(&mut self, length: u64) -> Result<Option<Bytes>> {
        let start = self.offset;
        let end = start.saturating_add(length);
        let most = HEAD_BYTES.max(self.io.share(Share::AvroWindow) as u64);
        if end > self.file.size || length > 4 * most {
            return Ok(None);
        }

        let window_end = self.window_start + self.window.len() as u64;
        if start < self.window_start || end > window_end {
            // Among small blocks the window grows, and after a large one it starts small again.
            let is_near = (self.window_start..window_end + HEAD_BYTES).contains(&start);
            let step = if is_near { (2 * self.window.len() as u64).clamp(HEAD_BYTES, most) } else { HEAD_BYTES };
            let range = start..end.max(start + step).min(self.file.size);
            self.window = self.io.get_range(&self.file.path, range).await?;
            self.window_start = start;
        }

        self.offset = end;
        Ok(Some(self.window.slice((start - self.window_start) as usize..(end - self.window_start) as usize)))
    }

    /// Goes to the first magic bytes from `offset` on, or else to the end of the file. A corrupt block ends there.
    async fn seek_magic(&mut self, offset: u64) -> Result<()> {
        self.offset = offset;
        while self.take(MAGIC.len() as u64).await?.is_some() {
            let start = self.offset - MAGIC.len() as u64;
            let rest = &self.window[(start - self.window_start) as usize..];
            if let Some(at) = rest.windows(MAGIC.len()).position(|bytes| bytes == MAGIC) {
                self.offset = start + at as u64;
                return Ok(());
            }
            self.offset = start + (rest.len() + 1 - MAGIC.len()) as u64;
            self.io.pause().await?;
        }
        self.offset = self.file.size;
        Ok(())
    }
}
