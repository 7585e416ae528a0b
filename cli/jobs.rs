//! What the front ends add to the client crate's jobs: the working directory, and hints that name
//! commands.

use serde::Serialize;
use termlink_client::job::{Job, JobId, Report, State, Step};
use termlink_client::{
    Client, Code, Error, JobOutcome, JobStep, JobTarget, Message, NewJob, Result, SESSION_LINK,
    StartedJob, parse_job_id,
};

use crate::agent::sessions;
use crate::sys::git;
use crate::ui::observer::Stderr;

/// Parses a job's id, or a link to it.
pub(crate) fn parse_id(text: &str) -> Result<JobId> {
    parse_job_id(text).map_err(|error| error.hint("`termlink job list` shows the ids."))
}

/// Parses who is to do a job.
pub(crate) fn parse_target(text: &str) -> Result<JobTarget> {
    text.parse().map_err(|error: Error| {
        match text.to_ascii_lowercase().strip_prefix(SESSION_LINK) {
            Some(id) => error.hint(format!(
                "Read it with `termlink job get {id}`, or add to it with `termlink job send`."
            )),
            None => error,
        }
    })
}

/// Starts a job that comes from the working directory.
pub(crate) async fn start(client: &Client, mut job: NewJob) -> Result<Started> {
    let here = sessions::working_directory()?;
    job.repository = git::repository_id(&here);
    job.origin = Some(here);

    match client.delegate(&job, &Stderr).await {
        Ok(started) => Ok(Started::new(&job.target, started)),
        Err(error) => Err(with_step_hint(job.id, error)),
    }
}

pub(crate) async fn take_step(client: &Client, id: JobId, step: JobStep) -> Result<Job> {
    let taken = client.take_step(id, step, &Stderr).await;
    taken.map_err(|error| with_step_hint(id, error))
}

pub(crate) async fn wait_for_outcome(client: &Client, id: JobId) -> Result<JobOutcome> {
    match client.wait_for_outcome(id).await {
        Err(error) if error.code == Code::TimedOut => Err(error.hint(format!(
            "Do not start it again. Wait once more with `termlink job wait {id}`."
        ))),
        outcome => outcome,
    }
}

/// The command that the reader of a job's message runs next.
pub(crate) fn answer_to(message: &Message) -> Option<String> {
    let id = JobId::of(&message.topic)?;
    let command = match Step::of(&message.msg_type)? {
        Step::Brief | Step::Offer => format!("termlink job accept {id}"),
        Step::Send | Step::Respond => {
            format!("termlink job report {id} --status completed --summary \"…\"")
        }
        Step::Report if asks_a_question(message) => {
            format!("termlink job respond {id} --message \"…\"")
        }
        _ => format!("termlink job get {id}"),
    };
    Some(command)
}

fn asks_a_question(message: &Message) -> bool {
    let report = message.text().parse::<Report>();
    report.is_ok_and(|report| report.state() == State::InputRequired)
}

fn with_step_hint(id: JobId, error: Error) -> Error {
    if error.code != Code::OutcomeUnknown {
        return error;
    }
    error.hint(format!(
        "Before you repeat it, look at `termlink job get {id}`."
    ))
}

/// What the requester is told about a job that has started.
#[derive(Serialize)]
pub(crate) struct Started {
    pub(crate) job: Job,
    pub(crate) executor: String,
    pub(crate) task: String,
    /// How to get the result.
    pub(crate) result: String,
    /// How to send a follow-up.
    pub(crate) follow_ups: String,
}

impl Started {
    fn new(target: &JobTarget, started: StartedJob) -> Self {
        let job = started.job;
        let id = job.id;

        let executor = match target {
            JobTarget::Tag(tag) => format!("the first agent with the tag {tag} to accept"),
            JobTarget::Agent(_) => job.target.clone(),
        };
        let follow_ups = if started.start_only {
            format!("none: {} is start-only", job.target)
        } else {
            format!("`termlink job send {id} --message TEXT` goes to the same owner")
        };
        Self {
            executor,
            task: job.task.clone(),
            result: format!("`termlink job wait {id}` returns it, and it comes to your inbox"),
            follow_ups,
            job,
        }
    }
}
