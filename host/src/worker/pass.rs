//! Passing a job on at a usage limit, and taking over one that was passed on.
//!
//! The worker that has passed a job keeps its offer open, and takes it back after the reset if no
//! other has. If that other passes it on in turn, only the later of the two waits for it.

use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use termlink_client::api::HoldJob;
use termlink_client::job::code::JobResult;
use termlink_client::job::{Job, Report, Step};
use termlink_client::{Millis, Result, Turn, millis, now};

use super::Worker;
use super::ledger::{LastPass, Ledger};
use super::policy::Permit;
use super::reporting::TurnEnd;
use super::usage_limit::{LimitMet, sleep_until};

/// What goes with a job that is passed on.
pub(super) struct Pass {
    pub(super) report: Report,
    /// When this worker can take the job back.
    pub(super) until: Millis,
    /// The file with the conversation, unless the disk had no room for it.
    conversation: Option<(PathBuf, TempDir)>,
}

impl Pass {
    pub(super) fn files(&self) -> Vec<PathBuf> {
        Vec::from_iter(self.conversation.as_ref().map(|(path, _)| path.clone()))
    }
}

impl Worker {
    pub(super) fn pass(&self, met: &LimitMet, ledger: &mut Ledger) -> TurnEnd {
        ledger.blind_passes += u32::from(met.resets.is_none());
        if ledger.blind_passes > BLIND_PASSES {
            return TurnEnd::Finished(self.failure(&format!(
                "a usage limit has lasted for a day: {}",
                met.error
            )));
        }
        let me = &self.client.identity().address;
        let conversation = tempfile::tempdir().ok().and_then(|dir| {
            let path = dir.path().join(CONVERSATION);
            termlink_client::files::write(&path, format!("{}\n", met.conversation).as_bytes())
                .ok()?;
            Some((path, dir))
        });

        TurnEnd::Passed(Pass {
            report: Report::failure(
                format!(
                    "{me} has reached a usage limit, so the job is offered to the others with its tag"
                ),
                &met.error,
            ),
            until: met.resets.unwrap_or(now() + millis(UNKNOWN_RESET)),
            conversation,
        })
    }

    pub(super) fn last_pass(&self, passes: &[Turn]) -> LastPass {
        match passes.last() {
            None => LastPass::None,
            Some(pass) if pass.author.key == self.client.identity().key => LastPass::Mine,
            Some(_) => LastPass::Anothers,
        }
    }

    /// Keeps the offer of a job open until this worker can run it again, or another has it.
    pub(super) async fn wait_to_take_back(&self, job: &Job, until: Millis) -> Result<()> {
        self.client.call(HoldJob::new(job.id)).await?;
        tokio::select! {
            () = sleep_until(until) => {}
            () = self.taken_away(job) => {}
            () = self.stopping.cancelled() => {}
        }
        Ok(())
    }

    /// The sections of the first prompt that tell what the job's earlier owners have done.
    pub(super) async fn work_so_far(
        &self,
        job: &Job,
        turns: &[Turn],
        permit: &Permit,
    ) -> Result<String> {
        let passes = self.client.jobs().passes(job, turns).await?;
        let Some(last) = passes.last() else {
            return Ok(String::new());
        };

        let files = if permit.uses_worktree {
            "The files here are as it left them."
        } else {
            "What it changed may be on another host."
        };
        let mut text = format!(
            "\n## Work so far\nAnother session began this job, and stopped at a usage limit. {files} Go on from there.\n"
        );

        let is_passer = |turn: &Turn| passes.iter().any(|pass| pass.author.key == turn.author.key);
        for turn in turns
            .iter()
            .filter(|turn| turn.message.offset <= last.message.offset)
        {
            if passes
                .iter()
                .rev()
                .take(QUOTED_PASSES)
                .any(|pass| pass.batch == turn.batch)
            {
                text += &quoted("What it said and did:", &self.conversation_in(turn).await?);
            } else if Step::of(&turn.message.msg_type) == Some(Step::Report)
                && is_passer(turn)
                && !turn
                    .message
                    .metadata
                    .contains_key(termlink_client::job::meta::PASSED)
            {
                text += &quoted("It reported earlier:", &turn.message.text());
            }
        }
        Ok(text)
    }

    async fn conversation_in(&self, pass: &Turn) -> Result<String> {
        let fetched = self.fetch_with_files([pass.message.clone()]).await?;
        let mut files = fetched.iter().flat_map(|message| &message.attachments);
        let path = files
            .find(|it| it.file.name == CONVERSATION)
            .and_then(|it| it.path.as_ref());
        Ok(path
            .and_then(|path| std::fs::read_to_string(path).ok())
            .unwrap_or("(not kept)".to_owned()))
    }
}

/// Refuses to go on in place with work that another owner has done in a worktree.
pub(super) fn require_room_for_changes(passes: &[Turn], permit: &Permit) -> Result<(), String> {
    let result = passes
        .last()
        .and_then(|pass| JobResult::of(&pass.message.metadata).ok()?);
    if !permit.uses_worktree && result.is_some_and(|result| result.has_changes()) {
        return Err(
            "the job has changes so far, and this worker has no worktree to put them in".to_owned(),
        );
    }
    Ok(())
}

/// Quoted, a text cannot pass for this job's own report if the program repeats its input.
pub(super) fn quoted(heading: &str, text: &str) -> String {
    let mut section = format!("{heading}\n");
    section.extend(text.lines().map(|line| format!("| {line}\n")));
    section
}

/// So many of those waits make a day.
const BLIND_PASSES: u32 = 144;

const QUOTED_PASSES: usize = 4;

const CONVERSATION: &str = "conversation.txt";

/// How long the others have to take a job if it is not known when the limit is reset.
const UNKNOWN_RESET: Duration = Duration::from_secs(600);
