use serde::Serialize;
use termlink_client::internal::read_once_shown;
use termlink_client::job::{Job, JobId, State};
use termlink_client::{
    Client, Code, Error, JobRef, LocalFile, Message, MessageWithFiles, Result, Timeout,
};
use termlink_host::agent::holder::mark_read;

use crate::app::command_hints::COMMANDS;
use crate::app::jobs;
use crate::app::jobs::view::JobView;
use crate::app::observer::Stderr;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Wait until a job asks a question or ends. A timeout (exit 10) ends only the wait
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink job wait 9c1f4e2ab07d --check",
    "termlink job wait 9c1f 52e0 --any",
].join("\n"))]
pub(crate) struct Args {
    /// Each job's id, the start of it, or its mention://agent-session/ link
    #[arg(value_name = "ID", required = true, value_parser = jobs::parse_id)]
    ids: Vec<JobRef>,
    /// Of several jobs, wait only for the first
    #[arg(long)]
    any: bool,
    /// Exit 1 unless every job that is shown is completed
    #[arg(long)]
    check: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;

        let ids = jobs::find_each(&client, &self.ids).await?;

        if self.ids.len() == 1 && !self.any {
            wait_for_one(cx, &client, ids[0], self.check).await
        } else {
            wait_for_several(cx, &client, &ids, self.any, self.check).await
        }
    }
}

pub(super) async fn wait_for_one(
    cx: &Context<'_>,
    client: &Client,
    id: JobId,
    check: bool,
) -> Result<()> {
    let stopped = [Stopped::wait(client, id).await?];
    let view = OneView {
        job: &stopped[0].view,
        attachments: stopped[0].attachments(),
    };
    print(cx, client, &view, &stopped, check).await
}

pub(super) async fn wait_for_several(
    cx: &Context<'_>,
    client: &Client,
    ids: &[JobId],
    any: bool,
    check: bool,
) -> Result<()> {
    let waiting = async {
        // An unknown id must not come to light only after a long wait for the others.
        for &id in ids {
            client.jobs().get(id).await?;
        }
        let awaited = if any {
            client.jobs().wait_for_any(ids).await?
        } else {
            ids.to_vec()
        };

        let mut stopped = Vec::new();
        for id in awaited {
            stopped.push(Stopped::wait(client, id).await?);
        }
        Ok(stopped)
    };
    let stopped = waiting.await.map_err(|error| with_wait_hint(error, ids))?;

    let mut pending = ids.to_vec();
    pending.retain(|&id| stopped.iter().all(|one| one.view.job.id != id));
    let view = SeveralView {
        jobs: stopped.iter().map(Stopped::with_files).collect(),
        pending,
    };
    print(cx, client, &view, &stopped, check).await
}

/// Prints the outcomes, and then marks them as read.
async fn print(
    cx: &Context<'_>,
    client: &Client,
    view: &impl Serialize,
    stopped: &[Stopped],
    check: bool,
) -> Result<()> {
    let text = || {
        let paragraphs: Vec<_> = stopped.iter().map(Stopped::text).collect();
        paragraphs.join("\n\n")
    };
    let failure = stopped.iter().find_map(Stopped::failure).filter(|_| check);
    let result = cx.out.verdict(view, text, failure.clone());

    // Any other error means that the outcome could not be printed.
    let was_printed = result.as_ref().err() == failure.as_ref();
    if was_printed {
        let read: Vec<_> = stopped.iter().flat_map(Stopped::read_once_shown).collect();
        mark_read(client, read).await;
        client
            .shown()
            .note(stopped.iter().filter_map(|one| one.view.shown))
            .await;
    }
    result
}

fn with_wait_hint(error: Error, ids: &[JobId]) -> Error {
    if error.code != Code::TimedOut {
        return error;
    }

    let ids: Vec<_> = ids.iter().map(JobId::to_string).collect();
    error.hint(format!(
        "Do not start them again. Wait once more with `termlink job wait {}`.",
        ids.join(" ")
    ))
}

/// A job that has asked a question or ended.
struct Stopped {
    view: JobView,
    /// The message that stopped it, if there is one.
    shown: Vec<MessageWithFiles>,
    acceptances: Vec<Message>,
}

impl Stopped {
    async fn wait(client: &Client, id: JobId) -> Result<Self> {
        let outcome = jobs::wait_for_outcome(client, id).await?;

        // `--timeout` limits the wait for the job, and not the download of its files.
        let client = client.with_timeout(Timeout::default());
        let mut shown = client
            .attachments()
            .fetch_all(outcome.message, &Stderr)
            .await?;
        COMMANDS.word_files(&mut shown);
        Ok(Self {
            shown,
            view: JobView::new(&client, outcome.job).await?,
            acceptances: outcome.acceptances,
        })
    }

    /// The files of the report.
    fn attachments(&self) -> Vec<&LocalFile> {
        self.shown
            .iter()
            .flat_map(|mail| &mail.attachments)
            .collect()
    }

    fn read_once_shown(&self) -> impl Iterator<Item = &Message> {
        self.acceptances.iter().chain(read_once_shown(&self.shown))
    }

    /// The error with which `--check` exits.
    fn failure(&self) -> Option<Error> {
        let Job { id, state, .. } = self.view.job;
        (state != State::Completed).then(|| {
            Code::Other
                .error(format!("job {id} is {state}"))
                .hint(format!("`termlink job get {id}` shows it all."))
        })
    }

    fn with_files(&self) -> JobWithFiles<'_> {
        JobWithFiles {
            job: &self.view,
            attachments: self.attachments(),
        }
    }

    fn text(&self) -> String {
        let mut text = self.view.text(true);
        for attachment in self.attachments() {
            if let Some(path) = &attachment.path {
                text += &format!("\nattached: {}", escape_terminal(&path.to_string_lossy()));
            }
        }
        text
    }
}

#[derive(Serialize)]
struct OneView<'a> {
    job: &'a JobView,
    attachments: Vec<&'a LocalFile>,
}

#[derive(Serialize)]
struct SeveralView<'a> {
    jobs: Vec<JobWithFiles<'a>>,
    /// The jobs that `--any` has not waited for.
    pending: Vec<JobId>,
}

#[derive(Serialize)]
struct JobWithFiles<'a> {
    #[serde(flatten)]
    job: &'a JobView,
    attachments: Vec<&'a LocalFile>,
}
