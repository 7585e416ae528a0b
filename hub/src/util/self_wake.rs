//! Keeps a task whose parts wake each other from going back to the runtime each time.
//!
//! Tokio takes a task that wakes itself for one that yields, and wakes a second thread to take it
//! over. For a lone post, that is a third of the hub's context switches.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// Runs `future`, and polls it again at once if it was woken while it was being polled.
pub(crate) async fn absorb_own_wakes<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    let relay = Arc::new(Relay::default());
    let waker = Waker::from(relay.clone());

    poll_fn(|task| {
        relay.task.register(task.waker());
        for _ in 0..MOST_POLLS {
            relay.flags.swap(POLLING, Ordering::AcqRel);
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            let was_woken = relay.flags.swap(0, Ordering::AcqRel) & WOKEN != 0;
            if poll.is_ready() || !was_woken {
                return poll;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

/// Passes a wake-up on to the task, unless that is polling the future just now.
#[derive(Default)]
struct Relay {
    flags: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.flags.fetch_or(WOKEN, Ordering::AcqRel) & POLLING == 0 {
            self.task.wake();
        }
    }
}

const POLLING: u8 = 1;
const WOKEN: u8 = 2;

/// A future that is still busy after so many polls lets other tasks run.
const MOST_POLLS: usize = 4;

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    fn wakes_itself(mut times: usize) -> impl Future<Output = ()> {
        poll_fn(move |task| {
            if times == 0 {
                return Poll::Ready(());
            }
            times -= 1;
            task.waker().wake_by_ref();
            Poll::Pending
        })
    }

    #[test]
    fn a_future_that_wakes_itself_needs_no_second_poll() {
        assert!(absorb_own_wakes(wakes_itself(2)).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_busy_future_yields_and_goes_on() {
        let mut busy = pin!(absorb_own_wakes(wakes_itself(3 * MOST_POLLS)));

        assert!(busy.as_mut().now_or_never().is_none());
        busy.await;
    }

    #[tokio::test]
    async fn no_wake_from_another_thread_is_lost() {
        for number in 0..1000 {
            let (sender, receiver) = oneshot::channel();
            std::thread::spawn(move || sender.send(number));

            assert_eq!(absorb_own_wakes(receiver).await, Ok(number));
        }
    }
}
