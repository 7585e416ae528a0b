use serde::Serialize;
use termlink_client::internal::read_once_shown;
use termlink_client::job::{Brief, Job};
use termlink_client::{MessageWithFiles, Result};
use termlink_host::agent::holder::mark_read;

use super::JobArg;
use crate::app::attachments;
use crate::app::command_hints::COMMANDS;
use crate::app::jobs::view::JobView;
use crate::app::observer::Stderr;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Show a job with all its turns, and fetch their attachments
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job get 9c1f4e2ab07d")]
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
        let history = client.jobs().history(id).await?;
        let messages = history.turns.iter().map(|turn| turn.message.clone());
        let mut messages = client.attachments().fetch_all(messages, &Stderr).await?;
        COMMANDS.word_files(&mut messages);

        let view = HistoryView {
            job: JobView::new(&client, history.job.clone()).await?,
            brief: history.brief(),
            turns: messages
                .iter()
                .map(|mail| TurnView::new(&history.job, mail))
                .collect(),
        };
        cx.out.result(&view, || view.text())?;

        mark_read(&client, read_once_shown(&messages)).await;
        client
            .shown()
            .note(messages.iter().map(MessageWithFiles::shown))
            .await;
        // The request may be newer than the turns. One for approval is printed all the same.
        if view.job.approval.is_some() {
            client.shown().note(view.job.shown).await;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct HistoryView<'a> {
    job: JobView,
    brief: Option<Brief>,
    turns: Vec<TurnView<'a>>,
}

impl HistoryView<'_> {
    fn text(&self) -> String {
        let mut paragraphs: Vec<_> = self.turns.iter().map(TurnView::text).collect();
        // The turns already show the report.
        paragraphs.push(self.job.text(false));
        paragraphs.join("\n\n")
    }
}

#[derive(Serialize)]
struct TurnView<'a> {
    #[serde(flatten)]
    mail: &'a MessageWithFiles,
    /// Whether this is a report that came too late to count.
    late: bool,
}

impl<'a> TurnView<'a> {
    fn new(job: &Job, mail: &'a MessageWithFiles) -> Self {
        let late = job.late.contains(&mail.message.offset);
        Self { mail, late }
    }

    fn text(&self) -> String {
        let mut text = attachments::text(self.mail);
        if self.late {
            text += "\n  (too late, so it changed nothing)";
        }
        text
    }
}
