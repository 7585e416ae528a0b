//! A worker's own record of one job, by which it refuses a repeat and survives a restart.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::job::{Job, JobId, Report, State};
use termlink_client::{BatchId, Result, Turn, files};

use super::policy::Permit;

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
    #[serde(skip)]
    path: PathBuf,
}

impl Ledger {
    pub(super) fn open(dir: &Path, id: JobId) -> Result<Self> {
        let path = dir.join(format!("jobs/{id}.json"));
        Ok(Self {
            path: path.clone(),
            ..files::read_json(&path)?.unwrap_or_default()
        })
    }

    /// Ends the programs that a killed worker left running.
    pub(super) fn end_orphans(dir: &Path) -> Result<()> {
        let ledgers = files::list(&dir.join("jobs"))?
            .into_iter()
            .filter_map(|path| files::read_json::<Self>(&path).ok()?);
        for orphan in ledgers
            .filter_map(|ledger| ledger.running)
            .filter(crate::sys::process::is_alive)
        {
            super::run::signal_group(orphan.pid, rustix::process::Signal::KILL);
        }
        Ok(())
    }

    /// Refuses an offer of what has run before, unless its requester asked that a run which never
    /// finished be done again.
    pub(super) fn admit(&mut self, job: &Job, permit: Permit) -> Result<Permit, String> {
        if job.state == State::Submitted && !self.begun.is_empty() {
            if !permit.reoffer || self.report.is_some() {
                return Err("this worker has run that job before".to_owned());
            }
            (self.begun, self.session) = Default::default();
        }
        Ok(permit)
    }

    /// The inputs that no program has been given, each once.
    pub(super) fn fresh(&self, mut inputs: Vec<Turn>) -> Vec<Turn> {
        let mut seen: std::collections::HashSet<_> = self.begun.iter().copied().collect();
        inputs.retain(|input| seen.insert(input.batch));
        inputs
    }

    pub(super) fn begin(&mut self, inputs: &[Turn], process: Option<Anchor>) -> Result<()> {
        self.begun.extend(inputs.iter().map(|input| input.batch));
        (self.running, self.report) = (process, None);
        files::write_json(&self.path, self)
    }

    pub(super) fn finish(&mut self, report: Report) -> Result<Report> {
        (self.running, self.report) = (None, Some(report.clone()));
        files::write_json(&self.path, self).map(|()| report)
    }

    /// The outcome of a turn that finished, for when the hub may not have heard of it.
    pub(super) fn unreported(&self) -> Option<Report> {
        self.report.clone()
    }

    pub(super) fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    pub(super) fn keep_session(&mut self, session: Option<String>) {
        self.session = session.or(self.session.take());
    }
}
