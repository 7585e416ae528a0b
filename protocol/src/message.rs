//! A message as readers see it, and its JSON form.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use data_encoding::BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::name::quoted;
use crate::reference::PlaceInBatch;
use crate::thread::FOREIGN_PREFIX;
use crate::{
    Address, Code, Error, Fingerprint, Hash, Identity, Metadata, Millis, Part, Record, Relation,
    Result, ThreadId, Topic, hex_bytes, meta, serde_as_text,
};

/// A stored message, as its readers see it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Message {
    /// The id by which requests and commands refer to the message.
    pub id: MessageId,
    /// The topic that holds the message.
    pub topic: Topic,
    /// The message's position in its topic, counted from 0.
    pub offset: u64,
    /// When the hub stored the message.
    pub ts: Millis,
    /// The fingerprint of the key that signed the message.
    pub sender_id: Fingerprint,
    /// The address of the message's author.
    pub sender: Address,
    /// What its author is to its reader. Only mail and a job's messages have this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relation: Option<Relation>,
    /// The message's type, such as `note` or `chat`.
    pub msg_type: String,
    /// The message's metadata, with its thread as people write it.
    pub metadata: Metadata,
    /// The message's content, unless it was redacted.
    #[serde(flatten)]
    #[cfg_attr(feature = "schemars", schemars(with = "PayloadFields<'static>"))]
    pub payload: Payload,
    #[serde(skip)]
    pub(crate) place: PlaceInBatch,
}

impl Message {
    /// Yields the messages of `record` that are not omitted. `author` must be the identity of the
    /// key that signed it.
    pub fn all_in(record: Record, author: &Identity) -> impl Iterator<Item = Self> + use<> {
        Self::as_signed(record, author).map(Self::for_readers)
    }

    /// Like [`all_in`](Self::all_in), with the metadata exactly as it was signed.
    pub(crate) fn as_signed(
        record: Record,
        author: &Identity,
    ) -> impl Iterator<Item = Self> + use<> {
        let sender_id = author.fingerprint();
        let sender = author.address.clone();
        let topic_id = TopicId::of(&record.batch.topic);

        let parts = record.offsets().zip(record.batch.parts);
        parts.filter_map(move |(offset, part)| {
            let Part::Shown {
                msg_type,
                metadata,
                body,
            } = part
            else {
                return None;
            };
            Some(Self {
                id: MessageId {
                    topic: topic_id,
                    offset,
                },
                topic: record.batch.topic.clone(),
                offset,
                ts: record.ts,
                sender_id,
                sender: sender.clone(),
                relation: None,
                msg_type,
                metadata,
                payload: Payload(body.bytes().cloned()),
                place: PlaceInBatch {
                    signature: record.batch.signature,
                    index: (offset - record.offset) as u16,
                },
            })
        })
    }

    fn for_readers(mut self) -> Self {
        // Only the hub needs this, and it would fill a model's context with hashes.
        self.metadata.remove(meta::SHOWN);

        if let Some(text) = self.metadata.get_mut(meta::THREAD)
            && text.starts_with(FOREIGN_PREFIX)
            && let Ok(thread) = text.parse::<ThreadId>()
        {
            *text = thread.to_string();
        }
        self
    }

    /// The task id of the message's thread, if it is in one.
    pub fn thread(&self) -> Option<&str> {
        self.metadata.get(meta::THREAD).map(String::as_str)
    }

    /// The fingerprints of those whom the message mentions, and who so get it as mail.
    pub fn mentions(&self) -> Vec<Fingerprint> {
        crate::draft::mentions(&self.metadata).unwrap_or_default()
    }

    /// The message's content as text, with replacement characters where it is not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.payload.bytes())
    }
}

/// A message's content, which is `None` once the message is redacted.
///
/// In JSON it is `payload` if it is UTF-8, else `payload_b64`, or `"redacted": true`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload(pub Option<Bytes>);

impl Payload {
    /// The payload's bytes, which are empty only after redaction.
    pub fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
struct PayloadFields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_b64: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    redacted: bool,
}

impl Serialize for Payload {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields = PayloadFields::default();
        match self.0.as_deref().map(str::from_utf8) {
            Some(Ok(text)) => fields.payload = Some(text.into()),
            Some(Err(_)) => fields.payload_b64 = Some(BASE64.encode(self.bytes())),
            None => fields.redacted = true,
        }
        fields.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        let fields = PayloadFields::deserialize(from)?;
        let text = fields.payload.map(|text| text.into_owned().into_bytes());
        let binary = match fields.payload_b64 {
            Some(encoded) => Some(BASE64.decode(encoded.as_bytes()).map_err(Error::custom)?),
            None => None,
        };

        match (text, binary, fields.redacted) {
            (None, None, true) => Ok(Self(None)),
            (Some(bytes), None, false) | (None, Some(bytes), false) => Ok(Self(Some(bytes.into()))),
            (Some(text), Some(bytes), false) if text == bytes => Ok(Self(Some(bytes.into()))),
            _ => Err(Error::custom(
                "a message has one of payload, payload_b64 and redacted",
            )),
        }
    }
}

/// A short name for one message, such as `3fa9c2d1e0b4-12`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    /// The id of the topic that holds the message.
    pub topic: TopicId,
    /// The message's offset in its topic.
    pub offset: u64,
}

impl MessageId {
    /// The id of the message at `offset` in `topic`.
    pub fn new(topic: &Topic, offset: u64) -> Self {
        Self {
            topic: TopicId::of(topic),
            offset,
        }
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.offset)
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((topic, offset)) = text.split_once('-')
            && let Ok(topic) = topic.parse()
            && let Ok(offset) = offset.parse()
        {
            return Ok(Self { topic, offset });
        }
        Err(Code::Invalid
            .error(format!("{} is not a message id", quoted(text)))
            .hint("Use the `id` that was printed with the message, such as 3fa9c2d1e0b4-12."))
    }
}

serde_as_text!(MessageId);

hex_bytes!(
    /// The start of the hash of a topic's name. A hub refuses a second topic with the same id.
    TopicId, 6, "a topic id"
);

impl TopicId {
    /// Computes the id of `topic` from its name.
    pub fn of(topic: &Topic) -> Self {
        Self(Hash::of(&[topic.as_str().as_bytes()]).prefix())
    }
}
