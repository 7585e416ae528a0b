//! One turn of a job that the worker has accepted.

use std::future::ready;

use termlink_client::internal::{Shown, read_once_shown};
use termlink_client::job::{Job, OnLimit, Step};
use termlink_client::{Result, Turn};

use super::Worker;
use super::code::{Prepared, earlier_jobs};
use super::faults::patiently;
use super::ledger::Ledger;
use super::outcome::{Failure, RunEnd};
use super::policy::Permit;
use super::program::Invocation;
use super::reporting::{TurnEnd, may_reoffer};
use crate::agent::holder::mark_read;

impl Worker {
    /// Runs the program for the inputs that it has not had yet, and reports the outcome.
    pub(super) async fn take_turn(
        &self,
        job: &Job,
        permit: &Permit,
        ledger: &mut Ledger,
    ) -> Result<()> {
        let turns = self.client.jobs().turns(job.id).await?;
        let turn = permit.count_inputs(&turns);
        let inputs = permit.uncanceled_inputs(turns.clone());
        let new_inputs = ledger.new_inputs(inputs.clone());

        if ledger.is_damaged {
            let _ = ledger.begin(&inputs);
            let end = TurnEnd::interrupted(DAMAGED.to_owned(), permit);
            return self.end_turn(job, turn, &end, ledger).await;
        }

        // The last run comes first, if it never finished or its report never arrived.
        let last_turn = turn - new_inputs.len() as u32;
        let last_input = inputs[..inputs.len() - new_inputs.len()].last();
        let owes_report =
            last_input.is_some_and(|input| !is_settled(job, last_turn, input, &turns));
        let is_paused =
            ledger.paused_until.is_some() && ledger.place == Some((job.fence, last_turn));
        if !is_paused {
            ledger.paused_until = None;
        }
        if !is_paused && (owes_report || new_inputs.is_empty()) {
            // What this worker was shown of the job earlier may be lost in a restore.
            let latest = turns.last().map(|turn| Shown::whole(&turn.message));
            self.client.shown().note(latest).await;

            let end = match ledger.last_report() {
                Some(report) => TurnEnd::Finished(report.clone()),
                None => TurnEnd::interrupted(RESTARTED.to_owned(), permit),
            };
            return self.end_turn(job, last_turn, &end, ledger).await;
        }

        let (turn, new_inputs) = if is_paused {
            (last_turn, Vec::new())
        } else {
            (turn, new_inputs)
        };
        ledger.place = Some((job.fence, turn));
        let end = self
            .run_in_place_or_worktree(job, turn, permit, (&turns, &new_inputs), ledger)
            .await?;
        // Without an outcome in the ledger, the job can run again if it is offered again.
        let recorded = match &end {
            TurnEnd::Finished(report) => ledger.finish(report),
            TurnEnd::Passed(pass) => ledger.pass(pass.until),
            TurnEnd::Suspended => return Ok(()),
            TurnEnd::Interrupted { .. } | TurnEnd::TakenAway => ledger.abandon(),
        };
        // A full disk must not keep the outcome from the requester.
        if let Err(error) = recorded {
            tracing::warn!("job {}: {error}", job.id);
        }
        self.end_turn(job, turn, &end, ledger).await
    }

