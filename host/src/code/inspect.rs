//! Finding what must not travel, or could not be opened on another host.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use termlink_client::Result;
use termlink_client::job::code::CommitId;
use termlink_client::secrets::Scanner;

use super::CODE_BYTES;
use super::status::{Entry, FileState};
use crate::sys::git::Git;
use crate::sys::git::runner::{path_lines, paths_in};

/// By path: why a file cannot go along.
pub(super) type Obstacles = BTreeMap<PathBuf, Obstacle>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// It adds a credential of this kind.
    Secret(&'static str),
    TooLarge,
    Lfs,
    Nested,
    UnpushedSubmodule,
}

impl fmt::Display for Obstacle {
    /// The rest of a sentence that starts with the file's name.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Secret(kind) => write!(f, "adds {kind}"),
            Self::TooLarge => write!(
                f,
                "takes the changes past the limit of {} MiB",
                CODE_BYTES >> 20
            ),
            Self::Lfs => f.write_str("is kept by Git LFS, and its content is not pushed"),
            Self::Nested => f.write_str(
                "is a repository of its own, with work that is not committed and pushed there",
            ),
            Self::UnpushedSubmodule => f.write_str("is a submodule at a commit that is not pushed"),
        }
    }
}

/// Looks at uncommitted files, before git spends any time on their content.
pub(super) async fn files(git: &Git, entries: &[Entry]) -> Result<Obstacles> {
    let mut obstacles = Obstacles::new();
    let mut sizes = Vec::new();
    for Entry { path, state, .. } in entries {
        if *state == FileState::Nested {
            obstacles.insert(path.clone(), Obstacle::Nested);
        } else if *state != FileState::Same
            && let Ok(file) = git.dir().join(path).symlink_metadata()
        {
            sizes.push((file.len(), path.clone()));
        }
    }
    find_too_large(sizes, &mut obstacles);
    Ok(obstacles)
}

/// Looks at what `commits` add. `git` must use no index, since reading one would take the longest.
pub(super) async fn commits(
    git: &Git,
    commits: &[CommitId],
    scanner: Option<&Scanner>,
) -> Result<Obstacles> {
    let input: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
    let (submodules, files): (Vec<_>, Vec<_>) = added(git, &input)
        .await?
        .into_iter()
        .partition(|file| file.is_submodule);

    let mut obstacles = Obstacles::new();
    let ids: String = files.iter().map(|file| format!("{}\n", file.id)).collect();
    let sizes = git
        .bytes(&["cat-file", "--batch-check=%(objectsize:disk)"], &ids)
        .await?;
    let sizes = String::from_utf8_lossy(&sizes);
    let sizes = sizes.lines().map(|size| size.parse().unwrap_or(0));
    find_too_large(
        sizes
            .zip(files.iter().map(|file| file.path.clone()))
            .collect(),
        &mut obstacles,
    );

    let paths = path_lines(files.iter().map(|file| &file.path));
    let filters = git
        .bytes(&["check-attr", "--stdin", "filter"], &paths)
        .await?;
    for (file, line) in files.iter().zip(filters.split(|&byte| byte == b'\n')) {
        if line.ends_with(b": filter: lfs") {
            obstacles.insert(file.path.clone(), Obstacle::Lfs);
        }
    }

    for submodule in submodules {
        let inside = git.in_dir(git.dir().join(&submodule.path));
        if !is_pushed(&inside, &submodule.id).await {
            obstacles.insert(submodule.path, Obstacle::UnpushedSubmodule);
        }
    }

    if let Some(scanner) = scanner {
        let mut patch = PatchScan {
            scanner,
            files: &files,
            path: Path::new(MESSAGE),
            added: Vec::new(),
            obstacles,
        };
        let arguments = [
            &DIFF_TREE[..],
            &["--cc", "-U0", "--text", "--full-index", "--pretty=medium"],
        ]
        .concat();
        git.each_line(&arguments, &input, &mut |line| patch.push(line))
            .await?;
        patch.scan();
        obstacles = patch.obstacles;
    }
    Ok(obstacles)
}

