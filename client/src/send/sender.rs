//! The whole of sending a user's message: the outbox goes first, then the files, then the message.
//! If the hub cannot be reached, the message may be queued.

use std::path::PathBuf;

use termlink_protocol::api::Delivered;
use termlink_protocol::{Code, Error, Name, Result};

use crate::{Client, Internal, Membership, Observer, Outgoing, Queued, SendError, is_transient};

impl Internal<'_> {
    /// Sends what waits in the outbox, and then `outgoing` with `files` attached to its first
    /// draft. `Ok` means that the message is on the hub's disk.
    pub async fn send_message(
        self,
        mut outgoing: Outgoing,
        files: &[PathBuf],
        observer: &dyn Observer,
    ) -> Result<Delivery, SendError> {
        self.client.vet(&mut outgoing.drafts).await?;
        self.flush_before_sending(observer).await?;
        self.client.attach_and_send(outgoing, files, observer).await
    }

    /// Sends what waits in this host's outbox, in order. What cannot be sent yet stays there.
    pub async fn flush_outbox(self, observer: &dyn Observer) -> Result<()> {
        let outbox = self.client.membership().outbox();
        let report = |entry: &Queued, outcome| observer.outbox_entry_sent(entry, outcome);
        outbox.flush(self.client, report).await
    }

    /// Empties the outbox ahead of a new message, or fails with [`SendError::BehindOutbox`].
    pub async fn flush_before_sending(self, observer: &dyn Observer) -> Result<(), SendError> {
        let Err(cause) = self.flush_outbox(observer).await else {
            return Ok(());
        };

        // Whatever became of the earlier messages, nothing of the new one is stored.
        let message = format!("not sent, since earlier messages still wait in the outbox: {cause}");
        let error = Code::HubUnreachable.error(message);
        Err(SendError::BehindOutbox(
            error.hint("Try again, or queue this message behind them."),
        ))
    }
}

impl Client {
    async fn attach_and_send(
        &self,
        mut outgoing: Outgoing,
        files: &[PathBuf],
        observer: &dyn Observer,
    ) -> Result<Delivery, SendError> {
        if !files.is_empty()
            && let Some(first) = outgoing.drafts.first_mut()
        {
            *first = self
                .attachments()
                .attach(first.clone(), files, observer)
                .await?;
        }

        let delivered = self.sign_and_deliver(&outgoing).await?;
        Ok(self.delivery(&outgoing.to, delivered).await)
    }
}

/// Sends messages as one identity, and can queue them while the hub is unreachable.
///
/// ```no_run
/// use termlink_client::{Destination, Draft, Home, IfUnreachable, Outgoing, Sender, Sent};
///
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let hub = Home::from_env()?.hub(None)?;
/// let agent = Some("builder".parse()?);
/// let mut sender = Sender::connect(hub, agent, IfUnreachable::Queue, &()).await?;
///
/// let to = Destination::Peer { target: "reviewer".parse()?, allow_offline: true };
/// let sent = sender.send(Outgoing::new(to, vec![Draft::chat("done")]), &[]).await?;
/// if let Sent::Queued { reason, .. } = sent {
///     println!("not delivered yet: {reason}");
/// }
/// # Ok(()) }
/// ```
pub struct Sender<'a> {
    hub: Membership,
    agent: Option<Name>,
    /// The connection, or why there is none. Only a sender that queues can be without one.
    client: Result<Client>,
    if_unreachable: IfUnreachable,
    observer: &'a dyn Observer,
}

impl<'a> Sender<'a> {
    /// Connects as `agent`, or with `None` as the person, and sends what waits in the outbox.
    pub async fn connect(
        hub: Membership,
        agent: Option<Name>,
        if_unreachable: IfUnreachable,
        observer: &'a dyn Observer,
    ) -> Result<Self, SendError> {
        let connecting = async {
            let client = Client::connect(&hub, agent.as_ref()).await?;
            client.internal().flush_before_sending(observer).await?;
            Ok::<_, SendError>(client)
        };

        let may_queue = if_unreachable == IfUnreachable::Queue;
        let client = match connecting.await {
            Ok(client) => Ok(client),
            Err(failure) if may_queue && is_transient(failure.error()) => Err(failure.into_error()),
            Err(failure) => return Err(failure),
        };

        Ok(Self {
            hub,
            agent,
            client,
            if_unreachable,
            observer,
        })
    }

    /// The hub that it sends to.
    pub fn membership(&self) -> &Membership {
        &self.hub
    }

