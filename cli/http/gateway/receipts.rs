//! Marking mail as read once a caller has received the response that holds it.
//!
//! To have written a response proves nothing, since a small one fits the system's buffers whole. So
//! such a response is the last on its connection, and counts as received when the client then closes
//! that in good order.

use std::time::Duration;

use axum::response::Response;
use termlink_client::api::Stage;
use termlink_client::{Client, MessageId};
use termlink_host::agent::holder::note_seen;
use tokio::sync::watch;
use tokio::time::timeout;

use super::connection::Connection;

/// Who is at the other end of a server's connections.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    Client,
    /// How it closes says nothing about its client. HAProxy resets a connection that it has read whole.
    Proxy,
}

/// The mail in a response, and the connection of the agent that reads it.
#[derive(Clone)]
pub(crate) struct ShownMail {
    pub(super) client: Client,
    pub(super) ids: Vec<MessageId>,
}

impl ShownMail {
    /// Has the mail marked as read once `response` is received.
    pub(super) fn mark_after(self, mut response: Response) -> Response {
        if !self.ids.is_empty() {
            response.extensions_mut().insert(self);
        }
        response
    }

    async fn mark(self) {
        // If this fails, the mail only shows once more.
        let _ = self.client.mail().mark(&self.ids, Stage::Read).await;
        note_seen(&self.client, &self.ids).await;
    }
}

/// One caller's responses whose mail is not marked yet. Each holds a receiver of one of the channels.
#[derive(Clone)]
pub(crate) struct Receipts {
    peer: Peer,
    awaited: watch::Sender<()>,
    marking: watch::Sender<()>,
}

impl Receipts {
    pub(super) fn new(peer: Peer) -> Self {
        Self {
            peer,
            awaited: watch::Sender::default(),
            marking: watch::Sender::default(),
        }
    }

    /// Call this as the end of the response that holds `mail` goes out.
    pub(super) fn mark_once_received(&self, connection: &Connection, mail: ShownMail) {
        let is_proxy = self.peer == Peer::Proxy;
        let closed = connection.closed_in_good_order();
        let awaited = self.awaited.subscribe();
        let marking = self.marking.clone();

        tokio::spawn(async move {
            if is_proxy || closed.await.is_ok() {
                let _marking = marking.subscribe();
                drop(awaited);
                mail.mark().await;
            }
        });
    }

    /// Returns once the mail that the caller has received is marked, so that it is not given again.
    pub(super) async fn settled(&self) {
        let _ = timeout(CLOSING_TIME, self.awaited.closed()).await;
        self.marking.closed().await;
    }
}

/// How long a caller's next request waits for the close of its last connection, which it may overtake.
const CLOSING_TIME: Duration = Duration::from_secs(1);
