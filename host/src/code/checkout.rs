//! Making a worktree that is whole: its files, its submodules, and the settings that git does not track.
//!
//! Worktrees lie inside their repository, so that a harness which trusts that folder trusts them.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use termlink_client::Result;
use termlink_client::files::{self, IoContext};
use termlink_client::job::code::Snapshot;

use crate::harness::Harness;
use crate::sys::git::Git;
use crate::sys::git::runner::{path_lines, paths_in};
use crate::sys::lock;

/// Where the worktrees are, from the top of a repository.
pub(super) const PARENT: &str = ".termlink/worktrees";

/// Checks `snapshot` out at `path`, in place of whatever is there, and sets `branch` to its commit.
/// Returns the untracked files that it has copied from the clone.
pub(super) async fn create(
    clone: &Git,
    path: &Path,
    branch: &str,
    snapshot: &Snapshot,
) -> Result<Vec<PathBuf>> {
    let commit = snapshot.commit.as_str();
    let location = path.to_string_lossy();
    {
        let _lock = lock_worktrees(clone).await?;
        if path.exists() {
            std::fs::remove_dir_all(path).at(path)?;
        }
        // Git may still list a worktree there, even a locked one.
        clone
            .succeeds(&["worktree", "remove", "--force", "--force", &location])
            .await;
        clone
            .text(&[
                // A sparse clone would otherwise pass its patterns on, and the job would lack files.
                "-c",
                "core.sparseCheckout=false",
                "worktree",
                "add",
                "-q",
                "--no-checkout",
                "--no-track",
                "-B",
                branch,
                &location,
                commit,
            ])
            .await?;
    }

    // A checkout, unlike a reset, runs the hook that some projects need.
    let git = clone.in_dir(path);
    git.text(&[
        "checkout",
        "-q",
        "--force",
        "--no-recurse-submodules",
        branch,
        "--",
    ])
    .await?;
    if snapshot.base().has_changes {
        git.text(&["read-tree", "--reset", "-u", snapshot.start().as_str()])
            .await?;
    }
    if path.join(".gitmodules").exists() {
        git.text(&["submodule", "-q", "update", "--init", "--recursive"])
            .await?;
    }
    if snapshot.base().has_changes {
        let staged = snapshot.staged.as_ref().unwrap_or(&snapshot.commit);
        git.text(&["read-tree", "--reset", staged.as_str()]).await?;
    }

    copy_local_files(clone, path).await
}

/// The top of the clone if `dir` is in one of termlink's worktrees, and else `dir` itself.
pub fn outside_worktrees(dir: &Path) -> &Path {
    let is_clone = |top: &&Path| dir.starts_with(top.join(PARENT));
    dir.ancestors().find(is_clone).unwrap_or(dir)
}

/// Whether git could have a branch of this name. It cannot if a part of the name is itself a branch.
pub(super) async fn is_possible_branch(clone: &Git, name: &str) -> bool {
    for (end, _) in name.match_indices('/') {
        if has_branch(clone, &name[..end]).await {
            return false;
        }
    }
    !name.starts_with('-')
        && clone
            .succeeds(&["check-ref-format", &format!("refs/heads/{name}")])
            .await
}

pub(super) async fn has_branch(clone: &Git, name: &str) -> bool {
    clone.commit(&format!("refs/heads/{name}")).await.is_ok()
}

/// Makes the folder of all worktrees, hides it from git, and locks it. Git can fail if two
/// worktrees are added at the same time.
pub(super) async fn lock_worktrees(clone: &Git) -> Result<File> {
    let parent = clone.dir().join(PARENT);
    files::make_dir(&parent)?;
    let lock = lock::when_free(&parent, Duration::from_millis(20)).await?;
    files::write(&parent.join(".gitignore"), b"*\n")?;
    Ok(lock)
}

/// Copies the harnesses' settings, and the ignored files that `.worktreeinclude` lists.
async fn copy_local_files(clone: &Git, worktree: &Path) -> Result<Vec<PathBuf>> {
    let mut untracked = vec!["ls-files", "-z", "--others", "--"];
    untracked.extend(Harness::all().flat_map(|harness| harness.adapter().project_settings()));
    let mut paths = paths_in(&clone.bytes(&untracked, "").await?);

    if clone.dir().join(INCLUDE).exists() {
        let listed = [
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-from",
            INCLUDE,
        ];
        let mut listed = paths_in(&clone.bytes(&listed, "").await?);
        listed.retain(|path| !path.starts_with(PARENT));

        // Git answers with a line for each path, which starts with `::` unless a pattern fits.
        let mut verdicts = Vec::new();
        let check = ["check-ignore", "--stdin", "--verbose", "--non-matching"];
        // It fails if no path is ignored.
        let _ = clone
            .each_line(&check, &path_lines(&listed), &mut |line| {
                verdicts.push(!line.starts_with(b"::"))
            })
            .await;
        paths.extend(
            listed
                .into_iter()
                .zip(verdicts)
                .filter_map(|(path, is_ignored)| is_ignored.then_some(path)),
        );
    }

    let mut copied = Vec::new();
    for path in paths {
        let (from, to) = (clone.dir().join(&path), worktree.join(&path));
        // The job's code may have a link where the clone has a folder, and nothing must be written through that.
        if from.is_file() && !to.exists() && !to.is_symlink() && !is_behind_link(worktree, &path) {
            let dir = to.parent().unwrap_or(worktree);
            std::fs::create_dir_all(dir).at(dir)?;
            std::fs::copy(&from, &to).at(&to)?;
            copied.push(path);
        }
    }
    Ok(copied)
}

/// Whether one of the folders that lead from `top` to `path` is a symbolic link.
pub(super) fn is_behind_link(top: &Path, path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    folders.any(|dir| !dir.as_os_str().is_empty() && top.join(dir).is_symlink())
}

const INCLUDE: &str = ".worktreeinclude";
