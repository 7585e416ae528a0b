use serde::Serialize;
use termlink_client::{JobRef, Result};
use termlink_host::agent::sessions;
use termlink_host::code::{Fetched, fetch_job};

use crate::app::jobs;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Make a local branch with each job's code. Your checkout, index and other branches stay as they are
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job fetch 9c1f 52e0")]
pub(crate) struct Args {
    /// Each job's id, or the start of it
    #[arg(value_name = "ID", required = true, value_parser = jobs::parse_id)]
    ids: Vec<JobRef>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let here = sessions::working_directory()?;
        let mut branches = Vec::new();
        for id in jobs::find_each(&client, &self.ids).await? {
            branches.push(fetch_job(&client, &here, id).await?);
        }

        let line = |one: &Fetched| {
            format!(
                "job {} is on the branch {}, at {:.12}",
                one.job, one.branch, one.commit
            )
        };
        let text = branches.iter().map(line).collect::<Vec<_>>().join("\n");
        cx.out.result(&Branches { branches }, || text)
    }
}

#[derive(Serialize)]
struct Branches {
    branches: Vec<Fetched>,
}
