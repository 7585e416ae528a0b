use termlink_client::{JobTarget, Result};

use super::JobArg;
use super::launch::Launch;
use crate::app::command_hints::COMMANDS;
use crate::app::jobs;
use crate::app::jobs::code::CodeSource;
use crate::app::observer::Stderr;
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
        let order = self.launch.order(job, CodeSource::Kept);
        let outcome = order.start_as_retry(id, &client, &client, &COMMANDS).await;
        self.launch.finish(cx, &client, outcome).await
    }
}
