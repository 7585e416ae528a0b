//! Mail: the contacts and mentions that are addressed to this identity, and receipts for its own.

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use termlink_protocol::api::{self, Arrivals, Call, Inbox, Listed, Mark, Receipt, Search, Stage};
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{Code, Draft, Message, MessageId, Record, Result, ThreadId};

use crate::{Client, Delivered, Destination, Outgoing, Subscription};

/// The start of a list of messages.
#[derive(Clone, Debug, Serialize)]
pub struct Messages {
    /// The messages, with their signatures checked.
    pub messages: Vec<Message>,
    /// Whether the list goes on after them.
    pub more: bool,
}

/// How far a message has come.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// The stage that it has reached with every recipient.
    pub state: Stage,
    /// The message.
    pub message: Message,
    /// One for each recipient.
    pub receipts: Vec<Receipt>,
    /// The first answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Message>,
}

impl Client {
    /// The mail that arrives from now on. Seeing it here leaves it unread.
    pub async fn arrivals(&self) -> Result<Subscription> {
        let end = self.call(Arrivals { from: None }).await?;
        let pages = stream::try_unfold((self.clone(), end), |(client, from)| async move {
            let (next, attached) = client
                .exchange(Arrivals { from: Some(from) }, &[], true)
                .await?;
            let messages = client.checked(Record::decode_all(attached)?, true).await?;
            Result::Ok(Some((stream::iter(messages).map(Ok), (client, next))))
        });
        Ok(Subscription {
            messages: pages.try_flatten().boxed(),
            missed: Default::default(),
        })
    }

    /// Waits for the mail at `cursor` without looking at it, and returns the cursor after it.
    /// The first cursor is the reply to an [`Arrivals`] request that has none.
    pub async fn next_arrival(&self, cursor: u64) -> Result<u64> {
        let (next, _mail) = self
            .exchange(Arrivals { from: Some(cursor) }, &[], true)
            .await?;
        Ok(next)
    }

    /// A page of mail, oldest first. It stays unread until it is [marked](Self::mark).
    pub async fn inbox(&self, request: Inbox) -> Result<Messages> {
        let waits = request.wait;
        self.listed(request, waits).await
    }

    /// Tells senders that their mail is notified or read.
    /// Mark mail as read only once it has been handed on whole.
    pub async fn mark(&self, ids: &[MessageId], stage: Stage) -> Result<()> {
        for some in ids.chunks(LISTED_MESSAGES) {
            self.call(Mark {
                ids: some.to_vec(),
                stage,
            })
            .await?;
        }
        Ok(())
    }

    /// How much mail would be unread once `ids` are read.
    pub async fn unread_besides(&self, ids: &[MessageId]) -> Result<u64> {
        self.call(api::CountUnread {
            besides: ids.to_vec(),
        })
        .await
    }

    /// Answers a message in its own topic and thread, whether or not its sender is online.
    pub async fn reply(&self, to: MessageId, draft: Draft) -> Result<Delivered> {
        self.send(&Outgoing::new(Destination::Reply(to), vec![draft]))
            .await
    }

    /// One message.
    pub async fn message(&self, id: MessageId) -> Result<Message> {
        let found = self
            .listed(api::Fetch { message: id }, false)
            .await?
            .messages
            .pop();
        found
            .filter(|message| message.id == id)
            .ok_or_else(|| Code::Damaged.error(format!("the hub sent something other than {id}")))
    }

    /// How far a message has come; with `until`, once it has come that far.
    pub async fn progress(&self, id: MessageId, until: Option<Stage>) -> Result<Progress> {
        let Some(wanted) = until else {
            return self.track(id, None).await;
        };
        // No failure to learn more may read as if the message itself had failed.
        self.track(id, until).await.map_err(|error| match error.code {
            Code::TimedOut | Code::HubUnreachable | Code::WrongHub => Code::TimedOut
                .error(format!("message {id} stays delivered, but is not known to be {wanted} yet: {error}"))
                .hint(format!("Do not send it again. `termlink agent status {id}` shows how far it is, and can `--wait`.")),
            _ => error,
        })
    }

    async fn track(&self, id: MessageId, until: Option<Stage>) -> Result<Progress> {
        let (receipts, _) = self
            .exchange(api::Track { message: id, until }, &[], until.is_some())
            .await?;
        let answer = match receipts
            .iter()
            .filter_map(|receipt| receipt.answer_id)
            .min()
        {
            Some(answer) => Some(self.message(answer).await?),
            None => None,
        };
        let state = receipts
            .iter()
            .map(|receipt| receipt.state)
            .min()
            .unwrap_or(Stage::Stored);
        Ok(Progress {
            state,
            message: self.message(id).await?,
            receipts,
            answer,
        })
    }

    /// A page of a thread, from every topic that this identity may read, oldest first.
    pub async fn thread(&self, thread: ThreadId, after: Option<MessageId>) -> Result<Messages> {
        self.listed(api::ReadThread { thread, after }, false).await
    }

    /// A page of the messages that hold every word, newest first.
    pub async fn search(&self, search: Search) -> Result<Messages> {
        self.listed(search, false).await
    }

    async fn listed(&self, request: impl Call<Reply = Listed>, waits: bool) -> Result<Messages> {
        let (Listed { more }, attached) = self.exchange(request, &[], waits).await?;
        Ok(Messages {
            messages: self.checked(Record::decode_all(attached)?, waits).await?,
            more,
        })
    }
}
