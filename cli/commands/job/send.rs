use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::app::attachments::Attach;
use crate::app::body::Body;
use crate::commands::context::Context;

/// Add to a job, or ask its owner for rework, also after it has ended
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job send 9c1f4e2ab07d 'Now the footer.'")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    attach: Attach,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let step = JobStep::send(self.body.legible()?).with_files(self.attach.files);
        take_step(cx, &self.job, step).await
    }
}
