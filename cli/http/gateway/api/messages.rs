//! One message by its id: its content, its files and its receipts.

use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Receipt, Stage};
use termlink_client::files::IoContext;
use termlink_client::{Attachment, Client, Code, Message, MessageId, Result, Tracking};
use tokio_util::io::ReaderStream;

use super::views::{Empty, MessageView};
use crate::app::input::Until;
use crate::app::observer::Stderr;
use crate::app::scope::{Permission, Scope};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// Get a message. This does not mark it as read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetMessage {
    /// The message's id.
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct OneMessage {
    message: MessageView,
}

impl Operation for GetMessage {
    const ROUTE: Route = Route::GET.at("/v1/messages/{id}").needs(READERS);
    type Output = OneMessage;

    async fn run(self, call: Call) -> Outcome<OneMessage> {
        let client = call.client().await?;
        let message = readable_message(call.scope(), &client, &self.id).await?;

        let message = MessageView::whole(message);
        call.caller.note_shown(&client, vec![message.shown()]).await;
        Ok(Reply::Fields(OneMessage { message }))
    }
}

/// See whether a message that you sent is stored, notified, read or answered.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetStatus {
    /// The message's id.
    id: String,
    /// Wait until it is read, or answered. After the timeout, `state` says how far it is.
    wait: Option<Until>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct MessageStatus {
    /// The stage that it has reached with every recipient.
    state: Stage,
    receipts: Vec<Receipt>,
    /// The first answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<MessageView>,
}

impl Operation for GetStatus {
    const ROUTE: Route = Route::GET
        .at("/v1/messages/{id}/status")
        .needs(&[Permission::Contact]);
    type Output = MessageStatus;

    async fn run(self, call: Call) -> Outcome<MessageStatus> {
        let client = call.client().await?;
        let message = readable_message(call.scope(), &client, &self.id).await?;

        let tracking = Tracking::until(self.wait.map(Stage::from)).allow_timeout();
        let waiting = call.waiting(&client);
        let progress = waiting
            .mail()
            .track(message.id, tracking, &Stderr)
            .await?
            .progress;
        let answer = progress.answer.map(MessageView::whole);
        let shown = answer.iter().map(MessageView::shown).collect();
        call.caller.note_shown(&client, shown).await;

        Ok(Reply::Fields(MessageStatus {
            state: progress.state,
            receipts: progress.receipts,
            answer,
        }))
    }
}

/// Download a file that is attached to a message. Its hash is checked first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetFile {
    /// The message's id.
    id: String,
    /// The file's place in `attachments`, from 0.
    index: usize,
}

impl Operation for GetFile {
    const ROUTE: Route = Route::GET
        .at("/v1/messages/{id}/files/{index}")
        .needs(READERS)
        .also_gives(BYTES);
    type Output = Empty;

    async fn run(self, call: Call) -> Outcome<Empty> {
        let client = call.client().await?;
        let message = readable_message(call.scope(), &client, &self.id).await?;

        // This host may still hold a copy of a redacted message's file.
        let files = Attachment::all_in(&message.metadata)?;
        let file = files.get(self.index);
        let Some(file) = file.filter(|_| message.payload.0.is_some()) else {
            let error = Code::NotFound.error(format!("{} has no file {}", message.id, self.index));
            return Err(error.hint("Its `attachments` list the files.").into());
        };

        let path = client
            .attachments()
            .download(&message, file, |_, _| {})
            .await?;
        let content = tokio::fs::File::open(&path).await.at(&path)?;
        let headers = [
            (header::CONTENT_TYPE, BYTES),
            (header::CONTENT_DISPOSITION, "attachment"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        let body = Body::from_stream(ReaderStream::new(content));
        Ok(Reply::Other((headers, body).into_response()))
    }
}

/// The message with this id, if `scope` covers its topic or it is the agent's mail.
pub(in crate::http::gateway) async fn readable_message(
    scope: &Scope,
    client: &Client,
    id: &str,
) -> Result<Message> {
    let message = client.messages().get(id.parse()?).await?;
    let is_mail = message
        .mentions()
        .contains(&client.identity().fingerprint());
    if !(is_mail && scope.allows(Permission::Contact)) {
        scope.require_reading(&message.topic)?;
    }
    Ok(message)
}

/// Fails unless `scope` may answer this message, which writes to its topic.
pub(in crate::http::gateway) async fn require_replying(
    scope: &Scope,
    client: &Client,
    id: &str,
) -> Result<MessageId> {
    let question = readable_message(scope, client, id).await?;
    scope.require_posting(&question.topic)?;
    Ok(question.id)
}

const READERS: &[Permission] = &[Permission::Read, Permission::Contact, Permission::Jobs];
const BYTES: &str = "application/octet-stream";
