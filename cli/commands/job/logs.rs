use serde::Serialize;
use termlink_client::job::JobId;
use termlink_client::{OutputChunk, Result};

use super::JobArg;
use crate::app::output::note;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Show what a worker's program has printed for a job, also while it runs
///
/// The hub keeps the last 32 KiB of the latest turn. That is not signed, and is no one's mail.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job logs 9c1f --follow")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Go on until the job asks a question or ends; with --json, one stretch of text a line
    #[arg(long, short)]
    follow: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (client, job) = self.job.connect(cx).await?;
        let mut output = client.jobs().output(job);
        if self.follow {
            output = output.follow();
        }

        if cx.out.json && !self.follow {
            let chunk = output.next().await?.unwrap_or_default();
            return cx.out.result(&LogView { job, chunk }, String::new);
        }

        let mut is_empty = true;
        while let Some(chunk) = output.next().await? {
            is_empty = false;
            if cx.out.json {
                cx.out.json_line(&LogView { job, chunk })?;
            } else {
                print_text(cx, &chunk)?;
            }
        }

        if is_empty && !cx.out.json {
            note(format_args!(
                "Job {job} has no output. Only a worker's program has any, and a hub's restart may lose it."
            ));
        }
        Ok(())
    }
}

fn print_text(cx: &Context<'_>, chunk: &OutputChunk) -> Result<()> {
    if chunk.skipped > 0 {
        note(format_args!(
            "({} earlier bytes are not kept)",
            chunk.skipped
        ));
    }

    for line in chunk.text.lines() {
        cx.out.text(&escape_terminal(&line.replace('\t', "    ")))?;
    }
    Ok(())
}

#[derive(Serialize)]
struct LogView {
    job: JobId,
    #[serde(flatten)]
    chunk: OutputChunk,
}
