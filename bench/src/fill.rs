//! Fills a hub with messages in many topics, and checks that they are all there.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_client::{Destination, Draft, Fingerprint, Membership, Outgoing};

use crate::Result;

pub(crate) const BODY_BYTES: usize = 256;
/// How many posts are unanswered at a time.
const POSTS_IN_FLIGHT: usize = 128;

/// The messages to post. The topics are named `t0`, `t1` and so on.
#[derive(Clone, Copy)]
pub(crate) struct Fill {
    pub(crate) messages: usize,
    /// The number of messages in each post.
    pub(crate) batch: usize,
    pub(crate) topics: usize,
}

impl Fill {
    /// Posts all messages as the agents alice and bob, and returns how long that took.
    ///
    /// Bob is first sent three messages in thread `T-1`, for look-ups to find.
    pub(crate) async fn run(self, hub: &Membership) -> Result<Duration> {
        let alice = hub.connect_as("alice".parse()?).await?;
        let bob = hub.connect_as("bob".parse()?).await?;

        let to_bob = Destination::Peer {
            target: "bob".parse()?,
            allow_offline: true,
        };
        let greetings = vec![Draft::chat("[T-1] hello"); 3];
        alice.send(&Outgoing::new(to_bob, greetings)).await?;

        let post = async |number: usize| -> termlink_client::Result<()> {
            let poster = if number.is_multiple_of(2) {
                &alice
            } else {
                &bob
            };
            let outgoing = self.post(number, alice.identity().fingerprint())?;
            poster.send(&outgoing).await?;
            Ok(())
        };

        let start = Instant::now();
        stream::iter(0..self.messages / self.batch)
            .map(post)
            .buffer_unordered(POSTS_IN_FLIGHT)
            .try_collect::<()>()
            .await?;
        Ok(start.elapsed())
    }

    /// Panics unless the hub holds every message that [`run`](Self::run) posted.
    pub(crate) async fn check(self, hub: &Membership) -> Result<()> {
        let client = hub.connect().await?;
        let mut stored = 0;
        for topic in client.topics().list("").await? {
            if topic.name.as_str().starts_with('t') {
                stored += topic.count;
            }
        }

        assert_eq!(
            stored, self.messages as u64,
            "what was acknowledged must be there"
        );
        Ok(())
    }

    /// The size of all bodies together.
    pub(crate) fn body_bytes(self) -> f64 {
        (self.messages * BODY_BYTES) as f64
    }

    fn post(self, number: usize, alice: Fingerprint) -> termlink_client::Result<Outgoing> {
        let topic = Destination::Topic {
            name: format!("t{}", number % self.topics).parse()?,
            create: true,
        };
        let mut drafts = vec![Draft::note(vec![b'x'; BODY_BYTES]); self.batch];

        // One message in a hundred is mail in a thread, so that those indexes grow too.
        if (number * self.batch).is_multiple_of(100) {
            let thread = format!("T-{}", 2 + number % 1000).parse()?;
            drafts[0] = drafts[0].clone().thread(&thread).mention(alice);
        }
        Ok(Outgoing::new(topic, drafts))
    }
}
