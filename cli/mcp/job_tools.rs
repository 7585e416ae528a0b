//! The tools for both sides of a job.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use termlink_client::job::{Brief, Job, JobId, Report};
use termlink_client::{Client, Code, JobFilter, JobStep, Message, Result};
use termlink_host::agent::sessions;
use termlink_host::code::fetch_job;
use termlink_host::report;

use super::call::{Done, done, failed, partly_done, waiting};
use super::hints::TOOLS;
use super::page::{MESSAGES, Page};
use super::spec::{Effect, Needs, Spec};
use crate::app::input::{self, parsed};
use crate::app::jobs;
use crate::app::jobs::answering::{self, Open};
use crate::app::jobs::code::{CodeOrder, CodeSource};
use crate::app::jobs::results;
use crate::app::jobs::starting::JobOrder;
use crate::app::jobs::view::JobView;
use crate::app::observer::Stderr;
use crate::app::render::FROM_PEERS;
use crate::app::scope::Permission;

/// Delegate work to an agent. It gets your code as it is now, but none of your context.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JobStart {
    /// An agent, or tag:T.
    target: String,
    task: String,
    context: Option<String>,
    constraints: Option<String>,
    success: Option<String>,
    thread: Option<String>,
    /// Paths of files or images.
    attach: Option<Vec<PathBuf>>,
    /// On the worker's host.
    cwd: Option<PathBuf>,
    /// Send only this git ref.
    from: Option<String>,
    no_code: Option<bool>,
    with_changes: Option<bool>,
    /// Ids of jobs to build on.
    after: Option<Vec<String>>,
    max_cost: Option<f64>,
    /// A job for each agent with the tag.
    all: Option<bool>,
    everyone: Option<bool>,
    force: Option<bool>,
    allow_offline: Option<bool>,
    client_msg_id: Option<String>,
}

impl JobStart {
    pub(super) const SPEC: Spec = Spec::new(
        "job_start",
        Effect::Sends,
        Needs::AnyOf(&[Permission::Jobs]),
    );

    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        input::legible(self.task.clone().into_bytes())?;
        let brief = Brief {
            task: self.task,
            context: self.context.unwrap_or_default(),
            constraints: self.constraints.unwrap_or_default(),
            success: self.success.unwrap_or_default(),
        };

        let mut job = jobs::new_job(jobs::parse_target_for(&self.target, &TOOLS)?, brief)?;
        job.thread = parsed(self.thread)?;
        job.cwd = self.cwd.filter(|dir| !dir.as_os_str().is_empty());
        job.files = self.attach.unwrap_or_default();
        job.terms.everyone = self.everyone.unwrap_or(false);
        job.terms.max_cost = parsed(self.max_cost.map(|dollars| dollars.to_string()))?;
        job.terms.waive.force = self.force.unwrap_or(false);
        job.terms.waive.allow_offline = self.allow_offline.unwrap_or(false);

        let after: Result<Vec<_>> = self
            .after
            .iter()
            .flatten()
            .map(|id| jobs::parse_id(id))
            .collect();
        job.after = jobs::find_each(client, &after?).await?;

        let source = match self.no_code {
            Some(true) => CodeSource::Nothing,
            _ => CodeSource::Checkout {
                dir: job.origin.clone().unwrap_or_default(),
                only: self.from.filter(|name| !name.is_empty()),
            },
        };
        let order = JobOrder {
            job,
            for_all: self.all.unwrap_or(false),
            code: CodeOrder {
                source,
                with_changes: self.with_changes.unwrap_or(false),
            },
            id: input::given_id(self.client_msg_id),
        };
        start(client, order).await
    }
}

/// Follow a job: list, get, logs, wait (45 s), respond to a question, send a follow-up, cancel, retry, diff, or fetch its code as a branch. Or accept or reject an offer; accept and checkout give the path to work in.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JobAction {
    action: Action,
    /// For wait: or several, with commas.
    id: Option<String>,
    message: Option<String>,
    attach: Option<Vec<PathBuf>>,
    /// For respond: the job's `request`.
    request: Option<String>,
    /// For get or diff: where to go on.
    cursor: Option<usize>,
    /// For retry.
    client_msg_id: Option<String>,
}

