//! Turning a job's worktree into one commit, without what must stay on this host.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use termlink_client::job::code::CommitId;
use termlink_client::secrets::Scanner;
use termlink_client::{Result, files};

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
    /// The work of the job that is in the clone, but not in the worktree.
    pub(super) set_aside: Vec<String>,
    pub(super) head: CommitId,
    pub(super) branch: Option<String>,
    pub(super) has_uncommitted: bool,
}

/// A private index with the worktree's files.
struct Staged {
    stage: Stage,
    /// It has no entry for a file that was copied from the clone.
    status: Status,
    omitted: Obstacles,
}

impl JobWorktree {
    pub(super) async fn state(
        &self,
        git: &Git,
        scanner: &Scanner,
        scratch: &Path,
    ) -> Result<State> {
        let start = self.snapshot.start();
        let Staged {
            stage,
            status,
            mut omitted,
        } = self.stage(git, scratch).await?;
        let head = status
            .commit
            .clone()
            .unwrap_or_else(|| self.snapshot.commit.clone());

        let tree_as_it_is = stage.tree().await?;
        let mut left_out = self.left_as_checked_out(&stage, &status).await?;
        left_out.extend(self.copied.iter().map(PathBuf::from));
        left_out.extend(omitted.keys().cloned());
        stage.reset(&left_out, start).await?;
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
            set_aside: self.set_aside(git, &head).await,
            head,
            branch: status.branch,
            has_uncommitted: !status.entries.is_empty(),
        })
    }

    /// By path: how a worktree that no job has touched yet differs from its start. A hook can cause
    /// that, and so can attributes for line endings that a commit does not follow.
    pub(super) async fn changes_of_checkout(&self, git: &Git) -> Result<BTreeMap<String, String>> {
        let scratch = files::scratch_dir()?;
        let staged = self.stage(git, scratch.path()).await?;
        let changes = staged.stage.changes_since(self.snapshot.start()).await?;
        let with_name = |(path, change): (PathBuf, _)| (path.display().to_string(), change);
        Ok(changes.into_iter().map(with_name).collect())
    }

    async fn stage(&self, git: &Git, scratch: &Path) -> Result<Staged> {
        let stage = Stage::new(git, scratch).await?;
        let mut status = stage.status_with_hidden().await?;
        let is_copied = |path: &Path| self.copied.iter().any(|copy| path == copy);
        status.entries.retain(|entry| !is_copied(&entry.path));
        let omitted = inspect::files(git, &status.entries).await?;

        let mut sent = self.files_of_requester(git).await?;
        if !sent.is_empty() {
            // A file that the job has taken out of git must not be put back.
            let mut removed = stage.changes_since(&self.snapshot.commit).await?;
            removed.retain(|(_, change)| change.ends_with('D'));
            let removed = HashSet::<_>::from_iter(removed.into_iter().map(|(path, _)| path));
            sent.retain(|path| !omitted.contains_key(path) && !removed.contains(path));
        }
        // Where this clone ignores modes, links or line endings, git takes those from the index.
        stage.reset(&sent, self.snapshot.start()).await?;

        let mut entries = status.entries.clone();
        entries.retain(|entry| !omitted.contains_key(&entry.path));
        entries.extend(sent.into_iter().map(|path| Entry {
            path,
            is_staged: false,
            state: FileState::Changed,
        }));
        stage.add(&entries).await?;
        Ok(Staged {
            stage,
            status,
            omitted,
        })
    }

    /// The files that only the checkout has changed. The job makes one its own by staging it.
    async fn left_as_checked_out(&self, stage: &Stage, status: &Status) -> Result<Vec<PathBuf>> {
        if self.changed_by_checkout.is_empty() {
            return Ok(Vec::new());
        }

        let unstaged = status.entries.iter().filter(|entry| !entry.is_staged);
        let unstaged = HashSet::<_>::from_iter(unstaged.map(|entry| &entry.path));
        let mut changes = stage.changes_since(self.snapshot.start()).await?;
        changes.retain(|(path, change)| {
            let first = self.changed_by_checkout.get(&path.display().to_string());
            unstaged.contains(path) && first == Some(change)
        });
        Ok(changes.into_iter().map(|(path, _)| path).collect())
    }

    /// Describes the work that the job has put elsewhere in git: stashes, and commits that it has
    /// switched away from. A clone that keeps no reflog shows none.
    async fn set_aside(&self, git: &Git, head: &CommitId) -> Vec<String> {
        let reflog = git
            .text(&["reflog", "--format=%H %gs"])
            .await
            .unwrap_or_default();
        let moves = Vec::from_iter(reflog.lines().filter_map(|line| line.split_once(' ')));
        let is_switch = |reason: &str| reason.starts_with("checkout:");

        // All worktrees have one list of stashes, in which each names its branch.
        let switches = moves.iter().filter(|(_, reason)| is_switch(reason));
        let mut branches = Vec::from_iter(switches.filter_map(|(_, it)| it.rsplit(' ').next()));
        branches.push(&self.branch);
        let stashes = git.text(&["stash", "list", "--format=%H %gs"]).await;
        let mut found = Vec::new();
        for stash in stashes.unwrap_or_default().lines() {
            if branches
                .iter()
                .any(|name| stash.contains(&format!(" {name}:")))
            {
                found.push(format!("the stash {stash:.12}"));
            }
        }

        for &[(_, later), (left, earlier)] in moves.array_windows() {
            let others = [head.as_str(), self.snapshot.commit.as_str(), "--remotes"];
            let only_there = [&["rev-list", "-1", left, "--not"], &others[..]].concat();
            if is_switch(later)
                && !is_switch(earlier)
                && git.text(&only_there).await.is_ok_and(|it| !it.is_empty())
            {
                found.push(format!("commit {left:.12}"));
            }
        }
        found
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
