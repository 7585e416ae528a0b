//! A worker: it takes the jobs that its policy allows, and runs a program for each turn.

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
use termlink_client::job::{Job, JobId, Report, State, Step, meta};
use termlink_client::{Client, Code, Draft, Result, Turn, is_transient};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use self::ledger::Ledger;
use self::policy::Permit;
pub(crate) use self::policy::Policy;
pub(crate) use self::program::Program;
pub(crate) use self::run::Limits;
use crate::agent::holder::mark_read;
use crate::attachments::Opened;
use crate::jobs::ACCEPTED;
use crate::ui::output::{note, warn};
use crate::variables;
use crate::variables::acting_as;

const RETRY: Duration = Duration::from_secs(1);
/// How long a worker that is stopping has to end its commands and report that.
const WIND_DOWN: Duration = Duration::from_secs(8);

pub(crate) struct Worker {
    client: Client,
    dir: PathBuf,
    policy: Policy,
    program: Program,
    limits: Limits,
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

    /// Serves until `ended`, and then ends the commands that are running.
    pub(crate) async fn serve(&self, ended: impl Future<Output = Result<()>>) -> Result<()> {
        Ledger::end_orphans(&self.dir)?;
        let (mut attending, mut busy, mut known) =
            (FuturesUnordered::new(), HashSet::new(), Vec::new());
        let work = async {
            loop {
                tokio::select! {
                    // A job may have changed while its last look at it was ending.
                    Some(id) = attending.next() => {
                        busy.remove(&id);
                        known.retain(|(other, _)| *other != id);
                    }
                    jobs = self.client.wait(ListJobs { active: true, known: Some(known.clone()) }) => {
                        let jobs = jobs?;
                        known = jobs.iter().map(|job| (job.id, job.updated)).collect();
                        let due = jobs.iter().filter(|job| self.is_due(job) && busy.insert(job.id));
                        attending.extend(due.map(|job| self.attend(job.id)));
                    }
                }
            }
        };
        let outcome = tokio::select! { outcome = work => outcome, outcome = ended => outcome };
        self.stopping.cancel();
        let _ = tokio::time::timeout(WIND_DOWN, attending.count()).await;
        outcome
    }

    fn is_due(&self, job: &Job) -> bool {
        let me = self.client.identity().fingerprint();
        match job.state {
            State::Submitted => job.requester_id != me,
            state => state == State::Working && job.owner_id == Some(me),
        }
    }

    async fn attend(&self, id: JobId) -> JobId {
        match self.advance(id).await {
            // Another has taken it, or it was canceled.
            Err(error) if matches!(error.code, Code::Conflict | Code::Forbidden) => {}
            Err(error) => {
                warn(format_args!("job {id}: {error}"));
                tokio::time::sleep(RETRY).await;
            }
            Ok(()) => {}
        }
        id
    }

    /// Takes a job one step on: rejects it, or accepts it if need be and runs one turn.
    async fn advance(&self, id: JobId) -> Result<()> {
        let (mut job, mut ledger) = (self.client.job(id).await?, Ledger::open(&self.dir, id)?);
        let turns = self.client.turns(id).await?;
        let permit = self
            .policy
            .permit(self.client.identity(), &turns)
            .and_then(|permit| ledger.admit(&job, permit));
        let permit = match (permit, job.state) {
            (Ok(permit), _) => permit,
            (Err(reason), State::Submitted) => {
                note(format_args!(
                    "job {id} from {} is rejected: {}",
                    job.requester,
                    crate::ui::render::escape_terminal(&reason)
                ));
                let job = self
                    .client
                    .step_job(id, Step::Reject, Draft::note(reason))
                    .await?;
                // Others may still take it; there is nothing more to do until this round is over.
                let over = self.client.wait_for_job(id, |now| {
                    now.state != State::Submitted || now.fence != job.fence
                });
                return self
                    .stopping
                    .run_until_cancelled(over)
                    .await
                    .transpose()
                    .map(drop);
            }
            (Err(reason), _) => return self.report(&job, job.turn, &self.failure(&reason)).await,
        };
        let Some(_slot) = self
            .stopping
            .run_until_cancelled(self.slots.acquire())
            .await
        else {
            return Ok(());
        };
        job = if job.state == State::Submitted {
            self.client
                .step_job(id, Step::Accept, Draft::note(ACCEPTED))
                .await?
        } else {
            self.client.job(id).await?
        };
        if !self.is_due(&job) {
            return Ok(());
        }
        let turns = self.client.turns(id).await?;
        let turn = turns.iter().filter(|turn| permit.covers(turn)).count() as u32;
        // What was sent before a cancellation is canceled too, even if it never began.
        let canceled = turns
            .iter()
            .rposition(|turn| permit.cancels(turn))
            .unwrap_or(0);
        let inputs = turns
            .into_iter()
            .skip(canceled)
            .filter(|turn| permit.covers(turn))
            .collect();
        let report = match ledger.fresh(inputs) {
            // The hub says that work is due, and nothing that the requester signed is.
            fresh if fresh.is_empty() => ledger.unreported().unwrap_or_else(|| {
                self.failure("it was stopped or restarted in the middle of this turn")
            }),
            fresh => match self.turn(&job, turn, &permit, fresh, &mut ledger).await? {
                Some(report) => ledger.finish(report)?,
                None => {
                    return ledger
                        .finish(self.failure("the turn was canceled"))
                        .map(drop);
                }
            },
        };
        self.report(&job, turn, &report).await
    }

