//! Reading in order while what comes next is fetched, as far as the memory budget allows.
//!
//! Many jobs run at once, and only the first one's items are read. A job behind it takes spare memory alone, so
//! it can never starve the job that the consumer waits for. Queues nest: a file is a job, and so is each of its
//! row groups.
//!
//! The jobs behind the first are a loan: when their room is needed, they are dropped, and started again later.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use futures::stream::{self, StreamExt};
use futures::task::AtomicWaker;

use super::Stream;
use crate::error::Result;
use crate::io::{Io, Lent, Loan, Metrics, Reservation, Share};

/// The most jobs that one queue runs at once.
const MAX_JOBS: usize = 64;

/// A job's place in its queue. The default one is in no queue, and never waits.
#[derive(Clone, Default)]
pub struct Turn {
    place: Rc<Place>,
    /// Shared by a queue and all the queues inside it.
    waiters: Rc<Waiters>,
}

#[derive(Default)]
struct Place {
    /// How many jobs of the same queue are before it.
    index: Cell<usize>,
    /// The place of the job that the queue belongs to.
    parent: Option<Rc<Place>>,
    /// Calls of [`Turn::count`] since the job last started, and the most in any of its runs.
    counts_met: Cell<u32>,
    counts_made: Cell<u32>,
}

impl Place {
    fn distance(&self) -> usize {
        self.index.get() + self.parent.as_deref().map_or(0, Place::distance)
    }
}

/// The futures that wait for a queue to move on.
#[derive(Default)]
struct Waiters(RefCell<Vec<Weak<AtomicWaker>>>);

impl Waiters {
    /// The entry lasts until the caller drops it.
    fn add(&self) -> Rc<AtomicWaker> {
        let waker = Rc::new(AtomicWaker::new());
        self.0.borrow_mut().push(Rc::downgrade(&waker));
        waker
    }

    fn wake_all(&self) {
        let mut waiters = self.0.borrow_mut();
        waiters.retain(|waiter| waiter.strong_count() > 0);
        for waker in waiters.iter().filter_map(Weak::upgrade) {
            waker.wake();
        }
    }
}

impl Turn {
    /// Waits until at most `distance` jobs are before this one.
    pub async fn within(&self, distance: usize) {
        self.wait_until(&mut || self.distance() <= distance).await;
    }

    /// Takes spare room when there is some, the later the more it wants, and insists once it is this job's turn.
    ///
    /// Freed memory wakes nothing, as it may be another call's. The job looks again whenever it is polled, and at
    /// the latest when the queue moves on.
    pub async fn reserve(&self, io: &Io, bytes: u64, what: &'static str) -> Result<Reservation> {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);

        let mut spare = None;
        self.wait_until(&mut || {
            // This share keeps the decoder busy for several round trips. More only delays the first rows.
            let bytes_before = bytes.saturating_mul(self.distance().saturating_sub(1));
            if bytes_before <= io.share(Share::ReadAhead) {
                spare = io.try_reserve(bytes);
            }
            spare.is_some() || self.distance() == 0
        })
        .await;

        match spare {
            Some(reservation) => Ok(reservation),
            None => io.reserve(bytes, what).await,
        }
    }

    /// Whether the consumer waits for this job.
    pub fn is_first(&self) -> bool {
        self.distance() == 0
    }

    /// Adds to the call's metrics before the job's turn. A job that starts again does not count the same thing twice.
    pub fn count(&self, io: &Io, add: &dyn Fn(&mut Metrics)) {
        let Place { counts_met, counts_made, .. } = &*self.place;
        counts_met.set(counts_met.get() + 1);
        if counts_met.get() > counts_made.get() {
            counts_made.set(counts_met.get());
            add(&mut io.metrics());
        }
    }

    /// How many jobs are read before this one, in its own queue and in those around it.
    fn distance(&self) -> usize {
        self.place.distance()
    }

