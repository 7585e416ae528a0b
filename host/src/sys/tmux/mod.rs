//! Looking at a tmux pane, and typing into it only when that is safe.

mod draft;
mod screen;

use std::fmt::Display;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use termlink_client::{Code, Error, Result};
use tokio::process::Command;
use tokio::time::sleep;

pub(crate) use self::draft::Typed;
pub use self::screen::{Prompt, Screen, pattern};

/// A pane of a tmux server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    /// None for the server that `$TMUX` names, or else the default one.
    pub socket: Option<PathBuf>,
    /// tmux's name for the pane, such as `%3`.
    pub id: String,
}

impl Pane {
    /// The variables by which tmux tells a process where it runs.
    pub(crate) const VARIABLES: [&str; 2] = ["TMUX", "TMUX_PANE"];

    /// The pane that this process runs in, whichever one is active.
    pub fn own() -> Option<Self> {
        Self::from_environment(|name| std::env::var(name).ok())
    }

    /// The pane of a process whose environment `variable` reads.
    pub(crate) fn from_environment(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let [server, id] =
            Self::VARIABLES.map(|name| variable(name).filter(|value| !value.is_empty()));

        // The socket's path is followed by the server's pid and the session's number.
        let socket = server?.rsplitn(3, ',').last()?.into();
        Some(Self {
            socket: Some(socket),
            id: id?,
        })
    }

    /// The id of the process that tmux started in this pane.
    pub async fn pid(&self) -> Option<u32> {
        let shown = self
            .tmux(&["display-message", "-p", "-t", &self.id, "#{pane_pid}"])
            .await;
        shown.ok()?.trim().parse().ok()
    }

    /// What the pane shows now. It fails if the pane is gone.
    pub async fn screen(&self) -> Result<Screen> {
        let format = "#{pane_dead} #{pane_in_mode} #{pane_synchronized} \
                      #{cursor_y} #{cursor_x} #{pane_height} #{pane_width}";
        let describe = ["display-message", "-p", "-t", &self.id, format];
        let capture = ["capture-pane", "-p", "-e", "-t", &self.id];
        let shown = self
            .tmux(&[&describe[..], &[";"], &capture].concat())
            .await?;

        let (description, content) = shown.split_once('\n').unwrap_or_default();
        let numbers: Vec<u16> = description.split(' ').flat_map(str::parse).collect();
        match numbers[..] {
            [0, in_mode, synchronized, row, column, height, width] => {
                let keys_are_diverted = in_mode > 0 || synchronized > 0;
                Ok(Screen::new(
                    content,
                    (height, width),
                    (row, column),
                    keys_are_diverted,
                ))
            }
            _ => Err(Code::NotFound.error(format!("the program in pane {} has ended", self.id))),
        }
    }

    /// Types a line, and says whether it was entered.
    ///
    /// Enter is pressed only while the text shows at the cursor, since it would otherwise answer
    /// whatever dialog has the keyboard. It is pressed again for as long as the text stays there,
    /// since a harness that is starting drops it.
    pub(crate) async fn type_line(&self, text: &str) -> Result<bool> {
        self.type_line_if(text, |screen| screen.is_typing(text))
            .await
    }

    async fn type_line_if(&self, text: &str, shows: impl Fn(&Screen) -> bool) -> Result<bool> {
        // tmux takes a final semicolon for the end of its own command.
        let escaped = match text.strip_suffix(';') {
            Some(start) => format!("{start}\\;"),
            None => text.to_owned(),
        };
        self.tmux(&["send-keys", "-t", &self.id, "-l", "--", &escaped])
            .await?;

        for _ in 0..TRIES {
            let screen = self.screen().await?;
            sleep(PAUSE).await;
            if shows(&screen) || screen.asks_at_cursor() {
                break;
            }
        }

        self.enter_while(shows).await
    }

    /// Enters `text` if it was typed earlier and still stands at the cursor, and says whether it did.
    pub(crate) async fn enter_typed(&self, text: &str) -> Result<bool> {
        self.enter_while(|screen| screen.is_typing(text)).await
    }

    async fn enter_while(&self, shows: impl Fn(&Screen) -> bool) -> Result<bool> {
        let mut entered = false;
        for _ in 0..TRIES {
            let screen = match self.screen().await {
                Ok(screen) => screen,
                // The line may have been one that ends the program.
                Err(_) if entered => break,
                Err(error) => return Err(error),
            };
            if !shows(&screen) || screen.asks_at_cursor() {
                break;
            }

            self.tmux(&["send-keys", "-t", &self.id, "Enter"]).await?;
            entered = true;
            sleep(PAUSE).await;
        }
        Ok(entered)
    }

    /// Runs a tmux command on this pane's server, and returns its output.
    pub async fn tmux(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new("tmux");
        command.arg("-u");
        if let Some(socket) = &self.socket {
            command.arg("-S").arg(socket);
        }

        let output = command.args(arguments).output().await.map_err(failure)?;
        if !output.status.success() {
            return Err(failure(String::from_utf8_lossy(&output.stderr).trim()));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn failure(cause: impl Display) -> Error {
    Code::Invalid
        .error(format!("tmux: {cause}"))
        .hint("Check that tmux runs, and has that pane.")
}

/// Longer than any harness counts keys as one paste.
const PAUSE: Duration = Duration::from_millis(200);
/// How many pauses a busy program gets to show what was typed, and then to take it.
const TRIES: usize = 25;
