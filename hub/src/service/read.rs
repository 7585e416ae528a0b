//! Reading a topic. A tail is a cursor over the log, so it cannot fall behind and lose anything.

use std::ops::Range;

use termlink_protocol::api::{Locate, Page, Read, Start};
use termlink_protocol::limits::PAGE_BYTES;
use termlink_protocol::{Code, Millis, Record, Result, ThreadId, Topic};

use super::Caller;
use crate::model::access::Need;
use crate::model::schema;
use crate::{Hub, now};

/// The most messages of one thread in a page, since each is a look-up.
const THREAD_PAGE: u64 = 256;

impl Caller {
    pub(crate) async fn read(&self, read: &Read) -> Result<(Page, Vec<Record>)> {
        let (head, rights) = (schema::head(&read.topic), schema::topic(&read.topic));
        let mut watch = self.hub.store.watch(&[head.as_str(), rights.as_str()]);
        loop {
            self.topic(&read.topic, Need::Read).await?;
            let end = self.hub.head(&read.topic).await?.next;
            if read.from < end {
                let _turn = self.pages.acquire().await;
                let limit = read.limit.unwrap_or(u64::MAX).max(1);
                let (page, records) = self
                    .hub
                    .page(&read.topic, read.thread.as_ref(), read.from..end, limit)
                    .await?;
                if read.wait {
                    self.hub
                        .metrics
                        .tail_lag
                        .observe(end.saturating_sub(page.next) as f64);
                }
                if !records.is_empty() || page.from > read.from || !read.wait {
                    return Ok((page, records));
                }
            } else if read.wait && read.from > end {
                // Waiting would skip in silence all that comes before that offset.
                return Err(Code::NotFound
                    .error(format!("offset {} is past the end of {}, which is at {end}", read.from, read.topic))
                    .hint("Start at the end or before it. If you had read further, the hub has lost data."));
            } else if !read.wait {
                return Ok((
                    Page {
                        from: read.from,
                        next: read.from,
                        more: false,
                    },
                    Vec::new(),
                ));
            }
            watch.changed().await;
        }
    }

    pub(super) async fn locate(
        &self,
        Locate {
            topic,
            start,
            thread,
        }: Locate,
    ) -> Result<u64> {
        self.topic(&topic, Need::Read).await?;
        let (first, end) = (
            self.hub.floor(&topic).await?.offset,
            self.hub.head(&topic).await?.next,
        );
        match (start, thread) {
            (Start::Offset(offset), _) => Ok(offset),
            (Start::Last(count), None) => Ok(end.saturating_sub(count).max(first)),
            (Start::Last(count), Some(thread)) => {
                let last = schema::thread_in(&thread, &topic).last(count as usize);
                Ok(self
                    .hub
                    .list(last)
                    .await?
                    .pop()
                    .map_or(end, |hit| hit.offset)
                    .max(first))
            }
            (Start::Within(age), _) => {
                self.hub
                    .first_since(&topic, now().saturating_sub(age))
                    .await
            }
            (Start::Resume, _) => {
                let read = self
                    .hub
                    .get(&schema::cursors(&topic).at(self.me.fingerprint()))
                    .await?;
                Ok(read.map_or(first, |up_to| up_to + 1))
            }
        }
    }
}

impl Hub {
    /// The first offset that was stored at or after `since`; or else the end.
    pub(super) async fn first_since(&self, topic: &Topic, since: Millis) -> Result<u64> {
        let (floor, head) = (self.floor(topic).await?.offset, self.head(topic).await?);
        // Time never runs backwards in a topic, so it can be bisected.
        let (mut low, mut high) = (if head.ts < since { head.next } else { floor }, head.next);
        // The first probe settles the usual case of a retention: that nothing is old enough.
        let mut probe = low;
        while low < high {
            match self.store.read(topic, probe..probe + 1).await?.pop() {
                Some(record) if record.ts < since => low = record.offsets().end,
                Some(record) => high = record.offset,
                // It has just expired, or was lost. Too early a start skips nothing.
                None if probe == low => low += 1,
                None => high = probe,
            }
            probe = low.midpoint(high);
        }
        Ok(low)
    }

    /// The record that holds `offset`.
    pub(super) async fn record(&self, topic: &Topic, offset: u64) -> Result<Record> {
        self.store
            .read(topic, offset..offset.saturating_add(1))
            .await?
            .pop()
            .ok_or_else(|| {
                Code::NotFound
                    .error(format!("{topic} has no message at offset {offset}"))
                    .hint(format!(
                        "`termlink channel subscribe {topic}` shows its messages."
                    ))
            })
    }

    /// The first messages in `stored` that the hub still has, of one thread or of all.
    pub(super) async fn page(
        &self,
        topic: &Topic,
        thread: Option<&ThreadId>,
        stored: Range<u64>,
        limit: u64,
    ) -> Result<(Page, Vec<Record>)> {
        let mut from = stored.start.max(self.floor(topic).await?.offset);
        while from < stored.end {
            let page = match thread {
                Some(thread) => {
                    self.thread_page(topic, thread, from..stored.end, limit)
                        .await
                }
                None => self.whole_page(topic, from..stored.end, limit).await,
            };
            let Err(missing) = page else { return page };
            // It may have expired since the floor was read, or be known to be lost.
            let loss = self
                .list(schema::losses(topic).numbered(0..from + 1).last(1))
                .await?
                .pop();
            let after = self.floor(topic).await?.offset.max(loss.unwrap_or(0));
            from = Some(after).filter(|&after| after > from).ok_or(missing)?;
        }
        Ok((
            Page {
                from,
                next: from,
                more: false,
            },
            Vec::new(),
        ))
    }

    async fn whole_page(
        &self,
        topic: &Topic,
        stored: Range<u64>,
        limit: u64,
    ) -> Result<(Page, Vec<Record>)> {
        let wanted = stored.start..stored.end.min(stored.start.saturating_add(limit));
        let records = self.store.read(topic, wanted.clone()).await?;
        let lost = || Code::Damaged.error(format!("the hub cannot find offset {}", wanted.start));
        let next = records
            .last()
            .ok_or_else(lost)?
            .offsets()
            .end
            .min(wanted.end);
        let records = records
            .into_iter()
            .map(|record| record.only(|at| wanted.contains(&at)));
        Ok((
            Page {
                from: stored.start,
                next,
                more: next < stored.end,
            },
            records.collect(),
        ))
    }

    async fn thread_page(
        &self,
        topic: &Topic,
        thread: &ThreadId,
        stored: Range<u64>,
        limit: u64,
    ) -> Result<(Page, Vec<Record>)> {
        let limit = limit.min(THREAD_PAGE) as usize;
        let hits = self
            .list(
                schema::thread_in(thread, topic)
                    .numbered(stored.clone())
                    .first(limit + 1),
            )
            .await?;
        let hits: Vec<_> = hits.iter().map(|hit| hit.offset).collect();
        let wanted = &hits[..limit.min(hits.len())];
        let (mut records, mut bytes, mut done) = (Vec::new(), 0, 0);
        while done < wanted.len() && bytes < PAGE_BYTES {
            let record = self
                .record(topic, wanted[done])
                .await?
                .only(|at| wanted.contains(&at));
            done = wanted.partition_point(|&at| at < record.offsets().end);
            bytes += record.batch.size_hint();
            records.push(record);
        }
        let next = hits.get(done).copied();
        Ok((
            Page {
                from: stored.start,
                next: next.unwrap_or(stored.end),
                more: next.is_some(),
            },
            records,
        ))
    }
}
