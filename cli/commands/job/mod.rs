//! `termlink job …`

mod get;
mod list;
mod report;
mod start;
mod steps;
mod wait;

use serde::Serialize;
use termlink_client::job::{Job, JobId, State, Step};
use termlink_client::{Draft, Result};

use self::steps::{accept, cancel, reject, respond, send};
use crate::attachments::Attach;
use crate::context::Context;
use crate::ui::render::{self, STRONG, paint};

commands! {
    Start => start,
    Wait => wait,
    Get => get,
    List => list,
    Send => send,
    Respond => respond,
    Cancel => cancel,
    Accept => accept,
    Reject => reject,
    Report => report,
}

#[derive(Debug, clap::Args)]
struct Which {
    /// The job's id, or its mention://agent-session/ link
    #[arg(value_parser = crate::jobs::id)]
    id: JobId,
}

#[derive(Serialize)]
struct Shown {
    job: Job,
}

impl Which {
    async fn step(
        &self,
        cx: &Context<'_>,
        step: Step,
        draft: Draft,
        attach: &Attach,
    ) -> Result<()> {
        let client = cx.connect().await?;
        let shown = Shown {
            job: client
                .step_job(self.id, step, attach.onto(&client, draft).await?)
                .await?,
        };
        cx.out.result(&shown, || headline(&shown.job))
    }
}

fn headline(job: &Job) -> String {
    let with = job
        .owner
        .as_ref()
        .map_or(format!("for {}", job.target), |owner| {
            format!("with {owner}")
        });
    format!("job {} is {}, {with}", job.id, paint(STRONG, job.state))
}

/// The headline, the report, and what the requester can do about a question.
fn outcome(job: &Job) -> String {
    let report = job
        .report
        .as_ref()
        .map(|report| render::quote(&report.to_string()))
        .unwrap_or_default();
    let asks = job.state == State::InputRequired;
    let next = if asks {
        format!("\nanswer: termlink job respond {} --message \"…\"", job.id)
    } else {
        String::new()
    };
    format!("{}{report}{next}", headline(job))
}
