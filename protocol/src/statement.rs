//! Every kind of bytes that a key signs.
//!
//! Each kind has one function, used by signer and verifier alike, and its own versioned label.
//! Each names the hub, so that nothing signed for one hub means anything to another.

use crate::codec::Put;
use crate::export::Seal;
use crate::{Batch, Hash, Name, PublicKey};

/// The label under which both sides export 32 bytes from their TLS session.
pub const EXPORTER_LABEL: &[u8] = b"EXPORTER-termlink-v1";

/// Bytes that can be signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement(Vec<u8>);

impl Statement {
    /// The bytes that the signature covers.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    fn new(
        label: &str,
        hub: &PublicKey,
        fields: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>,
    ) -> Self {
        let mut bytes = Vec::with_capacity(256);
        fields(bytes.text(label).raw(&hub.0));
        Self(bytes)
    }
}

/// A client's proof that it is at one end of this TLS session.
pub fn client_proof(hub: &PublicKey, exporter: &[u8; 32]) -> Statement {
    Statement::new("termlink/client-proof/1", hub, |out| out.raw(exporter))
}

/// The hub's proof that it is at the other end.
pub fn hub_proof(hub: &PublicKey, exporter: &[u8; 32]) -> Statement {
    Statement::new("termlink/hub-proof/1", hub, |out| out.raw(exporter))
}

/// A host's word that `key` is its agent `agent`.
pub fn agent(hub: &PublicKey, host: &Name, agent: &Name, key: &PublicKey) -> Statement {
    Statement::new("termlink/agent/1", hub, |out| {
        out.text(host.as_str()).text(agent.as_str()).raw(&key.0)
    })
}

/// What the author of a batch signs.
pub fn batch(hub: &PublicKey, batch: &Batch) -> Statement {
    let digests: Vec<[u8; 32]> = batch.parts.iter().map(|part| part.digest().0).collect();
    Statement::new("termlink/batch/1", hub, |out| {
        out.text(batch.topic.as_str())
            .raw(&batch.author.0)
            .raw(&batch.id.0)
            .u64(batch.time);
        out.u16(digests.len() as u16)
            .raw(&Hash::of(&[digests.as_flattened()]).0)
    })
}

/// The hub's word on a topic's two ends and its authors.
pub fn seal(seal: &Seal) -> Statement {
    Statement::new("termlink/seal/1", &seal.hub, |out| {
        out.text(seal.topic.as_str()).u64(seal.start.offset);
        for head in [&seal.start.base, &seal.end] {
            out.u64(head.next).u64(head.ts).raw(&head.link.0);
        }
        seal.authors.iter().fold(out.u64(seal.time), |out, author| {
            out.raw(&author.key.0)
                .text(&author.address.to_string())
                .u8(author.admin.into());
            match &author.certificate {
                Some(by) => out.u8(1).raw(&by.host_key.0).raw(&by.signature.0),
                None => out.u8(0),
            }
        })
    })
}

/// The hub's word on the claims in a read token, which only the hub interprets.
pub fn token(hub: &PublicKey, claims: &[u8]) -> Statement {
    Statement::new("termlink/token/1", hub, |out| out.raw(claims))
}