    /// Like [`run_program`](Self::run_program), in the job's worktree if it is to have one.
    async fn run_in_place_or_worktree(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        (turns, inputs): (&[Turn], &[Turn]),
        ledger: &mut Ledger,
    ) -> Result<TurnEnd> {
        let brief = &turns[0];
        let mut permit = permit.clone();
        permit.terms.reoffer &= may_reoffer(job, turns);
        let mut worktree = None;
        if permit.uses_worktree {
            let prepared = self.open_worktree(job, &permit, brief).await?;
            let end = match prepared {
                Prepared::Ready(opened) => {
                    permit.dir = opened.inside(&permit.dir)?;
                    worktree = Some(opened);
                    None
                }
                Prepared::Impossible(reason) => Some(TurnEnd::Finished(self.failure(&reason))),
                Prepared::Stopped => Some(TurnEnd::interrupted(
                    "the worker was stopped".to_owned(),
                    &permit,
                )),
                Prepared::TakenAway => Some(TurnEnd::TakenAway),
            };
            if let Some(end) = end {
                if let Some(name) = &permit.session {
                    self.release_name(name).await;
                }
                if !matches!(end, TurnEnd::TakenAway) {
                    let _ = ledger.begin(inputs);
                }
                return Ok(end);
            }
        }

        if let Some(name) = &permit.session {
            let _ = ledger.begin(inputs);
            return Ok(self
                .open_window(job, name, &permit, worktree.as_ref())
                .await);
        }

        let mut background = String::new();
        if inputs.iter().any(|input| input.batch == brief.batch) {
            background = earlier_jobs(
                &self.client.jobs().predecessors(brief).await?,
                worktree.as_ref(),
            );
        }

        if permit.terms.on_limit == OnLimit::Pass && ledger.session().is_none() {
            background += &self.work_so_far(job, turns, &permit).await?;
        }

        // All that may have taken long.
        if self.client.jobs().get(job.id).await?.fence != job.fence {
            return Ok(TurnEnd::TakenAway);
        }
        let end = match ledger.paused_until {
            Some(until) => self.resume(job, turn, until, &permit, ledger).await,
            None => {
                self.run_program(job, turn, &permit, inputs, &background, ledger)
                    .await?
            }
        };
        Ok(self.conclude(job, turn, &permit, end, ledger).await)
    }

    /// Runs the program for new inputs.
    async fn run_program(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        inputs: &[Turn],
        background: &str,
        ledger: &mut Ledger,
    ) -> Result<RunEnd> {
        let messages = inputs
            .iter()
            .filter(|input| !is_redacted(input))
            .map(|input| input.message.clone());
        let messages = self.fetch_with_files(messages).await?;
        let files_dir = self.client.attachments().dir(&job.id.topic());
        let prepared = if messages.is_empty() || inputs.iter().any(is_redacted_brief) {
            Err("the request was redacted before it could run".to_owned())
        } else {
            self.program.prepare(
                job,
                &messages,
                background,
                ledger.session(),
                permit,
                &files_dir,
            )
        };

        // This is on disk before the program starts, so that no crash can make it run twice.
        if let Err(error) = patiently(|| ready(ledger.begin(inputs))).await {
            return Ok(RunEnd::Failed(Failure::because(format!(
                "its program was not started: {error}"
            ))));
        }
        let invocation = match prepared {
            Ok(invocation) => invocation,
            Err(reason) => return Ok(RunEnd::Failed(Failure::because(reason))),
        };

        mark_read(&self.client, read_once_shown(&messages)).await;
        tracing::info!(
            "job {} from {}: turn {turn} runs in {}",
            job.id,
            job.requester,
            permit.dir.display()
        );
        Ok(self
            .run_past_limits(job, turn, permit, invocation, ledger)
            .await)
    }

    /// What a run means for its turn. The program runs once more if all that it has left out is a clear report.
    async fn conclude(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        mut end: RunEnd,
        ledger: &mut Ledger,
    ) -> TurnEnd {
        if let RunEnd::Failed(failure) = &end
            && failure.lacks_only_report
            && let Some(reminder) = self
                .reminder(job, turn, failure.doubt(), permit, ledger)
                .await
        {
            // If the second run gives no report either, the first one's output says more.
            match self
                .run_past_limits(job, turn, permit, reminder, ledger)
                .await
            {
                RunEnd::Failed(_) => {}
                RunEnd::Reported(second) => end = RunEnd::Reported(failure.cleared_by(second)),
                second => end = second,
            }
        }

        match end {
            RunEnd::Suspended => TurnEnd::Suspended,
            RunEnd::Reported(report) => TurnEnd::Finished(report),
            RunEnd::AtLimit(met) if permit.terms.on_limit == OnLimit::Pass => {
                self.pass(&met, ledger)
            }
            RunEnd::AtLimit(met) => {
                TurnEnd::Finished(self.failure(&format!("it reached a usage limit: {}", met.error)))
            }
            RunEnd::CutOff => TurnEnd::interrupted(CUT_OFF.to_owned(), permit),
            // A service manager may signal the program as well, so it can end before it is told to.
            RunEnd::Failed(failure) if self.stopping.is_cancelled() => {
                TurnEnd::interrupted(failure.reason, permit)
            }
            RunEnd::Failed(failure) => TurnEnd::Finished(match failure.doubted {
                Some(report) => *report,
                None => self.failure(&failure.reason),
            }),
            RunEnd::TakenAway => TurnEnd::TakenAway,
        }
    }

