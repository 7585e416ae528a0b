//! Telling a program that has no hooks of its mail.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::TryStreamExt;
use termlink_client::api::{CheckIn, News, Stage};
use termlink_client::{Client, Code, Error, Patience, Result};

use super::notice;
use super::on_message::OnMessage;
use crate::sys::tmux::{Pane, Prompt};
use crate::ui::output::warn;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Waking {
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

impl Waking {
    /// The way to wake the agent, if one was asked for.
    pub(crate) async fn waker(self) -> Result<Option<Waker>> {
        if let Some(line) = self.on_message {
            let retries = self.retries.unwrap_or(0);
            return Ok(Some(Waker(Method::Command(OnMessage { line, retries }))));
        }
        let Some((prompt, id)) = self.idle_prompt.zip(self.tmux_pane) else {
            return Ok(None);
        };

        let pane = Pane {
            socket: self.tmux_socket,
            id,
        };
        // A pane that is not there is refused now, and not with the first mail.
        pane.screen().await?;
        Ok(Some(Waker(Method::Pane(pane, prompt))))
    }
}

pub(crate) struct Waker(Method);

enum Method {
    Command(OnMessage),
    Pane(Pane, Prompt),
}

impl Waker {
    /// Tells the agent of its mail. It returns, with the reason, only once that can work no more.
    pub(crate) async fn run(&self, client: &Client) -> Error {
        let client = client.with_patience(Patience::default());
        loop {
            match self.tell_of_next_mail(&client).await {
                Ok(()) => {}
                Err(error) if is_mail_gone(&error) => tokio::time::sleep(FIRST_PAUSE).await,
                Err(error) => return error,
            }
        }
    }

    async fn tell_of_next_mail(&self, client: &Client) -> Result<()> {
        let news = persist(|| fresh_mail(client)).await?;

        match &self.0 {
            Method::Command(command) => {
                for id in news.fresh {
                    command.handle(id, client).await?;
                }
            }
            Method::Pane(pane, prompt) => {
                let is_idle = pane.screen().await?.is_idle(prompt);
                if is_idle && pane.type_line(&notice::mail(news.unread)).await? {
                    persist(|| client.mark(&news.fresh, Stage::Notified)).await?;
                } else {
                    tokio::time::sleep(PANE_POLL).await;
                }
            }
        }
        Ok(())
    }
}

/// Waits until there is mail of which the agent has not been told.
async fn fresh_mail(client: &Client) -> Result<News> {
    loop {
        // Arrivals are followed from now on, so those of a backlog do not each cause a check-in.
        let mut arrivals = client.arrivals().await?;
        let news = client.wait(CheckIn::default()).await?;
        if !news.fresh.is_empty() {
            return Ok(news);
        }
        arrivals.try_next().await?;
    }
}

/// Repeats a step until it works, as it will once a full disk has room again.
///
/// It fails only if the step's mail is gone, or the hub no longer accepts the agent.
pub(super) async fn persist<T, F>(step: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut pause = FIRST_PAUSE;
    loop {
        let error = match step().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let is_refused = matches!(
            error.code,
            Code::Revoked | Code::Retired | Code::NotEnrolled
        );
        if is_refused || is_mail_gone(&error) {
            return Err(error);
        }

        if pause == FIRST_PAUSE {
            warn(format_args!("mail waits until this passes: {error}"));
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Whether mail that the hub listed has since expired, been deleted or been lost in a restore.
fn is_mail_gone(error: &Error) -> bool {
    matches!(
        error.code,
        Code::NotFound | Code::UnknownTopic | Code::Forbidden | Code::Conflict
    )
}

/// How often a busy pane is looked at while there is mail for it.
const PANE_POLL: Duration = Duration::from_millis(500);
/// The pause after a step's first failure. Each further pause is twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// Later mail waits for a message's retries, and this many take over an hour and a half.
const MOST_RETRIES: i64 = 100;
