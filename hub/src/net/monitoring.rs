//! The routes for an operator's tools: health, readiness and Prometheus metrics.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use termlink_protocol::{Code, Hash, Result};

use super::connection::Connection;
use super::http::error_response;
use crate::Hub;

pub(super) fn routes() -> Router<Arc<Hub>> {
    Router::new()
        .route(HEALTH_ROUTE, get(health))
        .route(READINESS_ROUTE, get(readiness))
        .route("/metrics", get(metrics))
}

async fn health() -> Response {
    respond(Ok("ok\n"))
}

async fn readiness(State(hub): State<Arc<Hub>>) -> Response {
    let writable = hub.require_writable().await;
    respond(writable.map(|()| "ready\n"))
}

async fn metrics(
    State(hub): State<Arc<Hub>>,
    Extension(connection): Extension<Connection>,
    headers: HeaderMap,
) -> Response {
    if !has_metrics_token(&hub, &headers) {
        let hint = "Give the hub a token for its metrics, and send `Authorization: Bearer TOKEN`.";
        let error = Code::Forbidden
            .error("the metrics need their token")
            .hint(hint);
        return respond::<()>(Err(error));
    }

    let text = hub.metrics_text(connection.others()).await;
    respond(text.map(|text| ([(header::CONTENT_TYPE, OPENMETRICS)], text)))
}

fn has_metrics_token(hub: &Hub, headers: &HeaderMap) -> bool {
    let Some(token) = &hub.options.metrics_token else {
        return false;
    };
    let Some(given) = headers.get(header::AUTHORIZATION) else {
        return false;
    };

    // Hashes are compared, so that the time taken says nothing of the token.
    Hash::of(&[given.as_bytes()]) == Hash::of(&[b"Bearer ", token.as_bytes()])
}

/// Answers and closes the connection, since one that is not upgraded has only seconds to live.
fn respond<T: IntoResponse>(outcome: Result<T>) -> Response {
    let response = match outcome {
        Ok(body) => body.into_response(),
        Err(error) => error_response(&error),
    };
    ([(header::CONNECTION, "close")], response).into_response()
}

pub(super) const HEALTH_ROUTE: &str = "/healthz";
pub(super) const READINESS_ROUTE: &str = "/readyz";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
