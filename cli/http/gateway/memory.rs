//! The memory that requests and responses may hold. One caller gets half of it at most.
//!
//! Work waits for its room before it takes any memory. A response is in memory by the time that its
//! size is known, so one that does not fit is refused instead.

use std::sync::Arc;
use std::time::Duration;

use termlink_client::{Error, Limit, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// All the memory of one server.
pub(crate) struct Budget {
    work: Arc<Semaphore>,
    responses: Arc<Semaphore>,
}

impl Budget {
    pub(crate) fn new() -> Self {
        Self {
            work: Arc::new(Semaphore::new(WORK_BYTES)),
            responses: Arc::new(Semaphore::new(RESPONSE_BYTES)),
        }
    }

    pub(super) fn new_share(&self) -> Share {
        Share {
            work: Pool::new(&self.work, WORK_BYTES / 2),
            responses: Pool::new(&self.responses, RESPONSE_BYTES / 2),
        }
    }
}

/// One caller's way to the budget.
#[derive(Clone)]
pub(crate) struct Share {
    work: Pool,
    responses: Pool,
}

impl Share {
    /// Waits for room in which to read a body or to load a page.
    pub(super) async fn reserve_work(&self, bytes: usize) -> Result<Room> {
        let pool = &self.work;
        let Some(bytes) = pool.counted(bytes) else {
            return Ok(Room::default());
        };

        let taking = async {
            let own = pool.own.clone().acquire_many_owned(bytes).await.ok()?;
            let of_all = pool.all.clone().acquire_many_owned(bytes).await.ok()?;
            Some(Room(vec![own, of_all]))
        };
        let room = tokio::time::timeout(WAIT_TIME, taking).await;
        room.ok().flatten().ok_or_else(|| pool.full())
    }

    /// Takes room for a response until it has been written.
    pub(super) fn reserve_response(&self, bytes: usize) -> Result<Room> {
        let pool = &self.responses;
        let Some(bytes) = pool.counted(bytes) else {
            return Ok(Room::default());
        };

        let take = |from: &Arc<Semaphore>| {
            let permit = from.clone().try_acquire_many_owned(bytes);
            permit.map_err(|_| pool.full())
        };
        Ok(Room(vec![take(&pool.own)?, take(&pool.all)?]))
    }
}

/// Bytes of the budget that are held until this is dropped.
#[derive(Default)]
pub(super) struct Room(Vec<OwnedSemaphorePermit>);

impl Room {
    pub(super) fn shrink_to(&mut self, bytes: usize) {
        for permit in &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}

#[derive(Clone)]
struct Pool {
    all: Arc<Semaphore>,
    own: Arc<Semaphore>,
    own_bytes: usize,
}

impl Pool {
    fn new(all: &Arc<Semaphore>, own_bytes: usize) -> Self {
        Self {
            all: all.clone(),
            own: Arc::new(Semaphore::new(own_bytes)),
            own_bytes,
        }
    }

    /// How much `bytes` counts for. What is larger than the whole share must still get its turn.
    fn counted(&self, bytes: usize) -> Option<u32> {
        (bytes > FREE_BYTES).then(|| bytes.min(self.own_bytes) as u32)
    }

    fn full(&self) -> Error {
        Limit::Memory
            .error(
                self.own_bytes,
                "too many large requests or unread responses are open",
            )
            .hint("Nothing was done. Read or close the open ones, and try again.")
    }
}

/// What is this small does not count, so that a usual request never waits for a large one.
pub(super) const FREE_BYTES: usize = 64 << 10;
const WORK_BYTES: usize = 96 << 20;
const RESPONSE_BYTES: usize = 192 << 20;
/// How long work waits for room.
const WAIT_TIME: Duration = Duration::from_secs(15);
