//! The hub's memory budget, and each connection's account with it.
//!
//! A request takes memory in this order, and never waits for an earlier kind while it holds a later
//! one. So requests cannot deadlock.
//!
//! 1. Room for its frame, before the frame's payload is read.
//! 2. Room for its work, before it runs. That room then holds the reply until it has been sent.
//!
//! A request that waits for an event gives both back. Each kind has a [`Pool`] that hosts share, and
//! a connection may hold only a part of what its host may.

mod pool;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use termlink_protocol::limits::{BATCH_BYTES, PAGE_BYTES, REPLY_BYTES, REQUEST_BYTES};
use termlink_protocol::{Code, Error, Fingerprint, Limit, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use self::pool::{Pool, Portion};
use crate::store::Watch;

/// The room for the work of a request that loads a page, which may end with a whole batch.
pub(crate) const PAGE_WORK_BYTES: usize = PAGE_BYTES + BATCH_BYTES;
/// The room for the work of a request that loads a whole list: its values, and their encoding.
pub(crate) const LIST_WORK_BYTES: usize = 2 * REPLY_BYTES;
/// What an open request takes besides its frame. It also covers a reply of a few fields.
pub(crate) const REQUEST_OVERHEAD_BYTES: usize = 2 << 10;

/// All the memory that requests and replies may take.
#[derive(Clone)]
pub(crate) struct Budget {
    frames: Arc<Pool>,
    work: Arc<Pool>,
    /// For the few requests that are large and wait. They could fill `frames` for good.
    large_waits: Arc<Pool>,
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let eighth = bytes / 8;
        Self {
            frames: Pool::new(2 * eighth),
            work: Pool::new(5 * eighth),
            large_waits: Pool::new(eighth),
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.frames.used() + self.work.used() + self.large_waits.used()
    }

    pub(crate) fn open_account(&self, host: Fingerprint) -> Account {
        Account {
            budget: self.clone(),
            host,
            frame_share: Arc::new(Semaphore::new(CONNECTION_FRAME_BYTES)),
            work_share: Arc::new(Semaphore::new(CONNECTION_WORK_BYTES)),
            is_waiting: Arc::default(),
        }
    }
}

/// One connection's way to the budget.
#[derive(Clone)]
pub(crate) struct Account {
    budget: Budget,
    host: Fingerprint,
    frame_share: Arc<Semaphore>,
    work_share: Arc<Semaphore>,
    /// Whether the request that was polled last waits for a change. One task polls all the
    /// requests of a connection, one at a time.
    is_waiting: Arc<AtomicBool>,
}

impl Account {
    /// Waits for room for a request whose frame has `length` bytes. While it is the host that lacks
    /// room, and not just this connection, `meanwhile` runs.
    pub(crate) async fn reserve_frame(
        &self,
        length: usize,
        meanwhile: impl Future<Output = ()>,
    ) -> Reservation {
        let bytes = length.min(REQUEST_BYTES) + REQUEST_OVERHEAD_BYTES;
        let permit = acquire(&self.frame_share, bytes).await;

        let held = CONNECTION_FRAME_BYTES - self.frame_share.available_permits();
        if held <= ALLOWANCE_BYTES {
            let portion = self.budget.frames.overdraw(self.host, bytes);
            return Reservation { portion, permit };
        }

        let meanwhile = async {
            meanwhile.await;
            std::future::pending().await
        };
        let portion = tokio::select! {
            biased;
            portion = self.budget.frames.take(self.host, bytes) => portion,
            never = meanwhile => never,
        };
        Reservation { portion, permit }
    }

    /// Runs `work` with `bytes` of room, and returns that room with its result.
    ///
    /// The work has no room while it is in [`wait_for`](Self::wait_for).
    /// Each such wait begins with `on_wait`.
    pub(crate) async fn run<T>(
        &self,
        bytes: usize,
        mut work: Pin<&mut (impl Future<Output = Result<T>> + ?Sized)>,
        mut on_wait: impl FnMut() -> Result<()>,
    ) -> Result<(T, Reservation)> {
        loop {
            let room = self.reserve_work(bytes).await;
            if let Some(outcome) = self.until_it_waits(work.as_mut()).await {
                return Ok((outcome?, room));
            }

            drop(room);
            on_wait()?;
            until_woken().await;
        }
    }

    /// Waits for a change, which may take days. So [`run`](Self::run) takes back the work's room.
    pub(crate) async fn wait_for(&self, watch: &mut Watch) {
        let mut changed = pin!(watch.changed());
        poll_fn(|cx| {
            let poll = changed.as_mut().poll(cx);
            if poll.is_pending() {
                self.is_waiting.store(true, Ordering::Relaxed);
            }
            poll
        })
        .await;
    }

    /// Gives back the room of a request that has begun to wait. A large one is refused if its host
    /// has too many that wait.
    pub(crate) fn park(&self, request: &mut Reservation) -> Result<()> {
        let bytes = request.portion.bytes();
        let is_parked = request.permit.is_none();
        if is_parked {
            return Ok(());
        }

        if bytes <= ALLOWANCE_BYTES {
            request.portion.resize(0);
        } else {
            let pool = &self.budget.large_waits;
            let portion = pool.try_take(self.host, bytes);
            request.portion = portion.ok_or_else(|| too_many_large_waits(pool.size()))?;
        }
        request.permit = None;
        Ok(())
    }

    /// Await this while the client holds up a frame. It returns, with the reason to end the
    /// connection, once that has lasted long and others wait for memory that this host holds.
    pub(crate) async fn stalled(&self) -> Error {
        let Budget { frames, work, .. } = &self.budget;
        loop {
            sleep(LONGEST_STALL).await;
            if frames.is_crowded_by(self.host) || work.is_crowded_by(self.host) {
                return stalled_error();
            }
        }
    }

    /// Drives `work` to its result, or returns `None` as soon as it waits for a change.
    async fn until_it_waits<T>(
        &self,
        mut work: Pin<&mut (impl Future<Output = T> + ?Sized)>,
    ) -> Option<T> {
        poll_fn(|cx| {
            self.is_waiting.store(false, Ordering::Relaxed);
            match work.as_mut().poll(cx) {
                Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
                Poll::Pending if self.is_waiting.load(Ordering::Relaxed) => Poll::Ready(None),
                Poll::Pending => Poll::Pending,
            }
        })
        .await
    }

    async fn reserve_work(&self, bytes: usize) -> Reservation {
        // A list leaves a part of the connection's share to its other requests.
        let permit = acquire(&self.work_share, bytes.min(REPLY_BYTES)).await;
        let portion = self.budget.work.take(self.host, bytes).await;
        Reservation { portion, permit }
    }
}

/// Memory that a connection holds, until this is dropped.
pub(crate) struct Reservation {
    portion: Portion,
    /// The same bytes, of the connection's share. A parked request has none.
    permit: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    /// Sets the size, once the real one is known. This never waits.
    pub(crate) fn resize(&mut self, bytes: usize) {
        self.portion.resize(bytes);
        if let Some(permit) = &mut self.permit {
            let excess = permit.num_permits().saturating_sub(bytes);
            drop(permit.split(excess));
        }
    }

    /// Moves the room for `bytes` into the result, which holds it for as long as any slice of it
    /// lives. A batch in the store's queue thus still counts after its connection has gone.
    pub(crate) fn follow(&mut self, bytes: Bytes) -> Bytes {
        if bytes.is_empty() {
            return bytes;
        }

        let permit = self.permit.as_mut();
        let room = Self {
            permit: permit.and_then(|permit| permit.split(bytes.len())),
            portion: self.portion.split_off(bytes.len()),
        };
        Bytes::from_owner(CountedBytes { bytes, _room: room })
    }
}

struct CountedBytes {
    bytes: Bytes,
    _room: Reservation,
}

impl AsRef<[u8]> for CountedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// A share is never closed, so this always gives a permit.
async fn acquire(share: &Arc<Semaphore>, bytes: usize) -> Option<OwnedSemaphorePermit> {
    share.clone().acquire_many_owned(bytes as u32).await.ok()
}

/// Returns at the next wake-up. The work that was just polled has arranged for one.
async fn until_woken() {
    let mut has_slept = false;
    poll_fn(|_| {
        if std::mem::replace(&mut has_slept, true) {
            return Poll::Ready(());
        }
        Poll::Pending
    })
    .await;
}

/// With this code a client connects again, and repeats what is unanswered. A tail's reader has no front
/// end that could word the hint, so this one names its flag.
fn stalled_error() -> Error {
    Code::HubUnreachable
        .error("the hub is short of memory, and this connection has stalled")
        .hint("Send and read without long pauses, or ask the operator to raise `--max-memory`.")
}

fn too_many_large_waits(max_bytes: usize) -> Error {
    Limit::Memory.error(max_bytes, "this host has too many large requests that wait")
}

/// The most that one connection may hold in frames.
const CONNECTION_FRAME_BYTES: usize = 4 * REQUEST_BYTES;
/// The most that one connection may hold in work and replies.
const CONNECTION_WORK_BYTES: usize = 24 << 20;
/// Requests of this size in all are read at once, however much the connection's host holds.
const ALLOWANCE_BYTES: usize = 8 << 10;
/// How long a client may hold up one step of a frame while others wait for memory.
const LONGEST_STALL: Duration = Duration::from_secs(5);
