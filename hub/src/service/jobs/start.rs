//! The first step of a job, its brief.

use std::collections::BTreeSet;

use termlink_protocol::api::StepJob;
use termlink_protocol::job::{Assignee, Brief, Job, JobId, State, Usage};
use termlink_protocol::{Code, Detail, Fingerprint, Name, Result};

use crate::model::job::{JobRecord, StepMessage, Terms};
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    pub(super) async fn new_job(
        &self,
        tx: &mut Transaction<'_>,
        id: JobId,
        brief: &StepMessage<'_>,
        request: StepJob,
    ) -> Result<JobRecord> {
        let terms = Terms::of(brief.metadata)?;
        brief.text.parse::<Brief>()?;
        if brief.offset > 0 {
            return Err(Code::Conflict
                .error(format!("job {id} has been deleted"))
                .hint("Start the job under a new id."));
        }

        let last_job = schema::last_job_of(self.identity.fingerprint());
        if !request.force {
            tx.get(&last_job).await?;
            self.refuse_duplicate(brief).await?;
        }
        tx.put(last_job, &id);

        let (target, mut offered) = self.first_offer(&terms, request).await?;
        let after = JobId::awaited_by(brief.metadata)?;
        let waits_for = self.place_after(tx, id, &after).await?;
        if !after.is_empty() {
            // The hub offers it when its time has come.
            offered.clear();
        }
        self.hub.reserve_topic().await?;

        let now = now();
        let job = Job {
            id,
            state: State::Submitted,
            task: String::new(),
            requester: self.identity.address.clone(),
            requester_id: self.identity.fingerprint(),
            target,
            owner: None,
            owner_id: None,
            fence: 0,
            turn: 1,
            report: None,
            request: None,
            base: None,
            changes: None,
            after,
            waits_for,
            usage: Usage::default(),
            away_since: None,
            paused_until: None,
            late: Vec::new(),
            created: now,
            updated: now,
        };
        Ok(JobRecord::new(job, terms, offered))
    }

    /// Checks that someone could take a new job. Returns the target's name, and those who may
    /// accept at once. A job for a tag starts with no one, and is then offered by the hub.
    async fn first_offer(
        &self,
        terms: &Terms,
        request: StepJob,
    ) -> Result<(String, BTreeSet<Fingerprint>)> {
        match &terms.assignee {
            Assignee::Key(key) if *key == self.identity.key => Err(Code::Invalid
                .error(format!(
                    "{} cannot delegate to itself",
                    self.identity.address
                ))
                .detail(Detail::OwnJob)),
            Assignee::Key(key) => {
                let peer = self.hub.require_recipient(key.fingerprint()).await?;
                self.hub
                    .require_leave(&self.identity, &peer.identity)
                    .await?;
                if !request.allow_offline {
                    self.hub.require_online(&peer).await?;
                }
                let offered = BTreeSet::from([key.fingerprint()]);
                Ok((peer.identity.address.to_string(), offered))
            }
            Assignee::Tag(tag) => {
                if !request.allow_offline {
                    self.require_taker(tag, terms).await?;
                }
                Ok((terms.assignee.to_string(), BTreeSet::new()))
            }
        }
    }

    /// Fails, with the reason, if no agent with `tag` could be offered the job now.
    async fn require_taker(&self, tag: &Name, terms: &Terms) -> Result<()> {
        let (hub, me) = (&self.hub, &self.identity);
        let mut online = hub.candidates(tag).await?;
        online.remove(&me.fingerprint());
        if !hub.eligible(me, terms, online.clone()).await?.is_empty() {
            return Ok(());
        }
        if online.is_empty() {
            return Err(
                Code::PeerOffline.error(format!("no other agent with the tag {tag} is online"))
            );
        }

        let person = hub.person_of_groups(me).await?;
        for id in online {
            let agent = hub.member(id).await?.identity;
            if terms.everyone || hub.top_of(agent.host()).await? == person {
                hub.require_leave(me, &agent).await?;
            }
        }
        Err(Code::PeerOffline
            .error(format!(
                "only other people's agents with the tag {tag} are online"
            ))
            .detail(Detail::OnlyOthers))
    }
}
