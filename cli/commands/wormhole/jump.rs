use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;
use serde::Serialize;
use termlink_client::api::Anchor;
use termlink_client::{Code, Error, Membership, Name, Result};
use termlink_host::agent::{caller, sessions, windows};
use termlink_host::harness::Harness;
use termlink_host::harness::headless::Launch;
use termlink_host::sys::detach;
use termlink_host::sys::process::Process;
use termlink_host::sys::tmux::Pane;
use termlink_host::variables;
use termlink_host::wormhole::{self, Jump};
use tokio::time::{Instant, sleep};

use crate::app::input;
use crate::app::output::note;
use crate::commands::context::Context;
use crate::commands::harness_flags::harness_parser;

const POLL: Duration = Duration::from_millis(150);
/// How long a harness may take to show its prompt, apart from the time that a dialog is up.
const STARTING: Duration = Duration::from_secs(60);
const TYPING_ATTEMPTS: usize = 3;

/// Move this conversation into a fresh agent in a new tmux window
///
/// The new agent restores the note and acts as this one's identity. This one is asked to quit only
/// when the new one runs `wormhole done`.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink wormhole jump --handoff note.md --harness claude")]
pub(crate) struct Args {
    /// The note that holds the conversation; `-` is stdin
    #[arg(long, value_name = "FILE", visible_alias = "file")]
    handoff: PathBuf,
    /// The harness to start. What follows `--` is then its arguments
    #[arg(long, value_parser = harness_parser())]
    harness: Option<Harness>,
    /// What a line of the new window matches once the agent takes input [default: the harness's prompt]
    #[arg(long, value_name = "REGEX", value_parser = termlink_host::sys::tmux::pattern)]
    ready: Option<Regex>,
    /// What makes this agent quit
    #[arg(long, value_name = "TEXT", default_value = "/quit")]
    quit: String,
    /// The command to start, without --harness
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Serialize)]
struct Jumped {
    id: String,
    window: String,
    note: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (id, dir) = wormhole::prepare(
            &cx.home,
            &input::utf8(input::legible(input::body(&self.handoff)?)?)?,
        )?;
        let note = wormhole::note_in(&dir);
        let window = self.jump(cx, &dir).await.map_err(|error| {
            cx.out
                .attach(&serde_json::json!({ "data": { "id": id, "note": note } }));
            let hint = format!(
                "{} This agent goes on. To move by hand, have a new one read {}.",
                error.hint,
                note.display()
            );
            error.hint(hint)
        })?;
        let report = Jumped { id, window, note };
        cx.out.data(&report, || {
            format!(
                "the conversation goes on in window {}; do no more work here",
                report.window
            )
        })
    }

    async fn jump(self, cx: &Context<'_>, dir: &Path) -> Result<String> {
        let origin = Pane::own().ok_or_else(|| {
            Code::Invalid
                .error("this is not running in tmux")
                .hint("The wormhole needs a tmux window.")
        })?;
        let jump = self.plan(cx, dir, origin)?;
        let ready = self.ready_pattern().ok_or_else(no_launcher)?;
        jump.save(dir)?;

        let window = format!("worm-{}", dir.file_name().unwrap_or_default().display());
        let pane = open_window(&jump.origin, &window, dir).await?;
        let instruction = format!(
            "Read {} and follow it.",
            wormhole::bootstrap_in(dir).display()
        );

        let mut entered = false;
        for _ in 0..TYPING_ATTEMPTS {
            await_prompt(&pane, &ready, &window, cx.options.timeout).await?;
            entered = wormhole::enter_line(&pane, &instruction, dir).await?;

            // A harness that is still starting may show its prompt and drop all that is typed.
            if entered || pane.screen().await?.shows(&instruction) {
                break;
            }
        }
        if !entered {
            return Err(Code::Conflict
                .error(format!(
                    "the instruction was typed into {window}, but not entered"
                ))
                .hint("Answer any dialog there. If the instruction then shows, press Enter."));
        }

        pane.tmux(&["select-window", "-t", &pane.id]).await?;
        Ok(window)
    }

    /// What the new window is to run, and what it will need in order to retire this agent.
    fn plan(&self, cx: &Context<'_>, dir: &Path, origin: Pane) -> Result<Jump> {
        let mut launch = Launch::default();
        let mut command = Vec::new();
        if let Some(harness) = self.harness {
            harness
                .adapter()
                .allow_reading_in_window(dir, &mut launch)?;
            command.push(harness.to_string());
        }
        command.extend(self.command.clone());
        command.extend(
            launch
                .arguments
                .iter()
                .map(|word| word.to_string_lossy().into_owned()),
        );

        let program = command.first().filter(|_| self.ready_pattern().is_some());
        let program = program.ok_or_else(no_launcher)?;
        if which::which(program).is_err() {
            return Err(Code::NotFound
                .error(format!("cannot find {program}"))
                .hint("Check that it is installed."));
        }

        let mut environment = inherited_environment();
        let mut set = |name: &str, value: String| environment.insert(name.to_owned(), value);
        set(variables::HOME, cx.home.path().display().to_string());
        set(variables::WORMHOLE, dir.display().to_string());
        for (name, value) in launch.environment {
            set(name, value);
        }

        let mut session = None;
        if let Ok(hub) = cx.hub() {
            set(variables::HUB, hub.profile.label.to_string());
            if let Some(agent) = cx.caller(&hub)?.agent {
                set(variables::AGENT, agent.to_string());
                session = own_session(cx, &hub, &agent)?;
            }
        }

        Ok(Jump {
            origin,
            process: caller::agent_process(&cx.home)?,
            session,
            jump_command: Some(Process::anchor_of(std::process::id())?),
            quit: self.quit.clone(),
            opening: wormhole::Opening {
                command,
                cwd: sessions::working_directory()?,
                environment,
            },
        })
    }

    fn ready_pattern(&self) -> Option<Regex> {
        let of_harness = || Regex::new(self.harness?.adapter().ready_pattern()).ok();
        self.ready.clone().or_else(of_harness)
    }
}

