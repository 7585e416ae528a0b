use serde_json::json;
use termlink_client::job::code::{BUNDLE, JobCode, Snapshot};
use termlink_client::job::{Brief, State};
use termlink_client::notes::{Note, Notebook, Slug};
use termlink_client::{Address, Client, Code, Draft, JobTarget, Name, Outgoing, Result, Target};
use termlink_host::text::{escape_terminal, joined};

use crate::app::body::free_text;
use crate::app::command_hints::COMMANDS;
use crate::app::connection::connect_to_send;
use crate::app::handoff::Checkout;
use crate::app::jobs;
use crate::app::jobs::code::{CodeOrder, CodeSource};
use crate::app::jobs::starting::{JobOrder, Launched};
use crate::commands::context::Context;

/// Open an interactive agent on a worker's host, in a tmux window that you can attach to
///
/// The worker opens its own harness, under its --allow and its --root. In a repository, the agent
/// works on your code as it is now, in a worktree. It gets the text as mail from you.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A worker that runs with --harness
    worker: Target,
    /// What the agent is to do
    #[arg(value_parser = free_text)]
    text: Option<String>,
    /// The new agent's name [default: the worker's, with four digits]
    #[arg(long)]
    name: Option<Name>,
    /// Carry on the work of this handoff note, with its code in place of yours
    #[arg(long, value_name = "SLUG")]
    note: Option<Slug>,
    /// Let work that is not pushed go to another person's worker
    #[arg(long)]
    with_changes: bool,
    /// Send no code: the agent works in the worker's own checkout
    #[arg(long, conflicts_with = "with_changes")]
    no_code: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let sender = cx.sender(&hub)?;
        let client = connect_to_send(&cx.for_author(hub, sender.as_ref())?, sender).await?;

        let worker = client.members().resolve(self.worker).await?.address;
        if !crate::app::dialogs::presence(&client, &worker)
            .await?
            .is_some_and(|found| found.is_worker())
        {
            return Err(Code::Invalid
                .error(format!("{worker} is no worker"))
                .hint("On that host, run `termlink worker --name NAME --harness HARNESS`."));
        }
        let name = match self.name {
            Some(name) => name,
            None => format!(
                "{}-{:04}",
                worker.display_name(),
                rand::random_range(0..10_000)
            )
            .parse()?,
        };
        let agent = Address {
            agent: Some(name.clone()),
            host: worker.host.clone(),
        };

        // The text is in the brief too, so that what cannot be sent is refused before a window opens.
        let brief = Brief {
            task: format!("Open the interactive agent {agent}."),
            context: self.text.clone().unwrap_or_default(),
            ..Brief::default()
        };
        let mut job = jobs::new_job(JobTarget::Agent(Target::Address(worker)), brief)?;
        job.session = Some(name);
        let mut source = CodeSource::Checkout {
            dir: job.origin.clone().unwrap_or_default(),
            only: None,
        };
        let mut first_mail = Vec::new();
        let mut bundle = None;

        if let Some(slug) = &self.note {
            let (project, note) = pick_up(&client, slug).await?;
            first_mail.push(format!(
                "Carry on the work of this handoff note.\n\n{}",
                note.content()
            ));
            let commit = note
                .commit
                .as_deref()
                .and_then(|commit| commit.parse().ok());
            let snapshot = Snapshot::of(&note.message.metadata)?
                .or(commit.map(|commit| Snapshot::clean(commit, Some(note.branch.clone()))));
            if snapshot.is_some() {
                bundle = client
                    .attachments()
                    .download_code(&note.message, BUNDLE)
                    .await?;
                job.code = Some(JobCode {
                    project,
                    snapshot,
                    reference: None,
                });
                source = CodeSource::Kept;
            }
        }
        job.bundle = bundle.as_ref().map(|file| file.path.clone());
        first_mail.extend(self.text);

        let code = CodeOrder {
            source: if self.no_code {
                CodeSource::Nothing
            } else {
                source
            },
            with_changes: self.with_changes,
        };
        let order = JobOrder {
            job,
            code,
            for_all: false,
            id: None,
        };
        let launched = order
            .start(&client, &COMMANDS)
            .await
            .map_err(|failure| cx.out.fail_with(failure))?;
        let Launched::One(started) = launched else {
            return Err(Code::Invalid.error("an agent is started by one worker"));
        };
        cx.out.attach(&json!({ "job": started.job }));

        let outcome = jobs::wait_for_outcome(&client, started.job.id).await.map_err(|error| {
            error.hint(format!("{agent} may still come online, but was sent no text and no note. Send those with `termlink send {agent}`."))
        })?;
        termlink_host::agent::holder::mark_read(&client, &outcome.message).await;
        let job = outcome.job;
        let Some(report) = job
            .report
            .as_ref()
            .filter(|_| job.state == State::Completed)
        else {
            let reason = joined(job.report.iter().flat_map(|report| &report.blockers));
            return Err(Code::Other
                .error(format!("{agent} has not started: {reason}"))
                .hint("It was sent no text. Mend that, and start it again."));
        };

        if !first_mail.is_empty() {
            let mail = Outgoing::contact(
                Target::Address(agent.clone()),
                Draft::chat(first_mail.join("\n\n")),
            );
            client.send(&mail).await.map_err(|error| {
                error.context(format!("{agent} is online, but may not have your text"))
            })?;
        }
        cx.out.result(
            &json!({ "agent": agent, "job": job, "code": started.code }),
            || {
                format!(
                    "{}\ncode: {}",
                    escape_terminal(&report.summary),
                    escape_terminal(&started.code)
                )
            },
        )
    }
}

/// The latest version of a note in this repository, with the repository's id.
async fn pick_up(client: &Client, slug: &Slug) -> Result<(String, Note)> {
    let checkout = Checkout::here()?;
    let repository = checkout.repository()?;
    let notes = Notebook::open(client, &repository).await?;
    let branch = notes.branch_of(slug, checkout.branch(None).ok()).await?;
    Ok((repository.id, notes.pick_up(&branch, slug, None).await?))
}
