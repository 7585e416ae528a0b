//! Sending to a group, and the view of each member's receipt.

use std::path::PathBuf;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::job::capability;
use termlink_client::{
    Address, BatchId, Client, Error, Group, MessageWithFiles, Outgoing, Recipient, Result, Tracking,
};

use crate::attachments;
use crate::ui::observer::Stderr;
use crate::ui::output::warn;
use crate::ui::render::{counted, escape_terminal};
use crate::ui::views::SentView;

/// Whom a recipient means, with a warning if an agent's name hides the group `all`.
pub(crate) async fn settle(client: &Client, recipient: Recipient) -> Result<Recipient> {
    let settled = client.settle(recipient.clone()).await?;
    if settled != recipient {
        warn("an agent or host is named all, so this goes to it alone; '*' means every agent");
    }
    Ok(settled)
}

/// What became of a message to a group.
#[derive(Serialize, JsonSchema)]
pub(crate) struct GroupSent {
    sent: Vec<MemberSent>,
    /// The id under which a retry reaches only those who lack the message.
    client_msg_id: BatchId,
    /// How many of the group got nothing because they are offline.
    offline: usize,
    /// How many got nothing because they take only jobs.
    workers: usize,
}

impl GroupSent {
    pub(crate) async fn send(
        client: &Client,
        group: &Group,
        outgoing: Outgoing,
        files: &[PathBuf],
        allow_offline: bool,
    ) -> Result<Self> {
        let client_msg_id = outgoing.id;
        let audience = client
            .audience(group, capability::CONTACT, allow_offline)
            .await?;
        let receipts = client
            .send_to_each(&audience.members, outgoing, files, &Stderr)
            .await?;

        let mut sent = Vec::new();
        for receipt in receipts {
            let mut member = MemberSent::new(receipt.target);
            match receipt.outcome {
                Ok(delivery) => member.delivery = Some(SentView::delivered(delivery)),
                Err(failure) => member.error = Some(failure.into_error()),
            }
            sent.push(member);
        }

        Ok(Self {
            sent,
            client_msg_id,
            offline: audience.offline,
            workers: audience.unable,
        })
    }

    /// Waits until each delivered copy has reached `stage`, or the client's time has run out.
    pub(crate) async fn track(&mut self, client: &Client, stage: Stage) {
        let members = self.sent.iter_mut();
        join_all(members.map(|member| member.track(client, stage))).await;
    }

    /// The error for the first member who is not known to have the message.
    pub(crate) fn failure(&self) -> Option<Error> {
        let mut failures = self.sent.iter().filter_map(|member| member.error.as_ref());
        let mut error = failures.next()?.clone();

        error.message = format!(
            "the message is not delivered to {} of {}: {error}",
            1 + failures.count(),
            counted(self.sent.len(), "agent")
        );
        Some(error.hint(format!(
            "Repeat the command with `--client-msg-id {}`: no one then gets it twice.",
            self.client_msg_id
        )))
    }

    /// The members whose copies are delivered, but not known to have reached `stage`.
    pub(crate) fn behind(&self, stage: Stage) -> Vec<&Address> {
        let members = self.sent.iter();
        members
            .filter(|member| member.delivery.is_some() && member.state < Some(stage))
            .map(|member| &member.target)
            .collect()
    }

    /// Each member who has the message, with where it is stored.
    pub(crate) fn deliveries(&self) -> impl Iterator<Item = (String, &SentView)> {
        let members = self.sent.iter();
        members.filter_map(|member| Some((member.target.to_string(), member.delivery.as_ref()?)))
    }

    pub(crate) fn answers(&self) -> impl Iterator<Item = &MessageWithFiles> {
        self.sent.iter().filter_map(|member| member.answer.as_ref())
    }

    pub(crate) fn drop_answers(&mut self) {
        for member in &mut self.sent {
            member.answer = None;
        }
    }

    /// What the sender must not overlook.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        for member in &self.sent {
            if let Some(warning) = member.delivery.as_ref().and_then(SentView::warning) {
                warnings.push(format!("{}: {warning}", member.target));
            }
        }

        if self.offline > 0 {
            let agents = counted(self.offline, "offline agent");
            warnings.push(format!(
                "{agents} got nothing; `--allow-offline` includes them"
            ));
        }
        if self.workers > 0 {
            let workers = counted(self.workers, "worker");
            warnings.push(format!(
                "{workers} got nothing, since workers take only jobs; `termlink job cancel` stops one"
            ));
        }
        warnings
    }

    pub(crate) fn text(&self) -> String {
        let lines: Vec<_> = self.sent.iter().map(MemberSent::text).collect();
        lines.join("\n")
    }
}

#[derive(Serialize, JsonSchema)]
struct MemberSent {
    target: Address,
    #[serde(flatten)]
    delivery: Option<SentView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    answer: Option<MessageWithFiles>,
}

impl MemberSent {
    fn new(target: Address) -> Self {
        Self {
            target,
            delivery: None,
            error: None,
            state: None,
            answer: None,
        }
    }

    async fn track(&mut self, client: &Client, stage: Stage) {
        let Some(SentView::Delivered { id, .. }) = self.delivery else {
            return;
        };

        // The copy stays delivered, whatever becomes of the wait.
        let tracking = Tracking::until(Some(stage)).fetch_files().allow_timeout();
        if let Ok(tracked) = client.track(id, tracking, &Stderr).await {
            self.state = Some(tracked.progress.state);
            self.answer = tracked.answer;
        }
    }

    fn text(&self) -> String {
        let mut text = match (&self.delivery, &self.error) {
            (Some(delivery), _) => delivery.text(&self.target),
            (None, error) => {
                let cause = error.as_ref().map_or("", |error| &error.message);
                format!(
                    "NOT delivered to {}: {}",
                    self.target,
                    escape_terminal(cause)
                )
            }
        };

        if let Some(state) = self.state {
            text += &format!(", and {state}");
        }
        if let Some(answer) = &self.answer {
            text += &format!("\n{}", attachments::text(answer));
        }
        text
    }
}
