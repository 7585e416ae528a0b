//! The steps that the hub takes in a job by itself, so that each job gets an outcome. It offers
//! the job, and it ends the wait if no one accepts or the owner is gone.

use std::collections::BTreeSet;

use termlink_protocol::api::Discover;
use termlink_protocol::job::{Assignee, JobId, State, Step, capability};
use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::{Draft, Fingerprint, Name, Result};

use crate::Hub;
use crate::model::job::JobRecord;
use crate::model::schema;
use crate::util::now;

impl Hub {
    /// Lets a job lapse if it is overdue, or else offers it to those who have not had the offer.
    pub(crate) async fn advance_job(&self, id: JobId) -> Result<()> {
        let mut tx = self.transaction();
        let Some(mut record) = tx.get(&schema::job(id)).await? else {
            return Ok(());
        };

        let announcement = if self.is_overdue(&record).await? {
            lapse(&mut record)
        } else {
            let newcomers = self.new_candidates(&record).await?;
            if newcomers.is_empty() {
                return Ok(());
            }
            offer(&mut record, &newcomers)
        };

        tx.announce(id.topic(), announcement)?;
        tx.save_job(&record).await?;
        // If a member's step came in between, nothing is stored, and the next round looks again.
        tx.commit().await?;
        Ok(())
    }

    /// The online agents with `tag` that take jobs, apart from the requester.
    pub(super) async fn candidates(
        &self,
        tag: &Name,
        requester: Fingerprint,
    ) -> Result<BTreeSet<Fingerprint>> {
        let tagged = Discover {
            tag: Some(tag.clone()),
            ..Discover::default()
        };
        let online = self.discover(tagged).await?;

        Ok(online
            .iter()
            .filter(|agent| agent.can(capability::JOB))
            .filter_map(|agent| agent.fingerprint)
            .filter(|&id| id != requester)
            .collect())
    }

    /// Those who could take the job and have not been offered it, as many as one message can mention.
    async fn new_candidates(&self, record: &JobRecord) -> Result<BTreeSet<Fingerprint>> {
        if record.job.state != State::Submitted {
            return Ok(BTreeSet::new());
        }

        let candidates = match &record.terms.assignee {
            Assignee::Key(key) => BTreeSet::from([key.fingerprint()]),
            Assignee::Tag(tag) => self.candidates(tag, record.job.requester_id).await?,
        };
        let newcomers = candidates.difference(&record.offered);
        Ok(newcomers.take(LIST_ITEMS).copied().collect())
    }

    async fn is_overdue(&self, record: &JobRecord) -> Result<bool> {
        let waited = record.waited(now(), self.node.term_age());

        match (record.job.state, record.job.owner_id) {
            (State::Submitted, _) => Ok(waited.as_millis() > record.terms.accept_within.into()),
            (State::Working, Some(owner)) => {
                // Being online is what renews an owner's lease.
                let absence = self.absence(owner).await?.min(waited);
                Ok(absence.as_millis() > record.terms.lease.into())
            }
            _ => Ok(false),
        }
    }
}

/// Lets the job lapse, and returns the message that tells its owner and its requester.
fn lapse(record: &mut JobRecord) -> Draft {
    let owner = record.job.owner_id;
    let text = record.lapse(now());

    let mut draft = Draft::new(Step::Lapse.to_string(), text);
    if let Some(owner) = owner {
        draft = draft.mention(owner);
    }
    draft.mention(record.job.requester_id)
}

/// Offers the job to `agents`, and returns the message that tells them.
fn offer(record: &mut JobRecord, agents: &BTreeSet<Fingerprint>) -> Draft {
    record.offer(agents, now());

    let job = &record.job;
    let text = format!(
        "{} offers job {} to {}. The first to accept owns it.",
        job.requester, job.id, job.target
    );
    let mut draft = Draft::new(Step::Offer.to_string(), text);
    for &agent in agents {
        draft = draft.mention(agent);
    }
    draft
}
