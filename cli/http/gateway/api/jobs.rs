//! Jobs, from the requester's side.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::job::code::{Base, Changes, JobCode};
use termlink_client::job::{Brief, Job, JobId};
use termlink_client::{Client, Code, JobStep, NewJob, Result, Timeout};

use super::views::MessageView;
use crate::app::input::parsed;
use crate::app::jobs::answering::{self, Open};
use crate::app::jobs::code::CodeOrder;
use crate::app::jobs::starting::{JobOrder, Launched};
use crate::app::jobs::view::JobView;
use crate::app::scope::Permission;
use crate::http::gateway::failure::{Failure, HTTP};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::{Reply, ShownMail};

/// List all active jobs, and then the latest that have ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListJobs {}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobList {
    jobs: Vec<JobView>,
}

impl Operation for ListJobs {
    const ROUTE: Route = Route::GET.at("/v1/jobs").needs(JOBS);
    type Output = JobList;

    async fn run(self, call: Call) -> Outcome<JobList> {
        let client = call.client().await?;
        let jobs = JobView::all(&client, client.jobs().overview().await?).await?;
        Ok(Reply::Fields(JobList { jobs }))
    }
}

/// Delegate work to an agent.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartJob {
    /// An agent, or `tag:T` for the first with that tag to accept.
    target: String,
    /// The task's thread.
    thread: Option<String>,
    /// Where a worker is to run it, on the worker's host.
    cwd: Option<String>,
    /// Run it in a worktree of this project: a name or an id from the agent's `projects`.
    project: Option<String>,
    /// The branch, tag or commit of that project. The default is the remote's main branch.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// The id of a job that must complete first, and whose report and code this one gets.
    #[serde(default)]
    after: Vec<String>,
    /// End the job once it has cost this many US dollars.
    max_cost: Option<String>,
    /// What it does at a usage limit: `wait`, which is the default, `pass` or `fail`.
    on_limit: Option<String>,
    /// Start a job for every agent that has the tag.
    #[serde(default)]
    all: bool,
    /// For a group: include other people's agents.
    #[serde(default)]
    everyone: bool,
    /// Start it even if the agent is offline.
    #[serde(default)]
    allow_offline: bool,
    /// Start it even if the agent is already working on the same brief.
    #[serde(default)]
    force: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct OneJob {
    job: Job,
}

impl Operation for StartJob {
    const ROUTE: Route = Route::POST
        .at("/v1/jobs")
        .needs(JOBS)
        .body(
            "The task, as text. It may be Markdown with the sections Task, Context, Constraints \
             and Success criteria.",
        )
        .repeatable();
    type Output = Launched;

    async fn run(self, call: Call) -> Outcome<Launched> {
        self.start(call, Vec::new()).await
    }
}

impl StartJob {
    pub(crate) async fn start(self, call: Call, files: Vec<PathBuf>) -> Outcome<Launched> {
        let mut new = NewJob::new(self.target.parse()?, call.text()?.parse()?);
        new.thread = parsed(self.thread)?;
        new.cwd = self.cwd.map(Into::into);
        new.terms.waive.allow_offline = self.allow_offline;
        new.terms.everyone = self.everyone;
        new.terms.max_cost = parsed(self.max_cost)?;
        new.terms.on_limit = parsed(self.on_limit)?.unwrap_or_default();
        new.terms.waive.force = self.force;

        new.files = files;
        new.code = code_in(self.project, self.reference)?;

        let client = call.client().await?;
        for id in &self.after {
            new.after.push(find(&client, id).await?);
        }
        let order = JobOrder {
            job: new,
            code: CodeOrder::default(),
            for_all: self.all,
            id: call.idempotency_key()?,
        };
        let launched = order.start(&client, &HTTP).await?;
        match launched.failure() {
            Some(error) => Err(Failure::with_fields(error, &launched)),
            None => Ok(Reply::Fields(launched)),
        }
    }
}

/// The code of a job that runs in one of its owner's projects.
pub(crate) fn code_in(
    project: Option<String>,
    reference: Option<String>,
) -> Result<Option<JobCode>> {
    if reference.is_some() && project.is_none() {
        return Err(Code::Invalid.error("`ref` needs a `project`"));
    }
    Ok(project.map(|project| JobCode {
        project,
        snapshot: None,
        reference: Some(reference.unwrap_or("HEAD".to_owned())),
    }))
}

/// Get what a job has changed, as a patch.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetDiff {
    /// The job's id, or the start of it.
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Diff {
    base: Base,
    changes: Option<Changes>,
    /// Bytes that are not UTF-8 are replaced.
    patch: String,
}

impl Operation for GetDiff {
    const ROUTE: Route = Route::GET.at("/v1/jobs/{id}/diff").needs(JOBS);
    type Output = Diff;

    async fn run(self, call: Call) -> Outcome<Diff> {
        let client = call.client().await?;
        let (result, patch) =
            crate::app::jobs::results::diff(&client, find(&client, &self.id).await?).await?;
        Ok(Reply::Fields(Diff {
            changes: result.has_changes().then_some(result.changes),
            base: result.base,
            patch: String::from_utf8_lossy(&patch).into_owned(),
        }))
    }
}

/// Get a job with all its turns.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetJob {
    /// The job's id, or the start of it.
    id: String,
    /// Leave its messages unread.
    #[serde(default)]
    peek: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobWithTurns {
    job: JobView,
    brief: Option<Brief>,
    turns: Vec<MessageView>,
}

