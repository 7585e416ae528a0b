//! The route on which any WebSocket client tails a topic, one JSON message a text frame.

use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::ws::{self, CloseFrame, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use futures_util::{Sink, SinkExt, StreamExt};
use serde::Deserialize;
use termlink_protocol::api::Read;
use termlink_protocol::frame::CURSOR_HEADER;
use termlink_protocol::limits::{HEARTBEAT, STRANGER_REQUEST_BYTES};
use termlink_protocol::{Code, Error, Message, Result};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};

use crate::Hub;
use crate::model::access::Need;
use crate::net::server::{FAREWELL, Link, bounded, refusal};
use crate::service::Caller;
use crate::service::tokens::Claims;

#[derive(Deserialize)]
pub(crate) struct Parameters {
    token: String,
    cursor: Option<u64>,
}

pub(crate) async fn upgrade(
    State(hub): State<Arc<Hub>>,
    Extension(link): Extension<Link>,
    parameters: Result<Query<Parameters>, QueryRejection>,
    upgrade: WebSocketUpgrade,
) -> Response {
    // The start is fixed before the upgrade is answered, so nothing posted after that is missed.
    match Tail::open(hub.clone(), &link, parameters)
        .await
        .inspect_err(|error| hub.metrics.refused(error))
    {
        Ok(tail) => {
            let start = [(CURSOR_HEADER, tail.from.to_string())];
            (
                start,
                bounded(upgrade, STRANGER_REQUEST_BYTES)
                    .on_upgrade(|socket| tail.run(socket, link)),
            )
                .into_response()
        }
        Err(error) => refusal(&error),
    }
}

struct Tail {
    caller: Caller,
    claims: Claims,
    from: u64,
    _place: OwnedSemaphorePermit,
}

impl Tail {
    async fn open(
        hub: Arc<Hub>,
        link: &Link,
        parameters: Result<Query<Parameters>, QueryRejection>,
    ) -> Result<Self> {
        link.admit(&hub)?;
        let Query(Parameters { token, cursor }) = parameters.map_err(|problem| {
            Code::Invalid
                .error(problem.body_text())
                .hint("Use the address from `termlink channel url`.")
        })?;
        let claims = Claims::open(&token, &hub)?;
        let holder = hub.known(claims.holder).await?.active()?;
        let caller = Caller::new(hub, holder);
        caller.topic(&claims.topic, Need::Read).await?;
        let end = caller.hub.head(&claims.topic).await?.next;
        Ok(Self {
            _place: caller.subscription()?,
            caller,
            claims,
            from: cursor.unwrap_or(end),
        })
    }

    async fn run(self, socket: WebSocket, link: Link) {
        let (mut sink, mut stream) = socket.split();
        let lifetime = Duration::from_millis(self.claims.expires.saturating_sub(crate::now()));
        let (code, reason) = tokio::select! {
            biased;
            () = link.stopping.cancelled() => (close_code::RESTART, "the hub is stopping".to_owned()),
            () = sleep(lifetime) => (close_code::POLICY, "the token has expired".to_owned()),
            reason = self.caller.hub.dismissal(&self.caller.me) => closing(reason),
            () = async { while let Some(Ok(_)) = stream.next().await {} } => return,
            Err(reason) = self.pump(&mut sink) => closing(reason),
        };
        // A close frame has room for 123 bytes.
        let reason = reason[..reason.floor_char_boundary(123)].into();
        let _ = timeout(FAREWELL, async {
            let _ = sink
                .send(ws::Message::Close(Some(CloseFrame { code, reason })))
                .await;
            while let Some(Ok(_)) = stream.next().await {}
        })
        .await;
    }

    /// A reader that stalls is not dropped: it holds one page, and later misses nothing.
    async fn pump(&self, sink: &mut (impl Sink<ws::Message> + Unpin)) -> Result<()> {
        let topic = self.claims.topic.clone();
        let mut read = Read {
            topic,
            from: self.from,
            limit: None,
            thread: None,
            wait: true,
        };
        loop {
            let Ok(found) = timeout(HEARTBEAT, self.caller.read(&read)).await else {
                sink.send(ws::Message::Ping(Default::default()))
                    .await
                    .map_err(gone)?;
                continue;
            };
            let (page, records) = found?;
            if let Some(gap) = page.gap(&read) {
                let json = serde_json::json!({ "gap": gap }).to_string();
                sink.feed(ws::Message::Text(json.into()))
                    .await
                    .map_err(gone)?;
            }
            for record in records {
                let author = self
                    .caller
                    .hub
                    .known(record.batch.author.fingerprint())
                    .await?
                    .identity;
                for message in Message::all_in(record, &author) {
                    let json = serde_json::to_string(&message).map_err(gone)?;
                    sink.feed(ws::Message::Text(json.into()))
                        .await
                        .map_err(gone)?;
                }
            }
            sink.flush().await.map_err(gone)?;
            read.from = page.next;
        }
    }
}

fn closing(reason: Error) -> (u16, String) {
    (
        if reason.code == Code::HubUnreachable {
            close_code::AGAIN
        } else {
            close_code::POLICY
        },
        reason.message,
    )
}

fn gone<E>(_: E) -> Error {
    Code::Other.error("the connection broke")
}
