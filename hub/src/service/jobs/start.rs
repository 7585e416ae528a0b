//! The first step of a job, its brief.

use std::collections::BTreeSet;

use termlink_protocol::api::StepJob;
use termlink_protocol::job::{Assignee, Brief, Job, JobId, State};
use termlink_protocol::{Code, Detail, Fingerprint, Result};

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

        let (target, offered) = self.first_offer(&terms.assignee, request).await?;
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
        assignee: &Assignee,
        request: StepJob,
    ) -> Result<(String, BTreeSet<Fingerprint>)> {
        match assignee {
            Assignee::Key(key) if *key == self.identity.key => Err(Code::Invalid
                .error(format!(
                    "{} cannot delegate to itself",
                    self.identity.address
                ))
                .detail(Detail::OwnJob)),
            Assignee::Key(key) => {
                let peer = self.hub.require_recipient(key.fingerprint()).await?;
                if !request.allow_offline {
                    self.hub.require_online(&peer).await?;
                }
                let offered = BTreeSet::from([key.fingerprint()]);
                Ok((peer.identity.address.to_string(), offered))
            }
            Assignee::Tag(tag) => {
                let me = self.identity.fingerprint();
                if !request.allow_offline
                    && self.hub.candidates(tag).await?.iter().all(|&id| id == me)
                {
                    let message = format!("no other agent with the tag {tag} is online");
                    return Err(Code::PeerOffline.error(message));
                }
                Ok((assignee.to_string(), BTreeSet::new()))
            }
        }
    }
}
