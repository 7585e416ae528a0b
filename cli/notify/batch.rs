//! Folding a flood into a summary.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::notification::{Content, Notification};
use crate::app::attention::Kind;

/// What there is to tell from one stretch of the log.
#[derive(Default)]
pub(super) struct Batch {
    /// The cursor after the stretch.
    pub(super) end: u64,
    /// All approvals and the first few others, each with the cursor after it.
    kept: Vec<(Notification, u64)>,
    /// How many there are of each kind but approvals, which are never folded.
    counts: BTreeMap<Kind, usize>,
}

impl Batch {
    pub(super) fn add(&mut self, notification: Notification) {
        if notification.kind != Kind::Approval {
            *self.counts.entry(notification.kind).or_default() += 1;
        }
        if notification.kind == Kind::Approval || self.foldable() <= BURST as usize {
            self.kept.push((notification, self.end));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    pub(super) fn has_approval(&self) -> bool {
        self.kept.iter().any(|(it, _)| it.kind == Kind::Approval)
    }

    /// What to send. A cursor says that all before it has been told once that one is sent.
    pub(super) fn into_notifications(
        self,
        pace: &mut Pace,
        content: &Content,
    ) -> Vec<(Notification, Option<u64>)> {
        let count = self.foldable();
        if count <= pace.allowance().max(1) {
            pace.spend(count as u32);
            let kept = self.kept.into_iter();
            return kept.map(|(it, cursor)| (it, Some(cursor))).collect();
        }

        let kept = self.kept.into_iter().map(|(it, _)| it);
        let (mut approvals, others): (Vec<_>, Vec<_>) =
            kept.partition(|it| it.kind == Kind::Approval);
        approvals.push(content.summary(&others[0], &self.counts));
        pace.spend(1);
        approvals.into_iter().map(|it| (it, None)).collect()
    }

    fn foldable(&self) -> usize {
        self.counts.values().sum()
    }
}

/// Allows a burst of notifications, and then one in each interval.
pub(super) struct Pace {
    /// When all that has been spent is earned back.
    full_at: Instant,
}

impl Pace {
    pub(super) fn new() -> Self {
        Self {
            full_at: Instant::now(),
        }
    }

    /// When one more may be sent.
    pub(super) fn next_turn(&self) -> Instant {
        let now = Instant::now();
        self.full_at
            .checked_sub(INTERVAL * (BURST - 1))
            .unwrap_or(now)
    }

    fn allowance(&self) -> usize {
        let debt = self.full_at.saturating_duration_since(Instant::now());
        let spent = debt.as_millis().div_ceil(INTERVAL.as_millis());
        (BURST as usize).saturating_sub(spent as usize)
    }

    fn spend(&mut self, count: u32) {
        self.full_at = self.full_at.max(Instant::now()) + INTERVAL * count;
    }
}

const BURST: u32 = 10;
const INTERVAL: Duration = Duration::from_secs(10);
