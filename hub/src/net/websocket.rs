//! The life of a client's WebSocket.
//!
//! 1. In the upgrade, each side signs the TLS exporter value.
//! 2. The hub greets. A key that it does not know may only join or enrol, and is then closed.
//! 3. A member makes [`requests`] until either side ends the connection.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::extract::ws::{WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use termlink_protocol::frame::{CONNECTION_ID, KEY_HEADER, PROOF_HEADER, Request};
use termlink_protocol::limits::STRANGER_REQUEST_BYTES;
use termlink_protocol::{Code, Error, Identity, PublicKey, Result, Signature, statement};
use tokio::time::timeout;
use tracing::Instrument;

use super::connection::{CLOSE_TIMEOUT, Connection, HANDSHAKE_TIMEOUT};
use super::http::{error_response, with_limits};
use super::{dispatch, frames, requests};
use crate::Hub;
use crate::service::Principal;

pub(super) async fn upgrade(
    State(hub): State<Arc<Hub>>,
    Extension(connection): Extension<Connection>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    // A refusal carries the proof too, so that the client knows that it comes from its hub.
    let proof = hub
        .secret
        .sign(&statement::hub_proof(&hub.key, &connection.exporter));
    let proof = [(PROOF_HEADER, proof.to_string())];

    let key = match admit(&hub, &connection, &headers) {
        Ok(key) => key,
        Err(error) => {
            hub.metrics.record_refusal(&error);
            return (proof, error_response(&error)).into_response();
        }
    };

    let identity = identify(&hub, key).await;
    let mut frame_limit = STRANGER_REQUEST_BYTES;
    if let Ok(Some(member)) = &identity {
        connection.log_as(member);
        frame_limit = hub.options.limits.frame;
    }

    let span = connection.span.clone();
    let client = Client {
        hub,
        connection,
        key,
    };
    let upgraded = with_limits(upgrade, frame_limit)
        .on_upgrade(move |socket| client.run(socket, identity).instrument(span));
    (proof, upgraded).into_response()
}

/// Checks that the hub has room, and returns the key that the client has proved to hold.
fn admit(hub: &Hub, connection: &Connection, headers: &HeaderMap) -> Result<PublicKey> {
    connection.require_room(hub)?;

    let key: PublicKey = header_text(headers, KEY_HEADER).parse()?;
    let proof: Signature = header_text(headers, PROOF_HEADER).parse()?;
    let statement = statement::client_proof(&hub.key, &connection.exporter);
    if !key.signed(&statement, &proof) {
        return Err(Code::BadSignature.error("the proof is not for this hub and TLS session"));
    }
    Ok(key)
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

async fn identify(hub: &Hub, key: PublicKey) -> Result<Option<Identity>> {
    hub.require_ready().await?;
    hub.authenticate(key).await
}

/// A client that has proved to hold `key`. It may or may not be a member.
struct Client {
    hub: Arc<Hub>,
    connection: Connection,
    key: PublicKey,
}

impl Client {
    async fn run(self, mut socket: WebSocket, identity: Result<Option<Identity>>) {
        let serving = self.serve(&mut socket, identity);
        let last_error = match self.connection.stopping.run_until_cancelled(serving).await {
            Some(Err(error)) => Some(error),
            Some(Ok(())) | None => None,
        };

        let _ = timeout(CLOSE_TIMEOUT, self.close(&mut socket, last_error)).await;
    }

    /// Runs until the connection is over. An error is the last thing that the client is told.
    async fn serve(
        &self,
        socket: &mut WebSocket,
        identity: Result<Option<Identity>>,
    ) -> Result<()> {
        let identity = identity?;
        let hello = self.hub.hello(identity.clone());
        frames::send(socket, frames::reply(CONNECTION_ID, hello)?).await;

        let Some(identity) = identity else {
            let served = timeout(HANDSHAKE_TIMEOUT, self.serve_stranger(socket)).await;
            return served.unwrap_or(Ok(()));
        };

        let member = Principal::new(self.hub.clone(), identity);
        tokio::select! {
            // A revocation is looked at first, so that no request is served after it.
            biased;
            reason = self.hub.access_ended(&member.identity) => Err(reason),
            () = self.connection.fell_silent() => Ok(()),
            ended = requests::serve(socket, &member) => ended,
        }
    }

    /// Serves the one request of a key that is not enrolled.
    async fn serve_stranger(&self, socket: &mut WebSocket) -> Result<()> {
        let Some(frame) = frames::receive(socket).await? else {
            return Ok(());
        };
        let (Request { id, op }, _) = frame.open()?;

        // A join is logged at the default level, so this span is too, unlike a member's.
        let span = tracing::info_span!("request", id, op = requests::op_name(&frame));
        let answer = dispatch::answer_stranger(&self.hub, self.key, op);
        let reply = match answer.instrument(span.clone()).await {
            Ok(identity) => frames::reply(id, identity)?,
            Err(error) => {
                span.in_scope(|| self.hub.metrics.record_refusal(&error));
                frames::error_reply(id, error)
            }
        };

        frames::send(socket, reply).await;
        Ok(())
    }

    async fn close(&self, socket: &mut WebSocket, last_error: Option<Error>) -> Option<()> {
        if let Some(error) = last_error {
            self.hub.metrics.record_refusal(&error);
            frames::send(socket, frames::error_reply(CONNECTION_ID, error)).await?;
        }
        socket.close().await.ok()?;

        // Closing with input unread would reset the connection and lose those last frames.
        while let Some(Ok(_)) = socket.next().await {}
        Some(())
    }
}
