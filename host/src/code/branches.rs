//! Opening in this clone what another host has sent: a job's result, or the work in a note.

use std::path::{Path, PathBuf};

use serde::Serialize;
use termlink_client::job::code::{CommitId, JobCode, JobResult, RESULT, Snapshot};
use termlink_client::job::{JobId, State, Step, meta};
use termlink_client::notes::Note;
use termlink_client::{Client, Code, JobHistory, Message, Result, Turn};

use super::bundle;
use super::checkout::{self, PARENT};
use super::worktree::top_of;
use crate::sys::git::{self, Git};

/// A local branch with a job's result.
#[derive(Clone, Debug, Serialize)]
pub struct Fetched {
    /// The job.
    pub job: JobId,
    /// The branch.
    pub branch: String,
    /// Its tip.
    pub commit: CommitId,
}

/// Makes a branch with a job's result in the clone around `dir`, and changes nothing else.
pub async fn fetch_job(client: &Client, dir: &Path, job: JobId) -> Result<Fetched> {
    let clone = Git::at(top_of(dir)?);
    let history = client.jobs().history(job).await?;
    let (report, result) = latest_result(&history)?;

    let repository = history.turns[0].message.metadata.get(meta::REPOSITORY);
    if repository.is_some_and(|id| !git::repository_ids(dir).contains(id)) {
        return Err(Code::Invalid
            .error(format!("job {job} was started in another repository"))
            .hint("Run this in a clone of that one."));
    }

    receive_result(client, &clone, &history.turns, report, &result).await?;
    put_on_branch(&clone, job, &history.turns, &result).await
}

/// The last of a job's reports that counts, with its code. An earlier one never stands in for it.
pub fn latest_result(history: &JobHistory) -> Result<(&Message, JobResult)> {
    let job = &history.job;
    let is_last_word = |report: &&Message| {
        // A request for approval comes in the middle of a turn, and has no code.
        let asks = report.metadata.get(meta::STATE) == Some(&State::InputRequired.to_string());
        Step::of(&report.msg_type) == Some(Step::Report)
            && !job.late.contains(&report.offset)
            && (!asks || report.metadata.contains_key(RESULT))
    };
    let last = history
        .turns
        .iter()
        .map(|turn| &turn.message)
        .rfind(is_last_word);

    let found = last.and_then(|report| Some((report, JobResult::of(&report.metadata).ok()??)));
    found.ok_or_else(|| {
        let error = Code::NotFound.error(format!(
            "job {} is {}, and has no report with its latest code",
            job.id, job.state
        ));
        if job.state.is_active() {
            error.hint("Wait for its report.")
        } else {
            error.hint("Read its report. Only a job that ran in a worktree sends its changes, and they go if the report is redacted.")
        }
    })
}

/// Opens the work of a note in a new worktree of the clone around `dir`. Returns its path and its branch.
pub async fn restore_note(client: &Client, dir: &Path, note: &Note) -> Result<(PathBuf, String)> {
    let clone = Git::at(top_of(dir)?);
    let snapshot = match (Snapshot::of(&note.message.metadata)?, &note.commit) {
        (Some(snapshot), _) => snapshot,
        (None, Some(commit)) => Snapshot {
            pushed: vec![commit.parse()?],
            ..Snapshot::clean(commit.parse()?, None)
        },
        (None, None) => {
            return Err(Code::NotFound
                .error(format!("the note {} names no code", note.slug))
                .hint("Pick it up instead."));
        }
    };
    bundle::receive(
        client,
        &clone,
        &note.message,
        &snapshot.tips(),
        &snapshot.pushed,
    )
    .await?;

    let name = format!("note-{}", note.slug);
    let paths = numbered(&name).map(|name| clone.dir().join(PARENT).join(name));
    let path = paths
        .into_iter()
        .find(|path| !path.exists())
        .unwrap_or_default();

    // The note's own branch is taken only where no branch would be moved.
    let spare = format!("handoff-{:.12}", snapshot.start());
    for branch in [note.branch.clone()]
        .into_iter()
        .chain(numbered(&format!("{}-handoff", note.branch)).take(20))
        .chain(numbered(&spare))
    {
        if !checkout::has_branch(&clone, &branch).await
            && checkout::is_possible_branch(&clone, &branch).await
        {
            checkout::create(&clone, &path, &branch, &snapshot).await?;
            return Ok((path, branch));
        }
    }
    Err(Code::Conflict.error("no name is free for the branch"))
}

pub(super) async fn receive_result(
    client: &Client,
    clone: &Git,
    turns: &[Turn],
    report: &Message,
    result: &JobResult,
) -> Result<()> {
    let tip = std::slice::from_ref(&result.changes.commit);
    if bundle::has_all(clone, tip).await {
        return Ok(());
    }
    let brief = &turns[0].message;
    if let Some(snapshot) = JobCode::of(&brief.metadata)?.and_then(|code| code.snapshot) {
        bundle::receive(client, clone, brief, &snapshot.tips(), &snapshot.pushed).await?;
    }
    bundle::receive(client, clone, report, tip, &result.pushed).await
}

/// Points a branch at a job's result. It moves one only if that is at an earlier result and is not
/// checked out, and otherwise takes the next free name.
pub(super) async fn put_on_branch(
    clone: &Git,
    job: JobId,
    turns: &[Turn],
    result: &JobResult,
) -> Result<Fetched> {
    let commit = result.changes.commit.clone();
    for branch in numbered(&format!("termlink-{job}")) {
        let is_there = match clone.commit(&format!("refs/heads/{branch}")).await {
            Ok(tip) if tip == commit => true,
            Ok(tip) => {
                results(turns).any(|(_, earlier)| earlier.changes.commit == tip)
                    && clone
                        .succeeds(&["branch", "--force", "--no-track", &branch, commit.as_str()])
                        .await
            }
            Err(_) => clone
                .text(&["branch", "--no-track", &branch, commit.as_str()])
                .await
                .map(|_| true)?,
        };
        if is_there {
            return Ok(Fetched {
                job,
                branch,
                commit,
            });
        }
    }
    Err(Code::Conflict.error("no name is free for the branch"))
}

fn results(turns: &[Turn]) -> impl Iterator<Item = (&Message, JobResult)> {
    let reports = turns
        .iter()
        .map(|turn| &turn.message)
        .filter(|message| Step::of(&message.msg_type) == Some(Step::Report));
    reports.filter_map(|report| Some((report, JobResult::of(&report.metadata).ok()??)))
}

/// `name`, then `name-2`, `name-3` and so on.
fn numbered(name: &str) -> impl Iterator<Item = String> + use<> {
    let name = name.to_owned();
    (1..1000).map(move |number| {
        if number == 1 {
            name.clone()
        } else {
            format!("{name}-{number}")
        }
    })
}
