//! A contact, a reply or a post, from any front end: its steps, its warnings and its result.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::{Receipt, Stage};
use termlink_client::internal::{Reach, Recipient};
use termlink_client::{
    BatchId, Client, Code, Destination, Draft, Error, MessageId, MessageWithFiles, Outgoing,
    Result, SendError, Sender, Target, ThreadId, Topic, Tracking,
};

use super::front_end::{Failure, FrontEnd};
use super::observer::Stderr;
use super::views::SentView;
use crate::app::groups::GroupSent;

pub(crate) struct NewMessage {
    pub(crate) to: To,
    pub(crate) draft: Draft,
    pub(crate) options: SendOptions,
}

#[derive(Clone)]
pub(crate) enum To {
    Peer {
        recipient: Recipient,
        reach: Reach,
    },
    Reply(MessageId),
    Topic {
        name: Topic,
        /// Whether to make the topic if it does not exist.
        create: bool,
        mentions: Vec<Recipient>,
    },
}

#[derive(Clone, Default)]
pub(crate) struct SendOptions {
    pub(crate) thread: Option<ThreadId>,
    pub(crate) no_wake: bool,
    /// The sender's own id, which makes it safe to send again.
    pub(crate) id: Option<BatchId>,
    pub(crate) files: Vec<PathBuf>,
}

/// The way to the hub.
pub(crate) enum Via<'a> {
    /// A server's connection, which lasts.
    Connection(&'a Client),
    /// A command's sender, which may queue the message.
    Sender(&'a mut Sender<'static>),
}

impl NewMessage {
    /// Fails if the message breaks a rule that needs no hub to check.
    pub(crate) fn check(&self) -> Result<()> {
        self.options.ready(self.draft.clone()).map(drop)
    }

    /// Sends the message. A group's result may still hold a [failure](Sent::failure).
    pub(crate) async fn send(
        self,
        mut via: Via<'_>,
        front_end: &FrontEnd,
    ) -> Result<Sent, Failure> {
        let mut warnings = Vec::new();
        let (to, mentions) = match self.to {
            To::Reply(id) => (Destination::Reply(id), Vec::new()),
            To::Topic {
                name,
                create,
                mentions,
            } => {
                let mentions = via.mentioned(&name, &mentions).await?;
                (Destination::Topic { name, create }, mentions)
            }
            To::Peer { recipient, reach } => {
                let to_peer = |target| Destination::Peer {
                    target,
                    allow_offline: reach.offline,
                };

                match recipient {
                    Recipient::One(target) => (to_peer(target), Vec::new()),
                    Recipient::Group(group) => {
                        let client = via.for_group()?;
                        // Each copy gets its own target in place of this one.
                        let me = Target::Address(client.identity().address.clone());
                        let outgoing = self.options.outgoing(to_peer(me), self.draft)?;
                        let files = &self.options.files;
                        let sent =
                            GroupSent::send(&client, &group, reach, outgoing, files, front_end);
                        return Ok(Sent::Group(sent.await?));
                    }
                }
            }
        };

        let mut outgoing = self.options.outgoing(to, self.draft)?;
        outgoing.mentions = mentions;
        let outcome = via.send(outgoing.clone(), &self.options.files).await;
        let view = outcome.map_err(|failure| {
            let mut failure = front_end.send_failure(failure);
            failure.error = explain_at_sign(failure.error, &outgoing, front_end);
            failure
        })?;

        if let Some(client) = via.client() {
            warnings.extend(warnings_about_text(client, &outgoing, front_end).await);
        }
        Ok(Sent::one(outgoing.to, view, warnings))
    }
}

impl SendOptions {
    /// One message as the client takes it.
    pub(crate) fn outgoing(&self, to: Destination, draft: Draft) -> Result<Outgoing> {
        let mut outgoing = Outgoing::new(to, vec![self.ready(draft)?]);
        if let Some(id) = self.id {
            outgoing.id = id;
        }
        Ok(outgoing)
    }

    fn ready(&self, mut draft: Draft) -> Result<Draft> {
        if let Some(thread) = &self.thread {
            draft = draft.thread(thread);
        }
        if self.no_wake {
            draft = draft.no_wake();
        }
        draft.ready()
    }
}

