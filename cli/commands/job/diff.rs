use std::io::IsTerminal;

use data_encoding::BASE64;
use serde::Serialize;
use termlink_client::Result;
use termlink_client::job::code::{Base, Changes};

use super::JobArg;
use crate::app::jobs::results;
use crate::app::output::{note, warn};
use crate::app::render::{escape_terminal, joined};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print what a job has changed, as a patch that `git apply` takes
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job diff 9c1f")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (client, id) = self.job.connect(cx).await?;
        let (result, patch) = results::diff(&client, id).await?;
        if !result.changes.omitted.is_empty() {
            let names = escape_terminal(&joined(&result.changes.omitted));
            warn(format_args!(
                "these files were left out, and are only on the owner's host: {names}"
            ));
        }

        if cx.out.json {
            let text = str::from_utf8(&patch).ok();
            let view = DiffView {
                changes: result.has_changes().then_some(&result.changes),
                base: &result.base,
                patch: text,
                patch_b64: text.is_none().then(|| BASE64.encode(&patch)),
            };
            return cx.out.result(&view, String::new);
        }

        if patch.is_empty() {
            note(format_args!("Job {id} has changed no file."));
        }
        if !std::io::stdout().is_terminal() {
            return cx.out.bytes(&patch);
        }
        for line in String::from_utf8_lossy(&patch).lines() {
            cx.out.text(&escape_terminal(&line.replace('\t', "    ")))?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct DiffView<'a> {
    base: &'a Base,
    changes: Option<&'a Changes>,
    /// The patch, unless it is not UTF-8.
    patch: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_b64: Option<String>,
}
