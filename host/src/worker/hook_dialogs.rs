//! Asking the approvers for a headless harness, whose hook brings each request to a socket.

use std::convert::Infallible;
use std::time::Duration;

use termlink_client::Result;
use termlink_client::job::approval::Choice;
use termlink_client::protocol::dialog::Reply;
use tokio::process::Command;

use super::Worker;
use super::approvals::{Approver, Verdict};
use super::progress::Progress;
use crate::agent::holder::{Exchange, Listener, Request};
use crate::sys::detach;

impl Worker {
    /// Has `command` bring its requests for permission to a new socket, if there is anyone to ask.
    pub(super) fn listen_for_dialogs(&self, command: &mut Command) -> Result<Option<Listener>> {
        let approvers = &self.policy.approvers;
        let Some(harness) = self.program.harness.filter(|_| !approvers.keys.is_empty()) else {
            return Ok(None);
        };

        let listener = Listener::bind(&self.dir)?;
        let words = [
            detach::this_program()?.display().to_string(),
            "hook".to_owned(),
            harness.to_string(),
            format!("--ask-worker={}", listener.path().display()),
        ];
        let hook = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        command.args(
            harness
                .adapter()
                .asking_arguments(&hook)
                .unwrap_or_default(),
        );
        Ok(Some(listener))
    }
}

/// Puts each request before the approvers, one at a time.
pub(super) async fn serve(
    listener: Option<&Listener>,
    approver: &Approver<'_>,
    progress: &Progress,
) -> Infallible {
    let Some(listener) = listener else {
        return std::future::pending().await;
    };
    loop {
        match listener.accept().await {
            // A hook that gets no answer leaves its call denied.
            Ok(exchange) => _ = ask(exchange, approver, progress).await,
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn ask(mut exchange: Exchange, approver: &Approver<'_>, progress: &Progress) -> Result<()> {
    let Request::Dialog { dialog, .. } = exchange.read().await? else {
        return Ok(());
    };
    let title = progress.scanner.mask(&dialog.title);
    progress.append_line(&format!("? {title}"));

    let asked = if dialog.is_whole {
        approver
            .ask(
                &title,
                progress.scanner.mask(&dialog.details).into_owned(),
                vec![Choice::once()],
            )
            .await
    } else {
        Err(Verdict::Unanswered("it is too large to show".to_owned()))
    };
    let gone = || Verdict::Unanswered("the agent no longer asks".to_owned());
    let (asked, mut verdict) = match asked {
        Ok(asked) => tokio::select! {
            verdict = approver.verdict(asked.clone()) => (Some(asked), verdict),
            () = exchange.closed() => (Some(asked), gone()),
        },
        Err(verdict) => (None, verdict),
    };

    let reply = if verdict.allows() {
        Reply::Allow
    } else {
        Reply::Deny("Go on without it.".to_owned())
    };
    let is_taken = exchange.write(&reply).await.is_ok() && exchange.read::<bool>().await.is_ok();
    if !is_taken {
        verdict = gone();
    }
    progress.append_line(&format!("  {}", verdict.text()));
    if let Some(asked) = asked {
        approver.close(asked, &verdict).await;
    }
    Ok(())
}
