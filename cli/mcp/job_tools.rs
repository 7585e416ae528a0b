//! The tools for both sides of a job.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::StepJob;
use termlink_client::job::{Brief, Job, Report, Status, Step};
use termlink_client::{Client, Code, Draft, JobTerms, Result};

use super::call::{Done, done, parsed, waiting};
use super::page::{MESSAGES, Page};
use crate::attachments::Attach;
use crate::jobs;
use crate::ui::input;

/// Of a report in a result; the whole of it is among the job's turns.
const SHOWN_CHARS: usize = 4000;

/// Delegate work to an agent. It shares none of your context, so the brief must stand alone.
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
    force: Option<bool>,
    allow_offline: Option<bool>,
}

impl JobStart {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        input::legible(self.task.clone().into_bytes())?;
        let [context, constraints, success] =
            [self.context, self.constraints, self.success].map(Option::unwrap_or_default);
        let mut terms = JobTerms::default();
        terms.waive = StepJob {
            force: self.force.unwrap_or(false),
            allow_offline: self.allow_offline.unwrap_or(false),
        };
        let request = jobs::Request {
            target: self.target.parse()?,
            brief: Brief {
                task: self.task,
                context,
                constraints,
                success,
            },
            thread: parsed(self.thread)?,
            cwd: self.cwd.as_deref().filter(|dir| *dir != ""),
            attach: Attach {
                files: self.attach.unwrap_or_default(),
            },
            terms,
        };
        done(&request.start(client).await?, Vec::new())
    }
}

/// Follow a job: list, get its turns, wait up to 45 s for a question or an end, respond to a question, send a follow-up, or cancel. Or accept or reject one that is offered to you.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct JobAction {
    action: Action,
    id: Option<String>,
    message: Option<String>,
    attach: Option<Vec<PathBuf>>,
    /// For get: the offset of the first turn.
    cursor: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Get,
    Wait,
    Respond,
    Send,
    Cancel,
    Accept,
    Reject,
}

#[derive(Serialize)]
struct Shown {
    job: Job,
    #[serde(flatten)]
    turns: Option<Page>,
}

impl JobAction {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        #[derive(Serialize)]
        struct Listing {
            jobs: Vec<Job>,
            more: bool,
        }
        let id = || jobs::id(self.id.as_deref().unwrap_or_default());
        let (step, usual) = match self.action {
            Action::List => {
                let all = client.jobs().await?;
                let shown = all.iter().take(MESSAGES as usize).map(|job| Job {
                    report: None,
                    ..job.clone()
                });
                return done(
                    &Listing {
                        jobs: shown.collect(),
                        more: all.len() > MESSAGES as usize,
                    },
                    Vec::new(),
                );
            }
            Action::Get => {
                return with_turns(client, client.job(id()?).await?, |_| {
                    self.cursor.unwrap_or(0)
                })
                .await;
            }
            Action::Wait => {
                return match waiting(client)
                    .wait_for_job(id()?, |job| job.state.is_stop_point())
                    .await
                {
                    Err(error) if error.code == Code::TimedOut => {
                        show(client.job(id()?).await?, None)
                    }
                    stopped => with_turns(client, stopped?, |count| count.saturating_sub(1)).await,
                };
            }
            Action::Respond => (Step::Respond, ""),
            Action::Send => (Step::Send, ""),
            Action::Cancel => (Step::Cancel, jobs::CANCELED),
            Action::Accept => (Step::Accept, jobs::ACCEPTED),
            Action::Reject => (Step::Reject, jobs::NO_REASON),
        };
        let text = self
            .message
            .clone()
            .filter(|text| !text.is_empty())
            .unwrap_or_else(|| usual.to_owned());
        let draft = Attach {
            files: self.attach.clone().unwrap_or_default(),
        }
        .onto(client, Draft::note(text))
        .await?;
        show(client.step_job(id()?, step, draft).await?, None)
    }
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
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let (id, status) = (jobs::id(&self.id)?, self.status.parse::<Status>()?);
        let report = Report::new(status, &self.summary, self.blockers.unwrap_or_default(), "")?;
        let draft = Attach {
            files: self.attach.unwrap_or_default(),
        }
        .onto(client, jobs::report(id, &report))
        .await?;
        show(client.step_job(id, Step::Report, draft).await?, None)
    }
}

/// A job with a page of its turns, from the one that `first` picks given their number.
async fn with_turns(client: &Client, job: Job, first: impl FnOnce(usize) -> usize) -> Result<Done> {
    let turns = client.turns(job.id).await?;
    let skipped = first(turns.len());
    let page = Page::new(
        turns
            .into_iter()
            .skip(skipped)
            .map(|turn| turn.message)
            .collect(),
        false,
    );
    show(job, Some(page.with_files(client).await?))
}

fn show(mut job: Job, turns: Option<Page>) -> Result<Done> {
    if let Some(report) = job
        .report
        .as_mut()
        .filter(|report| report.to_string().len() > SHOWN_CHARS)
    {
        let start = |text: &str| text.chars().take(SHOWN_CHARS / 4).chain(['…']).collect();
        *report = Report {
            summary: start(&report.summary),
            blockers: report
                .blockers
                .iter()
                .take(3)
                .map(|text| start(text))
                .collect(),
            details: String::new(),
            ..*report
        };
    }
    let read = turns.as_ref().map(Page::whole).unwrap_or_default();
    done(&Shown { job, turns }, read)
}