fn no_launcher() -> Error {
    Code::Invalid
        .error("there is no known way to start the new agent")
        .hint("Give `--harness H`, or `--ready REGEX -- COMMAND`.")
}

/// The variables that tell a harness where programs are, and which of its user's profiles to use.
fn inherited_environment() -> BTreeMap<String, String> {
    let profiles = Harness::all().flat_map(|harness| harness.adapter().config_variables());
    let names = ["PATH", variables::TIMEOUT].iter().chain(profiles);
    names
        .filter_map(|&name| Some((name.to_owned(), std::env::var(name).ok()?)))
        .collect()
}

/// The anchor of the agent's session, if this command runs under it. A session that merely shares
/// the directory is another process's, and is not given away.
fn own_session(cx: &Context<'_>, hub: &Membership, agent: &Name) -> Result<Option<Anchor>> {
    let lineage = windows::lineage(&cx.home);
    let is_above = |anchor: &Anchor| lineage.iter().any(|process| process.anchor == *anchor);

    let own = sessions::live(hub)?
        .into_iter()
        .filter(|session| session.name == *agent);
    Ok(own.map(|session| session.anchor).find(is_above))
}

/// Opens a window in the origin's own tmux session, which need not be the active one.
async fn open_window(origin: &Pane, name: &str, dir: &Path) -> Result<Pane> {
    let session = origin
        .tmux(&["display-message", "-p", "-t", &origin.id, "#{session_id}:"])
        .await?;
    let termlink = detach::this_program()?.display().to_string();
    let dir = dir.display().to_string();

    let new_window = ["new-window", "-d", "-P", "-F", "#{pane_id}"];
    let place = ["-t", session.trim(), "-n", name];
    let command = ["--", &termlink, "wormhole", "enter", &dir];
    let id = origin
        .tmux(&[&new_window[..], &place, &command].concat())
        .await?;
    Ok(Pane {
        socket: origin.socket.clone(),
        id: id.trim().to_owned(),
    })
}

async fn await_prompt(
    pane: &Pane,
    ready: &Regex,
    window: &str,
    timeout: Option<Duration>,
) -> Result<()> {
    let mut deadline = Instant::now() + timeout.unwrap_or(STARTING);
    let mut was_ready = false;
    let mut user_knows_of_dialog = false;

    while Instant::now() < deadline {
        let screen = pane.screen().await.map_err(|_| {
            Code::Other
                .error("the new agent ended before it showed its prompt")
                .hint("Start it by hand to see why.")
        })?;

        // Twice in a row, since a harness may draw its prompt just before a dialog.
        let is_ready = screen.is_ready(ready);
        if was_ready && is_ready {
            return Ok(());
        }
        was_ready = is_ready;

        if !is_ready && screen.shows_dialog() {
            if timeout.is_none() {
                deadline = Instant::now() + STARTING;
            }
            if !user_knows_of_dialog {
                note(format_args!(
                    "Window {window} shows a dialog, which is the user's to answer. Nothing is typed until then."
                ));
                user_knows_of_dialog = true;
            }
        }
        sleep(POLL).await;
    }

    Err(Code::TimedOut
        .error(format!(
            "the new agent in {window} has not shown its prompt, and was told nothing"
        ))
        .hint("Look at that window."))
}
