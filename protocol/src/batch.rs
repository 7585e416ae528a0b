//! A batch: messages for one topic under one signature, encoded alike on the wire and on disk.

use bytes::Bytes;

use crate::codec::{Put, Reader, malformed};
use crate::limits::{BATCH_BYTES, BATCH_MESSAGES, Limit};
use crate::statement::{self, Statement};
use crate::{
    Code, Draft, Fingerprint, Hash, Metadata, Millis, PublicKey, Result, SecretKey, Signature,
    Topic, draft, hex_bytes,
};

/// The messages of one post, which are signed together and stored all or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The topic that the batch is posted to.
    pub topic: Topic,
    /// The key that signed the batch.
    pub author: PublicKey,
    /// The id by which a hub recognises a retry of the batch.
    pub id: BatchId,
    /// The time on the author's clock at signing. No rule depends on it.
    pub time: Millis,
    /// The author's signature over [`statement::batch`].
    pub signature: Signature,
    /// The batch's messages, in order.
    pub parts: Vec<Part>,
}

impl Batch {
    /// Checks and signs `drafts`. `salt` must give fresh random bytes at each call.
    pub fn sign(
        key: &SecretKey,
        hub: &PublicKey,
        topic: Topic,
        (id, time): (BatchId, Millis),
        drafts: Vec<Draft>,
        mut salt: impl FnMut() -> [u8; 16],
    ) -> Result<Self> {
        check_count(drafts.len())?;
        let mut parts = Vec::with_capacity(drafts.len());
        for draft in drafts {
            let draft = draft.ready()?;
            parts.push(Part::Shown {
                msg_type: draft.msg_type,
                metadata: draft.metadata,
                body: Body::Kept {
                    salt: salt(),
                    bytes: draft.body,
                },
            });
        }

        // The signature covers all the other fields, so it is filled in last.
        let mut batch = Self {
            topic,
            author: key.public(),
            id,
            time,
            signature: Signature([0; 64]),
            parts,
        };
        batch.signature = key.sign(&statement::batch(hub, &batch));
        Ok(batch)
    }

    /// Checks the batch's signature, and returns the bytes that it covers.
    pub fn check_signature(&self, hub: &PublicKey) -> Result<Statement> {
        let signed = statement::batch(hub, self);
        if !self.author.signed(&signed, &self.signature) {
            return Err(Code::BadSignature.error("the signature does not match the message"));
        }
        Ok(signed)
    }

    /// The members who get `part` as mail: the other side of a direct topic, and those whom it
    /// mentions.
    pub fn recipients(&self, part: &Part) -> Vec<Fingerprint> {
        // Only a direct topic needs the author's fingerprint, which takes a hash to compute.
        let mut other_side = None;
        if self.topic.sides().is_some() {
            other_side = self.topic.other_side(self.author.fingerprint());
        }

        let is_own_probe = part.is(Draft::PROBE) && other_side == Some(self.author.fingerprint());
        if is_own_probe || part.is(Draft::REDACTION) {
            return Vec::new();
        }
        other_side.into_iter().chain(part.mentions()).collect()
    }

    /// A hash of the batch's messages that leaves out their salts.
    ///
    /// A hub keeps this hash to recognise a retry after the original messages have expired.
    pub fn content_hash(&self) -> Hash {
        let mut content = Vec::new();
        for part in &self.parts {
            if let Part::Shown {
                msg_type,
                metadata,
                body: Body::Kept { bytes, .. },
            } = part
            {
                encode_labels(&mut content, msg_type, &what_it_says(metadata));
                content.blob(bytes);
            } else {
                content.raw(&part.digest().0);
            }
        }
        Hash::of(&[&content])
    }

    /// Encodes the batch, and fails if it is larger than a hub accepts.
    pub fn to_bytes(&self) -> Result<Bytes> {
        let mut out = Vec::with_capacity(self.size_hint());
        self.encode(&mut out);
        Limit::Batch.check("bytes in the batch", out.len(), BATCH_BYTES)?;
        Ok(out.into())
    }

    /// An estimate of how many bytes the batch takes as a record.
    pub fn size_hint(&self) -> usize {
        const HEADER_BYTES: usize = 256;
        HEADER_BYTES + self.parts.iter().map(Part::size_hint).sum::<usize>()
    }

