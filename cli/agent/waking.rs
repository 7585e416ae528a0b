//! Telling a program that has no hooks of its mail.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use futures_util::TryStreamExt;
use termlink_client::api::{CheckIn, News, Stage};
use termlink_client::{Client, Code, MessageId, Patience, Result, Subscription};
use tokio::io::AsyncWriteExt;

use crate::agent::notice;
use crate::sys::tmux::{Pane, Prompt};
use crate::ui::output::warn;
use crate::variables::acting_as;

/// How often a busy pane is looked at while there is mail for it.
const PANE_POLL: Duration = Duration::from_millis(500);

/// Mail of which the agent has not been told, as it comes.
pub(crate) struct MailWatcher {
    client: Client,
    arrivals: Subscription,
}

impl MailWatcher {
    pub(crate) async fn new(client: &Client) -> Result<Self> {
        let client = client.with_patience(Patience::default());
        Ok(Self {
            arrivals: client.arrivals().await?,
            client,
        })
    }

    /// Returns at once for as long as the caller leaves such mail unmarked.
    pub(crate) async fn next(&mut self) -> Result<News> {
        loop {
            let news = self.client.wait(CheckIn::default()).await?;
            if !news.fresh.is_empty() {
                return Ok(news);
            }
            self.arrivals.try_next().await?;
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Waking {
    /// Run this shell command once for each piece of mail, with the message as JSON on stdin
    #[arg(long, value_name = "COMMAND", conflicts_with = "idle_prompt")]
    on_message: Option<String>,
    /// Type a notice of mail into a tmux pane, but only while its cursor's whole line matches this
    #[arg(long, value_name = "REGEX", requires = "tmux_pane")]
    idle_prompt: Option<Prompt>,
    /// The pane for --idle-prompt [default: this one]
    #[arg(long, value_name = "PANE", env = "TMUX_PANE", hide_env = true)]
    tmux_pane: Option<String>,
    /// The socket of that pane's server, if it is not this one's
    #[arg(long, value_name = "PATH", requires = "idle_prompt")]
    tmux_socket: Option<PathBuf>,
}

enum Method {
    Command(String),
    Pane(Pane, Prompt),
}

impl Waking {
    /// The task that wakes the agent, if a way to was asked for.
    pub(crate) async fn waker(
        self,
        client: &Client,
    ) -> Result<Option<impl Future<Output = ()> + use<>>> {
        let method = match (self.on_message, self.idle_prompt.zip(self.tmux_pane)) {
            (Some(command), _) => Method::Command(command),
            (None, Some((prompt, id))) => {
                let pane = Pane {
                    socket: self.tmux_socket,
                    id,
                };
                // A pane that is not there is refused now, and not with the first mail.
                pane.screen().await?;
                Method::Pane(pane, prompt)
            }
            (None, None) => return Ok(None),
        };

        let mut watcher = MailWatcher::new(client).await?;
        Ok(Some(async move {
            loop {
                let step = async { method.tell(watcher.next().await?, &watcher.client).await };
                match step.await {
                    Err(error)
                        if error.code == Code::Io || !termlink_client::is_transient(&error) =>
                    {
                        return warn(format_args!("mail no longer wakes this agent: {error}"));
                    }
                    _ => {}
                }
            }
        }))
    }
}

impl Method {
    async fn tell(&self, news: News, client: &Client) -> Result<()> {
        match self {
            Self::Command(command) => run(command, news.fresh[0], client).await,
            Self::Pane(pane, prompt) => {
                let is_idle = pane.screen().await?.is_idle(prompt);
                if is_idle && pane.type_line(&notice::mail(news.unread)).await? {
                    return client.mark(&news.fresh, Stage::Notified).await;
                }
                tokio::time::sleep(PANE_POLL).await;
                Ok(())
            }
        }
    }
}

/// Runs the `--on-message` command for one message.
async fn run(line: &str, id: MessageId, client: &Client) -> Result<()> {
    let failed = |error: std::io::Error| Code::Io.error(format!("cannot run the command: {error}"));
    let mut json =
        serde_json::to_vec(&client.message(id).await?).map_err(|error| failed(error.into()))?;
    json.push(b'\n');

    // Marked first, so that the hub counts what the command sends as caused by this mail.
    client
        .wait(termlink_client::api::Mark {
            ids: vec![id],
            stage: Stage::Notified,
        })
        .await?;

    let mut command = tokio::process::Command::new("sh");
    command
        .args(["-c", line])
        .stdin(Stdio::piped())
        .stdout(std::io::stderr())
        .kill_on_drop(true);
    command.envs(acting_as(
        client.membership(),
        client.identity().address.display_name(),
    ));
    let mut child = command.spawn().map_err(failed)?;
    if let Some(mut stdin) = child.stdin.take() {
        // The command is free to ignore its input.
        let _ = stdin.write_all(&json).await;
    }

    match child.wait().await.map_err(failed)? {
        status if status.success() => {}
        // The shell could not run it at all, so the rest of the mail must not be spent on it.
        status if matches!(status.code(), Some(126 | 127)) => {
            return Err(Code::Io.error(format!("--on-message cannot be run ({status})")));
        }
        status => warn(format_args!(
            "--on-message ended with {status} for {id}, which stays in the inbox"
        )),
    }
    Ok(())
}