impl JobAction {
    pub(super) const SPEC: Spec = Spec::new(
        "job",
        Effect::SendsUnless(&["list", "get", "logs", "wait", "diff"]),
        Needs::AnyOf(&[Permission::Jobs]),
    );

    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let mut step = match self.action {
            Action::List => return list(client).await,
            Action::Get => {
                return get(client, self.id(client).await?, self.cursor.unwrap_or(0)).await;
            }
            Action::Wait => return wait(client, &self.ids(client).await?).await,
            Action::Logs => return logs(client, self.id(client).await?).await,
            Action::Diff => {
                return diff(client, self.id(client).await?, self.cursor.unwrap_or(0)).await;
            }
            Action::Fetch => return fetch(client, &self.ids(client).await?).await,
            Action::Checkout => {
                let path = results::check_out(client, self.id(client).await?)
                    .await?
                    .path;
                return done(&json!({ "path": path }), Vec::new());
            }
            Action::Retry => {
                let order = JobOrder {
                    job: client.jobs().again(self.id(client).await?, &Stderr).await?,
                    code: CodeOrder::as_before(),
                    for_all: false,
                    id: input::given_id(self.client_msg_id),
                };
                return start(client, order).await;
            }
            // These two have no usual text, so without a message they are refused as empty.
            Action::Respond => {
                let named = parsed(self.request.clone())?;
                match answering::question(client, self.id(client).await?, named).await? {
                    Open::Known(question) => JobStep::respond(&question, ""),
                    Open::Unseen(_, unseen) => return refuse_answer(*unseen),
                }
            }
            Action::Send => JobStep::send(""),
            Action::Cancel => JobStep::cancel(),
            Action::Accept => JobStep::accept(),
            Action::Reject => JobStep::reject(),
        };
        let id = self.id(client).await?;

        if let Some(text) = self.message
            && !text.is_empty()
        {
            step = step.with_text(text);
        }
        let step = step.with_files(self.attach.unwrap_or_default());
        if matches!(self.action, Action::Accept) {
            let (job, path) = results::accept(client, id, step, &TOOLS).await?;
            let note = path
                .is_some()
                .then_some("Do the job in `path`, which has its code.");
            return done(
                &json!({ "job": job, "path": path, "note": note }),
                Vec::new(),
            );
        }
        show(
            client,
            jobs::take_step(client, id, step, &TOOLS).await?,
            None,
        )
        .await
    }

    async fn id(&self, client: &Client) -> Result<JobId> {
        find(client, self.id.as_deref().unwrap_or_default()).await
    }

    async fn ids(&self, client: &Client) -> Result<Vec<JobId>> {
        let mut ids = Vec::new();
        for text in self.id.as_deref().unwrap_or_default().split(',') {
            ids.push(find(client, text.trim()).await?);
        }
        Ok(ids)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Get,
    Logs,
    Wait,
    Respond,
    Send,
    Cancel,
    Retry,
    Diff,
    Fetch,
    Accept,
    Checkout,
    Reject,
}

/// End your turn on a job that you own. To ask, give a blocker that starts with CLARIFICATION_NEEDED:
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JobReport {
    id: String,
    /// completed or blocked.
    status: String,
    summary: String,
    blockers: Option<Vec<String>>,
    attach: Option<Vec<PathBuf>>,
}

impl JobReport {
    pub(super) const SPEC: Spec = Spec::new(
        "job_report",
        Effect::Sends,
        Needs::AnyOf(&[Permission::Jobs]),
    )
    .approved_for_reading();

    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let id = find(client, &self.id).await?;
        let status = report::status(&self.status)?;
        let blockers = self.blockers.unwrap_or_default();
        let report = report::from_fields(status, &self.summary, blockers, "")?;

        let files = self.attach.unwrap_or_default();
        show(
            client,
            results::report(client, id, report, files, &TOOLS).await?,
            None,
        )
        .await
    }
}

async fn find(client: &Client, text: &str) -> Result<JobId> {
    jobs::find(client, &jobs::parse_id(text)?).await
}

fn refuse_answer(mut unseen: answering::Unseen) -> Result<Done> {
    if let Some(report) = &mut unseen.job.job.report {
        shorten(report);
    }
    let error = unseen.error(&format!(
        "respond again with `request` set to {}",
        unseen.request
    ));
    partly_done(&unseen, Some(error))
}

async fn list(client: &Client) -> Result<Done> {
    // One more than is shown tells whether the list goes on.
    let shown = MESSAGES as usize;
    let mut jobs = client.jobs().list(JobFilter::Active, shown + 1).await?;
    let latest = client.jobs().list(JobFilter::All, shown + 1).await?;
    jobs.extend(latest.into_iter().filter(|job| !job.state.is_active()));
    let more = jobs.len() > shown;

    jobs.truncate(shown);
    for job in &mut jobs {
        job.report = None;
        job.changes = None;
    }
    done(&Listing { jobs, more }, Vec::new())
}

async fn get(client: &Client, id: JobId, cursor: usize) -> Result<Done> {
    let history = client.jobs().history(id).await?;
    let turns = history.turns.into_iter().skip(cursor);
    let page = page_of(client, turns.map(|turn| turn.message).collect()).await?;
    show(client, history.job, Some(page)).await
}

async fn logs(client: &Client, id: JobId) -> Result<Done> {
    let chunk = client.jobs().output(id).next().await?.unwrap_or_default();
    let start = chunk.text.len().saturating_sub(LOG_BYTES);
    let result = LogsResult {
        note: FROM_PEERS,
        text: &chunk.text[chunk.text.ceil_char_boundary(start)..],
    };
    done(&result, Vec::new())
}

