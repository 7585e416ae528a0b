//! The holder's copy of what the hub knows about its agent's mail, as plain values.
//!
//! The copy runs ahead of the hub by what the agent has been told since the last exchange.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use termlink_client::MessageId;
use termlink_client::api::News;

#[derive(Debug, Default)]
pub(super) struct Mail {
    /// The epoch of the hub that the ids below belong to.
    epoch: Option<String>,
    /// How often that has changed.
    pub(super) restores: u32,
    pub(super) unread: u64,
    /// What the hub last listed as not yet notified.
    fresh: Vec<MessageId>,
    /// Mail that was held until a person's prompt. The hub lists it only that once.
    released: Vec<MessageId>,
    /// What the agent knows of, and since when.
    known: BTreeMap<MessageId, Instant>,
    /// What the agent has been told of, and the hub has yet to record as notified.
    pub(super) unreported: Vec<MessageId>,
    /// How much of the unread mail the last notice counted.
    announced: u64,
}

impl Mail {
    /// The mail that the agent has not been told of, oldest first.
    pub(super) fn untold(&self) -> Vec<MessageId> {
        let released = self.released.iter().filter(|id| !self.fresh.contains(id));
        released
            .chain(&self.fresh)
            .filter(|id| !self.known.contains_key(id))
            .copied()
            .collect()
    }

    /// Whether any mail is unread that no notice has counted. That includes held mail.
    pub(super) fn has_unannounced(&self) -> bool {
        self.unread > self.announced + self.known_but_listed()
    }

    /// Sets the untold mail aside for one notice, so that a parallel hook does not repeat it.
    pub(super) fn announce(&mut self, now: Instant) -> Vec<MessageId> {
        let ids = self.untold();
        self.note_known(&ids, now);
        self.announced = self.unread;
        ids
    }

    /// Takes back a notice that never reached the agent.
    pub(super) fn withdraw(&mut self, ids: &[MessageId]) {
        self.known.retain(|id, _| !ids.contains(id));
    }

    pub(super) fn note_known(&mut self, ids: &[MessageId], now: Instant) {
        self.known.extend(ids.iter().map(|&id| (id, now)));
    }

    /// Releases the mail that was held for a person's prompt. Call it before [`update`](Self::update)
    /// with the answer to the check-in that reported the prompt.
    pub(super) fn note_prompt(&mut self, news: &News, now: Instant) {
        if news.unread <= self.announced {
            // The notice at that prompt has already counted the held mail.
            self.note_known(&news.fresh, now);
            self.unreported.extend(&news.fresh);
        } else {
            self.released = news.fresh.clone();
        }
    }

    /// Takes in the hub's answer to a check-in.
    pub(super) fn update(&mut self, news: News, now: Instant) {
        self.unread = news.unread;
        self.announced = self.announced.min(news.unread);
        self.fresh = news.fresh;
        self.released
            .retain(|id| news.unread > 0 && !self.known.contains_key(id));
        self.known
            .retain(|id, since| self.fresh.contains(id) || now < *since + HUB_LAG);
    }

    /// Forgets all if the hub has been restored, since it then uses the same ids again.
    pub(super) fn enter_epoch(&mut self, epoch: String) {
        if self.epoch.as_ref().is_some_and(|known| *known != epoch) {
            *self = Self {
                restores: self.restores + 1,
                ..Self::default()
            };
        }
        self.epoch = Some(epoch);
    }

    /// After a reconnection the hub may have lost what it was last told.
    pub(super) fn forget_known(&mut self) {
        self.known.retain(|id, _| self.unreported.contains(id));
    }

    /// How much mail the agent has read on its own, and the hub still counts as unread.
    fn known_but_listed(&self) -> u64 {
        self.fresh
            .iter()
            .filter(|id| self.known.contains_key(id))
            .count() as u64
    }
}

/// How long the hub may go on to list mail as new after the agent has seen it.
const HUB_LAG: Duration = Duration::from_secs(60);

#[cfg(test)]
mod tests {
    use termlink_client::Topic;
    use termlink_client::api::Activity;

    use super::*;

    fn ids(offsets: &[u64]) -> Vec<MessageId> {
        offsets
            .iter()
            .map(|&offset| MessageId::new(&Topic::lobby(), offset))
            .collect()
    }

    fn news(fresh: &[u64], unread: u64) -> News {
        News {
            fresh: ids(fresh),
            unread,
            held: 0,
            is_chain_cut: false,
            activity: Activity::Busy,
        }
    }

    #[test]
    fn mail_is_announced_once_however_late_the_hub_hears_of_it() {
        let start = Instant::now();
        let mut mail = Mail::default();

        mail.update(news(&[0], 1), start);
        assert_eq!(mail.announce(start), ids(&[0]));

        mail.update(news(&[0, 1], 2), start + 2 * HUB_LAG);
        assert_eq!(mail.untold(), ids(&[1]));
    }

    #[test]
    fn an_id_that_a_restored_hub_uses_again_is_new_mail() {
        let now = Instant::now();
        let mut mail = Mail::default();
        mail.enter_epoch("first".to_owned());
        mail.update(news(&[0], 1), now);
        mail.unreported = mail.announce(now);

        mail.enter_epoch("second".to_owned());
        mail.update(news(&[0], 1), now);
        assert_eq!(mail.untold(), ids(&[0]));
        assert!(mail.unreported.is_empty() && mail.has_unannounced());
    }

    #[test]
    fn a_notice_that_was_not_passed_on_is_given_again() {
        let now = Instant::now();
        let mut mail = Mail::default();
        mail.update(news(&[0], 1), now);

        let lost = mail.announce(now);
        mail.withdraw(&lost);
        assert_eq!(mail.untold(), ids(&[0]));
    }

    #[test]
    fn mail_that_was_read_before_the_hub_listed_it_is_not_announced() {
        let now = Instant::now();
        let mut mail = Mail::default();

        mail.note_known(&ids(&[0]), now);
        mail.update(news(&[], 0), now);
        mail.update(news(&[0], 1), now);
        assert!(mail.untold().is_empty() && !mail.has_unannounced());
    }

    #[test]
    fn held_mail_that_a_prompt_brings_up_stays_untold_until_a_notice_counts_it() {
        let now = Instant::now();
        let mut mail = Mail::default();

        mail.note_prompt(&news(&[0], 1), now);
        mail.update(news(&[0], 1), now);
        mail.update(news(&[], 1), now);
        assert_eq!(mail.untold(), ids(&[0]));
        assert!(mail.unreported.is_empty());
    }
}
