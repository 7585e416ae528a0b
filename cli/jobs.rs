//! What the job commands and the job tools share.

use std::path::Path;

use serde::Serialize;
use termlink_client::job::{Brief, Job, JobId, Report, State, Step, capability, meta};
use termlink_client::{
    Client, Draft, JobTarget, JobTerms, Message, Result, SESSION_LINK, ThreadId, api,
};

use crate::agent::sessions;
use crate::attachments::Attach;
use crate::sys::git;
use crate::variables;

/// The texts of the steps that need none from their author.
pub(crate) const ACCEPTED: &str = "Accepted.";
pub(crate) const CANCELED: &str = "Canceled. Stop working on this job.";
pub(crate) const NO_REASON: &str = "no reason was given";

/// A job's id, or a link to it.
pub(crate) fn id(text: &str) -> Result<JobId> {
    let bare = text
        .strip_prefix(SESSION_LINK)
        .or(text.strip_prefix("job:"))
        .unwrap_or(text);
    bare.parse()
        .map_err(|error: termlink_client::Error| error.hint("`termlink job list` shows the ids."))
}

/// A job that is about to be started.
pub(crate) struct Request<'a> {
    pub(crate) target: JobTarget,
    pub(crate) brief: Brief,
    pub(crate) thread: Option<ThreadId>,
    pub(crate) cwd: Option<&'a Path>,
    pub(crate) attach: Attach,
    pub(crate) terms: JobTerms,
}

#[derive(Serialize)]
pub(crate) struct Started {
    pub(crate) job: Job,
    pub(crate) executor: String,
    pub(crate) task: String,
    pub(crate) result: String,
    pub(crate) follow_ups: String,
}

impl Request<'_> {
    pub(crate) async fn start(self, client: &Client) -> Result<Started> {
        let here = sessions::working_directory()?;
        let depth: u32 = std::env::var(variables::JOB_DEPTH)
            .ok()
            .and_then(|depth| depth.parse().ok())
            .unwrap_or(0);
        // The task's own prefix is checked against the thread as any message's would be.
        let threaded = self
            .thread
            .iter()
            .fold(Draft::note(self.brief.task.clone()), Draft::thread)
            .ready()?;
        let mut draft = Draft {
            body: self.brief.to_string().into(),
            ..threaded
        }
        .with(meta::ORIGIN, here.display())
        .with(meta::DEPTH, depth);
        draft
            .metadata
            .extend(git::repository_id(&here).map(|id| (meta::REPOSITORY.to_owned(), id)));
        draft.metadata.extend(
            self.cwd
                .map(|dir| (meta::CWD.to_owned(), dir.display().to_string())),
        );
        let job = client
            .start_job(
                &self.target,
                self.attach.onto(client, draft).await?,
                &self.terms,
            )
            .await?;

        let agents = client
            .discover(api::Discover {
                all: true,
                ..Default::default()
            })
            .await
            .unwrap_or_default();
        let named = agents.iter().find(|agent| {
            agent.address.to_string() == job.target && !agent.capabilities.is_empty()
        });
        let start_only = named.is_some_and(|agent| !agent.can(capability::FOLLOW_UP));
        Ok(Started {
            executor: match &self.target {
                JobTarget::Tag(tag) => format!("the first agent with the tag {tag} to accept"),
                JobTarget::Agent(_) => job.target.clone(),
            },
            task: job.task.clone(),
            result: format!(
                "`termlink job wait {}` returns it, and it comes to your inbox",
                job.id
            ),
            follow_ups: match start_only {
                true => format!("none: {} is start-only", job.target),
                false => {
                    format!(
                        "`termlink job send {} --message TEXT` goes to the same owner",
                        job.id
                    )
                }
            },
            job,
        })
    }
}

/// A report as its message. Inside a worker's command, it names the turn that it answers.
pub(crate) fn report(id: JobId, report: &Report) -> Draft {
    let mut draft = Draft::note(report.to_string());
    if std::env::var(variables::JOB) == Ok(id.to_string()) {
        let stamps = [
            (meta::FENCE, variables::JOB_FENCE),
            (meta::TURN, variables::JOB_TURN),
        ];
        draft.metadata.extend(
            stamps.into_iter().filter_map(|(key, variable)| {
                Some((key.to_owned(), std::env::var(variable).ok()?))
            }),
        );
    }
    draft
}

/// The command with which the reader of a job's message goes on.
pub(crate) fn answer_to(message: &Message) -> Option<String> {
    let id = JobId::of(&message.topic)?;
    Some(match Step::of(&message.msg_type)? {
        Step::Brief | Step::Offer => format!("termlink job accept {id}"),
        Step::Send | Step::Respond => {
            format!("termlink job report {id} --status completed --summary \"…\"")
        }
        Step::Report
            if message
                .text()
                .parse()
                .is_ok_and(|report: Report| report.state() == State::InputRequired) =>
        {
            format!("termlink job respond {id} --message \"…\"")
        }
        _ => format!("termlink job get {id}"),
    })
}