/// A version of a file that a commit adds.
struct Added {
    id: String,
    path: PathBuf,
    is_submodule: bool,
}

async fn added(git: &Git, commits: &str) -> Result<Vec<Added>> {
    let arguments = [&DIFF_TREE[..], &["-c", "--raw", "-z", "--no-commit-id"]].concat();
    let mut fields = paths_in(&git.bytes(&arguments, commits).await?).into_iter();

    let mut added = Vec::new();
    // After a colon for each parent come the modes, the ids and a status. The new ones are the last.
    while let Some(details) = fields.next() {
        let details = details.to_string_lossy();
        let parents = details.bytes().take_while(|&byte| byte == b':').count();
        let words: Vec<_> = details[parents..].split(' ').collect();
        let (Some(&mode), [.., id, status]) = (words.get(parents), &words[..]) else {
            continue;
        };

        let is_rename = parents == 1 && status.starts_with('R');
        let path = fields.nth(usize::from(is_rename)).unwrap_or_default();
        let keeps_content = parents == 1 && words[2] == *id;
        if mode != "000000" && !keeps_content {
            added.push(Added {
                id: (*id).to_owned(),
                path,
                is_submodule: mode == "160000",
            });
        }
    }
    Ok(added)
}

/// A submodule that is not checked out here has got its commit from elsewhere.
async fn is_pushed(submodule: &Git, commit: &str) -> bool {
    if !submodule.dir().join(".git").exists() {
        return true;
    }
    let submodule = Git::at(submodule.dir());
    let unpushed = submodule
        .text(&["rev-list", "-1", commit, "--not", "--remotes"])
        .await;
    unpushed.is_ok_and(|commits| commits.is_empty())
}

/// Names the largest files, until the rest fit.
fn find_too_large(mut sizes: Vec<(u64, PathBuf)>, obstacles: &mut Obstacles) {
    sizes.sort();
    let mut total = 0;
    for (size, path) in sizes {
        total += size;
        if total > CODE_BYTES {
            obstacles.insert(path, Obstacle::TooLarge);
        }
    }
}

/// Reads patches line by line, and looks for credentials in what they add.
struct PatchScan<'a> {
    scanner: &'a Scanner,
    files: &'a [Added],
    /// The file that the lines are of.
    path: &'a Path,
    added: Vec<u8>,
    obstacles: Obstacles,
}

impl PatchScan<'_> {
    fn push(&mut self, line: &[u8]) {
        if line.starts_with(b"commit ") {
            self.scan();
            self.path = Path::new(MESSAGE);
        } else if let Some(ids) = line.strip_prefix(b"index ") {
            self.scan();
            let ids = String::from_utf8_lossy(ids);
            let new_id = ids
                .rsplit("..")
                .next()
                .and_then(|rest| rest.split_whitespace().next());
            let file = self
                .files
                .iter()
                .find(|file| Some(file.id.as_str()) == new_id);
            self.path = file.map_or(self.path, |file| &file.path);
        } else if line.starts_with(b"+") || line.starts_with(b"    ") {
            self.added.extend(&line[1..]);
        }

        if self.added.len() > SCAN_BYTES {
            // A private key takes many lines, and must not fall between two scans.
            let overlap = self.added[self.added.len() - OVERLAP_BYTES..].to_vec();
            self.scan();
            self.added = overlap;
        }
    }

    fn scan(&mut self) {
        if let Some(found) = self.scanner.find(&std::mem::take(&mut self.added)) {
            self.obstacles
                .insert(self.path.to_owned(), Obstacle::Secret(found.kind));
        }
    }
}

const DIFF_TREE: [&str; 5] = ["diff-tree", "--stdin", "-r", "--root", "-M"];
/// What stands for a path where a credential is in no file.
const MESSAGE: &str = "a commit's message";
const SCAN_BYTES: usize = 1 << 20;
const OVERLAP_BYTES: usize = 16 << 10;
