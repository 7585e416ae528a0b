use termlink_client::job::approval::RequestId;
use termlink_client::{JobStep, Result};

use super::confirm::confirm;
use super::{JobArg, take_step_as};
use crate::app::attachments::Attach;
use crate::app::body::Body;
use crate::app::jobs::answering;
use crate::commands::context::Context;

/// Answer a job's question, so that it goes on
///
/// It answers only a question that you were shown, as by `termlink job wait`, or that --request
/// names.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job respond 9c1f4e2ab07d 'Use blue.'")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    #[command(flatten)]
    body: Body,
    /// The question's id, which the job's JSON has as `request` [default: one that you were shown]
    #[arg(long, value_name = "REQUEST")]
    request: Option<RequestId>,
    #[command(flatten)]
    attach: Attach,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let answer = self.body.legible()?;
        let (client, id) = self.job.connect(cx).await?;
        let open = answering::question(&client, id, self.request).await?;
        let question = confirm(cx, &client, open, "Is your answer for this question?")?;

        let step = JobStep::respond(&question, answer).with_files(self.attach.files);
        take_step_as(cx, &client, id, step).await
    }
}
