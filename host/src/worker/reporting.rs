//! Telling the requester how a turn ended.
//!
//! The ledger has a report's text only until the hub does, so that a redaction leaves no copy here.

use std::collections::HashSet;

use termlink_client::job::{Job, JobId, Report, State, Status, Step, meta};
use termlink_client::{Code, JobStep, Result, Turn, files, is_transient};
use tokio::time::sleep;

use super::ledger::Ledger;
use super::pass::Pass;
use super::policy::Permit;
use super::{RETRY_DELAY, Worker, is_due};
use crate::code::Collected;

/// How a turn ended.
pub(super) enum TurnEnd {
    Finished(Report),
    /// The worker was stopped while the program ran.
    Interrupted {
        reason: String,
        /// Whether the requester has asked for the job to be offered again in such a case.
        reoffer: bool,
    },
    /// The job is to go on with another worker.
    Passed(Pass),
    /// The turn waits for the worker's next start.
    Suspended,
    /// The job is no longer this worker's, so there is nothing to report.
    TakenAway,
}

impl TurnEnd {
    pub(super) fn interrupted(reason: String, permit: &Permit) -> Self {
        Self::Interrupted {
            reason,
            reoffer: permit.terms.reoffer,
        }
    }
}

impl Worker {
    /// Reports on a turn, and then takes the report's text out of the ledger.
    pub(super) async fn end_turn(
        &self,
        job: &Job,
        turn: u32,
        end: &TurnEnd,
        ledger: &mut Ledger,
    ) -> Result<()> {
        if !ledger.usage().is_unknown() || job.paused_until.is_some() {
            self.send_usage(job, ledger.usage(), None).await;
        }
        if matches!(end, TurnEnd::TakenAway) {
            return Ok(());
        }

        let sent = self.report(job, turn, end).await;
        if sent.is_ok() || self.is_taken_away(job).await {
            forget_report(ledger)?;
        }
        sent
    }

    /// Whether the job is known to take no more reports under the fence that `job` has.
    async fn is_taken_away(&self, job: &Job) -> bool {
        match self.client.jobs().get(job.id).await {
            Ok(current) => current.fence > job.fence || !current.state.is_active(),
            Err(error) => error.code == Code::NotFound,
        }
    }

    /// Sends a turn's report, and retries for as long as the hub is away.
    pub(super) async fn report(&self, job: &Job, turn: u32, end: &TurnEnd) -> Result<()> {
        let code = self.collect(job).await;
        loop {
            match self.try_report(job, turn, end, code.as_ref()).await {
                Err(error) if is_transient(&error) => sleep(RETRY_DELAY).await,
                outcome => return outcome,
            }
        }
    }

    /// Clears the ledgers that a crash has left with a report's text. A report that never reached
    /// the hub is sent first, if its job has only lapsed meanwhile.
    pub(super) async fn settle_old_reports(&self, active: &[Job]) -> Result<()> {
        let due: HashSet<_> = active
            .iter()
            .filter(|job| is_due(&self.client, job))
            .map(|job| job.id)
            .collect();

        for path in files::list(&self.dir.join("jobs"))? {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            if let Ok(id) = name.parse::<JobId>()
                && !due.contains(&id)
            {
                let mut ledger = Ledger::open(&self.dir, id)?;
                self.send_after_lapse(id, &ledger).await?;
                forget_report(&mut ledger)?;
            }
        }
        Ok(())
    }

    async fn send_after_lapse(&self, id: JobId, ledger: &Ledger) -> Result<()> {
        let unsent = ledger
            .last_report()
            .filter(|report| report.summary != FORGOTTEN);
        let (Some(report), Some((fence, turn))) = (unsent, ledger.place) else {
            return Ok(());
        };
        let sending = async {
            let job = self.client.jobs().get(id).await?;
            if job.state != State::Failed || job.fence != fence + 1 {
                return Ok(());
            }
            self.report(
                &Job { fence, ..job },
                turn,
                &TurnEnd::Finished(report.clone()),
            )
            .await
        };
        match sending.await {
            Err(error) if super::has_moved_on(&error) => Ok(()),
            outcome => outcome,
        }
    }

