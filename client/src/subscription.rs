//! Reading a topic as a stream. It is a cursor: a slow reader or a broken link loses nothing.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use termlink_protocol::api::{Locate, Read, Start};
use termlink_protocol::{Code, Message, Record, Result, ThreadId, Topic};

use crate::{Client, millis};

/// What to read. By default: a whole topic, up to its present end.
#[derive(Clone, Debug)]
#[must_use]
pub struct Subscribe {
    read: Read,
    start: Start,
}

impl Subscribe {
    /// Reads `topic`.
    pub fn to(topic: Topic) -> Self {
        Self {
            read: Read { topic, from: 0, limit: None, thread: None, wait: false },
            start: Start::Offset(0),
        }
    }

    /// Starts at this offset.
    pub fn from(self, offset: u64) -> Self {
        Self { start: Start::Offset(offset), ..self }
    }

    /// Starts so many messages before the end; with 0, at the end.
    pub fn last(self, count: u64) -> Self {
        Self { start: Start::Last(count), ..self }
    }

    /// Starts so long ago, by the hub's clock.
    pub fn since(self, age: Duration) -> Self {
        Self { start: Start::Within(millis(age)), ..self }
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

/// Messages, each once and in order, with their signatures checked.
/// It ends after an error.
#[must_use = "streams do nothing unless polled"]
pub struct Subscription(pub(crate) BoxStream<'static, Result<Message>>);

impl Stream for Subscription {
    type Item = Result<Message>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl Client {
    /// Fixes where reading starts, and returns the stream from there.
    pub async fn subscribe(
        &self,
        Subscribe { mut read, start }: Subscribe,
    ) -> Result<Subscription> {
        read.from = match start {
            Start::Offset(offset) => offset,
            _ => {
                self.call(Locate { topic: read.topic.clone(), start, thread: read.thread.clone() })
                    .await?
            }
        };
        let pages = stream::try_unfold((self.clone(), Some(read)), |(client, read)| async move {
            let Some(read) = read.filter(|read| read.limit != Some(0)) else {
                return Result::Ok(None);
            };
            let (messages, rest) = client.page(read).await?;
            Ok(Some((stream::iter(messages).map(Ok), (client, rest))))
        });
        Ok(Subscription(pages.try_flatten().boxed()))
    }

    /// One page, and the request for the rest if there is any.
    async fn page(&self, mut read: Read) -> Result<(Vec<Message>, Option<Read>)> {
        let (page, attached) = self.exchange(read.clone(), &[], read.wait).await?;
        let messages = self.checked(Record::decode_all(attached)?).await?;
        let mut due = read.from;
        for message in &messages {
            // A thread skips offsets; a whole topic may not.
            let in_order = message.offset == due || (read.thread.is_some() && message.offset > due);
            if message.topic != read.topic || !in_order {
                return Err(Code::Damaged
                    .error(format!("the hub sent {} in place of offset {due}", message.id)));
            }
            due = message.offset + 1;
        }
        read.from = if read.thread.is_some() { page.next.max(due) } else { due };
        read.limit = read.limit.map(|limit| limit.saturating_sub(messages.len() as u64));
        Ok((messages, (page.more || read.wait).then_some(read)))
    }

    /// The messages in `records`, if their signatures hold.
    pub(crate) async fn checked(&self, records: Vec<Record>) -> Result<Vec<Message>> {
        let mut messages = Vec::new();
        for record in records {
            if record.batch.check_signature(&self.hub_key()).is_err() {
                let message = format!(
                    "offset {} of {} is not what its author signed",
                    record.offset, record.batch.topic
                );
                return Err(Code::Damaged.error(message));
            }
            let author = self.author(record.batch.author).await?;
            messages.extend(Message::all_in(record, &author));
        }
        Ok(messages)
    }
}
