//! Stdio that marks mail as read only once the result that holds it has been written out.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use rmcp::RoleServer;
use rmcp::model::{JsonRpcMessage, RequestId};
use rmcp::service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use termlink_client::api::Stage;
use termlink_client::protocol::limits::JSON_MESSAGE_BYTES;
use termlink_client::{Client, MessageId};
use tokio::io::{Stdin, Stdout};

/// The mail in results that are on their way out.
#[derive(Default)]
pub(super) struct Marking {
    due: Mutex<HashMap<RequestId, (Client, Vec<MessageId>)>>,
    /// Held from before a result is written until its mail is marked.
    busy: tokio::sync::Mutex<()>,
}

impl Marking {
    pub(super) fn after_writing(
        &self,
        request: &RequestContext<RoleServer>,
        client: Client,
        read: Vec<MessageId>,
    ) {
        if !read.is_empty() && !request.ct.is_cancelled() {
            self.due
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(request.id.clone(), (client, read));
        }
    }

    /// Returns once all that the client has been given is marked, so that it is not given again.
    pub(super) async fn settled(&self) {
        drop(self.busy.lock().await);
    }
}

pub(super) struct Stdio {
    inner: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    marking: Arc<Marking>,
}

impl Stdio {
    pub(super) fn new(marking: Arc<Marking>) -> Self {
        let inner = AsyncRwTransport::new(tokio::io::stdin(), tokio::io::stdout())
            .with_max_line_length(JSON_MESSAGE_BYTES);
        Self { inner, marking }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = std::io::Error;

    fn send(
        &mut self,
        item: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        let due = match &item {
            JsonRpcMessage::Response(response) => self
                .marking
                .due
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .remove(&response.id),
            _ => None,
        };
        let (write, marking) = (self.inner.send(item), self.marking.clone());
        async move {
            let Some((client, read)) = due else {
                return write.await;
            };
            let _busy = marking.busy.lock().await;
            write.await?;
            // If this fails, the mail only shows once more.
            let _ = client.mark(&read, Stage::Read).await;
            Ok(())
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        self.inner.receive().await
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.inner.close().await
    }
}
