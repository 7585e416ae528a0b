//! The life of a client's WebSocket.
//!
//! 1. In the upgrade, each side signs the TLS exporter value.
//! 2. The hub checks the client's marks against its history, and greets. A key that it does not
//!    know may only join or enrol, and is then closed.
//! 3. A member makes [`requests`] until either side ends the connection.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request as HttpRequest, State};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use semver::Version;
use termlink_protocol::api::HistoryMark;
use termlink_protocol::frame::{
    CONNECTION_ID, Greeting, HISTORY_HEADER, KEY_HEADER, PROOF_HEADER, Request, VERSION_HEADER,
};
use termlink_protocol::limits::STRANGER_REQUEST_BYTES;
use termlink_protocol::{Code, Error, PublicKey, Result, Signature, statement};
use tokio::time::timeout;
use tracing::Instrument;

use super::connection::{CLOSE_TIMEOUT, Connection, HANDSHAKE_TIMEOUT};
use super::http::error_response;
use super::socket::{CloseCode, Ended, Socket, Upgrade};
use super::{dispatch, frames, requests};
use crate::Hub;
use crate::service::Principal;
use crate::util::absorb_own_wakes;

pub(super) async fn upgrade(
    State(hub): State<Arc<Hub>>,
    Extension(connection): Extension<Connection>,
    request: HttpRequest,
) -> Response {
    let Some(exporter) = connection.exporter else {
        let error =
            Code::Invalid.error("this route needs the hub's own TLS, and this port is plain HTTP");
        return error_response(&error.hint("Write the hub's address as https://… or http://…."));
    };
    let version = client_version(request.headers());
    let marks = client_marks(request.headers());

    // A refusal carries the proof too, so that the client knows that it comes from its hub.
    let proof = hub.secret.sign(&statement::hub_proof(&hub.key, &exporter));
    let proof = [(PROOF_HEADER, proof.to_string())];

    let (key, upgrade) = match admit(&hub, &connection, &exporter, request) {
        Ok(admitted) => admitted,
        Err(error) => {
            hub.metrics.record_refusal(&error);
            return (proof, error_response(&error)).into_response();
        }
    };

    let greeting = hub.greeting(key, marks.as_deref()).await;
    let identity = greeting
        .as_ref()
        .ok()
        .and_then(|greeting| greeting.identity.clone());
    let member = identity.map(|identity| Principal::new(hub.clone(), identity));
    let mut frame_limit = STRANGER_REQUEST_BYTES;
    let mut account = None;
    if let Some(member) = &member {
        connection.log_as(&member.identity);
        member.note_version(version).await;
        frame_limit = hub.options.limits.frame;
        account = Some(member.memory.clone());
    }

    let span = connection.span.clone();
    let client = Client {
        hub,
        connection,
        key,
    };
    let serve = move |socket| client.run(socket, greeting, member).instrument(span);
    (proof, upgrade.accept(frame_limit, account, serve)).into_response()
}

/// Checks the request and that the hub has room. Returns the key that the client has proved to hold.
fn admit(
    hub: &Hub,
    connection: &Connection,
    exporter: &[u8; 32],
    request: HttpRequest,
) -> Result<(PublicKey, Upgrade)> {
    connection.require_room(hub)?;

    let key: PublicKey = header_text(request.headers(), KEY_HEADER).parse()?;
    let proof: Signature = header_text(request.headers(), PROOF_HEADER).parse()?;
    let statement = statement::client_proof(&hub.key, exporter);
    if !key.signed(&statement, &proof) {
        return Err(Code::BadSignature.error("the proof is not for this hub and TLS session"));
    }
    Ok((key, Upgrade::check(request)?))
}

/// The first release sent no version.
fn client_version(headers: &HeaderMap) -> Version {
    match Version::parse(header_text(headers, VERSION_HEADER)) {
        Ok(version) => Version::new(version.major, version.minor, version.patch),
        Err(_) => Version::new(0, 1, 0),
    }
}

/// `None` for a client that takes no part in keeping the hub's history.
fn client_marks(headers: &HeaderMap) -> Option<Vec<HistoryMark>> {
    let mut marks: Vec<_> = serde_json::from_str(header_text(headers, HISTORY_HEADER)).ok()?;
    marks.truncate(MOST_MARKS);
    Some(marks)
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    let value = headers.get(name).and_then(|value| value.to_str().ok());
    value.unwrap_or_default()
}

/// A client that has proved to hold `key`. It may or may not be a member.
struct Client {
    hub: Arc<Hub>,
    connection: Connection,
    key: PublicKey,
}

impl Client {
    async fn run(self, mut socket: Socket, greeting: Result<Greeting>, member: Option<Principal>) {
        let serving = self.serve(&mut socket, greeting, member);
        let last_error = match self.connection.stopping.run_until_cancelled(serving).await {
            Some(Err(Ended::Refused(error))) => Some(error),
            Some(Ok(()) | Err(Ended::ClientGone)) | None => None,
        };

        let _ = timeout(CLOSE_TIMEOUT, self.close(&mut socket, last_error)).await;
    }

    /// Runs until the connection is over.
    async fn serve(
        &self,
        socket: &mut Socket,
        greeting: Result<Greeting>,
        member: Option<Principal>,
    ) -> Result<(), Ended> {
        let greeting = greeting?;
        let frame = frames::reply(CONNECTION_ID, &greeting)?;
        socket.writer.send(frame).await?;
        let told_serial = greeting.history.map(|history| history.mark.serial);

        let Some(member) = member else {
            // Boxed, so that the many connections of members do not each carry this future.
            let serving = Box::pin(self.serve_stranger(socket));
            return timeout(HANDSHAKE_TIMEOUT, serving).await.unwrap_or(Ok(()));
        };

        let requests = requests::serve(socket, &self.connection, &member, told_serial);
        tokio::select! {
            // A revocation is looked at first, so that no request is served after it.
            biased;
            reason = self.hub.access_ended(&member.identity) => Err(reason.into()),
            reason = self.hub.epoch_ended(greeting.epoch) => Err(reason.into()),
            () = self.connection.fell_silent() => {
                member.note_silence();
                Ok(())
            }
            Err(ended) = absorb_own_wakes(requests) => Err(ended),
        }
    }

    /// Serves the one request of a key that is not enrolled.
    async fn serve_stranger(&self, socket: &mut Socket) -> Result<(), Ended> {
        let frame = socket.reader.receive().await?;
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

        socket.writer.send(reply).await
    }

    async fn close(&self, socket: &mut Socket, last_error: Option<Error>) -> Result<(), Ended> {
        if let Some(error) = last_error {
            self.hub.metrics.record_refusal(&error);
            let reply = frames::error_reply(CONNECTION_ID, error);
            socket.writer.feed(reply).await?;
        }

        socket.close(CloseCode::Normal, "").await;
        Ok(())
    }
}

/// A client presents its host's mark, and after a break also the last one that it was given itself.
const MOST_MARKS: usize = 2;
