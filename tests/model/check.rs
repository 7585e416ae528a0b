//! Compares what each member is shown with the model.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt};
use termlink_client::api::{Inbox, Search};
use termlink_client::job::JobId;
use termlink_client::{
    Address, Client, Code, LogQuery, Message, Relation, Subscribe, Target, Topic,
};
use tokio::time::{Duration, sleep, timeout};

use super::Trial;
use super::state::{Actor, Marker, REPOSITORY, Stored};
use super::steps::{Step, THREAD};
use crate::support::PATIENCE;

impl Trial {
    /// Checks everyone's view after a step that concerns all, and else that of one at random.
    pub(super) async fn check_after(&mut self, step: Step) {
        let mut actors = Actor::ALL.to_vec();
        if !step.concerns_all() {
            actors = Vec::from_iter(self.pick(actors));
        }

        for actor in actors {
            self.check_view(actor).await;
        }
    }

    /// The checks at the end of a seed, once nothing is left in an outbox.
    pub(super) async fn finish(&mut self) {
        self.flush_outboxes().await;
        for actor in Actor::ALL {
            self.check_view(actor).await;
        }

        let admin = self.system.client(Actor::ADMIN);
        for name in self.state.topics.keys() {
            match admin.topics().verify(name.clone()).await {
                Ok(violations) => assert!(violations.is_empty(), "{name}: {violations:?}"),
                Err(error) => panic!("{name}: {error}"),
            }
        }

        for &marker in &self.state.redacted {
            self.check_erased(marker);
            self.await_file_erased(marker).await;
        }
        self.system.stop_hub().await;
    }

    /// Waits until `recipient` is told of the message.
    pub(super) async fn await_notice(&mut self, recipient: Actor, marker: Marker) {
        let arrivals = self.system.arrivals.get_mut(&recipient).unwrap();
        let told = async {
            loop {
                let message = arrivals.next().await.unwrap().unwrap();
                if message.text().contains(&marker.to_string()) {
                    break;
                }
            }
        };

        let outcome = timeout(PATIENCE, told).await;
        assert!(outcome.is_ok(), "{recipient:?} is never told of {marker}");
    }

    pub(super) fn check_erased(&self, marker: Marker) {
        let file = self.system.file_with(&marker.to_string());
        assert_eq!(file, None, "{marker} is redacted, but still in a file");
    }

    /// A redacted message's attachment goes with the next sweep.
    async fn await_file_erased(&self, marker: Marker) {
        let erased = async {
            while self.system.file_with(&marker.file_content()).is_some() {
                sleep(Duration::from_millis(100)).await;
            }
        };
        let outcome = timeout(PATIENCE, erased).await;
        assert!(outcome.is_ok(), "the attachment of {marker} stays");
    }

    async fn check_view(&self, actor: Actor) {
        let client = self.system.client(actor);
        if !self.state.is_active(actor) {
            let refusal = client.mail().page(Inbox::default()).await.unwrap_err();
            assert_eq!(refusal.code, Code::Revoked);
            return;
        }

        for name in self.state.topics.keys() {
            self.check_topic(actor, &client, name).await;
        }
        self.check_lists(actor, &client).await;
        self.check_jobs(actor, &client).await;
        self.check_log(actor, &client).await;
        self.check_claims(&client).await;
    }

    pub(super) async fn check_topic(&self, actor: Actor, client: &Client, name: &Topic) {
        let subscription = client.subscribe(Subscribe::to(name.clone())).await;
        let shown: Result<Vec<_>, _> = subscription.unwrap().try_collect().await;

        if self.state.may_read(actor, name) {
            let in_topic = |message: &Stored| message.topic == *name;
            self.compare(actor, name.as_str(), &shown.unwrap(), in_topic);
        } else {
            let refusal = shown.err().map(|error| error.code);
            assert_eq!(refusal, Some(Code::Forbidden), "{actor:?} reads {name}");
        }
    }