    /// The turn of a job in a queue that belongs to this job.
    fn child(&self, index: usize) -> Turn {
        let place = Place { index: Cell::new(index), parent: Some(self.place.clone()), ..Place::default() };
        Turn { place: Rc::new(place), waiters: self.waiters.clone() }
    }

    /// `is_ready` must hold, at the latest, once no job is before this one.
    async fn wait_until(&self, is_ready: &mut dyn FnMut() -> bool) {
        let mut waiter = None;
        poll_fn(|context| {
            if is_ready() {
                return Poll::Ready(());
            }
            waiter.get_or_insert_with(|| self.waiters.add()).register(context.waker());
            Poll::Pending
        })
        .await;
    }
}

/// Starts a stream, given its place in the queue. Until it has given an item, it may be dropped and started again.
pub type Job<T> = Box<dyn Fn(Turn) -> Stream<T>>;

/// The items of each job in turn, up to the first error.
///
/// When the consumer `may_stop_early`, the queue starts with one job, and looks twice as far ahead with each that ends.
pub fn in_order<T: 'static>(io: Io, parent: Turn, jobs: Stream<Job<T>>, may_stop_early: bool) -> Stream<T> {
    let width = if may_stop_early { 1 } else { MAX_JOBS };
    let started = Rc::new(Started { jobs: RefCell::default(), width: Cell::new(width) });
    let mut queue = Queue { io, parent, jobs: Some(jobs), started, loan: None };
    stream::poll_fn(move |context| queue.poll(context)).boxed_local()
}

struct Queue<T> {
    io: Io,
    parent: Turn,
    /// The jobs that have not started; `None` after the last.
    jobs: Option<Stream<Job<T>>>,
    started: Rc<Started<T>>,
    /// Made once there is a job behind the first.
    loan: Option<Rc<Loan>>,
}

/// The part of a queue that its loan can reach, even while the queue is being polled.
struct Started<T> {
    jobs: RefCell<VecDeque<Rc<RefCell<Running<T>>>>>,
    /// How many of them may run.
    width: Cell<usize>,
}

struct Running<T> {
    turn: Turn,
    /// `None` after the last item.
    job: Option<Job<T>>,
    /// `None` until the job is polled.
    items: Option<Stream<T>>,
    /// The job rests until this item has been read.
    next: Option<Result<T>>,
}

impl<T> Running<T> {
    /// Runs the job up to its next item.
    fn poll(&mut self, context: &mut Context) {
        let (Some(job), None) = (&self.job, &self.next) else { return };
        let items = self.items.get_or_insert_with(|| {
            self.turn.place.counts_met.set(0);
            job(self.turn.clone())
        });
        match items.poll_next_unpin(context) {
            Poll::Ready(None) => {
                self.job = None;
                self.items = None;
            }
            Poll::Ready(item) => self.next = item,
            Poll::Pending => {}
        }
    }
}

impl<T> Started<T> {
    fn get(&self, index: usize) -> Option<Rc<RefCell<Running<T>>>> {
        self.jobs.borrow().get(index).cloned()
    }

    fn has_vacancy(&self) -> bool {
        self.jobs.borrow().len() < self.width.get()
    }

    /// Drops what the jobs behind the first have fetched, and looks ahead only slowly from now on.
    fn give_back(&self) {
        let mut index = 1;
        while let Some(job) = self.get(index) {
            // A job that is being polled is the one that asks for room.
            if let Ok(mut job) = job.try_borrow_mut()
                && job.next.is_none()
            {
                job.items = None;
            }
            index += 1;
        }
        self.width.set(1);
    }
}

