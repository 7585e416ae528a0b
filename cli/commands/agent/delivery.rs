//! Sending a private message, and waiting for what becomes of it.

use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::{
    Address, Client, Code, Destination, Draft, MessageId, MessageWithFiles, Recipient, Result,
    Sender, Target, Tracking, read_once_shown,
};

use crate::agent::holder::mark_read;
use crate::attachments::{self, Attach};
use crate::commands::sending::{self, Sending};
use crate::context::Context;
use crate::groups::{self, GroupSent};
use crate::ui::hints;
use crate::ui::input::Until;
use crate::ui::observer::Stderr;
use crate::ui::output::warn;
use crate::ui::render::joined;
use crate::ui::views::SentView;

#[derive(Debug, clap::Args)]
pub(super) struct Delivery {
    #[command(flatten)]
    pub(super) sending: Sending,
    #[command(flatten)]
    attach: Attach,
    /// Then wait until it is read, or answered. A timeout is exit 10, and it stays delivered
    #[arg(long, value_name = "WHAT")]
    wait: Option<Until>,
}

impl Delivery {
    pub(super) async fn send_reply(
        &self,
        cx: &Context<'_>,
        question: MessageId,
        draft: Draft,
    ) -> Result<SentMessage> {
        let (from, mut sender) = self.connect(cx, &draft).await?;
        let outcome = self
            .send_one(cx, &mut sender, Destination::Reply(question), draft)
            .await?;
        Ok(SentMessage::new(from, &sender, outcome))
    }

    pub(super) async fn send_to(
        &self,
        cx: &Context<'_>,
        mut recipient: Recipient,
        allow_offline: bool,
        draft: Draft,
    ) -> Result<SentMessage> {
        let (from, mut sender) = self.connect(cx, &draft).await?;
        if matches!(recipient, Recipient::Group(_)) {
            recipient = groups::settle(&sending::client_for_group(&sender)?, recipient).await?;
        }

        let peer = |target| Destination::Peer {
            target,
            allow_offline,
        };
        let outcome = match recipient {
            Recipient::One(target) => self.send_one(cx, &mut sender, peer(target), draft).await?,
            Recipient::Group(group) => {
                let client = sending::client_for_group(&sender)?;
                let outgoing = self
                    .sending
                    .outgoing(peer(Target::Address(from.clone())), draft)?;
                let files = &self.attach.files;
                Outcome::Group(
                    GroupSent::send(&client, &group, outgoing, files, allow_offline).await?,
                )
            }
        };
        Ok(SentMessage::new(from, &sender, outcome))
    }

    pub(super) async fn wait_and_print(&self, cx: &Context<'_>, sent: SentMessage) -> Result<()> {
        let wait = sent.client.as_ref().zip(self.wait.map(Stage::from));
        match (sent.outcome, wait) {
            (Outcome::Group(group), wait) => print_group(cx, group, wait).await,
            (Outcome::One(to, view @ SentView::Delivered { id, .. }), Some((client, stage))) => {
                print_tracked(cx, client, id, stage, &view, &to).await
            }
            (Outcome::One(to, view), _) => sending::print(cx.out, &view, &to),
        }
    }

    /// Checks the message, and only then connects.
    async fn connect(&self, cx: &Context<'_>, draft: &Draft) -> Result<(Address, Sender<'static>)> {
        self.sending.check_files(&self.attach.files)?;
        draft.clone().ready()?;

        let mut hub = cx.hub()?;
        // A file would hold up the session's news for as long as it takes.
        if self.attach.files.is_empty() {
            hub = hub.through_session();
        }
        let agent = cx.sender(&hub)?;
        let from = hub.address(agent.as_ref());
        Ok((from, self.sending.connect(hub, agent).await?))
    }

    async fn send_one(
        &self,
        cx: &Context<'_>,
        sender: &mut Sender<'_>,
        to: Destination,
        draft: Draft,
    ) -> Result<Outcome> {
        let outgoing = self.sending.outgoing(to.clone(), draft)?;
        let view = sending::send(cx.out, sender, outgoing, &self.attach.files).await?;
        Ok(Outcome::One(to, view))
    }
}

/// A message that is delivered or queued, at least for some of its recipients.
pub(super) struct SentMessage {
    pub(super) from: Address,
    outcome: Outcome,
    /// None if the hub could not be reached.
    client: Option<Client>,
}

impl SentMessage {
    fn new(from: Address, sender: &Sender<'_>, outcome: Outcome) -> Self {
        Self {
            from,
            outcome,
            client: sender.client().cloned(),
        }
    }

    /// Each recipient whose copy is delivered or queued, with what became of that.
    pub(super) fn copies(&self) -> Vec<(String, &SentView)> {
        match &self.outcome {
            Outcome::One(to, view) => vec![(to.to_string(), view)],
            Outcome::Group(group) => group.deliveries().collect(),
        }
    }
}

enum Outcome {
    One(Destination, SentView),
    Group(GroupSent),
}

async fn print_tracked(
    cx: &Context<'_>,
    client: &Client,
    id: MessageId,
    stage: Stage,
    sent: &SentView,
    to: &Destination,
) -> Result<()> {
    if let Some(warning) = sent.warning() {
        warn(warning);
    }

    let tracking = Tracking::until(Some(stage)).fetch_files();
    let tracked = match client.track(id, tracking, &Stderr).await {
        Ok(tracked) => tracked,
        Err(error) => {
            // The failure's document must still say that the message is delivered.
            cx.out.attach(sent);
            return Err(hints::for_wait(error, id));
        }
    };

    let report = Report {
        sent,
        state: tracked.progress.state,
        answer: tracked.answer,
    };
    cx.out.result(&report, || report.text(to))?;
    mark_read(client, read_once_shown(&report.answer)).await;
    Ok(())
}

async fn print_group(
    cx: &Context<'_>,
    mut sent: GroupSent,
    wait: Option<(&Client, Stage)>,
) -> Result<()> {
    sent.warnings().iter().for_each(warn);
    let Some((client, stage)) = wait else {
        return cx.out.verdict(&sent, || sent.text(), sent.failure());
    };

    sent.track(client, stage).await;
    let behind = joined(sent.behind(stage));
    let timeout = (!behind.is_empty()).then(|| {
        Code::TimedOut
            .error(format!(
                "the message stays delivered, but is not yet {stage} by {behind}"
            ))
            .hint("Do not send it again. `termlink agent status` shows how far each copy is.")
    });

    cx.out
        .verdict(&sent, || sent.text(), sent.failure().or(timeout))?;
    mark_read(client, read_once_shown(sent.answers())).await;
    Ok(())
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    sent: &'a SentView,
    state: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<MessageWithFiles>,
}

impl Report<'_> {
    fn text(&self, to: &Destination) -> String {
        let outcome = format!("{}, and {}", self.sent.text(to), self.state);
        match &self.answer {
            Some(answer) => format!("{outcome}\n{}", attachments::text(answer)),
            None => outcome,
        }
    }
}
