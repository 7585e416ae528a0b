//! What the console shows of jobs besides the gateway's routes, and what only a person does in one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::JobFilter;
use termlink_client::api::PageJobs;
use termlink_client::job::Job;
use termlink_client::job::approval::RequestId;

use crate::app::jobs::answering::{self, Open};
use crate::app::jobs::code::CodeOrder;
use crate::app::jobs::starting::{JobOrder, Launched};
use crate::app::jobs::view::JobView;
use crate::app::observer::Stderr;
use crate::http::gateway::api::jobs::as_requester;
use crate::http::gateway::failure::HTTP;
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// All active jobs, and those of the latest `count` that have ended.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListJobs {
    count: usize,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Jobs {
    jobs: Vec<JobView>,
    more: bool,
}

impl Operation for ListJobs {
    const ROUTE: Route = Route::GET.at("/console/jobs");
    type Output = Jobs;

    async fn run(self, call: Call) -> Outcome<Jobs> {
        let client = call.client().await?;
        let (mut jobs, mut latest) = tokio::try_join!(
            client.jobs().active(),
            client
                .jobs()
                .list(JobFilter::All, self.count.saturating_add(1))
        )?;

        let more = latest.len() > self.count;
        latest.truncate(self.count);
        latest.retain(|job| jobs.iter().all(|active| active.id != job.id));
        jobs.extend(latest);
        let jobs = JobView::all(&client, jobs).await?;
        Ok(Reply::Fields(Jobs { jobs, more }))
    }
}

/// The jobs that start after this one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListSuccessors {
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Successors {
    jobs: Vec<Job>,
}

impl Operation for ListSuccessors {
    const ROUTE: Route = Route::GET.at("/console/jobs/{id}/successors");
    type Output = Successors;

    async fn run(self, call: Call) -> Outcome<Successors> {
        let client = call.client().await?;
        let first = client.jobs().get(self.id.parse()?).await?;

        // The list has the newest first, and a successor is the newer of the two.
        let mut jobs = Vec::new();
        let mut request = PageJobs::default();
        loop {
            let page = client.call(request).await?;
            let has_passed = page.items.iter().any(|job| job.created < first.created);
            jobs.extend(
                page.items
                    .into_iter()
                    .filter(|job| job.after.contains(&first.id)),
            );
            if has_passed || page.next.is_none() {
                return Ok(Reply::Fields(Successors { jobs }));
            }
            request = PageJobs {
                after: page.next,
                ..PageJobs::default()
            };
        }
    }
}

/// Answer one request for approval.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AnswerApproval {
    id: String,
    request: RequestId,
    allow: bool,
    option: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct OneJob {
    job: Job,
}

impl Operation for AnswerApproval {
    const ROUTE: Route = Route::POST.at("/console/jobs/{id}/approvals/{request}");
    type Output = OneJob;

    async fn run(self, call: Call) -> Outcome<OneJob> {
        let id = self.id.parse()?;
        let client = call.client().await?;
        let open = match answering::approval(&client, id, Some(self.request)).await? {
            Open::Known(approval) => approval,
            Open::Unseen(_, unseen) => return Err(unseen.error("give it again").into()),
        };

        let option = self.option.as_deref();
        let job = if self.allow {
            client.approvals().approve(id, &open, option).await?
        } else {
            client.approvals().deny(id, &open, option).await?
        };
        Ok(Reply::Fields(OneJob { job }))
    }
}

/// The end of what a job's program has printed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetOutput {
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobOutput {
    text: String,
    /// How many bytes before it are no longer kept.
    skipped: u64,
}

impl Operation for GetOutput {
    const ROUTE: Route = Route::GET.at("/console/jobs/{id}/output");
    type Output = JobOutput;

    async fn run(self, call: Call) -> Outcome<JobOutput> {
        let mut output = call.client().await?.jobs().output(self.id.parse()?);
        let chunk = output.next().await?.unwrap_or_default();
        Ok(Reply::Fields(JobOutput {
            text: chunk.text,
            skipped: chunk.skipped,
        }))
    }
}

/// Start a job that has ended once more. Its requester does that, since a worker may refuse others.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Retry {
    id: String,
}

impl Operation for Retry {
    const ROUTE: Route = Route::POST.at("/console/jobs/{id}/retry");
    type Output = Launched;

    async fn run(self, call: Call) -> Outcome<Launched> {
        let id = self.id.parse()?;
        let client = call.client().await?;
        let order = JobOrder {
            code: CodeOrder::as_before(),
            job: client.jobs().again(id, &Stderr).await?,
            for_all: false,
            id: call.idempotency_key()?,
        };
        let requester = as_requester(client.clone(), id).await?;
        let launched = order.start_as_retry(id, &client, &requester, &HTTP).await?;
        Ok(Reply::Fields(launched))
    }
}
