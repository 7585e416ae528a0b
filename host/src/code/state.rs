//! Turning a job's worktree into one commit, without what must stay on this host.

use std::path::{Path, PathBuf};

use termlink_client::Result;
use termlink_client::job::code::CommitId;
use termlink_client::secrets::Scanner;

use super::JobWorktree;
use super::bundle::Range;
use super::checkout::is_behind_link;
use super::inspect::{self, Obstacles};
use super::stage::{Stage, commit_on};
use super::status::{Entry, FileState, Status};
use crate::sys::git::Git;
use crate::sys::git::runner::paths_in;

/// The worktree as one commit, and what that lacks.
pub(super) struct State {
    pub(super) commit: CommitId,
    pub(super) omitted: Obstacles,
    pub(super) head: CommitId,
    pub(super) branch: Option<String>,
    pub(super) has_uncommitted: bool,
}

impl JobWorktree {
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
}
