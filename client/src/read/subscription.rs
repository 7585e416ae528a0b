//! Reading a topic as a stream. It is a cursor: a slow reader or a broken connection loses nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use termlink_protocol::api::{Locate, Page, Read, Start};
use termlink_protocol::statement::Statement;
use termlink_protocol::{Code, Error, Head, Message, MessageId, Record, Result, ThreadId, Topic};
use tokio_util::task::AbortOnDropHandle;

use super::signatures::{self, Signed};
use crate::request::{Response, Wait};
use crate::transport::epoch::AsOf;
use crate::{Client, millis};

/// What to read. By default: all that a topic keeps, up to its present end.
#[derive(Clone, Debug)]
#[must_use]
pub struct Subscribe {
    read: Read,
    /// None for the oldest message that is kept.
    start: Option<Start>,
}

impl Subscribe {
    /// Reads `topic`.
    pub fn to(topic: Topic) -> Self {
        Self {
            read: Read {
                topic,
                from: 0,
                limit: None,
                thread: None,
                wait: false,
            },
            start: None,
        }
    }

    /// Starts at this offset.
    pub fn from(self, offset: u64) -> Self {
        Self {
            start: Some(Start::Offset(offset)),
            ..self
        }
    }

    /// Starts so many messages before the end; with 0, at the end.
    pub fn last(self, count: u64) -> Self {
        Self {
            start: Some(Start::Last(count)),
            ..self
        }
    }

    /// Starts so long ago, by the hub's clock.
    pub fn since(self, age: Duration) -> Self {
        Self {
            start: Some(Start::Within(millis(age))),
            ..self
        }
    }

    /// Starts after what this identity last [said that it has read](termlink_protocol::api::Advance).
    pub fn resume(self) -> Self {
        Self {
            start: Some(Start::Resume),
            ..self
        }
    }

    /// Keeps to one thread.
    pub fn thread(mut self, thread: ThreadId) -> Self {
        self.read.thread = Some(thread);
        self
    }

    /// Ends after so many messages.
    pub fn limit(mut self, count: u64) -> Self {
        self.read.limit = Some(count);
        self
    }

    /// At the topic's end, waits for more.
    pub fn follow(mut self) -> Self {
        self.read.wait = true;
        self
    }
}

/// Messages, each once and in order, with their signatures and chain checked.
/// It ends after an error.
///
/// Messages that expire before the stream reaches them are skipped: that is logged as a warning,
/// and counted in [`missed`](Self::missed). If the hub is restored from a backup that lacks part of
/// what a topic's stream has passed, the stream ends with [`Code::Conflict`].
#[must_use = "streams do nothing unless polled"]
pub struct Subscription {
    pub(crate) messages: BoxStream<'static, Result<Message>>,
    pub(crate) missed: Arc<AtomicU64>,
}

impl Subscription {
    /// How many offsets it has skipped so far, because the hub no longer has them.
    pub fn missed(&self) -> u64 {
        self.missed.load(Ordering::Relaxed)
    }
}

impl Stream for Subscription {
    type Item = Result<Message>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.messages.poll_next_unpin(context)
    }
}

impl Client {
    /// Fixes where reading starts, and returns the stream from there.
    ///
    /// The call, or the first item of the stream, fails with [`Code::UnknownTopic`] if there is no
    /// such topic. Dropping the future or the stream leaves nothing on the hub. Dropping the future
    /// of one item loses no message.
    ///
    /// ```no_run
    /// # use futures_util::TryStreamExt;
    /// # use termlink_client::{Client, Result, Subscribe, Topic};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mut messages = client.subscribe(Subscribe::to(Topic::lobby()).last(10).follow()).await?;
    /// while let Some(message) = messages.try_next().await? {
    ///     println!("#{} {}", message.offset, message.text());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn subscribe(&self, request: Subscribe) -> Result<Subscription> {
        let Subscribe { mut read, start } = request;
        let (from, as_of) = self.locate(&read, start).await?;
        read.from = from;

        let missed = Arc::new(AtomicU64::new(0));
        let cursor = Cursor {
            client: self.clone(),
            read,
            as_of,
            chain_head: None,
            has_position: start.is_some(),
            missed: missed.clone(),
            prefetch: None,
            is_done: false,
        };

        let pages = stream::try_unfold(cursor, |mut cursor| async move {
            if cursor.is_done || cursor.read.limit == Some(0) {
                return Ok::<_, Error>(None);
            }
            let page = stream::iter(cursor.next_page().await?).map(Ok);
            Ok(Some((page, cursor)))
        });
        Ok(Subscription {
            messages: pages.try_flatten().boxed(),
            missed,
        })
    }

    /// The offset at which `read` starts, and the point in the hub's history that it comes from.
    async fn locate(&self, read: &Read, start: Option<Start>) -> Result<(u64, AsOf)> {
        let now = self.inner.driver.now();
        match start {
            None | Some(Start::Offset(0)) => Ok((0, now)),
            Some(Start::Offset(offset)) => {
                // A reader that goes on from where it had stopped before a restore must not skip.
                let previous = MessageId::new(&read.topic, offset - 1);
                self.shown().require_unchanged(previous).await?;
                Ok((offset, now))
            }
            Some(start) => {
                let locate = Locate {
                    topic: read.topic.clone(),
                    start,
                    thread: read.thread.clone(),
                };
                let located = self.exchange(locate, &[], Wait::ForAnswer).await?;
                Ok((located.reply, located.as_of))
            }
        }
    }

    /// The messages in `records`, if their signatures hold. `wait` is for the look-up of authors.
    pub(crate) async fn verify_records(
        &self,
        records: Vec<Record>,
        wait: Wait,
    ) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        for Signed { record, .. } in signatures::check(records, self.hub_key()).await? {
            let author = self.author(record.batch.author, wait).await?;
            messages.extend(Message::all_in(record, &author));
        }

        Ok(messages)
    }
}

