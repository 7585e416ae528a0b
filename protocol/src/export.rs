//! A topic as JSON Lines that can be checked with nothing but the hub's key.
//!
//! The first line is the hub's [`Seal`]. Then each batch has a line with its proof, followed by
//! a line for each of its messages.

use serde::{Deserialize, Serialize};

use crate::invariant::{Audit, Invariant, Violation};
use crate::{
    Batch, BatchId, Body, Floor, Hash, Head, Identity, Message, Millis, Part, PublicKey, Record,
    Signature, Topic, hex_bytes, statement,
};

/// The hub's signed word on where a topic starts and ends, and on who wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The hub's key.
    pub hub: PublicKey,
    /// The topic.
    pub topic: Topic,
    /// Its first kept message, and the chain before that.
    pub start: Floor,
    /// Its end.
    pub end: Head,
    /// When the hub signed this.
    pub time: Millis,
    /// All who have posted to it.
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
    /// The first line.
    Seal(Seal),
    /// What ties the messages that follow to their author and to the chain.
    Batch(Proof),
    /// A message.
    #[serde(untagged)]
    Message(Salted),
}

impl Line {
    /// The lines of one whole record; none if `seal` does not know its author.
    pub fn all_of(record: Record, seal: &Seal) -> Option<Vec<Self>> {
        let Batch {
            author,
            id,
            time,
            signature,
            ref parts,
            ..
        } = record.batch;
        let digests = parts.iter().map(Part::digest).collect();
        let proof = Proof {
            offset: record.offset,
            ts: record.ts,
            link: record.link,
            author,
            id,
            time,
            signature,
            digests,
        };
        let salts: Vec<_> = parts.iter().filter_map(salt_or_hash).collect();
        let messages = Message::all_in(record, seal.author(&author)?).zip(salts);
        let messages = messages.map(|(message, (salt, body_hash))| {
            Self::Message(Salted {
                message,
                salt,
                body_hash,
            })
        });
        Some(
            std::iter::once(Self::Batch(proof))
                .chain(messages)
                .collect(),
        )
    }
}

/// A record without its messages.
#[derive(Debug, Serialize, Deserialize)]
pub struct Proof {
    offset: u64,
    ts: Millis,
    link: Hash,
    author: PublicKey,
    id: BatchId,
    time: Millis,
    signature: Signature,
    /// They could be computed, but then a changed message could not be told from its neighbours.
    digests: Vec<Hash>,
}

/// A message with what its digest needs.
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
    /// The batch whose messages are being read, with those that were.
    open: Option<(Proof, Vec<Part>)>,
}

impl Verifier {
    /// Starts from the first line. The caller must decide whether it trusts the seal's hub.
    pub fn new(first_line: &str) -> Result<Self, Violation> {
        let fault = |reason: &str| Violation {
            invariant: Invariant::AppendOnly,
            offset: 0,
            reason: reason.to_owned(),
        };
        let Some(Line::Seal(seal)) = parse(first_line) else {
            return Err(fault(
                "the hub's seal is not the first line: this is no export, or its start is cut off",
            ));
        };
        if !seal.hub.signed(&statement::seal(&seal), &seal.signature) {
            return Err(fault("the hub's seal was changed"));
        }
        Ok(Self {
            audit: Audit::new(seal.hub, seal.topic.clone(), seal.start),
            seal,
            open: None,
        })
    }

    /// The seal, whose signature holds.
    pub fn seal(&self) -> &Seal {
        &self.seal
    }

    /// The offset of the message that must come next.
    pub fn next_offset(&self) -> u64 {
        let within = self
            .open
            .as_ref()
            .map_or(0, |(_, parts)| parts.len() as u64);
        self.seal
            .start
            .offset
            .max(self.audit.next_offset().saturating_add(within))
    }

    /// Checks the next line.
    pub fn line(&mut self, text: &str) -> Result<(), Violation> {
        let offset = self.next_offset();
        let fault = |invariant, reason: &str| {
            Err(Violation {
                invariant,
                offset,
                reason: reason.to_owned(),
            })
        };
        match (parse(text), self.open.take()) {
            _ if offset >= self.seal.end.next => {
                fault(Invariant::AppendOnly, "a line was added after the end")
            }
            (None, _) => fault(
                Invariant::AppendOnly,
                "its line was changed, and is not valid",
            ),
            (Some(Line::Batch(proof)), None)
                if proof.offset == self.audit.next_offset()
                    && proof.digests.len() as u64 > offset - proof.offset =>
            {
                // The first batch may start with messages that have expired.
                let expired = &proof.digests[..(offset - proof.offset) as usize];
                let parts = expired.iter().copied().map(Part::Omitted).collect();
                self.open = Some((proof, parts));
                Ok(())
            }
            (Some(Line::Message(line)), Some((proof, mut parts)))
                if line.message.offset == offset =>
            {
                let Some(part) = self.part(line, &proof, parts.len()) else {
                    return fault(Invariant::Signed, "the message was changed");
                };
                parts.push(part);
                self.close_if_whole(proof, parts)
            }
            _ => fault(
                Invariant::AppendOnly,
                "the message is missing, or another line is in its place",
            ),
        }
    }

    /// Checks that nothing is missing at the end.
    pub fn finish(self) -> Result<Seal, Violation> {
        let offset = self.next_offset();
        if offset < self.seal.end.next {
            let reason = "the messages from here on are cut off".to_owned();
            return Err(Violation {
                invariant: Invariant::AppendOnly,
                offset,
                reason,
            });
        }
        self.audit
            .finish(&self.seal.end)
            .into_iter()
            .next()
            .map_or(Ok(self.seal), Err)
    }

    /// The message as part number `index` of its batch, if all that its line says is proven.
    fn part(
        &self,
        Salted {
            message,
            salt,
            body_hash,
        }: Salted,
        proof: &Proof,
        index: usize,
    ) -> Option<Part> {
        let (author, topic) = (self.seal.author(&proof.author)?, &self.seal.topic);
        let described = (
            &message.topic,
            message.ts,
            message.sender_id,
            &message.sender,
            message.id,
        );
        let id = crate::MessageId::new(topic, message.offset);
        (described == (topic, proof.ts, author.fingerprint(), &author.address, id)).then_some(())?;
        let body = match (message.payload.0, salt, body_hash) {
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

    fn close_if_whole(&mut self, proof: Proof, parts: Vec<Part>) -> Result<(), Violation> {
        if parts.len() < proof.digests.len() {
            self.open = Some((proof, parts));
            return Ok(());
        }
        let Proof {
            offset,
            ts,
            link,
            author,
            id,
            time,
            signature,
            ..
        } = proof;
        let batch = Batch {
            topic: self.seal.topic.clone(),
            author,
            id,
            time,
            signature,
            parts,
        };
        self.audit.record(
            &Record {
                offset,
                ts,
                link,
                batch,
            },
            self.seal.author(&author),
        );
        self.audit.first_failure().map_or(Ok(()), Err)
    }
}

/// A line, if it holds nothing that the proof leaves unchecked.
fn parse(text: &str) -> Option<Line> {
    let line: Line = serde_json::from_str(text).ok()?;
    let proven = serde_json::to_value(&line).ok()?;
    // A key that is given twice leaves no trace in the value, only in the number of strings.
    let whole = proven == serde_json::from_str::<serde_json::Value>(text).ok()?
        && quotes(text) == quotes(&proven.to_string());
    whole.then_some(line)
}

fn quotes(json: &str) -> usize {
    json.replace("\\\\", "")
        .replace("\\\"", "")
        .matches('"')
        .count()
}
