//! What has yet to be told, and which of it goes next.

use std::time::Duration;

use termlink_client::MessageId;
use termlink_client::internal::Pauses;
use tokio::time::Instant;

use super::pace::Pace;
use crate::app::attention::Kind;

/// One thing to tell. Its message is read again when its time comes.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) id: MessageId,
    pub(super) kind: Kind,
    due: Instant,
    refusals: u32,
}

pub(super) struct Queue {
    /// Oldest first.
    items: Vec<Item>,
    /// For all but approvals, for which an agent stands still.
    pace: Pace,
    /// For what no agent waits on, at a service that takes only so many in a day.
    daily: Option<Pace>,
    /// Until when the service has asked to be left alone.
    quiet_until: Instant,
}

impl Queue {
    pub(super) fn new(has_daily_limit: bool) -> Self {
        Self {
            items: Vec::new(),
            pace: Pace::new(BURST, Duration::from_secs(10)),
            // That is under 150 in a day, of the 250 that ntfy.sh allows.
            daily: has_daily_limit.then(|| Pace::new(50, Duration::from_secs(900))),
            quiet_until: Instant::now(),
        }
    }

    pub(super) fn add(&mut self, id: MessageId, kind: Kind, delay: Duration) {
        self.items.push(Item {
            id,
            kind,
            due: Instant::now() + delay,
            refusals: 0,
        });
    }

    pub(super) fn clear(&mut self) {
        self.items.clear();
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = MessageId> {
        self.items.iter().map(|item| item.id)
    }

    pub(super) fn next_due(&self) -> Option<Instant> {
        self.items.iter().map(|item| self.turn_of(item)).min()
    }

    /// Takes out the most urgent item that is due, or a flood of them for one summary.
    pub(super) fn take(&mut self) -> Vec<Item> {
        let now = Instant::now();
        let due = self
            .items
            .iter()
            .enumerate()
            .filter(|(_, item)| self.turn_of(item) <= now);
        let Some((index, &first)) = due.min_by_key(|(_, item)| {
            (
                item.kind != Kind::Approval,
                item.refusals > 0,
                item.kind < Kind::Question,
            )
        }) else {
            return Vec::new();
        };

        // What was refused is kept apart, so that it drags nothing else down with it.
        let was_refused = first.refusals > 0;
        let goes_along = |item: &Item| {
            item.kind != Kind::Approval
                && (item.refusals > 0) == was_refused
                && (was_refused || item.due <= now + super::GATHER_TIME)
        };
        let daily = self
            .daily_for(first.kind)
            .map_or(usize::MAX, Pace::allowance);
        if first.kind == Kind::Approval
            || self.items.iter().filter(|item| goes_along(item)).count()
                <= self.pace.allowance().min(daily).max(1)
        {
            return vec![self.items.remove(index)];
        }
        self.items.extract_if(.., |item| goes_along(item)).collect()
    }

    pub(super) fn note_sent(&mut self, kind: Kind) {
        if kind != Kind::Approval {
            self.pace.spend();
        }
        if let Some(daily) = self.daily.as_mut().filter(|_| kind < Kind::Question) {
            daily.spend();
        }
    }

    /// Puts items back for a later try, and returns how long that is away.
    pub(super) fn set_aside(&mut self, items: &[Item], retry_after: Option<Duration>) -> Duration {
        let refusals = items.iter().map(|item| item.refusals).max().unwrap_or(0);
        let pause = retry_after.unwrap_or_default().max(RETRIES.after(refusals));

        let now = Instant::now();
        self.quiet_until = self.quiet_until.max(now + retry_after.unwrap_or_default());
        self.items.extend(items.iter().map(|&item| Item {
            due: now + pause,
            refusals: refusals + 1,
            ..item
        }));
        pause
    }

    fn turn_of(&self, item: &Item) -> Instant {
        if item.kind == Kind::Approval {
            return item.due;
        }
        let daily = self.daily_for(item.kind).map_or(item.due, Pace::next_turn);
        item.due
            .max(daily)
            .max(self.pace.next_turn())
            .max(self.quiet_until)
    }

    fn daily_for(&self, kind: Kind) -> Option<&Pace> {
        self.daily.as_ref().filter(|_| kind < Kind::Question)
    }
}

const BURST: u32 = 10;

const RETRIES: Pauses = Pauses {
    first: Duration::from_secs(1),
    longest: Duration::from_secs(300),
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mail_leaves_room_for_approvals_within_a_daily_limit() {
        let mut queue = Queue::new(true);
        for _ in 0..50 {
            queue.note_sent(Kind::Mail);
        }
        let id = "000000000000-0".parse().unwrap();
        queue.add(id, Kind::Mail, Duration::ZERO);
        queue.add(id, Kind::Approval, Duration::ZERO);

        assert_eq!(queue.take()[0].kind, Kind::Approval);
        assert!(queue.next_due().unwrap() > Instant::now() + Duration::from_secs(800));
    }
}
