//! Keeping the jobs of a restored or rolled back hub from starting unasked.

use termlink_protocol::job::{JobId, Step};
use termlink_protocol::{Draft, Result};

use crate::Hub;
use crate::model::job::JobRecord;
use crate::model::schema;
use crate::util::now;

impl Hub {
    /// Of the active jobs that may have lost steps, fails those that an agent could start, and
    /// returns them. The others go on with their owners.
    pub(crate) async fn stop_waiting_jobs(
        &self,
        may_have_lost_steps: impl Fn(&JobRecord) -> bool,
    ) -> Result<Vec<JobId>> {
        let mut stopped = Vec::new();
        for id in self.list(schema::active_jobs()).await? {
            if self.stop_if_waiting(id, &may_have_lost_steps).await? {
                stopped.push(id);
            }
        }
        Ok(stopped)
    }

    /// Cancels a job in a hub that does not serve yet. Returns whether it was active.
    pub(crate) async fn cancel_job_again(&self, id: JobId) -> Result<bool> {
        let mut tx = self.transaction();
        let record = tx.get(&schema::job(id)).await?;
        let Some(mut record) = record.filter(|record| record.job.state.is_active()) else {
            return Ok(false);
        };

        let text = record.cancel_after_restore(now());
        tx.announce(id.topic(), to_owner(&record, Step::Cancel, text))?;
        tx.save_job(&mut record).await?;
        tx.commit().await
    }

    /// Deletes a job in a hub that does not serve yet. Returns whether it was there.
    pub(crate) async fn delete_job_again(&self, id: JobId) -> Result<bool> {
        let mut tx = self.transaction();
        let Some(record) = tx.get(&schema::job(id)).await? else {
            return Ok(false);
        };

        tx.remove_job(&record).await?;
        tx.delete(schema::active_jobs().at(id));
        tx.commit().await
    }

    async fn stop_if_waiting(
        &self,
        id: JobId,
        may_have_lost_steps: impl Fn(&JobRecord) -> bool,
    ) -> Result<bool> {
        self.transact(async |tx| {
            let Some(mut record) = tx.get(&schema::job(id)).await?.filter(&may_have_lost_steps)
            else {
                return Ok(false);
            };

            let is_waiting = record.may_be_waiting_to_start();
            if is_waiting {
                let text = record.stop_after_restore(now());
                let notice = to_owner(&record, Step::Lapse, text);
                tx.announce(id.topic(), notice.mention(record.job.requester_id))?;
            } else {
                record.never_reoffer();
            }

            tx.save_job(&mut record).await?;
            Ok(is_waiting)
        })
        .await
    }
}

/// The hub's message about a job, which is mail for its owner if it has one.
fn to_owner(record: &JobRecord, step: Step, text: String) -> Draft {
    let draft = Draft::new(step.to_string(), text);
    match record.job.owner_id {
        Some(owner) => draft.mention(owner),
        None => draft,
    }
}
