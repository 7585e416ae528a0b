//! Collecting what a job has changed, for its report. It leaves the worktree as it is.

use std::path::PathBuf;

use tempfile::TempDir;
use termlink_client::files::IoContext;
use termlink_client::job::Report;
use termlink_client::job::code::{Changes, JobResult, PATCH};
use termlink_client::protocol::limits::ATTACHMENT_BYTES;
use termlink_client::secrets::Scanner;
use termlink_client::{Error, JobStep, Limit, Membership, Result, files};

use super::JobWorktree;
use super::bundle::Range;
use super::state::State;
use crate::sys::git::Git;
use crate::sys::git::runner::paths_in;

/// A job's code, ready to go with its report.
#[derive(Debug)]
pub struct Collected {
    /// What the report says about where the work is.
    remark: String,
    /// The result with its files, unless git has failed.
    code: Option<(JobResult, Vec<PathBuf>, TempDir)>,
}

impl Collected {
    /// Makes the step for `report` with `step_for`, and adds the code to it.
    pub fn add_to(&self, report: Report, step_for: impl FnOnce(&Report) -> JobStep) -> JobStep {
        let step = step_for(&report.with_remark(&self.remark));
        match &self.code {
            Some((result, files, _)) => step.with_result(result, files.clone()),
            None => step,
        }
    }

    /// What to send instead if the hub has refused the report with `error`. Its operator may have
    /// lowered a limit, and the outcome matters more than the code.
    pub fn after_refusal(&self, error: &Error) -> Option<Self> {
        let is_too_large = self.code.is_some() && error.limit().is_some_and(Limit::is_size);
        is_too_large.then(|| Self {
            remark: format!(
                "{}\nThe changes are only there, since the hub has refused them: {}",
                self.remark, error.message
            ),
            code: None,
        })
    }
}

impl JobWorktree {
    /// Collects the job's code. A report must not be lost over that, so a failure only becomes a remark.
    pub async fn collect(&self, hub: &Membership) -> Collected {
        self.collect_with(&Git::at(&self.path), hub).await
    }

    pub(crate) async fn collect_with(&self, git: &Git, hub: &Membership) -> Collected {
        // Git would find the clone around the folder, and take that for the job's.
        if !self.is_in_place() {
            return self.not_collected("it has been moved, or is no git worktree any more");
        }
        match self.try_collect(git, &hub.scanner()).await {
            Ok(collected) => collected,
            Err(error) => self.not_collected(&error.message),
        }
    }

    pub(crate) fn not_collected(&self, reason: &str) -> Collected {
        let remark = format!(
            "The job started from {}. Its changes could not be sent, and are only in the worktree {}: {reason}",
            self.snapshot.base(),
            self.path.display()
        );
        Collected { remark, code: None }
    }

    async fn try_collect(&self, git: &Git, scanner: &Scanner) -> Result<Collected> {
        let scratch = files::scratch_dir()?;
        let state = self.state(git, scanner, scratch.path()).await?;
        let (start, commit) = (self.snapshot.start(), &state.commit);
        git.text(&["update-ref", &self.own_ref("result"), commit.as_str()])
            .await?;

        let known = [&self.in_brief[..], &self.pushed].concat();
        let range = Range::beyond(git, std::slice::from_ref(commit), &known).await?;
        let mut files = Vec::from_iter(range.write(git, scratch.path()).await?);

        let diff = ["diff-tree", "-r", "-M", start.as_str(), commit.as_str()];
        let changed = paths_in(
            &git.bytes(&[&diff[..], &["--name-only", "-z"]].concat(), "")
                .await?,
        );
        let patch = git
            .bytes(&[&diff[..], &["-p", "--binary"]].concat(), "")
            .await?;
        if (1..=ATTACHMENT_BYTES).contains(&patch.len()) {
            let path = scratch.path().join(PATCH);
            std::fs::write(&path, patch).at(&path)?;
            files.push(path);
        }

        let result = JobResult {
            base: self.snapshot.base(),
            start: start.clone(),
            pushed: self.pushed.clone(),
            changes: Changes {
                branch: state.branch.clone().unwrap_or_else(|| self.branch.clone()),
                commit: commit.clone(),
                file_count: changed.len(),
                files: first_names(changed.iter()),
                omitted: first_names(state.omitted.keys()),
            },
        };
        Ok(Collected {
            remark: self.remark(&state),
            code: Some((result, files, scratch)),
        })
    }

    fn remark(&self, state: &State) -> String {
        let mut remark = format!(
            "The job started from {}.\nThe work is on the branch {} at commit {} in the worktree {}",
            self.snapshot.base(),
            state.branch.as_deref().unwrap_or("(none)"),
            state.head,
            self.path.display()
        );
        if state.has_uncommitted {
            remark += "\nThe job's changes include what is not committed there.";
        }
        for (path, obstacle) in state.omitted.iter().take(NAMED_IN_REMARK) {
            remark += &format!(
                "\nLeft out, and kept only there: {} {obstacle}",
                path.display()
            );
        }
        for work in state.set_aside.iter().take(NAMED_IN_REMARK) {
            remark += &format!("\nNot among the changes, and kept only in that clone: {work}");
        }
        remark
    }
}

/// As many of the paths as a message's metadata has room for.
fn first_names<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
    let mut bytes = 0;
    let names = paths.map(|path| path.to_string_lossy().into_owned());
    names
        .take_while(|name| {
            bytes += serde_json::json!(name).to_string().len() + 1;
            bytes <= LIST_BYTES
        })
        .collect()
}

const LIST_BYTES: usize = 4 << 10;
const NAMED_IN_REMARK: usize = 20;