    /// Decodes exactly one batch.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        Limit::Batch.check("bytes in the batch", bytes.len(), BATCH_BYTES)?;
        let mut from = Reader::new(bytes);
        let batch = Self::decode(&mut from)?;
        from.finish()?;
        Ok(batch)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.text(self.topic.as_str())
            .raw(&self.author.0)
            .raw(&self.id.0)
            .u64(self.time)
            .raw(&self.signature.0);

        out.u16(self.parts.len() as u16);
        for part in &self.parts {
            part.encode(out);
        }
    }

    pub(crate) fn decode(from: &mut Reader) -> Result<Self> {
        let topic = from.text()?.parse()?;
        let author = PublicKey(from.array()?);
        let id = BatchId(from.array()?);
        let time = from.u64()?;
        let signature = Signature(from.array()?);

        let count = from.u16()?.into();
        check_count(count)?;
        let parts = (0..count)
            .map(|_| Part::decode(from))
            .collect::<Result<_>>()?;
        Ok(Self {
            topic,
            author,
            id,
            time,
            signature,
            parts,
        })
    }
}

/// A new batch whose messages are whole and well formed, and whose signature is valid.
///
/// A store accepts batches only in this form.
#[derive(Clone, Debug)]
pub struct Verified {
    pub(crate) batch: Batch,
    pub(crate) signed: Statement,
}

impl Verified {
    /// Verifies a new batch, with every check that does not depend on what is stored.
    pub fn new(batch: Batch, hub: &PublicKey) -> Result<Self> {
        for part in &batch.parts {
            let Part::Shown {
                msg_type,
                metadata,
                body: Body::Kept { bytes, .. },
            } = part
            else {
                return Err(malformed("a new message must be sent whole"));
            };
            draft::check(msg_type, metadata, bytes)?;
        }
        let signed = batch.check_signature(hub)?;
        Ok(Self { batch, signed })
    }
}

impl std::ops::Deref for Verified {
    type Target = Batch;

    fn deref(&self) -> &Batch {
        &self.batch
    }
}

/// One message of a batch, or the digest that stands in for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// A message that is present, though its body may have been erased.
    Shown {
        /// The message's type, such as `note` or `chat`.
        msg_type: String,
        /// The message's metadata.
        metadata: Metadata,
        /// The message's content, or its hash after redaction.
        body: Body,
    },
    /// The digest of a message that the reader did not ask for.
    Omitted(Hash),
}

impl Part {
    /// The hash by which the batch's signature covers this message.
    pub fn digest(&self) -> Hash {
        match self {
            Self::Omitted(digest) => *digest,
            Self::Shown {
                msg_type,
                metadata,
                body,
            } => {
                let mut labels = Vec::with_capacity(64);
                encode_labels(&mut labels, msg_type, metadata);
                Hash::of(&[&labels, &body.hash().0])
            }
        }
    }

    /// The value of one of the message's metadata keys. An omitted message has none.
    pub fn meta(&self, key: &str) -> Option<&str> {
        match self {
            Self::Shown { metadata, .. } => metadata.get(key).map(String::as_str),
            Self::Omitted(_) => None,
        }
    }

