//! Telling a program that has no hooks of its mail.

use std::time::Duration;

use futures_util::TryStreamExt;
use termlink_client::api::{CheckIn, News, Stage};
use termlink_client::{Client, Code, Error, Patience, Result};

use super::notice;
use super::on_message::OnMessage;
use crate::sys::tmux::{Pane, Prompt};

/// Tells an agent of its mail, by running a command or by typing into its pane.
pub struct Waker(Method);

enum Method {
    Command(OnMessage),
    Pane(Pane, Prompt),
}

impl Waker {
    /// Runs a shell command for each piece of mail, and up to `retries` more times if it fails.
    pub fn command(line: String, retries: u32) -> Self {
        Self(Method::Command(OnMessage { line, retries }))
    }

    /// Types a notice into a pane while it shows `prompt`. It fails if there is no such pane.
    pub async fn pane(pane: Pane, prompt: Prompt) -> Result<Self> {
        pane.screen().await?;
        Ok(Self(Method::Pane(pane, prompt)))
    }

    /// Tells the agent of its mail. It returns, with the reason, only once that can work no more.
    pub async fn run(&self, client: &Client) -> Error {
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
            tracing::warn!("mail waits until this passes: {error}");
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
