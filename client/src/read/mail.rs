//! Reading mail, which is the contacts and mentions that are addressed to this identity, and
//! finding other messages.

use serde::Serialize;
use termlink_protocol::api::{self, Arrivals, Call, Inbox, Listed, Mark, Search, Stage};
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{Address, Code, Fingerprint, Message, MessageId, Record, Result, ThreadId};

use super::{Mailbox, MessageLog};
use crate::request::Wait;
use crate::{Client, Internal, MessageWithFiles, Observer, Timeout, lock};

impl Mailbox<'_> {
    /// Mail with its files, oldest first, from as many pages as `request.limit` needs.
    ///
    /// It stays unread until it is [marked](Self::mark_shown). A file that cannot be fetched
    /// comes with an [`error`](crate::LocalFile::error), and holds up no mail.
    ///
    /// With `request.wait`, it fails with [`Code::TimedOut`] if no mail has come by a
    /// [`Timeout::Until`]. Dropping the future loses nothing, since it marks nothing.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Inbox};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mail = client.mail().fetch(Inbox::default(), &()).await?;
    /// for entry in &mail.messages {
    ///     println!("{}: {}", entry.message.sender, entry.message.text());
    /// }
    /// client.mail().mark_shown(&mail.messages).await?;
    /// # Ok(()) }
    /// ```
    pub async fn fetch(self, mut request: Inbox, observer: &dyn Observer) -> Result<Mail> {
        let limit = request.limit.unwrap_or(u64::MAX);
        let mut messages: Vec<Message> = Vec::new();
        let mut more = true;
        while more && (messages.len() as u64) < limit {
            request.limit = Some(limit - messages.len() as u64);
            let page = self.page(request.clone()).await?;
            more = page.more;
            messages.extend(page.messages);

            if let Some(last) = messages.last() {
                request.after = Some(last.id);
                request.wait = false;
            }
        }

        // The wait may have used up the caller's time.
        let client = self.client.with_timeout(Timeout::default());
        let mut messages: Vec<_> = messages.into_iter().map(MessageWithFiles::new).collect();
        client
            .attachments()
            .fetch_available(&mut messages, observer)
            .await;
        Ok(Mail { messages, more })
    }

    /// A page of mail, oldest first. It stays unread until it is [marked](Self::mark).
    pub async fn page(self, request: Inbox) -> Result<Messages> {
        let wait = Wait::for_event_if(request.wait);
        let mut page = self.client.list_messages(request, wait).await?;
        self.client.persons().relate(&mut page.messages).await?;
        Ok(page)
    }

    /// One message, as mail is shown, whether or not it has been read.
    pub async fn get(self, id: MessageId) -> Result<Message> {
        let mut message = self.client.messages().get(id).await?;
        self.client.persons().relate([&mut message]).await?;
        Ok(message)
    }

    /// Marks as read those of the messages that [count as read](MessageWithFiles::counts_as_read),
    /// and remembers them all, so that a reply cannot land on another message after a restore.
    /// Call it only after they have been written out.
    pub async fn mark_shown<'a>(
        self,
        shown: impl IntoIterator<Item = &'a MessageWithFiles>,
    ) -> Result<()> {
        let shown: Vec<_> = shown.into_iter().collect();
        let remembered: Vec<_> = shown.iter().map(|mail| mail.shown()).collect();
        self.client.shown().note(remembered).await;

        let ids: Vec<_> = read_once_shown(shown).map(|message| message.id).collect();
        self.mark(&ids, Stage::Read).await
    }

    /// Tells senders that their mail is notified or read.
    /// Mark mail as read only once it has been handed on whole.
    pub async fn mark(self, ids: &[MessageId], stage: Stage) -> Result<()> {
        for chunk in ids.chunks(LISTED_MESSAGES) {
            let ids = chunk.to_vec();
            self.client.call(Mark { ids, stage }).await?;
        }
        Ok(())
    }

    /// How much mail would be unread once `ids` are read.
    pub async fn unread_besides(self, ids: &[MessageId]) -> Result<u64> {
        let besides = ids.to_vec();
        self.client.call(api::CountUnread { besides }).await
    }
}

