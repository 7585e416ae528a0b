//! The limits that an operator sets, and the counts that they apply to.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use termlink_protocol::limits::{BATCH_BYTES, BODY_BYTES, METADATA_BYTES, REQUEST_BYTES};
use termlink_protocol::{Batch, Error, Fingerprint, Limit, Millis, Part, Result, metadata_len};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::memory::{Account, Budget};
use super::topic_count::TopicCount;
use crate::Hub;
use crate::service::Principal;
use crate::util::{lock, now};

/// The most that a hub takes. The sizes start at the protocol's own, and can only be lowered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The open connections. Keep this [`SPARE_DESCRIPTORS`](crate::SPARE_DESCRIPTORS) below the
    /// limit on open files.
    pub connections: usize,
    /// The tails that one host may have waiting.
    pub subscriptions: usize,
    /// A new topic is refused when the hub has so many. Built-in and direct topics do not count.
    pub topics: usize,
    /// The batches that one host may post in a second.
    pub rate: usize,
    /// The bytes of a message's body.
    pub body: usize,
    /// The bytes of a message's metadata.
    pub metadata: usize,
    /// The bytes of a batch.
    pub batch: usize,
    /// The bytes of a member's frame.
    pub frame: usize,
    /// The bytes that all requests and replies may take together. A value below
    /// [`LEAST_MEMORY`](Self::LEAST_MEMORY) counts as that.
    pub memory: usize,
}

impl Limits {
    /// The smallest [`memory`](Self::memory) in which the largest requests still fit.
    pub const LEAST_MEMORY: usize = 32 << 20;
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 20_000,
            subscriptions: 16_000,
            topics: 100_000,
            rate: 10_000,
            body: BODY_BYTES,
            metadata: METADATA_BYTES,
            batch: BATCH_BYTES,
            frame: REQUEST_BYTES,
            memory: 256 << 20,
        }
    }
}

impl Principal {
    /// Counts one waiting tail against the host's limit, until the permit is dropped.
    pub(crate) fn subscription_permit(&self) -> Result<OwnedSemaphorePermit> {
        let limit = self.hub.options.limits.subscriptions;
        let permit = self.quota.subscriptions.clone().try_acquire_owned();
        permit.map_err(|_| SUBSCRIPTIONS.exceeded(limit + 1, limit))
    }

    /// Checks a batch of `size` bytes, and counts it against the host's rate.
    pub(crate) fn check_limits(&self, batch: &Batch, size: usize) -> Result<()> {
        let limits = &self.hub.options.limits;
        BATCH.check(size, limits.batch)?;

        for part in &batch.parts {
            if let Part::Shown { metadata, body, .. } = part {
                let body_size = body.bytes().map_or(0, |bytes| bytes.len());
                BODY.check(body_size, limits.body)?;
                METADATA.check(metadata_len(metadata), limits.metadata)?;
            }
        }

        let posts = self.quota.posts.as_ref();
        if posts.is_none_or(|posts| posts.check().is_err()) {
            return Err(RATE.exceeded(limits.rate + 1, limits.rate));
        }
        Ok(())
    }
}

impl Hub {
    pub(crate) fn host_quota(&self, host: Fingerprint) -> Arc<HostQuota> {
        let mut hosts = lock(&self.usage.hosts);
        let quota = hosts
            .entry(host)
            .or_insert_with(|| Arc::new(HostQuota::new(&self.options.limits)));
        quota.clone()
    }

    /// When `host` last had a connection to this hub, if it has had one since the hub started.
    pub(crate) fn last_connected(&self, host: Fingerprint) -> Option<Millis> {
        let hosts = lock(&self.usage.hosts);
        let quota = hosts.get(&host)?;
        // Besides the map, only connections hold the quota.
        if Arc::strong_count(quota) > 1 {
            return Some(now());
        }
        *lock(&quota.last_disconnect)
    }

    /// Frees what is counted for a host that will not connect again.
    pub(crate) fn forget_host(&self, host: Fingerprint) {
        lock(&self.usage.hosts).remove(&host);
    }

    pub(crate) fn open_account(&self, host: Fingerprint) -> Account {
        self.usage.memory.open_account(host)
    }

    /// The bytes of the memory budget that requests and replies hold now.
    pub(crate) fn memory_in_use(&self) -> usize {
        self.usage.memory.used()
    }

    /// Counts one more topic, and fails if the hub has no room for it.
    pub(crate) async fn reserve_topic(&self) -> Result<()> {
        let limit = self.options.limits.topics;
        let mut topics = self.usage.topics.lock().await;
        TOPICS.check(topics.with_one_more(self, limit).await?, limit)
    }
}

/// What counts against the limits on this hub.
pub(crate) struct Usage {
    hosts: Mutex<HashMap<Fingerprint, Arc<HostQuota>>>,
    memory: Budget,
    /// Held while the topics are counted, so that attempts at the same time share one count.
    topics: tokio::sync::Mutex<TopicCount>,
}

impl Usage {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            hosts: Mutex::default(),
            memory: Budget::new(limits.memory.max(Limits::LEAST_MEMORY)),
            topics: Default::default(),
        }
    }
}

/// What all the connections of one host share.
pub(crate) struct HostQuota {
    subscriptions: Arc<Semaphore>,
    /// Allows a burst of one second's worth. With a rate of zero there is none.
    posts: Option<DefaultDirectRateLimiter>,
    last_disconnect: Mutex<Option<Millis>>,
    /// The version that the store has for this host, which saves each connection a look-up.
    pub(crate) version: Mutex<Option<String>>,
}

impl HostQuota {
    fn new(limits: &Limits) -> Self {
        let subscriptions = limits.subscriptions.min(Semaphore::MAX_PERMITS);
        let rate = NonZeroU32::new(u32::try_from(limits.rate).unwrap_or(u32::MAX));
        Self {
            subscriptions: Arc::new(Semaphore::new(subscriptions)),
            posts: rate.map(|rate| RateLimiter::direct(Quota::per_second(rate))),
            last_disconnect: Mutex::default(),
            version: Mutex::default(),
        }
    }

    pub(crate) fn note_disconnect(&self) {
        *lock(&self.last_disconnect) = Some(now());
    }
}

/// How an error speaks of one limit.
struct LimitText {
    kind: Limit,
    counted: &'static str,
}

impl LimitText {
    fn check(&self, amount: usize, limit: usize) -> Result<()> {
        if amount > limit {
            return Err(self.exceeded(amount, limit));
        }
        Ok(())
    }

    fn exceeded(&self, amount: usize, limit: usize) -> Error {
        let Self { kind, counted } = self;
        kind.error(
            limit,
            format!("{counted}: {amount}, this hub's limit is {limit}"),
        )
    }
}

const SUBSCRIPTIONS: LimitText = LimitText {
    kind: Limit::Subscriptions,
    counted: "tails of this host",
};
const TOPICS: LimitText = LimitText {
    kind: Limit::Topics,
    counted: "topics",
};
const BATCH: LimitText = LimitText {
    kind: Limit::Batch,
    counted: "bytes in the batch",
};
const BODY: LimitText = LimitText {
    kind: Limit::Body,
    counted: "bytes in the body",
};
const METADATA: LimitText = LimitText {
    kind: Limit::Metadata,
    counted: "bytes of metadata",
};
const RATE: LimitText = LimitText {
    kind: Limit::Rate,
    counted: "posts of this host in a second",
};
