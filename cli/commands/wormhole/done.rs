use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use termlink_client::api::Anchor;
use termlink_client::{Code, Result, files};
use termlink_host::agent::exclusions::Exclusion;
use termlink_host::agent::holder::{self, Order};
use termlink_host::agent::{sessions, windows};
use termlink_host::harness::Harness;
use termlink_host::sys::process::{self, Process};
use termlink_host::sys::tmux::Pane;
use termlink_host::wormhole::{self, Jump};

use crate::app::output::warn;
use crate::commands::context::Context;

/// How long the origin gets to quit before its pane is looked at.
const QUITTING: Duration = Duration::from_secs(5);
/// After so many looks, it is reported as still running. A busy machine needs more than one.
const LOOKS: usize = 3;
/// How long `jump` gets to end, if the new agent is the quicker.
const JUMP_ENDING: Duration = Duration::from_secs(30);

/// In the new window: take over the session, and ask the old agent to quit. It acts only once
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink wormhole done")]
pub(crate) struct Args {
    /// How the work stands
    #[arg(long, default_value = "running", value_parser = ["running", "completed", "blocked", "gate"])]
    outcome: String,
}

#[derive(Serialize)]
struct Completion {
    id: String,
    outcome: String,
    note: PathBuf,
    /// Whether this call is the one that acted.
    acted: bool,
    session_moved: bool,
    origin: Option<Origin>,
    /// The file with what the user had typed and not sent, if there was any.
    draft: Option<PathBuf>,
}

impl Completion {
    fn text(&self, pane: &str) -> String {
        let origin = match self.origin {
            None => "This jump was completed before; nothing more was done.".to_owned(),
            Some(Origin::Exited) => "The jump is complete, and the old agent has quit.".to_owned(),
            Some(Origin::StillRunning) => format!(
                "The jump is complete. The old agent in pane {pane} was asked to quit, and still runs."
            ),
            Some(Origin::Gone) => format!(
                "The jump is complete. The old agent is no longer in charge of pane {pane}, so nothing was typed."
            ),
            Some(Origin::Dialog) => format!(
                "The jump is complete. Pane {pane} shows a dialog, so the user must quit the old agent."
            ),
        };

        match &self.draft {
            Some(file) => format!(
                "{origin}\nThe user had typed a draft, which was not sent. Tell them that it is in {}.",
                file.display()
            ),
            None => origin,
        }
    }
}

/// What became of the old agent.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Origin {
    Exited,
    StillRunning,
    /// Nothing was typed: it is no longer the process that jumped.
    Gone,
    /// It shows a dialog, or did not show what was typed, so its user must quit it.
    Dialog,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let dir = wormhole::current().ok_or_else(|| {
            Code::Invalid
                .error("this is not a wormhole's new window")
                .hint("Run it in the window that `termlink wormhole jump` opened.")
        })?;

        let jump = Jump::load(&dir)?;
        let note = wormhole::note_in(&dir);
        let id = dir.file_name().unwrap_or_default().display().to_string();
        let acted = files::create(&wormhole::done_in(&dir), self.outcome.as_bytes())?;
        let mut report = Completion {
            id,
            outcome: self.outcome,
            note,
            acted,
            session_moved: false,
            origin: None,
            draft: None,
        };
        if acted {
            report.session_moved = move_session(cx, &jump, &dir).unwrap_or_else(|error| {
                warn(format_args!("the session has not moved: {error}"));
                false
            });
            let pong = format!(
                "[PONG worm] jump complete; report: {}",
                report.note.display()
            );
            report.origin = Some(retire(&jump, &pong, &dir).await);
            report.draft = Some(wormhole::draft_in(&dir)).filter(|file| file.exists());
        }
        cx.out.data(&report, || report.text(&jump.origin.id))
    }
}

/// Says whether there was a session to move. The agent is never offline in between.
fn move_session(cx: &Context<'_>, jump: &Jump, dir: &Path) -> Result<bool> {
    let (Ok(hub), Some(name), Some(from)) = (cx.hub(), jump.agent(), &jump.session) else {
        return Ok(false);
    };
    if let Some(other) = sessions::live(&hub)?
        .iter()
        .find(|session| session.name == name && session.anchor != *from)
    {
        return Err(Code::Conflict.error(format!("process {} has it by now", other.anchor.pid)));
    }
    let arrived: Anchor = files::read_json(&wormhole::arrival_in(dir))?
        .ok_or_else(|| Code::NotFound.error("no agent has arrived"))?;
    // A launcher may run the harness as its child, and hooks know the harness.
    let harness = windows::lineage(&cx.home)
        .into_iter()
        .take_while(|above| above.anchor != arrived)
        .find(|above| Harness::of(above).is_some())
        .map_or(arrived, |harness| harness.anchor);

    Exclusion::Departed.record(&hub, &jump.process.anchor)?;
    let order = Order {
        name,
        tags: Vec::new(),
        anchor: harness.clone(),
        harness,
        dir: jump.opening.cwd.to_string_lossy().into_owned(),
        take_over: true,
    };
    holder::start(&hub, &order)?;
    Ok(true)
}

/// Tells the old agent that the jump is complete, and then asks it to quit.
async fn retire(jump: &Jump, pong: &str, dir: &Path) -> Origin {
    let Jump {
        origin,
        process,
        quit,
        ..
    } = jump;

    // Its last line would land in the middle of what is typed.
    if let Some(command) = &jump.jump_command {
        let _ = tokio::time::timeout(JUMP_ENDING, process::ended(command)).await;
    }

    for (line, if_gone) in [(pong, Origin::Gone), (quit, Origin::Exited)] {
        match type_to(origin, process, line, dir).await {
            Ok(true) => {}
            Ok(false) => return Origin::Dialog,
            Err(_) if !process::is_alive(&process.anchor) => return if_gone,
            Err(_) => return Origin::Gone,
        }
        // The agent's answer to the line may itself be a dialog.
        tokio::time::sleep(Duration::from_millis(200)).await;
    }

    for _ in 0..LOOKS {
        let quitting = tokio::time::timeout(QUITTING, process::ended(&process.anchor));
        if quitting.await.is_ok() {
            return Origin::Exited;
        }

        // Quitting may itself need an answer, as when a background shell runs.
        let screen = origin.screen().await;
        if screen.is_ok_and(|screen| screen.shows_dialog()) {
            return Origin::Dialog;
        }
    }
    Origin::StillRunning
}

/// Types a line to the old agent, and says whether it was entered.
async fn type_to(pane: &Pane, process: &Process, line: &str, dir: &Path) -> Result<bool> {
    if !process.has_terminal() {
        return Err(Code::NotFound.error("the old agent is gone"));
    }
    Ok(!pane.screen().await?.shows_dialog() && wormhole::enter_line(pane, line, dir).await?)
}
