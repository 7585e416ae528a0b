//! Reading a topic. A tail is a cursor over the log, so it cannot fall behind and lose anything.

use std::ops::Range;

use termlink_protocol::api::{Locate, Page, Read, Start};
use termlink_protocol::limits::PAGE_BYTES;
use termlink_protocol::{Code, Detail, Error, Millis, Record, Result, ThreadId, Topic};

use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;
use crate::service::{Principal, WithRecords};
use crate::util::now;

impl Principal {
    /// One page of a topic. A request that waits counts against the host's subscriptions.
    pub(crate) async fn read(&self, request: Read) -> Result<WithRecords<Page>> {
        let _permit = if request.wait {
            Some(self.subscription_permit()?)
        } else {
            None
        };
        self.next_page(&request).await
    }

    /// Like [`read`](Self::read), for a tail that holds its subscription permit across pages.
    pub(crate) async fn next_page(&self, request: &Read) -> Result<WithRecords<Page>> {
        let topic = &request.topic;
        // What gives the right to read is watched too, so that a reader who loses it stops waiting.
        let mut watch = self.hub.store.watch(&[
            schema::head(topic).as_str(),
            schema::topic(topic).as_str(),
            schema::owners().as_str(),
        ]);

        loop {
            self.require_topic(topic, Need::Read).await?;
            let end = self.hub.head(topic).await?.next;

            if request.from < end {
                let page = self.load_page(request, end).await?;
                let has_gap = page.response.from > request.from;
                if !request.wait || has_gap || !page.records.is_empty() {
                    return Ok(page);
                }
            } else if !request.wait {
                return Ok(empty_page(request.from));
            } else if request.from > end {
                // Waiting would skip in silence all that comes before that offset.
                return Err(past_the_end(request, end));
            }

            self.memory.wait_for(&mut watch).await;
        }
    }

    /// The offset at which a reader should start.
    pub(crate) async fn locate(&self, request: Locate) -> Result<u64> {
        let hub = &self.hub;
        let topic = &request.topic;
        self.require_topic(topic, Need::Read).await?;
        let first = hub.floor(topic).await?.offset;
        let end = hub.head(topic).await?.next;

        match request.start {
            Start::Offset(offset) => Ok(offset),
            Start::Last(count) => {
                let start = match &request.thread {
                    Some(thread) => {
                        let last = schema::thread_in(thread, topic).last(count as usize);
                        let oldest = hub.list(last).await?.pop();
                        oldest.map_or(end, |message| message.offset)
                    }
                    None => end.saturating_sub(count),
                };
                Ok(start.max(first))
            }
            Start::Within(age) => hub.first_since(topic, now().saturating_sub(age)).await,
            Start::Resume => {
                let cursor = schema::cursors(topic).at(self.identity.fingerprint());
                let last_read = hub.get(&cursor).await?;
                Ok(last_read.map_or(first, |offset| offset + 1))
            }
        }
    }

    async fn load_page(&self, request: &Read, end: u64) -> Result<WithRecords<Page>> {
        let limit = request.limit.unwrap_or(u64::MAX).max(1);
        let thread = request.thread.as_ref();
        let page = self
            .hub
            .page(&request.topic, thread, request.from..end, limit)
            .await?;

        if request.wait {
            let lag = end.saturating_sub(page.response.next);
            self.hub.metrics.record_tail_lag(lag);
        }
        Ok(page)
    }
}

impl Hub {
    /// The first offset that was stored at or after `since`, or else the topic's end.
    pub(crate) async fn first_since(&self, topic: &Topic, since: Millis) -> Result<u64> {
        let floor = self.floor(topic).await?;
        let head = self.head(topic).await?;
        if head.ts < since {
            return Ok(head.next);
        }

        // Time never runs backwards in a topic, so it can be bisected. The first probe is at the
        // start, which settles the usual case of a retention: that nothing is old enough.
        let mut low = floor.offset;
        let mut high = head.next;
        let mut probe = low;
        while low < high {
            match self.store.read(topic, probe..probe + 1).await?.pop() {
                Some(record) if record.ts < since => low = record.offsets().end,
                Some(record) => high = record.offset,
                // The record has just expired, or was lost. Too early a start skips nothing.
                None if probe == low => low += 1,
                None => high = probe,
            }
            probe = low.midpoint(high);
        }
        Ok(low)
    }

