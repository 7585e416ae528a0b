use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::app::attachments::Attach;
use crate::app::body::Body;
use crate::commands::context::Context;

/// Turn down a job that is offered to you. The text is the reason, and may be left out
#[derive(Debug, clap::Args)]
#[command(mut_arg("message", |flag| flag.visible_alias("reason")))]
#[command(after_help = "termlink job reject 9c1f4e2ab07d 'That is not my repository.'")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    #[command(flatten)]
    reason: Body,
    #[command(flatten)]
    attach: Attach,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut step = JobStep::reject().with_files(self.attach.files);
        if self.reason.is_given() {
            step = step.with_text(self.reason.legible()?);
        }
        take_step(cx, &self.job, step).await
    }
}
