use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use regex_lite::Regex;
use serde::Serialize;
use termlink_client::{Code, Result};
use tokio::time::{Instant, sleep};

use crate::agent::sessions;
use crate::agent::{caller, windows};
use crate::context::Context;
use crate::harness::Harness;
use crate::harness::headless::Launch;
use crate::sys::detach;
use crate::sys::tmux::Pane;
use crate::ui::input;
use crate::ui::output::note;
use crate::variables;
use crate::wormhole::{self, Jump};

const POLL: Duration = Duration::from_millis(150);
/// How long a harness may take to show its prompt, apart from the time that a dialog is up.
const STARTING: Duration = Duration::from_secs(60);
const TYPING_ATTEMPTS: usize = 3;

/// Move this conversation into a fresh agent in a new tmux window
///
/// The new agent restores the note and acts as this one's identity. This one is asked to quit only
/// when the new one runs `wormhole done`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The note that holds the conversation; `-` is stdin
    #[arg(long, value_name = "FILE")]
    handoff: PathBuf,
    /// The harness to start. What follows `--` is then its arguments
    #[arg(long)]
    harness: Option<Harness>,
    /// What a line of the new window matches once the agent takes input [default: the harness's prompt]
    #[arg(long, value_name = "REGEX", value_parser = crate::sys::tmux::pattern)]
    ready: Option<Regex>,
    /// What makes this agent quit
    #[arg(long, value_name = "TEXT", default_value = "/quit")]
    quit: String,
    /// The command to start, without --harness
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    id: String,
    window: String,
    note: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (id, dir) = wormhole::prepare(&cx.home, &input::text(&self.handoff)?)?;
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
        let report = Report { id, window, note };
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
        let mut launch = Launch::default();
        if let Some(harness) = self.harness {
            harness.adapter().allow_reading(dir, &mut launch);
        }
        let mut command: Vec<_> = self.harness.iter().map(Harness::to_string).collect();
        command.extend(self.command);
        command.extend(
            launch
                .arguments
                .iter()
                .map(|word| word.to_string_lossy().into_owned()),
        );

        let ready = self
            .ready
            .or_else(|| Regex::new(self.harness?.adapter().ready_pattern()).ok());
        let (Some(program), Some(ready)) = (command.first(), ready) else {
            return Err(Code::Invalid
                .error("there is no known way to start the new agent")
                .hint("Give `--harness H`, or `--ready REGEX -- COMMAND`."));
        };
        if which::which(program).is_err() {
            return Err(Code::NotFound
                .error(format!("cannot find {program}"))
                .hint("Check that it is installed."));
        }

        // These tell a harness where programs are, and which of its user's profiles to use.
        let profiles = Harness::all().flat_map(|harness| harness.adapter().config_variables());
        let mut environment: BTreeMap<_, _> = ["PATH", variables::TIMEOUT]
            .into_iter()
            .chain(profiles.copied())
            .filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)))
            .collect();
        environment.extend(
            [
                (variables::HOME, cx.home.path()),
                (variables::WORMHOLE, dir),
            ]
            .map(|(name, path)| (name.to_owned(), path.display().to_string())),
        );
        environment.extend(
            launch
                .environment
                .into_iter()
                .map(|(name, value)| (name.into(), value)),
        );

        let lineage = windows::lineage(&cx.home);
        let mut session = None;
        if let Ok(hub) = cx.hub() {
            environment.insert(variables::HUB.to_owned(), hub.profile.label.to_string());
            let agent = cx.caller(&hub)?.agent;
            // A session that merely shares the directory is another process's.
            let mut own = sessions::live(&hub)?
                .into_iter()
                .filter(|session| Some(&session.name) == agent.as_ref());
            session = own
                .find(|session| lineage.iter().any(|above| above.anchor == session.anchor))
                .map(|session| session.anchor);
            environment.extend(agent.map(|name| (variables::AGENT.to_owned(), name.to_string())));
        }
        let cwd = sessions::working_directory()?;
        Jump {
            origin: origin.clone(),
            process: caller::agent_process(&cx.home)?,
            session,
            quit: self.quit,
            command,
            cwd,
            environment,
        }
        .save(dir)?;

        // By the pane, since the active window and session may be others.
        let session = origin
            .tmux(&["display-message", "-p", "-t", &origin.id, "#{session_id}:"])
            .await?;
        let window = format!("worm-{}", dir.file_name().unwrap_or_default().display());
        let (termlink, dir_text) = (
            detach::this_program()?.display().to_string(),
            dir.display().to_string(),
        );
        let open = [
            "new-window",
            "-d",
            "-P",
            "-F",
            "#{pane_id}",
            "-t",
            session.trim(),
            "-n",
            &window,
            "--",
            &termlink,
            "wormhole",
            "enter",
            &dir_text,
        ];
        let pane = Pane {
            id: origin.tmux(&open).await?.trim().to_owned(),
            ..origin
        };
        let instruction = format!(
            "Read {} and follow it.",
            wormhole::bootstrap_in(dir).display()
        );
        let mut entered = false;
        for _ in 0..TYPING_ATTEMPTS {
            await_prompt(&pane, &ready, &window, cx.options.timeout).await?;
            entered = pane.type_line(&instruction).await?;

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
        pane.tmux(&["select-window", "-t", &pane.id])
            .await
            .map(|_| window)
    }
}

async fn await_prompt(
    pane: &Pane,
    ready: &Regex,
    window: &str,
    timeout: Option<Duration>,
) -> Result<()> {
    let (mut deadline, mut told, mut ready_before) =
        (Instant::now() + timeout.unwrap_or(STARTING), false, false);
    while Instant::now() < deadline {
        let screen = pane.screen().await.map_err(|_| {
            Code::Other
                .error("the new agent ended before it showed its prompt")
                .hint("Start it by hand to see why.")
        })?;
        // Twice in a row, since a harness may draw its prompt just before a dialog.
        if std::mem::replace(&mut ready_before, screen.is_ready(ready)) && ready_before {
            return Ok(());
        }
        if !ready_before && screen.shows_dialog() {
            deadline = if timeout.is_some() {
                deadline
            } else {
                Instant::now() + STARTING
            };
            if !std::mem::replace(&mut told, true) {
                note(format_args!(
                    "Window {window} shows a dialog, which is the user's to answer. Nothing is typed until then."
                ));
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