impl Operation for GetJob {
    const ROUTE: Route = Route::GET.at("/v1/jobs/{id}").needs(JOBS);
    type Output = JobWithTurns;

    async fn run(self, call: Call) -> Outcome<JobWithTurns> {
        let client = call.client().await?;
        let history = client
            .jobs()
            .history(find(&client, &self.id).await?)
            .await?;

        let brief = history.brief();
        let read = history.turns.iter().filter(|_| !self.peek);
        let ids = read.map(|turn| turn.message.id).collect();
        let turns = history.turns.into_iter();
        let result = JobWithTurns {
            job: JobView::new(&client, history.job).await?,
            brief,
            turns: turns.map(|turn| MessageView::whole(turn.message)).collect(),
        };

        let shown = result.turns.iter().map(MessageView::shown);
        let shown = shown.chain(result.job.shown).collect();
        call.caller.note_shown(&client, shown).await;
        Ok(Reply::WithMail(result, ShownMail { client, ids }))
    }
}

/// Wait until a job asks a question or ends. A timeout (408) ends only the wait.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WaitForJob {
    /// The job's id, or the start of it.
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct StoppedJob {
    job: JobView,
    /// The message that stopped the job, such as its report, with any files.
    message: Option<MessageView>,
}

impl Operation for WaitForJob {
    const ROUTE: Route = Route::GET.at("/v1/jobs/{id}/wait").needs(JOBS);
    type Output = StoppedJob;

    async fn run(self, call: Call) -> Outcome<StoppedJob> {
        let client = call.client().await?;
        let id = find(&client, &self.id).await?;
        let outcome = call.waiting(&client).jobs().wait_for_outcome(id).await?;

        let shown = outcome.acceptances.iter().chain(&outcome.message);
        let ids = shown.map(|message| message.id).collect();
        let result = StoppedJob {
            job: JobView::new(&client, outcome.job).await?,
            message: outcome.message.map(MessageView::whole),
        };

        let shown = Vec::from_iter(result.job.shown);
        call.caller.note_shown(&client, shown).await;
        Ok(Reply::WithMail(result, ShownMail { client, ids }))
    }
}

/// Answer a job's question. Any but the one that you name, or were shown, is refused (409).
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Respond {
    /// The job's id, or the start of it.
    id: String,
    /// The job's `request`, as it was when you read the question.
    request: Option<String>,
}

impl Operation for Respond {
    const ROUTE: Route = Route::POST
        .at("/v1/jobs/{id}/respond")
        .needs(JOBS)
        .body("The answer, as text.");
    type Output = OneJob;

    async fn run(self, call: Call) -> Outcome<OneJob> {
        let answer = call.text()?;
        let client = call.client().await?;
        let id = find(&client, &self.id).await?;

        match answering::question(&client, id, parsed(self.request)?).await? {
            Open::Known(question) => {
                take_step(client, id, JobStep::respond(&question, answer)).await
            }
            Open::Unseen(_, unseen) => {
                let error =
                    unseen.error(&format!("send it again with `request={}`", unseen.request));
                Err(Failure::with_fields(error, &unseen))
            }
        }
    }
}

/// Add to a job, or ask for rework. This also reopens a job that has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowUp {
    /// The job's id, or the start of it.
    id: String,
}

impl Operation for FollowUp {
    const ROUTE: Route = Route::POST
        .at("/v1/jobs/{id}/send")
        .needs(JOBS)
        .body("The follow-up, as text.")
        .repeatable();
    type Output = OneJob;

    async fn run(self, call: Call) -> Outcome<OneJob> {
        let mut step = JobStep::send(call.text()?);
        if let Some(key) = call.idempotency_key()? {
            step = step.with_id(key);
        }
        let client = call.client().await?;
        let id = find(&client, &self.id).await?;
        take_step(client, id, step).await
    }
}

async fn take_step(client: Client, id: JobId, step: JobStep) -> Outcome<OneJob> {
    let requester = as_requester(client, id).await?;
    let job = crate::app::jobs::take_step(&requester, id, step, &HTTP).await?;
    Ok(Reply::Fields(OneJob { job }))
}

/// The person at the console acts in their own agent's job in that agent's name. A token is never
/// a person's.
pub(crate) async fn as_requester(client: Client, id: JobId) -> Result<Client> {
    let me = &client.identity().address;
    if me.agent.is_some() {
        return Ok(client);
    }

    let requester = client.jobs().get(id).await?.requester;
    match requester.agent {
        Some(agent) if requester.host == me.host => {
            let hub = client.membership().clone();
            let hub = hub.with_timeout(Timeout::default());
            hub.connect_as(agent).await
        }
        _ => Ok(client),
    }
}

/// Cancel a job. This is safe to repeat.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CancelJob {
    /// The job's id, or the start of it.
    id: String,
}

impl Operation for CancelJob {
    const ROUTE: Route = Route::POST.at("/v1/jobs/{id}/cancel").needs(JOBS);
    type Output = OneJob;

    async fn run(self, call: Call) -> Outcome<OneJob> {
        let client = call.client().await?;
        let id = find(&client, &self.id).await?;
        take_step(client, id, JobStep::cancel()).await
    }
}

async fn find(client: &Client, id: &str) -> Result<JobId> {
    crate::app::jobs::find(client, &crate::app::jobs::parse_id(id)?).await
}

const JOBS: &[Permission] = &[Permission::Jobs];
