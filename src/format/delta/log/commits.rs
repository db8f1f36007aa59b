//! Reads JSON log files: small ones many at a time, and a large one in pieces.

use std::ops::Range;
use std::rc::Rc;

use futures::future::try_join_all;
use futures::stream::{LocalBoxStream, TryStreamExt};

use super::lines::LineParser;
use super::{Log, LogFile};
use crate::error::{Code, Context, Result};
use crate::format::delta::actions::{Action, Detail};
use crate::io::{Io, Object, Share};
use crate::read::generate;
use crate::{bail, limits};

/// A larger file is fetched in ranges of this size.
const PIECE_BYTES: u64 = 1 << 20;
/// The most that is fetched at once.
const WAVE_BYTES: u64 = 4 << 20;
/// What a file of unknown size counts as in a wave.
const UNKNOWN_BYTES: u64 = 128 << 10;
/// The least that any file counts as, which bounds the requests of a wave.
const LEAST_BYTES: u64 = 16 << 10;

/// Stores round a file's time down to this.
const CLOCK_STEP_MS: i64 = 1000;

/// The actions of one piece of a file.
pub struct Batch {
    pub actions: Vec<Action>,
    /// Whether the next batch is of another file.
    pub ends_file: bool,
    pub modified_ms: Option<i64>,
}

/// What one request fetches.
struct Piece {
    file: LogFile,
    /// `None` for the whole file.
    range: Option<Range<u64>>,
}

impl Piece {
    /// A file of unknown size is one piece.
    fn split(file: LogFile) -> impl Iterator<Item = Piece> {
        (0..file.size.div_ceil(PIECE_BYTES).max(1)).map(move |index| {
            let range = index * PIECE_BYTES..file.size.min((index + 1).saturating_mul(PIECE_BYTES));
            Piece { file: file.clone(), range: (file.size > PIECE_BYTES).then_some(range) }
        })
    }

    /// What it counts for in a wave.
    fn weight(&self) -> u64 {
        if self.file.size == 0 { UNKNOWN_BYTES } else { self.file.size.clamp(LEAST_BYTES, PIECE_BYTES) }
    }

    async fn fetch(&self, io: &Io, log: &Log) -> Result<Rc<Object>> {
        let Some(range) = self.range.clone() else { return fetch_whole(io, log, &self.file).await };
        let path = &self.file.path;
        // The cache has the whole file under 0.
        let offset = range.start + 1;
        if let Some(cached) = log.cached(io, path, offset) {
            return Ok(cached);
        }
        let object = Object { bytes: io.get_range(path, range).await?, tag: None, modified_ms: None };
        Ok(log.remember(io, path, offset, object))
    }
}

/// All the bytes of a log file, through the cache.
pub(super) async fn fetch_whole(io: &Io, log: &Log, file: &LogFile) -> Result<Rc<Object>> {
    if let Some(cached) = log.cached(io, &file.path, 0) {
        return Ok(cached);
    }
    let object = match io.find(&file.path).await? {
        Some(object) => object,
        // It was listed, so let the store say why it cannot be had.
        None if file.size > 0 => Object { bytes: io.get(&file.path).await?, tag: None, modified_ms: None },
        None => bail!(NotFound, "{} does not exist", file.path),
    };
    if file.size > 0 && file.size != object.bytes.len() as u64 {
        bail!(NotFound, "{} is no longer the file that was listed; open the table again", file.path);
    }
    Ok(log.remember(io, &file.path, 0, object))
}

/// The actions of `files`, in that order.
pub fn read(io: &Io, log: &Log, files: Vec<LogFile>, detail: Detail) -> LocalBoxStream<'static, Result<Batch>> {
    let io = io.clone();
    let log = log.clone();
    generate(|out| async move {
        let mut pieces = files.into_iter().flat_map(Piece::split).peekable();
        let mut parser = LineParser::new(detail);
        let mut long_line = io.reservation("a line of the Delta log");
        let room = WAVE_BYTES.min(io.share(Share::MetadataWave) as u64);

        while pieces.peek().is_some() {
            // A wave takes at least one piece, however little room there is.
            let mut wave = Vec::new();
            let mut bytes = 0;
            while let Some(piece) = pieces.next_if(|piece| bytes == 0 || bytes + piece.weight() <= room) {
                bytes += piece.weight();
                wave.push(piece);
            }

            let _held = io.reserve(bytes as usize, "commits of the Delta log").await?;
            let fetched = try_join_all(wave.iter().map(|piece| piece.fetch(&io, &log))).await?;

            for (Piece { file, range }, object) in wave.into_iter().zip(fetched) {
                io.pause().await?;
                let ends_file = range.is_none_or(|range| range.end == file.size);
                let actions = parser.feed(&object.bytes, ends_file).within(&file.path)?;
                if ends_file {
                    parser = LineParser::new(detail);
                }

                if parser.pending() > limits::METADATA_BYTES {
                    bail!(Limit, "{} has a line of more than {} MB", file.path, limits::METADATA_BYTES >> 20);
                }
                // A buffer that doubles holds its old and its new bytes for a moment.
                long_line.resize(3 * parser.pending()).within(&file.path)?;

                out.emit(Batch { actions, ends_file, modified_ms: file.modified_ms.or(object.modified_ms) }).await;
            }
        }
        Ok(())
    })
}

/// All the actions of one commit.
#[derive(Default)]
pub struct Commit {
    pub actions: Vec<Action>,
    pub modified_ms: Option<i64>,
}

impl Commit {
    /// `None` if the file is not there.
    pub async fn read(io: &Io, log: &Log, file: LogFile, detail: Detail) -> Result<Option<Commit>> {
        let mut held = io.reservation("the actions of a commit");
        let mut commit = Commit::default();
        let mut batches = read(io, log, vec![file], detail);
        loop {
            match batches.try_next().await {
                Ok(Some(batch)) => {
                    held.grow(batch.actions.iter().map(memory_size).sum())?;
                    commit.actions.extend(batch.actions);
                    commit.modified_ms = batch.modified_ms;
                }
                Ok(None) => return Ok(Some(commit)),
                Err(error) if error.code() == Code::NotFound => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    /// Its `commitInfo` (PROTOCOL.md, Commit Provenance Information), or null.
    pub fn info(&self) -> &serde_json::Value {
        for action in &self.actions {
            if let Action::CommitInfo(info) = action {
                return info;
            }
        }
        &serde_json::Value::Null
    }

    /// See [`timestamp_ms`].
    pub fn timestamp_ms(&self, modified_ms: Option<i64>) -> i64 {
        timestamp_ms(self.info(), modified_ms)
    }
}

/// The time that a commit's writer recorded, unless its file is older than that. `timing` decides
/// whether to believe it.
pub fn timestamp_ms(info: &serde_json::Value, modified_ms: Option<i64>) -> i64 {
    if let Some(in_commit_ms) = info["inCommitTimestamp"].as_i64() {
        return in_commit_ms;
    }
    let modified_ms = modified_ms.filter(|ms| *ms > 0);
    let is_possible = |ms: &i64| modified_ms.is_none_or(|modified| ms.saturating_sub(modified) <= CLOCK_STEP_MS);
    let recorded_ms = info["timestamp"].as_i64().filter(is_possible);
    recorded_ms.or(modified_ms).unwrap_or(0)
}

fn memory_size(action: &Action) -> usize {
    let text = match action {
        Action::Add(file) | Action::Remove(file) => file.path.len() + file.stats.as_ref().map_or(0, String::len),
        _ => 0,
    };
    size_of::<Action>() + text
}
