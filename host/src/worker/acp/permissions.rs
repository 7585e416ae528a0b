//! An agent's requests for permission, which people are asked one at a time.

use std::collections::VecDeque;
use std::future::pending;
use std::mem;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use termlink_client::job::approval::Choice;

use super::rpc::Rpc;
use crate::text::preview;
use crate::worker::approvals::{Approver, Asked, Verdict};
use crate::worker::progress::Progress;

/// What an agent asks to do.
pub(super) struct Permission {
    /// The id of the agent's request.
    pub(super) id: Value,
    pub(super) title: String,
    pub(super) details: String,
    pub(super) options: Vec<Choice>,
}

pub(super) struct Permissions<'a> {
    approver: &'a Approver<'a>,
    progress: &'a Progress,
    /// The requests that the agent has no response to. People are asked the first.
    unanswered: VecDeque<Permission>,
    open: Option<Open<'a>>,
    /// What was denied and why, for the job's report.
    pub(super) denied: Vec<String>,
}

struct Open<'a> {
    asked: Asked,
    verdict: BoxFuture<'a, Verdict>,
}

impl<'a> Permissions<'a> {
    pub(super) fn new(approver: &'a Approver<'a>, progress: &'a Progress) -> Self {
        Self {
            approver,
            progress,
            unanswered: VecDeque::new(),
            open: None,
            denied: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, mut permission: Permission) {
        // An answer signs the request as its approver saw it, so it is masked before it is built.
        let scanner = &self.progress.scanner;
        scanner.mask_in_place(&mut permission.title);
        scanner.mask_in_place(&mut permission.details);
        for option in &mut permission.options {
            scanner.mask_in_place(&mut option.name);
        }
        self.unanswered.push_back(permission);
    }

    /// Puts the next request before the approvers, unless they have one.
    pub(super) async fn ask_next(&mut self, rpc: &mut Rpc<'_>) -> Result<(), String> {
        while self.open.is_none()
            && let Some(next) = self.unanswered.front_mut()
        {
            let title = preview(&next.title, TITLE_CHARS);
            self.progress.append_line(&format!("? {title}"));

            let details = mem::take(&mut next.details);
            match self
                .approver
                .ask(&next.title, details, next.options.clone())
                .await
            {
                Ok(asked) => {
                    let verdict = self.approver.verdict(asked.clone()).boxed();
                    self.open = Some(Open { asked, verdict });
                }
                Err(verdict) => self.respond(rpc, verdict).await?,
            }
        }
        Ok(())
    }

    /// Waits for the verdict on the open request, for ever if there is none. It is safe to cancel.
    pub(super) async fn verdict(&mut self) -> Verdict {
        match &mut self.open {
            Some(open) => (&mut open.verdict).await,
            None => pending().await,
        }
    }

    /// Gives the agent the verdict on its first request, and then tells the approvers that it has it.
    pub(super) async fn respond(
        &mut self,
        rpc: &mut Rpc<'_>,
        verdict: Verdict,
    ) -> Result<(), String> {
        let Some(permission) = self.unanswered.pop_front() else {
            return Ok(());
        };
        self.progress.append_line(&format!("  {}", verdict.text()));
        if !verdict.allows() {
            let title = preview(&permission.title, TITLE_CHARS);
            self.denied.push(format!("{title} ({})", verdict.text()));
        }

        let mut options = permission.options.iter();
        let rejection = options.find(|option| option.kind == Choice::REJECT_ONCE);
        send_outcome(rpc, permission.id, verdict.option().or(rejection)).await?;

        if let Some(open) = self.open.take() {
            self.approver.close(open.asked, &verdict).await;
        }
        Ok(())
    }

    /// Ends the request `id`, which the agent has withdrawn.
    pub(super) async fn cancel(&mut self, rpc: &mut Rpc<'_>, id: &Value) -> Result<(), String> {
        let mut unanswered = self.unanswered.iter();
        let Some(place) = unanswered.position(|permission| permission.id == *id) else {
            return Ok(());
        };

        self.unanswered.remove(place);
        if place == 0 {
            self.withdraw("the agent no longer asks").await;
        }
        send_outcome(rpc, id.clone(), None).await
    }

    /// Answers every request as cancelled, as the protocol asks of a client that cancels a turn.
    pub(super) async fn cancel_all(&mut self, rpc: &mut Rpc<'_>) -> Result<(), String> {
        for permission in mem::take(&mut self.unanswered) {
            send_outcome(rpc, permission.id, None).await?;
        }
        Ok(())
    }

    /// Takes the open request, if there is one, away from the approvers.
    pub(super) async fn withdraw(&mut self, reason: &str) {
        if let Some(open) = self.open.take() {
            self.progress
                .append_line(&format!("  withdrawn, since {reason}"));
            let verdict = Verdict::Unanswered(reason.to_owned());
            self.approver.close(open.asked, &verdict).await;
        }
    }
}

/// With no `choice`, the request is answered as cancelled.
pub(super) async fn send_outcome(
    rpc: &mut Rpc<'_>,
    id: Value,
    choice: Option<&Choice>,
) -> Result<(), String> {
    let outcome = match choice {
        Some(choice) => json!({ "outcome": "selected", "optionId": choice.id }),
        None => json!({ "outcome": "cancelled" }),
    };
    rpc.send(json!({ "id": id, "result": { "outcome": outcome } }))
        .await
}

/// How much of a tool call's title the job's log and report show.
pub(super) const TITLE_CHARS: usize = 200;