impl<T: 'static> Queue<T> {
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<T>>> {
        if let Some(loan) = &self.loan {
            loan.set_busy();
        }
        loop {
            self.start_jobs(context);
            let mut index = 0;
            while let Some(job) = self.started.get(index) {
                let mut job = job.borrow_mut();
                // A job that runs is kept going, since an earlier one may share a request with it.
                if index < self.started.width.get() || job.items.is_some() {
                    job.poll(context);
                }
                index += 1;
            }

            let Some(first) = self.started.get(0) else {
                return if self.jobs.is_some() { Poll::Pending } else { Poll::Ready(None) };
            };
            let mut first = first.borrow_mut();
            if let Some(item) = first.next.take() {
                if item.is_err() {
                    self.jobs = None;
                    self.started.jobs.take();
                }
                if let Some(loan) = &self.loan {
                    loan.set_idle(&self.io);
                }
                return Poll::Ready(Some(item));
            }
            if first.job.is_some() {
                return Poll::Pending;
            }
            self.advance();
        }
    }

    /// Drops the first job, which has ended, and moves the others up.
    fn advance(&mut self) {
        let Started { jobs, width } = &*self.started;
        jobs.borrow_mut().pop_front();
        width.set((width.get() * 2).min(MAX_JOBS));

        for (index, job) in jobs.borrow().iter().enumerate() {
            job.borrow().turn.place.index.set(index);
        }
        self.parent.waiters.wake_all();
    }

    fn start_jobs(&mut self, context: &mut Context) {
        while self.started.has_vacancy()
            && let Some(jobs) = &mut self.jobs
            && let Poll::Ready(next) = jobs.poll_next_unpin(context)
        {
            let index = self.started.jobs.borrow().len();
            let mut running = Running { turn: self.parent.child(index), job: None, items: None, next: None };
            match next {
                Some(Ok(job)) => running.job = Some(job),
                // The error waits for its turn, behind the rows of the jobs before it.
                Some(Err(error)) => {
                    running.next = Some(Err(error));
                    self.jobs = None;
                }
                None => {
                    self.jobs = None;
                    return;
                }
            }
            self.started.jobs.borrow_mut().push_back(Rc::new(RefCell::new(running)));

            if index > 0 && self.loan.is_none() {
                let started = self.started.clone();
                self.loan = Some(self.io.lend(Lent::ReadAhead, Box::new(move || started.give_back())));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream::FuturesUnordered;
    use futures::{FutureExt, TryStreamExt, future};

    use super::*;
    use crate::io::testing::Sandbox;

    #[test]
    fn large_jobs_start_near_their_turn_and_small_ones_at_once() {
        let started_of = |bytes: u64| {
            let world = Sandbox::new();
            world.memory().set_budget(48_000);
            let io = world.io();
            let job = move |_| -> Result<Job<()>> {
                let io = io.clone();
                Ok(Box::new(move |turn| {
                    let io = io.clone();
                    let hold = async move {
                        let _held = turn.reserve(&io, bytes, "a test").await?;
                        future::pending().await
                    };
                    stream::once(hold).boxed_local()
                }))
            };
            let mut items = in_order(world.io(), Turn::default(), stream::iter(0..100).map(job).boxed_local(), false);
            assert!(items.next().now_or_never().is_none());
            world.memory().reserved() / bytes as usize
        };
        // The one being read, the next, and a quarter of the budget; but never more than half in all.
        assert_eq!([100, 2000, 8000, 30_000].map(started_of), [MAX_JOBS, 8, 3, 1]);
    }

    #[test]
    fn a_job_is_woken_when_its_turn_comes() {
        let job = |number: i32| -> Result<Job<i32>> {
            Ok(Box::new(move |turn| {
                let wait = async move {
                    turn.within(0).await;
                    Ok(number)
                };
                // This set polls a future again only after its waker was called.
                FuturesUnordered::from_iter([wait]).boxed_local()
            }))
        };

        let items = in_order(Sandbox::new().io(), Turn::default(), stream::iter(0..3).map(job).boxed_local(), false);
        assert_eq!(items.try_collect::<Vec<_>>().now_or_never().unwrap().unwrap(), [0, 1, 2]);
    }
}
