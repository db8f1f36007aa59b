//! Writers in one thread take turns at a table, so that they do not spend their requests on losing to each other.
//!
//! A turn only saves work. The store still decides who commits next, so a writer that is too slow can be passed
//! without harm, and then races the others as a writer in another process does.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hasher};
use std::rc::Rc;

use crate::error::Result;
use crate::format::{Snapshot, SnapshotInfo};
use crate::io::Io;

/// Waiting is by timer, because workerd lets no request wake another. A writer sleeps this long for each one ahead.
const POLL_MS: u64 = 2;
const MAX_POLL_MS: u64 = 100;

/// A holder that makes no request for this long is passed. Each passing doubles it, since the store may be slow.
const FIRST_PATIENCE_MS: u64 = 250;
const MAX_PATIENCE_MS: u64 = 1000;

/// A holder that does make requests is passed after this many times as long.
const BUSY_FACTOR: u64 = 8;

thread_local! {
    /// By [`key_of`], for the tables that are being written to.
    static QUEUES: RefCell<HashMap<u64, Rc<RefCell<Queue>>>> = RefCell::default();
}

/// The writers of one table.
struct Queue {
    /// The first has the turn.
    places: VecDeque<Place>,
    last_ticket: u64,
    /// How many writes have ended after asking for a turn. Each may have committed.
    ended: u64,
    /// What the last of them to succeed left.
    last_result: Option<Rc<dyn Snapshot>>,
    patience_ms: u64,
}

/// One writer in a queue.
struct Place {
    ticket: u64,
    io: Io,
}

/// What a waiter has seen of the writer that has the turn.
#[derive(Default)]
struct Watch {
    ticket: u64,
    /// Its requests and bytes so far.
    traffic: (u64, u64),
    held_ms: u64,
    silent_ms: u64,
}

/// One write's claim on a table. The turn passes on when this is dropped.
pub struct Turn {
    io: Io,
    key: u64,
    queue: Rc<RefCell<Queue>>,
    /// `None` until the write has asked for its turn.
    ticket: Option<u64>,
    /// [`Queue::ended`] when the write last asked for the newest version.
    ended_at_refresh: u64,
}

/// Two stores may have a table at one path, and the rules tell those apart.
fn key_of(table: &SnapshotInfo) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(table.root.as_bytes());
    hasher.write(table.write_rules.as_bytes());
    hasher.finish()
}

impl Turn {
    /// Takes no place in the queue yet.
    pub fn new(io: &Io, table: &SnapshotInfo) -> Turn {
        let key = key_of(table);
        let empty = || Queue {
            places: VecDeque::new(),
            last_ticket: 0,
            ended: 0,
            last_result: None,
            patience_ms: FIRST_PATIENCE_MS,
        };
        let queue = QUEUES.with_borrow_mut(|all| all.entry(key).or_insert_with(|| Rc::new(empty().into())).clone());
        let ended_at_refresh = queue.borrow().ended;
        Turn { io: io.clone(), key, queue, ticket: None, ended_at_refresh }
    }

    /// Moves to the queue of the table's present rules, where the other writers are.
    pub fn follow(&mut self, table: &SnapshotInfo) {
        if self.key != key_of(table) {
            *self = Turn::new(&self.io, table);
        }
    }

    /// Call it just before asking for the newest version.
    pub fn note_refresh(&mut self) {
        self.ended_at_refresh = self.queue.borrow().ended;
    }

    /// Whether a writer in this thread may have committed since [`Turn::note_refresh`].
    pub fn is_behind(&self) -> bool {
        self.ended_at_refresh != self.queue.borrow().ended
    }

    /// What the last writer before this one committed, if that came after [`Turn::note_refresh`].
    pub fn missed(&self) -> Option<Rc<dyn Snapshot>> {
        self.queue.borrow().last_result.clone().filter(|_| self.is_behind())
    }

    /// Leaves the write's snapshot for those that follow.
    pub fn note_result(&self, snapshot: &Rc<dyn Snapshot>) {
        self.queue.borrow_mut().last_result = Some(snapshot.clone());
    }

    /// Waits for the turn, and keeps it through any reruns.
    ///
    /// A write that has been passed does not queue again: it may hold a format's lock, which those ahead would need.
    pub async fn take(&mut self) -> Result<()> {
        if self.ticket.is_some() {
            return Ok(());
        }
        let ticket = self.queue.borrow_mut().join(&self.io);
        self.ticket = Some(ticket);

        let mut watch = Watch::default();
        loop {
            let ahead = self.queue.borrow().ahead_of(ticket);
            if ahead == 0 {
                return Ok(());
            }
            // Time is counted in sleeps, so a stretch of computing that holds up everyone counts as only one.
            let sleep_ms = (POLL_MS * ahead as u64).min(MAX_POLL_MS);
            self.io.sleep(sleep_ms).await?;
            self.queue.borrow_mut().pass_if_slow(&mut watch, sleep_ms);
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let mut queue = self.queue.borrow_mut();
            queue.places.retain(|place| place.ticket != ticket);
            queue.ended += 1;
        }
        // The other reference is the map's.
        if Rc::strong_count(&self.queue) == 2 {
            QUEUES.with_borrow_mut(|all| all.remove(&self.key));
        }
    }
}

impl Queue {
    /// Gives the ticket of a new last place.
    fn join(&mut self, io: &Io) -> u64 {
        self.last_ticket += 1;
        self.places.push_back(Place { ticket: self.last_ticket, io: io.clone() });
        self.last_ticket
    }

    fn ahead_of(&self, ticket: u64) -> usize {
        self.places.partition_point(|place| place.ticket < ticket)
    }

    /// Every waiter watches the holder, since an edge runtime may have dropped any of the others.
    fn pass_if_slow(&mut self, watch: &mut Watch, slept_ms: u64) {
        let Some(holder) = self.places.front() else { return };
        let traffic = {
            let metrics = holder.io.metrics();
            (metrics.requests, metrics.bytes)
        };
        if watch.ticket != holder.ticket {
            *watch = Watch { ticket: holder.ticket, traffic, ..Watch::default() };
            return;
        }

        watch.held_ms += slept_ms;
        watch.silent_ms = if traffic == watch.traffic { watch.silent_ms + slept_ms } else { 0 };
        watch.traffic = traffic;
        if watch.silent_ms > self.patience_ms || watch.held_ms > BUSY_FACTOR * self.patience_ms {
            self.places.pop_front();
            self.patience_ms = (2 * self.patience_ms).min(MAX_PATIENCE_MS);
        }
    }
}