    async fn check_lists(&self, actor: Actor, client: &Client) {
        let inbox = client.mail().page(Inbox::default()).await.unwrap();
        let is_unread = |message: &Stored| self.state.is_unread(message, actor);
        self.compare(actor, "the inbox", &inbox.messages, is_unread);
        for message in &inbox.messages {
            let stored = self.state.at(message.id).unwrap();
            let relation = match stored.author {
                author if stored.is_from_hub || !self.state.are_one_person(actor, author) => {
                    Relation::Other
                }
                Actor::Person(_) => Relation::YourUser,
                Actor::Agent(_) => Relation::YourAgent,
            };
            assert_eq!(
                message.relation,
                Some(relation),
                "{actor:?} reads {stored:?}"
            );
        }

        let thread = client
            .messages()
            .thread(THREAD.parse().unwrap())
            .await
            .unwrap();
        let is_in_thread =
            |message: &Stored| message.marker.is_some() && JobId::of(&message.topic).is_none();
        self.compare(actor, "the thread", &thread, is_in_thread);

        let search = Search {
            words: vec!["marker".to_owned()],
            ..Search::default()
        };
        let found = client.messages().search(search).await.unwrap();
        let has_text = |message: &Stored| {
            let marker = message.marker;
            marker.is_some_and(|marker| !self.state.redacted.contains(&marker))
        };
        self.compare(actor, "a search", &found.messages, has_text);
    }

    async fn check_log(&self, actor: Actor, client: &Client) {
        let mut log = client.messages().log(LogQuery::default()).await.unwrap();
        let mut shown = Vec::new();
        while let Some(line) = log.next().await.unwrap() {
            if actor != Actor::ADMIN || line.message.topic != Topic::audit() {
                shown.push(line.message);
            }
        }
        self.compare(actor, "the log", &shown, |_| true);
    }

    async fn check_claims(&self, client: &Client) {
        let listed = client
            .claims()
            .list(REPOSITORY.parse().unwrap())
            .await
            .unwrap();
        let shown = listed
            .iter()
            .map(|claim| (&claim.path, Target::Fingerprint(claim.holder_id)));
        let expected = self
            .state
            .held_claims()
            .map(|(path, holder)| (path, self.system.target(holder)));
        assert_eq!(Vec::from_iter(shown), Vec::from_iter(expected));
    }

    async fn check_jobs(&self, actor: Actor, client: &Client) {
        let listed = client.jobs().overview().await.unwrap();
        self.check_no_redacted_text(&format!("{listed:?}"));

        let mut expected = self.state.jobs.clone();
        expected.retain(|job| self.state.may_read(actor, &job.id.topic()));
        assert_eq!(
            listed.len(),
            expected.len(),
            "the jobs of {actor:?}: {listed:?}"
        );

        for job in expected {
            let shown = client.jobs().get(job.id).await.unwrap();
            assert_eq!(shown.state, job.state);
            assert!(listed.contains(&shown), "{shown:?} is not in {listed:?}");
        }
    }

    /// Checks that `shown` holds just the messages that fit and that `actor` may read, each once.
    fn compare(&self, actor: Actor, what: &str, shown: &[Message], fits: impl Fn(&Stored) -> bool) {
        let is_due = |message: &Stored| fits(message) && self.state.may_read(actor, &message.topic);
        let mut ids = BTreeSet::new();

        for message in shown {
            let stored = self.state.at(message.id).filter(|stored| is_due(stored));
            let Some(stored) = stored else {
                panic!("{what} shows {actor:?} what it should not: {message:?}");
            };
            self.check_message(message, stored);
            assert!(ids.insert(message.id), "{what} shows {stored:?} twice");
        }

        for stored in self.state.kept().filter(|stored| is_due(stored)) {
            assert!(
                ids.contains(&stored.id),
                "{what} does not show {actor:?} {stored:?}"
            );
        }
    }

    fn check_message(&self, shown: &Message, stored: &Stored) {
        let author = self.system.client(stored.author);
        if stored.is_from_hub {
            assert_eq!(shown.sender, Address::hub());
        } else {
            assert_eq!(shown.sender, author.identity().address);
        }
        self.check_no_redacted_text(&shown.text());

        if let Some(marker) = stored.marker
            && !self.state.redacted.contains(&marker)
        {
            let has_its_text = shown.text().contains(&marker.to_string());
            assert!(has_its_text, "{stored:?} shows as {shown:?}");
        }
    }

    fn check_no_redacted_text(&self, reply: &str) {
        for marker in &self.state.redacted {
            assert!(
                !reply.contains(&marker.to_string()),
                "{marker} is redacted, but in {reply}"
            );
        }
    }
}
