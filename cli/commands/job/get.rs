use serde::Serialize;
use termlink_client::Result;
use termlink_client::job::{Brief, Job};

use super::{Which, outcome};
use crate::agent::holder::mark_read;
use crate::attachments::Opened;
use crate::context::Context;

/// Show a job with all its turns, and fetch their attachments
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: Which,
}

#[derive(Serialize)]
struct Report {
    job: Job,
    brief: Option<Brief>,
    turns: Vec<Turn>,
}

#[derive(Serialize)]
struct Turn {
    #[serde(flatten)]
    opened: Opened,
    /// Whether it is a report that came too late to count.
    late: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        client.job(self.job.id).await?;
        let turns = Opened::all(
            &client,
            client
                .turns(self.job.id)
                .await?
                .into_iter()
                .map(|turn| turn.message),
        )
        .await?;
        // After the turns, so that it knows of every late one among them.
        let job = client.job(self.job.id).await?;
        let brief = turns
            .first()
            .and_then(|first| first.message.text().parse().ok());
        let turns = turns
            .into_iter()
            .map(|opened| Turn {
                late: job.late.contains(&opened.message.offset),
                opened,
            })
            .collect();
        let report = Report { job, brief, turns };
        let turns = report.turns.iter().map(|turn| {
            turn.opened.text()
                + if turn.late {
                    "\n  (too late, so it changed nothing)"
                } else {
                    ""
                }
        });
        cx.out.result(&report, || {
            turns
                .chain([outcome(&report.job)])
                .collect::<Vec<_>>()
                .join("\n\n")
        })?;
        mark_read(
            &client,
            report.turns.iter().map(|turn| &turn.opened.message),
        )
        .await;
        Ok(())
    }
}
