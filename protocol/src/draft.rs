//! A message before it is signed, and the metadata keys that have a meaning.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::limits::{self, BODY_BYTES, LIST_ITEMS, METADATA_BYTES};
use crate::{Attachment, Code, Fingerprint, Payload, Result, ThreadId, invariant};

/// A message's labels: text keys with text values.
pub type Metadata = BTreeMap<String, String>;

/// The metadata keys that the hub interprets.
pub mod meta {
    /// The task id of the message's thread.
    pub const THREAD: &str = "_thread";
    /// The decimal offset of the message that this one answers.
    pub const IN_REPLY_TO: &str = "in_reply_to";
    /// The fingerprints of those who are mentioned, with commas between.
    pub const MENTIONS: &str = "mentions";
    /// The message's files, as a JSON list of [`Attachment`](crate::Attachment).
    pub const ATTACHMENTS: &str = "attachments";
    /// In a redaction record: the decimal offset of the message whose body is erased.
    pub const REDACTS: &str = "redacts";
}

/// What an author wants to say.
///
/// ```
/// # use termlink_protocol::Draft;
/// let draft = Draft::chat("[t-7] done").with("commit", "9f2c").ready()?;
/// assert_eq!(draft.metadata["_thread"], "T-7");
/// # termlink_protocol::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Draft {
    /// What kind of message this is.
    pub msg_type: String,
    /// Its labels.
    pub metadata: Metadata,
    /// Its content: any bytes.
    #[serde(flatten, serialize_with = "write_body", deserialize_with = "read_body")]
    pub body: Bytes,
}

impl Draft {
    /// The type of a contact or a reply.
    pub const CHAT: &str = "chat";
    /// The type of a message that only tests the way to the hub, and is no one's mail.
    pub const PROBE: &str = "probe";
    /// The type of a [redaction record](Self::redaction), which no ordinary post may have.
    pub const REDACTION: &str = "redaction";

    /// A message of any type.
    pub fn new(msg_type: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self {
            msg_type: msg_type.into(),
            metadata: Metadata::new(),
            body: body.into(),
        }
    }

    /// A `note`, the usual type on a channel.
    pub fn note(body: impl Into<Bytes>) -> Self {
        Self::new("note", body)
    }

    /// A `chat`, the type of a contact.
    pub fn chat(body: impl Into<Bytes>) -> Self {
        Self::new(Self::CHAT, body)
    }

    /// The record that accounts for the erasure of the body at `offset`.
    pub fn redaction(offset: u64) -> Self {
        Self::new(Self::REDACTION, format!("redacted #{offset}")).with(meta::REDACTS, offset)
    }

    /// Sets one metadata key.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.metadata.insert(key.into(), value.to_string());
        self
    }

    /// Puts the message in a thread.
    #[must_use]
    pub fn thread(self, thread: &ThreadId) -> Self {
        self.with(meta::THREAD, thread)
    }

    /// Links the message to an earlier one in the same topic.
    #[must_use]
    pub fn reply_to(self, offset: u64) -> Self {
        self.with(meta::IN_REPLY_TO, offset)
    }

    /// Calls a peer's attention to the message.
    #[must_use]
    pub fn mention(mut self, peer: Fingerprint) -> Self {
        let list = self.metadata.entry(meta::MENTIONS.to_owned()).or_default();
        *list = if list.is_empty() {
            peer.to_string()
        } else {
            format!("{list},{peer}")
        };
        self
    }

    /// Attaches files that were uploaded.
    #[must_use]
    pub fn attach(self, files: &[Attachment]) -> Self {
        if files.is_empty() {
            self
        } else {
            self.with(meta::ATTACHMENTS, serde_json::json!(files))
        }
    }

    /// Takes the thread from a `[T-…]` prefix, then applies the checks that need no hub.
    pub fn ready(mut self) -> Result<Self> {
        let named = self
            .metadata
            .get(meta::THREAD)
            .map(|id| id.parse())
            .transpose()?;
        if let Some(thread) = named.or_else(|| ThreadId::from_prefix(&self.body)) {
            self = self.thread(&thread);
        }
        check(&self.msg_type, &self.metadata, &self.body)?;
        Ok(self)
    }

    /// How many bytes it adds to a batch.
    pub fn encoded_len(&self) -> usize {
        const FRAMING: usize = 1 + 2 + 16 + 4;
        FRAMING + self.msg_type.len() + metadata_len(&self.metadata) + self.body.len()
    }
}

/// The rules for one new message, the same in the client and in the hub.
pub(crate) fn check(msg_type: &str, metadata: &Metadata, body: &[u8]) -> Result<()> {
    if body.is_empty() {
        return Err(Code::Invalid
            .error("the message is empty")
            .hint("Give it some content."));
    }
    limits::check("bytes in the body", body.len(), BODY_BYTES)?;
    limits::check("bytes of metadata", metadata_len(metadata), METADATA_BYTES)?;
    if metadata.contains_key("") {
        return Err(Code::Invalid.error("a metadata key is empty"));
    }
    limits::check("mentions", mentions(metadata)?.len(), LIST_ITEMS)?;
    Attachment::all_in(metadata)?;
    invariant::typed(msg_type)?;
    invariant::threaded(metadata, body)?;
    // Only the store knows the offset, so this checks the link's form alone.
    invariant::linked(metadata, u64::MAX)
}

pub(crate) fn mentions(metadata: &Metadata) -> Result<Vec<Fingerprint>> {
    let list = metadata
        .get(meta::MENTIONS)
        .into_iter()
        .flat_map(|list| list.split(','));
    list.map(str::parse)
        .collect::<Result<_>>()
        .map_err(|error| {
            error
                .context("metadata.mentions")
                .hint("Use `--mention AGENT`, which fills it in.")
        })
}

fn write_body<S: serde::Serializer>(body: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&Payload(Some(body.clone())), to)
}

fn read_body<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    serde::Deserialize::deserialize(from).map(|Payload(body)| body.unwrap_or_default())
}

/// How many bytes `metadata` takes in a batch.
pub fn metadata_len(metadata: &Metadata) -> usize {
    2 + metadata
        .iter()
        .map(|(key, value)| 4 + key.len() + value.len())
        .sum::<usize>()
}
