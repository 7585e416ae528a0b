//! Retention. A message expires when its topic's floor rises past it; the store frees its room later.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use termlink_protocol::api::Retention;
use termlink_protocol::{Code, Floor, Head, Millis, Result, Topic};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::model::schema;
use crate::service::transaction::Transaction;
use crate::{Hub, lock, now};

const DAY: Millis = 86_400_000;
/// The least time between two sweeps.
const PAUSE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_secs(15);
/// How often topics are looked at that nothing was posted to.
const ROUND: Duration = Duration::from_secs(60);

/// What the next sweep has to do.
#[derive(Default)]
pub(crate) struct Sweep {
    due: Mutex<Due>,
    wake: Notify,
}

#[derive(Default)]
struct Due {
    topics: BTreeSet<Topic>,
    thorough: bool,
}

impl Sweep {
    /// Has `topic` trimmed soon.
    pub(super) fn trim(&self, topic: &Topic) {
        if lock(&self.due).topics.insert(topic.clone()) {
            self.wake.notify_one();
        }
    }

    /// Has all that is expired taken off the disk soon, however little it is.
    pub(super) fn purge(&self) {
        lock(&self.due).thorough = true;
        self.wake.notify_one();
    }
}

impl Hub {
    /// Never returns.
    pub(crate) async fn keep_sweeping(&self) {
        let (mut last_round, mut last_thorough) = (0, 0);
        loop {
            let (mut due, started) = (std::mem::take(&mut *lock(&self.sweep.due)), Instant::now());
            due.thorough |= now().abs_diff(last_thorough) >= DAY;
            let round = due.thorough || now().abs_diff(last_round) >= ROUND.as_millis() as Millis;
            let (thorough, began) = (due.thorough, now());
            let outcome = self.sweep_once(due, round).await;
            // Damage does not pass, so it is not worth another thorough sweep.
            let done = outcome
                .as_ref()
                .err()
                .is_none_or(|error| error.code == Code::Damaged);
            // What is not done counts as never done, so that it is due again at once.
            let at = if done { began } else { 0 };
            if round || !done {
                last_round = at;
            }
            if thorough {
                last_thorough = at;
            }
            // So that sweeping takes at most a fifth of the time.
            let pause = outcome
                .inspect_err(|error| tracing::warn!("expired messages stay for now: {error}"))
                .map_or(RETRY, |()| PAUSE);
            sleep(pause.max(4 * started.elapsed()).min(ROUND)).await;
            if done {
                let _ = timeout(ROUND, self.sweep.wake.notified()).await;
            }
        }
    }

    async fn sweep_once(
        &self,
        Due {
            mut topics,
            thorough,
        }: Due,
        round: bool,
    ) -> Result<()> {
        if round {
            topics.extend(self.list(schema::expiring()).await?);
        }
        let (mut freed, mut outcome) = (thorough, Ok(()));
        for topic in topics {
            match self.trim(&topic).await {
                Ok(trimmed) => freed |= trimmed,
                // One damaged topic must not keep all others from expiring.
                Err(error) => outcome = Err(error.context(topic)),
            }
        }
        if freed {
            self.sweep_files(now()).await?;
            self.store.reclaim(thorough, now()).await?;
        }
        outcome
    }

    /// Raises a topic's floor as its retention asks, and says whether it rose.
    pub(super) async fn trim(&self, topic: &Topic) -> Result<bool> {
        loop {
            let mut change = self.transaction();
            let retention = change
                .get(&schema::topic(topic))
                .await?
                .map(|it| it.settings.retention);
            let floor = change.get(&schema::floor(topic)).await?.unwrap_or_default();
            let head = self.head(topic).await?;
            let offset = match retention {
                Some(Retention::Forever) => 0,
                Some(Retention::Days(days)) => {
                    self.first_since(topic, now().saturating_sub(Millis::from(days) * DAY))
                        .await?
                }
                Some(Retention::Messages(count)) => head.next.saturating_sub(count),
                Some(Retention::Latest) => head.next.saturating_sub(1),
                // A post may have been under way when it was deleted.
                None => head.next,
            };
            if offset <= floor.offset {
                if retention.is_none() && now().saturating_sub(head.ts) > DAY {
                    change.delete(schema::expiring().at(topic));
                    change.commit().await?;
                }
                return Ok(false);
            }
            let base = match self.base(topic, offset, floor.base, head).await {
                // At a salvage's gap the chain is not known. A later trim passes it.
                Err(error) if error.code == Code::NotFound => floor.base,
                other => other?,
            };
            change.put(schema::floor(topic), &Floor { offset, base });
            if change.commit().await? {
                return Ok(true);
            }
        }
    }

    /// The chain before the record that holds `offset`, which lies between `old` and `head`.
    async fn base(&self, topic: &Topic, offset: u64, old: Head, head: Head) -> Result<Head> {
        if offset == head.next {
            return Ok(head);
        }
        match self.record(topic, offset).await?.offset {
            start if start == old.next => Ok(old),
            start => Ok(self.record(topic, start - 1).await?.head()),
        }
    }

    pub(crate) async fn floor(&self, topic: &Topic) -> Result<Floor> {
        Ok(self.get(&schema::floor(topic)).await?.unwrap_or_default())
    }
}

impl Transaction<'_> {
    /// Lets all that a topic holds expire.
    pub(super) async fn empty(&mut self, topic: &Topic) -> Result<()> {
        let _rises_only = self.get(&schema::floor(topic)).await?;
        let base = self.hub.head(topic).await?;
        if base.next > 0 {
            self.put(
                schema::floor(topic),
                &Floor {
                    offset: base.next,
                    base,
                },
            );
        }
        Ok(())
    }

    /// Puts a topic on the list of those to trim, or takes it off.
    pub(super) fn schedule(&mut self, topic: &Topic, retention: Retention) {
        match retention {
            Retention::Forever => self.delete(schema::expiring().at(topic)),
            _ => self.put(schema::expiring().at(topic), topic),
        }
    }
}
