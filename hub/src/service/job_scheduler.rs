//! What the hub does for jobs by itself, so that each gets an outcome: offering them, and ending
//! those that no one takes or whose owner is gone.

use std::collections::BTreeSet;
use std::time::Duration;

use termlink_protocol::api::{Discover, Right, TopicSettings};
use termlink_protocol::job::{Assignee, JobId, State, Step, capability};
use termlink_protocol::limits::{LIST_ITEMS, RETURN_GRACE};
use termlink_protocol::{Draft, Fingerprint, Name, Result};

use super::jobs::unknown;
use crate::model::access::TopicRecord;
use crate::model::job::JobRecord;
use crate::model::schema;
use crate::service::transaction::Transaction;
use crate::{Hub, now};

const ROUND: Duration = Duration::from_millis(500);

impl Hub {
    /// Never returns. With no active job, it sleeps.
    pub(crate) async fn tend_jobs(&self) {
        let mut watch = self.store.watch(&[schema::active_jobs().as_str()]);
        loop {
            let active = self.list(schema::active_jobs()).await;
            if active.as_ref().is_ok_and(Vec::is_empty) {
                watch.changed().await;
            }
            for id in active.unwrap_or_default() {
                if let Err(error) = self.tend(id).await {
                    tracing::debug!("job {id} waits for the next round: {error}");
                }
            }
            tokio::time::sleep(ROUND).await;
        }
    }

    pub(super) async fn tend(&self, id: JobId) -> Result<()> {
        let mut change = self.transaction();
        let Some(mut record) = change.get(&schema::job(id)).await? else {
            return Ok(());
        };
        let (step, text, told) = if self.is_overdue(&record).await? {
            let told = record
                .job
                .owner_id
                .into_iter()
                .chain([record.job.requester_id])
                .collect();
            (Step::Lapse, record.lapse(now()), told)
        } else {
            let newcomers = self.newcomers(&record).await?;
            if newcomers.is_empty() {
                return Ok(());
            }
            record.offered.extend(&newcomers);
            record.enter(State::Submitted, now());
            let text = format!(
                "{} offers job {id} to {}. The first to accept owns it.",
                record.job.requester, record.job.target
            );
            (Step::Offer, text, newcomers)
        };
        change.announce(
            id.topic(),
            told.into_iter()
                .fold(Draft::new(step.to_string(), text), Draft::mention),
        )?;
        change.save_job(&record).await?;
        // If a step came between, the next round looks again.
        change.commit().await.map(drop)
    }

    pub(super) async fn job(&self, id: JobId) -> Result<JobRecord> {
        self.get(&schema::job(id)).await?.ok_or_else(|| unknown(id))
    }

    /// The online agents with `tag` that take jobs.
    pub(super) async fn candidates(
        &self,
        tag: &Name,
        requester: Fingerprint,
    ) -> Result<BTreeSet<Fingerprint>> {
        let mut online = self
            .discover(Discover {
                tag: Some(tag.clone()),
                ..Discover::default()
            })
            .await?;
        online.retain(|agent| agent.can(capability::JOB));
        Ok(online
            .iter()
            .filter_map(|agent| agent.fingerprint)
            .filter(|&id| id != requester)
            .collect())
    }

    /// Whether an agent's latest session listed its capabilities, and this one was not among them.
    pub(super) async fn lacks(&self, agent: Fingerprint, capability: &str) -> Result<bool> {
        let listed = self
            .get(&schema::profile(agent))
            .await?
            .map(|profile| profile.capabilities)
            .unwrap_or_default();
        Ok(!listed.is_empty() && listed.iter().all(|name| name.as_str() != capability))
    }

    async fn newcomers(&self, record: &JobRecord) -> Result<BTreeSet<Fingerprint>> {
        let all = match &record.terms.assignee {
            _ if record.job.state != State::Submitted => BTreeSet::new(),
            Assignee::Key(key) => BTreeSet::from([key.fingerprint()]),
            Assignee::Tag(tag) => self.candidates(tag, record.job.requester_id).await?,
        };
        Ok(all
            .difference(&record.offered)
            .take(LIST_ITEMS)
            .copied()
            .collect())
    }

    /// Time counts only while this hub runs, and agents get time to reconnect to it, so a restart
    /// alone fails no job. An owner's session is what renews its lease.
    async fn is_overdue(
        &self,
        JobRecord {
            job, terms, since, ..
        }: &JobRecord,
    ) -> Result<bool> {
        let (uptime, in_state) = (
            self.node.term().since.elapsed(),
            Duration::from_millis(now().saturating_sub(*since)),
        );
        let waited = if in_state > uptime {
            uptime.saturating_sub(RETURN_GRACE)
        } else {
            in_state
        };
        Ok(match (job.state, job.owner_id) {
            (State::Submitted, _) => waited.as_millis() > terms.accept_within.into(),
            (State::Working, Some(owner)) => {
                self.absence(owner).await?.min(waited).as_millis() > terms.lease.into()
            }
            _ => false,
        })
    }
}

impl Transaction<'_> {
    /// Writes a job with all that follows from it: who may read it, and the lists that it is in.
    pub(super) async fn save_job(&mut self, record: &JobRecord) -> Result<()> {
        let (id, name) = (record.job.id, record.job.id.topic());
        let description = format!(
            "a job from {} for {}",
            record.job.requester, record.job.target
        );
        let mut topic = TopicRecord::new(
            name.clone(),
            TopicSettings {
                description,
                private: true,
                ..TopicSettings::default()
            },
            None,
        );
        for reader in record.readers() {
            let reader = self.hub.known(reader).await?.identity;
            // No one posts here but through a step.
            topic.grant(&reader, Right::Read);
            for listed_for in [reader.fingerprint(), reader.host()] {
                self.put(
                    schema::jobs_of(listed_for)
                        .at(format_args!("{:016x}-{id}", record.job.created)),
                    &id,
                );
            }
        }
        if let Some(other) = self.get(&schema::topic(&name)).await? {
            super::topics::named(other, &name)?;
        }
        self.put(schema::topic(&name), &topic);
        self.put(schema::job(id), record);
        match record.job.state.is_active() {
            true => self.put(schema::active_jobs().at(id), &id),
            false => self.delete(schema::active_jobs().at(id)),
        }
        Ok(())
    }
}
