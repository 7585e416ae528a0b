//! A worker takes the jobs that its policy allows, and runs a program for each turn.
//!
//! This file decides what to do next for each job. `policy` says whether and where a job may run,
//! and `ledger` remembers what has run. `program` builds the command, `run` runs it, and `outcome`
//! turns its output into a report.

mod ledger;
mod outcome;
mod policy;
mod program;
mod run;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_client::api::ListJobs;
use termlink_client::job::{Job, JobId, Report, State};
use termlink_client::{
    Client, Code, JobStep, Result, Turn, is_transient, read_once_shown, worker_env,
};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::ledger::Ledger;
use self::policy::Permit;
pub(crate) use self::policy::Policy;
use self::program::Invocation;
pub(crate) use self::program::Program;
pub(crate) use self::run::Limits;
use crate::agent::holder::mark_read;
use crate::ui::observer::Stderr;
use crate::ui::output::{note, warn};
use crate::ui::render::escape_terminal;
use crate::variables::acting_as;

pub(crate) struct Worker {
    client: Client,
    /// Where the worker keeps its ledgers.
    dir: PathBuf,
    policy: Policy,
    program: Program,
    limits: Limits,
    /// One for each job that may run at the same time.
    slots: Semaphore,
    stopping: CancellationToken,
}

impl Worker {
    pub(crate) fn new(
        client: Client,
        dir: PathBuf,
        policy: Policy,
        program: Program,
        limits: Limits,
    ) -> Self {
        Self {
            client,
            dir,
            policy,
            program,
            slots: Semaphore::new(limits.jobs),
            limits,
            stopping: CancellationToken::new(),
        }
    }

