//! Telling a program that has no hooks of its mail.

use std::time::Duration;

use futures_util::TryStreamExt;
use termlink_client::api::{CheckIn, News, Stage};
use termlink_client::{Client, Error, Result, Timeout};

use super::notice;
use super::on_message::OnMessage;
use super::retry::{is_mail_gone, retry_until_ok};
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
        let client = client.with_timeout(Timeout::default());
        loop {
            match self.tell_of_next_mail(&client).await {
                Ok(()) => {}
                Err(error) if is_mail_gone(&error) => {
                    tokio::time::sleep(PAUSE_AFTER_GONE_MAIL).await
                }
                Err(error) => return error,
            }
        }
    }

    async fn tell_of_next_mail(&self, client: &Client) -> Result<()> {
        let news = retry_until_ok(|| fresh_mail(client)).await?;

        match &self.0 {
            Method::Command(command) => {
                for id in news.fresh {
                    command.handle(id, client).await?;
                }
            }
            Method::Pane(pane, prompt) => {
                let is_idle = pane.screen().await?.is_idle(prompt);
                if is_idle && pane.type_line(&notice::mail(news.unread)).await? {
                    retry_until_ok(|| client.mail().mark(&news.fresh, Stage::Notified)).await?;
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
        let mut arrivals = client.mail().arrivals().await?;
        let news = client.wait(CheckIn::default()).await?;
        if !news.fresh.is_empty() {
            return Ok(news);
        }
        arrivals.try_next().await?;
    }
}

/// How often a busy pane is looked at while there is mail for it.
const PANE_POLL: Duration = Duration::from_millis(500);
/// Keeps mail that is listed, and yet gone, from being asked for without pause.
const PAUSE_AFTER_GONE_MAIL: Duration = Duration::from_millis(250);
