//! A number of bytes that hosts share. A host may take more only while it then holds no more than
//! was free, so one host gets about half, and several leave room for the next.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use termlink_protocol::Fingerprint;
use tokio::sync::Notify;

use crate::util::lock;

pub(super) struct Pool {
    size: usize,
    ledger: Mutex<Ledger>,
    freed: Notify,
}

impl Pool {
    pub(super) fn new(size: usize) -> Arc<Self> {
        Arc::new(Self {
            size,
            ledger: Mutex::default(),
            freed: Notify::new(),
        })
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn used(&self) -> usize {
        lock(&self.ledger).used
    }

    /// Waits until `host` may take `bytes`. A host's waits end in the order in which they began.
    pub(super) async fn take(self: &Arc<Self>, host: Fingerprint, bytes: usize) -> Portion {
        // What is larger than a small pool must still get its turn.
        let bytes = bytes.min(self.size / 2);

        let queue = {
            let mut ledger = lock(&self.ledger);
            if !ledger.host(host).is_waiting() && ledger.try_add(host, bytes, self.size) {
                return self.portion(host, bytes);
            }
            ledger.host(host).queue.clone()
        };

        let _first_in_queue = queue.lock().await;
        loop {
            let freed = self.freed.notified();
            if let Some(portion) = self.try_take(host, bytes) {
                return portion;
            }
            freed.await;
        }
    }

    pub(super) fn try_take(self: &Arc<Self>, host: Fingerprint, bytes: usize) -> Option<Portion> {
        let fits = lock(&self.ledger).try_add(host, bytes, self.size);
        fits.then(|| self.portion(host, bytes))
    }

    /// Counts `bytes` whether or not they fit.
    pub(super) fn overdraw(self: &Arc<Self>, host: Fingerprint, bytes: usize) -> Portion {
        lock(&self.ledger).add(host, bytes);
        self.portion(host, bytes)
    }

    /// Whether `host` itself, or a host that holds less, is waiting for room.
    pub(super) fn is_crowded_by(&self, host: Fingerprint) -> bool {
        let mut ledger = lock(&self.ledger);
        let held = ledger.host(host).held;
        let mut hosts = ledger.hosts.values();
        held > 0 && hosts.any(|other| other.is_waiting() && other.held <= held)
    }

    fn portion(self: &Arc<Self>, host: Fingerprint, bytes: usize) -> Portion {
        Portion {
            pool: self.clone(),
            host,
            bytes,
        }
    }
}

/// Bytes of a pool that one host holds, until this is dropped.
pub(super) struct Portion {
    pool: Arc<Pool>,
    host: Fingerprint,
    bytes: usize,
}

impl Portion {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Never waits: growing overdraws the pool, which then holds back those who come later.
    pub(super) fn resize(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes > before {
            lock(&self.pool.ledger).add(self.host, bytes - before);
        } else if bytes < before {
            lock(&self.pool.ledger).remove(self.host, before - bytes);
            self.pool.freed.notify_waiters();
        }
    }

    /// Moves up to `bytes` into a portion of their own.
    pub(super) fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        self.pool.portion(self.host, bytes)
    }
}

impl Drop for Portion {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[derive(Default)]
struct Ledger {
    used: usize,
    hosts: HashMap<Fingerprint, HostEntry>,
}

impl Ledger {
    fn host(&mut self, host: Fingerprint) -> &mut HostEntry {
        self.hosts.entry(host).or_default()
    }

    fn try_add(&mut self, host: Fingerprint, bytes: usize, size: usize) -> bool {
        let free = size.saturating_sub(self.used);
        if self.host(host).held + bytes > free {
            return false;
        }

        self.add(host, bytes);
        true
    }

    fn add(&mut self, host: Fingerprint, bytes: usize) {
        self.used += bytes;
        self.host(host).held += bytes;
    }

    fn remove(&mut self, host: Fingerprint, bytes: usize) {
        self.used -= bytes;
        self.host(host).held -= bytes;
    }
}

#[derive(Default)]
struct HostEntry {
    held: usize,
    /// Each wait holds a clone. The lock is fair, so only the oldest wait looks for room.
    queue: Arc<tokio::sync::Mutex<()>>,
}

impl HostEntry {
    fn is_waiting(&self) -> bool {
        Arc::strong_count(&self.queue) > 1
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const HEAVY: Fingerprint = Fingerprint([1; 8]);
    const LIGHT: Fingerprint = Fingerprint([2; 8]);

    fn fill(pool: &Arc<Pool>, host: Fingerprint) -> Vec<Portion> {
        std::iter::from_fn(|| pool.try_take(host, 10)).collect()
    }

    #[test]
    fn each_host_leaves_room_for_the_next() {
        let pool = Pool::new(1000);

        let heavy = fill(&pool, HEAVY);
        assert_eq!(pool.used(), 500);
        let light = fill(&pool, LIGHT);
        assert_eq!(pool.used(), 750);

        drop((heavy, light));
        assert_eq!(pool.used(), 0);
    }

    #[test]
    fn a_small_wait_does_not_overtake_a_large_one() {
        let pool = Pool::new(1000);
        let mut held = fill(&pool, HEAVY);
        let mut large = Box::pin(pool.take(HEAVY, 400));
        assert!((&mut large).now_or_never().is_none());

        held.truncate(40);
        assert!(pool.take(HEAVY, 10).now_or_never().is_none());

        held.clear();
        assert_eq!(large.now_or_never().unwrap().bytes(), 400);
    }

    #[test]
    fn only_the_heavier_host_is_in_the_way_and_only_while_someone_waits() {
        let pool = Pool::new(1000);
        let _heavy = fill(&pool, HEAVY);
        let _light = pool.try_take(LIGHT, 10).unwrap();

        let mut wait = Box::pin(pool.take(HEAVY, 10));
        assert!((&mut wait).now_or_never().is_none());
        assert!(pool.is_crowded_by(HEAVY));
        assert!(!pool.is_crowded_by(LIGHT));

        drop(wait);
        assert!(!pool.is_crowded_by(HEAVY));
    }
}
