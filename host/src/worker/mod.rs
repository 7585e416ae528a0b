//! A worker takes the jobs that its policy allows, and runs a program for each turn.
//!
//! This file decides what to do next for each job that `feed` names. `policy` says whether and
//! where a job may run, and `ledger` remembers what has run. `turn` takes one turn: `program` builds
//! the command, `run` runs it under `supervision`, `outcome` turns its output into a report, and `reporting` sends that.
//! `room` keeps jobs out of each other's way, and `code` gets their code and collects their changes.
//! `usage_limit` waits for a reset, `pass` moves the job to another worker instead, `cost` keeps it
//! within its budget, and `faults` waits out what goes wrong for a while.
//! `progress` passes on what the program prints meanwhile. For an agent that speaks the Agent Client
//! Protocol, `acp` takes the place of `run`, and `approvals` asks a person what that agent may do.
//! `hook_dialogs` brings a harness's own requests there. `window` opens an interactive agent instead.

mod acp;
mod approvals;
mod clock;
mod code;
mod cost;
mod faults;
mod feed;
#[cfg(test)]
mod fixtures;
mod hook_dialogs;
mod ledger;
mod outcome;
mod pass;
mod policy;
mod program;
mod progress;
mod reporting;
mod room;
mod run;
mod supervision;
mod turn;
mod usage_limit;
mod window;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_client::job::{Job, JobId, State};
use termlink_client::{Client, Code, Error, JobStep, Name, Result, Turn, is_transient, now};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::code::Prepared;
use self::ledger::Ledger;
use self::policy::Permit;
pub use self::policy::Policy;
pub use self::program::Program;
use self::reporting::TurnEnd;
pub use self::run::Limits;
use crate::agent::holder::mark_read;

/// An agent that runs a program for each job that it may take.
pub struct Worker {
    name: Name,
    client: Client,
    /// Where the worker keeps its ledgers.
    dir: PathBuf,
    policy: Policy,
    program: Program,
    limits: Limits,
    /// One for each job that may run at the same time.
    slots: Semaphore,
    /// Bounds how many jobs are being checked, so that a backlog does not flood the hub.
    checks: Semaphore,
    /// For each directory in which jobs run in place, the line of those that wait for it.
    lines: Mutex<HashMap<PathBuf, Arc<Mutex<()>>>>,
    stopping: CancellationToken,
}

impl Worker {
    /// A worker that keeps its ledgers in `dir`. It takes no job before [`serve`](Self::serve).
    pub fn new(
        name: Name,
        client: Client,
        dir: PathBuf,
        policy: Policy,
        program: Program,
        limits: Limits,
    ) -> Self {
        Self {
            name,
            client,
            dir,
            policy,
            program,
            slots: Semaphore::new(limits.jobs),
            checks: Semaphore::new(CHECKS_AT_ONCE),
            limits,
            lines: Mutex::default(),
            stopping: CancellationToken::new(),
        }
    }

    /// Serves until `ended`, and then ends the programs that are running.
    pub async fn serve(&self, ended: impl Future<Output = Result<()>>) -> Result<()> {
        Ledger::kill_orphans(&self.dir)?;

        let mut handlers = FuturesUnordered::new();
        let dispatch = async {
            if let Err(error) = self.tidy_up().await {
                tracing::warn!("what old jobs have left stays for now: {error}");
            }

            let mut feed = pin!(feed::changed_jobs(&self.client));
            let mut in_progress = HashSet::new();
            // The jobs that changed while their handler ran. It may have missed the change.
            let mut changed_meanwhile = HashSet::new();
            let mut cleanup = tokio::time::interval_at(
                tokio::time::Instant::now() + CLEANUP_INTERVAL,
                CLEANUP_INTERVAL,
            );

            loop {
                tokio::select! {
                    Some(id) = handlers.next() => {
                        if changed_meanwhile.remove(&id) {
                            handlers.push(self.handle(id));
                        } else {
                            in_progress.remove(&id);
                        }
                    }
                    // Running jobs are not served meanwhile, so this waits for a quiet moment.
                    _ = cleanup.tick(), if in_progress.is_empty() => self.remove_worktrees().await,
                    Some(ids) = feed.next() => {
                        for id in ids? {
                            if in_progress.insert(id) {
                                handlers.push(self.handle(id));
                            } else {
                                changed_meanwhile.insert(id);
                            }
                        }
                    }
                }
            }
        };
        let outcome = tokio::select! {
            outcome = dispatch => outcome,
            outcome = ended => outcome,
        };

        self.stopping.cancel();
        let _ = timeout(SHUTDOWN_TIMEOUT, handlers.count()).await;
        outcome
    }

    /// Removes what earlier runs of this worker have left behind.
    async fn tidy_up(&self) -> Result<()> {
        let active = self.client.jobs().active().await?;
        self.settle_old_reports(&active).await?;

        self.remove_worktrees().await;
        self.withdraw_old_requests(&active).await
    }

