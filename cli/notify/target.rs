//! Each service's format. In none can a peer's text become a header, markup or a command.

use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::http::{self, Url};
use super::notification::Notification;
use crate::app::attention::Kind;

pub(crate) enum Target {
    Ntfy(Url),
    Slack(Url),
    Webhook(Url),
    /// A shell command.
    Exec(String),
}

/// Why a target has not taken a notification.
pub(super) struct Refusal {
    pub(super) reason: String,
    pub(super) retry_after: Option<Duration>,
    /// Whether the target has found fault with what was sent.
    pub(super) is_about_content: bool,
}

impl Refusal {
    pub(super) fn because(reason: impl ToString) -> Self {
        Self {
            reason: reason.to_string(),
            retry_after: None,
            is_about_content: false,
        }
    }
}

impl Target {
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Ntfy(_) => "ntfy",
            Self::Slack(_) => "slack",
            Self::Webhook(_) => "webhook",
            Self::Exec(_) => "exec",
        }
    }

    pub(super) fn address(&self) -> String {
        match self {
            Self::Ntfy(url) | Self::Slack(url) | Self::Webhook(url) => url.0.to_string(),
            Self::Exec(command) => command.clone(),
        }
    }

    pub(super) async fn send(&self, notification: &Notification) -> Result<(), Refusal> {
        let as_json = || vec![("Content-Type", "application/json".to_owned())];
        match self {
            Self::Ntfy(url) => {
                let body = short_text(notification).unwrap_or(notification.title.clone());
                http::post(url, ntfy_headers(notification), body).await
            }
            Self::Slack(url) => http::post(url, as_json(), slack_message(notification)).await,
            Self::Webhook(url) => http::post(url, as_json(), json!(notification).to_string()).await,
            Self::Exec(command) => run(command, format!("{}\n", json!(notification))).await,
        }
    }
}

/// These hold only names and ids, which are ASCII. The text goes in the body.
fn ntfy_headers(notification: &Notification) -> Vec<(&'static str, String)> {
    let is_blocking = notification.kind >= Kind::Question;
    let mut headers = vec![
        ("Content-Type", "text/plain; charset=utf-8".to_owned()),
        ("Title", notification.title.clone()),
        ("Priority", if is_blocking { "4" } else { "3" }.to_owned()),
    ];
    headers.extend(notification.link.clone().map(|link| ("Click", link)));
    headers
}

fn slack_message(notification: &Notification) -> String {
    // Slack gives these three a meaning, as in `<!channel>`, even in a message without markup.
    let escaped = |text: &str| {
        text.replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
    };

    let mut lines = vec![escaped(&notification.title)];
    lines.extend(short_text(notification).as_deref().map(escaped));
    lines.extend(notification.link.as_deref().map(escaped));
    let message = json!({
        "text": lines.join("\n"),
        "mrkdwn": false,
        "link_names": false,
        "unfurl_links": false,
        "unfurl_media": false,
    });
    message.to_string()
}

fn short_text(notification: &Notification) -> Option<String> {
    let text = notification
        .text
        .as_deref()
        .filter(|text| !text.trim().is_empty())?;
    let end = text.floor_char_boundary(PUSHED_BYTES);
    let ellipsis = if end < text.len() { "…" } else { "" };
    Some(format!("{}{ellipsis}", &text[..end]))
}

async fn run(command: &str, input: String) -> Result<(), Refusal> {
    let mut child = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::piped())
        .stdout(std::io::stderr())
        .kill_on_drop(true)
        .spawn()
        .map_err(Refusal::because)?;

    let running = async {
        if let Some(mut stdin) = child.stdin.take() {
            // A command is free not to read it.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        child.wait().await
    };
    match tokio::time::timeout(COMMAND_TIME, running).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(Refusal::because(format!("the command ended with {status}"))),
        Ok(Err(error)) => Err(Refusal::because(error)),
        Err(_elapsed) => Err(Refusal::because("the command ran for over a minute")),
    }
}

/// ntfy turns a body of over 4,096 bytes into an attachment, and a phone shows far less.
const PUSHED_BYTES: usize = 2000;
const COMMAND_TIME: Duration = Duration::from_secs(60);
