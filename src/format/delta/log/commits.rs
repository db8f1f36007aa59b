//! Reads JSON log files: small ones many at a time, and a large one in pieces.

use std::iter::Peekable;
use std::ops::Range;
use std::rc::Rc;

use futures::future::try_join_all;
use futures::stream::{LocalBoxStream, TryStreamExt};

use super::lines::LineParser;
use super::place::{Place, PlacedActions, Wanted};
use super::{Log, LogFile};
use crate::error::{Code, Context, Result};
use crate::format::delta::actions::{Action, Detail};
use crate::io::{Io, Object, Reservation, Share};
use crate::read::generate;
use crate::{bail, limits};

/// A larger file is fetched in ranges of this size, or of less under a small budget.
const PIECE_BYTES: u64 = 1 << 20;
/// What is parsed between two turns of the event loop.
const STEP_BYTES: usize = 256 << 10;
/// The most that is fetched at once.
const WAVE_BYTES: u64 = 4 << 20;
/// What a file of unknown size counts as in a wave.
const UNKNOWN_BYTES: u64 = 128 << 10;
/// The least that any file counts as, which bounds the requests of a wave.
const LEAST_BYTES: u64 = 16 << 10;

/// A longer run of files is not cached, as it would push everything else out and then itself.
const MOST_CACHED_FILES: usize = 3000;

/// Stores round a file's time down to this.
const CLOCK_STEP_MS: i64 = 1000;

/// The actions of one piece of a file.
pub struct Batch {
    pub place: Place,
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
    fn split(file: LogFile, piece_bytes: u64) -> impl Iterator<Item = Piece> {
        (0..file.size.div_ceil(piece_bytes).max(1)).map(move |index| {
            let range = index * piece_bytes..file.size.min((index + 1).saturating_mul(piece_bytes));
            Piece { file: file.clone(), range: (file.size > piece_bytes).then_some(range) }
        })
    }

    /// What it counts for in a wave.
    fn weight(&self) -> u64 {
        let size = self.range.as_ref().map_or(self.file.size, |range| range.end - range.start);
        if size == 0 { UNKNOWN_BYTES } else { size.max(LEAST_BYTES) }
    }

    async fn fetch(&self, io: &Io, log: &Log, caching: Caching) -> Result<Rc<Object>> {
        let path = &self.file.path;
        // The cache has the whole file under 0.
        let offset = self.range.as_ref().map_or(0, |range| range.start + 1);
        let is_same = |cached: &Rc<Object>| {
            self.range.as_ref().is_none_or(|range| range.end - range.start == cached.bytes.len() as u64)
        };
        if let Some(cached) = log.cached(io, path, offset).filter(is_same) {
            return Ok(cached);
        }
        if let Some(Range { start, end }) = self.range
            && let Some(whole) = log.cached(io, path, 0).filter(|whole| end <= whole.bytes.len() as u64)
        {
            let bytes = whole.bytes.slice(start as usize..end as usize);
            return Ok(Rc::new(Object { bytes, tag: None, modified_ms: None }));
        }

        let object = match self.range.clone() {
            Some(range) => Object { bytes: io.get_range(path, range).await?, tag: None, modified_ms: None },
            None => get_listed(io, &self.file).await?,
        };
        Ok(if caching == Caching::Keep { log.remember(io, path, offset, object) } else { Rc::new(object) })
    }
}

/// Whether what is fetched goes into the cache.
#[derive(Clone, Copy, PartialEq)]
enum Caching {
    Keep,
    Pass,
}

impl Caching {
    fn of(io: &Io, sizes: &mut dyn ExactSizeIterator<Item = u64>) -> Caching {
        let is_short = sizes.len() <= MOST_CACHED_FILES;
        let is_small = sizes.fold(0, u64::saturating_add) <= io.share(Share::CachedCheckpoint) as u64;
        if is_short && is_small { Caching::Keep } else { Caching::Pass }
    }
}

/// Pieces that have been fetched together.
struct Wave {
    pieces: Vec<(Piece, Rc<Object>)>,
    _held: Reservation,
}

/// Fetches pieces in order, a wave at a time.
struct Waves<'a> {
    io: &'a Io,
    log: &'a Log,
    pieces: Peekable<Box<dyn Iterator<Item = Piece>>>,
    caching: Caching,
}

impl Waves<'_> {
    async fn next(&mut self) -> Result<Option<Wave>> {
        let room = WAVE_BYTES.min(self.io.share(Share::MetadataWave) as u64);
        // A wave takes at least one piece, however little room there is.
        let mut wave = Vec::new();
        let mut bytes = 0;
        while let Some(piece) = self.pieces.next_if(|piece| bytes == 0 || bytes + piece.weight() <= room) {
            bytes += piece.weight();
            wave.push(piece);
        }
        if wave.is_empty() {
            return Ok(None);
        }

        let mut held = self.io.reserve(bytes as usize, "commits of the Delta log").await?;
        let fetched = try_join_all(wave.iter().map(|piece| piece.fetch(self.io, self.log, self.caching))).await?;
        // Files of unknown size may turn out large.
        held.resize(fetched.iter().map(|object| object.bytes.len()).sum())?;
        Ok(Some(Wave { pieces: wave.into_iter().zip(fetched).collect(), _held: held }))
    }
}

