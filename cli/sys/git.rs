//! What termlink asks of git.

use std::path::{Path, PathBuf};
use std::process::Command;

use termlink_client::protocol::Hash;

pub(crate) fn is_repository(dir: &Path) -> bool {
    run(dir, &["rev-parse", "--git-dir"]).is_some()
}

/// The canonical path of the git directory that all worktrees of a clone share.
pub(crate) fn common_dir(dir: &Path) -> Option<PathBuf> {
    let common = run(dir, &["rev-parse", "--git-common-dir"])?;
    dir.join(common).canonicalize().ok()
}

/// The branch that is checked out. There is none while HEAD is detached.
pub(crate) fn current_branch(dir: &Path) -> Option<String> {
    let head = run(dir, &["symbolic-ref", "--quiet", "HEAD"])?;
    head.strip_prefix("refs/heads/").map(String::from)
}

/// The local branches that have a commit.
pub(crate) fn branches(dir: &Path) -> Vec<String> {
    let arguments = ["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"];
    let names = run(dir, &arguments).unwrap_or_default();
    names.lines().map(String::from).collect()
}

/// The commit at the tip of a local branch.
pub(crate) fn tip_of(dir: &Path, branch: &str) -> Option<String> {
    let reference = format!("refs/heads/{branch}");
    run(dir, &["rev-parse", "--verify", "--quiet", &reference])
}

/// Whether git would take `name` for a branch. The branch need not exist.
pub(crate) fn is_branch_name(dir: &Path, name: &str) -> bool {
    if name == "HEAD" || name.starts_with('-') {
        return false;
    }
    run(dir, &["check-ref-format", &format!("refs/heads/{name}")]).is_some()
}

/// The id that all clones of the repository at `dir` share.
///
/// It is a hash of the remote's address, without any credential. With no remote, it is a hash of
/// the first commit.
pub(crate) fn repository_id(dir: &Path) -> Option<String> {
    if !is_repository(dir) {
        return None;
    }

    // A clone of a local clone has the id of its source.
    let mut dir = dir.to_owned();
    for _ in 0..MAX_CLONE_DEPTH {
        let Some(url) = remote_url(&dir) else {
            break;
        };
        let source = match Remote::parse(&url) {
            Remote::Network(address) => return Some(hash(&address)),
            Remote::Local(path) => main_worktree(&dir).unwrap_or(dir).join(path),
        };
        match repository_at(&source) {
            Some(found) => dir = found,
            None => return Some(hash_path(&source)),
        }
    }
    id_without_remote(&dir)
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

/// The URL of `origin`, or else of the first remote.
fn remote_url(dir: &Path) -> Option<String> {
    let remotes = run(dir, &["remote"])?;
    let origin = remotes.lines().find(|name| *name == "origin");
    let name = origin.or(remotes.lines().next())?;

    // A full URL counts as it is written, because one host's git may rewrite it to a mirror.
    if let Some(written) = run(dir, &["config", "--get", &format!("remote.{name}.url")])
        && (written.contains("://") || written.contains('@'))
    {
        return Some(written);
    }
    run(dir, &["remote", "get-url", "--", name])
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

#[derive(Debug, PartialEq, Eq)]
enum Remote<'a> {
    /// `host/path` in lower case, without a scheme, a user, a port or `.git`.
    Network(String),
    Local(&'a str),
}

impl<'a> Remote<'a> {
    fn parse(url: &'a str) -> Self {
        if let Some((scheme, rest)) = url.split_once("://") {
            if scheme == "file" {
                return Self::Local(rest.trim_end_matches('/'));
            }
            let rest = without_credentials(rest);
            let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
            return Self::network(authority, path);
        }

        // This is the form of scp, `user@host:path`, unless a slash comes before the colon.
        match url.split_once(':') {
            Some((authority, path)) if !authority.contains('/') => Self::network(authority, path),
            _ => Self::Local(url.trim_end_matches('/')),
        }
    }

    fn network(authority: &str, path: &str) -> Self {
        let host_and_port = authority.rsplit('@').next().unwrap_or_default();
        let host = match host_and_port.rsplit_once(':') {
            Some((host, port)) if is_port(port) => host,
            _ => host_and_port,
        };

        let path = path.split(['?', '#']).next().unwrap_or_default();
        let path = path.trim_matches('/').to_lowercase();
        let path = path.trim_end_matches(".git").trim_end_matches('/');
        Self::Network(format!("{}/{path}", host.to_lowercase()))
    }
}

/// Drops `user:password@` from a URL that has lost its scheme.
fn without_credentials(url: &str) -> &str {
    let Some((before, after)) = url.split_once('@') else {
        return url;
    };
    let Some((first_segment, _)) = before.split_once('/') else {
        return after;
    };

    // With a slash before the at sign, either a password holds the slash or a path holds the sign.
    match first_segment.split_once(':') {
        Some((_, password)) if !is_port(password) => after,
        _ => url,
    }
}

fn is_port(text: &str) -> bool {
    text.parse::<u16>().is_ok()
}

fn hash_path(path: &Path) -> String {
    hash(path.to_string_lossy().trim_end_matches(".git"))
}

fn hash(text: &str) -> String {
    format!("{:.20}", Hash::of(&[text.as_bytes()]))
}

/// Runs git in `dir`, and returns its trimmed output if it succeeds.
fn run(dir: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("-C")
        .arg(dir)
        .args(arguments)
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// How many clones of local clones are followed to their source.
const MAX_CLONE_DEPTH: usize = 8;

#[cfg(test)]
mod tests {
    use super::Remote;

    #[test]
    fn every_spelling_of_a_remote_gives_one_address() {
        let expected = Remote::Network("example.org/team/app".to_owned());
        for url in [
            "https://Example.org/team/App.git/",
            "https://user:p@ss@example.org:443/team/app?token=x",
            "https://user:a/b@example.org/team/app",
            "ssh://git@example.org:2222/team/app.git",
            "git@example.org:team/app.git",
            "example.org:/team/app/.git",
        ] {
            assert_eq!(Remote::parse(url), expected, "{url}");
        }
    }

    #[test]
    fn a_path_with_a_colon_is_local() {
        assert_eq!(Remote::parse("file:///srv/a:b/"), Remote::Local("/srv/a:b"));
        assert_eq!(Remote::parse("../a:b"), Remote::Local("../a:b"));
    }
}
