use serde::Serialize;
use termlink_client::Result;
use termlink_client::job::Job;
use termlink_client::job::approval::{Request, RequestId};

use super::JobArg;
use super::confirm::confirm;
use crate::app::jobs::answering;
use crate::app::jobs::view::headline;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;

/// Allow the one thing that a job's agent is asking to do
///
/// It answers only a request that you were shown, as by `termlink job get`, or that --request
/// names. It says "approved" once the agent has the answer. Only those whom the worker names with
/// --approver may answer.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink job approve 9c1f",
    "termlink job approve 9c1f --option allow_always",
].join("\n"))]
pub(crate) struct Args {
    #[command(flatten)]
    answer: Answer,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.answer.give(cx, true).await
    }
}

/// What `job approve` and `job deny` share.
#[derive(Debug, clap::Args)]
pub(super) struct Answer {
    #[command(flatten)]
    job: JobArg,
    /// One of the agent's own options, by its id or its kind [default: only this once]
    #[arg(long)]
    option: Option<String>,
    /// The request's id, which the job's JSON has as `request` [default: one that you were shown]
    #[arg(long, value_name = "REQUEST")]
    request: Option<RequestId>,
}

impl Answer {
    pub(super) async fn give(&self, cx: &Context<'_>, allows: bool) -> Result<()> {
        let (client, id) = self.job.connect(cx).await?;
        if client.identity().address.agent.is_none() {
            cx.require_person("answer a request for approval")?;
        }
        let open = answering::approval(&client, id, self.request).await?;
        let prompt = if allows { "Approve it?" } else { "Deny it?" };
        let open = confirm(cx, &client, open, prompt)?;

        let option = self.option.as_deref();
        let (job, verb) = if allows {
            (
                client.approvals().approve(id, &open, option).await?,
                "approved",
            )
        } else {
            (client.approvals().deny(id, &open, option).await?, "denied")
        };

        let answered = Answered {
            job,
            answered: open.request,
        };
        cx.out.result(&answered, || {
            let title = escape_terminal(&answered.answered.title);
            format!("{verb}: {title}\n{}", headline(&answered.job))
        })
    }
}

#[derive(Serialize)]
struct Answered {
    job: Job,
    answered: Request,
}
