//! What is changed in a checkout, by `git status`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use termlink_client::Result;
use termlink_client::job::code::CommitId;

use crate::sys::git::Git;

#[derive(Debug, Default)]
pub(super) struct Status {
    /// None before the first commit.
    pub(super) commit: Option<CommitId>,
    pub(super) branch: Option<String>,
    pub(super) entries: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) path: PathBuf,
    pub(super) is_staged: bool,
    pub(super) state: FileState,
}

/// How a path in the working tree differs from the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileState {
    Same,
    Changed,
    Deleted,
    Conflicted,
    /// It is a submodule with changes of its own, or a repository that git does not track.
    Nested,
}

impl Status {
    /// It leaves the index as it is, and no setting of the user's hides a change from it.
    pub(super) async fn of(git: &Git) -> Result<Self> {
        let arguments = [
            "--no-optional-locks",
            "status",
            "--porcelain=v2",
            "-z",
            "--branch",
            "--no-ahead-behind",
            "--no-renames",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ];
        Ok(Self::parse(&git.bytes(&arguments, "").await?))
    }

    fn parse(output: &[u8]) -> Self {
        let mut status = Self::default();
        for line in output.split(|&byte| byte == 0) {
            let text = String::from_utf8_lossy(line);
            if let Some(commit) = text.strip_prefix("# branch.oid ") {
                status.commit = commit.parse().ok();
            } else if let Some(branch) = text.strip_prefix("# branch.head ") {
                status.branch = (branch != "(detached)").then(|| branch.to_owned());
            } else {
                status.entries.extend(Entry::parse(line));
            }
        }
        status
    }
}

impl Entry {
    fn parse(line: &[u8]) -> Option<Self> {
        // The path is the last field, and may hold spaces.
        let field_count = match line.first()? {
            b'?' => 2,
            b'1' => 9,
            b'u' => 11,
            _ => return None,
        };
        let fields: Vec<_> = line.splitn(field_count, |&byte| byte == b' ').collect();
        let path = *fields.last()?;

        let (is_staged, state) = match fields[..] {
            [b"?", _] if path.ends_with(b"/") => (false, FileState::Nested),
            [b"?", _] => (false, FileState::Changed),
            [b"1", &[index, tree], submodule, ..] => {
                let state = match (tree, submodule) {
                    (_, [b'S', _, b'M', _] | [b'S', _, _, b'U']) => FileState::Nested,
                    (b'.', _) => FileState::Same,
                    (b'D', _) => FileState::Deleted,
                    _ => FileState::Changed,
                };
                (index != b'.', state)
            }
            _ => (false, FileState::Conflicted),
        };
        Some(Self {
            path: OsStr::from_bytes(path).into(),
            is_staged,
            state,
        })
    }
}
