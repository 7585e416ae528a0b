//! What the writer or the reader of a note could overlook: work that does not travel with it, and
//! a version that this host has not seen.

use std::path::{Path, PathBuf};

use termlink_client::job::code::Snapshot;
use termlink_client::notes::Note;
use termlink_client::protocol::Hash;
use termlink_client::{Client, MessageId, files};
use termlink_host::sys::git;

use super::Checkout;
use crate::app::render::{counted, shell_word};

/// The warnings about work on `branch` that another clone cannot get. The note's own file is none.
pub(crate) fn about_local_work(
    checkout: &Checkout,
    branch: &str,
    note_file: Option<&Path>,
) -> Vec<String> {
    let dir = &checkout.dir;
    let mut warnings = Vec::new();

    if checkout.tip_of(branch).is_some() && git::has_unpushed_commits(dir, branch) {
        warnings.push(format!(
            "{branch} has unpushed commits; push them, so that another clone can get them"
        ));
    }

    let note_file = note_file.and_then(|path| path.canonicalize().ok());
    let mut uncommitted = git::uncommitted_files(dir);
    uncommitted.retain(|path| Some(path) != note_file.as_ref());
    if !uncommitted.is_empty() && git::current_branch(dir).as_deref() == Some(branch) {
        warnings.push(format!(
            "uncommitted changes in {} do not travel with the note; commit and push them",
            counted(uncommitted.len(), "file")
        ));
    }
    warnings
}

/// The warning for a note that carries a branch, while the work may be somewhere else.
pub(crate) fn about_detached_head(checkout: &Checkout, branch: &str) -> Option<String> {
    git::is_detached(&checkout.dir).then(|| {
        format!(
            "HEAD is detached, as during a rebase, so the note carries only the commits of {branch}; \
             to send what is checked out too, put it on a branch and save again"
        )
    })
}

/// The warning for replacing `previous`, if another host saved it and this one has not picked it up.
pub(crate) fn about_replacing(client: &Client, previous: &Note) -> Option<String> {
    let author = &previous.message.sender;
    let picked_up = files::read_json::<MessageId>(&pickup_file(client, previous));
    if author.host == client.identity().address.host || picked_up == Ok(Some(previous.message.id)) {
        return None;
    }

    Some(format!(
        "this replaces version {version}, which {author} saved and this host has not picked up; \
         read it with `termlink handoff pickup {} --branch {} --version {version}`",
        previous.slug,
        shell_word(&previous.branch),
        version = previous.version
    ))
}

/// `version` is the one that the reader has asked for, if any.
pub(crate) fn about_missing_commit(
    checkout: &Checkout,
    note: &Note,
    version: Option<usize>,
) -> Option<String> {
    if let Ok(Some(snapshot)) = Snapshot::of(&note.message.metadata)
        && (snapshot.base().has_changes
            || !git::has_commit(&checkout.dir, snapshot.commit.as_str()))
    {
        return Some(format!(
            "the note carries unfinished work, which `termlink handoff restore {} --branch {}{}` opens in a new worktree",
            note.slug,
            shell_word(&note.branch),
            version
                .map(|number| format!(" --version {number}"))
                .unwrap_or_default()
        ));
    }

    let commit = note.commit.as_deref()?;
    if git::has_commit(&checkout.dir, commit) {
        return None;
    }
    Some(format!(
        "this clone lacks commit {commit:.12}, at which the note was saved; run `git fetch`, or ask {} to push it",
        note.saved().by
    ))
}

/// If this fails, a later save only warns without need.
pub(crate) fn remember_pickup(client: &Client, note: &Note) {
    let _ = files::write_json(&pickup_file(client, note), &note.message.id);
}

/// The file with the id of the version of a note that this host last picked up.
fn pickup_file(client: &Client, note: &Note) -> PathBuf {
    let name = format!("{} {} {}", note.message.topic, note.branch, note.slug);
    let hash = Hash::of(&[name.as_bytes()]);
    client
        .membership()
        .dir()
        .join(format!("pickups/{hash:.20}.json"))
}
