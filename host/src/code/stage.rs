//! Making trees and commits in a private index, so that the checkout's own is never touched.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use termlink_client::Result;
use termlink_client::files::IoContext;
use termlink_client::job::code::CommitId;

use super::status::{Entry, FileState, Status};
use crate::sys::git::Git;
use crate::sys::git::runner::{path_lines, paths_in, quoted};

pub(super) struct Stage(Git);

impl Stage {
    /// Starts as a copy of the checkout's index, in the folder `scratch`.
    pub(super) async fn new(git: &Git, scratch: &Path) -> Result<Self> {
        let index = git
            .dir()
            .join(git.text(&["rev-parse", "--git-path", "index"]).await?);
        let copy = scratch.join("index");
        if index.exists() {
            // Git trusts what an index says of a file only if the index is the newer of the two.
            let modified = index.metadata().and_then(|it| it.modified()).at(&index)?;
            std::fs::copy(&index, &copy).at(&copy)?;
            File::open(&copy)
                .and_then(|file| file.set_modified(modified))
                .at(&copy)?;
        }
        Ok(Self(git.clone().with("GIT_INDEX_FILE", copy)))
    }

    /// Like [`Status::of`] for the checkout, with the edits too that git was told to overlook.
    pub(super) async fn status_with_hidden(&self) -> Result<Status> {
        // Each file follows a letter and a space. `S` is for skipped, and a small letter for unchanged.
        let listed = self.0.bytes(&["ls-files", "-v", "-z"], "").await?;
        let mut hidden = Vec::new();
        for line in listed.split(|&byte| byte == 0) {
            if let [letter @ (b'S' | b'a'..=b'z'), b' ', path @ ..] = line {
                let path = PathBuf::from(OsStr::from_bytes(path));
                // A file that a sparse checkout leaves out is not deleted.
                let is_there = self.0.dir().join(&path).symlink_metadata().is_ok();
                if is_there || !letter.eq_ignore_ascii_case(&b'S') {
                    hidden.push(path);
                }
            }
        }

        if !hidden.is_empty() {
            for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
                self.run(&["update-index", flag, "--stdin"], &path_lines(&hidden))
                    .await?;
            }
        }
        Status::of(&self.0).await
    }

    /// Takes in the files as they are in the working tree.
    pub(super) async fn add(&self, entries: &[Entry]) -> Result<()> {
        let (deleted, present): (Vec<_>, Vec<_>) = entries
            .iter()
            .filter(|entry| entry.state != FileState::Same)
            .partition(|entry| entry.state == FileState::Deleted);

        for (flags, entries) in [
            (&["--force-remove"][..], deleted),
            (&["--add", "--remove", "--replace"], present),
        ] {
            if !entries.is_empty() {
                let input = path_lines(entries.iter().map(|entry| &entry.path));
                self.run(&[&["update-index"], flags, &["--stdin"]].concat(), &input)
                    .await?;
            }
        }
        Ok(())
    }

    /// Sets `paths` back to what they are in `commit`.
    pub(super) async fn reset(&self, paths: &[PathBuf], commit: &CommitId) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        self.run(
            &["update-index", "--force-remove", "--stdin"],
            &path_lines(paths),
        )
        .await?;

        let paths = HashSet::<_>::from_iter(paths);
        let mut lines = String::new();
        for (path, change) in self.changes_since(commit).await? {
            if let [mode, _, id, _, "D"] = change.split(' ').collect::<Vec<_>>()[..]
                && paths.contains(&path)
            {
                lines += &format!("{mode} {id}\t{}\n", quoted(&path));
            }
        }
        self.run(&["update-index", "--index-info"], &lines)
            .await
            .map(drop)
    }

    /// Each file that differs from `commit`, with how: `OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`.
    pub(super) async fn changes_since(&self, commit: &CommitId) -> Result<Vec<(PathBuf, String)>> {
        let arguments = [
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            commit.as_str(),
        ];
        let fields = paths_in(&self.0.bytes(&arguments, "").await?);

        let mut changes = Vec::new();
        for [change, path] in fields.as_chunks().0 {
            let change = change.to_string_lossy().trim_start_matches(':').to_owned();
            changes.push((path.clone(), change));
        }
        Ok(changes)
    }

    pub(super) async fn tree(&self) -> Result<String> {
        self.run(&["write-tree"], "").await
    }

    async fn run(&self, arguments: &[&str], input: &str) -> Result<String> {
        let settings = [
            "-c",
            "core.splitIndex=false",
            "-c",
            "core.safecrlf=false",
            "-c",
            "core.ignoreStat=false",
            "-c",
            "index.skipHash=true",
        ];
        let output = self
            .0
            .bytes(&[&settings, arguments].concat(), input)
            .await?;
        Ok(String::from_utf8_lossy(&output).trim_end().to_owned())
    }
}

/// A child of `parent` with the files of `tree`, or `parent` itself if that has them.
///
/// It takes its parent's date. So the same changes always make the same commit, which two jobs then
/// share as their ancestor.
pub(super) async fn commit_on(
    git: &Git,
    parent: &CommitId,
    tree: &str,
    message: &str,
) -> Result<CommitId> {
    let details = git
        .text(&["rev-list", "-1", "--format=%T %cI", parent.as_str()])
        .await?;
    let (parent_tree, date) = details
        .lines()
        .last()
        .and_then(|line| line.split_once(' '))
        .unwrap_or_default();
    if parent_tree == tree {
        return Ok(parent.clone());
    }

    let git = git
        .clone()
        .with("GIT_AUTHOR_NAME", "termlink")
        .with("GIT_AUTHOR_EMAIL", EMAIL)
        .with("GIT_AUTHOR_DATE", date)
        .with("GIT_COMMITTER_NAME", "termlink")
        .with("GIT_COMMITTER_EMAIL", EMAIL)
        .with("GIT_COMMITTER_DATE", date);
    git.text(&[
        "commit-tree",
        "--no-gpg-sign",
        "-p",
        parent.as_str(),
        "-m",
        message,
        tree,
    ])
    .await?
    .parse()
}

const EMAIL: &str = "termlink@localhost";
