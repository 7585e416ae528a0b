//! `termlink job …`

mod accept;
mod approve;
mod cancel;
mod checkout;
mod confirm;
mod delete;
mod deny;
mod diff;
mod fetch;
mod get;
mod launch;
mod list;
mod logs;
mod reject;
mod report;
mod respond;
mod retry;
mod send;
mod start;
mod wait;

use serde::Serialize;
use termlink_client::job::{Job, JobId};
use termlink_client::{Client, JobRef, JobStep, Result};

use crate::app::command_hints::COMMANDS;
use crate::app::jobs;
use crate::app::jobs::view::headline;
use crate::app::output::warn;
use crate::commands::context::Context;

commands! {
    Start => start,
    Wait => wait,
    Get => get,
    List => list,
    Logs => logs,
    Diff => diff,
    Fetch => fetch,
    Send => send,
    Respond => respond,
    Approve => approve,
    Deny => deny,
    Cancel => cancel,
    Retry => retry,
    Delete => delete,
    Accept => accept,
    Checkout => checkout,
    Reject => reject,
    Report => report,
}

#[derive(Debug, clap::Args)]
struct JobArg {
    /// The job's id, the start of it, or its mention://agent-session/ link
    #[arg(value_parser = jobs::parse_id)]
    id: JobRef,
}

impl JobArg {
    async fn connect(&self, cx: &Context<'_>) -> Result<(Client, JobId)> {
        let client = cx.connect().await?;
        let id = jobs::find(&client, &self.id).await?;
        Ok((client, id))
    }
}

/// Takes one step of a job, and prints where the job stands after it.
async fn take_step(cx: &Context<'_>, job: &JobArg, step: JobStep) -> Result<()> {
    let (client, id) = job.connect(cx).await?;
    take_step_as(cx, &client, id, step).await
}

async fn take_step_as(cx: &Context<'_>, client: &Client, id: JobId, step: JobStep) -> Result<()> {
    let job = jobs::take_step(client, id, step, &COMMANDS).await?;
    if job.away_since.is_some() {
        warn("its owner is offline, and gets this when it returns");
    }
    cx.out.result(&OneJob { job: &job }, || headline(&job))
}

#[derive(Serialize)]
struct OneJob<'a> {
    job: &'a Job,
}
