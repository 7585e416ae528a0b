//! Successful responses.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::{Client, MessageId, Result};

use crate::agent::holder::note_seen;
use crate::ui::output;

pub(crate) enum Reply<T> {
    /// The fields of a JSON document.
    Fields(T),
    /// The same, with the mail that is read once it has been sent.
    WithMail(T, ShownMail),
    /// A stream or a file.
    Other(Response),
}

impl<T: Serialize> Reply<T> {
    pub(super) fn into_response(self) -> Result<Response> {
        Ok(match self {
            Self::Fields(fields) => json(output::success(&fields)?),
            Self::WithMail(fields, mail) => mail.mark_after(json(output::success(&fields)?)),
            Self::Other(response) => response,
        })
    }
}

pub(crate) fn json(document: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, document + "\n").into_response()
}

/// The mail in a response, and the connection of the agent that reads it.
#[derive(Clone)]
pub(crate) struct ShownMail {
    pub(super) client: Client,
    pub(super) ids: Vec<MessageId>,
}

impl ShownMail {
    /// Marks the mail as read once the body has been handed to the connection, and before the
    /// response ends. A caller that has gone by then leaves it unread.
    pub(super) fn mark_after(self, response: Response) -> Response {
        if self.ids.is_empty() {
            return response;
        }

        let (mut head, body) = response.into_parts();
        // With a length, the server would stop asking for the body before the marking.
        head.headers.remove(header::CONTENT_LENGTH);

        let marking = stream::once(self.mark()).filter_map(async |()| None);
        let body = Body::from_stream(body.into_data_stream().chain(marking));
        Response::from_parts(head, body)
    }

    async fn mark(self) {
        // If this fails, the mail only shows once more.
        let _ = self.client.mark(&self.ids, Stage::Read).await;
        note_seen(&self.client, &self.ids).await;
    }
}
