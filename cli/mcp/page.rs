//! Messages in a tool's result, cut to what a model's context can take.

use serde::Serialize;
use termlink_client::protocol::Payload;
use termlink_client::{Client, Message, MessageId, Result};

use crate::attachments::{LocalFile, Opened};
use crate::ui::render::FROM_PEERS;

pub(super) const MESSAGES: u64 = 20;
/// Of JSON, for all the messages of one result.
const RESULT_BYTES: usize = 24 << 10;
/// Of one body in one result. JSON can make text six times as long.
const BODY_BYTES: usize = 8 << 10;

#[derive(Serialize)]
pub(super) struct Page {
    note: &'static str,
    pub(super) messages: Vec<Excerpt>,
    more: bool,
}

#[derive(Serialize)]
pub(super) struct Excerpt {
    #[serde(flatten)]
    message: Message,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<LocalFile>,
    /// The arguments of `inbox` that give the rest of a long body.
    #[serde(skip_serializing_if = "Option::is_none")]
    rest_from_inbox: Option<Rest>,
}

#[derive(Serialize)]
struct Rest {
    id: MessageId,
    from_byte: usize,
}

impl Page {
    pub(super) fn new(all: Vec<Message>, more: bool) -> Self {
        Self::from_byte(all, more, 0)
    }

    pub(super) fn from_byte(all: Vec<Message>, more: bool, from: usize) -> Self {
        let (count, mut bytes, mut messages) = (all.len(), 0, Vec::new());
        for excerpt in all
            .into_iter()
            .take(MESSAGES as usize)
            .map(|message| Excerpt::new(message, from))
        {
            bytes += serde_json::to_vec(&excerpt).map_or(0, |json| json.len());
            if bytes > RESULT_BYTES && !messages.is_empty() {
                break;
            }
            messages.push(excerpt);
        }
        Self {
            note: FROM_PEERS,
            more: more || messages.len() < count,
            messages,
        }
    }

    /// Fetches the messages' attachments, and adds their paths.
    pub(super) async fn with_files(mut self, client: &Client) -> Result<Self> {
        for excerpt in &mut self.messages {
            excerpt.attachments = Opened::new(client, excerpt.message.clone())
                .await?
                .attachments;
        }
        Ok(self)
    }

    /// The messages whose end this page shows.
    pub(super) fn whole(&self) -> Vec<MessageId> {
        self.messages.iter().filter_map(Excerpt::whole).collect()
    }
}

impl Excerpt {
    pub(super) fn new(mut message: Message, from: usize) -> Self {
        let body = message.payload.0.clone().unwrap_or_default();
        let cut = |at: usize| {
            str::from_utf8(&body).map_or(at.min(body.len()), |text| text.floor_char_boundary(at))
        };
        let start = cut(from);
        let escaped = body[start..]
            .iter()
            .take(BODY_BYTES)
            .filter(|byte| **byte < b' ')
            .count()
            > BODY_BYTES / 8;
        let end = cut(start + if escaped { BODY_BYTES / 4 } else { BODY_BYTES });
        message.payload = Payload(message.payload.0.map(|body| body.slice(start..end)));
        Self {
            rest_from_inbox: (end < body.len()).then_some(Rest {
                id: message.id,
                from_byte: end,
            }),
            attachments: Vec::new(),
            message,
        }
    }

    pub(super) fn whole(&self) -> Option<MessageId> {
        self.rest_from_inbox.is_none().then_some(self.message.id)
    }
}
