//! Reading a thread a page at a time.
//!
//! A thread is stored by topic, and read by time. So a page is a merge: it finds where each of the
//! thread's topics goes on, and then reads on in those whose messages come first.

use std::collections::BTreeMap;

use termlink_protocol::api::{Listed, ReadThread};
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{Identity, Result, ThreadId, Topic};

use super::Position;
use crate::Hub;
use crate::model::mailbox::MessageRef;
use crate::model::schema;
use crate::service::{Principal, WithRecords};

impl Principal {
    /// A thread's messages in all the topics that this member may read, oldest first.
    pub(crate) async fn read_thread(&self, request: ReadThread) -> Result<WithRecords<Listed>> {
        let after = match request.after {
            Some(id) => Some(Position::of(&self.message_ref(id).await?)),
            None => None,
        };

        let mut merge = Merge {
            hub: &self.hub,
            reader: &self.identity,
            thread: &request.thread,
            after,
            candidates: BTreeMap::new(),
        };
        merge.start_each_topic().await?;
        let messages = merge.into_page().await?;

        self.load_messages(&messages, None).await
    }
}

struct Merge<'a> {
    hub: &'a Hub,
    reader: &'a Identity,
    thread: &'a ThreadId,
    after: Option<Position>,
    /// The earliest messages that have been seen and not yet taken, at most a page of them.
    candidates: BTreeMap<Position, Candidate>,
}

struct Candidate {
    message: MessageRef,
    /// Whether the messages that follow this one in its topic are still to be listed.
    continues: bool,
}

impl Merge<'_> {
    /// Finds the first candidates in each topic. One listing covers several topics that have few
    /// of the thread's messages, and the topic in which it ends is searched by itself.
    async fn start_each_topic(&mut self) -> Result<()> {
        let mut listing = schema::thread(self.thread);
        loop {
            let mut messages = self.hub.list(listing.first(STRIDE)).await?;
            let Some(last) = messages.get(STRIDE - 1) else {
                return self.add_whole_topics(messages).await;
            };

            let topic = last.topic.clone();
            messages.retain(|message| message.topic != topic);
            self.add_whole_topics(messages).await?;
            self.start_topic(&topic).await?;

            listing = schema::thread(self.thread).after(&format!("{topic}/{:016x}", u64::MAX));
            tokio::task::consume_budget().await;
        }
    }

    async fn add_whole_topics(&mut self, mut messages: Vec<MessageRef>) -> Result<()> {
        messages.retain(|message| self.may_be_in_page(message));
        for message in self.hub.keep_readable(self.reader, messages).await? {
            self.add(Candidate {
                message,
                continues: false,
            });
        }
        Ok(())
    }

    /// Adds a topic's first readable message after the cursor. Time never runs backwards in a
    /// topic, so that message can be found by bisection.
    async fn start_topic(&mut self, topic: &Topic) -> Result<()> {
        let mut low = self.hub.first_readable(self.reader, topic).await?;
        if let Some(after) = &self.after
            && after.topic == *topic
        {
            low = low.max(after.offset + 1);
        }
        let mut high = self.hub.head(topic).await?.next;
        let mut first = None;

        // The first probe is at the start, which settles a topic that the cursor has not reached.
        let mut probe = low;
        while low < high {
            let listing = schema::thread_in(self.thread, topic).numbered(probe..high);
            match self.hub.list(listing.first(1)).await?.pop() {
                Some(message) if !self.is_after_cursor(&message) => low = message.offset + 1,
                Some(message) => {
                    first = Some(message);
                    high = probe;
                }
                None => high = probe,
            }
            probe = low.midpoint(high);
        }

        if let Some(message) = first {
            self.add(Candidate {
                message,
                continues: true,
            });
        }
        Ok(())
    }

    async fn into_page(mut self) -> Result<Vec<MessageRef>> {
        let mut page = Vec::new();
        while page.len() < WANTED
            && let Some((_, Candidate { message, continues })) = self.candidates.pop_first()
        {
            if continues {
                let listing = schema::thread_in(self.thread, &message.topic)
                    .numbered(message.offset + 1..u64::MAX)
                    .first(STRIDE);
                for (index, next) in self.hub.list(listing).await?.into_iter().enumerate() {
                    self.add(Candidate {
                        message: next,
                        continues: index == STRIDE - 1,
                    });
                }
            }
            page.push(message);
        }
        Ok(page)
    }

    fn add(&mut self, candidate: Candidate) {
        let position = Position::of(&candidate.message);
        self.candidates.insert(position, candidate);
        if self.candidates.len() > WANTED {
            self.candidates.pop_last();
        }
    }

    fn may_be_in_page(&self, message: &MessageRef) -> bool {
        let has_room = self.candidates.len() < WANTED;
        let mut later = self.candidates.range(Position::of(message)..);
        self.is_after_cursor(message) && (has_room || later.next().is_some())
    }

    fn is_after_cursor(&self, message: &MessageRef) -> bool {
        let after = self.after.as_ref();
        after.is_none_or(|after| Position::of(message) > *after)
    }
}

/// One more than a page, to learn whether there are more.
const WANTED: usize = LISTED_MESSAGES + 1;
/// How many of a thread's messages are listed at a time.
const STRIDE: usize = 64;
