//! The ids of a stream's events, each of which names one message for good.
//!
//! An id is the message's offset. After a restore or a rollback, an offset may have named another
//! message before. Its id is then `OFFSET@EPOCH`, so the bare offset keeps its first meaning.

use std::fmt;
use std::str::FromStr;

use termlink_client::api::CheckHistory;
use termlink_client::protocol::TopicId;
use termlink_client::{Client, Code, Error, Result, Topic};

pub(super) struct EventId {
    /// The offset that follows the event's. So the id before the first message is -1.
    pub(super) cursor: u64,
    epoch: Option<String>,
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = i128::from(self.cursor) - 1;
        match &self.epoch {
            Some(epoch) => write!(f, "{offset}@{epoch}"),
            None => write!(f, "{offset}"),
        }
    }
}

impl FromStr for EventId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (offset, epoch) = match text.split_once('@') {
            Some((offset, epoch)) => (offset, Some(epoch.to_owned())),
            None => (text, None),
        };

        let offset = offset.parse::<i64>().ok();
        match offset.and_then(|offset| u64::try_from(i128::from(offset) + 1).ok()) {
            Some(cursor) => Ok(Self { cursor, epoch }),
            None => Err(Code::Invalid
                .error("Last-Event-ID is not the id of an event")
                .hint("Give the id of the last event that you got.")),
        }
    }
}

/// What one topic's offsets mean in one epoch of the hub.
pub(super) struct History {
    epoch: String,
    /// The lowest offset that may have named another message in an earlier epoch.
    reused_from: Option<u64>,
}

impl History {
    pub(super) async fn of(client: &Client, topic: &Topic) -> Result<Self> {
        loop {
            let history = Self {
                epoch: client.epoch(),
                reused_from: client.topics().describe(topic.clone()).await?.reused_from,
            };
            if !history.has_ended(client) {
                return Ok(history);
            }
        }
    }

    pub(super) fn has_ended(&self, client: &Client) -> bool {
        client.epoch() != self.epoch
    }

    /// The id of the message before `cursor`.
    pub(super) fn id_before(&self, cursor: u64) -> EventId {
        let is_reused = self.reused_from.is_some_and(|first| cursor > first);
        EventId {
            cursor,
            epoch: is_reused.then(|| self.epoch.clone()),
        }
    }

    /// The first offset that a reader has not seen whose last event was `last`.
    pub(super) async fn cursor_after(
        &self,
        client: &Client,
        topic: &Topic,
        last: &EventId,
    ) -> Result<u64> {
        let kept = match &last.epoch {
            None => self.reused_from.unwrap_or(u64::MAX),
            Some(epoch) if *epoch == self.epoch => u64::MAX,
            Some(epoch) => {
                let request = CheckHistory::new(epoch, Some(TopicId::of(topic)));
                let check = client.call(request).await?;
                // This history may come from a backup that is older than that epoch.
                check.kept.or(self.reused_from).unwrap_or(0)
            }
        };
        Ok(last.cursor.min(kept))
    }
}