impl MessageLog<'_> {
    /// The message with this id.
    ///
    /// It fails with [`Code::NotFound`] if there is none, and with [`Code::Damaged`] if its
    /// signature does not hold. It only reads, so the future can be dropped.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, MessageId};
    /// # async fn example(client: Client, id: MessageId) -> Result<()> {
    /// println!("{}", client.messages().get(id).await?.text());
    /// # Ok(()) }
    /// ```
    pub async fn get(self, id: MessageId) -> Result<Message> {
        let request = api::Fetch { message: id };
        let mut found = self.client.list_messages(request, Wait::ForAnswer).await?;
        match found.messages.pop() {
            Some(message) if message.id == id => Ok(message),
            _ => Err(Code::Damaged.error(format!("the hub sent something other than {id}"))),
        }
    }

    /// All of a thread, from every topic that this identity may read, oldest first.
    pub async fn thread(self, thread: ThreadId) -> Result<Vec<Message>> {
        let mut messages: Vec<Message> = Vec::new();
        loop {
            let after = messages.last().map(|last| last.id);
            let page = self.thread_page(thread.clone(), after).await?;
            messages.extend(page.messages);
            if !page.more {
                return Ok(messages);
            }
        }
    }

    /// A page of a thread, from every topic that this identity may read, oldest first.
    pub async fn thread_page(self, thread: ThreadId, after: Option<MessageId>) -> Result<Messages> {
        self.client
            .list_messages(api::ReadThread { thread, after }, Wait::ForAnswer)
            .await
    }

    /// A page of the messages that hold every word, newest first.
    pub async fn search(self, search: Search) -> Result<Messages> {
        self.client.list_messages(search, Wait::ForAnswer).await
    }

    /// Whom a private message is for. A message on a channel has no one recipient.
    pub async fn recipient_of(self, message: &Message) -> Result<Option<Address>> {
        let Some(fingerprint) = message.topic.other_side(message.sender_id) else {
            return Ok(None);
        };
        self.client.address_of(fingerprint).await.map(Some)
    }
}

impl Internal<'_> {
    /// Waits for the mail at `cursor` without looking at it, and returns the cursor after it.
    /// The first cursor is the reply to an [`Arrivals`] request that has none.
    pub async fn next_arrival(self, cursor: u64) -> Result<u64> {
        let request = Arrivals { from: Some(cursor) };
        self.client.wait(request).await
    }
}

impl Client {
    pub(crate) async fn address_of(&self, fingerprint: Fingerprint) -> Result<Address> {
        if let Some(known) = lock(&self.inner.recipients).get(&fingerprint) {
            return Ok(known.clone());
        }
        let address = self.call(api::Identify { fingerprint }).await?.address;
        lock(&self.inner.recipients).insert(fingerprint, address.clone());
        Ok(address)
    }

    async fn list_messages(
        &self,
        request: impl Call<Reply = Listed>,
        wait: Wait,
    ) -> Result<Messages> {
        let response = self.exchange(request, &[], wait).await?;
        let records = Record::decode_all(response.payload)?;
        Ok(Messages {
            messages: self.verify_records(records, wait).await?,
            more: response.reply.more,
        })
    }
}

/// Those of the messages that are read once they have been written out.
pub fn read_once_shown<'a>(
    shown: impl IntoIterator<Item = &'a MessageWithFiles>,
) -> impl Iterator<Item = &'a Message> {
    shown
        .into_iter()
        .filter(|mail| mail.counts_as_read())
        .map(|mail| &mail.message)
}

/// The start of a list of messages.
#[derive(Clone, Debug, Serialize)]
pub struct Messages {
    /// The messages, with their signatures checked.
    pub messages: Vec<Message>,
    /// Whether the list goes on after them.
    pub more: bool,
}

/// The result of [`Mailbox::fetch`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mail {
    /// The messages, with their signatures checked and their files on this host.
    pub messages: Vec<MessageWithFiles>,
    /// Whether the limit left some out.
    pub more: bool,
}
