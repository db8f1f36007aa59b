//! Streams written as plain async code.

use async_fn_stream::{TryStreamEmitter, try_fn_stream};
use futures::{FutureExt, StreamExt};

use super::Stream;
use crate::error::{Error, Result};

/// Hands items to the consumer of a [`generate`] stream. `emit` resolves when the consumer wants the next one.
///
/// It may be passed to other functions, but not into the body of another generator.
pub type Emitter<T> = TryStreamEmitter<T, Error>;

/// The items that `body` emits, and then its error if it has one. It runs only while the stream is polled.
pub fn generate<T: 'static, F: Future<Output = Result<()>> + 'static>(body: impl FnOnce(Emitter<T>) -> F) -> Stream<T> {
    // Boxing the body keeps the binary to one copy of the stream for each item type.
    let items = try_fn_stream(|out| body(out).boxed_local());

    // Unfused, a poll after the end would resume the finished body.
    items.fuse().boxed_local()
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use futures::stream::FuturesUnordered;

    use super::*;

    #[test]
    fn emits_from_futures_that_wait_to_be_woken_and_stays_ended() {
        let mut items = generate(|out| async move {
            let emits: FuturesUnordered<_> = (0..3).map(|item| out.emit(item)).collect();
            emits.count().await;
            Ok(())
        });

        let mut seen: Vec<i32> = block_on(items.by_ref().map(Result::unwrap).collect());
        seen.sort_unstable();
        assert_eq!(seen, [0, 1, 2]);
        assert!(block_on(items.next()).is_none());
    }
}
