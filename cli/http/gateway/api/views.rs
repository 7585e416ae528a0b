//! Messages in a response.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::internal::Shown;
use termlink_client::protocol::MessageHash;
use termlink_client::{Attachment, Message, Messages};

#[derive(Serialize, JsonSchema)]
pub(crate) struct MessageView {
    #[serde(flatten)]
    pub(crate) message: Message,
    /// What tells it from any other message that has had its id. A reply can name it.
    hash: MessageHash,
    /// Its files, which `/v1/messages/{id}/files/{index}` gives.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Attachment>,
    /// Whether `preview` has left out part of the body.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cut: bool,
}

impl MessageView {
    pub(crate) fn whole(message: Message) -> Self {
        let is_redacted = message.payload.0.is_none();
        let mut attachments = Attachment::all_in(&message.metadata).unwrap_or_default();
        if is_redacted {
            attachments.clear();
        }

        Self {
            hash: message.hash(),
            message,
            attachments,
            cut: false,
        }
    }

    pub(crate) fn shown(&self) -> Shown {
        if self.cut {
            Shown::in_passing(&self.message)
        } else {
            Shown::whole(&self.message)
        }
    }

    /// With `preview`, only the start of the body.
    pub(crate) fn new(message: Message, preview: bool) -> Self {
        let mut view = Self::whole(message);
        if preview && let Some(body) = &mut view.message.payload.0 {
            let end = match str::from_utf8(body) {
                Ok(text) => text.floor_char_boundary(PREVIEW_BYTES),
                Err(_) => PREVIEW_BYTES,
            };
            view.cut = end < body.len();
            // A copy, so that the rest of the body is freed.
            *body = body[..end.min(body.len())].to_vec().into();
        }
        view
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct MessageList {
    pub(crate) messages: Vec<MessageView>,
    /// Whether the list goes on.
    pub(crate) more: bool,
}

impl MessageList {
    pub(crate) fn shown(&self) -> Vec<Shown> {
        self.messages.iter().map(MessageView::shown).collect()
    }

    pub(crate) fn new(list: Messages, preview: bool) -> Self {
        let view = |message| MessageView::new(message, preview);
        Self {
            messages: list.messages.into_iter().map(view).collect(),
            more: list.more,
        }
    }
}

/// A result with nothing to say but `ok`.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Empty {}

/// How many messages a list has unless another `limit` is given.
pub(crate) const PAGE_MESSAGES: u64 = 100;
const PREVIEW_BYTES: usize = 2000;
