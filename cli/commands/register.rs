use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Anchor, Register};
use termlink_client::internal::Shown;
use termlink_client::job::capability;
use termlink_client::{
    Client, Code, Fingerprint, Membership, Name, Result, Session, SessionUpdater, Subscription,
    Timeout,
};
use termlink_host::agent::serving::serve_commands;
use termlink_host::agent::sessions::{self, LocalSession};
use termlink_host::agent::waking::Waker;
use termlink_host::agent::{caller, windows};
use termlink_host::sys::detach;
use termlink_host::sys::process::{self, Process};
use termlink_host::sys::signals::Stop;
use termlink_host::sys::tmux::{Pane, Prompt};
use termlink_host::variables::acting_as;

use crate::app::output::{Output, warn};
use crate::commands::context::Context;

/// Put an agent online
///
/// By itself, it stays in the foreground and prints mail as it arrives, leaving it unread. The
/// name, key and inbox outlive the session. After a hub's restart it registers again by itself.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink register --name planner --detach",
    "termlink register --name bot --on-message ./handle.sh",
].join("\n"))]
pub(crate) struct Args {
    /// The agent's name on this host
    #[arg(long)]
    name: Name,
    /// Something that peers can find it by; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<Name>,
    /// Return at once, and stay online as long as the nearest harness above, or else this shell
    #[arg(long, conflicts_with = "command")]
    detach: bool,
    #[command(flatten)]
    waking: Waking,
    /// Run this as the agent, stay online until it ends, and exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Debug, clap::Args)]
struct Waking {
    /// Run this shell command once for each piece of mail, with the message as JSON on stdin
    #[arg(long, value_name = "COMMAND", conflicts_with = "idle_prompt")]
    on_message: Option<String>,
    /// Run a failed --on-message command again up to N times, after 1s, 2s, 4s and so on
    #[arg(long, value_name = "N", requires = "on_message", conflicts_with = "idle_prompt", value_parser = clap::value_parser!(u32).range(..=MOST_RETRIES))]
    retries: Option<u32>,
    /// Type a notice of mail into a tmux pane, but only while its cursor's whole line matches this
    #[arg(long, value_name = "REGEX", requires = "tmux_pane")]
    idle_prompt: Option<Prompt>,
    /// The pane for --idle-prompt [default: this one]
    #[arg(long, value_name = "PANE", env = "TMUX_PANE", hide_env = true)]
    tmux_pane: Option<String>,
    /// The socket of that pane's server, if it is not this one's
    #[arg(
        long,
        value_name = "PATH",
        requires = "idle_prompt",
        conflicts_with = "on_message"
    )]
    tmux_socket: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Online {
    display_name: Name,
    host: Name,
    sender_id: Fingerprint,
    /// The process that holds the session.
    pid: u32,
    /// The process that it lasts as long as.
    anchor_pid: u32,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        cx.require_identity(&hub, &self.name)?;
        match cx.options.detached_for {
            Some(_) => detach::leave_terminal(),
            None if self.detach => {
                let lineage = windows::lineage(&cx.home);
                let process = caller::detached_anchor(&lineage).ok_or_else(|| {
                    Code::Invalid
                        .error("there is no shell or harness above this process")
                        .hint("Leave out `--detach`.")
                })?;
                let log = sessions::log_file(&hub, &self.name);
                return detach::again::<Online>(process.anchor.pid, &log)?.announce(cx);
            }
            None => {}
        }

        let mut stop = Stop::new()?;
        let anchor = Process::anchor_of(cx.options.detached_for.unwrap_or_else(std::process::id))?;
        let local = LocalSession::here(self.name.clone(), anchor.clone())?;
        let claim = local.claim(&hub)?;

        let client = hub.connect_as(self.name.clone()).await?;
        // Before the session begins, so that its first contact cannot slip by.
        let arrivals = client
            .with_timeout(Timeout::default())
            .mail()
            .arrivals()
            .await?;
        let waker = self.waking.clone().waker().await?;

        let plain_profile = Register {
            projects: termlink_host::code::projects::around(local.cwd.as_ref()),
            tags: self.tags.clone(),
            ..Register::new(anchor.clone(), local.cwd)
        };
        let mut profile = plain_profile.clone();
        if waker.is_some() {
            profile.capabilities.push(capability::WAKEABLE.parse()?);
        }
        let mut session = client.register(profile).await?;
        Online::new(&client, self.name.clone(), &anchor).announce(cx)?;

        tokio::spawn(serve_commands(client.clone()));
        let wakes = waker.is_some();
        if let Some(waker) = waker {
            tokio::spawn(wake(
                waker,
                client.clone(),
                session.updater(),
                plain_profile,
            ));
        }

        if !self.command.is_empty() {
            let status = self.supervise(cx, &hub, &mut session, stop).await?;
            drop(claim);
            std::process::exit(status);
        }

        let print = print_arrivals(&client, arrivals, cx.out, wakes);
        tokio::select! {
            () = stop.requested() => Ok(()),
            () = process::ended(&anchor), if self.detach => Ok(()),
            () = claim.removed() => Ok(()),
            timed_out = cx.time_limit(), if !self.detach => Err(timed_out),
            lost = session.lost() => Err(lost),
            failed = print, if !self.detach => failed,
        }
    }

    /// Runs the command to its end, and returns its status as a shell would.
    async fn supervise(
        &self,
        cx: &Context<'_>,
        hub: &Membership,
        session: &mut Session,
        mut stop: Stop,
    ) -> Result<i32> {
        let program = &self.command[0];
        let failed =
            |error| Code::Invalid.error(format!("cannot run {}: {error}", program.display()));
        let mut command = tokio::process::Command::new(program);
        let mut child = command
            .args(&self.command[1..])
            .envs(acting_as(hub, &self.name))
            .spawn()
            .map_err(failed)?;
        let process = child.id().and_then(Process::find);
        let mut online = true;
        loop {
            // Ctrl-C is not passed on: the terminal has sent it to the command too.
            tokio::select! {
                status = child.wait() => {
                    let status = status.map_err(failed)?;
                    return Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
                }
                _ = stop.terminate.recv() => {
                    if let Some(process) = &process {
                        process::terminate(&process.anchor)?;
                    }
                }
                timed_out = cx.time_limit() => {
                    if let Some(process) = &process {
                        process::terminate(&process.anchor)?;
                    }
                    return Err(timed_out);
                }
                lost = session.lost(), if online => {
                    warn(format_args!("{} is no longer online: {lost}", self.name));
                    online = false;
                }
            }
        }
    }
}

