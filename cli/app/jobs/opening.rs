//! Opening an interactive agent on a worker's host: a job that opens it, and then its first mail.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::job::code::{BUNDLE, JobCode, Snapshot};
use termlink_client::job::{Brief, Job, State};
use termlink_client::notes::{Note, Notebook, Slug};
use termlink_client::{
    Address, BatchId, Client, Code, CodeFile, Destination, Draft, JobTarget, Name, NewJob,
    Outgoing, Result, Target,
};
use termlink_host::text::joined;

use super::code::{CodeOrder, CodeSource};
use super::starting::{JobOrder, Launched, Started};
use crate::app::front_end::{Failure, FrontEnd};
use crate::app::handoff::Checkout;

pub(crate) struct AgentOrder {
    pub(crate) worker: Target,
    /// The default is the worker's name with four digits.
    pub(crate) name: Option<Name>,
    pub(crate) text: Option<String>,
    pub(crate) code: AgentCode,
    /// A repeat under this id, with the same name, opens and sends nothing more.
    pub(crate) id: Option<BatchId>,
}

/// What the new agent works on.
pub(crate) enum AgentCode {
    /// The repository around the working directory, or one of its handoff notes.
    FromHere {
        note: Option<Slug>,
        with_changes: bool,
        no_code: bool,
    },
    /// One of the worker's projects, or else its own checkout.
    AtWorker(Option<JobCode>),
}

impl AgentOrder {
    /// Starts the job that opens the agent.
    pub(crate) async fn start(
        self,
        client: &Client,
        front_end: &FrontEnd,
    ) -> Result<Opening, Failure> {
        let worker = find_worker(client, self.worker).await?;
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
        let target = JobTarget::Agent(Target::Address(worker));
        let mut first_mail = Vec::new();
        let mut code = CodeOrder::default();
        // The file lasts as long as this value.
        let mut _bundle = None;

        let mut job = match self.code {
            AgentCode::AtWorker(project) => {
                let mut job = NewJob::new(target, brief);
                job.code = project;
                job
            }
            AgentCode::FromHere {
                note,
                with_changes,
                no_code,
            } => {
                let mut job = super::new_job(target, brief)?;
                if let Some(slug) = &note {
                    let (project, note) = pick_up(client, slug).await?;
                    first_mail.push(format!(
                        "Carry on the work of this handoff note.\n\n{}",
                        note.content()
                    ));
                    _bundle = add_code_of(client, &note, project, &mut job).await?;
                }
                if no_code {
                    code.source = CodeSource::Nothing;
                } else if job.code.is_none() {
                    code.source = CodeSource::Checkout {
                        dir: job.origin.clone().unwrap_or_default(),
                        only: None,
                    };
                }
                code.with_changes = with_changes;
                job
            }
        };
        job.session = Some(name);
        first_mail.extend(self.text);

        let order = JobOrder {
            job,
            code,
            for_all: false,
            id: self.id,
        };
        let Launched::One(started) = order.start(client, front_end).await? else {
            return Err(Code::Invalid
                .error("an agent is started by one worker")
                .into());
        };
        Ok(Opening {
            started,
            agent,
            first_mail,
            id: self.id,
        })
    }
}

/// An agent that a worker has been asked to open.
pub(crate) struct Opening {
    pub(crate) started: Box<Started>,
    agent: Address,
    first_mail: Vec<String>,
    id: Option<BatchId>,
}

impl Opening {
    /// Leaves the text in the agent's inbox, and waits until the agent is online.
    pub(crate) async fn finish(self, client: &Client) -> Result<Opened> {
        let (id, agent) = (self.started.job.id, self.agent.clone());
        let unsent = format!(
            "If {agent} comes online without your text, send that with `termlink send {agent}`."
        );

        // Its window may wait at a dialog for longer than this command does, so the text goes
        // as soon as the worker has accepted, and with that has enrolled the agent.
        let accepted = client
            .jobs()
            .wait_until(id, |job| job.state != State::Submitted)
            .await
            .map_err(|error| error.hint(&unsent))?;
        let mut sending = None;
        if accepted.owner.is_some() && !self.first_mail.is_empty() {
            sending = Some(client.send(&self.mail()).await);
        }

        let outcome = super::wait_for_outcome(client, id).await?;
        termlink_host::agent::holder::mark_read(client, &outcome.message).await;
        let job = outcome.job;
        let Some(report) = job
            .report
            .as_ref()
            .filter(|_| job.state == State::Completed)
        else {
            // The worker retires a new agent that has no window.
            let is_enrolled = client.members().agent(&agent).await?.is_some();
            let next_step = match sending {
                Some(Ok(_)) if is_enrolled => {
                    format!("Your text waits in the inbox of {agent}, so do not give it again.")
                }
                _ => "It has no text of yours. Mend that, and start it again.".to_owned(),
            };

            let reason = joined(job.report.iter().flat_map(|report| &report.blockers));
            return Err(Code::Other
                .error(format!("{agent} has not started: {reason}"))
                .hint(next_step));
        };
        sending.transpose().map_err(|error| error.hint(unsent))?;

        Ok(Opened {
            summary: report.summary.clone(),
            code: self.started.code,
            agent,
            job,
        })
    }

    fn mail(&self) -> Outgoing {
        let to = Destination::Peer {
            target: Target::Address(self.agent.clone()),
            allow_offline: true,
        };
        let mut mail = Outgoing::new(to, vec![Draft::chat(self.first_mail.join("\n\n"))]);
        if let Some(id) = self.id {
            mail.id = id;
        }
        mail
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Opened {
    agent: Address,
    job: Job,
    /// Which code has gone along.
    pub(crate) code: String,
    /// How to attach to its window.
    #[serde(skip)]
    pub(crate) summary: String,
}

async fn find_worker(client: &Client, target: Target) -> Result<Address> {
    let worker = client.members().resolve(target).await?.address;
    let agent = client.members().agent(&worker).await?;
    if agent.is_some_and(|found| found.is_worker()) {
        return Ok(worker);
    }
    Err(Code::Invalid
        .error(format!("{worker} is no worker"))
        .hint("On that host, run `termlink worker --name NAME --harness HARNESS`."))
}

/// The latest version of a note in this repository, with the repository's id.
async fn pick_up(client: &Client, slug: &Slug) -> Result<(String, Note)> {
    let checkout = Checkout::here()?;
    let repository = checkout.repository()?;
    let notes = Notebook::open(client, &repository).await?;
    let branch = notes.branch_of(slug, checkout.branch(None).ok()).await?;
    Ok((repository.id, notes.pick_up(&branch, slug, None).await?))
}

/// Gives `job` the note's code, if it names any, and returns the file of its bundle.
async fn add_code_of(
    client: &Client,
    note: &Note,
    project: String,
    job: &mut NewJob,
) -> Result<Option<CodeFile>> {
    let commit = note
        .commit
        .as_deref()
        .and_then(|commit| commit.parse().ok());
    let snapshot = Snapshot::of(&note.message.metadata)?
        .or(commit.map(|commit| Snapshot::clean(commit, Some(note.branch.clone()))));
    if snapshot.is_none() {
        return Ok(None);
    }

    let bundle = client
        .attachments()
        .download_code(&note.message, BUNDLE)
        .await?;
    job.bundle = bundle.as_ref().map(|file| file.path.clone());
    job.code = Some(JobCode {
        project,
        snapshot,
        reference: None,
    });
    Ok(bundle)
}
