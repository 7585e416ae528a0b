//! The hub's end of a WebSocket, which keeps no buffer between messages.
//!
//! tungstenite checks the handshake, and parses and formats each frame's header. Its own socket is
//! not used: that allocates a frame before anyone can ask the memory budget, and its buffers never
//! shrink.

#[cfg(any(test, fuzzing))]
pub(crate) mod fuzzing;
mod reader;
mod writer;

use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use termlink_protocol::{Code, Error, Result};
use tokio::sync::watch;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
pub(super) use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

pub(super) use self::reader::Reader;
pub(super) use self::writer::Writer;
use crate::service::limits::memory::Account;

/// A request for a WebSocket that is in order.
pub(super) struct Upgrade {
    response: Response,
    upgraded: OnUpgrade,
}

impl Upgrade {
    pub(super) fn check(mut request: Request) -> Result<Self> {
        let response = create_response_with_body(&request, Body::empty).map_err(|error| {
            Code::Invalid
                .error(error.to_string())
                .hint("Connect to this route with a WebSocket client.")
        })?;
        let upgraded = hyper::upgrade::on(&mut request);
        Ok(Self { response, upgraded })
    }

    /// Returns the response that accepts the request, and then runs `serve` in a task of its own.
    /// The socket takes messages of up to `message_bytes`.
    pub(super) fn accept<F: Future<Output = ()> + Send>(
        self,
        message_bytes: usize,
        account: Option<Account>,
        serve: impl FnOnce(Socket) -> F + Send + 'static,
    ) -> Response {
        let Self { response, upgraded } = self;
        tokio::spawn(async move {
            if let Ok(stream) = upgraded.await {
                serve(Socket::new(stream, message_bytes, account)).await;
            }
        });
        response
    }
}

pub(super) struct Socket {
    pub(super) reader: Reader,
    pub(super) writer: Writer,
}

impl Socket {
    fn new(stream: Upgraded, message_bytes: usize, account: Option<Account>) -> Self {
        let (input, output) = tokio::io::split(TokioIo::new(stream));
        let (ping_sender, ping_receiver) = watch::channel(Vec::new());
        Self {
            reader: Reader::new(input, message_bytes, ping_sender, account.clone()),
            writer: Writer::new(output, ping_receiver, account),
        }
    }

    /// Says why the connection ends, and returns once the client has gone.
    pub(super) async fn close(&mut self, code: CloseCode, reason: &str) {
        // Closing with input unread would reset the connection and lose the last frames.
        let _ = tokio::join!(self.writer.close(code, reason), self.reader.skip_rest());
    }
}

/// Why a socket can be used no longer.
pub(super) enum Ended {
    /// The client has closed the connection, or it broke.
    ClientGone,
    /// The hub ends the connection, and this is the last thing that the client is told.
    Refused(Error),
}

impl From<Error> for Ended {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

type Stream = TokioIo<Upgraded>;

/// Runs one read or write in the middle of a frame.
async fn transfer<T>(
    account: Option<&Account>,
    step: impl Future<Output = std::io::Result<T>>,
) -> Result<T, Ended> {
    tokio::select! {
        biased;
        outcome = step => outcome.map_err(|_| Ended::ClientGone),
        error = stalled(account) => Err(error.into()),
    }
}

/// Returns once a pause in a frame has lasted too long. A stranger has no account, and a time limit
/// of its own.
async fn stalled(account: Option<&Account>) -> Error {
    match account {
        Some(account) => account.stalled().await,
        None => std::future::pending().await,
    }
}
