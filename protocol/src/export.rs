//! A topic as JSON Lines that can be checked with nothing but the hub's key.
//!
//! The first line is the hub's [`Seal`]. Then each batch has a line with its proof, followed by
//! a line for each of its messages.

use serde::{Deserialize, Serialize};

use crate::invariant::{Audit, Invariant, Violation};
use crate::limits::JSON_VALUES;
use crate::{
    Batch, BatchId, Body, Floor, Hash, Head, Identity, Message, MessageId, Millis, Part, PublicKey,
    Record, Signature, Topic, hex_bytes, json, statement,
};

/// The hub's signed statement of where a topic starts and ends, and of who posted to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The key of the hub that signed the seal.
    pub hub: PublicKey,
    /// The topic that the seal describes.
    pub topic: Topic,
    /// The topic's first kept message, and the hash chain before it.
    pub start: Floor,
    /// The end of the topic at the time of signing.
    pub end: Head,
    /// When the hub signed the seal.
    pub time: Millis,
    /// The identities of all who have posted to the topic.
    pub authors: Vec<Identity>,
    /// The hub's signature over [`statement::seal`].
    pub signature: Signature,
}

impl Seal {
    fn author(&self, key: &PublicKey) -> Option<&Identity> {
        self.authors.iter().find(|author| author.key == *key)
    }
}

/// One line of an export.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The hub's seal, which is the first line of an export.
    Seal(Seal),
    /// The proof that ties the messages that follow to their author and to the hash chain.
    Batch(Proof),
    /// One message of the batch whose proof came last.
    #[serde(untagged)]
    Message(Salted),
}

impl Line {
    /// Turns one whole record into lines, or returns `None` if `seal` does not list its author.
    pub fn all_of(record: Record, seal: &Seal) -> Option<Vec<Self>> {
        let batch = &record.batch;
        let author = seal.author(&batch.author)?;
        let proof = Proof {
            offset: record.offset,
            ts: record.ts,
            link: record.link,
            author: batch.author,
            id: batch.id,
            time: batch.time,
            signature: batch.signature,
            digests: batch.parts.iter().map(Part::digest).collect(),
        };
        let salts: Vec<_> = batch.parts.iter().filter_map(salt_or_hash).collect();

        let mut lines = vec![Self::Batch(proof)];
        for (message, (salt, body_hash)) in Message::as_signed(record, author).zip(salts) {
            lines.push(Self::Message(Salted {
                message,
                salt,
                body_hash,
            }));
        }
        Some(lines)
    }
}

/// The line of an export that holds all of a record but its messages.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proof {
    offset: u64,
    ts: Millis,
    link: Hash,
    author: PublicKey,
    id: BatchId,
    time: Millis,
    signature: Signature,
    /// The digests are listed, and not just computed, to show which message of a batch was changed.
    digests: Vec<Hash>,
}

/// The line of an export that holds a message, with the salt or hash that its digest needs.
#[derive(Debug, Serialize, Deserialize)]
pub struct Salted {
    #[serde(flatten)]
    message: Message,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    salt: Option<Salt>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    body_hash: Option<Hash>,
}

hex_bytes!(
    /// The random bytes that are hashed with a body.
    Salt, 16, "a salt"
);

/// The salt of a body that is kept, or the hash of one that is erased.
fn salt_or_hash(part: &Part) -> Option<(Option<Salt>, Option<Hash>)> {
    match part {
        Part::Shown {
            body: Body::Kept { salt, .. },
            ..
        } => Some((Some(Salt(*salt)), None)),
        Part::Shown { body, .. } => Some((None, Some(body.hash()))),
        Part::Omitted(_) => None,
    }
}

/// Checks an export line by line, and stops at the first fault.
#[derive(Debug)]
pub struct Verifier {
    seal: Seal,
    audit: Audit,
    /// The proof of the batch that is being read, and the messages of it that have been read.
    open_batch: Option<(Proof, Vec<Part>)>,
}

impl Verifier {
    /// Starts from an export's first line, which must be a seal with a valid signature.
    ///
    /// The caller must decide whether it trusts the hub that signed the seal.
    pub fn new(first_line: &str) -> Result<Self, Violation> {
        let Some(Line::Seal(seal)) = parse_line(first_line, SEAL_VALUES) else {
            let reason =
                "the hub's seal is not the first line: this is no export, or its start is cut off";
            return Err(not_append_only(0, reason));
        };
        if !seal.hub.signed(&statement::seal(&seal), &seal.signature) {
            return Err(not_append_only(0, "the hub's seal was changed"));
        }

        Ok(Self {
            audit: Audit::new(seal.hub, seal.topic.clone(), seal.start),
            seal,
            open_batch: None,
        })
    }

    /// The export's seal, whose signature has been verified.
    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// The offset of the message that must come next in the export.
    pub fn next_offset(&self) -> u64 {
        let mut next = self.audit.next_offset();
        if let Some((_, parts)) = &self.open_batch {
            next = next.saturating_add(parts.len() as u64);
        }
        next.max(self.seal.start.offset)
    }

