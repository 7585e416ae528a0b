//! A message as readers see it, and its JSON form.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use data_encoding::BASE64;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::name::quoted;
use crate::{
    Address, Code, Error, Fingerprint, Hash, Identity, Metadata, Millis, Part, Record, Result,
    Topic, hex_bytes, meta, serde_as_text,
};

/// One stored message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// What other commands call it.
    pub id: MessageId,
    /// The topic that holds it.
    pub topic: Topic,
    /// Its place there.
    pub offset: u64,
    /// When the hub stored it.
    pub ts: Millis,
    /// The fingerprint of the key that signed it.
    pub sender_id: Fingerprint,
    /// That key's name.
    pub sender: Address,
    /// What kind of message it is.
    pub msg_type: String,
    /// Its labels.
    pub metadata: Metadata,
    /// Its content.
    #[serde(flatten)]
    pub payload: Payload,
}

impl Message {
    /// The messages that `record` shows. `author` must be the identity of its key.
    pub fn all_in(record: Record, author: &Identity) -> impl Iterator<Item = Self> + use<> {
        let (sender_id, sender) = (author.fingerprint(), author.address.clone());
        let topic_id = TopicId::of(&record.batch.topic);
        record
            .offsets()
            .zip(record.batch.parts)
            .filter_map(move |(offset, part)| {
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
                    msg_type,
                    metadata,
                    payload: Payload(body.bytes().cloned()),
                })
            })
    }

    /// The task id of its thread.
    pub fn thread(&self) -> Option<&str> {
        self.metadata.get(meta::THREAD).map(String::as_str)
    }

    /// The content as text, with replacement characters where it is not UTF-8.
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.payload.bytes())
    }
}

/// A message's content; none once it is redacted.
///
/// In JSON it is `payload` if it is UTF-8, else `payload_b64`, or `"redacted": true`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Payload(pub Option<Bytes>);

impl Payload {
    /// The content, which is empty only after redaction.
    pub fn bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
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
        let PayloadFields {
            payload,
            payload_b64,
            redacted,
        } = PayloadFields::deserialize(from)?;
        let text = payload.map(|text| text.into_owned().into_bytes());
        let binary = payload_b64.map(|code| BASE64.decode(code.as_bytes()));
        match (text, binary.transpose().map_err(Error::custom)?, redacted) {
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
    /// Its topic.
    pub topic: TopicId,
    /// Its offset.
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
        let parts = text
            .split_once('-')
            .and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()));
        parts
            .map(|(topic, offset)| Self { topic, offset })
            .ok_or_else(|| {
                Code::Invalid
                    .error(format!("{} is not a message id", quoted(text)))
                    .hint(
                        "Use the `id` that was printed with the message, such as 3fa9c2d1e0b4-12.",
                    )
            })
    }
}

serde_as_text!(MessageId);

hex_bytes!(
    /// The start of the hash of a topic's name. A hub refuses a second topic with the same id.
    TopicId, 6, "a topic id"
);

impl TopicId {
    /// The id of `topic`.
    pub fn of(topic: &Topic) -> Self {
        Self(Hash::of(&[topic.as_str().as_bytes()]).prefix())
    }
}
