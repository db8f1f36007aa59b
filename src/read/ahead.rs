//! Reading in order while what comes next is fetched, as far as the memory budget allows.
//!
//! Many jobs run at once, and only the first one's items are read. A job behind it takes spare memory alone, so
//! it can never starve the job that the consumer waits for. Queues nest: a file is a job, and so is each of its
//! row groups.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use futures::stream::{self, StreamExt};
use futures::task::AtomicWaker;

use super::Stream;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};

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

    /// How many jobs are read before this one, in its own queue and in those around it.
    fn distance(&self) -> usize {
        self.place.distance()
    }

    /// The turn of a job in a queue that belongs to this job.
    fn child(&self, index: usize) -> Turn {
        let place = Place { index: Cell::new(index), parent: Some(self.place.clone()) };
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

/// Starts a stream, given its place in the queue.
pub type Job<T> = Box<dyn FnOnce(Turn) -> Stream<T>>;

/// The items of each job in turn, up to the first error.
///
/// When the consumer `may_stop_early`, the queue starts with one job, and looks twice as far ahead with each that ends.
pub fn in_order<T: 'static>(parent: Turn, jobs: Stream<Job<T>>, may_stop_early: bool) -> Stream<T> {
    let width = if may_stop_early { 1 } else { MAX_JOBS };
    let mut queue = Queue { parent, jobs: Some(jobs), running: VecDeque::new(), width };
    stream::poll_fn(move |context| queue.poll(context)).boxed_local()
}

struct Queue<T> {
    parent: Turn,
    /// The jobs that have not started; `None` after the last.
    jobs: Option<Stream<Job<T>>>,
    running: VecDeque<Running<T>>,
    /// How many jobs may run at once.
    width: usize,
}

struct Running<T> {
    turn: Turn,
    /// `None` after the last item.
    items: Option<Stream<T>>,
    /// The job rests until this item has been read.
    next: Option<Result<T>>,
}

impl<T> Running<T> {
    /// Runs the job up to its next item.
    fn poll(&mut self, context: &mut Context) {
        let (Some(items), None) = (&mut self.items, &self.next) else { return };
        match items.poll_next_unpin(context) {
            Poll::Ready(None) => self.items = None,
            Poll::Ready(item) => self.next = item,
            Poll::Pending => {}
        }
    }
}

impl<T> Queue<T> {
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<T>>> {
        loop {
            self.start_jobs(context);
            for job in &mut self.running {
                job.poll(context);
            }

            let Some(first) = self.running.front_mut() else {
                return if self.jobs.is_some() { Poll::Pending } else { Poll::Ready(None) };
            };
            if let Some(item) = first.next.take() {
                if item.is_err() {
                    self.jobs = None;
                    self.running.clear();
                }
                return Poll::Ready(Some(item));
            }
            if first.items.is_some() {
                return Poll::Pending;
            }
            self.advance();
        }
    }

    /// Drops the first job, which has ended, and moves the others up.
    fn advance(&mut self) {
        self.running.pop_front();
        self.width = (self.width * 2).min(MAX_JOBS);

        for (index, job) in self.running.iter().enumerate() {
            job.turn.place.index.set(index);
        }
        self.parent.waiters.wake_all();
    }

    fn start_jobs(&mut self, context: &mut Context) {
        while self.running.len() < self.width
            && let Some(jobs) = &mut self.jobs
            && let Poll::Ready(next) = jobs.poll_next_unpin(context)
        {
            let turn = self.parent.child(self.running.len());
            match next {
                Some(Ok(job)) => {
                    let items = job(turn.clone());
                    self.running.push_back(Running { turn, items: Some(items), next: None });
                }
                // The error waits for its turn, behind the rows of the jobs before it.
                Some(Err(error)) => {
                    self.running.push_back(Running { turn, items: None, next: Some(Err(error)) });
                    self.jobs = None;
                }
                None => self.jobs = None,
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
                    let hold = async move {
                        let _held = turn.reserve(&io, bytes, "a test").await?;
                        future::pending().await
                    };
                    stream::once(hold).boxed_local()
                }))
            };
            let mut items = in_order(Turn::default(), stream::iter(0..100).map(job).boxed_local(), false);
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

        let items = in_order(Turn::default(), stream::iter(0..3).map(job).boxed_local(), false);
        assert_eq!(items.try_collect::<Vec<_>>().now_or_never().unwrap().unwrap(), [0, 1, 2]);
    }
}
