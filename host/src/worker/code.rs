//! The work around a job's program that takes git, under the same limits as the program.

use std::time::Duration;

use termlink_client::job::Job;
use termlink_client::protocol::span;
use termlink_client::{Code, Predecessor, Result, Turn, is_transient, millis};
use tokio::time::{sleep, timeout};

use super::faults::patiently;
use super::pass::quoted;
use super::policy::Permit;
use super::{RETRY_DELAY, Worker};
use crate::code::source::Source;
use crate::code::{Collected, JobWorktree, cleanup, top_of};
use crate::sys::git::Git;

/// How some preparation for a job has ended.
pub(super) enum Prepared<T> {
    Ready(T),
    /// It cannot be done, for this reason.
    Impossible(String),
    /// The worker is stopping.
    Stopped,
    TakenAway,
}

impl Worker {
    /// Gets the code, the earlier reports and the name that a job needs, so that it can still be rejected.
    pub(super) async fn check_inputs(
        &self,
        job: &Job,
        permit: &Permit,
        brief: &Turn,
    ) -> Result<Prepared<()>> {
        let work = || async {
            if permit.uses_worktree {
                Source::obtain(&self.client, &Git::supervised(top_of(&permit.dir)?), brief).await?;
            } else {
                self.client.jobs().predecessors(brief).await?;
            }
            Ok(())
        };
        let prepared = self
            .prepare(job, "cannot get what the job starts from", work)
            .await?;
        match (prepared, &permit.session) {
            (Prepared::Ready(()), Some(name)) => self.reserve_name(name, permit).await,
            (prepared, _) => Ok(prepared),
        }
    }

    pub(super) async fn open_worktree(
        &self,
        job: &Job,
        permit: &Permit,
        brief: &Turn,
    ) -> Result<Prepared<JobWorktree>> {
        let work = || async {
            let clone = Git::supervised(top_of(&permit.dir)?);
            JobWorktree::open(&self.client, &clone, job.id, brief).await
        };
        self.prepare(job, "cannot make the job's worktree", work)
            .await
    }

    /// What a job has changed, if it has a worktree.
    pub(super) async fn collect(&self, job: &Job) -> Option<Collected> {
        let worktree = JobWorktree::made_for(&self.client, job.id).ok()??;
        let git = Git::supervised(&worktree.path);
        let stopped = async {
            self.stopping.cancelled().await;
            sleep(COLLECT_WHILE_STOPPING).await;
        };
        Some(tokio::select! {
            collected = worktree.collect_with(&git, self.client.membership()) => collected,
            () = sleep(self.limits.time.max(COLLECT_AT_LEAST)) => worktree.not_collected("git took too long"),
            () = stopped => worktree.not_collected("the worker was stopped"),
        })
    }

    /// Removes the worktrees that are no longer needed.
    pub(super) async fn remove_worktrees(&self) {
        for top in self.policy.clones() {
            let clone = Git::supervised(top);
            if let Ok(Err(error)) =
                timeout(CLEANUP_TIME, cleanup::adopt_all(&self.client, &clone)).await
            {
                tracing::warn!(
                    "old worktrees in {} stay for now: {error}",
                    clone.dir().display()
                );
            }
        }
        for id in cleanup::jobs_with_worktrees(&self.client).unwrap_or_default() {
            if let Ok(Err(error)) = timeout(
                CLEANUP_TIME,
                cleanup::remove_if_done(&self.client, id, Git::supervised),
            )
            .await
            {
                tracing::warn!("the worktree of job {id} stays for now: {error}");
            }
        }
    }

    /// Returns once the job is known to be canceled, deleted or given to another.
    pub(super) async fn taken_away(&self, job: &Job) {
        loop {
            match self
                .client
                .jobs()
                .wait_until(job.id, |current| current.fence != job.fence)
                .await
            {
                Ok(_) => return,
                Err(error) if matches!(error.code, Code::NotFound | Code::Forbidden) => return,
                Err(_) => sleep(RETRY_DELAY).await,
            }
        }
    }

    async fn prepare<T, F: Future<Output = Result<T>>>(
        &self,
        job: &Job,
        what: &str,
        work: impl FnMut() -> F,
    ) -> Result<Prepared<T>> {
        let limit = self.limits.time;
        tokio::select! {
            outcome = Box::pin(patiently(work)) => match outcome {
                Ok(ready) => Ok(Prepared::Ready(ready)),
                Err(error) if is_transient(&error) && error.code != Code::Io => Err(error),
                Err(error) => Ok(Prepared::Impossible(format!("{what}: {error}"))),
            },
            () = sleep(limit) => Ok(Prepared::Impossible(format!("{what}: git ran longer than the limit of {}", span(millis(limit))))),
            () = self.stopping.cancelled() => Ok(Prepared::Stopped),
            () = self.taken_away(job) => Ok(Prepared::TakenAway),
        }
    }
}

/// The sections of the first prompt that tell of the jobs before this one.
pub(super) fn earlier_jobs(predecessors: &[Predecessor], worktree: Option<&JobWorktree>) -> String {
    let branches = worktree.map_or(&[][..], |worktree| &worktree.branches);
    let mut text = String::new();
    for Predecessor { id, report, .. } in predecessors {
        text += &format!("\n## Earlier job {id}\n");
        if let Some((_, branch)) = branches.iter().find(|(job, _)| job == id) {
            text += &format!("Its code is on the local branch {branch}.\n");
        }
        text += &quoted("It reported:", &report.text());
    }
    text
}

/// The report must still get out before the worker ends.
const COLLECT_WHILE_STOPPING: Duration = Duration::from_secs(5);
/// A short limit on a turn is not meant for this.
const COLLECT_AT_LEAST: Duration = Duration::from_secs(60);
const CLEANUP_TIME: Duration = Duration::from_secs(60);
