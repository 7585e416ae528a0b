//! The repository that an agent works in, and the paths within it that claims name.

use std::path::{Component, Path, PathBuf};

use termlink_client::{ClaimPath, Code, Name, Result};

use super::sessions;
use crate::sys::git;

/// One clone or worktree of a repository.
#[derive(Clone, Debug)]
pub struct Checkout {
    root: PathBuf,
    /// The id that all clones of the repository share.
    pub repository: Name,
}

impl Checkout {
    /// The checkout that holds the working directory.
    pub fn here() -> Result<Self> {
        Self::around(&sessions::working_directory()?)
    }

    /// The checkout that holds `dir`. It fails if the repository has nothing to be known by.
    pub fn around(dir: &Path) -> Result<Self> {
        let Some(root) = git::outer_root_of(&resolve(dir)) else {
            return Err(Code::Invalid
                .error(format!("{} is not in a git repository", dir.display()))
                .hint("Claims are on a repository's files. Run this inside one."));
        };
        let Some(id) = git::repository_id(&root) else {
            git::common_dir(&root).map_err(|reason| {
                Code::Invalid
                    .error(format!("git cannot use this repository: {reason}"))
                    .hint("Mend that, and try again.")
            })?;
            return Err(Code::Invalid
                .error("this repository has neither a remote nor a commit to know it by")
                .hint("Make the first commit, and try again."));
        };

        Ok(Self {
            root,
            repository: id.parse()?,
        })
    }

    /// The paths from the root for files and folders, which need not exist yet.
    pub fn paths(&self, given: &[PathBuf]) -> Result<Vec<ClaimPath>> {
        let here = sessions::working_directory()?;

        let mut paths = Vec::new();
        for path in given {
            let text = path.to_string_lossy();
            if text.is_empty() || is_pattern_or_list(&text) && !path.exists() {
                return Err(Code::Invalid
                    .error(format!("{text:?} is not a file or a folder"))
                    .hint(
                        "A claim takes no pattern, list or line number. Name each file, or the folder that holds them.",
                    ));
            }
            paths.push(path_from(&self.root, &resolve(&here.join(path)))?);
        }
        Ok(paths)
    }
}

/// Whether `text` looks like `*.rs`, `{a,b}.rs`, `a.rs,b.rs`, `a.rs:10-40` or `a.rs::parse`.
fn is_pattern_or_list(text: &str) -> bool {
    let has_number_after = |mark| {
        text.rsplit_once(mark)
            .is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()))
    };
    let has_lines = has_number_after(":")
        || has_number_after("#L")
        || (has_number_after(" (") && text.ends_with(')'));
    let is_list = text
        .split_whitespace()
        .filter(|word| word.contains('.'))
        .count()
        > 1;
    has_lines || is_list || text.contains("::") || text.contains(['*', '?', ',', ';'])
}

/// The path that leads from a repository's `root` to `file`. Both are [resolved](resolve).
pub(super) fn path_from(root: &Path, file: &Path) -> Result<ClaimPath> {
    let Ok(below) = file.strip_prefix(root) else {
        return Err(Code::Invalid
            .error(format!(
                "{} is outside this repository, {}",
                file.display(),
                root.display()
            ))
            .hint("Nothing has changed. Run this in the repository that holds it."));
    };

    match &*below.to_string_lossy() {
        "" => ".".parse(),
        text => text.parse(),
    }
}

/// An absolute path without links or dots. Its last parts need not exist.
pub(super) fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }

        if let Ok(real) = resolved.canonicalize() {
            resolved = real;
        }
    }
    resolved
}
