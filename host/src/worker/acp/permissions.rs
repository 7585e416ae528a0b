//! An agent's requests for permission, which people are asked one at a time.

use std::collections::VecDeque;
use std::future::pending;
use std::mem;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use termlink_client::job::approval::Choice;
use termlink_client::secrets::Scanner;

use super::messages::{Outcome, PermissionResponse};
use super::rpc::Rpc;
use super::tool_calls::ToolCall;
use crate::worker::approvals::{Approver, Asked, Verdict};
use crate::worker::progress::Progress;

/// What an agent asks to do.
pub(super) struct Permission {
    /// The id of the agent's request.
    pub(super) id: Value,
    pub(super) call: ToolCall,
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
    /// The latest denial, until the session has dealt with it.
    pub(super) last_denial: Option<String>,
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
            last_denial: None,
        }
    }

    pub(super) fn add(&mut self, permission: Permission) {
        self.unanswered.push_back(permission);
    }

    /// Puts the next request before the approvers, unless they have one.
    pub(super) async fn ask_next(&mut self, rpc: &mut Rpc<'_>) -> Result<(), String> {
        while self.open.is_none()
            && let Some(next) = self.unanswered.front()
        {
            let title = next.call.short_title(&self.progress.scanner);
            self.progress.append_line(&format!("? {title}"));

            let asked = ask(self.approver, next, &self.progress.scanner).await;
            match asked {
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
            let title = permission.call.short_title(&self.progress.scanner);
            self.note_denial(format!("{title} ({})", verdict.text()));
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
    pub(super) async fn cancel_all(
        &mut self,
        rpc: &mut Rpc<'_>,
        reason: &str,
    ) -> Result<(), String> {
        for permission in mem::take(&mut self.unanswered) {
            send_outcome(rpc, permission.id, None).await?;
        }
        self.withdraw(reason).await;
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

    fn note_denial(&mut self, denial: String) {
        if self.denied.len() < LISTED_DENIALS {
            self.denied.push(denial.clone());
        } else if self.denied.len() == LISTED_DENIALS {
            self.denied.push("and more".to_owned());
        }
        self.last_denial = Some(denial);
    }
}

/// Words a request, which can be long, only now that someone is to read it.
async fn ask(
    approver: &Approver<'_>,
    permission: &Permission,
    scanner: &Scanner,
) -> Result<Asked, Verdict> {
    approver.check_anyone_answers()?;

    // An answer signs the request as its approver saw it, so it is masked before it is built.
    let mut title = permission.call.title();
    let mut details = permission.call.details();
    let mut options = permission.options.clone();
    let names = options.iter_mut().map(|option| &mut option.name);
    for text in names.chain([&mut title, &mut details]) {
        scanner.mask_in_place(text);
    }

    approver.ask(&title, details, options).await
}

/// With no `choice`, the request is answered as cancelled.
pub(super) async fn send_outcome(
    rpc: &mut Rpc<'_>,
    id: Value,
    choice: Option<&Choice>,
) -> Result<(), String> {
    let outcome = match choice {
        Some(choice) => Outcome::Selected {
            option_id: &choice.id,
        },
        None => Outcome::Cancelled,
    };
    rpc.respond(id, PermissionResponse { outcome }).await
}

/// How many denials a report lists. It must stay small enough to be sent.
const LISTED_DENIALS: usize = 100;
