//! A worker's own record of one job, by which it refuses a repeat and survives a restart.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::job::{Job, JobId, Report, State, Usage};
use termlink_client::{BatchId, Code, Millis, Result, Turn, files};

use super::policy::Permit;
use crate::harness::usage::Spent;
use crate::sys::supervisor::kill_tree;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The signed inputs that a program has been started for.
    begun: Vec<BatchId>,
    /// The program of a turn that has not finished.
    running: Option<Anchor>,
    /// The outcome of the last turn, if it finished.
    report: Option<Report>,
    /// The harness's id for its conversation.
    session: Option<String>,
    /// The totals that the harness has last given for that conversation.
    #[serde(default)]
    session_totals: Usage,
    /// All that this worker has used for the job.
    #[serde(default)]
    usage: Usage,
    /// The job's fence and the number of the last turn that has begun.
    #[serde(default)]
    pub(super) place: Option<(u32, u32)>,
    /// Until when that turn waits at a usage limit, with nothing running.
    #[serde(default)]
    pub(super) paused_until: Option<Millis>,
    /// How often this worker has passed the job on without knowing when its limit ends.
    #[serde(default)]
    pub(super) blind_passes: u32,
    /// What the job's earlier owners have used.
    #[serde(default)]
    usage_of_others: Usage,
    /// When the usage limit ends at which this worker has passed the job on.
    #[serde(default)]
    passed_until: Option<Millis>,
    /// The tool calls that were denied in this turn, which can take several runs.
    #[serde(skip)]
    denials: Vec<String>,
    /// Whether the file could not be understood, so that it is unknown what has run.
    #[serde(skip)]
    pub(super) is_damaged: bool,
    #[serde(skip)]
    path: PathBuf,
}

impl Ledger {
    pub(super) fn open(worker_dir: &Path, id: JobId) -> Result<Self> {
        let path = worker_dir.join(format!("jobs/{id}.json"));
        let mut ledger = match files::read_json(&path) {
            Err(error) if error.code == Code::Damaged => Self {
                is_damaged: true,
                ..Self::default()
            },
            read => read?.unwrap_or_default(),
        };
        ledger.path = path;
        Ok(ledger)
    }

    /// Kills the programs whose supervisors were killed along with their worker.
    pub(super) fn kill_orphans(worker_dir: &Path) -> Result<()> {
        for path in files::list(&worker_dir.join("jobs"))? {
            let Ok(Some(ledger)) = files::read_json::<Self>(&path) else {
                continue;
            };
            if let Some(orphan) = &ledger.running {
                kill_tree(orphan);
            }
        }
        Ok(())
    }

    /// Refuses an offer of a job that has run here before.
    ///
    /// There are two exceptions: a run that never finished, if the requester asked for it to be
    /// offered again, and a job that no one has worked on since this worker passed it on.
    pub(super) fn admit(
        &mut self,
        job: &Job,
        permit: &Permit,
        last_pass: LastPass,
    ) -> Result<(), String> {
        let is_offer = job.state == State::Submitted;
        if is_offer {
            self.usage_of_others = job.usage.since(self.usage);
        }
        if self.passed_until.is_some() && last_pass == LastPass::Mine {
            self.start_over();
            return Ok(());
        }
        let has_run = !self.begun.is_empty() || self.is_damaged || self.passed_until.is_some();
        if !is_offer || !has_run {
            return Ok(());
        }
        if !permit.terms.reoffer || self.report.is_some() || last_pass == LastPass::Anothers {
            return Err("this worker has run that job before".to_owned());
        }

        self.start_over();
        Ok(())
    }

    fn start_over(&mut self) {
        self.begun.clear();
        self.session = None;
        self.session_totals = Usage::default();
        self.is_damaged = false;
    }

    /// Records that the job is passed on, and that this worker can take it back at `until`.
    pub(super) fn pass(&mut self, until: Millis) -> Result<()> {
        self.running = None;
        self.passed_until = Some(until);
        self.save()
    }

    pub(super) fn passed_until(&self) -> Option<Millis> {
        self.passed_until
    }

    /// Adds what one run was denied, and returns all that its turn was.
    pub(super) fn add_denials(&mut self, denials: Vec<String>) -> Vec<String> {
        self.denials.extend(denials);
        self.denials.clone()
    }

    /// Counts what one run has used so far, given this worker's usage and the session's totals before it.
    pub(super) fn count(&mut self, spent: Spent, (usage, session_totals): (Usage, Usage)) {
        self.usage = usage + spent.beyond(session_totals);
        if !spent.in_session.is_unknown() {
            self.session_totals = spent.in_session;
        }
    }

    pub(super) fn usage(&self) -> Usage {
        self.usage
    }

    pub(super) fn usage_of_all_owners(&self) -> Usage {
        self.usage + self.usage_of_others
    }

    pub(super) fn session_totals(&self) -> Usage {
        self.session_totals
    }

    /// Keeps the inputs that no program has been given, and only one copy of each.
    pub(super) fn new_inputs(&self, mut inputs: Vec<Turn>) -> Vec<Turn> {
        let mut seen: HashSet<_> = self.begun.iter().copied().collect();
        inputs.retain(|input| seen.insert(input.batch));
        inputs
    }

