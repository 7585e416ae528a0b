//! Packing up a checkout for another host. Nothing is written to its repository, not even an object.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use termlink_client::job::code::Snapshot;
use termlink_client::{Code, Detail, Error, Membership, Result, files};

use super::bundle::Range;
use super::inspect::{self, Obstacle, Obstacles};
use super::stage::{Stage, commit_on};
use super::status::{FileState, Status};
use crate::sys::git::runner::quoted;
use crate::sys::git::{self, Git};

/// A checkout that is ready to be sent.
#[derive(Debug)]
pub struct Packed {
    /// Its commits.
    pub snapshot: Snapshot,
    /// The file with all that the remote lacks, if it lacks anything. It lasts as long as this value.
    pub bundle: Option<PathBuf>,
    _scratch: TempDir,
}

/// Packs the checkout around `dir` as it is, or else just the commit that `only` names.
///
/// There is nothing to pack before the first commit. It fails, and names the file, if the work is
/// too large, adds a credential, or would not be the same on the other side.
pub async fn pack(hub: &Membership, dir: &Path, only: Option<&str>) -> Result<Option<Packed>> {
    let Some(root) = git::root_of(dir) else {
        return Ok(None);
    };
    let scratch = files::scratch_dir()?;
    let git = with_private_objects(Git::at(root), scratch.path()).await?;

    let snapshot = match only {
        Some(name) => Some(of_commit(&git, name).await?),
        None => of_checkout(&git, scratch.path()).await?,
    };
    let Some(mut snapshot) = snapshot else {
        return Ok(None);
    };

    let git = git.with("GIT_INDEX_FILE", scratch.path().join("no-index"));
    let range = Range::unpushed(&git, &snapshot.tips(), &[]).await?;
    if !range.commits.is_empty() {
        refuse(inspect::commits(&git, &range.commits, hub.refusing_scanner().as_ref()).await?)?;
    }

    let bundle = range.write(&git, scratch.path()).await?;
    snapshot.pushed = range.needed;
    Ok(Some(Packed {
        snapshot,
        bundle,
        _scratch: scratch,
    }))
}

async fn with_private_objects(git: Git, scratch: &Path) -> Result<Git> {
    let objects = git
        .dir()
        .join(git.text(&["rev-parse", "--git-path", "objects"]).await?);
    let private = scratch.join("objects");
    files::make_dir(&private)?;
    Ok(git
        .with("GIT_OBJECT_DIRECTORY", private)
        .with("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted(&objects)))
}

async fn of_commit(git: &Git, name: &str) -> Result<Snapshot> {
    let commit = git.commit(name).await.map_err(|_| {
        Code::Invalid.error(format!(
            "{name:?} is no branch, tag or commit of this repository"
        ))
    })?;
    let full_name = git
        .text(&[
            "rev-parse",
            "--symbolic-full-name",
            "--verify",
            "--end-of-options",
            name,
        ])
        .await?;
    Ok(Snapshot::clean(
        commit,
        full_name.strip_prefix("refs/heads/").map(String::from),
    ))
}

async fn of_checkout(git: &Git, scratch: &Path) -> Result<Option<Snapshot>> {
    let status = Status::of(git).await?;
    let Some(head) = status.commit else {
        return Ok(None);
    };
    let mut snapshot = Snapshot::clean(head.clone(), status.branch);

    if let Some(entry) = status
        .entries
        .iter()
        .find(|entry| entry.state == FileState::Conflicted)
    {
        return Err(cannot_travel(format!(
            "{} has a conflict that is not resolved",
            entry.path.display()
        )));
    }
    if git.commit("MERGE_HEAD").await.is_ok() {
        return Err(cannot_travel(
            "a merge is in progress, and must first be committed or aborted".to_owned(),
        ));
    }
    if status.entries.is_empty() {
        return Ok(Some(snapshot));
    }
    refuse(inspect::files(git, &status.entries).await?)?;

    let stage = Stage::new(git, scratch).await?;
    let as_commit = async || {
        let commit = commit_on(git, &head, &stage.tree().await?, "Work in progress").await?;
        Ok::<_, Error>((commit != head).then_some(commit))
    };
    if status.entries.iter().any(|entry| entry.is_staged) {
        snapshot.staged = as_commit().await?;
    }
    stage.add(&status.entries).await?;
    snapshot.files = as_commit().await?;
    Ok(Some(snapshot))
}

fn refuse(obstacles: Obstacles) -> Result<()> {
    let Some((path, obstacle)) = obstacles.iter().next() else {
        return Ok(());
    };
    let way_out = match obstacle {
        Obstacle::Secret(_) | Obstacle::TooLarge => {
            "take it out or have git ignore it, also in commits that are not pushed"
        }
        Obstacle::Lfs | Obstacle::Nested | Obstacle::UnpushedSubmodule => {
            "commit and push it, or have git ignore it"
        }
    };
    Err(cannot_travel(format!(
        "{} {obstacle}; {way_out}",
        path.display()
    )))
}

fn cannot_travel(reason: String) -> Error {
    Code::Invalid
        .error(format!("your code cannot go along: {reason}"))
        .detail(Detail::CodeCannotTravel)
}
