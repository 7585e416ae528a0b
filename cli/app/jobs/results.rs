//! A job's code on its way back: a worktree for an owner that is no worker, its report, and the patch.

use std::path::PathBuf;

use termlink_client::job::code::{CODE, JobCode, JobResult, PATCH};
use termlink_client::job::meta::MAX_COST;
use termlink_client::job::{Job, JobId, Report};
use termlink_client::{Client, Code, Error, JobStep, Result, files, is_transient};
use termlink_host::agent::sessions;
use termlink_host::code::{Collected, JobWorktree, latest_result, projects};

use super::take_step;
use crate::app::front_end::FrontEnd;
use crate::app::observer::Stderr;

/// Accepts a job. If it has code, that is checked out first, and a job whose code cannot be had is rejected.
pub(crate) async fn accept(
    client: &Client,
    id: JobId,
    step: JobStep,
    front_end: &FrontEnd,
) -> Result<(Job, Option<PathBuf>)> {
    let mut accepted = None;
    let turns = match client.jobs().turns(id).await {
        Err(error) if error.code == Code::Forbidden => {
            // The hub's refusal says why it is not on offer. But the offer may have come just now.
            accepted = Some(take_step(client, id, step.clone(), front_end).await?);
            client.jobs().turns(id).await?
        }
        turns => turns?,
    };
    let Some(brief) = turns.first() else {
        return Err(Code::Damaged.error(format!("job {id} has no brief")));
    };
    // An agent takes only the jobs that its person allows, whatever the hub has offered it.
    if client.identity().address.agent.is_some() {
        client.persons().require_leave(&brief.author).await?;
    }

    if brief.message.metadata.contains_key(MAX_COST) {
        let reason = "the job has a limit on its cost, which only a worker can keep";
        client
            .jobs()
            .step(id, JobStep::reject().with_text(reason), &Stderr)
            .await?;
        return Err(Code::Conflict
            .error(reason)
            .hint("The job is rejected. Do not work on it."));
    }

    let mut path = None;
    if brief.message.metadata.contains_key(CODE) {
        match check_out(client, id).await {
            Ok(worktree) => path = Some(worktree.path),
            Err(error) if error.code == Code::Forbidden && client.jobs().get(id).await.is_err() => {
                return Err(why_not_on_offer(client, id).await);
            }
            // The command runs in the wrong place, or the hub is away. Another try can work.
            Err(error) if error.code == Code::Invalid || is_transient(&error) => return Err(error),
            Err(error) => {
                let reason = format!("cannot get the job's code: {error}");
                client
                    .jobs()
                    .step(id, JobStep::reject().with_text(reason.clone()), &Stderr)
                    .await?;
                return Err(Code::Conflict
                    .error(reason)
                    .hint("The job is rejected. Do not work on it."));
            }
        }
    }
    let job = match accepted {
        Some(job) => job,
        None => take_step(client, id, step, front_end).await?,
    };
    Ok((job, path))
}

/// The hub's refusal says whether another agent has taken the job, or it was never on offer.
async fn why_not_on_offer(client: &Client, id: JobId) -> Error {
    match client.jobs().step(id, JobStep::accept(), &Stderr).await {
        Ok(_) => Code::Damaged.error(format!("the hub gave out job {id}, but did not show it")),
        Err(refusal) => refusal,
    }
}

/// The worktree with a job's code, in the clone around the working directory or the agent's session.
pub(crate) async fn check_out(client: &Client, id: JobId) -> Result<JobWorktree> {
    if let Some(worktree) = JobWorktree::find(client, id)? {
        return Ok(worktree);
    }
    let history = client.jobs().history(id).await?;
    let code = history
        .turns
        .first()
        .map(|brief| JobCode::of(&brief.message.metadata));
    let Some(code) = code.transpose()?.flatten() else {
        return Err(Code::NotFound
            .error(format!("job {id} has no code"))
            .hint("Work on it where you are."));
    };

    let mut dirs = vec![sessions::working_directory()?];
    let live = sessions::live(client.membership())?.into_iter();
    let own =
        live.filter(|session| client.identity().address.agent.as_ref() == Some(&session.name));
    dirs.extend(own.map(|session| PathBuf::from(session.cwd)));

    let has_project = |dir: &&PathBuf| {
        projects::around(dir)
            .iter()
            .any(|project| project.is(&code.project))
    };
    let Some(dir) = dirs.iter().find(has_project) else {
        return Err(Code::Invalid
            .error(format!(
                "job {id} has code, and this is no clone of its repository"
            ))
            .hint("Run this in such a clone, or reject the job."));
    };
    JobWorktree::check_out(client, dir, id).await
}

/// Ends the caller's turn. If the job has a worktree, its changes go along.
pub(crate) async fn report(
    client: &Client,
    id: JobId,
    report: Report,
    files: Vec<PathBuf>,
    front_end: &FrontEnd,
) -> Result<Job> {
    let Some(worktree) = JobWorktree::made_for(client, id)? else {
        return take_step(
            client,
            id,
            JobStep::report(&report).with_files(files),
            front_end,
        )
        .await;
    };
    let step_with = |code: &Collected| {
        code.add_to(report.clone(), JobStep::report)
            .with_files(files.clone())
    };

    let code = worktree.collect(client.membership()).await;
    match take_step(client, id, step_with(&code), front_end).await {
        Err(error) => match code.after_refusal(&error) {
            Some(less) => take_step(client, id, step_with(&less), front_end).await,
            None => Err(error),
        },
        sent => sent,
    }
}

/// A job's own changes as a patch, which is empty if there are none.
pub(crate) async fn diff(client: &Client, id: JobId) -> Result<(JobResult, Vec<u8>)> {
    let history = client.jobs().history(id).await?;
    let (report, result) = latest_result(&history)?;

    let patch = match client.attachments().download_code(report, PATCH).await? {
        Some(file) => files::read(&file.path)?.unwrap_or_default(),
        None if result.changes.file_count == 0 => Vec::new(),
        None => {
            return Err(Code::OverLimit
                .error(format!("the changes of job {id} are too large for a patch"))
                .hint("Fetch the job, and compare its branch."));
        }
    };
    Ok((result, patch))
}