    /// Sends a turn's report, unless the program or an earlier attempt has sent one.
    async fn try_report(
        &self,
        job: &Job,
        turn: u32,
        end: &TurnEnd,
        code: Option<&Collected>,
    ) -> Result<()> {
        let turns = self.client.jobs().turns(job.id).await?;
        if !self.has_reported(job, turn, &turns) {
            if let Some(step) = self.report_step(job, turn, end, code, &turns)
                && let Err(error) = self.client.jobs().step(job.id, step, &()).await
            {
                let Some(less) = code.and_then(|code| code.after_refusal(&error)) else {
                    return Err(error);
                };
                return Box::pin(self.try_report(job, turn, end, Some(&less))).await;
            }
            return Ok(());
        }

        // If the hub still says that this turn is due, the worker must not spin on it.
        let current = self.client.jobs().get(job.id).await?;
        if is_due(&self.client, &current) && current.turn <= turn {
            sleep(RETRY_DELAY).await;
        }
        Ok(())
    }

    pub(super) fn has_reported(&self, job: &Job, turn: u32, turns: &[Turn]) -> bool {
        let my_key = self.client.identity().key;
        turns
            .iter()
            .any(|sent| sent.author.key == my_key && sent.reports_on(job.fence, turn))
    }

    /// The step that tells the hub of `end`, unless there is nothing to tell.
    fn report_step(
        &self,
        job: &Job,
        turn: u32,
        end: &TurnEnd,
        code: Option<&Collected>,
        turns: &[Turn],
    ) -> Option<JobStep> {
        let step_for = |report: Report| {
            let for_turn = |report: &Report| JobStep::report_for_turn(report, job.fence, turn);
            match code {
                Some(code) => code.add_to(report, for_turn),
                None => for_turn(&report),
            }
        };
        let report = match end {
            TurnEnd::Finished(report) => report.clone(),
            TurnEnd::Interrupted { reason, reoffer } if *reoffer && may_reoffer(job, turns) => {
                let mut report = self.failure(reason);
                report.summary += ", so it is offered again";
                return Some(step_for(report).interrupted());
            }
            TurnEnd::Interrupted { reason, .. } => self.failure(reason),
            TurnEnd::Passed(pass) => {
                return Some(
                    step_for(pass.report.clone())
                        .with_files(pass.files())
                        .passed(),
                );
            }
            TurnEnd::TakenAway | TurnEnd::Suspended => return None,
        };

        let inputs = turns.iter().filter(|sent| is_input(sent)).count();
        let report = name_follow_ups(report, inputs.saturating_sub(turn as usize));
        Some(step_for(report))
    }

    pub(super) fn failure(&self, reason: &str) -> Report {
        let me = &self.client.identity().address;
        Report::failure(
            format!("The worker {me} could not finish the job"),
            format!("{me}: {reason}"),
        )
    }
}

/// Whether the hub will offer an interrupted job again. It does not once a turn has finished.
pub(super) fn may_reoffer(job: &Job, turns: &[Turn]) -> bool {
    let has_finished_a_turn = turns.iter().any(|Turn { message, .. }| {
        Step::of(&message.msg_type) == Some(Step::Report)
            && !message.metadata.contains_key(meta::INTERRUPTED)
            && !job.late.contains(&message.offset)
    });
    !has_finished_a_turn
}

/// Adds a remark to a report that fails its job while follow-ups wait for their turn.
fn name_follow_ups(report: Report, waiting: usize) -> Report {
    if waiting == 0 || report.state() != State::Failed {
        return report;
    }

    report.with_remark(&format!(
        "Follow-ups that were waiting and have not been run: {waiting}. \
         They run with the next `termlink job send`."
    ))
}

/// Keeps only the status of the ledger's report. That is sent again if the hub loses the report.
fn forget_report(ledger: &mut Ledger) -> Result<()> {
    let Some(report) = ledger.last_report() else {
        return Ok(());
    };

    let stand_in = match report.status {
        Status::Completed => Report::new(Status::Completed, FORGOTTEN, Vec::new(), "")?,
        Status::Blocked => Report::failure(FORGOTTEN, "the turn ended with a blocker"),
    };
    if *report == stand_in {
        return Ok(());
    }
    ledger.finish(&stand_in)
}

fn is_input(turn: &Turn) -> bool {
    Step::of(&turn.message.msg_type).is_some_and(Step::is_input)
}

const FORGOTTEN: &str = "The hub has lost this turn's report, and the worker keeps no copy of it.";
