//! The routes for an operator's tools: health, readiness and Prometheus metrics.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use termlink_protocol::{Code, Error, Hash, Result};

use crate::Hub;
use crate::net::server::{Link, refusal};

pub(crate) struct Metrics {
    registry: Registry,
    pub(crate) posts: Counter,
    pub(crate) messages: Counter,
    refusals: Family<[(&'static str, String); 1], Counter>,
    pub(crate) commits: Histogram,
    pub(crate) tail_lag: Histogram,
    connections: Gauge,
    disk: Gauge,
    ready: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let (posts, messages, refusals, connections, disk, ready) = Default::default();
        let mut all = Self {
            registry: Registry::with_prefix("termlink"),
            commits: Histogram::new(exponential_buckets(0.000_125, 2.0, 17)),
            tail_lag: Histogram::new(std::iter::once(0.0).chain(exponential_buckets(1.0, 10.0, 7))),
            posts,
            messages,
            refusals,
            connections,
            disk,
            ready,
        };
        let registry = &mut all.registry;
        registry.register(
            "posts",
            "Batches that members have posted",
            all.posts.clone(),
        );
        registry.register(
            "messages",
            "Messages in those batches",
            all.messages.clone(),
        );
        registry.register(
            "refusals",
            "Requests and connections that got an error",
            all.refusals.clone(),
        );
        registry.register(
            "commit_seconds",
            "From a checked post to its being durable",
            all.commits.clone(),
        );
        registry.register(
            "tail_lag_messages",
            "How far behind a tail is after each page",
            all.tail_lag.clone(),
        );
        registry.register("connections", "Open connections", all.connections.clone());
        registry.register("disk_bytes", "The size of the store", all.disk.clone());
        registry.register("ready", "Whether the hub can take posts", all.ready.clone());
        all
    }

    pub(crate) fn refused(&self, error: &Error) {
        let code = serde_json::json!(error.code)
            .as_str()
            .unwrap_or_default()
            .to_owned();
        // The message may hold a member's words, so only the code is logged.
        tracing::debug!(code, "refused a request");
        self.refusals.get_or_create(&[("code", code)]).inc();
    }
}

pub(crate) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route("/healthz", get(async || answer(Ok("ok\n".to_owned()))))
        .route(
            "/readyz",
            get(async |State(hub): State<Arc<Hub>>| {
                answer(hub.takes_posts().await.map(|()| "ready\n".to_owned()))
            }),
        )
        .route("/metrics", get(metrics))
}

async fn metrics(
    State(hub): State<Arc<Hub>>,
    Extension(link): Extension<Link>,
    headers: HeaderMap,
) -> Response {
    // Hashes are compared, so that the time taken says nothing of the token.
    let given = headers
        .get(header::AUTHORIZATION)
        .map(|value| Hash::of(&[value.as_bytes()]));
    let wanted = hub
        .options
        .metrics_token
        .as_ref()
        .map(|token| Hash::of(&[b"Bearer ", token.as_bytes()]));
    if wanted.is_none() || given != wanted {
        return answer(Err(Code::Forbidden.error("the metrics need their token").hint(
            "Start the hub with `--metrics-token-file`, and send `Authorization: Bearer TOKEN`.",
        )));
    }
    let Metrics {
        registry,
        connections,
        disk,
        ready,
        ..
    } = &hub.metrics;
    connections.set(link.others() as i64);
    ready.set(hub.takes_posts().await.is_ok().into());
    hub.store
        .size()
        .await
        .into_iter()
        .for_each(|bytes| _ = disk.set(bytes as i64));
    let mut text = String::new();
    let written = prometheus_client::encoding::text::encode(&mut text, registry);
    let format = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    (
        format,
        answer(
            written
                .map(|()| text)
                .map_err(|error| Code::Other.error(error.to_string())),
        ),
    )
        .into_response()
}

/// The connection is closed after it, since one that is not upgraded has only seconds to live.
fn answer(outcome: Result<String>) -> Response {
    let response = outcome.map_or_else(|error| refusal(&error), IntoResponse::into_response);
    ([(header::CONNECTION, "close")], response).into_response()
}

impl Hub {
    async fn takes_posts(&self) -> Result<()> {
        let writable = self.ready().await.and_then(|()| self.store.writable());
        writable.map_err(|error| Error {
            code: Code::HubUnreachable,
            ..error
        })
    }
}