    /// Serves until `ended`, and then ends the programs that are running.
    pub(crate) async fn serve(&self, ended: impl Future<Output = Result<()>>) -> Result<()> {
        Ledger::kill_orphans(&self.dir)?;

        let mut handlers = FuturesUnordered::new();
        let mut in_progress = HashSet::new();
        // The hub answers only once some job differs from this list of ids and update times.
        let mut known = Vec::new();

        let dispatch = async {
            loop {
                let request = ListJobs {
                    active: true,
                    known: Some(known.clone()),
                };
                tokio::select! {
                    Some(id) = handlers.next() => {
                        in_progress.remove(&id);
                        // The job may have changed while its handler ran, so look at it again.
                        known.retain(|(other, _)| *other != id);
                    }
                    jobs = self.client.wait(request) => {
                        let jobs = jobs?;
                        known = jobs.iter().map(|job| (job.id, job.updated)).collect();
                        for job in &jobs {
                            if self.is_due(job) && in_progress.insert(job.id) {
                                handlers.push(self.handle(job.id));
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
        let _ = tokio::time::timeout(SHUTDOWN_TIMEOUT, handlers.count()).await;
        outcome
    }

    /// Whether the job is offered to this worker, or waits for a turn from it.
    fn is_due(&self, job: &Job) -> bool {
        let me = self.client.identity().fingerprint();
        match job.state {
            State::Submitted => job.requester_id != me,
            State::Working => job.owner_id == Some(me),
            _ => false,
        }
    }

    /// Advances a job, and logs a failure. It returns the id, so that the caller knows which is done.
    async fn handle(&self, id: JobId) -> JobId {
        match self.advance(id).await {
            Ok(()) => {}
            // Another agent has taken the job, or it was canceled.
            Err(error) if matches!(error.code, Code::Conflict | Code::Forbidden) => {}
            Err(error) => {
                warn(format_args!("job {id}: {error}"));
                tokio::time::sleep(RETRY_DELAY).await;
            }
        }
        id
    }

    /// Rejects a job, or else accepts it if need be and runs one turn.
    async fn advance(&self, id: JobId) -> Result<()> {
        let job = self.client.job(id).await?;
        let mut ledger = Ledger::open(&self.dir, id)?;
        let turns = self.client.turns(id).await?;

        let permit = match self.admit(&job, &turns, &mut ledger) {
            Ok(permit) => permit,
            Err(reason) if job.state == State::Submitted => return self.reject(&job, reason).await,
            Err(reason) => return self.report(&job, job.turn, &self.failure(&reason)).await,
        };

        let Some(_slot) = self
            .stopping
            .run_until_cancelled(self.slots.acquire())
            .await
        else {
            return Ok(());
        };

        // The wait for a slot may have been long, so both branches get the job's current state.
        let job = if job.state == State::Submitted {
            self.client.take_step(id, JobStep::accept(), &()).await?
        } else {
            self.client.job(id).await?
        };
        if !self.is_due(&job) {
            return Ok(());
        }
        self.take_turn(&job, &permit, &mut ledger).await
    }

    /// Decides whether this worker may run a job. An error is the reason to give the requester.
    fn admit(&self, job: &Job, turns: &[Turn], ledger: &mut Ledger) -> Result<Permit, String> {
        let permit = self.policy.permit(self.client.identity(), turns)?;
        ledger.admit(job, &permit)?;
        Ok(permit)
    }

    async fn reject(&self, job: &Job, reason: String) -> Result<()> {
        note(format_args!(
            "job {} from {} is rejected: {}",
            job.id,
            job.requester,
            escape_terminal(&reason)
        ));
        let rejection = JobStep::reject().with_text(reason);
        let rejected = self.client.take_step(job.id, rejection, &()).await?;

        // The job stays on offer while others may take it. Waiting avoids rejecting it again.
        let offer_ended = self.client.wait_for_job(job.id, |current| {
            current.state != State::Submitted || current.fence != rejected.fence
        });
        match self.stopping.run_until_cancelled(offer_ended).await {
            Some(Err(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// Runs the program for the inputs that it has not had yet, and reports the outcome.
    async fn take_turn(&self, job: &Job, permit: &Permit, ledger: &mut Ledger) -> Result<()> {
        let turns = self.client.turns(job.id).await?;
        let turn = permit.count_inputs(&turns);
        let inputs = ledger.new_inputs(permit.uncanceled_inputs(turns));

        // The hub says that work is due, but every signed input has been run. So the report of
        // that run never arrived, or the run never finished.
        if inputs.is_empty() {
            let report = match ledger.last_report() {
                Some(report) => report.clone(),
                None => self.failure("it was stopped or restarted in the middle of this turn"),
            };
            return self.report(job, turn, &report).await;
        }

        let Some(report) = self.run_program(job, turn, permit, &inputs, ledger).await? else {
            return ledger.finish(&self.failure("the turn was canceled"));
        };
        ledger.finish(&report)?;
        self.report(job, turn, &report).await
    }

    /// Runs the program once. There is no report if the job was taken from this worker meanwhile.
    async fn run_program(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        inputs: &[Turn],
        ledger: &mut Ledger,
    ) -> Result<Option<Report>> {
        let messages = inputs.iter().map(|input| input.message.clone());
        let messages = self.client.with_files(messages, &Stderr).await?;
        let files_dir = self.client.attachments_dir(&job.id.topic());
        let prepared = self
            .program
            .prepare(job, &messages, ledger.session(), permit, &files_dir);

        // This is on disk before the program starts, so that no crash can make it run twice.
        ledger.begin(inputs)?;
        let mut invocation = match prepared {
            Ok(invocation) => invocation,
            Err(reason) => return Ok(Some(self.failure(&reason))),
        };

        let name = self.client.identity().address.display_name();
        invocation
            .command
            .envs(worker_env::for_turn(job, turn, permit.depth))
            .envs(acting_as(self.client.membership(), name));

        mark_read(&self.client, read_once_shown(&messages)).await;
        note(format_args!(
            "job {} from {}: turn {turn} runs in {}",
            job.id,
            job.requester,
            permit.dir.display()
        ));
        Ok(self.supervise(job, invocation, ledger).await)
    }

    /// Runs the program until it ends, the worker stops, or the job is taken from this worker.
    async fn supervise(
        &self,
        job: &Job,
        invocation: Invocation,
        ledger: &mut Ledger,
    ) -> Option<Report> {
        let mut taken_away = false;
        let interrupted = async {
            tokio::select! {
                () = self.stopping.cancelled() => "the worker was stopped",
                _ = self.client.wait_for_job(job.id, |current| current.fence != job.fence) => {
                    taken_away = true;
                    "the job was taken away"
                }
            }
        };
        let on_start = |process| {
            // If this fails, the program is only not killed after a crash of the worker.
            let _ = ledger.set_process(process);
        };
        let has_reported = |stdout: &str| self.program.has_reported(stdout);
        let run = run::run(
            invocation,
            &self.limits,
            on_start,
            has_reported,
            interrupted,
        )
        .await;

        let answer = self.program.answer(&run.stdout, run.exit_code);
        if let Some(session) = &answer.session {
            ledger.set_session(session.clone());
        }
        if taken_away {
            return None;
        }
        Some(outcome::report(&run, answer).unwrap_or_else(|reason| self.failure(&reason)))
    }

    /// Sends a turn's report, and retries for as long as the hub is away.
    async fn report(&self, job: &Job, turn: u32, report: &Report) -> Result<()> {
        loop {
            match self.try_report(job, turn, report).await {
                Err(error) if is_transient(&error) => tokio::time::sleep(RETRY_DELAY).await,
                outcome => return outcome,
            }
        }
    }

    /// Sends a turn's report, unless the program or an earlier attempt has sent one.
    async fn try_report(&self, job: &Job, turn: u32, report: &Report) -> Result<()> {
        let my_key = self.client.identity().key;
        let turns = self.client.turns(job.id).await?;
        let is_reported = turns
            .iter()
            .any(|sent| sent.author.key == my_key && sent.reports_on(job.fence, turn));

        if !is_reported {
            let step = JobStep::report_for_turn(report, job.fence, turn);
            self.client.take_step(job.id, step, &()).await?;
            return Ok(());
        }

        // If the hub still says that this turn is due, the worker must not spin on it.
        let current = self.client.job(job.id).await?;
        if self.is_due(&current) && current.turn <= turn {
            tokio::time::sleep(RETRY_DELAY).await;
        }
        Ok(())
    }

    fn failure(&self, reason: &str) -> Report {
        let me = &self.client.identity().address;
        Report::failure(
            format!("The worker {me} could not finish the job"),
            format!("{me}: {reason}"),
        )
    }
}

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How long a worker that is stopping has to end its programs and report that.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(8);
