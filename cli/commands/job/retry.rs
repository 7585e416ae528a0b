use termlink_client::{JobTarget, Result};

use super::JobArg;
use super::launch::Launch;
use crate::app::jobs::code::CodeSource;
use crate::app::observer::Stderr;
use crate::app::{jobs, needs};
use crate::commands::context::Context;

/// Start a job that has ended once more, as a new job with the same brief, files, code and terms
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job retry 9c1f")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Give it to this agent or tag:T instead
    #[arg(long, value_name = "TARGET", value_parser = jobs::parse_target)]
    to: Option<JobTarget>,
    #[command(flatten)]
    launch: Launch,
}

impl Args {
    pub(crate) async fn run(mut self, cx: &Context<'_>) -> Result<()> {
        let (client, id) = self.job.connect(cx).await?;

        let mut job = client.jobs().again(id, &Stderr).await?;
        // Those who got the code the first time may have it again.
        self.launch.with_changes |= self.to.is_none() && !self.launch.everyone;
        if let Some(target) = self.to {
            job.target = target;
        }
        let launched = self
            .launch
            .start(cx, &client, job, CodeSource::Kept)
            .await?;
        // The failure needs its person no more. The new job has started, whatever becomes of this.
        let _ = needs::dismiss(&client, id).await;
        self.launch.finish(cx, &client, launched).await
    }
}
