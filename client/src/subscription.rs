//! Reading a topic as a stream. It is a cursor: a slow reader or a broken link loses nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use termlink_protocol::api::{Locate, Page, Read, Start};
use termlink_protocol::statement::Statement;
use termlink_protocol::{Code, Head, Message, Record, Result, ThreadId, Topic};
use tokio_util::task::AbortOnDropHandle;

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
/// and counted in [`missed`](Self::missed).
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
    pub async fn subscribe(
        &self,
        Subscribe { mut read, start }: Subscribe,
    ) -> Result<Subscription> {
        read.from = match start {
            None => 0,
            Some(Start::Offset(offset)) => offset,
            Some(start) => {
                self.call(Locate {
                    topic: read.topic.clone(),
                    start,
                    thread: read.thread.clone(),
                })
                .await?
            }
        };
        let (missed, placed) = (Arc::<AtomicU64>::default(), start.is_some());
        let cursor = Cursor {
            client: self.clone(),
            read,
            chain: None,
            placed,
            missed: missed.clone(),
            ahead: None,
            done: false,
        };
        let pages = stream::try_unfold(cursor, |mut cursor| async move {
            if cursor.done || cursor.read.limit == Some(0) {
                return Result::Ok(None);
            }
            Ok(Some((stream::iter(cursor.page().await?).map(Ok), cursor)))
        });
        Ok(Subscription {
            messages: pages.try_flatten().boxed(),
            missed,
        })
    }

    /// The messages in `records`, if their signatures hold. With `waits`, learning an author's
    /// name outlasts an outage.
    pub(crate) async fn checked(&self, records: Vec<Record>, waits: bool) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        for record in records {
            self.signed(&record)?;
            let author = self.author(record.batch.author, waits).await?;
            messages.extend(Message::all_in(record, &author));
        }
        Ok(messages)
    }

    fn signed(&self, record: &Record) -> Result<Statement> {
        record.batch.check_signature(&self.hub_key()).map_err(|_| {
            Code::Damaged.error(format!(
                "offset {} of {} is not what its author signed",
                record.offset, record.batch.topic
            ))
        })
    }
}

type Fetching = AbortOnDropHandle<Result<(Page, Bytes)>>;

struct Cursor {
    client: Client,
    /// The request for the next page.
    read: Read,
    /// The end of the last record, which the next must continue.
    chain: Option<Head>,
    /// Whether the reader has a place, and so can miss something.
    placed: bool,
    missed: Arc<AtomicU64>,
    /// The request that was made while the last page was checked, with its offset.
    ahead: Option<(u64, Fetching)>,
    done: bool,
}

impl Cursor {
    async fn page(&mut self) -> Result<Vec<Message>> {
        let Self {
            client,
            read,
            chain,
            placed,
            missed,
            ahead,
            done,
        } = self;
        let fetch = |read: Read| {
            let client = client.clone();
            async move { client.exchange(read.clone(), &[], read.wait).await }
        };
        let (page, attached) = match ahead.take().filter(|(from, _)| *from == read.from) {
            Some((_, fetching)) => fetching
                .await
                .map_err(|error| Code::Other.error(error.to_string()))??,
            None => fetch(read.clone()).await?,
        };
        if page.more && read.limit.is_none() {
            let fetching = tokio::spawn(fetch(Read {
                from: page.next,
                ..read.clone()
            }));
            *ahead = Some((page.next, AbortOnDropHandle::new(fetching)));
            // Lets the request go out before this thread is busy with signatures.
            tokio::task::yield_now().await;
        }
        if let Some(gap) = page.gap(read) {
            if *placed {
                tracing::warn!("{gap}");
                missed.fetch_add(gap.until - gap.from, Ordering::Relaxed);
            }
            (read.from, *chain) = (gap.until, None);
        }
        *placed = true;
        let mut messages = Vec::new();
        for record in Record::decode_all(attached)? {
            let signed = client.signed(&record)?;
            if read.thread.is_none()
                && chain
                    .replace(record.head())
                    .is_some_and(|before| !record.continues(&before, &signed))
            {
                return Err(Code::Damaged
                    .error(format!(
                        "the hub's history of {} has changed before offset {}",
                        read.topic, record.offset
                    ))
                    .hint("Read the topic again from the start, and tell the hub's operator."));
            }
            let author = client.author(record.batch.author, read.wait).await?;
            messages.extend(Message::all_in(record, &author));
        }
        let mut due = read.from;
        for message in &messages {
            // A thread skips offsets; a whole topic may not.
            let in_order = message.offset == due || (read.thread.is_some() && message.offset > due);
            if message.topic != read.topic || !in_order {
                return Err(Code::Damaged.error(format!(
                    "the hub sent {} in place of offset {due}",
                    message.id
                )));
            }
            due = message.offset + 1;
        }
        read.from = if read.thread.is_some() {
            page.next.max(due)
        } else {
            due
        };
        read.limit = read
            .limit
            .map(|limit| limit.saturating_sub(messages.len() as u64));
        *done = !page.more && !read.wait;
        Ok(messages)
    }
}
