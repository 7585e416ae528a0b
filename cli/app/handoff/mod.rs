//! The parts of a handoff that depend on the working directory: the git clone that notes belong
//! to, and a task's file. The rules for notes are in `termlink_client::notes`.

pub(crate) mod task_file;
pub(crate) mod warnings;

use std::path::PathBuf;

use termlink_client::notes::Repository;
use termlink_client::{Code, Result};
use termlink_host::agent::sessions;
use termlink_host::code::{self, Packed};
use termlink_host::sys::git;

/// The git clone that holds the working directory.
pub(crate) struct Checkout {
    pub(crate) dir: PathBuf,
    /// The git directory that all worktrees of the clone share.
    git_dir: PathBuf,
}

impl Checkout {
    pub(crate) fn here() -> Result<Self> {
        let dir = sessions::working_directory()?;
        let git_dir = git::common_dir(&dir).map_err(|reason| {
            Code::Invalid
                .error(format!("git finds no usable repository here: {reason}"))
                .hint("Notes belong to a repository; run this in a clone that git can read.")
        })?;
        Ok(Self { dir, git_dir })
    }

    /// The branch that the user gave, or else the current one.
    pub(crate) fn branch(&self, given: Option<&str>) -> Result<String> {
        let Some(name) = given else {
            return git::current_branch(&self.dir).ok_or_else(|| {
                Code::Invalid
                    .error("HEAD is detached, so there is no current branch")
                    .hint("Give `--branch NAME`; `list` and `match` also take `--all`.")
            });
        };

        if !git::is_branch_name(&self.dir, name) {
            return Err(Code::Invalid.error(format!("{name:?} cannot be the name of a branch")));
        }
        Ok(name.to_owned())
    }

    /// The commit at the tip of a branch, if the branch exists here.
    pub(crate) fn tip_of(&self, branch: &str) -> Option<String> {
        git::tip_of(&self.dir, branch)
    }

    /// The work on a branch, if that exists here. Only the current one has uncommitted changes.
    pub(crate) async fn pack(
        &self,
        hub: &termlink_client::Membership,
        branch: &str,
    ) -> Result<Option<Packed>> {
        // In a rebase, the checkout lacks those of the branch's commits that are still to be picked.
        if !git::is_detached(&self.dir) && git::current_branch(&self.dir).as_deref() == Some(branch)
        {
            return code::pack(hub, &self.dir, None).await;
        }
        if self.tip_of(branch).is_none() {
            return Ok(None);
        }
        code::pack(hub, &self.dir, Some(&format!("refs/heads/{branch}"))).await
    }

    /// What the client crate needs to know about this clone.
    pub(crate) fn repository(&self) -> Result<Repository> {
        let mut ids = git::repository_ids(&self.dir).into_iter();
        let Some(id) = ids.next() else {
            return Err(Code::Invalid
                .error("cannot identify this repository: it has no remote and no commit")
                .hint("Make a first commit."));
        };

        // Git does not list the current branch until it has a commit.
        let mut branches = git::branches(&self.dir);
        branches.extend(git::current_branch(&self.dir));

        let mut repository = Repository::new(id, &self.git_dir, branches);
        repository.other_ids = ids.collect();
        Ok(repository)
    }
}
