//! The id that all clones of a repository share.

use std::path::{Path, PathBuf};

use termlink_client::protocol::Hash;

use super::remote::{Remote, equivalents};
use super::{is_repository, run};

/// A hash of the remote's address, without any credential. With no remote, it is a hash of the
/// first commit.
pub fn repository_id(dir: &Path) -> Option<String> {
    current_ids(dir).into_iter().next()
}

/// The [id](repository_id), followed by the hashes of the repository's other addresses. Unlike
/// [`repository_ids`], it does not walk the history of a clone that has a remote.
pub(crate) fn current_ids(dir: &Path) -> Vec<String> {
    if !is_repository(dir) {
        return Vec::new();
    }
    ids_of_clone(dir, MAX_CLONE_DEPTH)
}

/// The [id](repository_id), followed by the hashes of the repository's other addresses, and by the
/// id that it had before it had a remote.
pub fn repository_ids(dir: &Path) -> Vec<String> {
    if !is_repository(dir) {
        return Vec::new();
    }

    let mut ids = Vec::new();
    let with_remotes = ids_of_clone(dir, MAX_CLONE_DEPTH);
    for id in with_remotes.into_iter().chain(id_without_remote(dir)) {
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    ids
}

/// A clone of a local clone has the ids of its source, up to `depth` sources away.
fn ids_of_clone(dir: &Path, depth: usize) -> Vec<String> {
    let urls = remote_urls(dir);
    if urls.is_empty() || depth == 0 {
        return Vec::from_iter(id_without_remote(dir));
    }

    let mut ids = Vec::new();
    for url in &urls {
        match Remote::parse(url) {
            Remote::Network(address) => {
                ids.extend(equivalents(&address).iter().map(|address| hash(address)));
            }
            Remote::Local(path) => {
                let source = main_worktree(dir).unwrap_or(dir.to_owned()).join(path);
                match repository_at(&source) {
                    Some(found) => ids.extend(ids_of_clone(&found, depth - 1)),
                    None => ids.push(hash_path(&source)),
                }
            }
        }
    }
    ids
}

/// The URLs of `origin`, or else of the first remote. Git fetches from the first.
fn remote_urls(dir: &Path) -> Vec<String> {
    let remotes = run(dir, &["remote"]).unwrap_or_default();
    let origin = remotes.lines().find(|name| *name == "origin");
    let Some(name) = origin.or(remotes.lines().next()) else {
        return Vec::new();
    };

    // A full URL counts as it is written, because one host's git may rewrite it to a mirror.
    let is_full = |url: &str| url.contains("://") || url.contains('@');
    let written = run(dir, &["config", "--get-all", &format!("remote.{name}.url")]);
    let urls = written
        .filter(|urls| urls.lines().next().is_some_and(is_full))
        .or_else(|| run(dir, &["remote", "get-url", "--all", "--", name]));
    urls.unwrap_or_default().lines().map(String::from).collect()
}

fn id_without_remote(dir: &Path) -> Option<String> {
    // A bare repository is itself a remote, so its location identifies it.
    if run(dir, &["rev-parse", "--is-bare-repository"]).as_deref() == Some("true") {
        return Some(hash_path(&dir.canonicalize().ok()?));
    }

    // The oldest root commit stays the same when orphan branches are added.
    let arguments = ["rev-list", "--max-parents=0", "--all", "--date-order"];
    run(dir, &arguments)?.lines().last().map(hash)
}

/// The directory from which git resolves a relative remote, whichever worktree it runs in.
fn main_worktree(dir: &Path) -> Option<PathBuf> {
    let worktrees = run(dir, &["worktree", "list", "--porcelain"])?;
    let first = worktrees.lines().next()?;
    first.strip_prefix("worktree ").map(PathBuf::from)
}

/// The repository that a local remote means. Git lets a remote leave out a final `.git`.
fn repository_at(path: &Path) -> Option<PathBuf> {
    let with_suffix = PathBuf::from(format!("{}.git", path.display()));
    [path.to_owned(), with_suffix]
        .into_iter()
        .find(|candidate| is_repository(candidate))
}

fn hash_path(path: &Path) -> String {
    hash(path.to_string_lossy().trim_end_matches(".git"))
}

fn hash(text: &str) -> String {
    format!("{:.20}", Hash::of(&[text.as_bytes()]))
}

/// How many clones of local clones are followed to their source.
const MAX_CLONE_DEPTH: usize = 8;
