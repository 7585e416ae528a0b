//! Reading all that this identity may read as one stream, and listing its threads.

use std::collections::{HashSet, VecDeque};

use termlink_protocol::api::{LocateLog, PageThreads, ReadLog, ThreadSummary};
use termlink_protocol::{
    Code, Fingerprint, Message, MessageId, Millis, Record, Result, Target, ThreadId,
};

use crate::request::Wait;
use crate::{Client, MessageLog};

impl MessageLog<'_> {
    /// The messages of all topics that this identity may read, in the order in which the hub
    /// stored them. Reading them here marks no mail as read.
    ///
    /// It fails with [`Code::UnknownPeer`] if `query.from` means no one. Dropping the future, or
    /// that of [`LogReader::next`], loses no message.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, LogQuery, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mut query = LogQuery::default();
    /// query.follow = true;
    ///
    /// let mut log = client.messages().log(query).await?;
    /// while let Some(line) = log.next().await? {
    ///     println!("{}: {}", line.message.sender, line.message.text());
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn log(self, query: LogQuery) -> Result<LogReader> {
        let author = match &query.from {
            Some(target) => Some(
                self.client
                    .members()
                    .resolve(target.clone())
                    .await?
                    .fingerprint(),
            ),
            None => None,
        };

        let mut request = ReadLog::default();
        request.author = author;
        request.thread = query.thread.clone();
        request.wait = query.follow;
        request.cursor = match query.cursor {
            Some(cursor) => cursor,
            None => self.client.call(query.start(author)).await?,
        };

        // A thread has an index of its own, which spares a walk through the rest of the log.
        let mut history = Vec::new();
        if let Some(thread) = &query.thread
            && query.cursor.is_none()
        {
            history = self.thread(thread.clone()).await?;
        }

        Ok(LogReader {
            client: self.client.clone(),
            request,
            in_history: history.iter().map(|message| message.id).collect(),
            ready: query.select(history, author, self.client.hub_time()),
            remaining: query.limit.unwrap_or(u64::MAX),
            has_ended: false,
        })
    }

    /// The threads in which this identity may read a message, the most recently active first.
    pub async fn threads(self) -> Result<Vec<ThreadSummary>> {
        let mut threads = Vec::new();
        for part in self.client.all_pages(|after| PageThreads { after }).await? {
            ThreadSummary::add_to(&mut threads, part.thread, part.count, part.last_ts);
        }
        threads.sort_by_key(|summary| std::cmp::Reverse(summary.last_ts));
        Ok(threads)
    }
}

/// Which part of the log to read. By default it is all of it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LogQuery {
    /// Start at the [cursor](LogLine::cursor) of an earlier reading.
    pub cursor: Option<u64>,
    /// Without a cursor: start at the first message that is no older than this age.
    pub since: Option<Millis>,
    /// Without either: start this many messages before the end.
    pub last: Option<u64>,
    /// Only this thread's messages.
    pub thread: Option<ThreadId>,
    /// Only this author's messages.
    pub from: Option<Target>,
    /// Stop after this many messages.
    pub limit: Option<u64>,
    /// Wait for new messages at the end, across reconnections.
    pub follow: bool,
}

impl LogQuery {
    /// The request that finds where to start. For a thread, that is after its history.
    fn start(&self, author: Option<Fingerprint>) -> LocateLog {
        let mut request = LocateLog::default();
        if self.thread.is_none() {
            request.author = author;
            request.last = self.last.unwrap_or(0);
            request.since = self.since.or(self.last.is_none().then_some(ALL_TIME));
        }
        request
    }

    /// The part of a thread's history that this query asks for.
    fn select(
        &self,
        mut history: Vec<Message>,
        author: Option<Fingerprint>,
        now: Millis,
    ) -> VecDeque<LogLine> {
        history.retain(|message| author.is_none_or(|author| author == message.sender_id));
        if let Some(age) = self.since {
            history.retain(|message| message.ts >= now.saturating_sub(age));
        } else if let Some(last) = self.last {
            history.drain(..history.len().saturating_sub(last as usize));
        }

        let line = |message| LogLine {
            message,
            cursor: None,
        };
        history.into_iter().map(line).collect()
    }
}

/// A place in the log, from [`MessageLog::log`].
#[derive(Debug)]
pub struct LogReader {
    client: Client,
    /// The request for the next page.
    request: ReadLog,
    /// The messages of a thread's history, of which the first pages may repeat some.
    in_history: HashSet<MessageId>,
    ready: VecDeque<LogLine>,
    remaining: u64,
    has_ended: bool,
}

impl LogReader {
    /// The next message, with its signature checked.
    pub async fn next(&mut self) -> Result<Option<LogLine>> {
        while self.remaining > 0 {
            if let Some(line) = self.ready.pop_front() {
                self.remaining -= 1;
                return Ok(Some(line));
            }
            if self.has_ended {
                break;
            }
            self.read_page().await?;
        }
        Ok(None)
    }

    async fn read_page(&mut self) -> Result<()> {
        let client = &self.client;
        let wait = Wait::for_event_if(self.request.wait);
        let epoch = client.epoch();
        self.request.limit = Some(self.remaining.min(PAGE_MESSAGES));

        let response = client.exchange(self.request.clone(), &[], wait).await?;
        let page = response.reply;
        let messages = client
            .verify_records(Record::decode_all(response.payload)?, wait)
            .await?;
        if messages.len() != page.cursors.len() {
            return Err(Code::Damaged.error("the hub sent a page of the log that does not add up"));
        }

        // After a restore, the same id is another message.
        if client.epoch() != epoch {
            self.in_history.clear();
        }
        for (message, cursor) in messages.into_iter().zip(page.cursors) {
            if !self.in_history.remove(&message.id) {
                let cursor = Some(cursor);
                self.ready.push_back(LogLine { message, cursor });
            }
        }

        self.request.cursor = page.next;
        self.has_ended = !page.more && !self.request.wait;
        Ok(())
    }
}

/// One message of the log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogLine {
    /// The message.
    pub message: Message,
    /// Where to go on after this message. A thread's history comes without.
    pub cursor: Option<u64>,
}

const PAGE_MESSAGES: u64 = 256;
/// An age that no message has.
const ALL_TIME: Millis = 1 << 47;
