//! Keeps a table's snapshots in little memory.
//!
//! Their text is nearly all of a long-lived table's metadata, and is seldom read, so it is compressed in runs. The next
//! metadata file repeats those runs, so all the versions and handles that are loaded share them.
//!
//! A history that is too long even so is kept in part. Any one snapshot can then be read, but nothing can be written.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::rc::{Rc, Weak};

use super::json;
use super::snapshot::{Snapshot, SnapshotId, SnapshotLogEntry, SnapshotText, parse_snapshot_id};
use crate::codec::packed::Packed;
use crate::error::Result;
use crate::io::{Io, Share};

/// A run ends after a snapshot whose checksum this divides, so that it ends there whatever has expired before it.
const USUAL_RUN_LENGTH: u32 = 64;
const MOST_RUN_BYTES: usize = 128 << 10;

/// A history that does not fit its share is cut down to the share divided by this.
const PART_DIVISOR: usize = 4;

thread_local! {
    /// The runs that some metadata holds, by the checksum of their text.
    static RUNS: RefCell<HashMap<u32, Weak<Run>>> = RefCell::default();
}

/// Neighbours in the list of snapshots, whose text is compressed together.
pub struct Run {
    text: Rc<Packed>,
    checksum: u32,
    snapshots: Vec<Rc<Snapshot>>,
}

impl Run {
    /// `places` are those of the snapshots in `text`.
    fn shared(text: &str, places: &[Range<usize>]) -> Result<Rc<Run>> {
        let checksum = crc32fast::hash(text.as_bytes());
        let known = RUNS.with_borrow(|runs| runs.get(&checksum)?.upgrade());
        if let Some(known) = known.filter(|known| known.text.unpack() == text.as_bytes()) {
            return Ok(known);
        }

        let packed = Rc::new(Packed::new(text.as_bytes()));
        let mut snapshots = Vec::with_capacity(places.len());
        for place in places {
            let kept = SnapshotText::Packed(packed.clone(), place.clone());
            snapshots.push(Snapshot::parse_kept_as(&text[place.clone()], kept)?);
        }
        let run = Rc::new(Run { text: packed, checksum, snapshots });
        RUNS.with_borrow_mut(|runs| runs.insert(checksum, Rc::downgrade(&run)));
        Ok(run)
    }

    /// The bytes of its compressed text.
    pub fn text_size(&self) -> usize {
        self.text.memory_size()
    }

    fn memory_size(&self) -> usize {
        self.text_size() + self.snapshots.iter().map(|snapshot| snapshot.memory_size()).sum::<usize>()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        // The table may be gone already, when the thread ends.
        _ = RUNS.try_with(|runs| runs.borrow_mut().remove(&self.checksum));
    }
}

/// Which part of a history to keep.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    /// All of it if that fits, and else its end.
    Newest,
    /// A few snapshots before this one, and more after it.
    Snapshot(SnapshotId),
    /// The same for the first snapshot dated after this time, and the whole snapshot log.
    Time(i64),
}

impl Focus {
    fn is_at(self, snapshot: &Snapshot) -> bool {
        match self {
            Focus::Newest => false,
            Focus::Snapshot(id) => snapshot.id == id,
            Focus::Time(ms) => snapshot.timestamp_ms > ms,
        }
    }
}

/// What is kept of `snapshots` and `snapshot-log`.
pub struct History {
    pub runs: Vec<Rc<Run>>,
    pub snapshots: Vec<Rc<Snapshot>>,
    pub log: Vec<SnapshotLogEntry>,
    /// Whether anything has been left out.
    pub is_partial: bool,
}

/// Takes the elements of `snapshots` and `snapshot-log` one by one.
pub struct HistoryBuilder {
    focus: Focus,
    has_found_focus: bool,
    is_partial: bool,
    /// The most that a whole history may take.
    share: usize,
    runs: VecDeque<Rc<Run>>,
    run_bytes: usize,
    /// The snapshots of the run that has not ended yet, and where each is in that text.
    text: String,
    places: Vec<Range<usize>>,
    log: Vec<SnapshotLogEntry>,
}

impl HistoryBuilder {
    /// With no snapshots yet.
    pub fn new(io: &Io, focus: Focus) -> HistoryBuilder {
        HistoryBuilder {
            focus,
            has_found_focus: false,
            is_partial: focus != Focus::Newest,
            share: io.share(Share::SnapshotHistory),
            runs: VecDeque::new(),
            run_bytes: 0,
            text: String::new(),
            places: Vec::new(),
            log: Vec::new(),
        }
    }

    /// The bytes that it keeps.
    pub fn memory_size(&self) -> usize {
        self.run_bytes + self.log.len() * size_of::<SnapshotLogEntry>()
    }

    /// Adds the next element of `snapshots`.
    pub fn add_snapshot(&mut self, text: &str) -> Result<()> {
        if self.has_found_focus && self.run_bytes > self.share / PART_DIVISOR {
            return Ok(());
        }
        self.places.push(self.text.len()..self.text.len() + text.len());
        self.text.push_str(text);

        let is_boundary = crc32fast::hash(text.as_bytes()).is_multiple_of(USUAL_RUN_LENGTH);
        if is_boundary || self.text.len() >= MOST_RUN_BYTES { self.end_run() } else { Ok(()) }
    }

    /// Adds the next element of `snapshot-log`.
    pub fn add_log_entry(&mut self, text: &str) -> Result<()> {
        if !self.keeps_log() {
            return Ok(());
        }
        let entry = json::parse(text)?;
        if let Some(timestamp_ms) = entry["timestamp-ms"].as_i64()
            && let Some(snapshot_id) = parse_snapshot_id(&entry["snapshot-id"])
        {
            self.log.push(SnapshotLogEntry { timestamp_ms, snapshot_id });
        }
        self.trim();
        Ok(())
    }

    /// After the last element of both lists.
    pub fn finish(mut self) -> Result<History> {
        if !self.places.is_empty() {
            self.end_run()?;
        }
        self.log.shrink_to_fit();
        Ok(History {
            snapshots: self.runs.iter().flat_map(|run| &run.snapshots).cloned().collect(),
            runs: self.runs.into(),
            log: self.log,
            is_partial: self.is_partial,
        })
    }

    fn keeps_log(&self) -> bool {
        !self.is_partial || matches!(self.focus, Focus::Time(_))
    }

    fn end_run(&mut self) -> Result<()> {
        let run = Run::shared(&self.text, &self.places)?;
        self.text.clear();
        self.places.clear();

        if !self.has_found_focus && run.snapshots.iter().any(|snapshot| self.focus.is_at(snapshot)) {
            self.has_found_focus = true;
            self.drop_oldest(self.share / PART_DIVISOR / PART_DIVISOR);
        }
        self.run_bytes += run.memory_size();
        self.runs.push_back(run);
        self.trim();
        Ok(())
    }

    fn trim(&mut self) {
        self.is_partial |= self.memory_size() > self.share;
        if !self.keeps_log() {
            self.log = Vec::new();
        }
        if self.is_partial && !self.has_found_focus {
            self.drop_oldest(self.share / PART_DIVISOR);
        }
    }

    /// Drops runs until the rest take `bytes`. The newest always stays.
    fn drop_oldest(&mut self, bytes: usize) {
        while self.run_bytes > bytes
            && self.runs.len() > 1
            && let Some(oldest) = self.runs.pop_front()
        {
            self.run_bytes -= oldest.memory_size();
        }
    }
}
