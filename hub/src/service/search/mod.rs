//! Finding messages across topics: by id, by thread, and by their words.

#[cfg(test)]
mod tests;
mod thread;

use std::cmp::Reverse;
use std::ops::Range;

use termlink_protocol::api::{Listed, Search};
use termlink_protocol::limits::{self, LISTED_MESSAGES, PAGE_BYTES, TEXT_BYTES};
use termlink_protocol::{
    Code, Detail, MessageId, Millis, Part, PublicKey, Record, Result, ThreadId, Topic, meta,
};

use super::{Principal, WithRecords};
use crate::Hub;
use crate::model::access::Need;
use crate::model::mailbox::MessageRef;
use crate::model::schema;
use crate::util::now;

impl Principal {
    pub(crate) async fn fetch(&self, id: MessageId) -> Result<WithRecords<Listed>> {
        let record = self.readable_record(id).await?;
        let shown = LoadedRecord::new(record).only(id.offset);
        Ok(WithRecords::new(Listed { more: false }, vec![shown]))
    }

    /// The messages that match, newest first. There is no index of words, so it scans the log.
    pub(crate) async fn search(&self, request: Search) -> Result<WithRecords<Listed>> {
        let mut matches = self.begin_search(&request).await?;

        if let Some(topic) = &request.topic {
            self.require_topic(topic, Need::Read).await?;
            self.hub.search_topic(topic, &mut matches).await?;
        } else {
            self.search_all_topics(&mut matches).await?;
        }

        self.load_messages(&matches.found, request.limit).await
    }

    /// Where a message is, if this member may read it.
    pub(super) async fn message_ref(&self, id: MessageId) -> Result<MessageRef> {
        let record = self.readable_record(id).await?;
        Ok(MessageRef::of(&record, id.offset))
    }

    /// The record that holds a message, if this member may read it.
    async fn readable_record(&self, id: MessageId) -> Result<Record> {
        let Some(topic) = self.hub.get(&schema::topics().at(id.topic)).await? else {
            return Err(Code::NotFound
                .error(format!("there is no message {id}"))
                .hint("Use the `id` that was printed with it."));
        };
        self.hub.require(&topic, &self.identity, Need::Read).await?;

        let name = &topic.name;
        if id.offset < self.hub.floor(name).await?.offset {
            return Err(Code::NotFound
                .error(format!("message {id} has expired"))
                .detail(Detail::Expired {
                    topic: name.clone(),
                }));
        }

        self.hub.record(name, id.offset).await
    }

    /// Loads a record for each of the first messages, as many as fit a page. It leaves out those
    /// that have expired since they were listed.
    pub(super) async fn load_messages(
        &self,
        messages: &[MessageRef],
        limit: Option<u64>,
    ) -> Result<WithRecords<Listed>> {
        let mut records = Vec::new();
        let mut bytes = 0;
        let mut loaded: Option<LoadedRecord> = None;
        let mut passed = 0;
        for message in messages.iter().take(page_length(limit)) {
            passed += 1;
            let source = match loaded.take() {
                Some(source) if source.holds(message) => source,
                _ => match self.hub.record_unless_expired(message).await? {
                    Some(record) => LoadedRecord::new(record),
                    None => continue,
                },
            };
            let record = source.only(message.offset);
            loaded = Some(source);

            bytes += record.batch.size_hint();
            records.push(record);
            if bytes >= PAGE_BYTES {
                break;
            }
        }

        let more = passed < messages.len();
        Ok(WithRecords::new(Listed { more }, records))
    }

