//! Looking at a tmux pane, and typing into it only when that is safe.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::Regex;
use termlink_client::{Code, Result};
use tokio::process::Command;
use tokio::time::sleep;

/// How many lines of text a dialog may take up at the foot of a pane.
const DIALOG_LINES: usize = 10;

/// Longer than any harness counts keys as one paste.
const PAUSE: Duration = Duration::from_millis(200);
/// How many pauses a busy program gets to show what was typed, and then to take it.
const TRIES: usize = 25;

/// What harnesses show when they ask their user to decide.
static DIALOG: LazyLock<Regex> = LazyLock::new(|| {
    let signs = r"(?i)\by(es)?/no?\b|\b1\. +(yes|allow|trust|approve)|\b[23]\. +no\b|[>❯›] *\d+\. |do you (want to|trust)|would you like to|allow (once|execution|command)|esc to cancel\s*$|enter to (confirm|continue|select)";
    Regex::new(signs).expect("the pattern is fixed")
});

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Pane {
    /// None for the server that `$TMUX` names, or else the default one.
    pub(crate) socket: Option<PathBuf>,
    pub(crate) id: String,
}

/// What a pane shows.
pub(crate) struct Screen {
    lines: Vec<String>,
    /// Which of them takes input.
    input: usize,
    /// The line that the cursor is on, which may lie below all text.
    cursor: usize,
    /// Whether keys would go to tmux itself, as in copy mode, or to other panes too.
    in_mode: bool,
}

impl Pane {
    /// The pane that this process runs in, whichever one is active.
    pub(crate) fn own() -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Some(Self {
            socket: Some(variable("TMUX")?.rsplitn(3, ',').last()?.into()),
            id: variable("TMUX_PANE")?,
        })
    }

    pub(crate) async fn screen(&self) -> Result<Screen> {
        let format = "#{pane_dead}#{pane_in_mode}#{pane_synchronized} #{cursor_y}";
        let shown = self
            .tmux(&[
                "display-message",
                "-p",
                "-t",
                &self.id,
                format,
                ";",
                "capture-pane",
                "-p",
                "-t",
                &self.id,
            ])
            .await?;
        let mut lines = shown.trim_end().lines();
        let (in_mode, cursor) =
            lines.next().and_then(|first| first.split_once(' ')).unwrap_or(("1", "0"));
        if in_mode.starts_with('1') {
            return Err(Code::NotFound.error(format!("the program in pane {} has ended", self.id)));
        }
        let lines: Vec<_> = lines.map(|line| line.trim_end().to_owned()).collect();
        // A program that ends its prompt with a newline leaves the cursor below it.
        let cursor: usize = cursor.parse().unwrap_or(0);
        let input = cursor.min(lines.len().saturating_sub(1));
        Ok(Screen { lines, input, cursor, in_mode: in_mode.contains('1') })
    }

    /// Types a line, and says whether it was entered: it is not if a dialog has come up.
    ///
    /// Enter comes only once the text shows, since a harness would take it for part of a paste,
    /// and again while the text stays under the cursor, since one that is starting drops it.
    pub(crate) async fn type_line(&self, text: &str) -> Result<bool> {
        self.tmux(&["send-keys", "-t", &self.id, "-l", "--", text]).await?;
        for _ in 0..TRIES {
            let screen = self.screen().await?;
            sleep(PAUSE).await;
            if screen.is_typing(text) || screen.asks_from(screen.input) {
                break;
            }
        }
        let screen = self.screen().await?;
        if screen.asks_from(screen.input) {
            return Ok(false);
        }
        for _ in 0..TRIES {
            self.tmux(&["send-keys", "-t", &self.id, "Enter"]).await?;
            sleep(PAUSE).await;
            // The line may have been one that ends the program.
            let Ok(screen) = self.screen().await else { break };
            if !screen.is_typing(text) || screen.asks_from(screen.input) {
                break;
            }
        }
        Ok(true)
    }

    pub(crate) async fn tmux(&self, arguments: &[&str]) -> Result<String> {
        let failed = |cause: &dyn std::fmt::Display| {
            Code::Invalid
                .error(format!("tmux: {cause}"))
                .hint("Check that tmux runs, and has that pane.")
        };
        let mut command = Command::new("tmux");
        command
            .arg("-u")
            .args(self.socket.iter().flat_map(|socket| ["-S".as_ref(), socket.as_os_str()]));
        let output = command.args(arguments).output().await.map_err(|error| failed(&error))?;
        if !output.status.success() {
            return Err(failed(&String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

impl Screen {
    /// Whether the line of input is `prompt` and nothing more, so that no one is typing there.
    pub(crate) fn is_idle(&self, prompt: &Prompt) -> bool {
        let fits = |line: &String| {
            [line.clone(), format!("{line} "), line.trim().to_owned()]
                .iter()
                .any(|line| prompt.0.is_match(line))
        };
        !self.asks_from(self.input) && self.lines.get(self.input).is_some_and(fits)
    }

    /// Whether some line matches `prompt`, and no dialog is at or below the last that does.
    pub(crate) fn is_ready(&self, prompt: &Regex) -> bool {
        let found = self
            .lines
            .iter()
            .rposition(|line| prompt.is_match(line) || prompt.is_match(&format!("{line} ")));
        found.is_some_and(|at| !self.asks_from(at))
    }

    /// For a program whose prompt is not known: whether a dialog is among its last lines.
    pub(crate) fn shows_dialog(&self) -> bool {
        let with_text = (0..self.lines.len()).rev().filter(|&at| !self.lines[at].is_empty());
        self.asks_from(with_text.take(DIALOG_LINES).last().unwrap_or(0))
    }

    /// Whether `text` ends on the cursor's line, however it is wrapped and framed.
    fn is_typing(&self, text: &str) -> bool {
        let letters = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        let Some(upto) = self.lines.get(..=self.cursor) else { return false };
        !upto[self.cursor].is_empty() && letters(&upto.concat()).ends_with(&letters(text))
    }

    /// A question that ends just above line `at` is still open too.
    fn asks_from(&self, at: usize) -> bool {
        let above = at
            .checked_sub(1)
            .map(|above| &self.lines[above])
            .filter(|line| line.ends_with(['?', ']', ')', ':']));
        self.in_mode || self.lines[at..].iter().chain(above).any(|line| DIALOG.is_match(line))
    }
}

/// A pattern for a whole line.
#[derive(Clone, Debug)]
pub(crate) struct Prompt(Regex);

impl std::str::FromStr for Prompt {
    type Err = termlink_client::Error;

    fn from_str(text: &str) -> Result<Self> {
        pattern(text).and_then(|_| pattern(&format!("^(?:{text})$"))).map(Self)
    }
}

pub(crate) fn pattern(text: &str) -> Result<Regex> {
    Regex::new(text).map_err(|error| {
        Code::Invalid
            .error(format!("not a regular expression: {error}"))
            .hint("Escape its special characters with `\\`.")
    })
}