    /// Records that a turn begins with these inputs.
    pub(super) fn begin(&mut self, inputs: &[Turn]) -> Result<()> {
        self.denials.clear();
        for input in inputs {
            if !self.begun.contains(&input.batch) {
                self.begun.push(input.batch);
            }
        }
        self.paused_until = None;
        self.passed_until = None;
        self.running = None;
        self.report = None;
        self.save()
    }

    /// Records that the current turn is over, and has no outcome.
    pub(super) fn abandon(&mut self) -> Result<()> {
        self.begin(&[])
    }

    /// Records the process that runs the current turn.
    pub(super) fn set_process(&mut self, process: Anchor) -> Result<()> {
        self.running = Some(process);
        self.save()
    }

    /// Records the outcome of the current turn.
    pub(super) fn finish(&mut self, report: &Report) -> Result<()> {
        self.paused_until = None;
        self.running = None;
        self.report = Some(report.clone());
        self.save()
    }

    /// The outcome of the last turn, if it finished. The hub may not have heard of it.
    pub(super) fn last_report(&self) -> Option<&Report> {
        self.report.as_ref()
    }

    pub(super) fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// Sets the harness's session. It is saved when the turn finishes.
    pub(super) fn set_session(&mut self, session: String) {
        self.session = Some(session);
    }

    pub(super) fn has_file(&self) -> bool {
        self.path.exists()
    }

    pub(super) fn save(&self) -> Result<()> {
        files::write_json(&self.path, self)
    }
}

/// Who has last passed a job on at a usage limit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LastPass {
    None,
    Mine,
    Anothers,
}

#[cfg(test)]
mod tests {
    use tempfile::{TempDir, tempdir};
    use termlink_client::job::Step;

    use super::*;
    use crate::worker::fixtures::{JOB, REQUESTER, job, offsets, permit, step};

    #[test]
    fn a_new_job_is_admitted() {
        let mut ledger = Ledger::default();

        assert!(
            ledger
                .admit(&job(State::Submitted), &permit(), LastPass::None)
                .is_ok()
        );
    }

    #[test]
    fn a_job_that_has_run_may_go_on_but_not_start_again() {
        let (_dir, mut ledger) = begun();

        assert!(
            ledger
                .admit(&job(State::Working), &permit(), LastPass::None)
                .is_ok()
        );
        assert!(
            ledger
                .admit(&job(State::Submitted), &permit(), LastPass::None)
                .is_err()
        );
    }

    #[test]
    fn an_unfinished_job_starts_afresh_if_its_requester_asked_for_that() {
        let (_dir, mut ledger) = begun();
        ledger.set_session("first".to_owned());
        ledger.abandon().unwrap();

        ledger
            .admit(&job(State::Submitted), &reoffer(), LastPass::None)
            .unwrap();

        assert_eq!(offsets(&ledger.new_inputs(vec![brief()])), [0]);
        assert_eq!(ledger.session(), None);
    }

    #[test]
    fn a_finished_job_never_starts_again() {
        let (_dir, mut ledger) = begun();
        ledger
            .finish(&Report::failure("Stopped", "no disk"))
            .unwrap();

        assert!(
            ledger
                .admit(&job(State::Submitted), &reoffer(), LastPass::None)
                .is_err()
        );
    }

    #[test]
    fn an_input_that_has_begun_is_not_new_after_a_restart() {
        let (dir, _) = begun();
        let ledger = Ledger::open(dir.path(), JOB).unwrap();

        let inputs = vec![brief(), step(1, REQUESTER, Step::Send)];
        assert_eq!(offsets(&ledger.new_inputs(inputs)), [1]);
    }

    #[test]
    fn a_replayed_input_counts_once() {
        let mut replayed = brief();
        replayed.message.offset = 1;

        let inputs = Ledger::default().new_inputs(vec![brief(), replayed]);
        assert_eq!(offsets(&inputs), [0]);
    }

    #[test]
    fn a_report_is_kept_until_the_next_turn_begins() {
        let (dir, mut ledger) = begun();
        let reopened = || Ledger::open(dir.path(), JOB).unwrap();
        let report = Report::failure("Stopped", "no disk");

        ledger.finish(&report).unwrap();
        assert_eq!(reopened().last_report(), Some(&report));

        ledger.begin(&[step(1, REQUESTER, Step::Send)]).unwrap();
        assert_eq!(reopened().last_report(), None);
    }

    /// A worker's directory, and the ledger of a job whose brief a program was started for.
    fn begun() -> (TempDir, Ledger) {
        let dir = tempdir().unwrap();
        let mut ledger = Ledger::open(dir.path(), JOB).unwrap();
        ledger.begin(&[brief()]).unwrap();
        (dir, ledger)
    }

    fn brief() -> Turn {
        step(0, REQUESTER, Step::Brief)
    }

    fn reoffer() -> Permit {
        let mut permit = permit();
        permit.terms.reoffer = true;
        permit
    }
}