    /// The record that holds `offset`.
    pub(crate) async fn record(&self, topic: &Topic, offset: u64) -> Result<Record> {
        let offsets = offset..offset.saturating_add(1);
        match self.store.read(topic, offsets).await?.pop() {
            Some(record) => Ok(record),
            None => Err(Code::NotFound
                .error(format!("{topic} has no message at offset {offset}"))
                .detail(Detail::NoSuchOffset {
                    topic: topic.clone(),
                })),
        }
    }

    /// The first messages in `offsets` that the hub still has, of one thread or of all.
    pub(crate) async fn page(
        &self,
        topic: &Topic,
        thread: Option<&ThreadId>,
        offsets: Range<u64>,
        limit: u64,
    ) -> Result<WithRecords<Page>> {
        let mut from = offsets.start.max(self.floor(topic).await?.offset);

        while from < offsets.end {
            let page = match thread {
                Some(thread) => {
                    self.thread_page(topic, thread, from..offsets.end, limit)
                        .await
                }
                None => self.topic_page(topic, from..offsets.end, limit).await,
            };
            let Err(error) = page else {
                return page;
            };

            let after_gap = self.end_of_known_gap(topic, from).await?;
            if after_gap <= from {
                return Err(error);
            }
            from = after_gap;
        }
        Ok(empty_page(from))
    }

    /// Where reading can go on if `offset` has just expired, or if a salvage lost it. A result
    /// that is not above `offset` means that nothing explains why it is missing.
    async fn end_of_known_gap(&self, topic: &Topic, offset: u64) -> Result<u64> {
        let latest_loss = schema::losses(topic).numbered(0..offset + 1).last(1);
        let end_of_loss = self.list(latest_loss).await?.pop().unwrap_or(0);
        let floor = self.floor(topic).await?;
        Ok(floor.offset.max(end_of_loss))
    }

    async fn topic_page(
        &self,
        topic: &Topic,
        offsets: Range<u64>,
        limit: u64,
    ) -> Result<WithRecords<Page>> {
        let from = offsets.start;
        let wanted = from..offsets.end.min(from.saturating_add(limit));
        let records = self.store.read(topic, wanted.clone()).await?;
        let Some(last) = records.last() else {
            return Err(Code::Damaged.error(format!("the hub cannot find offset {from}")));
        };

        let next = last.offsets().end.min(wanted.end);
        let page = Page {
            from,
            next,
            more: next < offsets.end,
        };
        let records = records
            .into_iter()
            .map(|record| record.only(|offset| wanted.contains(&offset)))
            .collect();
        Ok(WithRecords::new(page, records))
    }

    async fn thread_page(
        &self,
        topic: &Topic,
        thread: &ThreadId,
        offsets: Range<u64>,
        limit: u64,
    ) -> Result<WithRecords<Page>> {
        // One more than the limit is listed, to learn where the next page starts.
        let limit = limit.min(THREAD_PAGE_MESSAGES) as usize;
        let listing = schema::thread_in(thread, topic)
            .numbered(offsets.clone())
            .first(limit + 1);
        let messages = self.list(listing).await?;
        let in_thread: Vec<_> = messages.iter().map(|message| message.offset).collect();
        let wanted = &in_thread[..limit.min(in_thread.len())];

        let mut records = Vec::new();
        let mut bytes = 0;
        let mut loaded = 0;
        while loaded < wanted.len() && bytes < PAGE_BYTES {
            let record = self.record(topic, wanted[loaded]).await?;
            let record = record.only(|offset| wanted.contains(&offset));
            // One record may hold several of the wanted messages.
            loaded = wanted.partition_point(|&offset| offset < record.offsets().end);
            bytes += record.batch.size_hint();
            records.push(record);
        }

        let next = in_thread.get(loaded).copied();
        let page = Page {
            from: offsets.start,
            next: next.unwrap_or(offsets.end),
            more: next.is_some(),
        };
        Ok(WithRecords::new(page, records))
    }
}

fn empty_page(from: u64) -> WithRecords<Page> {
    let page = Page {
        from,
        next: from,
        more: false,
    };
    WithRecords::new(page, Vec::new())
}

fn past_the_end(request: &Read, end: u64) -> Error {
    let Read { topic, from, .. } = request;
    Code::NotFound
        .error(format!(
            "offset {from} is past the end of {topic}, which is at {end}"
        ))
        .hint("Start at the end or before it. If you had read further, the hub has lost data.")
}

/// The most messages of one thread in a page, since each is a look-up.
const THREAD_PAGE_MESSAGES: u64 = 256;
