//! What only a person does in a job.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::job::Job;
use termlink_client::job::approval::RequestId;

use crate::app::jobs::answering::{self, Open};
use crate::app::jobs::code::CodeOrder;
use crate::app::jobs::starting::{JobOrder, Launched};
use crate::app::needs::dismiss;
use crate::app::observer::Stderr;
use crate::http::gateway::failure::HTTP;
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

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
}

impl Operation for GetOutput {
    const ROUTE: Route = Route::GET.at("/console/jobs/{id}/output");
    type Output = JobOutput;

    async fn run(self, call: Call) -> Outcome<JobOutput> {
        let mut output = call.client().await?.jobs().output(self.id.parse()?);
        let text = output.next().await?.unwrap_or_default().text;
        Ok(Reply::Fields(JobOutput { text }))
    }
}

/// Start a job that has ended once more, as the person's own.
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
        let launched = order.start(&client, &HTTP).await?;

        // The new job has started, whatever becomes of this.
        let _ = dismiss(&client, id).await;
        Ok(Reply::Fields(launched))
    }
}
