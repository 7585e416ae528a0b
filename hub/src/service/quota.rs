//! The limits that an operator sets, and the counts that they apply to.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use termlink_protocol::limits::{BATCH_BYTES, BODY_BYTES, METADATA_BYTES, REQUEST_BYTES};
use termlink_protocol::{Batch, Code, Fingerprint, Part, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::model::schema;
use crate::service::Caller;
use crate::{Hub, lock};

/// What a hub takes. The sizes start at the protocol's own, and can only be lowered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// Keep it [`SPARE_DESCRIPTORS`](crate::SPARE_DESCRIPTORS) below the limit on open files.
    pub connections: usize,
    /// The tails that one host may have waiting.
    pub subscriptions: usize,
    /// A member's new topic is refused when the hub has so many.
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
        }
    }
}

/// What counts against the limits on this hub.
pub(crate) struct Usage {
    hosts: Mutex<HashMap<Fingerprint, Arc<Allowance>>>,
    /// No fewer than there are, apart from the hub's own. It is counted anew at the limit.
    topics: AtomicUsize,
}

/// What all the connections of one host share.
pub(crate) struct Allowance {
    subscriptions: Arc<Semaphore>,
    /// The posts that it may make at once, as of that moment.
    posts: Mutex<(f64, Instant)>,
}

impl Usage {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self {
            hosts: Mutex::default(),
            topics: limits.topics.into(),
        }
    }
}

impl Hub {
    pub(crate) fn allowance(&self, host: Fingerprint) -> Arc<Allowance> {
        let Limits {
            subscriptions,
            rate,
            ..
        } = self.options.limits;
        let fresh = || Allowance {
            subscriptions: Semaphore::new(subscriptions.min(Semaphore::MAX_PERMITS)).into(),
            posts: (rate as f64, Instant::now()).into(),
        };
        lock(&self.usage.hosts)
            .entry(host)
            .or_insert_with(|| fresh().into())
            .clone()
    }

    pub(crate) async fn room_for_topic(&self) -> Result<()> {
        let limit = self.options.limits.topics;
        if self.usage.topics.fetch_add(1, Ordering::Relaxed) < limit {
            return Ok(());
        }
        let all = self.list(schema::topics()).await?;
        let count = 1 + all.iter().filter(|topic| topic.maker.is_some()).count();
        self.usage.topics.store(count, Ordering::Relaxed);
        within("topics", count, limit, "Delete one", "topics")
    }
}

impl Caller {
    /// A place among the host's waiting tails, until it is dropped.
    pub(crate) fn subscription(&self) -> Result<OwnedSemaphorePermit> {
        let limit = self.hub.options.limits.subscriptions;
        let place = self.allowance.subscriptions.clone().try_acquire_owned();
        place.map_err(|_| {
            refusal(
                "tails of this host",
                limit + 1,
                limit,
                "End one",
                "subscriptions",
            )
        })
    }

    /// Checks a batch of `size` bytes, and counts it against the host's rate.
    pub(crate) fn check_limits(&self, batch: &Batch, size: usize) -> Result<()> {
        let limits = &self.hub.options.limits;
        within(
            "bytes in the batch",
            size,
            limits.batch,
            "Send fewer at a time",
            "batch",
        )?;
        for part in &batch.parts {
            let Part::Shown { metadata, body, .. } = part else {
                continue;
            };
            let body = body.bytes().map_or(0, |bytes| bytes.len());
            within(
                "bytes in the body",
                body,
                limits.body,
                "Attach it as a file",
                "body",
            )?;
            let labels = termlink_protocol::metadata_len(metadata);
            within(
                "bytes of metadata",
                labels,
                limits.metadata,
                "Move some into the body",
                "metadata",
            )?;
        }
        let (rate, now, mut posts) = (limits.rate, Instant::now(), lock(&self.allowance.posts));
        let left = (posts.0 + (now - posts.1).as_secs_f64() * rate as f64).min(rate as f64);
        if left < 1.0 {
            let cure = "Nothing was stored. Wait a second, or send many in one with `--lines`";
            return Err(refusal(
                "posts of this host in a second",
                rate + 1,
                rate,
                cure,
                "rate",
            ));
        }
        *posts = (left - 1.0, now);
        Ok(())
    }
}

fn within(what: &str, size: usize, limit: usize, cure: &str, flag: &str) -> Result<()> {
    if size > limit {
        Err(refusal(what, size, limit, cure, flag))
    } else {
        Ok(())
    }
}

fn refusal(
    what: &str,
    size: usize,
    limit: usize,
    cure: &str,
    flag: &str,
) -> termlink_protocol::Error {
    Code::OverLimit
        .error(format!("{what}: {size}, this hub's limit is {limit}"))
        .hint(format!(
            "{cure}, or ask the hub's operator to raise `--max-{flag}`."
        ))
}
