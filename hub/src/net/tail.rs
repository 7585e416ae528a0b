//! The route on which any WebSocket client tails a topic. Each text frame is one JSON message.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::ws::{self, CloseFrame, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use termlink_protocol::api::Read;
use termlink_protocol::frame::CURSOR_HEADER;
use termlink_protocol::limits::{HEARTBEAT, STRANGER_REQUEST_BYTES};
use termlink_protocol::{Code, Error, Message, Record, Result};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::connection::{CLOSE_TIMEOUT, Connection};
use super::http::{error_response, with_limits};
use crate::Hub;
use crate::model::access::Need;
use crate::service::Principal;
use crate::service::tokens::Claims;
use crate::util::now;

#[derive(Deserialize)]
pub(super) struct Parameters {
    token: String,
    /// The first offset to send. Without it, the tail starts at the topic's end.
    cursor: Option<u64>,
}

pub(super) async fn upgrade(
    State(hub): State<Arc<Hub>>,
    Extension(connection): Extension<Connection>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    upgrade: WebSocketUpgrade,
) -> Response {
    // The start is fixed before the upgrade is answered, so nothing posted after that is missed.
    let tail = match Tail::open(&hub, &connection, parameters).await {
        Ok(tail) => tail,
        Err(error) => {
            hub.metrics.record_refusal(&error);
            return error_response(&error);
        }
    };

    let start = [(CURSOR_HEADER, tail.from.to_string())];
    let span = connection.span.clone();
    let upgraded = with_limits(upgrade, STRANGER_REQUEST_BYTES)
        .on_upgrade(|socket| tail.run(socket, connection).instrument(span));
    (start, upgraded).into_response()
}

struct Tail {
    /// The member who made the token, and with whose rights the topic is read.
    holder: Principal,
    claims: Claims,
    from: u64,
    _subscription: OwnedSemaphorePermit,
}

type Sink = SplitSink<WebSocket, ws::Message>;

impl Tail {
    async fn open(
        hub: &Arc<Hub>,
        connection: &Connection,
        parameters: Result<Query<Parameters>, QueryRejection>,
    ) -> Result<Self> {
        connection.require_room(hub)?;
        let Query(parameters) = parameters.map_err(|problem| {
            Code::Invalid
                .error(problem.body_text())
                .hint("Use the address from `termlink channel url`.")
        })?;

        let claims = hub.verify_token(&parameters.token)?;
        let identity = hub.member(claims.holder).await?.active()?;
        connection.log_as(&identity);

        let holder = Principal::new(hub.clone(), identity);
        holder.require_topic(&claims.topic, Need::Read).await?;
        let end = hub.head(&claims.topic).await?.next;

        Ok(Self {
            _subscription: holder.subscription_permit()?,
            holder,
            claims,
            from: parameters.cursor.unwrap_or(end),
        })
    }

    async fn run(self, socket: WebSocket, connection: Connection) {
        let (mut sink, mut stream) = socket.split();
        let lifetime = Duration::from_millis(self.claims.expires.saturating_sub(now()));
        let hub = &self.holder.hub;

        let close = tokio::select! {
            biased;
            () = connection.stopping.cancelled() => close_frame(close_code::RESTART, "the hub is stopping"),
            () = sleep(lifetime) => close_frame(close_code::POLICY, "the token has expired"),
            error = hub.access_ended(&self.holder.identity) => close_frame_for(&error),
            () = discard_input(&mut stream) => return,
            Err(error) = self.send_pages(&mut sink) => close_frame_for(&error),
        };

        let closing = async {
            let _ = sink.send(ws::Message::Close(Some(close))).await;
            discard_input(&mut stream).await;
        };
        let _ = timeout(CLOSE_TIMEOUT, closing).await;
    }

    /// Sends the topic page by page. A reader that stalls is not dropped: it holds one page, and
    /// later misses nothing.
    async fn send_pages(&self, sink: &mut Sink) -> Result<()> {
        let mut request = Read {
            topic: self.claims.topic.clone(),
            from: self.from,
            limit: None,
            thread: None,
            wait: true,
        };

        loop {
            let Ok(page) = timeout(HEARTBEAT, self.holder.next_page(&request)).await else {
                let ping = ws::Message::Ping(Default::default());
                sink.send(ping).await.map_err(broken)?;
                continue;
            };
            let page = page?;

            if let Some(gap) = page.response.gap(&request) {
                feed_json(sink, &serde_json::json!({ "gap": gap })).await?;
            }
            for record in page.records {
                self.feed_record(sink, record).await?;
            }
            sink.flush().await.map_err(broken)?;

            request.from = page.response.next;
        }
    }

    async fn feed_record(&self, sink: &mut Sink, record: Record) -> Result<()> {
        let author = record.batch.author.fingerprint();
        let author = self.holder.hub.member(author).await?.identity;

        for message in Message::all_in(record, &author) {
            feed_json(sink, &message).await?;
        }
        Ok(())
    }
}

async fn feed_json(sink: &mut Sink, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(value).map_err(broken)?;
    sink.feed(ws::Message::Text(json.into()))
        .await
        .map_err(broken)
}

/// Reads and ignores what the client sends, and returns when it has gone.
async fn discard_input(stream: &mut SplitStream<WebSocket>) {
    while let Some(Ok(_)) = stream.next().await {}
}

fn close_frame_for(error: &Error) -> CloseFrame {
    let code = if error.code == Code::HubUnreachable {
        close_code::AGAIN
    } else {
        close_code::POLICY
    };
    close_frame(code, &error.message)
}

fn close_frame(code: u16, reason: &str) -> CloseFrame {
    let end = reason.floor_char_boundary(CLOSE_REASON_BYTES);
    CloseFrame {
        code,
        reason: reason[..end].into(),
    }
}

fn broken<E>(_: E) -> Error {
    Code::Other.error("the connection broke")
}

/// The room for a reason in a WebSocket's close frame.
const CLOSE_REASON_BYTES: usize = 123;
