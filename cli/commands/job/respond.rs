use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::attachments::Attach;
use crate::context::Context;
use crate::ui::body::Body;

/// Answer a job's question, so that it goes on
#[derive(Debug, clap::Args)]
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
        let step = JobStep::respond(self.body.legible()?).with_files(self.attach.files);
        take_step(cx, &self.job, step).await
    }
}
