//! One run of a job's program, with all that watches it meanwhile.

use termlink_client::api::Anchor;
use termlink_client::job::Job;

use super::approvals::Approver;
use super::clock::Clock;
use super::ledger::Ledger;
use super::outcome::{Failure, RunEnd};
use super::policy::Permit;
use super::program::Invocation;
use super::progress::Progress;
use super::run::Run;
use super::turn::CUT_OFF;
use super::{Worker, acp, cost, hook_dialogs, outcome, run};
use crate::harness::headless::Answer;
use crate::variables::{acting_as, for_turn};

impl Worker {
    /// Runs the program until it ends, the worker stops, or the job is taken from this worker.
    /// `clock` has the time of its earlier runs in this turn.
    pub(super) async fn supervise(
        &self,
        job: &Job,
        turn: u32,
        permit: &Permit,
        (mut invocation, clock): (Invocation, &Clock),
        ledger: &mut Ledger,
    ) -> RunEnd {
        let budget = match cost::budget(permit, ledger) {
            Ok(budget) => budget,
            Err(reason) => return RunEnd::Failed(Failure::because(reason)),
        };
        invocation.command.args(
            budget
                .and_then(|budget| self.budget_arguments(budget))
                .unwrap_or_default(),
        );
        invocation
            .command
            .envs(for_turn(job, turn, permit.depth))
            .envs(acting_as(self.client.membership(), &self.name));

        let dialogs = match self.listen_for_dialogs(&mut invocation.command) {
            Ok(listener) => listener,
            Err(error) => {
                return RunEnd::Failed(Failure::because(format!(
                    "its program was not started: {error}"
                )));
            }
        };

        let progress = Progress::new(self.program.harness, self.client.membership().scanner());
        let lease = permit.terms.reoffer.then(|| permit.terms.silent_lease());
        let overspent = cost::overspent(&progress, budget, ledger.session_totals());
        let (mut lost, mut has_overspent) = (None, false);
        let interrupted = async {
            tokio::select! {
                () = self.stopping.cancelled() => "the worker was stopped",
                () = self.taken_away(job) => {
                    lost = Some(RunEnd::TakenAway);
                    "the job was taken away"
                }
                () = self.cut_off(job, lease) => {
                    lost = Some(RunEnd::CutOff);
                    CUT_OFF
                }
                reason = overspent => {
                    has_overspent = true;
                    reason
                }
            }
        };

        let before = (ledger.usage(), ledger.session_totals());
        let shared = std::sync::Mutex::new(&mut *ledger);
        let on_start = |process| {
            // If this fails, the program is only not killed after a crash of the worker.
            let _ = shared.lock().map(|mut ledger| ledger.set_process(process));
        };
        let approver = Approver {
            client: &self.client,
            approvers: &self.policy.approvers,
            job,
            turn,
            clock,
        };
        clock.resume();
        let running = self.run_to_answer(invocation, &progress, &approver, on_start, interrupted);
        let (mut run, mut answer) = tokio::select! {
                            ran = running => ran,
                            never = progress.keep_sending(&self.client, job.id) => match never {},
                never = self.keep_counting(job, &progress, &shared, before) => match never {},
        never = hook_dialogs::serve(dialogs.as_ref(), &approver, &progress) => match never {},
                        };
        clock.pause();
        answer.denied_tools = ledger.add_denials(answer.denied_tools);
        progress.send_rest(&self.client, job.id).await;
        outcome::mask(&mut run, &mut answer, &progress.scanner);

        if let Some(session) = &answer.session {
            ledger.set_session(session.clone());
        }
        ledger.count(*progress.spent.borrow(), before);

        if let Some(end) = lost {
            return end;
        }
        if let Some(met) = self.limit_met(&run, &answer, || progress.text()) {
            return RunEnd::AtLimit(met);
        }
        // Work that was finished with the request that passed the limit is paid for, and counts.
        if has_overspent && answer.finished && answer.error.is_none() {
            (run.cut_short, run.succeeded) = (None, true);
        } else if (has_overspent || answer.error.is_some())
            && let Err(reason) = cost::budget(permit, ledger)
        {
            run.cut_short = Some(reason);
        }
        match outcome::report(&run, &answer) {
            Ok(report) => RunEnd::Reported(report),
            Err(failure) => RunEnd::Failed(failure),
        }
    }

    async fn run_to_answer(
        &self,
        invocation: Invocation,
        progress: &Progress,
        approver: &Approver<'_>,
        on_start: impl FnOnce(Anchor),
        interrupted: impl Future<Output = &'static str>,
    ) -> (Run, Answer) {
        let limits = &self.limits;
        if let Some(turn) = &invocation.acp {
            return acp::run(
                &invocation,
                turn,
                limits,
                progress,
                approver,
                on_start,
                interrupted,
            )
            .await;
        }

        let has_reported = |stdout: &str| self.program.has_reported(stdout);
        let run = run::run(
            invocation,
            limits,
            approver.clock,
            progress,
            on_start,
            has_reported,
            interrupted,
        )
        .await;
        let answer = self.program.answer(&run.stdout, run.exit_code);
        (run, answer)
    }
}
