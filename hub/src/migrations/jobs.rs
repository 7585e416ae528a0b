//! Converts the jobs of termlink 0.1.0.
//!
//! There a record copies its job's task and report, and a key names the hash of its brief. Today a
//! record only points to its messages, so that a redaction has one place to erase.

use termlink_protocol::job::{JobId, State, Step};
use termlink_protocol::{Code, Part, Result};

use crate::Hub;
use crate::model::job::{Filing, JobRecord, Outcome};
use crate::model::schema;
use crate::service::transaction::Transaction;

/// Converts all jobs, and takes the replaced values out of the store's files.
pub(super) async fn convert_all(hub: &Hub) -> Result<()> {
    let mut rest = schema::jobs();
    loop {
        let records = hub.list(rest.first(JOBS_AT_ONCE)).await?;
        let Some(last) = records.last() else {
            break;
        };
        rest = schema::jobs().after(&last.job.id.to_string());

        let ids: Vec<_> = records.iter().map(|record| record.job.id).collect();
        hub.transact(async |tx| convert_stored(tx, &ids).await)
            .await?;
    }

    let next_briefs = || schema::old_briefs().first(JOBS_AT_ONCE);
    while !hub.list(next_briefs()).await?.is_empty() {
        let mut tx = hub.transaction();
        tx.clear(next_briefs()).await?;
        tx.commit().await?;
    }

    let folders = [
        schema::jobs().as_str().to_owned(),
        schema::old_briefs().as_str().to_owned(),
    ];
    hub.store.purge(&folders).await
}

async fn convert_stored(tx: &mut Transaction<'_>, ids: &[JobId]) -> Result<()> {
    for &id in ids {
        // Today's records are all filed under their requester.
        let stored = tx.get(&schema::job(id)).await?;
        let Some(old) = stored.filter(|record| record.filing.members.is_empty()) else {
            continue;
        };

        let mut record = convert(tx.hub, old).await?;
        match tx.save_job(&mut record).await {
            // A salvage may have lost a member. One such job must not keep the hub from starting.
            Err(error) if error.code == Code::UnknownPeer => {
                tracing::warn!("job {id} cannot be converted: {error}");
            }
            saved => saved?,
        }
    }
    Ok(())
}

/// Replaces a record's copies with pointers, which it finds in the job's messages.
async fn convert(hub: &Hub, mut record: JobRecord) -> Result<JobRecord> {
    let topic = record.job.id.topic();
    let end = hub.head(&topic).await?.next;
    let mut found = Findings::default();
    let mut ever_offered = record.readers();

    let mut from = 0;
    while from < end {
        let page = hub.page(&topic, None, from..end, u64::MAX).await?;
        for (offset, part) in page.records.iter().flat_map(|stored| stored.parts()) {
            ever_offered.extend(part.mentions());
            if !record.job.late.contains(&offset) {
                found.note(offset, part);
            }
        }
        from = page.response.next;
    }

    let mut filing = Filing::default();
    for &agent in ever_offered.union(&record.offered) {
        if let Some(member) = hub.find_member(agent).await? {
            filing.members.extend([agent, member.identity.host()]);
        }
    }

    let job = &mut record.job;
    let is_hubs_report = job.state == State::Failed && found.has_lapsed;
    if !is_hubs_report && job.report.take().is_some() {
        record.outcome = found.outcome;
    }
    job.task.clear();
    record.restart = found.restart;
    record.filing = filing;
    Ok(record)
}

/// What the steps of a job show, when they are noted in order.
#[derive(Default)]
struct Findings {
    /// The last report or rejection.
    outcome: Option<Outcome>,
    /// Whether a lapse came after it.
    has_lapsed: bool,
    /// Whether the job is canceled or has lapsed, and has had no input since.
    is_stopped: bool,
    restart: Option<u64>,
}

impl Findings {
    fn note(&mut self, offset: u64, part: &Part) {
        let Part::Shown { msg_type, body, .. } = part else {
            return;
        };

        match Step::of(msg_type) {
            Some(Step::Report | Step::Reject) => {
                let bytes = body.bytes().map_or(0, |bytes| bytes.len());
                *self = Self {
                    outcome: Some(Outcome::new(offset, bytes)),
                    ..Self::default()
                };
            }
            Some(Step::Accept) => *self = Self::default(),
            Some(Step::Cancel) => self.is_stopped = true,
            Some(Step::Lapse) => {
                self.has_lapsed = true;
                self.is_stopped = true;
            }
            Some(Step::Send) if self.is_stopped => {
                self.is_stopped = false;
                self.restart = Some(offset);
            }
            _ => {}
        }
    }
}

/// How many jobs are converted in one commit.
const JOBS_AT_ONCE: usize = 64;
