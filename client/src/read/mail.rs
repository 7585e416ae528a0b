//! Reading mail, which is the contacts and mentions that are addressed to this identity, and
//! finding other messages.

use serde::Serialize;
use termlink_protocol::api::{self, Arrivals, Call, Inbox, Listed, Mark, Search, Stage};
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{Code, Draft, Message, MessageId, Record, Result, ThreadId};

use crate::{
    Client, Delivered, Destination, MessageWithFiles, Observer, Outgoing, Patience, Subscription,
};

impl Client {
    /// Mail with its files, oldest first, from as many pages as `request.limit` needs.
    ///
    /// It stays unread until it is [marked](Self::mark_shown). A file that cannot be fetched
    /// comes with an [`error`](crate::LocalFile::error), and holds up no mail.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Inbox};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mail = client.fetch_mail(Inbox::default(), &()).await?;
    /// for entry in &mail.messages {
    ///     println!("{}: {}", entry.message.sender, entry.message.text());
    /// }
    /// client.mark_shown(&mail.messages).await?;
    /// # Ok(()) }
    /// ```
    pub async fn fetch_mail(&self, mut request: Inbox, observer: &dyn Observer) -> Result<Mail> {
        let limit = request.limit.unwrap_or(u64::MAX);
        let mut messages: Vec<Message> = Vec::new();
        let mut more = true;
        while more && (messages.len() as u64) < limit {
            request.limit = Some(limit - messages.len() as u64);
            let page = self.inbox(request.clone()).await?;
            more = page.more;
            messages.extend(page.messages);

            if let Some(last) = messages.last() {
                request.after = Some(last.id);
                request.wait = false;
            }
        }

        // The wait may have used up the caller's time.
        let client = self.with_patience(Patience::default());
        let mut messages: Vec<_> = messages.into_iter().map(MessageWithFiles::new).collect();
        client.fetch_available_files(&mut messages, observer).await;
        Ok(Mail { messages, more })
    }

    /// A page of mail, oldest first. It stays unread until it is [marked](Self::mark).
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Inbox};
    /// # async fn example(client: Client) -> Result<()> {
    /// let page = client.inbox(Inbox { wait: true, ..Inbox::default() }).await?;
    /// println!("{} new messages", page.messages.len());
    /// # Ok(()) }
    /// ```
    pub async fn inbox(&self, request: Inbox) -> Result<Messages> {
        let waits = request.wait;
        self.list_messages(request, waits).await
    }

    /// Marks as read those of the messages that [count as read](MessageWithFiles::counts_as_read),
    /// and [remembers](Self::note_shown) them all. Call it only after they have been written out.
    pub async fn mark_shown<'a>(
        &self,
        shown: impl IntoIterator<Item = &'a MessageWithFiles>,
    ) -> Result<()> {
        let shown: Vec<_> = shown.into_iter().collect();
        let remembered: Vec<_> = shown.iter().map(|mail| mail.shown()).collect();
        self.note_shown(remembered).await;

        let ids: Vec<_> = read_once_shown(shown).map(|message| message.id).collect();
        self.mark(&ids, Stage::Read).await
    }

    /// Tells senders that their mail is notified or read.
    /// Mark mail as read only once it has been handed on whole.
    pub async fn mark(&self, ids: &[MessageId], stage: Stage) -> Result<()> {
        for chunk in ids.chunks(LISTED_MESSAGES) {
            let ids = chunk.to_vec();
            self.call(Mark { ids, stage }).await?;
        }
        Ok(())
    }

    /// How much mail would be unread once `ids` are read.
    pub async fn unread_besides(&self, ids: &[MessageId]) -> Result<u64> {
        let besides = ids.to_vec();
        self.call(api::CountUnread { besides }).await
    }

    /// The mail that arrives from now on. Seeing it here leaves it unread.
    ///
    /// ```no_run
    /// # use futures_util::TryStreamExt;
    /// # use termlink_client::{Client, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mut arrivals = client.arrivals().await?;
    /// while let Some(message) = arrivals.try_next().await? {
    ///     println!("mail from {}", message.sender);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn arrivals(&self) -> Result<Subscription> {
        self.follow_arrivals().await
    }

    /// Waits for the mail at `cursor` without looking at it, and returns the cursor after it.
    /// The first cursor is the reply to an [`Arrivals`] request that has none.
    pub async fn next_arrival(&self, cursor: u64) -> Result<u64> {
        let request = Arrivals { from: Some(cursor) };
        Ok(self.wait_with_payload(request).await?.reply)
    }

    /// Answers a message in its own topic and thread, whether or not its sender is online.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Draft, Message, Result};
    /// # async fn example(client: Client, question: Message) -> Result<()> {
    /// client.reply(question.id, Draft::chat("yes, merge it")).await?;
    /// # Ok(()) }
    /// ```
    pub async fn reply(&self, to: MessageId, draft: Draft) -> Result<Delivered> {
        self.send(&Outgoing::new(Destination::Reply(to), vec![draft]))
            .await
    }

    /// The message with this id.
    pub async fn message(&self, id: MessageId) -> Result<Message> {
        let request = api::Fetch { message: id };
        let mut found = self.list_messages(request, false).await?;
        match found.messages.pop() {
            Some(message) if message.id == id => Ok(message),
            _ => Err(Code::Damaged.error(format!("the hub sent something other than {id}"))),
        }
    }

    /// All of a thread, from every topic that this identity may read, oldest first.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// for message in client.whole_thread("T-7".parse()?).await? {
    ///     println!("{}: {}", message.sender, message.text());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn whole_thread(&self, thread: ThreadId) -> Result<Vec<Message>> {
        let mut messages: Vec<Message> = Vec::new();
        loop {
            let after = messages.last().map(|last| last.id);
            let page = self.thread(thread.clone(), after).await?;
            messages.extend(page.messages);
            if !page.more {
                return Ok(messages);
            }
        }
    }

    /// A page of a thread, from every topic that this identity may read, oldest first.
    pub async fn thread(&self, thread: ThreadId, after: Option<MessageId>) -> Result<Messages> {
        self.list_messages(api::ReadThread { thread, after }, false)
            .await
    }

    /// A page of the messages that hold every word, newest first.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Search};
    /// # async fn example(client: Client) -> Result<()> {
    /// let words = vec!["flaky".to_owned(), "test".to_owned()];
    /// let found = client.search(Search { words, ..Search::default() }).await?;
    /// # Ok(()) }
    /// ```
    pub async fn search(&self, search: Search) -> Result<Messages> {
        self.list_messages(search, false).await
    }

    async fn list_messages(
        &self,
        request: impl Call<Reply = Listed>,
        waits: bool,
    ) -> Result<Messages> {
        let (Listed { more }, payload) = self.exchange(request, &[], waits).await?;
        let messages = self.checked(Record::decode_all(payload)?, waits).await?;
        Ok(Messages { messages, more })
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

/// The result of [`Client::fetch_mail`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mail {
    /// The messages, with their signatures checked and their files on this host.
    pub messages: Vec<MessageWithFiles>,
    /// Whether the limit left some out.
    pub more: bool,
}
