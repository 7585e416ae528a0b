//! Starting a job after others.

use termlink_protocol::job::{JobId, State, Step};
use termlink_protocol::limits::{self, LIST_ITEMS};
use termlink_protocol::{Code, Draft, Identity, Result};

use super::records::unknown_job;
use crate::Hub;
use crate::model::job::JobRecord;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// Checks that the new job `id` may start after `earlier`, and returns those that it must wait for.
    pub(super) async fn place_after(
        &self,
        tx: &mut Transaction<'_>,
        id: JobId,
        earlier: &[JobId],
    ) -> Result<Vec<JobId>> {
        limits::check("jobs to start after", earlier.len(), LIST_ITEMS)?;
        let me = &self.identity;

        let mut unfinished = Vec::new();
        for &other in earlier {
            let mut record = tx
                .get(&schema::job(other))
                .await?
                .ok_or_else(|| unknown_job(other))?;
            // The new job's owner gets to read it, and that is only its requester's to allow.
            if record.job.requester_id != me.fingerprint()
                && !self.hub.controls(me, &record.job).await?
            {
                let message = format!(
                    "{} has not started job {other}, and so cannot start one after it",
                    me.address
                );
                return Err(Code::Forbidden.error(message));
            }

            match record.job.state {
                State::Completed => {}
                state if state.is_active() => unfinished.push(other),
                state => {
                    return Err(Code::Conflict
                        .error(format!(
                            "job {other} is {state}, so a job after it would never start"
                        ))
                        .hint("Retry that job, and start this one after the new one."));
                }
            }
            limits::check(
                "jobs that start after one job",
                record.successors.len() + 1,
                SUCCESSORS,
            )?;
            record.successors.push(id);
            tx.put(schema::job(other), &record);
        }
        Ok(unfinished)
    }
}

impl Hub {
    /// Brings a job that waits for others up to date with how those stand.
    pub(super) async fn check_earlier_jobs(&self, id: JobId) -> Result<()> {
        self.transact(async |tx| {
            let record = tx.get(&schema::job(id)).await?;
            let Some(mut record) = record.filter(|record| record.job.state == State::Submitted)
            else {
                return Ok(());
            };

            let before = record.job.updated;
            for earlier in record.job.waits_for.clone() {
                match self.find_job(earlier).await?.map(|other| other.job.state) {
                    Some(State::Completed) => record.note_completed(earlier, now()),
                    Some(state) if state.is_active() => {}
                    end => {
                        let notice = Draft::new(
                            Step::Lapse.to_string(),
                            record.fail_after(earlier, end, now()),
                        );
                        tx.announce(id.topic(), notice.mention(record.job.requester_id))?;
                        break;
                    }
                }
            }
            if record.job.updated > before {
                tx.save_job(&mut record).await?;
            }
            Ok(())
        })
        .await
    }

    /// Whether `who` owns, or is offered, a job that starts after that of `record`.
    pub(crate) async fn has_successor_of(
        &self,
        who: &Identity,
        record: &JobRecord,
    ) -> Result<bool> {
        let me = who.fingerprint();
        for &id in &record.successors {
            if let Some(later) = self.find_job(id).await?
                && (later.owners.contains(&me)
                    || (later.job.state == State::Submitted && later.offered.contains(&me)))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Each is looked at when someone who is not in a job asks to read it.
const SUCCESSORS: usize = 256;
