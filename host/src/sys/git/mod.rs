//! What termlink asks of git.

mod remote;
mod repository_id;
pub(crate) mod runner;

use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) use self::repository_id::current_ids;
pub use self::repository_id::{repository_id, repository_ids};
pub use self::runner::Git;

pub(crate) fn is_repository(dir: &Path) -> bool {
    run(dir, &["rev-parse", "--git-dir"]).is_some()
}

/// Whether `file` is in the index of the repository around it.
pub(crate) fn is_tracked(file: &Path) -> bool {
    let (Some(dir), Some(name)) = (file.parent(), file.file_name()) else {
        return false;
    };
    let listed = run(dir, &["ls-files", "--", &name.to_string_lossy()]);
    listed.is_some_and(|listed| !listed.is_empty())
}

/// The top of the clone or worktree that holds `path`. This starts no process.
pub(crate) fn root_of(path: &Path) -> Option<PathBuf> {
    let root = path.ancestors().find(|dir| dir.join(".git").exists())?;
    Some(root.to_owned())
}

/// Like [`root_of`], but a submodule counts as part of the repository around it.
pub(crate) fn outer_root_of(path: &Path) -> Option<PathBuf> {
    let root = root_of(path)?;
    let Some(outer) = root.parent().and_then(root_of) else {
        return Some(root);
    };

    let modules = std::fs::read_to_string(outer.join(".gitmodules")).unwrap_or_default();
    let mut settings = modules.lines().filter_map(|line| line.split_once('='));
    let is_submodule =
        settings.any(|(key, value)| key.trim() == "path" && outer.join(value.trim()) == root);
    if is_submodule {
        outer_root_of(&outer)
    } else {
        Some(root)
    }
}

/// The canonical path of the git directory that all worktrees of a clone share, or why there is none.
pub fn common_dir(dir: &Path) -> Result<PathBuf, String> {
    let common = try_run(dir, &["rev-parse", "--git-common-dir"])?;
    dir.join(common)
        .canonicalize()
        .map_err(|error| error.to_string())
}

/// The branch that is checked out, or that a rebase is working on.
pub fn current_branch(dir: &Path) -> Option<String> {
    let head = run(dir, &["symbolic-ref", "--quiet", "HEAD"]).or_else(|| rebased_head(dir))?;
    head.trim().strip_prefix("refs/heads/").map(String::from)
}

/// Whether HEAD is on no branch, as during a rebase.
pub fn is_detached(dir: &Path) -> bool {
    run(dir, &["symbolic-ref", "--quiet", "HEAD"]).is_none()
}

fn rebased_head(dir: &Path) -> Option<String> {
    let git_dir = dir.join(run(dir, &["rev-parse", "--git-dir"])?);
    ["rebase-merge", "rebase-apply"]
        .into_iter()
        .find_map(|state| std::fs::read_to_string(git_dir.join(state).join("head-name")).ok())
}

/// The local branches that have a commit.
pub fn branches(dir: &Path) -> Vec<String> {
    let arguments = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"];
    let names = run(dir, &arguments).unwrap_or_default();
    names.lines().map(String::from).collect()
}

/// The commit at the tip of a local branch.
pub fn tip_of(dir: &Path, branch: &str) -> Option<String> {
    let reference = format!("refs/heads/{branch}");
    run(dir, &["rev-parse", "--verify", "--quiet", &reference])
}

/// Whether git would take `name` for a branch. The branch need not exist.
pub fn is_branch_name(dir: &Path, name: &str) -> bool {
    if name == "HEAD" || name.starts_with('-') {
        return false;
    }
    run(dir, &["check-ref-format", &format!("refs/heads/{name}")]).is_some()
}

/// Whether the clone has this commit.
pub fn has_commit(dir: &Path, commit: &str) -> bool {
    let object = format!("{commit}^{{commit}}");
    run(dir, &["cat-file", "-e", "--end-of-options", &object]).is_some()
}

/// Whether the clone has a remote, and `branch` has a commit that is known on none.
pub fn has_unpushed_commits(dir: &Path, branch: &str) -> bool {
    let prints = |arguments: &[&str]| run(dir, arguments).is_some_and(|output| !output.is_empty());
    let reference = format!("refs/heads/{branch}");
    prints(&["remote"]) && prints(&["rev-list", "-1", &reference, "--not", "--remotes"])
}

/// The files that are changed or new, and not committed.
pub fn uncommitted_files(dir: &Path) -> Vec<PathBuf> {
    let root = PathBuf::from(run(dir, &["rev-parse", "--show-toplevel"]).unwrap_or_default());
    let arguments = [
        "--no-optional-locks",
        "status",
        "--porcelain",
        "-z",
        "--no-renames",
        "--untracked-files=all",
    ];
    let status = run(dir, &arguments).unwrap_or_default();

    // Each entry is two letters of status, a space and the path.
    let entries = status.split_terminator('\0');
    entries
        .filter_map(|entry| Some(root.join(entry.get(3..)?)))
        .collect()
}

/// Runs git in `dir`, and returns its output if it succeeds.
fn run(dir: &Path, arguments: &[&str]) -> Option<String> {
    try_run(dir, arguments).ok()
}

/// Like [`run`], with git's own words for why it has failed.
fn try_run(dir: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = command(dir)
        .args(arguments)
        .output()
        .map_err(|error| format!("cannot run git: {error}"))?;

    if !output.status.success() {
        return Err(reason(&output.stderr));
    }
    Ok(String::from_utf8_lossy(&output.stdout)
        .trim_end()
        .to_owned())
}

fn command(dir: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(dir);
    for variable in LOCATING_VARIABLES {
        git.env_remove(variable);
    }
    git
}

/// Git's complaint, on one line.
fn reason(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let words: Vec<_> = text
        .trim_start_matches("fatal: ")
        .split_whitespace()
        .collect();
    words.join(" ")
}

/// The variables that would make git use another repository than the one around its directory.
pub(crate) const LOCATING_VARIABLES: [&str; 11] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_SHALLOW_FILE",
    "GIT_GRAFT_FILE",
];
