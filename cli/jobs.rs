//! What the front ends add to the client crate's jobs: the working directory, and hints that name
//! commands.

pub(crate) mod answering;

use serde::Serialize;
use termlink_client::job::approval::{self, RequestId};
use termlink_client::job::{Brief, Job, JobId, Report, State, Step, capability};
use termlink_client::{
    Address, Client, Code, Error, Group, JobOutcome, JobRef, JobStep, JobTarget, Message, NewJob,
    Recipient, Result, SESSION_LINK, StartedJob,
};

use crate::agent::sessions;
use crate::groups;
use crate::sys::git;
use crate::sys::git::worktree::JobWorktree;
use crate::ui::observer::Stderr;

/// Parses a job's id, the start of one, or a link to it.
pub(crate) fn parse_id(text: &str) -> Result<JobRef> {
    text.parse().map_err(|error: Error| error.hint(LIST_HINT))
}

pub(crate) async fn find(client: &Client, job: &JobRef) -> Result<JobId> {
    match client.find_job(job).await {
        Err(error) if error.code == Code::NotFound => Err(error.hint(LIST_HINT)),
        found => found,
    }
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

/// A job that comes from the working directory.
pub(crate) fn new_job(target: JobTarget, brief: Brief) -> Result<NewJob> {
    let here = sessions::working_directory()?;

    let mut job = NewJob::new(target, brief);
    job.repository = git::repository_id(&here);
    job.origin = Some(here);
    Ok(job)
}

/// The group in which each agent gets a job of its own, if `target` means one.
pub(crate) async fn group_for(
    client: &Client,
    target: &JobTarget,
    all: bool,
) -> Result<Option<Group>> {
    let recipient = match target {
        JobTarget::Tag(tag) => return Ok(all.then(|| Group::Tag(tag.clone()))),
        JobTarget::Agent(target) => target.to_string().parse()?,
    };

    match groups::settle(client, recipient).await? {
        Recipient::Group(group) => Ok(Some(group)),
        Recipient::One(agent) if all => Err(Code::Invalid
            .error(format!("`--all` needs a tag, and {agent} is one agent"))
            .hint("Write tag:T, or leave out `--all`.")),
        Recipient::One(_) => Ok(None),
    }
}

/// Starts a copy of `job` for each agent of `group` that takes jobs.
pub(crate) async fn start_for_each(
    client: &Client,
    group: &Group,
    job: &NewJob,
) -> Result<FannedOut> {
    let allow_offline = job.terms.waive.allow_offline;
    let audience = client
        .audience(group, capability::JOB, allow_offline)
        .await?;

    let mut fanned = FannedOut {
        jobs: Vec::new(),
        failed: Vec::new(),
        offline: audience.offline,
    };
    for agent in audience.members {
        match start(client, job.copy_for(&agent)).await {
            Ok(started) => fanned.jobs.push(started.job),
            Err(error) => fanned.failed.push(NotStarted {
                target: agent.address,
                error,
            }),
        }
    }
    Ok(fanned)
}

pub(crate) async fn start(client: &Client, job: NewJob) -> Result<Started> {
    match client.delegate(&job, &Stderr).await {
        Ok(started) => Ok(Started::new(&job.target, started)),
        Err(error) => Err(with_step_hint(job.id, error)),
    }
}

pub(crate) async fn take_step(client: &Client, id: JobId, step: JobStep) -> Result<Job> {
    let taken = client.take_step(id, step, &Stderr).await;
    taken.map_err(|error| with_step_hint(id, error))
}

/// The step for a report, which names the branch and the commit if it comes from the job's worktree.
pub(crate) fn report_step(id: JobId, report: Report) -> JobStep {
    let here = sessions::working_directory().ok();
    match here.and_then(|dir| JobWorktree::around(&dir, id)) {
        Some(worktree) => JobStep::report(&worktree.name_in(report)),
        None => JobStep::report(&report),
    }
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

/// The jobs that were started for a group.
#[derive(Serialize)]
pub(crate) struct FannedOut {
    pub(crate) jobs: Vec<Job>,
    pub(crate) failed: Vec<NotStarted>,
    /// How many of the group got no job because they are offline.
    pub(crate) offline: usize,
}

impl FannedOut {
    /// The error for the first agent that got no job.
    pub(crate) fn failure(&self) -> Option<Error> {
        let first = self.failed.first()?;
        let all = self.jobs.len() + self.failed.len();
        let place = format!(
            "{} of {all} jobs did not start; {}",
            self.failed.len(),
            first.target
        );
        Some(first.error.clone().context(place))
    }
}

#[derive(Serialize)]
pub(crate) struct NotStarted {
    pub(crate) target: Address,
    pub(crate) error: Error,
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

const LIST_HINT: &str = "`termlink job list` shows the ids.";