/// All the bytes of a log file, through the cache.
pub(super) async fn fetch_whole(io: &Io, log: &Log, file: &LogFile) -> Result<Rc<Object>> {
    Piece { file: file.clone(), range: None }.fetch(io, log, Caching::Keep).await
}

async fn get_listed(io: &Io, file: &LogFile) -> Result<Object> {
    let object = match io.find(&file.path).await? {
        Some(object) => object,
        // It was listed, so let the store say why it cannot be had.
        None if file.size > 0 => Object { bytes: io.get(&file.path).await?, tag: None, modified_ms: None },
        None => bail!(NotFound, "{} does not exist", file.path),
    };
    if file.size > 0 && file.size != object.bytes.len() as u64 {
        bail!(NotFound, "{} is no longer the file that was listed; open the table again", file.path);
    }
    Ok(object)
}

/// The actions of `files`, in that order.
pub fn read(io: &Io, log: &Log, files: Vec<LogFile>, detail: Detail) -> LocalBoxStream<'static, Result<Batch>> {
    let io = io.clone();
    let log = log.clone();
    generate(|out| async move {
        let caching = Caching::of(&io, &mut files.iter().map(|file| file.size));
        let piece_bytes = (io.share(Share::MetadataWave) as u64).clamp(LEAST_BYTES, PIECE_BYTES);
        let split = move |file| Piece::split(file, piece_bytes);
        let pieces: Box<dyn Iterator<Item = Piece>> = Box::new(files.into_iter().flat_map(split));
        let mut waves = Waves { io: &io, log: &log, pieces: pieces.peekable(), caching };
        let mut parser = LineParser::new(detail);
        let mut long_line = io.reservation("a line of the Delta log");

        while let Some(Wave { pieces, _held }) = waves.next().await? {
            for (Piece { file, range }, object) in pieces {
                let modified_ms = file.modified_ms.or(object.modified_ms);
                let is_in_steps = range.is_some() || object.bytes.len() > STEP_BYTES;
                let is_last_piece = range.as_ref().is_none_or(|range| range.end == file.size);
                let mut offset = range.map_or(0, |range| range.start);

                let mut rest = &object.bytes[..];
                loop {
                    let step = rest.split_off(..rest.len().min(STEP_BYTES)).unwrap_or_default();
                    let ends_file = is_last_piece && rest.is_empty();
                    io.pause().await?;

                    let start = offset - parser.pending() as u64;
                    long_line.resize(parser.parsing_bytes(step, ends_file)).within(&file.path)?;
                    let actions = parser.feed(step, ends_file).within(&file.path)?;
                    offset += step.len() as u64;
                    if parser.pending() > limits::METADATA_BYTES {
                        bail!(Limit, "{} has a line of more than {} MB", file.path, limits::METADATA_BYTES >> 20);
                    }

                    let lines = is_in_steps.then_some(start..offset - parser.pending() as u64);
                    if ends_file {
                        parser = LineParser::new(detail);
                    }
                    out.emit(Batch { place: Place { file: file.clone(), lines }, actions, ends_file, modified_ms })
                        .await;
                    if rest.is_empty() {
                        break;
                    }
                }
            }
        }
        Ok(())
    })
}

/// Some actions of JSON files that [`read`] has given before, in that order.
pub fn read_again(io: &Io, log: &Log, wanted: Vec<Wanted>) -> LocalBoxStream<'static, Result<PlacedActions>> {
    let io = io.clone();
    let log = log.clone();
    generate(|out| async move {
        let piece = |wanted: &Wanted| Piece { file: wanted.place.file.clone(), range: wanted.place.lines.clone() };
        let pieces: Vec<Piece> = wanted.iter().map(piece).collect();
        let caching = Caching::of(&io, &mut pieces.iter().map(Piece::weight));
        let pieces: Box<dyn Iterator<Item = Piece>> = Box::new(pieces.into_iter());
        let mut waves = Waves { io: &io, log: &log, pieces: pieces.peekable(), caching };

        let mut wanted = wanted.into_iter();
        while let Some(Wave { pieces, _held }) = waves.next().await? {
            for ((_, object), Wanted { place, numbers }) in pieces.into_iter().zip(&mut wanted) {
                io.pause().await?;
                let actions = LineParser::parse_lines(&object.bytes).within(&place.file.path)?;
                let mut found = PlacedActions::of_lines(place, actions);
                found.retain(&found.numbers.iter().map(|number| numbers.contains(*number)).collect::<Vec<_>>());
                out.emit(found).await;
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

    /// Roughly the memory that it holds.
    pub fn memory_size(&self) -> usize {
        self.actions.iter().map(memory_size).sum()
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
