//! Opening an interactive agent in a tmux window, for a job that asks for no more than that.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use termlink_client::api::{Presence, Retire, Retirees};
use termlink_client::files::IoContext;
use termlink_client::job::{Job, Report, Status};
use termlink_client::{Code, Error, Name, Relation, Result, Target};
use tokio::time::{Instant, sleep};

use super::Worker;
use super::code::Prepared;
use super::policy::Permit;
use super::reporting::TurnEnd;
use crate::code::JobWorktree;
use crate::harness::Harness;
use crate::sys::detach;
use crate::sys::git::Git;
use crate::sys::tmux::Pane;
use crate::variables;
use crate::wormhole::Opening;

impl Worker {
    /// Refuses a job for an interactive agent, unless this worker can open one.
    pub(super) fn require_window(&self, permit: &Permit) -> Result<(), String> {
        let me = &self.client.identity().address;
        match permit.session {
            Some(_) if self.program.harness.is_none() => {
                Err(format!("{me} runs no harness, and so cannot open one"))
            }
            Some(_) if which::which("tmux").is_err() => {
                Err(format!("tmux is not installed where {me} runs"))
            }
            _ => Ok(()),
        }
    }

    /// Enrols the new agent, so that mail can wait for it. It gets the inbox that goes with its name.
    pub(super) async fn reserve_name(&self, name: &Name, permit: &Permit) -> Result<Prepared<()>> {
        if let Some(agent) = self.agent_named(name).await? {
            // One that has never been online may have a window that waits at a dialog.
            let is_free = !agent.online && agent.last_seen.is_some();
            if !is_free || permit.relation == Relation::Other {
                let address = agent.address;
                return Ok(Prepared::Impossible(format!("the name {address} is taken")));
            }
        }

        self.client.membership().connect_as(name.clone()).await?;
        Ok(Prepared::Ready(()))
    }

    /// Retires an agent that has never come online, so that another try starts with an empty inbox.
    pub(super) async fn release_name(&self, name: &Name) {
        let release = async {
            let unused = self.agent_named(name).await?;
            if let Some(agent) = unused.filter(|agent| agent.last_seen.is_none()) {
                let agents = Retirees::Named(Target::Address(agent.address));
                let host = self.client.membership().connect().await?;
                host.call(Retire { agents }).await?;
            }
            Ok::<_, Error>(())
        };

        if let Err(error) = release.await {
            tracing::warn!("the name {name} stays taken: {error}");
        }
    }

    pub(super) async fn open_window(
        &self,
        job: &Job,
        name: &Name,
        permit: &Permit,
        worktree: Option<&JobWorktree>,
    ) -> TurnEnd {
        let mut window = None;
        self.mark_job_read(job.id).await;
        let outcome = tokio::select! {
            outcome = self.start_agent(name, permit, &mut window) => Some(outcome),
            () = self.taken_away(job) => None,
            () = self.stopping.cancelled() => Some(Err(Code::Other.error("the worker was stopped"))),
        };

        let mut has_window = false;
        if let Some(pane) = window {
            if outcome.is_none() {
                let _ = pane.tmux(&["kill-pane", "-t", &pane.id]).await;
            } else {
                has_window = pane.screen().await.is_ok();
            }
        }

        if !has_window {
            self.release_name(name).await;
        } else if let Some(worktree) = worktree {
            // The agent works there long after this job has ended.
            let reason = format!("the agent {name} works here");
            Git::at(&worktree.path)
                .succeeds(&["worktree", "lock", "--reason", &reason, "."])
                .await;
        }

        match outcome {
            Some(outcome) => {
                TurnEnd::Finished(outcome.unwrap_or_else(|error| self.failure(&error.message)))
            }
            None => TurnEnd::TakenAway,
        }
    }