    /// Whether the message is present and has the type `wanted`.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Shown { msg_type, .. } if msg_type == wanted)
    }

    /// The offset of the message that this one erases, if this is a redaction record.
    pub fn redacts(&self) -> Option<u64> {
        if !self.is(Draft::REDACTION) {
            return None;
        }
        self.meta(crate::meta::REDACTS)?.parse().ok()
    }

    /// The fingerprints of the members whom the message mentions.
    pub fn mentions(&self) -> Vec<Fingerprint> {
        match self {
            Self::Shown { metadata, .. } => draft::mentions(metadata).unwrap_or_default(),
            Self::Omitted(_) => Vec::new(),
        }
    }

    /// Whether two messages have the same type, metadata and content, whatever their salts.
    ///
    /// An erased body can be compared only by its salted hash, so it matches only its own original.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let (
            Self::Shown {
                msg_type,
                metadata,
                body,
            },
            Self::Shown {
                msg_type: other_type,
                metadata: other_metadata,
                body: other_body,
            },
        ) = (self, other)
        else {
            return false;
        };
        let same_body = match (body.bytes(), other_body.bytes()) {
            (Some(bytes), Some(other_bytes)) => bytes == other_bytes,
            _ => body.hash() == other_body.hash(),
        };
        let same_metadata = what_it_says(metadata) == what_it_says(other_metadata);
        msg_type == other_type && same_metadata && same_body
    }

    fn size_hint(&self) -> usize {
        match self {
            Self::Shown {
                msg_type,
                metadata,
                body,
            } => {
                const FRAMING_BYTES: usize = 36;
                let body_len = body.bytes().map_or(0, Bytes::len);
                FRAMING_BYTES + msg_type.len() + draft::metadata_len(metadata) + body_len
            }
            Self::Omitted(digest) => 1 + digest.0.len(),
        }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Shown {
                msg_type,
                metadata,
                body: Body::Kept { salt, bytes },
            } => {
                out.u8(WHOLE);
                encode_labels(out, msg_type, metadata);
                out.raw(salt).blob(bytes);
            }
            Self::Shown {
                msg_type,
                metadata,
                body: Body::Erased(hash),
            } => {
                out.u8(ERASED);
                encode_labels(out, msg_type, metadata);
                out.raw(&hash.0);
            }
            Self::Omitted(digest) => {
                out.u8(OMITTED).raw(&digest.0);
            }
        }
    }

    fn decode(from: &mut Reader) -> Result<Self> {
        let kind = from.u8()?;
        match kind {
            WHOLE | ERASED => {}
            OMITTED => return Ok(Self::Omitted(Hash(from.array()?))),
            _ => return Err(malformed(format!("unknown message kind {kind}"))),
        }

        let msg_type = from.text()?.to_owned();
        let metadata = decode_metadata(from)?;
        let body = if kind == WHOLE {
            Body::Kept {
                salt: from.array()?,
                bytes: from.blob()?,
            }
        } else {
            Body::Erased(Hash(from.array()?))
        };

        Ok(Self::Shown {
            msg_type,
            metadata,
            body,
        })
    }
}

/// A message's content, or the hash that is left of it after redaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    /// Content that has not been redacted.
    Kept {
        /// Random bytes, erased with the content so that its hash cannot confirm a guess.
        salt: [u8; 16],
        /// The bytes that the author sent.
        bytes: Bytes,
    },
    /// The salted hash of content that is gone.
    Erased(Hash),
}

impl Body {
    /// The salted hash of the body, which redaction does not change.
    pub fn hash(&self) -> Hash {
        match self {
            Self::Kept { salt, bytes } => Hash::of(&[salt, bytes]),
            Self::Erased(hash) => *hash,
        }
    }

    /// The body's bytes, unless they were erased.
    pub fn bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Kept { bytes, .. } => Some(bytes),
            Self::Erased(_) => None,
        }
    }
}

hex_bytes!(
    /// An author's id for one batch in one topic. A retry under the same id is stored only once.
    BatchId, 16, "a batch id"
);

impl BatchId {
    /// Makes a new batch id. It starts with the time, which keeps a hub's index of ids compact.
    pub fn new(now: Millis, mut random: [u8; 16]) -> Self {
        random[..6].copy_from_slice(&now.to_be_bytes()[2..]);
        Self(random)
    }

    /// Derives a batch id from text that the caller chose. The hex form of an id gives that id.
    pub fn named(text: &str) -> Self {
        text.parse()
            .unwrap_or_else(|_| Self(Hash::of(&[text.as_bytes()]).prefix()))
    }
}

/// The metadata that a retry must repeat. Its author may have been shown more since the first try.
fn what_it_says(metadata: &Metadata) -> Metadata {
    let mut said = metadata.clone();
    said.remove(crate::meta::SHOWN);
    said
}

/// Appends a message's type and metadata.
fn encode_labels(out: &mut Vec<u8>, msg_type: &str, metadata: &Metadata) {
    out.text(msg_type).u16(metadata.len() as u16);
    for (key, value) in metadata {
        out.text(key).text(value);
    }
}

fn decode_metadata(from: &mut Reader) -> Result<Metadata> {
    let mut metadata = Metadata::new();
    for _ in 0..from.u16()? {
        let key = from.text()?.to_owned();
        // Only one order is accepted, so that a message has only one encoding.
        if let Some((previous, _)) = metadata.last_key_value()
            && *previous >= key
        {
            return Err(malformed("metadata keys are not in ascending order"));
        }
        metadata.insert(key, from.text()?.to_owned());
    }
    Ok(metadata)
}

fn check_count(count: usize) -> Result<()> {
    if count == 0 {
        return Err(Code::Invalid.error("a batch holds no message"));
    }
    Limit::BatchMessages.check("messages in the batch", count, BATCH_MESSAGES)
}

// The first byte of an encoded part says which kind it is.
const WHOLE: u8 = 0;
const ERASED: u8 = 1;
const OMITTED: u8 = 2;
