//! What the hub counts and times, for Prometheus.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use termlink_protocol::{Code, Error, Result};

use crate::Hub;

pub(crate) struct Metrics {
    registry: Registry,
    posts: Counter,
    messages: Counter,
    refusals: Family<[(&'static str, String); 1], Counter>,
    compaction_failures: Counter,
    /// How many of the store's own failures `compaction_failures` has counted.
    store_failures_counted: AtomicU64,
    commit_seconds: Histogram,
    tail_lag: Histogram,
    connections: Gauge,
    disk_bytes: Gauge,
    memory_bytes: Gauge,
    ready: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let commit_buckets = exponential_buckets(0.000_125, 2.0, 17);
        let lag_buckets = std::iter::once(0.0).chain(exponential_buckets(1.0, 10.0, 7));

        let mut registry = Registry::with_prefix("termlink");
        Self {
            posts: register(
                &mut registry,
                "posts",
                "Batches that members have posted",
                Counter::default(),
            ),
            messages: register(
                &mut registry,
                "messages",
                "Messages in those batches",
                Counter::default(),
            ),
            refusals: register(
                &mut registry,
                "refusals",
                "Requests and connections that got an error",
                Family::default(),
            ),
            compaction_failures: register(
                &mut registry,
                "compaction_failures",
                "Failed tries to expire messages, to free their room or to save the index",
                Counter::default(),
            ),
            store_failures_counted: AtomicU64::new(0),
            commit_seconds: register(
                &mut registry,
                "commit_seconds",
                "From a checked post to its being durable",
                Histogram::new(commit_buckets),
            ),
            tail_lag: register(
                &mut registry,
                "tail_lag_messages",
                "How far behind a tail is after each page",
                Histogram::new(lag_buckets),
            ),
            connections: register(
                &mut registry,
                "connections",
                "Open connections",
                Gauge::default(),
            ),
            disk_bytes: register(
                &mut registry,
                "disk_bytes",
                "The size of the store",
                Gauge::default(),
            ),
            memory_bytes: register(
                &mut registry,
                "memory_bytes",
                "What requests and replies hold of the memory budget",
                Gauge::default(),
            ),
            ready: register(
                &mut registry,
                "ready",
                "Whether the hub can take posts",
                Gauge::default(),
            ),
            registry,
        }
    }

    /// Counts and logs an error that a client is about to get.
    pub(crate) fn record_refusal(&self, error: &Error) {
        let code = serde_json::json!(error.code);
        let code = code.as_str().unwrap_or_default();

        // The message may hold a member's words, so only the code is logged.
        tracing::debug!(code, "refused a request");
        self.refusals
            .get_or_create(&[("code", code.to_owned())])
            .inc();
    }

    pub(crate) fn record_failed_sweep(&self) {
        self.compaction_failures.inc();
    }

    /// Takes in the store's own count of its failures.
    fn record_store_failures(&self, total: u64) {
        let counted = self
            .store_failures_counted
            .fetch_max(total, Ordering::Relaxed);
        self.compaction_failures
            .inc_by(total.saturating_sub(counted));
    }

    pub(super) fn record_post(&self, messages: u64, commit_time: Duration) {
        self.posts.inc();
        self.messages.inc_by(messages);
        self.commit_seconds.observe(commit_time.as_secs_f64());
    }

    pub(super) fn record_tail_lag(&self, messages: u64) {
        self.tail_lag.observe(messages as f64);
    }
}

impl Hub {
    /// All metrics as OpenMetrics text. The gauges are measured now.
    pub(crate) async fn metrics_text(&self, connections: usize) -> Result<String> {
        let metrics = &self.metrics;
        metrics.connections.set(connections as i64);
        metrics.memory_bytes.set(self.memory_in_use() as i64);
        metrics
            .ready
            .set(self.require_writable().await.is_ok().into());
        metrics.record_store_failures(self.store.failed_compactions());
        if let Ok(bytes) = self.store.size().await {
            metrics.disk_bytes.set(bytes as i64);
        }

        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
            .map_err(|error| Code::Other.error(error.to_string()))?;
        Ok(text)
    }
}

fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}
