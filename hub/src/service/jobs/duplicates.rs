//! Refusing a brief that is already active.
//!
//! Briefs are compared by their hashes. A stored hash would let a reader of the hub's files guess
//! a redacted brief, so the hashes are made from the messages and stay in memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use termlink_protocol::job::{JobId, meta};
use termlink_protocol::{Code, Detail, Error, Fingerprint, Hash, Metadata, Result};
use tokio::sync::OwnedMutexGuard;

use crate::Hub;
use crate::model::job::StepMessage;
use crate::model::schema;
use crate::service::Principal;
use crate::util::lock;

impl Principal {
    /// Fails if this member has an active job that asks the same of the same target.
    pub(super) async fn refuse_duplicate(&self, brief: &StepMessage<'_>) -> Result<()> {
        let hub = &self.hub;
        let me = self.identity.fingerprint();
        let wanted = brief_hash(me, brief.metadata, brief.text);

        let known = hub.jobs.briefs.take(me);
        let mut hashes = Hashes::new();
        let mut duplicate = None;
        for id in hub.list(schema::active_jobs_of(me)).await? {
            let hash = match known.get(&id) {
                // A match is read again, since that brief may have been redacted meanwhile.
                Some(&hash) if hash != Some(wanted) => hash,
                _ => hub.stored_brief_hash(id).await?,
            };
            if hash == Some(wanted) {
                duplicate = Some(id);
            }
            hashes.insert(id, hash);
        }
        hub.jobs.briefs.put(me, hashes);

        match duplicate {
            Some(other) => Err(duplicate_job(other)),
            None => Ok(()),
        }
    }
}

impl Hub {
    async fn stored_brief_hash(&self, id: JobId) -> Result<Option<Hash>> {
        let brief = self.step_text(id, 0).await?;
        Ok(brief.map(|brief| brief_hash(brief.author, &brief.metadata, &brief.text)))
    }
}

/// For each requester, the briefs of the jobs that were active at its last start.
#[derive(Default)]
pub(super) struct BriefHashes(Mutex<HashMap<Fingerprint, Requester>>);

impl BriefHashes {
    /// Waits until no other start of this requester is under way on this hub.
    pub(super) async fn turn(&self, requester: Fingerprint) -> OwnedMutexGuard<()> {
        let turn = lock(&self.0).entry(requester).or_default().turn.clone();
        turn.lock_owned().await
    }

    fn take(&self, requester: Fingerprint) -> Hashes {
        std::mem::take(&mut lock(&self.0).entry(requester).or_default().hashes)
    }

    fn put(&self, requester: Fingerprint, hashes: Hashes) {
        lock(&self.0).entry(requester).or_default().hashes = hashes;
    }
}

#[derive(Default)]
struct Requester {
    turn: Arc<tokio::sync::Mutex<()>>,
    hashes: Hashes,
}

/// The hash of each job's brief, or `None` if it is redacted.
type Hashes = HashMap<JobId, Option<Hash>>;

fn brief_hash(requester: Fingerprint, metadata: &Metadata, text: &str) -> Hash {
    let signed = |key| metadata.get(key).map_or("", String::as_str).as_bytes();
    Hash::of(&[
        &requester.0,
        signed(meta::TARGET),
        text.as_bytes(),
        signed(meta::AFTER),
        signed(termlink_protocol::job::code::CODE),
        signed(termlink_protocol::meta::ATTACHMENTS),
    ])
}

fn duplicate_job(other: JobId) -> Error {
    let message = format!("the same brief is already active for that target, as job {other}");
    Code::Conflict
        .error(message)
        .detail(Detail::DuplicateJob { job: other })
}
