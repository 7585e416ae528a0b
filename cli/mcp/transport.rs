//! Stdio that marks mail as read only once the result that holds it has been written out.

mod requests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rmcp::RoleServer;
use rmcp::model::{JsonRpcMessage, RequestId};
use rmcp::service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use termlink_client::api::Stage;
use termlink_client::{Client, MessageId};
use tokio::io::{Empty, Stdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use self::requests::Incoming;

/// The mail in results that are on their way out.
#[derive(Default)]
pub(super) struct Marking {
    pending: Mutex<HashMap<RequestId, PendingMail>>,
    /// Held from before a result is written until its mail is marked.
    busy: tokio::sync::Mutex<()>,
}

impl Marking {
    /// Has the mail marked as read once the result of `request` is written out.
    pub(super) fn after_writing(
        &self,
        request: &RequestContext<RoleServer>,
        client: Client,
        read: Vec<MessageId>,
    ) {
        // A cancelled request gets no result, so its mail stays unread.
        if read.is_empty() || request.ct.is_cancelled() {
            return;
        }

        let mail = PendingMail { client, ids: read };
        self.pending().insert(request.id.clone(), mail);
    }

    /// Returns once all that the client has been given is marked, so that it is not given again.
    pub(super) async fn settled(&self) {
        drop(self.busy.lock().await);
    }

    fn pending(&self) -> MutexGuard<'_, HashMap<RequestId, PendingMail>> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The mail in one result, and the connection of the agent that reads it.
struct PendingMail {
    client: Client,
    ids: Vec<MessageId>,
}

pub(super) struct Stdio {
    /// This only writes. Its reader would drop in silence a request that it cannot parse.
    inner: AsyncRwTransport<RoleServer, Empty, Stdout>,
    incoming: mpsc::Receiver<Box<Incoming>>,
    /// The writing of a refusal, which must go on if `receive` is cancelled.
    refusing: Option<JoinHandle<std::io::Result<()>>>,
    marking: Arc<Marking>,
}

impl Stdio {
    pub(super) fn new(marking: Arc<Marking>) -> Self {
        Self {
            inner: AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout()),
            incoming: requests::from_stdin(),
            refusing: None,
            marking,
        }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = std::io::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let mail = match &item {
            JsonRpcMessage::Response(response) => self.marking.pending().remove(&response.id),
            _ => None,
        };
        let write = self.inner.send(item);
        let marking = self.marking.clone();

        async move {
            let Some(mail) = mail else {
                return write.await;
            };

            let _busy = marking.busy.lock().await;
            write.await?;
            // If this fails, the mail only shows once more.
            let _ = mail.client.mail().mark(&mail.ids, Stage::Read).await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        loop {
            if let Some(refusing) = &mut self.refusing {
                let _ = refusing.await;
                self.refusing = None;
            }

            match *self.incoming.recv().await? {
                Incoming::Message(message) => return Some(message),
                Incoming::Refused(response) => {
                    self.refusing = Some(tokio::spawn(self.inner.send(response)));
                }
            }
        }
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.inner.close().await
    }
}