async fn diff(client: &Client, id: JobId, cursor: usize) -> Result<Done> {
    let (result, patch) = results::diff(client, id).await?;
    let patch = String::from_utf8_lossy(&patch);
    let start = patch.floor_char_boundary(cursor);
    let end = patch.floor_char_boundary(start.saturating_add(PATCH_BYTES));
    let page = DiffResult {
        note: FROM_PEERS,
        omitted: &result.changes.omitted,
        patch: &patch[start..end],
        cursor: (end < patch.len()).then_some(end),
    };
    done(&page, Vec::new())
}

async fn fetch(client: &Client, ids: &[JobId]) -> Result<Done> {
    let here = sessions::working_directory()?;
    let mut branches = Vec::new();
    for &id in ids {
        branches.push(fetch_job(client, &here, id).await?);
    }
    done(&json!({ "branches": branches }), Vec::new())
}

async fn start(client: &Client, order: JobOrder) -> Result<Done> {
    match order.start(client, &TOOLS).await {
        Ok(launched) => partly_done(&launched, launched.failure()),
        Err(failure) => failed(&failure),
    }
}

/// Of several jobs, it waits for all, and leaves their reports' messages unread.
async fn wait(client: &Client, ids: &[JobId]) -> Result<Done> {
    if let [id] = ids {
        return wait_for_one(client, *id).await;
    }

    let waiting = waiting(client);
    let mut jobs = Vec::new();
    for &id in ids.iter().take(MESSAGES as usize) {
        let mut job = match waiting
            .jobs()
            .wait_until(id, |job| job.state.is_stop_point())
            .await
        {
            Err(error) if error.code == Code::TimedOut => client.jobs().get(id).await?,
            outcome => outcome?,
        };
        job = shortened_view(client, job).await?.job;
        jobs.push(job);
    }

    let more = jobs.len() < ids.len();
    done(&Listing { jobs, more }, Vec::new())
}

async fn wait_for_one(client: &Client, id: JobId) -> Result<Done> {
    let outcome = match waiting(client).jobs().wait_for_outcome(id).await {
        Ok(outcome) => outcome,
        // A tool call must end in time, so the model sees the job's state and can wait again.
        Err(error) if error.code == Code::TimedOut => {
            let job = shortened_view(client, client.jobs().get(id).await?).await?;
            return done(&json!({ "job": job, "note": WAIT_RAN_OUT }), Vec::new());
        }
        Err(error) => return Err(error),
    };

    let page = page_of(client, outcome.message.into_iter().collect()).await?;
    let mut done = show(client, outcome.job, Some(page)).await?;
    done.read
        .extend(outcome.acceptances.iter().map(|message| message.id));
    Ok(done)
}

async fn page_of(client: &Client, messages: Vec<Message>) -> Result<Page> {
    Page::new(messages, false).with_files(client).await
}

async fn show(client: &Client, job: Job, turns: Option<Page>) -> Result<Done> {
    let job = shortened_view(client, job).await?;
    let mut read = Vec::new();
    if let Some(page) = &turns {
        page.note_shown(client).await;
        read = page.whole();
    }
    done(&JobResult { job, turns }, read)
}

/// The job for a result. Its question counts as shown unless that had to be cut.
async fn shortened_view(client: &Client, job: Job) -> Result<JobView> {
    let mut view = JobView::new(client, job).await?;
    let whole_report = view.job.report.clone();
    if let Some(report) = &mut view.job.report {
        shorten(report);
    }

    if view.approval.is_none() && view.job.report == whole_report {
        client.shown().note(view.shown).await;
    }
    Ok(view)
}

/// Cuts a long report to what a model's context can take. The job's turns hold all of it.
fn shorten(report: &mut Report) {
    if report.to_string().len() <= REPORT_BYTES {
        return;
    }

    let start_of = |text: &str| text.chars().take(PART_CHARS).chain(['…']).collect();
    report.summary = start_of(&report.summary);
    report.blockers.truncate(SHOWN_BLOCKERS);
    for blocker in &mut report.blockers {
        *blocker = start_of(blocker);
    }
    report.details.clear();
}

#[derive(Serialize)]
struct Listing {
    jobs: Vec<Job>,
    more: bool,
}

#[derive(Serialize)]
struct LogsResult<'a> {
    note: &'static str,
    text: &'a str,
}

#[derive(Serialize)]
struct DiffResult<'a> {
    note: &'static str,
    omitted: &'a [String],
    patch: &'a str,
    /// Where the rest starts, if there is more.
    cursor: Option<usize>,
}

#[derive(Serialize)]
struct JobResult {
    job: JobView,
    #[serde(flatten)]
    turns: Option<Page>,
}

const WAIT_RAN_OUT: &str = "The wait ran out, and the job goes on. Do not start it again; wait once more, or its report comes as mail.";
/// How much of a patch one result holds.
const PATCH_BYTES: usize = 16 << 10;
/// How much of the end of a job's output a result shows.
const LOG_BYTES: usize = 4000;
/// The longest report that a result shows whole.
const REPORT_BYTES: usize = 4000;
/// How much of its summary and of each blocker a longer report keeps.
const PART_CHARS: usize = 1000;
/// How many of its blockers a longer report keeps.
const SHOWN_BLOCKERS: usize = 3;
