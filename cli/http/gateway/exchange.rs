//! Reading a request's body and sending its response, within the caller's limits.
//!
//! A request counts against those limits until its response has been written, and its connection
//! ends if the caller's token does first.

use std::future::pending;
use std::time::Duration;

use axum::body::{Body, BodyDataStream, Bytes, HttpBody};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::response::Response;
use futures_util::{TryStreamExt, stream};
use termlink_client::{Code, Limit, Result};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::caller::Caller;
use super::connection::Connection;
use super::failure::Failure;
use super::memory::{Budget, FREE_BYTES, Room, Share};
use super::receipts::{Peer, Receipts, ShownMail};
use super::server::READ_TIME;

/// What all the requests of one caller have in common. A guard adds it to each, with the [`Caller`].
#[derive(Clone)]
pub(crate) struct Usage {
    pub(super) memory: Share,
    pub(super) receipts: Receipts,
}

impl Usage {
    pub(crate) fn new(budget: &Budget, peer: Peer) -> Self {
        Self {
            memory: budget.new_share(),
            receipts: Receipts::new(peer),
        }
    }
}

/// One admitted request, from its head to the end of its response.
pub(super) struct Exchange {
    pub(super) caller: Caller,
    pub(super) usage: Usage,
    connection: Connection,
    method: Method,
    /// For the body, and for what is made of it.
    body_room: Room,
}

impl Exchange {
    pub(super) async fn read_body(
        &mut self,
        headers: &HeaderMap,
        body: Body,
        limit: usize,
    ) -> Result<Bytes> {
        let too_large = || {
            Limit::Body.error(
                limit,
                format!("the body is over the limit of {limit} bytes"),
            )
        };
        let media_type = headers.get(header::CONTENT_TYPE);
        if media_type.is_some_and(|it| it.as_bytes().starts_with(b"multipart/form-data")) {
            return Err(Code::Invalid
                .error("the body is a form, whose wrapping would become the message")
                .hint("Send the text itself, as `curl --data-binary @FILE` does."));
        }

        let length = body.size_hint().exact().unwrap_or(limit as u64);
        if length > limit as u64 {
            return Err(too_large());
        }
        let memory = &self.usage.memory;
        self.body_room = memory.reserve_work(BODY_COPIES * length as usize).await?;

        let Ok(read) = timeout(READ_TIME, axum::body::to_bytes(body, limit)).await else {
            return Err(Code::TimedOut
                .error("the body did not arrive in time")
                .hint("Nothing was stored. Send it again."));
        };
        // The only other failure is a broken connection, which gets no response.
        let bytes = read.map_err(|_| too_large())?;
        self.body_room.shrink_to(BODY_COPIES * bytes.len());
        Ok(bytes)
    }

    /// Returns the response to send. Any [`ShownMail`] among its extensions is marked as read once
    /// the client has received it.
    pub(super) fn respond(self, response: Response) -> Result<Response> {
        let (mut head, body) = response.into_parts();
        let mail = head.extensions.remove::<ShownMail>();
        let length = body.size_hint().exact().map(|length| length as usize);
        if mail.is_none() && length.is_some_and(|length| length <= FREE_BYTES) {
            return Ok(Response::from_parts(head, body));
        }

        let room = match self.usage.memory.reserve_response(length.unwrap_or(0)) {
            Ok(room) => room,
            Err(full) if self.method.is_safe() => return Err(full),
            // The caller must learn how a change has ended.
            Err(_) => Room::default(),
        };
        if let Some(length) = length {
            head.headers.insert(header::CONTENT_LENGTH, length.into());
        }
        if mail.is_some() {
            let close = HeaderValue::from_static("close");
            head.headers.insert(header::CONNECTION, close);
        }

        let watching = abort_when_token_ends(self.caller, self.connection.clone());
        let sending = Sending {
            body: body.into_data_stream(),
            unsent: Bytes::new(),
            mail,
            receipts: self.usage.receipts,
            connection: self.connection,
            _room: room,
            _watching: AbortOnDropHandle::new(tokio::spawn(watching)),
        };
        let pieces = stream::try_unfold(sending, async |mut sending| {
            let piece = sending.next_piece().await?;
            Ok::<_, axum::Error>(piece.map(|piece| (piece, sending)))
        });
        Ok(Response::from_parts(head, Body::from_stream(pieces)))
    }
}

impl<S: Sync> FromRequestParts<S> for Exchange {
    type Rejection = Failure;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Failure> {
        let unguarded = || Code::Forbidden.error("the request has not been admitted");
        let given = &mut head.extensions;

        Ok(Self {
            caller: given.remove().ok_or_else(unguarded)?,
            usage: given.remove().ok_or_else(unguarded)?,
            connection: given.remove().ok_or_else(unguarded)?,
            method: head.method.clone(),
            body_room: Room::default(),
        })
    }
}

/// A response's body on its way out. The server would take a whole body at once, and drop this
/// while all of it is still unwritten. So it gets small pieces.
struct Sending {
    body: BodyDataStream,
    unsent: Bytes,
    mail: Option<ShownMail>,
    receipts: Receipts,
    connection: Connection,
    _room: Room,
    /// This holds the caller, and so the request's place among those that are open.
    _watching: AbortOnDropHandle<()>,
}

impl Sending {
    async fn next_piece(&mut self) -> Result<Option<Bytes>, axum::Error> {
        while self.unsent.is_empty() {
            let Some(more) = self.body.try_next().await? else {
                return Ok(None);
            };
            self.unsent = more;
        }

        let mut length = self.unsent.len();
        if self.mail.is_some() && self.body.is_end_stream() && length > HELD_BYTES {
            length -= HELD_BYTES;
        } else if let Some(mail) = self.mail.take_if(|_| self.body.is_end_stream()) {
            sleep(HOLD_TIME).await;
            self.receipts.mark_once_received(&self.connection, mail);
        }

        // A slice would keep the whole body in memory.
        let piece = self.unsent.split_to(length.min(PIECE_BYTES));
        Ok(Some(Bytes::copy_from_slice(&piece)))
    }
}

async fn abort_when_token_ends(caller: Caller, connection: Connection) {
    let _ = caller.while_allowed(pending::<()>()).await;
    sleep(LAST_WORDS_TIME).await;
    connection.abort();
}

/// How many times a body is in memory at once, as it is read, parsed, signed and sent.
const BODY_COPIES: usize = 5;
const PIECE_BYTES: usize = 32 << 10;
/// The end of a response with mail, without which its JSON is not whole.
const HELD_BYTES: usize = "}\n".len();
/// How long that end is held back. Most clients read ahead into a buffer of their own, and would
/// seem to have read all of a response that came in one piece.
const HOLD_TIME: Duration = Duration::from_millis(100);
/// How long a response may go on after its token has ended, so that a stream can say why it ends.
const LAST_WORDS_TIME: Duration = Duration::from_secs(2);
