//! A batch: messages for one topic under one signature, encoded alike on the wire and on disk.

use bytes::Bytes;

use crate::codec::{Put, Reader, malformed};
use crate::limits::{self, BATCH_BYTES, BATCH_MESSAGES};
use crate::statement::{self, Statement};
use crate::{
    Code, Draft, Fingerprint, Hash, Metadata, Millis, PublicKey, Result, SecretKey, Signature,
    Topic, draft, hex_bytes,
};

/// One post, stored whole or not at all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// Where it belongs.
    pub topic: Topic,
    /// Who signed it.
    pub author: PublicKey,
    /// What makes a repeat recognisable.
    pub id: BatchId,
    /// The author's clock at signing. Nothing is decided by it.
    pub time: Millis,
    /// The author's signature over [`statement::batch`].
    pub signature: Signature,
    /// The messages, in order.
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
        let parts = drafts.into_iter().map(|draft| {
            let Draft {
                msg_type,
                metadata,
                body,
            } = draft.ready()?;
            Ok(Part::Shown {
                msg_type,
                metadata,
                body: Body::Kept {
                    salt: salt(),
                    bytes: body,
                },
            })
        });
        let parts = parts.collect::<Result<_>>()?;
        let signature = Signature([0; 64]);
        let mut batch = Self {
            topic,
            author: key.public(),
            id,
            time,
            signature,
            parts,
        };
        batch.signature = key.sign(&statement::batch(hub, &batch));
        Ok(batch)
    }

    /// Checks the signature, and returns the bytes that it covers.
    pub fn check_signature(&self, hub: &PublicKey) -> Result<Statement> {
        let signed = statement::batch(hub, self);
        if !self.author.signed(&signed, &self.signature) {
            return Err(Code::BadSignature.error("the signature does not match the message"));
        }
        Ok(signed)
    }

    /// Those whose mail `part` is: the other side of a direct topic, and whom it mentions.
    pub fn recipients(&self, part: &Part) -> Vec<Fingerprint> {
        let direct = self
            .topic
            .sides()
            .and_then(|_| self.topic.other_side(self.author.fingerprint()));
        let probe = part.is(Draft::PROBE) && direct == Some(self.author.fingerprint());
        let is_mail = !(probe || part.is(Draft::REDACTION));
        direct
            .into_iter()
            .chain(part.mentions())
            .filter(|_| is_mail)
            .collect()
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
                encode_labels(&mut content, msg_type, metadata);
                content.blob(bytes);
            } else {
                content.raw(&part.digest().0);
            }
        }
        Hash::of(&[&content])
    }

    /// This is an alias of [`Batch::content_hash`].
    #[deprecated(note = "use `content_hash`")]
    pub fn gist(&self) -> Hash {
        self.content_hash()
    }

    /// The batch as bytes; an error if they are more than a hub takes.
    pub fn to_bytes(&self) -> Result<Bytes> {
        let mut out = Vec::with_capacity(self.size_hint());
        self.encode(&mut out);
        limits::check("bytes in the batch", out.len(), BATCH_BYTES)?;
        Ok(out.into())
    }

    /// About how many bytes it takes as a record.
    pub fn size_hint(&self) -> usize {
        let size = |part: &Part| match part {
            Part::Shown {
                msg_type,
                metadata,
                body,
            } => {
                36 + msg_type.len()
                    + draft::metadata_len(metadata)
                    + body.bytes().map_or(0, Bytes::len)
            }
            Part::Omitted(_) => 33,
        };
        256 + self.parts.iter().map(size).sum::<usize>()
    }

    /// Decodes exactly one batch.
    pub fn from_bytes(bytes: Bytes) -> Result<Self> {
        limits::check("bytes in the batch", bytes.len(), BATCH_BYTES)?;
        let mut from = Reader::new(bytes);
        let batch = Self::decode(&mut from)?;
        from.finish().map(|()| batch)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.text(self.topic.as_str())
            .raw(&self.author.0)
            .raw(&self.id.0)
            .u64(self.time);
        out.raw(&self.signature.0).u16(self.parts.len() as u16);
        self.parts.iter().for_each(|part| part.encode(out));
    }

    pub(crate) fn decode(from: &mut Reader) -> Result<Self> {
        let topic = from.text()?.parse()?;
        let (author, id) = (PublicKey(from.array()?), BatchId(from.array()?));
        let (time, signature) = (from.u64()?, Signature(from.array()?));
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

/// A new batch whose messages are whole and well formed, and whose signature holds.
/// A store takes nothing else.
#[derive(Clone, Debug)]
pub struct Verified {
    pub(crate) batch: Batch,
    pub(crate) signed: Statement,
}

impl Verified {
    /// Applies every check that does not depend on what is stored.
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

/// One message of a batch, or what stands in for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// The message.
    Shown {
        /// Its type.
        msg_type: String,
        /// Its labels.
        metadata: Metadata,
        /// Its content.
        body: Body,
    },
    /// The digest of a message that the reader did not ask for.
    Omitted(Hash),
}

impl Part {
    /// What the signature covers of this message.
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

    /// The value of a metadata key.
    pub fn meta(&self, key: &str) -> Option<&str> {
        match self {
            Self::Shown { metadata, .. } => metadata.get(key).map(String::as_str),
            Self::Omitted(_) => None,
        }
    }

    /// Whether it is of this type.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Shown { msg_type, .. } if msg_type == wanted)
    }

    /// If it is a redaction record, the offset that it accounts for.
    pub fn redacts(&self) -> Option<u64> {
        self.meta(crate::meta::REDACTS)
            .filter(|_| self.is(Draft::REDACTION))?
            .parse()
            .ok()
    }

    /// Those whom the message mentions.
    pub fn mentions(&self) -> Vec<Fingerprint> {
        match self {
            Self::Shown { metadata, .. } => draft::mentions(metadata).unwrap_or_default(),
            Self::Omitted(_) => Vec::new(),
        }
    }

    /// Whether two messages say the same, whatever their salts. An erased body can be compared
    /// only by its hash, and so matches only its very original.
    pub fn says_the_same(&self, other: &Self) -> bool {
        let (
            Self::Shown {
                msg_type,
                metadata,
                body,
            },
            Self::Shown {
                msg_type: t,
                metadata: m,
                body: b,
            },
        ) = (self, other)
        else {
            return false;
        };
        let same_body = body
            .bytes()
            .zip(b.bytes())
            .map_or_else(|| body.hash() == b.hash(), |(a, b)| a == b);
        (msg_type, metadata) == (t, m) && same_body
    }

    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Shown {
                msg_type,
                metadata,
                body: Body::Kept { salt, bytes },
            } => encode_labels(out.u8(WHOLE), msg_type, metadata)
                .raw(salt)
                .blob(bytes),
            Self::Shown {
                msg_type,
                metadata,
                body: Body::Erased(hash),
            } => encode_labels(out.u8(ERASED), msg_type, metadata).raw(&hash.0),
            Self::Omitted(digest) => out.u8(OMITTED).raw(&digest.0),
        };
    }

    fn decode(from: &mut Reader) -> Result<Self> {
        let kind = match from.u8()? {
            OMITTED => return Ok(Self::Omitted(Hash(from.array()?))),
            kind @ (WHOLE | ERASED) => kind,
            kind => return Err(malformed(format!("unknown message kind {kind}"))),
        };
        let msg_type = from.text()?.to_owned();
        let mut metadata = Metadata::new();
        for _ in 0..from.u16()? {
            let key = from.text()?.to_owned();
            // One order only, so that a message has one encoding.
            if metadata
                .last_key_value()
                .is_some_and(|(last, _)| *last >= key)
            {
                return Err(malformed("metadata keys are not in ascending order"));
            }
            metadata.insert(key, from.text()?.to_owned());
        }
        let body = match kind {
            WHOLE => Body::Kept {
                salt: from.array()?,
                bytes: from.blob()?,
            },
            _ => Body::Erased(Hash(from.array()?)),
        };
        Ok(Self::Shown {
            msg_type,
            metadata,
            body,
        })
    }
}