    /// Runs the program once. It gives no report if the job was taken from this worker meanwhile.
    async fn turn(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        fresh: Vec<Turn>,
        ledger: &mut Ledger,
    ) -> Result<Option<Report>> {
        let inputs =
            Opened::all(&self.client, fresh.iter().map(|turn| turn.message.clone())).await?;
        let launch = match self.program.prepare(
            job,
            &inputs,
            ledger.session(),
            permit,
            &self.client.attachments_dir(&job.id.topic()),
        ) {
            Ok(launch) => launch,
            Err(reason) => {
                return ledger
                    .begin(&fresh, None)
                    .map(|()| Some(self.failure(&reason)));
            }
        };
        let (mut command, prompt) = launch;
        command
            .env(variables::JOB, job.id.to_string())
            .env(variables::JOB_FENCE, job.fence.to_string())
            .env(variables::JOB_TURN, turn.to_string());
        command
            .env(variables::JOB_DEPTH, (permit.depth + 1).to_string())
            .envs(acting_as(
                self.client.membership(),
                self.client.identity().address.display_name(),
            ));
        // On disk before the program starts, so that no crash can make it run twice.
        ledger.begin(&fresh, None)?;
        mark_read(&self.client, inputs.iter().map(|input| &input.message)).await;
        note(format_args!(
            "job {} from {}: turn {turn} runs in {}",
            job.id,
            job.requester,
            permit.dir.display()
        ));
        let mut taken = false;
        let interrupted = async {
            tokio::select! {
                () = self.stopping.cancelled() => "the worker was stopped",
                _ = self.client.wait_for_job(job.id, |now| now.fence != job.fence) => {
                    taken = true;
                    "the job was taken away"
                }
            }
        };
        let ran = run::run(
            command,
            &prompt,
            &self.limits,
            |process| drop(ledger.begin(&[], Some(process))),
            |stdout| self.program.has_reported(stdout),
            interrupted,
        )
        .await;

        let answer = self.program.answer(&ran.stdout, ran.exit_code);
        ledger.keep_session(answer.session.clone());
        let report = outcome::report(&ran, answer).unwrap_or_else(|reason| self.failure(&reason));
        Ok((!taken).then_some(report))
    }

    /// Sends a turn's report, unless the program has sent its own. It outlasts an outage.
    async fn report(&self, job: &Job, turn: u32, report: &Report) -> Result<()> {
        let draft = Draft::note(report.to_string())
            .with(meta::FENCE, job.fence)
            .with(meta::TURN, turn);
        loop {
            let attempt = async {
                let stamped = |turn: &Turn| {
                    [meta::FENCE, meta::TURN]
                        .iter()
                        .all(|key| turn.message.metadata.get(*key) == draft.metadata.get(*key))
                };
                let turns = self.client.turns(job.id).await?;
                if !turns
                    .iter()
                    .any(|turn| turn.author.key == self.client.identity().key && stamped(turn))
                {
                    return self
                        .client
                        .step_job(job.id, Step::Report, draft.clone())
                        .await
                        .map(drop);
                }
                // Should the hub still say that work is due, this must not spin.
                let now = self.client.job(job.id).await?;
                if self.is_due(&now) && now.turn <= turn {
                    tokio::time::sleep(RETRY).await;
                }
                Ok(())
            };
            match attempt.await {
                Err(error) if is_transient(&error) => tokio::time::sleep(RETRY).await,
                outcome => return outcome,
            }
        }
    }

    fn failure(&self, reason: &str) -> Report {
        let me = &self.client.identity().address;
        Report::failure(
            format!("The worker {me} could not finish the job"),
            format!("{me}: {reason}"),
        )
    }
}
