use serde::Serialize;
use termlink_client::job::JobId;
use termlink_client::{JobRef, Result, is_transient};

use crate::app::jobs;
use crate::app::render::joined;
use crate::commands::context::Context;

/// Delete jobs that have ended, with their messages and attachments
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job delete 9c1f4e2ab07d")]
pub(crate) struct Args {
    /// Each job's id, the start of it, or its mention://agent-session/ link
    #[arg(value_name = "ID", required = true, value_parser = jobs::parse_id)]
    ids: Vec<JobRef>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;

        // One job that cannot be deleted does not keep the others.
        let mut outcome = Ok(());
        let mut deleted = Vec::new();
        for job in &self.ids {
            let deleting = async {
                let id = jobs::find(&client, job).await?;
                client.jobs().delete(id).await.map(|()| id)
            };
            match deleting.await {
                Ok(id) => deleted.push(id),
                Err(error) if is_transient(&error) => return Err(error),
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        if deleted.is_empty() {
            return outcome;
        }

        let text = || format!("deleted {}", joined(&deleted));
        let view = Deleted { deleted: &deleted };
        cx.out.verdict(&view, text, outcome.err())
    }
}

#[derive(Serialize)]
struct Deleted<'a> {
    deleted: &'a [JobId],
}