/// A message's content, or its trace after redaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body {
    /// The content.
    Kept {
        /// Random bytes, erased with the content so that its hash cannot confirm a guess.
        salt: [u8; 16],
        /// What the author wrote.
        bytes: Bytes,
    },
    /// The salted hash of content that is gone.
    Erased(Hash),
}

impl Body {
    /// The salted hash, which redaction does not change.
    pub fn hash(&self) -> Hash {
        match self {
            Self::Kept { salt, bytes } => Hash::of(&[salt, bytes]),
            Self::Erased(hash) => *hash,
        }
    }

    /// The content, unless it was erased.
    pub fn bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Kept { bytes, .. } => Some(bytes),
            Self::Erased(_) => None,
        }
    }
}

hex_bytes!(
    /// An author's id for one batch in one topic. A repeat under the same id is stored once.
    BatchId, 16, "a batch id"
);

impl BatchId {
    /// A new id. It starts with the time, which keeps a hub's index of ids compact.
    pub fn new(now: Millis, mut random: [u8; 16]) -> Self {
        random[..6].copy_from_slice(&now.to_be_bytes()[2..]);
        Self(random)
    }

    /// The id for a caller's own text. An id's hex form stands for that id.
    pub fn named(text: &str) -> Self {
        text.parse()
            .unwrap_or_else(|_| Self(Hash::of(&[text.as_bytes()]).prefix()))
    }
}

fn encode_labels<'a>(out: &'a mut Vec<u8>, msg_type: &str, metadata: &Metadata) -> &'a mut Vec<u8> {
    out.text(msg_type).u16(metadata.len() as u16);
    metadata
        .iter()
        .fold(out, |out, (key, value)| out.text(key).text(value))
}

fn check_count(count: usize) -> Result<()> {
    if count == 0 {
        return Err(Code::Invalid.error("a batch holds no message"));
    }
    limits::check("messages in the batch", count, BATCH_MESSAGES)
}

const WHOLE: u8 = 0;
const ERASED: u8 = 1;
const OMITTED: u8 = 2;
