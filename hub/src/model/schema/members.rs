//! The keys of members, and of their owners, invites, sessions and claims.

use termlink_protocol::api::{DescribeWorker, Member, Ownership, Register};
use termlink_protocol::trust::Guest;
use termlink_protocol::{Address, Fingerprint, Millis, Name};

use super::{Folder, Key, LIVE};
use crate::model::claim::ClaimRecord;
use crate::model::invite::InviteRecord;
use crate::model::person::PersonRecord;
use crate::model::session::Session;

/// By agent: its present or last session.
pub(crate) fn sessions() -> Folder<Session> {
    Folder::new(format!("{LIVE}session/"))
}

/// By fingerprint: every host and agent that was ever enrolled.
pub(crate) fn members() -> Folder<Member> {
    Folder::new("member/".to_owned())
}

/// Set for a retired agent that had been revoked, since its standing no longer says so.
pub(crate) fn was_revoked(agent: Fingerprint) -> Key<bool> {
    Key::new(format!("revoked/{agent}"))
}

/// By address: the identities that hold it and are not retired, oldest first.
pub(crate) fn addresses() -> Folder<Vec<Fingerprint>> {
    Folder::new("address/".to_owned())
}

pub(crate) fn address(address: &Address) -> Key<Vec<Fingerprint>> {
    addresses().at(address)
}

/// By id: every invite, used or not.
pub(crate) fn invites() -> Folder<InviteRecord> {
    Folder::new("invite/".to_owned())
}

/// By agent: what it said of itself when it last registered.
pub(crate) fn profiles() -> Folder<Register> {
    Folder::new("profile/".to_owned())
}

pub(crate) fn profile(agent: Fingerprint) -> Key<Register> {
    profiles().at(agent)
}

/// When an agent's last session began or ended, or when an ephemeral host was last connected.
pub(crate) fn last_seen(agent: Fingerprint) -> Key<Millis> {
    Key::new(format!("seen/{agent}"))
}

/// What an agent said of itself when it last ran as a worker.
pub(crate) fn worker(agent: Fingerprint) -> Key<DescribeWorker> {
    Key::new(format!("worker/{agent}"))
}

/// The version of termlink of a host's latest connection, or of an agent's latest session.
pub(crate) fn version(member: Fingerprint) -> Key<String> {
    Key::new(format!("version/{member}"))
}

/// By host: how long an ephemeral host may be away before it is retired.
pub(crate) fn ephemeral_hosts() -> Folder<Millis> {
    Folder::new("ephemeral/".to_owned())
}

/// How an ephemeral host has joined.
pub(crate) fn guest(host: Fingerprint) -> Key<Guest> {
    Key::new(format!("guest/{host}"))
}

/// The id of the invite that a host has joined with, and that has yet to make it its inviter's own.
pub(crate) fn unused_acceptance(host: Fingerprint) -> Key<String> {
    Key::new(format!("acceptance/{host}"))
}

/// By topmost host: what belongs to its person.
pub(crate) fn persons() -> Folder<PersonRecord> {
    Folder::new("person/".to_owned())
}

/// By host: its owner.
pub(crate) fn owners() -> Folder<Ownership> {
    Folder::new("owner/".to_owned())
}

/// By fingerprint: the hosts that have named `owner` as theirs.
pub(crate) fn owned_by(owner: Fingerprint) -> Folder<Fingerprint> {
    Folder::new(format!("owned/{owner}/"))
}

/// All claims in a repository. They are one value, so that of two takers only one can commit.
pub(crate) fn claims(repository: &Name) -> Key<Vec<ClaimRecord>> {
    all_claims().at(repository)
}

/// By repository: its claims.
pub(crate) fn all_claims() -> Folder<Vec<ClaimRecord>> {
    Folder::new("claims/".to_owned())
}
