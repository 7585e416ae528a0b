//! A job that alice@laptop has asked of worker@desk, for the worker's unit tests.

use std::path::PathBuf;

use serde_json::json;
use termlink_client::job::{Job, JobId, State, Step, Usage};
use termlink_client::protocol::{Certificate, PublicKey, SecretKey, Signature};
use termlink_client::{BatchId, Identity, JobTerms, MessageId, Turn};

use super::policy::Permit;

/// The identity at an address such as `alice@laptop`, or `@laptop` for the person.
pub(super) fn identity(address: &str) -> Identity {
    let (agent, host) = address.split_once('@').unwrap();
    let certificate = Certificate {
        host_key: key(&format!("@{host}")),
        signature: Signature([0; 64]),
    };
    Identity {
        key: key(address),
        address: address.parse().unwrap(),
        certificate: (!agent.is_empty()).then_some(certificate),
        admin: false,
    }
}

/// A key that is the same for the same name.
pub(super) fn key(name: &str) -> PublicKey {
    let mut seed = [0; 32];
    seed[..name.len()].copy_from_slice(name.as_bytes());
    SecretKey::from_seed(&seed).public()
}

/// The job, with a fence of 1.
pub(super) fn job(state: State) -> Job {
    let requester = identity(REQUESTER);
    Job {
        id: JOB,
        state,
        task: "Fix the build".to_owned(),
        requester_id: requester.fingerprint(),
        requester: requester.address,
        target: WORKER.to_owned(),
        owner: None,
        owner_id: None,
        fence: 1,
        turn: 1,
        report: None,
        request: None,
        base: None,
        changes: None,
        after: Vec::new(),
        waits_for: Vec::new(),
        usage: Usage::default(),
        away_since: None,
        paused_until: None,
        late: Vec::new(),
        created: 0,
        updated: 0,
    }
}

pub(super) fn permit() -> Permit {
    Permit {
        requester: key(REQUESTER),
        relation: termlink_client::Relation::Other,
        hosts: [key("@laptop"), key("@desk")],
        hub: key("hub"),
        dir: PathBuf::new(),
        uses_worktree: false,
        depth: 0,
        terms: JobTerms::default(),
        session: None,
    }
}

/// One of the job's messages. Each offset has a batch of its own.
pub(super) fn step(offset: u8, author: &str, step: Step) -> Turn {
    let author = identity(author);
    let message = json!({
        "id": MessageId::new(&JOB.topic(), offset.into()),
        "topic": JOB.topic(),
        "offset": offset,
        "ts": 0,
        "sender_id": author.fingerprint(),
        "sender": author.address,
        "msg_type": step,
        "metadata": {},
        "payload": "text",
    });
    Turn {
        message: serde_json::from_str(&message.to_string()).unwrap(),
        author,
        batch: BatchId([offset; 16]),
    }
}

/// `turn` with one more entry in its metadata.
pub(super) fn with(mut turn: Turn, key: &str, value: impl ToString) -> Turn {
    turn.message
        .metadata
        .insert(key.to_owned(), value.to_string());
    turn
}

pub(super) fn offsets(turns: &[Turn]) -> Vec<u64> {
    turns.iter().map(|turn| turn.message.offset).collect()
}

pub(super) const JOB: JobId = JobId([7; 6]);
pub(super) const REQUESTER: &str = "alice@laptop";
pub(super) const WORKER: &str = "worker@desk";
