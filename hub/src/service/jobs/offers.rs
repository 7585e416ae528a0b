//! The steps that the hub takes in a job by itself, so that each job gets an outcome. It offers
//! the job, and it ends the wait if no one accepts or the owner is gone.

use std::collections::{BTreeMap, BTreeSet};

use termlink_protocol::api::Standing;
use termlink_protocol::job::{AWAY, Assignee, JobId, State, Step, capability};
use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::trust::Level;
use termlink_protocol::{Draft, Fingerprint, Identity, Millis, Name, Result};

use crate::Hub;
use crate::model::job::{JobRecord, Terms, Wait};
use crate::model::schema;
use crate::util::now;

/// The [candidates](Hub::candidates) of each tag that has been looked up, for many jobs to share.
pub(super) type Candidates = BTreeMap<Name, BTreeSet<Fingerprint>>;

impl Hub {
    /// Offers a job to those who have not had the offer, as many as one message can mention.
    /// Returns whether there may be more to do.
    pub(super) async fn offer_job(&self, id: JobId, known: &mut Candidates) -> Result<bool> {
        let mut tx = self.transaction();
        let Some(mut record) = tx.get(&schema::job(id)).await? else {
            return Ok(false);
        };
        let newcomers = self.new_candidates(&record, known).await?;
        if newcomers.is_empty() {
            return Ok(false);
        }

        tx.announce(id.topic(), offer(&mut record, &newcomers))?;
        tx.save_job(&mut record).await?;
        let is_stored = tx.commit().await?;
        Ok(!is_stored || newcomers.len() == LIST_ITEMS)
    }

    /// Ends a wait that has run out, unless the job has moved on meanwhile.
    pub(super) async fn lapse_job(&self, wait: &Wait, waited: Millis) -> Result<()> {
        let mut tx = self.transaction();
        let Some(mut record) = tx.get(&schema::job(wait.job)).await? else {
            return Ok(());
        };

        if record.wait().as_ref() == Some(wait) {
            tx.announce(wait.job.topic(), lapse(&mut record, waited))?;
        }
        tx.save_job(&mut record).await?;
        // If a member's step came in between, nothing is stored, and the scheduler looks again.
        tx.commit().await?;
        Ok(())
    }

    /// Tells the requester that the job's owner is away, once for each absence.
    pub(super) async fn tell_of_absence(&self, id: JobId) -> Result<()> {
        self.transact(async |tx| {
            if let Some(mut record) = tx.get(&schema::job(id)).await?
                && let Some(since) = self.away_since(&record).await?
                && let Some(text) = record.note_absence(since, now())
            {
                tx.announce(
                    id.topic(),
                    Draft::new(AWAY, text).mention(record.job.requester_id),
                )?;
                tx.save_job(&mut record).await?;
            }
            Ok(())
        })
        .await
    }

    /// Since when a job has waited for an owner that was online once, and is not now.
    pub(super) async fn away_since(&self, record: &JobRecord) -> Result<Option<Millis>> {
        let Some(owner) = record.job.owner_id.filter(|_| record.wait().is_some()) else {
            return Ok(None);
        };
        if !self.is_surely_offline(owner).await? {
            return Ok(None);
        }
        let last_seen = self.get(&schema::last_seen(owner)).await?;
        Ok(last_seen.map(|time| time.max(record.since)))
    }

    /// The online agents with `tag` that take jobs.
    pub(super) async fn candidates(&self, tag: &Name) -> Result<BTreeSet<Fingerprint>> {
        let mut candidates = BTreeSet::new();
        for (agent, profile) in self.entries(schema::profiles()).await? {
            let takes_jobs = profile
                .capabilities
                .iter()
                .any(|name| name.as_str() == capability::JOB);
            if !takes_jobs || !profile.tags.contains(tag) {
                continue;
            }

            let id = agent.parse()?;
            if self.is_online(id).await? && self.member(id).await?.standing == Standing::Active {
                candidates.insert(id);
            }
        }
        Ok(candidates)
    }

    /// Fails unless the person of `agent` lets `requester` give it jobs.
    pub(super) async fn require_leave(&self, requester: &Identity, agent: &Identity) -> Result<()> {
        let needed = self.level_for_jobs(agent).await?;
        self.require_trust(needed, requester, agent).await
    }

    /// Those of a tag's `candidates` to whom a job of `requester` is offered.
    pub(super) async fn eligible(
        &self,
        requester: &Identity,
        terms: &Terms,
        candidates: BTreeSet<Fingerprint>,
    ) -> Result<BTreeSet<Fingerprint>> {
        let person = self.person_of_groups(requester).await?;
        let mut eligible = BTreeSet::new();
        for id in candidates {
            let agent = self.member(id).await?.identity;
            let is_meant = terms.everyone || self.top_of(agent.host()).await? == person;
            if is_meant
                && self.has_project(id, terms.project.as_deref()).await?
                && id != requester.fingerprint()
                && self.trust_level(requester, &agent).await? >= self.level_for_jobs(&agent).await?
            {
                eligible.insert(id);
            }
        }
        Ok(eligible)
    }

    async fn has_project(&self, agent: Fingerprint, project: Option<&str>) -> Result<bool> {
        let Some(project) = project else {
            return Ok(true);
        };
        let profile = self.get(&schema::profile(agent)).await?;
        Ok(profile.is_some_and(|profile| profile.projects.iter().any(|one| one.is(project))))
    }

    /// A worker has a list of its own, and a person decides on each job. So for those, only a block counts.
    async fn level_for_jobs(&self, agent: &Identity) -> Result<Level> {
        let is_worker = self
            .lacks_capability(agent.fingerprint(), capability::CONTACT)
            .await?;
        let decides_itself = is_worker || agent.address.agent.is_none();
        Ok(if decides_itself {
            Level::Mail
        } else {
            Level::Jobs
        })
    }

    async fn new_candidates(
        &self,
        record: &JobRecord,
        known: &mut Candidates,
    ) -> Result<BTreeSet<Fingerprint>> {
        if record.job.state != State::Submitted || record.waits_for_others() {
            return Ok(BTreeSet::new());
        }

        let tag = match &record.terms.assignee {
            Assignee::Key(key) => return Ok(&BTreeSet::from([key.fingerprint()]) - &record.offered),
            Assignee::Tag(tag) => tag,
        };
        if !known.contains_key(tag) {
            known.insert(tag.clone(), self.candidates(tag).await?);
        }

        let requester = self.member(record.job.requester_id).await?.identity;
        let eligible = self
            .eligible(&requester, &record.terms, &known[tag] - &record.offered)
            .await?;
        Ok(eligible.into_iter().take(LIST_ITEMS).collect())
    }
}

/// Lets the job lapse, and returns the message that tells its owner and its requester.
fn lapse(record: &mut JobRecord, waited: Millis) -> Draft {
    let owner = record.job.owner_id;
    let text = record.lapse(waited, now());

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
