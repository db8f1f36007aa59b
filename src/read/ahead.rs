//! Reading in order while what comes next is fetched, as far as the memory budget allows.

use std::cell::Cell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll};

use futures::stream::{self, StreamExt};

use super::Stream;
use crate::error::Result;
use crate::io::{Io, Reservation, Share};

/// A job's place in the queue. Its waits set no waker, because [`in_order`] polls every job whenever
/// it is polled itself; so await them directly, not inside a combinator that waits to be woken.
#[derive(Clone, Default)]
pub struct Turn(Rc<(Cell<usize>, Option<Turn>)>);

impl Turn {
    /// How many jobs are read before this one.
    fn distance(&self) -> usize {
        self.0.0.get() + self.0.1.as_ref().map_or(0, Turn::distance)
    }

    pub async fn within(&self, distance: usize) {
        poll_fn(|_| if self.distance() <= distance { Poll::Ready(()) } else { Poll::Pending }).await;
    }

    /// Takes spare room when there is some, the later the more it wants, and insists once it is this job's turn.
    pub async fn reserve(&self, io: &Io, bytes: u64, what: &'static str) -> Result<Reservation> {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        // A quarter of the budget keeps the decoder busy for several round trips. More only delays the first rows.
        let is_near = || bytes.saturating_mul(self.distance().saturating_sub(1)) <= io.share(Share::ReadAhead);
        let spare = poll_fn(|_| match is_near().then(|| io.try_reserve(bytes)).flatten() {
            None if self.distance() > 0 => Poll::Pending,
            spare => Poll::Ready(spare),
        });
        match spare.await {
            Some(reservation) => Ok(reservation),
            None => io.reserve(bytes, what).await,
        }
    }
}

pub type Job<T> = Box<dyn FnOnce(Turn) -> Stream<T>>;

const MOST_JOBS: usize = 64;

struct Started<T> {
    turn: Turn,
    items: Option<Stream<T>>,
    first: Option<Result<T>>,
}

struct Queue<T> {
    parent: Turn,
    jobs: Option<Stream<Job<T>>>,
    started: VecDeque<Started<T>>,
    width: usize,
}

/// The items of each job in turn. A `cautious` queue starts with one job, and looks further ahead
/// with each that ends.
pub fn in_order<T: 'static>(parent: Turn, jobs: Stream<Job<T>>, cautious: bool) -> Stream<T> {
    let width = if cautious { 1 } else { MOST_JOBS };
    let mut queue = Queue { parent, jobs: Some(jobs), started: VecDeque::new(), width };
    stream::poll_fn(move |context| queue.poll(context)).boxed_local()
}

impl<T> Queue<T> {
    fn poll(&mut self, context: &mut Context) -> Poll<Option<Result<T>>> {
        loop {
            self.start_jobs(context);
            for (place, job) in self.started.iter_mut().enumerate() {
                job.turn.0.0.set(place);
                if let (Some(items), None) = (&mut job.items, &job.first) {
                    match items.poll_next_unpin(context) {
                        Poll::Ready(None) => job.items = None,
                        Poll::Ready(item) => job.first = item,
                        Poll::Pending => {}
                    }
                }
            }
            let Some(head) = self.started.front_mut() else {
                return if self.jobs.is_some() { Poll::Pending } else { Poll::Ready(None) };
            };
            if let Some(item) = head.first.take() {
                if item.is_err() {
                    (self.jobs, self.started) = (None, VecDeque::new());
                }
                return Poll::Ready(Some(item));
            }
            if head.items.is_some() {
                return Poll::Pending;
            }
            self.started.pop_front();
            self.width = (self.width * 2).min(MOST_JOBS);
        }
    }

    fn start_jobs(&mut self, context: &mut Context) {
        while self.started.len() < self.width
            && let Some(Poll::Ready(next)) = self.jobs.as_mut().map(|jobs| jobs.poll_next_unpin(context))
        {
            let turn = Turn(Rc::new((Cell::new(self.started.len()), Some(self.parent.clone()))));
            match next {
                Some(Ok(job)) => self.started.push_back(Started { items: Some(job(turn.clone())), turn, first: None }),
                Some(Err(error)) => {
                    self.started.push_back(Started { turn, items: None, first: Some(Err(error)) });
                    self.jobs = None;
                }
                None => self.jobs = None,
            }
        }
    }
}

#[test]
fn large_jobs_start_near_their_turn_and_small_ones_at_once() {
    use futures::{FutureExt, future};

    let started_of = |bytes: u64| {
        let world = crate::io::testing::Sandbox::new();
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
    assert_eq!([100, 2000, 8000, 30_000].map(started_of), [MOST_JOBS, 8, 3, 1]);
}