impl Waking {
    /// The way to wake the agent, if one was asked for.
    async fn waker(self) -> Result<Option<Waker>> {
        if let Some(line) = self.on_message {
            return Ok(Some(Waker::command(line, self.retries.unwrap_or(0))));
        }
        let Some((prompt, id)) = self.idle_prompt.zip(self.tmux_pane) else {
            return Ok(None);
        };

        let socket = self.tmux_socket;
        Waker::pane(Pane { socket, id }, prompt).await.map(Some)
    }
}

/// Wakes the agent for as long as that works, and then stops telling peers that it can be woken.
async fn wake(waker: Waker, client: Client, session: SessionUpdater, plain_profile: Register) {
    let error = waker.run(&client).await;
    warn(format_args!("mail no longer wakes this agent: {error}"));
    session.set(plain_profile);
}

/// Prints mail as it arrives. If the mail also `wakes` the agent, a failure here must not end that.
async fn print_arrivals(
    client: &Client,
    mut arrivals: Subscription,
    out: &Output,
    wakes: bool,
) -> Result<()> {
    loop {
        let printed = match arrivals.try_next().await {
            Ok(Some(message)) => {
                // Whoever reads the line may answer it at once.
                client.shown().note([Shown::in_passing(&message)]).await;
                out.message(&message)
            }
            Ok(None) if wakes => return std::future::pending().await,
            Ok(None) => return Ok(()),
            Err(error) => Err(error),
        };

        match printed {
            Err(error) if wakes && !out.is_closed() => warn(error.context("mail is not shown")),
            outcome => outcome?,
        }
    }
}

impl Online {
    pub(super) fn new(client: &Client, display_name: Name, anchor: &Anchor) -> Self {
        let me = client.identity();
        Self {
            display_name,
            host: me.address.host.clone(),
            sender_id: me.fingerprint(),
            pid: std::process::id(),
            anchor_pid: anchor.pid,
        }
    }

    pub(super) fn announce(&self, cx: &Context<'_>) -> Result<()> {
        let Self {
            display_name,
            host,
            sender_id,
            anchor_pid,
            ..
        } = self;
        cx.out.result(self, || {
            format!("{display_name}@{host} ({sender_id}) is online until process {anchor_pid} ends")
        })
    }
}

/// Later mail waits for a message's retries, and this many take over an hour and a half.
const MOST_RETRIES: i64 = 100;
