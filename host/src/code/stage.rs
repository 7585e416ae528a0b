//! Making trees and commits in a private index, so that the checkout's own is never touched.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use termlink_client::Result;
use termlink_client::files::IoContext;
use termlink_client::job::code::CommitId;

use super::status::{Entry, FileState};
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

        // Each file that differs takes two fields: `:MODE MODE OLD NEW STATUS`, and its path.
        let arguments = [
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            "--diff-filter=D",
            commit.as_str(),
        ];
        let missing = paths_in(&self.0.bytes(&arguments, "").await?);
        let paths = HashSet::<_>::from_iter(paths);
        let mut lines = String::new();
        for [details, path] in missing.as_chunks().0 {
            let details = details.to_string_lossy();
            if let [mode, _, id, ..] = details
                .trim_start_matches(':')
                .split(' ')
                .collect::<Vec<_>>()[..]
                && paths.contains(path)
            {
                lines += &format!("{mode} {id}\t{}\n", quoted(path));
            }
        }
        self.run(&["update-index", "--index-info"], &lines)
            .await
            .map(drop)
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
