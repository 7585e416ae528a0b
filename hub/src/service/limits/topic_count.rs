//! How many topics count against the limit. They are listed only when that could change the answer.

use std::time::{Duration, Instant};

use termlink_protocol::{Result, Topic};

use crate::Hub;
use crate::model::schema;
use crate::store::Watch;

#[derive(Default)]
pub(super) struct TopicCount {
    latest: Option<Listing>,
    /// The topics that this hub has allowed since then. Some of them may never have been stored.
    allowed: usize,
}

impl TopicCount {
    /// At most how many topics there are with a new one. A result above `limit` is not a guess.
    pub(super) async fn with_one_more(&mut self, hub: &Hub, limit: usize) -> Result<usize> {
        let mut count = match &self.latest {
            Some(latest) if latest.count + self.allowed < limit => latest.count + self.allowed,
            Some(latest) if latest.still_holds(limit) => latest.count,
            _ => {
                let latest = self.latest.insert(Listing::take(hub).await?);
                self.allowed = 0;
                latest.count
            }
        };

        count += 1;
        if count <= limit {
            self.allowed += 1;
        }
        Ok(count)
    }
}

/// The number of topics at one time, and the means to learn whether it has changed.
struct Listing {
    count: usize,
    taken: Instant,
    changes: Watch,
    deletions: Watch,
}

impl Listing {
    async fn take(hub: &Hub) -> Result<Self> {
        let changes = hub.store.watch(&[schema::topics().as_str()]);
        // A deleted topic is listed there until its messages are gone.
        let deletions = hub.store.watch(&[schema::expiring().as_str()]);

        let mut count = 0;
        let mut after = None;
        loop {
            let page = hub.page_of(schema::topics(), after.as_deref()).await?;
            let topics = page.items.iter();
            count += topics.filter(|(_, topic)| counts(&topic.name)).count();

            after = page.next;
            if after.is_none() {
                break;
            }
            tokio::task::yield_now().await;
        }

        Ok(Self {
            count,
            taken: Instant::now(),
            changes,
            deletions,
        })
    }

    /// Whether a new listing would give the same verdict. A full hub stays full until a topic is
    /// deleted, however often the others change.
    fn still_holds(&self, limit: usize) -> bool {
        if !self.changes.has_changed() {
            return true;
        }

        let is_recent = self.taken.elapsed() < FULL_FOR;
        self.count >= limit && is_recent && !self.deletions.has_changed()
    }
}

/// Built-in and direct topics do not count, so that a full hub still carries mail.
fn counts(topic: &Topic) -> bool {
    *topic != Topic::lobby() && *topic != Topic::audit() && topic.sides().is_none()
}

/// How long a hub counts as full while its topics change and none is seen to be deleted.
const FULL_FOR: Duration = Duration::from_secs(10);