    /// The connection; none once the hub has proved unreachable.
    pub fn client(&self) -> Option<&Client> {
        self.client.as_ref().ok()
    }

    /// Sends or queues `outgoing`, with `files` attached to its first draft.
    ///
    /// It refuses a message or a file that holds a [credential](crate::secrets).
    ///
    /// A [`SendError`] says whether the hub may have the message. If the future is dropped, the
    /// message may or may not be stored. With [`IfUnreachable::Queue`] it may also be left in the
    /// outbox, and is then sent from there.
    pub async fn send(
        &mut self,
        mut outgoing: Outgoing,
        files: &[PathBuf],
    ) -> Result<Sent, SendError> {
        self.if_unreachable.check_files(files)?;
        self.hub
            .vet(self.agent.as_ref(), &mut outgoing.drafts)
            .await?;
        if self.if_unreachable == IfUnreachable::Queue {
            return Ok(self.send_through_outbox(outgoing).await?);
        }

        let client = self.client.clone()?;
        let sending = client.attach_and_send(outgoing, files, self.observer);
        Ok(Sent::Delivered(sending.await?))
    }

    /// The message goes to disk before it is sent, so that no crash can lose it.
    async fn send_through_outbox(&mut self, outgoing: Outgoing) -> Result<Sent> {
        let outbox = self.hub.outbox();
        let entry = outbox.enqueue(self.agent.clone(), outgoing).await?;

        match self.deliver_entry(&entry).await {
            Ok(delivery) => Ok(Sent::Delivered(delivery)),
            Err(reason) if is_transient(&reason) => {
                // Later messages need not wait for the hub again.
                self.client = Err(reason.clone());
                let id = entry.id;
                Ok(Sent::Queued { id, reason })
            }
            Err(refusal) => {
                // The caller hears of the refusal now, so the outbox need not keep it.
                outbox.remove(&entry).await?;
                Err(refusal)
            }
        }
    }

    async fn deliver_entry(&self, entry: &Queued) -> Result<Delivery> {
        let client = self.client.clone()?;
        let delivered = self.flush_for_outcome(&client, entry).await?;
        Ok(client.delivery(&entry.outgoing.to, delivered).await)
    }

    /// Flushes the outbox, and returns what became of `entry`.
    async fn flush_for_outcome(&self, client: &Client, entry: &Queued) -> Result<Delivered> {
        let mut own_outcome = None;
        let report = |sent: &Queued, outcome| {
            if sent.id == entry.id {
                own_outcome = Some(outcome);
            } else {
                self.observer.outbox_entry_sent(sent, outcome);
            }
        };
        let outbox = self.hub.outbox();
        let flushed = outbox
            .flush_keeping_whole(client, Some(entry), report)
            .await;

        if let Some(outcome) = own_outcome {
            return outcome;
        }
        flushed?;

        // Another process has sent the entry. A repeat stores nothing, and learns the outcome.
        let mut delivered = entry.as_queued(client).send(&entry.outgoing).await?;
        delivered.duplicate = false;
        Ok(delivered)
    }
}

/// What a [`Sender`] does when the hub cannot be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IfUnreachable {
    /// Return the error.
    Fail,
    /// Keep the message in this host's outbox, undelivered.
    Queue,
}

impl IfUnreachable {
    /// Refuses files for a message that may be queued, since the outbox keeps no files.
    pub fn check_files(self, files: &[PathBuf]) -> Result<()> {
        if self == Self::Queue && !files.is_empty() {
            return Err(Code::Invalid
                .error("a message with files cannot be queued")
                .hint("Send it without queueing."));
        }
        Ok(())
    }
}

/// What became of a message that was not refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Sent {
    /// The message is on the hub's disk.
    Delivered(Delivery),
    /// The message waits in this host's outbox. It is not delivered.
    Queued {
        /// The [id of its entry](Queued::id).
        id: String,
        /// Why it could not be sent.
        reason: Error,
    },
}

/// A message that is on the hub's disk.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Delivery {
    /// Where and when the hub stored it.
    #[serde(flatten)]
    pub delivered: Delivered,
    /// The recipient of a private message.
    pub to: Option<termlink_protocol::Address>,
    /// Whether its recipient is idle and cannot be woken, and so sees it only at the next prompt.
    pub waits_for_prompt: bool,
    /// Whether its recipient's session waits for its own person, and sees it only after that.
    pub waits_for_person: bool,
}
