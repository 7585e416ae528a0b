//! A job as JSON and as text, with the request for approval that it may wait on.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::Identify;
use termlink_client::job::approval::Request;
use termlink_client::job::{Job, State};
use termlink_client::{Address, Client, Millis, Result};

use super::render::{STRONG, escape_terminal, joined, paint, quote, time};

#[derive(Serialize, JsonSchema)]
pub(crate) struct JobView {
    #[serde(flatten)]
    pub(crate) job: Job,
    /// What the job's program asks to do, while the job waits for a person's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<ApprovalView>,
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
        let Some(open) = client.approval(&job).await? else {
            return Ok(Self {
                job,
                approval: None,
            });
        };

        let mut approvers = Vec::new();
        for fingerprint in open.message.mentions() {
            approvers.push(client.call(Identify { fingerprint }).await?.address);
        }
        let approval = Some(ApprovalView {
            expires: open.message.ts.saturating_add(open.request.timeout),
            request: open.request,
            approvers,
        });
        Ok(Self { job, approval })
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
        if job.state == State::InputRequired {
            text += &format!("\nanswer: termlink job respond {} --message \"…\"", job.id);
        }
        text
    }
}

impl ApprovalView {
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
