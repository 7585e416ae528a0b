//! Every kind of bytes that a key signs.
//!
//! Each kind has one function, used by signer and verifier alike, and its own versioned label.
//! Each names the hub, so that nothing signed for one hub means anything to another.

use crate::codec::Put;
use crate::export::Seal;
use crate::trust::{Level, Subject};
use crate::{Batch, Hash, Millis, Name, PublicKey};

/// The label under which both sides export 32 bytes from their TLS session.
pub const EXPORTER_LABEL: &[u8] = b"EXPORTER-termlink-v1";

/// Bytes that a key may sign. Only the functions of this module make them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Statement(Vec<u8>);

impl Statement {
    /// The bytes that the signature covers.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The bytes with which every statement starts.
fn header(label: &str, hub: &PublicKey) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.text(label).raw(&hub.0);
    bytes
}

/// The statement that a client signs to prove that it is at one end of a TLS session.
pub fn client_proof(hub: &PublicKey, exporter: &[u8; 32]) -> Statement {
    let mut out = header("termlink/client-proof/1", hub);
    out.raw(exporter);
    Statement(out)
}

/// The statement that a hub signs to prove that it is at one end of a TLS session.
pub fn hub_proof(hub: &PublicKey, exporter: &[u8; 32]) -> Statement {
    let mut out = header("termlink/hub-proof/1", hub);
    out.raw(exporter);
    Statement(out)
}

/// The statement that a host signs to certify that `key` belongs to its agent `agent`.
pub fn agent(hub: &PublicKey, host: &Name, agent: &Name, key: &PublicKey) -> Statement {
    let mut out = header("termlink/agent/1", hub);
    out.text(host.as_str()).text(agent.as_str()).raw(&key.0);
    Statement(out)
}

/// The statement that a host signs to name the host with the key `owner` as its owner.
pub fn owner(hub: &PublicKey, owner: &PublicKey) -> Statement {
    let mut out = header("termlink/owner/1", hub);
    out.raw(&owner.0);
    Statement(out)
}

/// The statement by which an owner, or the key of its invite, takes in the host with the key `host`.
pub fn acceptance(hub: &PublicKey, host: &PublicKey) -> Statement {
    let mut out = header("termlink/acceptance/1", hub);
    out.raw(&host.0);
    Statement(out)
}

/// The statement by which a host lets the key of one of its invites accept hosts in its place.
pub fn endorsement(hub: &PublicKey, invite_key: &PublicKey) -> Statement {
    let mut out = header("termlink/endorsement/1", hub);
    out.raw(&invite_key.0);
    Statement(out)
}

/// The statement that a host signs to say what the holder of a key may send to its person's agents.
pub fn trust(hub: &PublicKey, subject: &Subject, level: Level) -> Statement {
    let mut out = header("termlink/trust/1", hub);
    match subject {
        Subject::Host(key) => out.text("host").raw(&key.0),
        Subject::Invite { key, .. } => out.text("invite").raw(&key.0),
    };
    out.text(&level.to_string());
    Statement(out)
}

/// The statement that the author of a batch signs.
pub fn batch(hub: &PublicKey, batch: &Batch) -> Statement {
    let mut out = header("termlink/batch/1", hub);
    out.text(batch.topic.as_str())
        .raw(&batch.author.0)
        .raw(&batch.id.0)
        .u64(batch.time);

    let digests: Vec<[u8; 32]> = batch.parts.iter().map(|part| part.digest().0).collect();
    out.u16(digests.len() as u16)
        .raw(&Hash::of(&[digests.as_flattened()]).0);
    Statement(out)
}

/// The statement that a hub signs about where a topic starts and ends, and who posted to it.
pub fn seal(seal: &Seal) -> Statement {
    let mut out = header("termlink/seal/1", &seal.hub);
    out.text(seal.topic.as_str()).u64(seal.start.offset);
    for head in [&seal.start.base, &seal.end] {
        out.u64(head.next).u64(head.ts).raw(&head.link.0);
    }
    out.u64(seal.time);

    for author in &seal.authors {
        out.raw(&author.key.0)
            .text(&author.address.to_string())
            .u8(author.admin.into());
        out.u8(author.certificate.is_some().into());
        if let Some(certificate) = &author.certificate {
            out.raw(&certificate.host_key.0)
                .raw(&certificate.signature.0);
        }
    }
    Statement(out)
}

/// The statement that a hub signs over the claims in a read token, which only it interprets.
pub fn token(hub: &PublicKey, claims: &[u8]) -> Statement {
    let mut out = header("termlink/token/1", hub);
    out.raw(claims);
    Statement(out)
}

/// The statement that a hub tags in a [`HistoryMark`](crate::api::HistoryMark).
pub fn history_mark(
    hub: &PublicKey,
    restored_at: Millis,
    started_at: Millis,
    serial: u64,
) -> Statement {
    let mut out = header("termlink/history-mark/1", hub);
    out.u64(restored_at).u64(started_at).u64(serial);
    Statement(out)
}
