//! A job as JSON and as text, with the request for approval that it may wait on.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::Identify;
use termlink_client::internal::Shown;
use termlink_client::job::Job;
use termlink_client::job::approval::Request;
use termlink_client::{Address, Approval, Client, Millis, Result};

use crate::app::render::{STRONG, escape_terminal, joined, paint, quote, time};

#[derive(Serialize, JsonSchema)]
pub(crate) struct JobView {
    #[serde(flatten)]
    pub(crate) job: Job,
    /// What the job's program asks to do, while the job waits for a person's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<ApprovalView>,
    /// The question or the request for approval that one has been shown with all of this view.
    #[serde(skip)]
    pub(crate) shown: Option<Shown>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ApprovalView {
    #[serde(flatten)]
    request: Request,
    /// Who may answer.
    approvers: Vec<Address>,
    /// When it is denied if no one has answered.
    expires: Millis,
}

impl JobView {
    pub(crate) async fn new(client: &Client, job: Job) -> Result<Self> {
        let mut view = Self {
            job,
            approval: None,
            shown: None,
        };
        let Some(message) = client.jobs().open_request(&view.job).await? else {
            return Ok(view);
        };

        view.shown = Some(Shown::whole(&message));
        if let Some(open) = Approval::asked_in(message)? {
            view.approval = Some(ApprovalView::new(client, open).await?);
        }
        Ok(view)
    }

    pub(crate) async fn all(client: &Client, jobs: Vec<Job>) -> Result<Vec<Self>> {
        let mut views = Vec::new();
        for job in jobs {
            views.push(Self::new(client, job).await?);
        }
        Ok(views)
    }

    /// The headline, and what the job waits for. The report is left out unless `with_report`.
    pub(crate) fn text(&self, with_report: bool) -> String {
        let job = &self.job;
        let mut text = headline(job);
        if let Some(approval) = &self.approval {
            return text + &approval.text(job);
        }

        if with_report && let Some(report) = &job.report {
            text += &quote(&report.to_string());
        }
        if let Some(changes) = &job.changes {
            let (id, files) = (
                job.id,
                crate::app::render::counted(changes.file_count, "file"),
            );
            text += &format!(
                "\nchanged: {files}; see `termlink job diff {id}`, and take them with `termlink job fetch {id}`"
            );
        }
        if !job.usage.is_unknown() {
            text += &format!("\nused: {}", job.usage);
        }
        if let Some(since) = job.away_since {
            text += &format!("\nIts owner has been offline since {}.", time(since));
        }
        if let Some(until) = job.paused_until {
            text += &format!("\nIt waits at a usage limit until {}.", time(until));
        }
        if job.state.is_active() && !job.waits_for.is_empty() {
            text += &format!("\nIt starts after: {}", joined(&job.waits_for));
        }
        if let Some(request) = job.request {
            let id = job.id;
            text +=
                &format!("\nanswer: termlink job respond {id} --request {request} --message \"…\"");
        }
        text
    }
}

impl ApprovalView {
    async fn new(client: &Client, open: Approval) -> Result<Self> {
        let mut approvers = Vec::new();
        for fingerprint in open.message.mentions() {
            approvers.push(client.call(Identify { fingerprint }).await?.address);
        }
        Ok(Self {
            expires: open.expires(),
            request: open.request,
            approvers,
        })
    }

    fn text(&self, job: &Job) -> String {
        let Request {
            id,
            title,
            details,
            options,
            ..
        } = &self.request;
        let options = options.iter().map(|it| format!("{} ({})", it.id, it.name));
        format!(
            "\nIt waits until {} for {} to approve:{}\noptions: {}\n\
             answer: termlink job approve {} --request {id}, or termlink job deny {} --request {id}",
            time(self.expires),
            joined(&self.approvers),
            quote(&format!("{title}\n\n{details}")),
            escape_terminal(&joined(options)),
            job.id,
            job.id
        )
    }
}

pub(crate) fn headline(job: &Job) -> String {
    let who = match &job.owner {
        Some(owner) => format!("owner: {owner}"),
        None => format!("for: {}", job.target),
    };
    format!("job {} is {} ({who})", job.id, paint(STRONG, job.state))
}