    /// The run that asks for a missing report, if the program can resume and has sent none itself.
    async fn reminder(
        &self,
        job: &Job,
        turn: u32,
        doubt: Option<&str>,
        permit: &Permit,
        ledger: &Ledger,
    ) -> Option<Invocation> {
        if !self.program.can_resume() || self.stopping.is_cancelled() {
            return None;
        }
        // If the hub is away, asking once too often is better than failing the job.
        let turns = self.client.jobs().turns(job.id).await.unwrap_or_default();
        if self.has_reported(job, turn, &turns) {
            return None;
        }

        let files_dir = self.client.attachments().dir(&job.id.topic());
        self.program
            .prepare_reminder(job, doubt, ledger.session(), permit, &files_dir)
            .ok()
    }
}

/// Whether the worker owes no report for `turn`, whose last input was `input`. That is so if the
/// hub has the report, or if the job has lapsed since it was last accepted.
fn is_settled(job: &Job, turn: u32, input: &Turn, turns: &[Turn]) -> bool {
    let mut is_settled = false;
    for later in turns {
        if later.message.offset <= input.message.offset {
            continue;
        }
        match Step::of(&later.message.msg_type) {
            Some(Step::Accept) => is_settled = false,
            Some(Step::Lapse) => is_settled = true,
            Some(Step::Report) if later.reports_on(job.fence, turn) => is_settled = true,
            _ => {}
        }
    }
    is_settled
}

fn is_redacted(input: &Turn) -> bool {
    input.message.payload.0.is_none()
}

fn is_redacted_brief(input: &Turn) -> bool {
    is_redacted(input) && Step::of(&input.message.msg_type) == Some(Step::Brief)
}

const DAMAGED: &str =
    "its record of the job is damaged, so it cannot tell whether this turn has run";

pub(super) const CUT_OFF: &str = "it could not reach the hub for as long as the job's lease";

const RESTARTED: &str = "it was stopped or restarted in the middle of this turn";

#[cfg(test)]
mod tests {
    use termlink_client::job::{State, meta};

    use super::*;
    use crate::worker::fixtures::{REQUESTER, WORKER, job, step, with};

    #[test]
    fn a_turn_is_settled_by_its_report() {
        assert!(!is_settled_by(&[]));
        assert!(is_settled_by(&[report(6, 1, 2)]));
    }

    #[test]
    fn a_report_for_another_turn_or_fence_settles_nothing() {
        assert!(!is_settled_by(&[report(6, 1, 1), report(7, 0, 2)]));
    }

    #[test]
    fn what_came_before_the_input_settles_nothing() {
        assert!(!is_settled_by(&[
            step(3, REQUESTER, Step::Lapse),
            report(4, 1, 2)
        ]));
    }

    #[test]
    fn a_lapse_settles_a_turn_until_the_job_is_accepted_again() {
        let turns = [
            step(6, REQUESTER, Step::Lapse),
            step(7, WORKER, Step::Accept),
        ];

        assert!(is_settled_by(&turns[..1]));
        assert!(!is_settled_by(&turns));
    }

    /// Asks about turn 2 under fence 1, whose input is at offset 5.
    fn is_settled_by(turns: &[Turn]) -> bool {
        let input = step(5, REQUESTER, Step::Send);
        is_settled(&job(State::Working), 2, &input, turns)
    }

    fn report(offset: u8, fence: u32, turn: u32) -> Turn {
        let report = step(offset, WORKER, Step::Report);
        with(with(report, meta::FENCE, fence), meta::TURN, turn)
    }
}