/// A reader's place in a topic.
struct Cursor {
    client: Client,
    /// The request for the next page.
    read: Read,
    /// The point in the hub's history that the request's offset comes from.
    as_of: AsOf,
    /// The end of the last record, which the next must continue.
    chain_head: Option<Head>,
    /// Whether the reader has a position. One who starts at the oldest message cannot miss any.
    has_position: bool,
    missed: Arc<AtomicU64>,
    prefetch: Option<Prefetch>,
    is_done: bool,
}

/// The request for the next page, made while the last page is being checked.
struct Prefetch {
    from: u64,
    task: AbortOnDropHandle<Result<Response<Page>>>,
}

impl Cursor {
    async fn next_page(&mut self) -> Result<Vec<Message>> {
        let fetched = self.fetch().await?;
        let page = fetched.reply;
        self.as_of = fetched.as_of;
        if page.more && self.read.limit.is_none() {
            self.start_prefetch(page.next).await;
        }

        self.skip_expired(&page);
        let messages = self
            .check_records(Record::decode_all(fetched.payload)?)
            .await?;
        let next_offset = self.check_order(&messages)?;

        self.read.from = next_offset;
        if self.read.thread.is_some() {
            // The hub may have looked past the thread's last message.
            self.read.from = next_offset.max(page.next);
        }
        if let Some(limit) = &mut self.read.limit {
            *limit = limit.saturating_sub(messages.len() as u64);
        }
        self.is_done = !page.more && !self.read.wait;
        Ok(messages)
    }

    async fn fetch(&mut self) -> Result<Response<Page>> {
        if let Some(prefetch) = self.prefetch.take()
            && prefetch.from == self.read.from
        {
            let finished = prefetch.task.await;
            return finished.map_err(|error| Code::Other.error(error.to_string()))?;
        }
        self.fetch_page(self.read.clone()).await
    }

    async fn start_prefetch(&mut self, from: u64) {
        let read = Read {
            from,
            ..self.read.clone()
        };
        let task = AbortOnDropHandle::new(tokio::spawn(self.fetch_page(read)));
        self.prefetch = Some(Prefetch { from, task });

        // This lets the request go out before the thread is busy with signatures.
        tokio::task::yield_now().await;
    }

    fn fetch_page(&self, read: Read) -> impl Future<Output = Result<Response<Page>>> + use<> {
        let client = self.client.as_of(self.as_of.clone());
        let wait = Wait::for_event_if(read.wait);
        async move { client.exchange(read, &[], wait).await }
    }

    /// Moves past the offsets that the hub no longer has.
    fn skip_expired(&mut self, page: &Page) {
        if let Some(gap) = page.gap(&self.read) {
            if self.has_position {
                tracing::warn!("{gap}");
                self.missed
                    .fetch_add(gap.until - gap.from, Ordering::Relaxed);
            }
            self.read.from = gap.until;
            self.chain_head = None;
        }
        self.has_position = true;
    }

    async fn check_records(&mut self, records: Vec<Record>) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        for Signed { record, statement } in
            signatures::check(records, self.client.hub_key()).await?
        {
            // A thread's records are not neighbours, so they form no chain.
            if self.read.thread.is_none() {
                self.extend_chain(&record, &statement)?;
            }

            let wait = Wait::for_event_if(self.read.wait);
            let author = self.client.author(record.batch.author, wait).await?;
            messages.extend(Message::all_in(record, &author));
        }
        Ok(messages)
    }

    fn extend_chain(&mut self, record: &Record, signed: &Statement) -> Result<()> {
        if let Some(head) = &self.chain_head
            && !record.continues(head, signed)
        {
            let message = format!(
                "the hub's history of {} has changed before offset {}",
                self.read.topic, record.offset
            );
            return Err(Code::Damaged
                .error(message)
                .hint("Read the topic again from the start, and tell the hub's operator."));
        }

        self.chain_head = Some(record.head());
        Ok(())
    }

    /// Checks that the messages are the ones that were due, and returns the offset after them.
    fn check_order(&self, messages: &[Message]) -> Result<u64> {
        let may_skip = self.read.thread.is_some();
        let mut due = self.read.from;
        for message in messages {
            let in_order = message.offset == due || (may_skip && message.offset > due);
            if message.topic != self.read.topic || !in_order {
                let problem = format!("the hub sent {} in place of offset {due}", message.id);
                return Err(Code::Damaged.error(problem));
            }
            due = message.offset + 1;
        }
        Ok(due)
    }
}
