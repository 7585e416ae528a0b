//! The route on which any WebSocket client tails a topic. Each text frame is one JSON message.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, Request, State};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use termlink_protocol::api::{Page, Read};
use termlink_protocol::frame::{CURSOR_HEADER, Frame};
use termlink_protocol::limits::{JSON_MESSAGE_BYTES, STRANGER_REQUEST_BYTES};
use termlink_protocol::{Code, Detail, Message, Result};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use super::connection::{CLOSE_TIMEOUT, Connection};
use super::http::error_response;
use super::socket::{CloseCode, Ended, Reader, Socket, Upgrade, Writer};
use crate::Hub;
use crate::model::access::Need;
use crate::service::limits::memory::{PAGE_WORK_BYTES, Reservation};
use crate::service::topics::tokens::Claims;
use crate::service::{Principal, WithRecords};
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
    request: Request,
) -> Response {
    match accept(&hub, connection, parameters, request).await {
        Ok(response) => response,
        Err(error) => {
            hub.metrics.record_refusal(&error);
            error_response(&error)
        }
    }
}

async fn accept(
    hub: &Arc<Hub>,
    connection: Connection,
    parameters: Result<Query<Parameters>, QueryRejection>,
    request: Request,
) -> Result<Response> {
    let upgrade = Upgrade::check(request)?;
    // The start is fixed before the upgrade is answered, so nothing posted after that is missed.
    let tail = Tail::open(hub, &connection, parameters).await?;

    let start = [(CURSOR_HEADER, tail.from.to_string())];
    let account = tail.holder.memory.clone();
    let span = connection.span.clone();
    let serve = |socket| tail.run(socket, connection).instrument(span);
    let upgraded = upgrade.accept(STRANGER_REQUEST_BYTES, Some(account), serve);
    Ok((start, upgraded).into_response())
}

struct Tail {
    /// The member who made the token, and with whose rights the topic is read.
    holder: Principal,
    claims: Claims,
    from: u64,
    _subscription: OwnedSemaphorePermit,
}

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
                .detail(Detail::BadTailUrl)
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

    async fn run(self, mut socket: Socket, connection: Connection) {
        let lifetime = Duration::from_millis(self.claims.expires.saturating_sub(now()));
        let hub = &self.holder.hub;

        let (code, reason) = tokio::select! {
            biased;
            () = connection.stopping.cancelled() => (CloseCode::Restart, "the hub is stopping".into()),
            () = sleep(lifetime) => (CloseCode::Policy, "the token has expired".into()),
            error = hub.epoch_ended(hub.epoch()) => close_for(error.into()),
            error = hub.access_ended(&self.holder.identity) => close_for(error.into()),
            Err(ended) = discard_input(&mut socket.reader) => close_for(ended),
            Err(ended) = self.send_pages(&mut socket.writer) => close_for(ended),
        };

        let _ = timeout(CLOSE_TIMEOUT, socket.close(code, &reason)).await;
    }

    /// Sends the topic page by page. A reader that stalls holds one page, and later misses nothing.
    async fn send_pages(&self, writer: &mut Writer) -> Result<Infallible, Ended> {
        let mut request = Read {
            topic: self.claims.topic.clone(),
            from: self.from,
            limit: None,
            thread: None,
            wait: true,
        };

        loop {
            let (page, room) = self.next_page(&request, writer).await?;
            if let Some(gap) = page.response.gap(&request) {
                let notice = serde_json::json!({ "gap": gap });
                writer.feed(json_frame(&notice)?).await?;
            }

            request.from = page.response.next;
            self.send_page(page, room, writer).await?;
        }
    }

    /// Waits for a page, and keeps the connection alive meanwhile.
    async fn next_page(
        &self,
        request: &Read,
        writer: &mut Writer,
    ) -> Result<(WithRecords<Page>, Reservation), Ended> {
        let work = pin!(self.holder.next_page(request));
        tokio::select! {
            // A busy tail never waits, so what is due is looked at first.
            biased;
            Err(ended) = keep_alive(writer) => Err(ended),
            page = self.holder.memory.run(WORK_BYTES, work, || Ok(())) => Ok(page?),
        }
    }

    /// Encodes one message at a time, so that `room` need hold only the page and that message.
    async fn send_page(
        &self,
        page: WithRecords<Page>,
        mut room: Reservation,
        writer: &mut Writer,
    ) -> Result<(), Ended> {
        let sizes = page.records.iter().map(|record| record.batch.size_hint());
        let page_bytes: usize = sizes.sum();

        for record in page.records {
            let author = record.batch.author.fingerprint();
            let author = self.holder.hub.member(author).await?.identity;

            for message in Message::all_in(record, &author) {
                let frame = json_frame(&message)?;
                room.resize(page_bytes + frame.size());
                writer.feed(frame).await?;
                writer.make_room().await?;
            }
        }
        writer.flush().await
    }
}

fn json_frame(value: &impl Serialize) -> Result<Frame> {
    Frame::new(value, &[])
}

async fn keep_alive(writer: &mut Writer) -> Result<Infallible, Ended> {
    loop {
        let due = writer.keep_alive_due().await;
        writer.keep_alive(due).await?;
    }
}

/// Reads and ignores what the client sends.
async fn discard_input(reader: &mut Reader) -> Result<Infallible, Ended> {
    loop {
        reader.receive().await?;
    }
}

fn close_for(ended: Ended) -> (CloseCode, String) {
    let Ended::Refused(error) = ended else {
        return (CloseCode::Normal, String::new());
    };

    if error.code == Code::HubUnreachable || error.cause() == Some(&Detail::QueryFailed) {
        return (CloseCode::Again, error.message);
    }
    (CloseCode::Policy, error.message)
}

/// The room for loading a page, and for the first of its messages as JSON.
const WORK_BYTES: usize = PAGE_WORK_BYTES + JSON_MESSAGE_BYTES;