impl Via<'_> {
    /// The peers that a post mentions. Only a group needs the hub for that.
    pub(crate) async fn mentioned(&self, topic: &Topic, all: &[Recipient]) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for recipient in all {
            match recipient {
                Recipient::One(target) => targets.push(target.clone()),
                Recipient::Group(_) => {
                    return self.for_group()?.internal().mentioned(topic, all).await;
                }
            }
        }
        Ok(targets)
    }

    async fn send(&mut self, outgoing: Outgoing, files: &[PathBuf]) -> Result<SentView, SendError> {
        match self {
            Self::Connection(client) => {
                let delivery = client
                    .internal()
                    .send_message(outgoing, files, &Stderr)
                    .await?;
                Ok(SentView::delivered(delivery))
            }
            Self::Sender(sender) => Ok(SentView::of(sender.send(outgoing, files).await?)?),
        }
    }

    fn client(&self) -> Option<&Client> {
        match self {
            Self::Connection(client) => Some(client),
            Self::Sender(sender) => sender.client(),
        }
    }

    /// The connection with which to look up a group's members. They cannot be looked up later.
    fn for_group(&self) -> Result<Client> {
        self.client().cloned().ok_or_else(|| {
            Code::HubUnreachable
                .error("the hub cannot be reached, and a message for a group cannot be queued")
                .hint("Nothing was sent. Try again later, or queue it for each agent by name.")
        })
    }
}

/// What became of a message.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Sent {
    One(Box<SentToOne>),
    Group(GroupSent),
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct SentToOne {
    #[serde(skip)]
    pub(crate) to: Destination,
    #[serde(flatten)]
    pub(crate) view: SentView,
    /// What the sender must not overlook.
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<String>,
    /// After a wait, how far the message has come with every recipient.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) state: Option<Stage>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    receipts: Vec<Receipt>,
}

impl Sent {
    pub(crate) fn one(to: Destination, view: SentView, mut warnings: Vec<String>) -> Self {
        warnings.extend(view.warning());
        Self::One(Box::new(SentToOne {
            to,
            view,
            warning: (!warnings.is_empty()).then(|| warnings.join("; ")),
            state: None,
            receipts: Vec::new(),
        }))
    }

    /// Waits as `tracking` says, and returns the answer to a message for one recipient, which each
    /// front end shows in its own way. The message stays delivered, whatever becomes of the wait.
    pub(crate) async fn wait(
        &mut self,
        client: &Client,
        tracking: Tracking,
    ) -> Result<Option<MessageWithFiles>> {
        let one = match self {
            Self::One(one) => one,
            Self::Group(group) => {
                group.track(client, tracking).await;
                return Ok(None);
            }
        };
        let SentView::Delivered { id, .. } = one.view else {
            return Ok(None);
        };

        one.state = Some(Stage::Stored);
        let tracked = client.mail().track(id, tracking, &Stderr).await?;
        one.state = Some(tracked.progress.state);
        one.receipts = tracked.progress.receipts;
        Ok(tracked.answer)
    }

    /// Leaves a group's answers in the inbox, for a reader whom many could flood.
    pub(crate) fn drop_answers(&mut self) {
        if let Self::Group(group) = self {
            group.drop_answers();
        }
    }

    pub(crate) fn warnings(&self) -> &[String] {
        match self {
            Self::One(one) => one.warning.as_slice(),
            Self::Group(group) => &group.warnings,
        }
    }

    /// The error for the members of a group who are not known to have the message.
    pub(crate) fn failure(&self, front_end: &FrontEnd) -> Option<Error> {
        match self {
            Self::One(_) => None,
            Self::Group(group) => group.failure(front_end),
        }
    }
}

/// The warnings for a message that will not do what its text suggests.
async fn warnings_about_text(
    client: &Client,
    outgoing: &Outgoing,
    front_end: &FrontEnd,
) -> Vec<String> {
    let mut warnings = Vec::new();
    if let Some(id) = outgoing.unused_task_id() {
        warnings.push(format!(
            "the message is in no thread; to put it in {id}, start it with [{id}]"
        ));
    }
    for name in client.internal().named_but_not_mentioned(outgoing).await {
        let mention = (front_end.mention)(&name);
        warnings.push(format!(
            "writing @{name} does not notify them; add {mention}"
        ));
    }
    warnings
}

/// Explains the at sign, if the error may come of `@bob` having been written for the agent `bob`.
fn explain_at_sign(error: Error, outgoing: &Outgoing, front_end: &FrontEnd) -> Error {
    let targets = match &outgoing.to {
        Destination::Peer { target, .. } => std::slice::from_ref(target),
        _ => &outgoing.mentions,
    };
    let person = targets.iter().find_map(|target| match target {
        Target::Address(address) if address.agent.is_none() => Some(&address.host),
        _ => None,
    });

    let Some(name) = person.filter(|_| error.code == Code::UnknownPeer) else {
        return error;
    };

    let instead = match outgoing.to {
        Destination::Peer { .. } => format!("write `{name}`"),
        _ => format!("add {}", (front_end.mention)(name)),
    };
    error.hint(format!(
        "@{name} means the person at a host named {name}. For an agent, {instead}."
    ))
}
