//! The history checker.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use termlink_client::{Draft, Home, Timeout, Topic};
use tokio::runtime::Runtime;

use super::{Background, Host, PATIENCE, eventually, text};

/// Posters and tails at work on one topic, and the checker of all that they saw.
pub(crate) struct Load<'a> {
    host: &'a Host,
    posters: Runtime,
    acknowledged: Arc<Mutex<BTreeMap<String, u64>>>,
    tails: [Background; 2],
}

impl<'a> Load<'a> {
    pub(crate) fn start(host: &'a Host) -> Self {
        let hub = Home::at(host.home())
            .unwrap()
            .with_timeout(Timeout::PerRequest(PATIENCE))
            .hub(None)
            .unwrap();
        let tails =
            [(); 2].map(|()| host.spawn("channel subscribe agent-chat-arc --follow --json"));
        let load = Self {
            host,
            posters: Runtime::new().unwrap(),
            acknowledged: Arc::default(),
            tails,
        };

        host.json("channel post agent-chat-arc --payload start");
        for tail in &load.tails {
            tail.next();
        }

        for poster in 0..8 {
            let client = load
                .posters
                .block_on(hub.connect_as(format!("poster{poster}").parse().unwrap()))
                .unwrap();
            let acknowledged = load.acknowledged.clone();
            load.posters.spawn(async move {
                for n in 0..100_000 {
                    let body = format!("{poster}/{n}");
                    let delivered = client
                        .post(Topic::lobby(), Draft::note(body.clone()))
                        .await
                        .unwrap();
                    acknowledged.lock().unwrap().insert(body, delivered.offset);
                }
            });
        }
        load
    }

    /// Waits until so many more posts are acknowledged.
    pub(crate) fn advance(&self, posts: usize) {
        let count = || self.acknowledged.lock().unwrap().len();
        let goal = count() + posts;
        eventually("the posters make progress", || count() >= goal);
    }

    /// Each acknowledged message is at its offset, none is there twice, and each tail saw just the log.
    pub(crate) fn check(self) {
        self.posters.shutdown_timeout(Duration::from_secs(10));
        let stored = self
            .host
            .stream("channel subscribe agent-chat-arc --limit 0");
        for (body, &offset) in self.acknowledged.lock().unwrap().iter() {
            assert_eq!(stored[offset as usize]["payload"], *body);
        }

        let stored = stored.as_array().unwrap();
        let bodies: BTreeSet<_> = stored
            .iter()
            .map(|message| text(&message["payload"]))
            .collect();
        assert_eq!(bodies.len(), stored.len(), "a retry was stored twice");

        for tail in &self.tails {
            for message in &stored[1..] {
                assert_eq!(tail.next(), *message);
            }
        }
        self.host.json("channel info agent-chat-arc --verify");
    }
}
