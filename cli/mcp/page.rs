//! Messages in a tool's result, cut to what a model's context can take.

use std::ops::Range;

use serde::Serialize;
use termlink_client::internal::read_once_shown;
use termlink_client::job::{JobId, Step};
use termlink_client::{Client, Message, MessageId, MessageWithFiles, Result};

use super::hints::TOOLS;
use crate::app::jobs::asks_a_question;
use crate::app::observer::Stderr;
use crate::app::render::{FROM_PEERS, WHO_SPEAKS};

#[derive(Serialize)]
pub(super) struct Page {
    note: &'static str,
    pub(super) messages: Vec<Excerpt>,
    more: bool,
}

impl Page {
    /// As many of the messages as fit, and at least one.
    pub(super) fn new(all: Vec<Message>, more: bool) -> Self {
        Self::from_byte(all, more, 0)
    }

    /// Like [`new`](Self::new), with each body shown from the byte `from` on.
    pub(super) fn from_byte(all: Vec<Message>, more: bool, from: usize) -> Self {
        let count = all.len();
        let mut bytes = 0;
        let mut messages = Vec::new();
        for message in all.into_iter().take(MESSAGES as usize) {
            let excerpt = Excerpt::new(MessageWithFiles::new(message), from);
            bytes += serde_json::to_vec(&excerpt).map_or(0, |json| json.len());
            if bytes > RESULT_BYTES && !messages.is_empty() {
                break;
            }
            messages.push(excerpt);
        }

        let says_who_speaks = messages
            .iter()
            .any(|one| one.mail.message.relation.is_some());
        Self {
            note: if says_who_speaks {
                WHO_SPEAKS
            } else {
                FROM_PEERS
            },
            more: more || messages.len() < count,
            messages,
        }
    }

    /// Fetches the messages' attachments, and adds the path or the error of each.
    pub(super) async fn with_files(mut self, client: &Client) -> Result<Self> {
        for excerpt in &mut self.messages {
            client
                .attachments()
                .fetch(&mut excerpt.mail, &Stderr)
                .await?;
            TOOLS.word_files([&mut excerpt.mail]);
        }
        Ok(self)
    }

    /// Like [`with_files`](Self::with_files), but not even a broken link keeps the page from its reader.
    pub(super) async fn with_available_files(mut self, client: &Client) -> Self {
        let mails: Vec<_> = self.messages.iter_mut().map(|one| &mut one.mail).collect();
        client.attachments().fetch_available(mails, &Stderr).await;
        TOOLS.word_files(self.messages.iter_mut().map(|one| &mut one.mail));
        self
    }

    /// Remembers what the agent is shown, so that its replies name these very messages.
    pub(super) async fn note_shown(&self, client: &Client) {
        note_shown(client, &self.messages).await;
    }

    /// The messages that this page shows whole, and that are therefore read once it is written out.
    pub(super) fn whole(&self) -> Vec<MessageId> {
        read_ids(&self.messages)
    }
}

/// A message with as much of its body as one result may hold.
#[derive(Serialize)]
pub(super) struct Excerpt {
    #[serde(flatten)]
    mail: MessageWithFiles,
    /// The arguments of `inbox` that give the rest of a long body.
    #[serde(skip_serializing_if = "Option::is_none")]
    rest_from_inbox: Option<Rest>,
    /// The job that it is a step of.
    #[serde(skip_serializing_if = "Option::is_none")]
    job: Option<JobId>,
    /// What its recipient does next in that job.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<&'static str>,
}

impl Excerpt {
    pub(super) fn new(mut mail: MessageWithFiles, from: usize) -> Self {
        let body = mail.message.payload.bytes();
        let shown = shown_range(body, from);
        let rest_from_inbox = (shown.end < body.len()).then_some(Rest {
            id: mail.message.id,
            from_byte: shown.end,
        });

        mail.cut_body(shown);
        let job = JobId::of(&mail.message.topic);
        let next = job.and_then(|_| next_step(&mail.message));
        Self {
            mail,
            rest_from_inbox,
            job,
            next,
        }
    }
}

/// All that the recipient of a job's message needs to know, since loading a skill can open a dialog.
fn next_step(message: &Message) -> Option<&'static str> {
    match Step::of(&message.msg_type)? {
        Step::Brief | Step::Offer => Some(
            "To take it: the `job` tool's actions `get` and `accept`. Use `reject` if it is outside \
             what your user lets you do. Once it is yours, work to the end, and always end with \
             `job_report`; a question goes there too.",
        ),
        Step::Send | Step::Respond => Some("If you own it: do this, and end with `job_report`."),
        Step::Report if asks_a_question(message) => Some(
            "If you started it: answer with the `job` tool's action `respond`, or ask your user.",
        ),
        _ => None,
    }
}

#[derive(Serialize)]
struct Rest {
    id: MessageId,
    from_byte: usize,
}

/// The messages that are read once these excerpts have been written out.
pub(super) fn read_ids<'a>(excerpts: impl IntoIterator<Item = &'a Excerpt>) -> Vec<MessageId> {
    let shown = excerpts.into_iter().map(|excerpt| &excerpt.mail);
    read_once_shown(shown).map(|message| message.id).collect()
}

/// Like [`Page::note_shown`], for excerpts that are on no page.
pub(super) async fn note_shown<'a>(
    client: &Client,
    excerpts: impl IntoIterator<Item = &'a Excerpt>,
) {
    let shown: Vec<_> = excerpts.into_iter().map(|it| it.mail.shown()).collect();
    client.shown().note(shown).await;
}

/// The bytes of `body` to show from `from` on. Text is cut between characters.
fn shown_range(body: &[u8], from: usize) -> Range<usize> {
    let boundary = |at: usize| match str::from_utf8(body) {
        Ok(text) => text.floor_char_boundary(at),
        Err(_) => at.min(body.len()),
    };
    let start = boundary(from);

    // JSON writes a control character as up to six bytes, so a body with many gets less room.
    let window = body[start..].iter().take(BODY_BYTES);
    let controls = window.filter(|byte| **byte < b' ').count();
    let room = if controls > BODY_BYTES / 8 {
        BODY_BYTES / 4
    } else {
        BODY_BYTES
    };

    start..boundary(start + room)
}

/// The most messages in one result.
pub(super) const MESSAGES: u64 = 20;
/// The most JSON for all the messages of one result.
const RESULT_BYTES: usize = 24 << 10;
/// The most of one body in one result.
const BODY_BYTES: usize = 8 << 10;