    /// Works on a job until nothing in it is due. It returns the id, so that the caller knows which
    /// is done.
    async fn handle(&self, id: JobId) -> JobId {
        let mut failing_since = None;
        loop {
            let Some(Ok(check)) = self
                .stopping
                .run_until_cancelled(self.checks.acquire())
                .await
            else {
                return id;
            };
            let outcome = match self.client.jobs().get(id).await {
                Ok(job) if is_due(&self.client, &job) => match self.advance(&job, check).await {
                    // A job that can never run must not be left open.
                    Err(error)
                        if !is_transient(&error)
                            && !has_moved_on(&error)
                            && failing_since.get_or_insert_with(Instant::now).elapsed()
                                > faults::PATIENCE =>
                    {
                        self.refuse(&job, error.message).await
                    }
                    Ok(()) => {
                        failing_since = None;
                        Ok(())
                    }
                    failed => failed,
                },
                Ok(_) => return id,
                // Another agent has taken the job, or it was deleted.
                Err(error) if matches!(error.code, Code::Forbidden | Code::NotFound) => return id,
                Err(error) => Err(error),
            };

            if let Err(error) = outcome {
                if !has_moved_on(&error) {
                    tracing::warn!("job {id}: {error}");
                }
                self.stopping.run_until_cancelled(sleep(RETRY_DELAY)).await;
            }
        }
    }

    /// Rejects a job, or else accepts it if need be and runs one turn.
    async fn advance(&self, job: &Job, check: SemaphorePermit<'_>) -> Result<()> {
        let id = job.id;
        let mut ledger = Ledger::open(&self.dir, id)?;
        let mut turns = self.client.jobs().turns(id).await?;
        let brief = turns.first_mut().map(|brief| &mut brief.message);
        self.client.persons().relate(brief).await?;
        let passes = self.client.jobs().passes(job, &turns).await?;

        let permit = match self.admit(job, &turns, &passes, &mut ledger) {
            Ok(permit) => permit,
            Err(reason) => {
                drop(check);
                return self.refuse(job, reason).await;
            }
        };
        let brief = turns.swap_remove(0);
        drop(turns);

        if let Some(until) = ledger.passed_until().filter(|&until| until > now())
            && job.state == State::Submitted
        {
            drop(check);
            return self.wait_to_take_back(job, until).await;
        }

        let Some(room) = self.wait_for_room(job, &permit, check).await? else {
            return Ok(());
        };

        if job.state == State::Submitted {
            match self.check_inputs(job, &permit, &brief).await? {
                Prepared::Ready(()) => {}
                Prepared::Impossible(reason) => {
                    drop(room);
                    return self.reject(job, reason).await;
                }
                Prepared::Stopped | Prepared::TakenAway => return Ok(()),
            }
        }

        // The wait for a slot may have been long, so both branches get the job's current state.
        let job = if job.state == State::Submitted {
            // If the hub's answer is lost, the next try finds the job accepted, and must find it admitted.
            if ledger.has_file() {
                let _ = ledger.save();
            }
            self.client.jobs().step(id, JobStep::accept(), &()).await?
        } else {
            self.client.jobs().get(id).await?
        };
        if job.state != State::Working || !is_due(&self.client, &job) {
            return Ok(());
        }
        self.take_turn(&job, &permit, &mut ledger).await
    }

    /// Decides whether this worker may run a job. An error is the reason to give the requester.
    fn admit(
        &self,
        job: &Job,
        turns: &[Turn],
        passes: &[Turn],
        ledger: &mut Ledger,
    ) -> Result<Permit, String> {
        let permit = self.policy.permit(self.client.identity(), turns)?;
        self.require_known_cost(&permit)?;
        self.require_window(&permit)?;
        pass::require_room_for_changes(passes, &permit)?;
        ledger.admit(job, &permit, self.last_pass(passes))?;
        Ok(permit)
    }

    /// Rejects a job that is on offer, and fails one that this worker has accepted already.
    async fn refuse(&self, job: &Job, reason: String) -> Result<()> {
        if job.state == State::Submitted {
            return self.reject(job, reason).await;
        }
        let end = TurnEnd::Finished(self.failure(&reason));
        self.report(job, job.turn, &end).await
    }

    /// For a job whose messages no program gets, and which would otherwise stay unread for ever.
    async fn mark_job_read(&self, id: JobId) {
        let turns = self.client.jobs().turns(id).await.unwrap_or_default();
        mark_read(&self.client, turns.iter().map(|turn| &turn.message)).await;
    }

    async fn reject(&self, job: &Job, reason: String) -> Result<()> {
        tracing::info!(
            "job {} from {} is rejected: {reason}",
            job.id,
            job.requester,
        );
        self.mark_job_read(job.id).await;
        let rejection = JobStep::reject().with_text(reason);
        let rejected = self.client.jobs().step(job.id, rejection, &()).await?;

        // The job stays on offer while others may take it. Waiting avoids rejecting it again.
        let offer_ended = self.client.jobs().wait_until(job.id, |current| {
            current.state != State::Submitted || current.fence != rejected.fence
        });
        match self.stopping.run_until_cancelled(offer_ended).await {
            Some(Err(error)) => Err(error),
            _ => Ok(()),
        }
    }
}

/// Whether the job is offered to this client, or waits for a turn from it.
fn is_due(client: &Client, job: &Job) -> bool {
    let me = client.identity().fingerprint();
    match job.state {
        State::Submitted => job.requester_id != me && job.waits_for.is_empty(),
        State::Working => job.owner_id == Some(me),
        _ => false,
    }
}

/// Whether a step was refused because the job was taken by another agent, canceled or deleted.
fn has_moved_on(error: &Error) -> bool {
    matches!(
        error.code,
        Code::Conflict | Code::Forbidden | Code::NotFound
    )
}

const CLEANUP_INTERVAL: Duration = Duration::from_secs(3600);
const CHECKS_AT_ONCE: usize = 8;
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long a worker that is stopping has to end its programs and report that.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);