    /// Checks the next line of the export.
    pub fn line(&mut self, text: &str) -> Result<(), Violation> {
        let offset = self.next_offset();
        let open_batch = self.open_batch.take();

        if offset >= self.seal.end.next {
            return Err(not_append_only(offset, "a line was added after the end"));
        }
        let Some(line) = parse_line(text, JSON_VALUES) else {
            let reason = "its line was changed, and is not valid";
            return Err(not_append_only(offset, reason));
        };

        match (line, open_batch) {
            (Line::Batch(proof), None) if self.is_next_batch(&proof, offset) => {
                self.start_batch(proof, offset);
                Ok(())
            }
            (Line::Message(line), Some((proof, parts))) if line.message.offset == offset => {
                self.add_message(line, proof, parts)
            }
            _ => {
                let reason = "the message is missing, or another line is in its place";
                Err(not_append_only(offset, reason))
            }
        }
    }

    /// Checks that nothing is missing at the end of the export, and returns its seal.
    pub fn finish(self) -> Result<Seal, Violation> {
        let offset = self.next_offset();
        if offset < self.seal.end.next {
            let reason = "the messages from here on are cut off";
            return Err(not_append_only(offset, reason));
        }

        let violations = self.audit.finish(&self.seal.end);
        match violations.into_iter().next() {
            Some(violation) => Err(violation),
            None => Ok(self.seal),
        }
    }

    /// Whether `proof` follows the previous batch, and covers the message at `offset`.
    fn is_next_batch(&self, proof: &Proof, offset: u64) -> bool {
        proof.offset == self.audit.next_offset()
            && proof.digests.len() as u64 > offset - proof.offset
    }

    fn start_batch(&mut self, proof: Proof, offset: u64) {
        // The first batch may start with messages that have expired.
        let expired = &proof.digests[..(offset - proof.offset) as usize];
        let parts = expired.iter().copied().map(Part::Omitted).collect();
        self.open_batch = Some((proof, parts));
    }

    fn add_message(
        &mut self,
        line: Salted,
        proof: Proof,
        mut parts: Vec<Part>,
    ) -> Result<(), Violation> {
        let offset = line.message.offset;
        let Some(part) = self.proven_part(line, &proof, parts.len()) else {
            return Err(Violation {
                invariant: Invariant::Signed,
                offset,
                reason: "the message was changed".to_owned(),
            });
        };
        parts.push(part);

        if parts.len() < proof.digests.len() {
            self.open_batch = Some((proof, parts));
            return Ok(());
        }
        self.audit_batch(&proof, parts)
    }

    /// The message as part number `index` of its batch, if all that its line says is proven.
    fn proven_part(&self, line: Salted, proof: &Proof, index: usize) -> Option<Part> {
        let message = line.message;
        let author = self.seal.author(&proof.author)?;

        // The digest does not cover these fields.
        let matches_proof = message.topic == self.seal.topic
            && message.id == MessageId::new(&self.seal.topic, message.offset)
            && message.ts == proof.ts
            && message.sender_id == author.fingerprint()
            && message.sender == author.address;
        if !matches_proof {
            return None;
        }

        let body = match (message.payload.0, line.salt, line.body_hash) {
            (Some(bytes), Some(Salt(salt)), None) => Body::Kept { salt, bytes },
            (None, None, Some(hash)) => Body::Erased(hash),
            _ => return None,
        };
        let part = Part::Shown {
            msg_type: message.msg_type,
            metadata: message.metadata,
            body,
        };
        (part.digest() == proof.digests[index]).then_some(part)
    }

    fn audit_batch(&mut self, proof: &Proof, parts: Vec<Part>) -> Result<(), Violation> {
        let record = Record {
            offset: proof.offset,
            ts: proof.ts,
            link: proof.link,
            batch: Batch {
                topic: self.seal.topic.clone(),
                author: proof.author,
                id: proof.id,
                time: proof.time,
                signature: proof.signature,
                parts,
            },
        };

        self.audit.record(&record, self.seal.author(&proof.author));
        match self.audit.first_failure() {
            Some(violation) => Err(violation),
            None => Ok(()),
        }
    }
}

fn not_append_only(offset: u64, reason: &str) -> Violation {
    Violation {
        invariant: Invariant::AppendOnly,
        offset,
        reason: reason.to_owned(),
    }
}

/// Parses a line, and refuses one with an unknown or repeated key, which no proof would cover.
fn parse_line(text: &str, max_values: usize) -> Option<Line> {
    json::check(text.as_bytes(), max_values).ok()?;
    let line: Line = serde_json::from_str(text).ok()?;
    let understood = serde_json::to_value(&line).ok()?;

    // A key that is given twice leaves no trace in the value, only in the number of strings.
    if count_quotes(text) != count_quotes(&understood.to_string()) {
        return None;
    }

    let given: serde_json::Value = serde_json::from_str(text).ok()?;
    (understood == given).then_some(line)
}

/// Counts the quotation marks that open and close strings.
fn count_quotes(json: &str) -> usize {
    json.replace("\\\\", "")
        .replace("\\\"", "")
        .matches('"')
        .count()
}

/// Enough for as many authors as fit in the seal's line.
const SEAL_VALUES: usize = 250_000;
