//! A message before it is signed, and the metadata keys that have a meaning.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::limits::{self, BODY_BYTES, LIST_ITEMS, Limit, METADATA_BYTES};
use crate::{Attachment, Code, Detail, Fingerprint, Payload, Result, ThreadId, invariant};

/// A message's metadata, which maps text keys to text values.
pub type Metadata = BTreeMap<String, String>;

/// The metadata keys that the hub interprets.
pub mod meta {
    /// The metadata key for the task id of the message's thread.
    pub const THREAD: &str = "_thread";
    /// The metadata key for the decimal offset of the message that this one answers.
    pub const IN_REPLY_TO: &str = "in_reply_to";
    /// The metadata key for the [`Reference`](crate::Reference) of the message that this one's
    /// author was shown and acts on. The hub refuses the post if the topic has another there.
    pub const SHOWN: &str = "_shown";
    /// The metadata key for the fingerprints of the mentioned members, separated by commas.
    pub const MENTIONS: &str = "mentions";
    /// The metadata key for the message's files, as a JSON list of
    /// [`Attachment`](crate::Attachment).
    pub const ATTACHMENTS: &str = "attachments";
    /// The metadata key in which a redaction record gives the decimal offset of the erased message.
    pub const REDACTS: &str = "redacts";
    /// The metadata key that, if `true`, delivers mail without waking its recipient.
    pub const NO_WAKE: &str = "_no_wake";
    /// The metadata key that names the agent, or the harness, which has sent a message in its
    /// person's name. Such a message is not the person's own word.
    pub const VIA_AGENT: &str = "_via_agent";
}

/// A message that has not been signed yet.
///
/// ```
/// # use termlink_protocol::Draft;
/// let draft = Draft::chat("[t-7] done").with("commit", "9f2c").ready()?;
/// assert_eq!(draft.metadata["_thread"], "T-7");
/// # termlink_protocol::Result::<()>::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Draft {
    /// The message's type, such as `note` or `chat`.
    pub msg_type: String,
    /// The message's metadata.
    pub metadata: Metadata,
    /// The message's content, which may be any bytes.
    #[serde(flatten, serialize_with = "write_body", deserialize_with = "read_body")]
    pub body: Bytes,
}

impl Draft {
    /// The message type of a contact or a reply.
    pub const CHAT: &str = "chat";
    /// The message type that only tests the connection to the hub, and is no one's mail.
    pub const PROBE: &str = "probe";
    /// The message type of a [redaction record](Self::redaction), which no ordinary post may have.
    pub const REDACTION: &str = "redaction";

    /// Makes a draft of any message type, with no metadata.
    pub fn new(msg_type: impl Into<String>, body: impl Into<Bytes>) -> Self {
        Self {
            msg_type: msg_type.into(),
            metadata: Metadata::new(),
            body: body.into(),
        }
    }

    /// Makes a draft of type `note`, which is the usual type on a channel.
    pub fn note(body: impl Into<Bytes>) -> Self {
        Self::new("note", body)
    }

    /// Makes a draft of type `chat`, which is the type of a contact.
    pub fn chat(body: impl Into<Bytes>) -> Self {
        Self::new(Self::CHAT, body)
    }

    /// Makes the redaction record that explains why the body at `offset` is erased.
    pub fn redaction(offset: u64) -> Self {
        Self::new(Self::REDACTION, format!("redacted #{offset}")).with(meta::REDACTS, offset)
    }

    /// Sets one key in the message's metadata.
    #[must_use]
    pub fn with(mut self, key: impl Into<String>, value: impl ToString) -> Self {
        self.metadata.insert(key.into(), value.to_string());
        self
    }

    /// Puts the message in a thread.
    #[must_use]
    pub fn thread(self, thread: &ThreadId) -> Self {
        self.with(meta::THREAD, thread.signed())
    }

    /// Links the message to an earlier one in the same topic.
    #[must_use]
    pub fn reply_to(self, offset: u64) -> Self {
        self.with(meta::IN_REPLY_TO, offset)
    }

    /// Has the hub store the message only if its topic still holds the one that its author saw.
    #[must_use]
    pub fn based_on(self, shown: crate::Reference) -> Self {
        self.with(meta::SHOWN, shown)
    }

    /// Mentions a peer, who then gets the message as mail.
    #[must_use]
    pub fn mention(mut self, peer: Fingerprint) -> Self {
        let list = self.metadata.entry(meta::MENTIONS.to_owned()).or_default();
        if !list.is_empty() {
            list.push(',');
        }
        list.push_str(&peer.to_string());
        self
    }

    /// Delivers the message without starting a turn of its recipient.
    #[must_use]
    pub fn no_wake(self) -> Self {
        self.with(meta::NO_WAKE, true)
    }

    /// Attaches files that were already uploaded to the hub.
    #[must_use]
    pub fn attach(self, files: &[Attachment]) -> Self {
        if files.is_empty() {
            self
        } else {
            self.with(meta::ATTACHMENTS, serde_json::json!(files))
        }
    }

    /// Prepares the draft for signing, and fails if it breaks a rule that needs no hub to check.
    ///
    /// A draft that names no thread takes the [one that its body begins with](ThreadId::leading).
    pub fn ready(mut self) -> Result<Self> {
        let thread = match self.metadata.get(meta::THREAD) {
            Some(id) => Some(id.parse()?),
            None => ThreadId::leading(&self.body),
        };
        if let Some(thread) = thread {
            self = self.thread(&thread);
        }

        check(&self.msg_type, &self.metadata, &self.body)?;
        Ok(self)
    }

    /// How many bytes the draft adds to an encoded batch.
    pub fn encoded_len(&self) -> usize {
        const FRAMING: usize = 1 + 2 + 16 + 4;
        FRAMING + self.msg_type.len() + metadata_len(&self.metadata) + self.body.len()
    }
}

/// Checks one new message. The client and the hub both apply these rules.
pub(crate) fn check(msg_type: &str, metadata: &Metadata, body: &[u8]) -> Result<()> {
    if body.is_empty() {
        return Err(Code::Invalid
            .error("the message is empty")
            .hint("Give it some content."));
    }
    Limit::Body.check("bytes in the body", body.len(), BODY_BYTES)?;
    Limit::Metadata.check("bytes of metadata", metadata_len(metadata), METADATA_BYTES)?;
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
    let Some(list) = metadata.get(meta::MENTIONS) else {
        return Ok(Vec::new());
    };

    let fingerprints: Result<Vec<_>> = list.split(',').map(str::parse).collect();
    fingerprints.map_err(|error| {
        error
            .context("metadata.mentions")
            .detail(Detail::BadMentions)
    })
}

fn write_body<S: serde::Serializer>(body: &Bytes, to: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&Payload(Some(body.clone())), to)
}

fn read_body<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    let Payload(body) = serde::Deserialize::deserialize(from)?;
    Ok(body.unwrap_or_default())
}

/// How many bytes `metadata` takes in a batch.
pub fn metadata_len(metadata: &Metadata) -> usize {
    // The number of entries takes two bytes, and so does the length of each key and value.
    let mut len = 2;
    for (key, value) in metadata {
        len += 2 + key.len() + 2 + value.len();
    }
    len
}
