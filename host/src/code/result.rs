//! Collecting what a job has changed, for its report. It leaves the worktree as it is.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use termlink_client::files::IoContext;
use termlink_client::job::Report;
use termlink_client::job::code::{Changes, CommitId, JobResult, PATCH};
use termlink_client::protocol::limits::ATTACHMENT_BYTES;
use termlink_client::secrets::Scanner;
use termlink_client::{Error, JobStep, Limit, Membership, Result, files};

use super::JobWorktree;
use super::bundle::Range;
use super::checkout::is_behind_link;
use super::inspect::{self, Obstacles};
use super::stage::{Stage, commit_on};
use super::status::{Entry, FileState, Status};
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

/// The worktree as one commit, and what that lacks.
pub(super) struct State {
    pub(super) commit: CommitId,
    pub(super) omitted: Obstacles,
    head: CommitId,
    pub(super) branch: Option<String>,
    has_uncommitted: bool,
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

    pub(super) async fn state(
        &self,
        git: &Git,
        scanner: &Scanner,
        scratch: &Path,
    ) -> Result<State> {
        let start = self.snapshot.start();
        let mut status = Status::of(git).await?;
        let head = status
            .commit
            .unwrap_or_else(|| self.snapshot.commit.clone());
        let copied: Vec<PathBuf> = self.copied.iter().map(PathBuf::from).collect();
        status.entries.retain(|entry| !copied.contains(&entry.path));
        let has_uncommitted = !status.entries.is_empty();

        let mut omitted = inspect::files(git, &status.entries).await?;
        let mut sent = self.files_of_requester(git).await?;
        sent.retain(|path| !omitted.contains_key(path));
        status.entries.extend(sent.iter().map(|path| Entry {
            path: path.clone(),
            is_staged: false,
            state: FileState::Changed,
        }));
        status
            .entries
            .retain(|entry| !omitted.contains_key(&entry.path));

        let stage = Stage::new(git, scratch).await?;
        // Where this clone ignores modes, links or line endings, git takes those from the index.
        stage.reset(&sent, start).await?;
        stage.add(&status.entries).await?;
        let tree_as_it_is = stage.tree().await?;
        stage
            .reset(&[copied, omitted.keys().cloned().collect()].concat(), start)
            .await?;
        let tree = stage.tree().await?;

        let message = format!("Changes of job {}", self.job);
        let parent = if head == self.snapshot.commit {
            start
        } else {
            &head
        };
        let mut commit = commit_on(git, parent, &tree, &message).await?;

        // The job's own commits go along only if nothing in them must stay here.
        let inspect = async |commit: &CommitId| {
            let own =
                Range::unpushed(git, std::slice::from_ref(commit), &self.snapshot.tips()).await?;
            inspect::commits(git, &own.commits, Some(scanner)).await
        };
        if tree != tree_as_it_is || !inspect(&commit).await?.is_empty() {
            let found = inspect(&commit_on(git, start, &tree, &message).await?).await?;
            stage
                .reset(&Vec::from_iter(found.keys().cloned()), start)
                .await?;
            omitted.extend(found);

            let are_commits_fit =
                inspect(parent).await?.is_empty() && !self.has_committed_copies(git, &head).await?;
            commit = commit_on(
                git,
                if are_commits_fit { parent } else { start },
                &stage.tree().await?,
                &message,
            )
            .await?;
        }
        Ok(State {
            commit,
            omitted,
            head,
            branch: status.branch,
            has_uncommitted,
        })
    }

    /// The uncommitted files that came with the job and are still there. This clone may ignore them
    /// or their modes, and `git status` then hides them.
    async fn files_of_requester(&self, git: &Git) -> Result<Vec<PathBuf>> {
        let (commit, start) = (
            self.snapshot.commit.as_str(),
            self.snapshot.start().as_str(),
        );
        let arguments = [
            "diff-tree",
            "-r",
            "--name-only",
            "-z",
            "--no-renames",
            "--diff-filter=d",
            commit,
            start,
        ];
        let mut paths = paths_in(&git.bytes(&arguments, "").await?);
        paths.retain(|path| {
            let found = self.path.join(path).symlink_metadata();
            found.is_ok_and(|it| !it.is_dir()) && !is_behind_link(&self.path, path)
        });
        Ok(paths)
    }

    /// Whether one of the job's commits holds a file that was copied from the clone.
    async fn has_committed_copies(&self, git: &Git, head: &CommitId) -> Result<bool> {
        let range = format!("{}..{head}", self.snapshot.commit);
        let touched = paths_in(
            &git.bytes(&["log", "--format=", "--name-only", "-z", &range], "")
                .await?,
        );
        Ok(self
            .copied
            .iter()
            .any(|copy| touched.contains(&PathBuf::from(copy))))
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
