//! The `--on-message` command, which runs once for each piece of mail.

use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use termlink_client::api::{Mark, Stage, Track};
use termlink_client::internal::Pauses;
use termlink_client::{Client, Code, Error, MessageId, MessageWithFiles, Result};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::retry::retry_until_ok;
use crate::observer::Logged;
use crate::variables::acting_as;

pub(super) struct OnMessage {
    /// The command, as a line for the shell.
    pub(super) line: String,
    /// How often it is run again for a message that it fails on.
    pub(super) retries: u32,
}

impl OnMessage {
    /// Runs the command for one message, and again if it fails. Its last failure is only a warning.
    pub(super) async fn handle(&self, id: MessageId, client: &Client) -> Result<()> {
        if !retry_until_ok(|| is_still_new(id, client)).await? {
            return Ok(());
        }

        for retries in 0..=self.retries {
            let Some(status) = retry_until_ok(|| self.attempt(id, client)).await? else {
                break;
            };
            if status.success() {
                break;
            }

            // The shell could not run it at all, so the rest of the mail must not be spent on it.
            if matches!(status.code(), Some(126 | 127)) {
                return Err(Code::Invalid.error(format!("--on-message cannot be run ({status})")));
            }

            let failure = format!("--on-message ended with {status} for {id}");
            if retries == self.retries {
                tracing::warn!("{failure}, which stays in the inbox");
                break;
            }
            let pause = RETRIES.after(retries);
            let seconds = pause.as_secs();
            tracing::warn!("{failure}, and runs again in {seconds}s");
            tokio::time::sleep(pause).await;
        }
        Ok(())
    }

    /// Runs the command once. There is no status if the message fails its checks.
    async fn attempt(&self, id: MessageId, client: &Client) -> Result<Option<ExitStatus>> {
        // Each attempt fetches it anew, since it may have been redacted meanwhile.
        let message = match client.messages().get(id).await {
            Ok(message) => message,
            Err(error) if is_damage(&error) => {
                mark_notified(id, client).await?;
                tracing::warn!("--on-message skips {id}: {error}");
                return Ok(None);
            }
            Err(error) => return Err(error),
        };
        let mut mail = MessageWithFiles::new(message);
        client
            .attachments()
            .fetch_available([&mut mail], &Logged)
            .await;

        // Marked first, so that the hub counts what the command sends as caused by this mail.
        mark_notified(id, client).await?;
        client.shown().note([mail.shown()]).await;
        self.run(&mail, client).await.map(Some)
    }

    async fn run(&self, mail: &MessageWithFiles, client: &Client) -> Result<ExitStatus> {
        let failed = |error| Code::Io.error(format!("cannot run --on-message: {error}"));
        let mut json = serde_json::to_vec(mail).map_err(|error| failed(error.into()))?;
        json.push(b'\n');

        let agent = client.identity().address.display_name();
        let mut child = Command::new("sh")
            .args(["-c", &self.line])
            .envs(acting_as(client.membership(), agent))
            .stdin(Stdio::piped())
            .stdout(std::io::stderr())
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;

        if let Some(mut stdin) = child.stdin.take() {
            // The command is free to ignore its input.
            let _ = stdin.write_all(&json).await;
        }
        child.wait().await.map_err(failed)
    }
}

/// Whether the agent has yet to learn of a message that the hub has listed as new. An earlier run
/// of the command may have read the whole inbox since.
async fn is_still_new(id: MessageId, client: &Client) -> Result<bool> {
    let request = Track {
        message: id,
        until: None,
    };
    let receipts = match client.call(request).await {
        Err(error) if is_damage(&error) => return Ok(true),
        outcome => outcome?,
    };

    let me = client.identity().fingerprint();
    let mine = receipts.iter().find(|receipt| receipt.recipient_id == me);
    Ok(mine.is_some_and(|receipt| receipt.notified_at.is_none() && receipt.read_at.is_none()))
}

async fn mark_notified(id: MessageId, client: &Client) -> Result<()> {
    let request = Mark {
        ids: vec![id],
        stage: Stage::Notified,
    };
    client.wait(request).await
}

fn is_damage(error: &Error) -> bool {
    matches!(
        error.code,
        Code::Damaged | Code::BadSignature | Code::Malformed
    )
}

const RETRIES: Pauses = Pauses {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(60),
};
