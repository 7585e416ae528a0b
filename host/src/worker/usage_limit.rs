//! What a job does when its agent's account reaches a usage limit.

use std::time::Duration;

use termlink_client::internal::Pauses;
use termlink_client::job::{Job, OnLimit};
use termlink_client::protocol::span;
use termlink_client::{Millis, millis, now};
use tokio::time::sleep;

use super::Worker;
use super::clock::Clock;
use super::ledger::Ledger;
use super::outcome::{Failure, RunEnd};
use super::policy::Permit;
use super::program::Invocation;
use super::run::Run;
use crate::harness::headless::{Answer, Output};
use crate::harness::usage::UsageLimit;

/// A run that a usage limit has ended.
pub(super) struct LimitMet {
    /// When the limit is reset, if that is known and still to come.
    pub(super) resets: Option<Millis>,
    /// The limit, in the harness's words.
    pub(super) error: String,
    /// The end of what the agent has said and done in that run.
    pub(super) conversation: String,
}

impl Worker {
    /// Runs the program, and takes it up again after each usage limit if the job is to wait.
    pub(super) async fn run_past_limits(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        mut invocation: Invocation,
        ledger: &mut Ledger,
    ) -> RunEnd {
        let clock = Clock::default();
        let mut guesses = 0;
        let mut guessed = Duration::ZERO;
        loop {
            let met = match self
                .supervise(job, turn, permit, (invocation, &clock), ledger)
                .await
            {
                RunEnd::AtLimit(met) if permit.terms.on_limit == OnLimit::Wait => met,
                end => return end,
            };

            if met.resets.is_none() && guessed >= LONGEST_GUESSING {
                return failed(format!(
                    "a usage limit has lasted for {}: {}",
                    span(millis(guessed)),
                    met.error
                ));
            }
            let until = met.resets.unwrap_or_else(|| {
                let pause = GUESSES.after(guesses);
                guesses += 1;
                guessed += pause;
                now() + millis(pause)
            });

            let files_dir = self.client.attachments().dir(&job.id.topic());
            invocation =
                match self
                    .program
                    .prepare_continuation(job, ledger.session(), permit, &files_dir)
                {
                    Ok(invocation) => invocation,
                    Err(reason) => {
                        return failed(format!(
                            "it reached a usage limit, and {reason}: {}",
                            met.error
                        ));
                    }
                };
            if let Some(end) = self.pause(job, until, ledger).await {
                return end;
            }
        }
    }

    /// Goes on with a turn that was waiting for a reset when this worker last ended.
    pub(super) async fn resume(
        &self,
        job: &Job,
        turn: u32,
        until: Millis,
        permit: &Permit,
        ledger: &mut Ledger,
    ) -> RunEnd {
        if let Some(end) = self.pause(job, until, ledger).await {
            return end;
        }
        let files_dir = self.client.attachments().dir(&job.id.topic());
        match self
            .program
            .prepare_continuation(job, ledger.session(), permit, &files_dir)
        {
            Ok(invocation) => {
                self.run_past_limits(job, turn, permit, invocation, ledger)
                    .await
            }
            Err(reason) => failed(reason),
        }
    }

    /// Waits for a reset. It returns how the run ends if something else comes first.
    async fn pause(&self, job: &Job, until: Millis, ledger: &mut Ledger) -> Option<RunEnd> {
        tracing::info!(
            "job {} waits for {} at a usage limit",
            job.id,
            span(until.saturating_sub(now()))
        );
        ledger.paused_until = Some(until);
        let _ = ledger.save();

        let waiting = async {
            self.send_usage(job, ledger.usage(), Some(until)).await;
            sleep_until(until).await;
            self.send_usage(job, ledger.usage(), None).await;
        };
        let end = tokio::select! {
            () = waiting => None,
            () = self.taken_away(job) => Some(RunEnd::TakenAway),
            () = self.stopping.cancelled() => return Some(RunEnd::Suspended),
        };
        ledger.paused_until = None;
        end
    }

    /// The usage limit that has ended a run, if one has.
    pub(super) fn limit_met(
        &self,
        run: &Run,
        answer: &Answer,
        conversation: impl FnOnce() -> String,
    ) -> Option<LimitMet> {
        let error = answer.error.as_ref().filter(|_| run.cut_short.is_none())?;
        let limit = match self.program.harness {
            Some(harness) => harness
                .adapter()
                .usage_limit(&Output::new(&run.stdout, run.exit_code), error),
            None => UsageLimit::named_in(error),
        }?;

        Some(LimitMet {
            resets: limit.resets.filter(|&time| time > now()),
            error: error.chars().take(ERROR_CHARS).collect(),
            conversation: conversation(),
        })
    }
}

/// Sleeps until a time of the wall clock, which goes on while the machine is suspended.
pub(super) async fn sleep_until(time: Millis) {
    while let Some(left @ 1..) = time.checked_sub(now()) {
        sleep(Duration::from_millis(left).min(GUESSES.first)).await;
    }
}

fn failed(reason: String) -> RunEnd {
    RunEnd::Failed(Failure::because(reason))
}

/// The pauses at a limit whose reset is not known.
const GUESSES: Pauses = Pauses {
    first: Duration::from_secs(10),
    longest: Duration::from_secs(900),
};

/// For how long such a limit is waited for in one turn.
const LONGEST_GUESSING: Duration = Duration::from_secs(86_400);

const ERROR_CHARS: usize = 500;
