use serde::Serialize;
use termlink_client::Result;
use termlink_client::job::Job;
use termlink_client::job::approval::{ApprovalId, Request};

use super::JobArg;
use crate::context::Context;
use crate::jobs;
use crate::ui::jobs::headline;
use crate::ui::render::escape_terminal;

/// Allow the one thing that a job's agent is asking to do
///
/// `termlink job get` shows what is asked. Only those whom the worker names with --approver may
/// answer.
#[derive(Debug, clap::Args)]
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
    /// Answer only if this is still the open request, and not a later one
    #[arg(long, value_name = "REQUEST")]
    request: Option<ApprovalId>,
}

impl Answer {
    pub(super) async fn give(&self, cx: &Context<'_>, allows: bool) -> Result<()> {
        let (client, id) = self.job.connect(cx).await?;
        let open = jobs::open_approval(&client, id, self.request).await?;

        let option = self.option.as_deref();
        let (job, verb) = if allows {
            (client.approve(id, &open, option).await?, "approved")
        } else {
            (client.deny(id, &open, option).await?, "denied")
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
