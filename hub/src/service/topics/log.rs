//! Reading all topics as one stream, in the order in which the hub stored their messages.
//!
//! A cursor is a serial number. Only the records that a reader gets are loaded; the others cost one
//! small index entry each.

use std::collections::BTreeMap;

use termlink_protocol::api::{LocateLog, LogPage, Paged, ReadLog, ThreadSummary};
use termlink_protocol::limits::PAGE_BYTES;
use termlink_protocol::{Code, Fingerprint, Millis, Result, ThreadId, Topic};
use tokio::task::yield_now;

use crate::Hub;
use crate::model::log_entry::LogEntry;
use crate::model::schema;
use crate::service::search::{LoadedRecord, page_length};
use crate::service::{Principal, WithRecords};
use crate::util::now;

impl Principal {
    pub(crate) async fn locate_log(&self, request: LocateLog) -> Result<u64> {
        let end = self.hub.end_of_log().await?;
        if let Some(age) = request.since {
            return self.hub.cursor_at(now().saturating_sub(age), end).await;
        }

        let mut filter = Filter::new(self, request.author, None);
        let mut wanted = request.last;
        let mut cursor = end;
        while wanted > 0 {
            let earlier = schema::log().numbered(0..cursor).last(STRIDE);
            let entries = self.hub.numbered_entries(earlier).await?;
            if entries.is_empty() {
                return Ok(0);
            }

            for (last_serial, entry) in entries {
                for (serial, _) in filter
                    .messages(last_serial, &entry)
                    .await?
                    .into_iter()
                    .rev()
                {
                    wanted -= 1;
                    if wanted == 0 {
                        return Ok(serial);
                    }
                }
                cursor = last_serial;
            }
            yield_now().await;
        }
        Ok(end)
    }

    pub(crate) async fn read_log(&self, mut request: ReadLog) -> Result<WithRecords<LogPage>> {
        let _permit = request
            .wait
            .then(|| self.subscription_permit())
            .transpose()?;
        let mut watch = self.hub.store.watch(&[schema::next_serial().as_str()]);

        if request.cursor > self.hub.end_of_log().await? {
            return Err(Code::NotFound
                .error(format!(
                    "cursor {} is past the end of the log",
                    request.cursor
                ))
                .hint("Use a cursor that this hub gave. If it did, the hub has lost data."));
        }

        loop {
            let page = self.log_page(&request).await?;
            if !page.records.is_empty() || !request.wait {
                return Ok(page);
            }

            request.cursor = page.response.next;
            if page.response.more {
                yield_now().await;
            } else {
                self.memory.wait_for(&mut watch).await;
            }
        }
    }

    pub(crate) async fn page_threads(&self, after: Option<String>) -> Result<Paged<ThreadSummary>> {
        let page = self
            .hub
            .page_of_size(schema::threads(), after.as_deref(), STRIDE)
            .await?;

        let mut filter = Filter::new(self, None, None);
        let mut threads = Vec::new();
        for (name, message) in page.items {
            if message.offset >= filter.first_readable(&message.topic).await?
                && let Some((thread, _)) = name.split_once('/')
            {
                ThreadSummary::add_to(&mut threads, thread.parse()?, 1, message.ts);
            }
        }
        Ok(Paged::new(threads, page.next))
    }

    /// The messages that fit a page, among the next [`STRIDE`] records.
    async fn log_page(&self, request: &ReadLog) -> Result<WithRecords<LogPage>> {
        let limit = page_length(request.limit).max(1);
        let later = schema::log()
            .numbered(request.cursor..u64::MAX)
            .first(STRIDE);
        let entries = self.hub.numbered_entries(later).await?;

        let mut page = WithRecords::new(LogPage::default(), Vec::new());
        page.response.next = entries
            .last()
            .map_or(request.cursor, |(serial, _)| serial + 1);
        page.response.more = entries.len() == STRIDE;

        let mut filter = Filter::new(self, request.author, request.thread.as_ref());
        let mut bytes = 0;
        for (last_serial, entry) in entries {
            let mut messages = filter.messages(last_serial, &entry).await?;
            messages.retain(|&(serial, _)| serial >= request.cursor);
            let Some(&(_, first_offset)) = messages.first() else {
                continue;
            };
            let source = match self.hub.record(&entry.topic, first_offset).await {
                Ok(record) => LoadedRecord::new(record),
                // It has expired just now.
                Err(error) if error.code == Code::NotFound => continue,
                Err(error) => return Err(error),
            };

            for (serial, offset) in messages {
                let record = source.only(offset);
                bytes += record.batch.size_hint();
                page.records.push(record);
                page.response.cursors.push(serial + 1);

                if page.records.len() == limit || bytes >= PAGE_BYTES {
                    page.response.next = serial + 1;
                    page.response.more = true;
                    return Ok(page);
                }
            }
        }
        Ok(page)
    }
}

impl Hub {
    async fn end_of_log(&self) -> Result<u64> {
        Ok(self.get(&schema::next_serial()).await?.unwrap_or(0))
    }

    /// The cursor of the first record that was stored at or after `time`, found by bisection.
    async fn cursor_at(&self, time: Millis, end: u64) -> Result<u64> {
        let mut low = 0;
        let mut high = end;
        while low < high {
            let middle = low.midpoint(high);
            let next = schema::log().numbered(middle..high).first(1);
            match self.numbered_entries(next).await?.pop() {
                Some((serial, entry)) if entry.ts < time => low = serial + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}

/// Picks the messages that a reader asks for and may read.
struct Filter<'a> {
    reader: &'a Principal,
    author: Option<Fingerprint>,
    thread: Option<&'a ThreadId>,
    first_readable: BTreeMap<Topic, u64>,
}

impl<'a> Filter<'a> {
    fn new(
        reader: &'a Principal,
        author: Option<Fingerprint>,
        thread: Option<&'a ThreadId>,
    ) -> Self {
        Self {
            reader,
            author,
            thread,
            first_readable: BTreeMap::new(),
        }
    }

    /// The serial number and the offset of each message of `entry` that passes.
    async fn messages(&mut self, last_serial: u64, entry: &LogEntry) -> Result<Vec<(u64, u64)>> {
        if self.author.is_some_and(|author| author != entry.author) {
            return Ok(Vec::new());
        }

        let first = self.first_readable(&entry.topic).await?;
        let mut messages: Vec<_> = entry
            .messages(last_serial)
            .filter(|&(_, offset)| offset >= first)
            .collect();

        if let Some(thread) = self.thread
            && !messages.is_empty()
        {
            let offsets = entry.offset..entry.offset + entry.count;
            let in_thread = self
                .reader
                .hub
                .list(schema::thread_in(thread, &entry.topic).numbered(offsets))
                .await?;
            messages
                .retain(|&(_, offset)| in_thread.iter().any(|message| message.offset == offset));
        }
        Ok(messages)
    }

    async fn first_readable(&mut self, topic: &Topic) -> Result<u64> {
        if let Some(&offset) = self.first_readable.get(topic) {
            return Ok(offset);
        }

        let Principal { hub, identity, .. } = self.reader;
        let offset = hub.first_readable(identity, topic).await?;
        self.first_readable.insert(topic.clone(), offset);
        Ok(offset)
    }
}

/// How many index entries are listed at a time.
const STRIDE: usize = 1024;