    async fn start_agent(
        &self,
        name: &Name,
        permit: &Permit,
        window: &mut Option<Pane>,
    ) -> Result<Report> {
        let hub = self.client.membership();
        let address = hub.address(Some(name));
        // Another session may have taken the name while the worktree was checked out.
        if self.is_online(name).await? {
            return Err(Code::Conflict.error(format!("{address} is online already")));
        }

        // The worker's arguments may be what keeps the agent within bounds.
        let arguments = self
            .program
            .arguments
            .iter()
            .map(|word| word.to_string_lossy().into_owned());
        // The file holds the harness's keys, and goes when the agent has started.
        let dir = tempfile::tempdir_in(&self.dir).at(&self.dir)?;
        let opening = Opening {
            command: self
                .program
                .harness
                .iter()
                .map(Harness::to_string)
                .chain(arguments)
                .collect(),
            cwd: permit.dir.clone(),
            environment: self.environment_for(name),
        };
        opening.save(dir.path())?;
        let (pane, session) = open_session(name, dir.path()).await?;
        *window = Some(pane.clone());
        let attach = format!("On {}, run: tmux attach -t {session}", address.host);

        let deadline = Instant::now() + STARTS_WITHIN;
        let mut last_without_dialog = Instant::now();
        while self.is_online(name).await != Ok(true) {
            let screen = pane
                .screen()
                .await
                .map_err(|_| Code::Other.error("the harness ended as soon as it had started. It gets the worker's arguments, so those must suit a session too"))?;
            if !screen.shows_dialog() {
                last_without_dialog = Instant::now();
            }
            if Instant::now() > deadline || last_without_dialog.elapsed() > DIALOG_WAIT {
                let cause = if screen.shows_dialog() {
                    "shows a dialog that only its person may answer"
                } else {
                    "has not come online, and may need `termlink setup` in that project"
                };
                return Err(Code::TimedOut.error(format!(
                    "the window of {address} is open, but it {cause}. {attach}"
                )));
            }
            sleep(POLL).await;
        }
        Report::new(
            Status::Completed,
            &format!("{address} is online. {attach}"),
            Vec::new(),
            "",
        )
    }

    async fn is_online(&self, name: &Name) -> Result<bool> {
        let agent = self.agent_named(name).await?;
        Ok(agent.is_some_and(|agent| agent.online))
    }

    async fn agent_named(&self, name: &Name) -> Result<Option<Presence>> {
        let address = self.client.membership().address(Some(name));
        self.client.members().agent(&address).await
    }

    /// The worker's own variables, as a headless run gets them, but for those that describe a terminal.
    fn environment_for(&self, name: &Name) -> BTreeMap<String, String> {
        let is_kept = |variable: &str| {
            !Pane::VARIABLES.contains(&variable)
                && !["TERM", variables::WORMHOLE].contains(&variable)
                && !crate::sys::git::LOCATING_VARIABLES.contains(&variable)
                && Harness::session_variables().all(|other| other != variable)
        };
        let own = std::env::vars_os().chain(
            variables::acting_as(self.client.membership(), name)
                .into_iter()
                .map(|(key, value)| (key.into(), value.into())),
        );
        own.filter_map(|(key, value)| Some((key.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(key, _)| is_kept(key))
            .collect()
    }
}

/// Opens a tmux session whose one window runs what is saved in `dir`. Returns its pane and its name.
async fn open_session(agent: &Name, dir: &Path) -> Result<(Pane, String)> {
    let session = format!(
        "{}-{:04x}",
        agent.as_str().replace('.', "-"),
        rand::random::<u16>()
    );
    let (termlink, dir) = (
        detach::this_program()?.display().to_string(),
        dir.display().to_string(),
    );

    let mut pane = Pane {
        socket: None,
        id: String::new(),
    };
    let new_session = [
        "new-session",
        "-d",
        "-P",
        "-F",
        "#{pane_id}",
        "-x",
        "160",
        "-y",
        "50",
        "-s",
        &session,
    ];
    let id = pane
        .tmux(
            &[
                &new_session[..],
                &["--", &termlink, "wormhole", "enter", &dir],
            ]
            .concat(),
        )
        .await?;
    id.trim().clone_into(&mut pane.id);
    Ok((pane, session))
}

const STARTS_WITHIN: Duration = Duration::from_secs(90);

/// How long a dialog may stand before its person, who is probably elsewhere, is told of it.
const DIALOG_WAIT: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(300);
