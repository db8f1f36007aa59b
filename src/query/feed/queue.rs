//! Reads small commits side by side, and gives their rows in order.
//!
//! A commit behind the first runs up to its first batch and rests there. By then its files have been fetched, so a run
//! of commits costs the round trips of one.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll};

use arrow_array::RecordBatch;
use futures::stream::{self, StreamExt};

use crate::error::{Code, Result};
use crate::format::CommitFiles;
use crate::io::{Io, Share};
use crate::model::{Overlay, Slice};
use crate::read::Stream;

const MOST_COMMITS: usize = 64;

/// What reading takes for each byte of a file, and for the file itself.
const EXPANSION: u64 = 4;
const FILE_BYTES: u64 = 32 << 10;

/// Starts to read the changed rows of a commit.
pub type ReadCommit = Box<dyn Fn(Rc<CommitFiles>) -> Stream<RecordBatch>>;

/// The rows of each commit in turn, up to the first error.
pub fn side_by_side(io: Io, commits: Stream<CommitFiles>, read: ReadCommit) -> Stream<RecordBatch> {
    let mut queue = Queue {
        io,
        read,
        commits: Some(commits),
        waiting: VecDeque::new(),
        running: VecDeque::new(),
        width: MOST_COMMITS,
    };
    stream::poll_fn(move |context| queue.poll(context)).boxed_local()
}

struct Queue {
    io: Io,
    read: ReadCommit,
    /// `None` after the last.
    commits: Option<Stream<CommitFiles>>,
    /// Those that have no room yet.
    waiting: VecDeque<Result<Weighed>>,
    running: VecDeque<Running>,
    /// How many may run at once.
    width: usize,
}

/// A commit, and a guess at the memory that reading it takes.
struct Weighed {
    commit: Rc<CommitFiles>,
    bytes: u64,
}

impl Weighed {
    fn new(commit: CommitFiles) -> Weighed {
        let weight = |slice: &Slice| {
            let stored = slice.file.as_ref().map_or(0, |file| file.size);
            let stored = slice.overlays.iter().map(Overlay::size).fold(stored, u64::saturating_add);
            // A size of zero is one that the log does not give.
            if stored == 0 { u64::MAX } else { stored.saturating_mul(EXPANSION).saturating_add(FILE_BYTES) }
        };
        let slices = commit.recorded.iter().chain(&commit.removed).chain(&commit.added);
        Weighed { bytes: slices.map(weight).fold(0, u64::saturating_add), commit: Rc::new(commit) }
    }
}

struct Running {
    weighed: Weighed,
    /// `None` after the last.
    batches: Option<Stream<RecordBatch>>,
    /// The commit rests until this has been taken.
    next: Option<Result<RecordBatch>>,
    has_given_rows: bool,
}

impl Running {
    fn poll(&mut self, context: &mut Context) {
        let (Some(batches), None) = (&mut self.batches, &self.next) else { return };
        match batches.poll_next_unpin(context) {
            Poll::Ready(None) => self.batches = None,
            Poll::Ready(batch) => self.next = batch,
            Poll::Pending => {}
        }
    }
}

impl Queue {
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<RecordBatch>>> {
        loop {
            self.start_commits(context);
            for commit in &mut self.running {
                commit.poll(context);
            }

            let Some(first) = self.running.front_mut() else {
                return match self.waiting.pop_front() {
                    Some(Err(error)) => Poll::Ready(Some(Err(error))),
                    _ if self.commits.is_some() => Poll::Pending,
                    _ => Poll::Ready(None),
                };
            };
            match first.next.take() {
                Some(Ok(batch)) => {
                    first.has_given_rows = true;
                    return Poll::Ready(Some(Ok(batch)));
                }
                // Small files can hold a lot, and the commit may well fit alone.
                Some(Err(error)) if error.code() == Code::Limit && !first.has_given_rows && self.width > 1 => {
                    self.start_again_one_by_one();
                }
                Some(Err(error)) => {
                    self.commits = None;
                    self.waiting.clear();
                    self.running.clear();
                    return Poll::Ready(Some(Err(error)));
                }
                None if first.batches.is_some() => return Poll::Pending,
                None => drop(self.running.pop_front()),
            }
        }
    }

    fn start_again_one_by_one(&mut self) {
        self.width = 1;
        while let Some(last) = self.running.pop_back() {
            self.waiting.push_front(Ok(last.weighed));
        }
    }

    fn start_commits(&mut self, context: &mut Context) {
        while self.running.len() < self.width {
            if self.waiting.is_empty() {
                match self.commits.as_mut().map(|commits| commits.poll_next_unpin(context)) {
                    Some(Poll::Ready(Some(next))) => self.waiting.push_back(next.map(Weighed::new)),
                    Some(Poll::Ready(None)) => self.commits = None,
                    Some(Poll::Pending) | None => {}
                }
            }

            // An error waits behind the rows of the commits before it.
            let used = self.running.iter().map(|other| other.weighed.bytes).fold(0, u64::saturating_add);
            let room = (self.io.fair_share(Share::ReadAhead) as u64).saturating_sub(used);
            let is_alone = self.running.is_empty();
            let fits = |next: &mut Result<Weighed>| next.as_ref().is_ok_and(|next| is_alone || next.bytes <= room);
            let Some(Ok(weighed)) = self.waiting.pop_front_if(fits) else { return };

            let batches = Some((self.read)(weighed.commit.clone()));
            self.running.push_back(Running { weighed, batches, next: None, has_given_rows: false });
        }
    }
}