    async fn search_all_topics(&self, matches: &mut Matches) -> Result<()> {
        let mut listing = schema::topics();
        loop {
            let topics = self.hub.entries(listing.first(TOPICS_AT_ONCE)).await?;
            let Some((last, _)) = topics.last() else {
                return Ok(());
            };
            listing = schema::topics().after(last);

            for (_, topic) in topics {
                if self.hub.allows(&topic, &self.identity, Need::Read).await? {
                    self.hub.search_topic(&topic.name, matches).await?;
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// Checks a search, and resolves the names and ids in it.
    async fn begin_search(&self, request: &Search) -> Result<Matches> {
        let word_bytes = request.words.iter().map(String::len).sum();
        limits::check("bytes in the words", word_bytes, TEXT_BYTES)?;

        let words: Vec<_> = request
            .words
            .iter()
            .flat_map(|words| words.split_whitespace())
            .map(str::to_lowercase)
            .collect();
        if words.is_empty() && request.from.is_none() && request.thread.is_none() {
            return Err(Code::Invalid.error("there is no word to search for"));
        }

        let author = match &request.from {
            Some(target) => Some(self.hub.resolve(target).await?.identity.key),
            None => None,
        };
        let before = match request.before {
            Some(id) => Some(Position::of(&self.message_ref(id).await?)),
            None => None,
        };

        Ok(Matches {
            words,
            author,
            thread: request.thread.clone(),
            before,
            since: request.since.map_or(0, |age| now().saturating_sub(age)),
            wanted: page_length(request.limit) + 1,
            found: Vec::new(),
        })
    }
}

impl Hub {
    /// The record that holds a listed message. One that is missing but has not expired is an error.
    async fn record_unless_expired(&self, message: &MessageRef) -> Result<Option<Record>> {
        match self.record(&message.topic, message.offset).await {
            Ok(record) => Ok(Some(record)),
            Err(_) if message.offset < self.floor(&message.topic).await?.offset => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Scans a topic backwards, a stride at a time, until older messages can no longer count.
    async fn search_topic(&self, topic: &Topic, matches: &mut Matches) -> Result<()> {
        let too_new = matches
            .before
            .as_ref()
            .map_or(Millis::MAX, |before| before.ts + 1);
        let mut end = self.first_since(topic, too_new).await?;
        let first = self.floor(topic).await?.offset;

        while end > first {
            let start = end.saturating_sub(STRIDE_MESSAGES);
            let oldest = self.search_stride(topic, start..end, matches).await?;
            matches.keep_newest();
            if oldest < matches.since {
                break;
            }
            end = start;
        }
        Ok(())
    }

    /// Adds the matches in `offsets`, and returns the time of the oldest record there.
    async fn search_stride(
        &self,
        topic: &Topic,
        offsets: Range<u64>,
        matches: &mut Matches,
    ) -> Result<Millis> {
        let mut oldest = Millis::MAX;
        let mut next = offsets.start;

        while next < offsets.end {
            let page = self
                .page(topic, None, next..offsets.end, STRIDE_MESSAGES)
                .await?;
            for record in &page.records {
                matches.add_from(record);
                oldest = oldest.min(record.ts);
            }
            next = page.response.next;
            // A store may answer from memory, and then nothing else here gives others a turn.
            tokio::task::yield_now().await;
        }
        Ok(oldest)
    }
}

/// A record from which messages are sent one by one. Its digests are computed only once.
pub(super) struct LoadedRecord {
    whole: Record,
    /// The record with a digest in place of each message, if it has several.
    digests: Record,
}

impl LoadedRecord {
    pub(super) fn new(whole: Record) -> Self {
        let is_alone = whole.batch.parts.len() == 1;
        Self {
            digests: whole.clone().only(|_| is_alone),
            whole,
        }
    }

    fn holds(&self, message: &MessageRef) -> bool {
        self.whole.batch.topic == message.topic && self.whole.offsets().contains(&message.offset)
    }

    /// The record with only the message at `offset` shown.
    pub(super) fn only(&self, offset: u64) -> Record {
        let index = (offset - self.whole.offset) as usize;
        let mut record = self.digests.clone();
        record.batch.parts[index] = self.whole.batch.parts[index].clone();
        record
    }
}

/// What a search looks for, and the newest messages that it has found so far.
struct Matches {
    /// In lower case. A body must hold them all.
    words: Vec<String>,
    author: Option<PublicKey>,
    thread: Option<ThreadId>,
    before: Option<Position>,
    /// The earliest time that counts. It rises once enough is found.
    since: Millis,
    /// One more than a page, to learn whether there are more.
    wanted: usize,
    found: Vec<MessageRef>,
}

impl Matches {
    fn add_from(&mut self, record: &Record) {
        let other_author = self
            .author
            .is_some_and(|author| record.batch.author != author);
        if other_author || record.ts < self.since {
            return;
        }

        for (offset, part) in record.parts() {
            if self.is_match(part) {
                self.found.push(MessageRef::of(record, offset));
            }
        }
    }

    fn is_match(&self, part: &Part) -> bool {
        let Part::Shown { body, .. } = part else {
            return false;
        };
        if let Some(thread) = &self.thread
            && part.meta(meta::THREAD) != Some(&thread.signed())
        {
            return false;
        }

        let text = match body.bytes() {
            Some(bytes) => String::from_utf8_lossy(bytes).to_lowercase(),
            None => String::new(),
        };
        self.words.iter().all(|word| text.contains(word))
    }

    /// Sorts what was found, newest first, and drops what cannot be in the answer.
    fn keep_newest(&mut self) {
        if let Some(before) = &self.before {
            self.found.retain(|message| Position::of(message) < *before);
        }
        self.found
            .sort_by_cached_key(|message| Reverse(Position::of(message)));
        self.found.truncate(self.wanted);

        if let Some(last) = self.found.get(self.wanted - 1) {
            self.since = last.ts;
        }
    }
}

/// A message's place in one order over all topics, which is by time first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    ts: Millis,
    topic: Topic,
    offset: u64,
}

impl Position {
    fn of(message: &MessageRef) -> Self {
        Self {
            ts: message.ts,
            topic: message.topic.clone(),
            offset: message.offset,
        }
    }
}

/// How many messages a list may hold, given the limit that its request asks for.
pub(super) fn page_length(limit: Option<u64>) -> usize {
    LISTED_MESSAGES.min(limit.unwrap_or(u64::MAX) as usize)
}

/// How many topics a search lists at a time.
const TOPICS_AT_ONCE: usize = 64;
/// How many offsets a search takes at a time.
const STRIDE_MESSAGES: u64 = 256;
