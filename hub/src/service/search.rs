//! Finding messages across topics: by id, by thread, and by their words.

use std::cmp::Reverse;

use termlink_protocol::api::{Listed, NoteEvent, ReadThread, Search};
use termlink_protocol::limits::{self, LISTED_MESSAGES, PAGE_BYTES, TEXT_BYTES};
use termlink_protocol::{Code, MessageId, Millis, Part, Record, Result, Topic, meta};

use super::Caller;
use crate::model::access::Need;
use crate::model::mailbox::MessageRef;
use crate::model::schema;
use crate::now;

/// How many offsets a search takes at a time, going backwards.
const STRIDE: u64 = 256;

impl Caller {
    pub(super) async fn fetch(&self, id: MessageId) -> Result<(Listed, Vec<Record>)> {
        self.open(&[self.letter(id).await?], None).await
    }

    pub(super) async fn read_thread(
        &self,
        ReadThread { thread, after }: ReadThread,
    ) -> Result<(Listed, Vec<Record>)> {
        let mut letters = self
            .hub
            .readable(&self.me, self.hub.list(schema::thread(&thread)).await?)
            .await?;
        letters.sort_by_cached_key(order);
        if let Some(after) = after {
            let after = order(&self.letter(after).await?);
            letters.retain(|letter| order(letter) > after);
        }
        self.open(&letters, None).await
    }

    pub(super) async fn search(&self, search: Search) -> Result<(Listed, Vec<Record>)> {
        limits::check(
            "bytes in the words",
            search.words.iter().map(String::len).sum(),
            TEXT_BYTES,
        )?;
        let words: Vec<_> = search
            .words
            .iter()
            .flat_map(|words| words.split_whitespace())
            .map(str::to_lowercase)
            .collect();
        if words.is_empty() && search.from.is_none() && search.thread.is_none() {
            return Err(Code::Invalid.error("there is no word to search for"));
        }
        let author = match &search.from {
            Some(target) => Some(self.hub.resolve(target).await?.identity.key),
            None => None,
        };
        let before = match search.before {
            Some(id) => Some(order(&self.letter(id).await?)),
            None => None,
        };
        let topics = match &search.topic {
            Some(topic) => vec![self.topic(topic, Need::Read).await?],
            None => self.hub.list(schema::topics()).await?,
        };
        let wanted = LISTED_MESSAGES.min(search.limit.unwrap_or(u64::MAX) as usize) + 1;
        // It rises once enough is found, since only newer matches can then count.
        let mut floor = search.since.map_or(0, |age| now().saturating_sub(age));
        let mut found = Vec::new();
        for topic in topics
            .iter()
            .filter(|topic| topic.allows(&self.me, Need::Read))
        {
            let mut end = self
                .hub
                .first_since(
                    &topic.name,
                    before.as_ref().map_or(Millis::MAX, |before| before.0 + 1),
                )
                .await?;
            let first = self.hub.floor(&topic.name).await?.offset;
            while end > first {
                let (start, mut oldest) = (end.saturating_sub(STRIDE), Millis::MAX);
                let mut next = start;
                while next < end {
                    let (page, records) =
                        self.hub.page(&topic.name, None, next..end, STRIDE).await?;
                    for record in records {
                        let by_author = author.is_none_or(|author| record.batch.author == author);
                        let hits = record.parts().filter(|(_, part)| {
                            let in_thread = search.thread.as_ref().is_none_or(|thread| {
                                part.meta(meta::THREAD) == Some(thread.as_str())
                            });
                            by_author && in_thread && record.ts >= floor && holds(part, &words)
                        });
                        found.extend(hits.map(|(offset, _)| MessageRef::of(&record, offset)));
                        oldest = oldest.min(record.ts);
                    }
                    next = page.next;
                }
                found.retain(|letter| before.as_ref().is_none_or(|before| order(letter) < *before));
                found.sort_by_cached_key(|letter| Reverse(order(letter)));
                found.truncate(wanted);
                floor = found.get(wanted - 1).map_or(floor, |last| last.ts);
                end = if oldest < floor { 0 } else { start };
            }
        }
        self.open(&found, search.limit).await
    }

    pub(super) async fn list_notes(&self, topic: &Topic) -> Result<Vec<NoteEvent>> {
        self.topic(topic, Need::Read).await?;
        self.hub.list(schema::notes(topic)).await
    }

    /// Where a message is, if the caller may read it.
    pub(super) async fn letter(&self, id: MessageId) -> Result<MessageRef> {
        let topic = self
            .hub
            .get(&schema::topics().at(id.topic))
            .await?
            .ok_or_else(|| {
                Code::NotFound
                    .error(format!("there is no message {id}"))
                    .hint("Use the `id` that was printed with it.")
            })?;
        topic.require(&self.me, Need::Read)?;
        if id.offset < self.hub.floor(&topic.name).await?.offset {
            return Err(Code::NotFound
                .error(format!("message {id} has expired"))
                .hint(format!(
                    "`termlink channel info {}` shows what that topic keeps.",
                    topic.name
                )));
        }
        Ok(MessageRef::of(
            &self.hub.record(&topic.name, id.offset).await?,
            id.offset,
        ))
    }

    /// A record for each of the first letters, as many as fit a page.
    pub(super) async fn open(
        &self,
        letters: &[MessageRef],
        limit: Option<u64>,
    ) -> Result<(Listed, Vec<Record>)> {
        let _turn = self.pages.acquire().await;
        let (mut records, mut bytes) = (Vec::new(), 0);
        for letter in letters
            .iter()
            .take(LISTED_MESSAGES.min(limit.unwrap_or(u64::MAX) as usize))
        {
            let record = self
                .hub
                .record(&letter.topic, letter.offset)
                .await?
                .only(|offset| offset == letter.offset);
            bytes += record.batch.size_hint();
            records.push(record);
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        Ok((
            Listed {
                more: records.len() < letters.len(),
            },
            records,
        ))
    }
}

/// One order over all topics, by time first.
fn order(letter: &MessageRef) -> (Millis, Topic, u64) {
    (letter.ts, letter.topic.clone(), letter.offset)
}

fn holds(part: &Part, words: &[String]) -> bool {
    let Part::Shown { body, .. } = part else {
        return false;
    };
    let text = body
        .bytes()
        .map(|bytes| String::from_utf8_lossy(bytes).to_lowercase())
        .unwrap_or_default();
    words.iter().all(|word| text.contains(word))
}
