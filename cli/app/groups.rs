//! Sending to a group, and the view of each member's receipt.

use std::path::PathBuf;

use futures_util::future::join_all;
use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::internal::{Group, Reach};
use termlink_client::job::capability;
use termlink_client::{
    Address, BatchId, Client, Error, MessageWithFiles, Outgoing, Result, Tracking, is_transient,
};

use crate::app::attachments;
use crate::app::front_end::{Failure, FrontEnd};
use crate::app::observer::Stderr;
use crate::app::render::{counted, escape_terminal};
use crate::app::views::SentView;

/// What became of a message to a group.
#[derive(Serialize, JsonSchema)]
pub(crate) struct GroupSent {
    sent: Vec<MemberSent>,
    /// The id under which a retry reaches only those who lack the message.
    client_msg_id: BatchId,
    #[serde(skip)]
    sender: Address,
    /// How many of the group got nothing because they are offline.
    offline: usize,
    /// How many got nothing because they take only jobs.
    workers: usize,
    /// How many got nothing because they are other people's.
    others: usize,
    /// What the sender must not overlook.
    pub(crate) warnings: Vec<String>,
}

impl GroupSent {
    pub(crate) async fn send(
        client: &Client,
        group: &Group,
        reach: Reach,
        outgoing: Outgoing,
        files: &[PathBuf],
        front_end: &FrontEnd,
    ) -> Result<Self, Failure> {
        let flushed = client.internal().flush_before_sending(&Stderr).await;
        flushed.map_err(|failure| front_end.send_failure(failure))?;

        let client_msg_id = outgoing.id;
        let audience = client
            .internal()
            .audience(group, capability::CONTACT, reach)
            .await?;
        let receipts = client
            .internal()
            .send_to_each(&audience.members, outgoing, files, &Stderr)
            .await?;

        let mut sent = Vec::new();
        for receipt in receipts {
            let mut member = MemberSent::new(receipt.target);
            match receipt.outcome {
                Ok(delivery) => member.delivery = Some(SentView::delivered(delivery)),
                Err(failure) => member.error = Some(front_end.word(failure.into_error())),
            }
            sent.push(member);
        }

        let mut sent = Self {
            sent,
            client_msg_id,
            sender: client.identity().address.clone(),
            offline: audience.offline,
            workers: audience.unable,
            others: audience.others,
            warnings: Vec::new(),
        };
        sent.warnings = sent.find_warnings(front_end);
        Ok(sent)
    }

    /// Waits until each delivered copy has come far enough, or the client's time has run out.
    pub(crate) async fn track(&mut self, client: &Client, tracking: Tracking) {
        let members = self.sent.iter_mut();
        join_all(members.map(|member| member.track(client, tracking))).await;
    }

    /// The error for the first member who is not known to have the message.
    pub(crate) fn failure(&self, front_end: &FrontEnd) -> Option<Error> {
        let mut failures = self.sent.iter().filter_map(|member| member.error.as_ref());
        let mut error = failures.next()?.clone();

        error.message = format!(
            "the message is not delivered to {} of {}: {error}",
            1 + failures.count(),
            counted(self.sent.len(), "agent")
        );
        // A repeat alone does not mend a refusal, so that keeps its own next step.
        let mut first_step = String::new();
        if !is_transient(&error) {
            first_step = error.clone().worded(front_end.hint_for).hint + " ";
        }
        Some(error.hint(format!(
            "{first_step}Repeat it with {}: no one then gets it twice.",
            (front_end.repeat_as)(self.client_msg_id, &self.sender)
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

    fn find_warnings(&self, front_end: &FrontEnd) -> Vec<String> {
        let mut warnings = Vec::new();
        for member in &self.sent {
            if let Some(warning) = member.delivery.as_ref().and_then(SentView::warning) {
                warnings.push(format!("{}: {warning}", member.target));
            }
        }

        if self.offline > 0 {
            let agents = counted(self.offline, "offline agent");
            let flag = front_end.allow_offline;
            warnings.push(format!("{agents} got nothing; {flag} includes them"));
        }
        warnings.extend(front_end.others_left_out(self.others));
        if self.workers > 0 {
            let workers = counted(self.workers, "worker");
            warnings.push(format!(
                "{workers} got nothing, since workers take only jobs; canceling its job stops one"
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

    async fn track(&mut self, client: &Client, tracking: Tracking) {
        let Some(SentView::Delivered { id, .. }) = self.delivery else {
            return;
        };

        // The copy stays delivered, whatever becomes of the wait.
        if let Ok(tracked) = client
            .mail()
            .track(id, tracking.allow_timeout(), &Stderr)
            .await
        {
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
