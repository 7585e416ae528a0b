//! What termlink asks of git.

use std::path::{Path, PathBuf};
use std::process::Command;

use termlink_client::protocol::Hash;

/// How many clones of local clones are followed to their source.
const CLONE_DEPTH: usize = 8;

/// The output of a git command that succeeds in `dir`.
pub(crate) fn ask(dir: &Path, arguments: &[&str]) -> Option<String> {
    let output = Command::new("git")
        .arg("-C")
        .arg(dir)
        .args(arguments)
        .output()
        .ok()?;
    output
        .status
        .success()
        .then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// What all clones of the repository at `dir` have in common: a hash of its remote's plain
/// address, or with no remote of its first commit. No credential is any part of it.
pub(crate) fn repository_id(dir: &Path) -> Option<String> {
    let mut dir = dir.to_owned();
    ask(&dir, &["rev-parse", "--git-dir"])?;
    for _ in 0..CLONE_DEPTH {
        let Some(url) = remote(&dir) else { break };
        match place(&url) {
            Ok(address) => return Some(hashed(&address)),
            Err(path) => {
                let source = main_worktree(&dir).unwrap_or(dir).join(path);
                let spellings = [source.clone(), format!("{}.git", source.display()).into()];
                match spellings
                    .into_iter()
                    .find(|source| ask(source, &["rev-parse", "--git-dir"]).is_some())
                {
                    Some(source) => dir = source,
                    None => return Some(hashed(source.to_string_lossy().trim_end_matches(".git"))),
                }
            }
        }
    }
    // A bare repository is a remote, and known by its place as other remotes are.
    if ask(&dir, &["rev-parse", "--is-bare-repository"]).as_deref() == Some("true") {
        return dir
            .canonicalize()
            .ok()
            .map(|real| hashed(real.to_string_lossy().trim_end_matches(".git")));
    }
    // The oldest root, which later orphan branches do not change.
    let roots = ask(
        &dir,
        &["rev-list", "--max-parents=0", "--all", "--date-order"],
    )?;
    roots.lines().last().map(hashed)
}

/// What a relative remote starts from, in every worktree.
fn main_worktree(dir: &Path) -> Option<PathBuf> {
    Some(
        ask(dir, &["worktree", "list", "--porcelain"])?
            .lines()
            .next()?
            .strip_prefix("worktree ")?
            .into(),
    )
}

fn remote(dir: &Path) -> Option<String> {
    let remotes = ask(dir, &["remote"])?;
    let name = remotes
        .lines()
        .find(|name| *name == "origin")
        .or(remotes.lines().next())?;
    // As written if that is whole, since one host may rewrite it to a mirror.
    let written = ask(dir, &["config", "--get", &format!("remote.{name}.url")])
        .filter(|url| url.contains("://") || url.contains('@'));
    written.or_else(|| ask(dir, &["remote", "get-url", "--", name]))
}

/// A remote as `host/path` without scheme, user, port or `.git`; or else the local path that it is.
fn place(url: &str) -> Result<String, &str> {
    let (authority, path) = match url.split_once("://") {
        Some(("file", path)) => return Err(path.trim_end_matches('/')),
        Some((_, rest)) => {
            // A password may hold a slash.
            let user = rest.find('@').filter(|&at| {
                !rest[..at].contains('/')
                    || rest[..at]
                        .split('/')
                        .next()
                        .and_then(|first| first.split_once(':'))
                        .is_some_and(|(_, port)| port.parse::<u16>().is_err())
            });
            let rest = &rest[user.map_or(0, |at| at + 1)..];
            rest.split_once('/').unwrap_or((rest, ""))
        }
        None => url
            .split_once(':')
            .filter(|(host, _)| !host.contains('/'))
            .ok_or(url.trim_end_matches('/'))?,
    };
    let host = authority.rsplit('@').next().unwrap_or_default();
    let host = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(host, _)| host);
    let path = path
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .trim_matches('/')
        .to_lowercase();
    Ok(format!(
        "{}/{}",
        host.to_lowercase(),
        path.trim_end_matches(".git").trim_end_matches('/')
    ))
}

fn hashed(text: &str) -> String {
    format!("{:.20}", Hash::of(&[text.as_bytes()]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_remote_is_one_place() {
        for url in [
            "https://Example.org/team/App.git/",
            "https://user:p@ss@example.org:443/team/app?token=x",
            "https://user:a/b@example.org/team/app",
            "ssh://git@example.org:2222/team/app.git",
            "git@example.org:team/app.git",
            "example.org:/team/app/.git",
        ] {
            assert_eq!(
                super::place(url).as_deref(),
                Ok("example.org/team/app"),
                "{url}"
            );
        }
        assert_eq!(
            [super::place("file:///srv/a:b/"), super::place("../a:b")],
            [Err("/srv/a:b"), Err("../a:b")]
        );
    }
}
