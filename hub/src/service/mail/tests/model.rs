//! Random histories of one inbox, compared after each step with a plain list.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use termlink_protocol::TopicId;
use termlink_protocol::limits::WAKE_HOPS;

use super::*;

#[tokio::test]
async fn lists_and_counts_stay_true_under_marks_expiry_and_lost_rights() {
    for seed in 0..4 {
        let mut run = Run::new(seed).await;
        for step in 0..80 {
            run.step().await;
            run.check(&format!("seed {seed}, step {step}")).await;
        }
    }
}

struct Run {
    lab: Lab,
    random: StdRng,
    topics: Vec<Topic>,
    unread: Vec<MessageId>,
    notified: BTreeSet<MessageId>,
    held: BTreeSet<MessageId>,
    hidden: BTreeSet<TopicId>,
}

impl Run {
    async fn new(seed: u64) -> Self {
        let lab = Lab::new().await;
        let mut topics = Vec::new();
        for name in ["a", "b", "c"] {
            topics.push(lab.topic(name).await);
        }

        Self {
            lab,
            random: StdRng::seed_from_u64(seed),
            topics,
            unread: Vec::new(),
            notified: BTreeSet::new(),
            held: BTreeSet::new(),
            hidden: BTreeSet::new(),
        }
    }

    async fn step(&mut self) {
        let topic = self.topics[self.random.random_range(0..3)].clone();
        let id = TopicId::of(&topic);
        let is_hidden = self.hidden.contains(&id);
        let mut some = self.unread.clone();
        some.retain(|_| self.random.random_bool(0.3));

        match self.random.random_range(0..12) {
            0..6 if !is_hidden => self.post(&topic).await,
            0..7 if is_hidden => {
                set_right(&self.lab, &topic, Right::Write).await;
                self.hidden.remove(&id);
            }
            6 => {
                set_right(&self.lab, &topic, Right::None).await;
                self.hidden.insert(id);
            }
            7 => {
                mark(&self.lab, &some, Stage::Notified).await;
                self.notified.extend(some);
            }
            8 => {
                mark(&self.lab, &some, Stage::Read).await;
                self.unread.retain(|id| !some.contains(id));
            }
            9 => {
                mark_read_without_queues(&self.lab, &some).await;
                self.unread.retain(|id| !some.contains(id));
            }
            10 => self.expire(&topic).await,
            _ => self.lab.sweep().await,
        }
    }

    async fn post(&mut self, topic: &Topic) {
        let is_held = self.random.random_bool(0.2);
        wake_alice(&self.lab, if is_held { WAKE_HOPS } else { 0 }).await;

        let ids = self.lab.mail(topic, self.random.random_range(1..50)).await;
        if is_held {
            self.held.extend(&ids);
        }
        self.unread.extend(ids);
    }

    async fn expire(&mut self, topic: &Topic) {
        let kept = self.random.random_range(1..100);
        self.lab.keep_newest(topic, kept).await;

        let floor = self.lab.hub.floor(topic).await.unwrap().offset;
        self.unread
            .retain(|id| id.topic != TopicId::of(topic) || id.offset >= floor);
    }

    async fn check(&self, place: &str) {
        let mut readable = self.unread.clone();
        readable.retain(|id| !self.hidden.contains(&id.topic));

        for prompted in [false, true] {
            let mut fresh = readable.clone();
            fresh.retain(|id| !self.notified.contains(id) && (prompted || !self.held.contains(id)));
            fresh.truncate(LISTED_MESSAGES);

            let request = CheckIn {
                details: None,
                activity: None,
                prompted,
            };
            let news = self.lab.bob.check_in(request).await.unwrap();
            assert_eq!(news.fresh, fresh, "{place}");
            assert_eq!(news.unread, readable.len() as u64, "{place}");
        }
        assert_eq!(whole_inbox(&self.lab).await, readable, "{place}");
    }
}
