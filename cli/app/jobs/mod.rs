//! What the front ends add to the client crate's jobs: the working directory, and hints that name
//! commands.

pub(crate) mod answering;
pub(crate) mod code;
pub(crate) mod opening;
pub(crate) mod results;
pub(crate) mod starting;
pub(crate) mod view;

use termlink_client::internal::SESSION_LINK;
use termlink_client::job::approval::{self, RequestId};
use termlink_client::job::{Brief, Job, JobId, Report, State, Step};
use termlink_client::protocol::Detail;
use termlink_client::{
    Client, Code, Error, JobOutcome, JobRef, JobStep, JobTarget, Message, NewJob, Result,
};
use termlink_host::agent::sessions;
use termlink_host::sys::git;

use crate::app::command_hints::COMMANDS;
use crate::app::front_end::FrontEnd;
use crate::app::observer::Stderr;

/// Parses a job's id, the start of one, or a link to it.
pub(crate) fn parse_id(text: &str) -> Result<JobRef> {
    text.parse()
        .map_err(|error: Error| error.detail(Detail::UnknownJob))
}

pub(crate) async fn find(client: &Client, job: &JobRef) -> Result<JobId> {
    match client.jobs().find(job).await {
        Err(error) if error.code == Code::NotFound => Err(error.detail(Detail::UnknownJob)),
        found => found,
    }
}

/// The jobs that `references` mean, each once.
pub(crate) async fn find_each(client: &Client, references: &[JobRef]) -> Result<Vec<JobId>> {
    let mut ids = Vec::new();
    for reference in references {
        let id = find(client, reference).await?;
        if !ids.contains(&id) {
            ids.push(id);
        }
    }
    Ok(ids)
}

/// Parses who is to do a job, as a command's argument.
pub(crate) fn parse_target(text: &str) -> Result<JobTarget> {
    parse_target_for(text, &COMMANDS)
}

/// Parses who is to do a job. For a link to a job, the error says what to do with that.
pub(crate) fn parse_target_for(text: &str, front_end: &FrontEnd) -> Result<JobTarget> {
    text.parse().map_err(|error: Error| {
        let link = text.to_ascii_lowercase();
        match link
            .strip_prefix(SESSION_LINK)
            .and_then(|id| id.parse().ok())
        {
            Some(id) => error.hint(format!(
                "Read it with {}, or add to it with {}.",
                (front_end.job_action)("get", id),
                (front_end.job_action)("send", id)
            )),
            None => error,
        }
    })
}

/// A job that comes from the working directory.
pub(crate) fn new_job(target: JobTarget, brief: Brief) -> Result<NewJob> {
    let here = sessions::working_directory()?;

    let mut job = NewJob::new(target, brief);
    job.repository = git::repository_id(&here);
    job.origin = Some(here);
    Ok(job)
}

pub(crate) async fn take_step(
    client: &Client,
    id: JobId,
    step: JobStep,
    front_end: &FrontEnd,
) -> Result<Job> {
    match client.jobs().step(id, step, &Stderr).await {
        Err(error) if error.code == Code::OutcomeUnknown => {
            let look = (front_end.job_action)("get", id);
            Err(error.hint(format!("Before you repeat it, look at it with {look}.")))
        }
        outcome => outcome,
    }
}

pub(crate) async fn wait_for_outcome(client: &Client, id: JobId) -> Result<JobOutcome> {
    match client.jobs().wait_for_outcome(id).await {
        Err(error) if error.code == Code::TimedOut => Err(error.hint(format!(
            "Do not start it again. Wait once more with `termlink job wait {id}`."
        ))),
        outcome => outcome,
    }
}

/// The command that the reader of a job's message runs next.
pub(crate) fn answer_to(message: &Message) -> Option<String> {
    let id = JobId::of(&message.topic)?;
    if message.msg_type == approval::REQUEST {
        let request = RequestId::of(&message.metadata).ok()?;
        return Some(format!("termlink job approve {id} --request {request}"));
    }

    let command = match Step::of(&message.msg_type)? {
        Step::Brief | Step::Offer => format!("termlink job accept {id}"),
        Step::Send | Step::Respond => {
            format!("termlink job report {id} --status completed --summary \"…\"")
        }
        Step::Report if asks_a_question(message) => {
            let request = RequestId::asked_in(message)?;
            format!("termlink job respond {id} --request {request} --message \"…\"")
        }
        _ => format!("termlink job get {id}"),
    };
    Some(command)
}

pub(crate) fn asks_a_question(message: &Message) -> bool {
    let is_redacted = message.payload.0.is_none();
    !is_redacted && Report::state_in(&message.metadata, &message.text()) == Ok(State::InputRequired)
}
