//! Sending and reading messages, directly or through the outbox.

use rand::RngExt;
use termlink_client::api::Inbox;
use termlink_client::internal::Shown;
use termlink_client::job::JobId;
use termlink_client::{
    Code, Delivered, Destination, Draft, MessageId, Outgoing, Queued, Result, Topic, is_transient,
};

use super::{THREAD, Verdict};
use crate::model::Trial;
use crate::model::state::{Actor, Marker};

/// A message that someone means to send.
#[derive(Clone, Debug)]
pub(super) struct Sending {
    author: Actor,
    topic: Topic,
    recipient: Option<Actor>,
    marker: Marker,
    answers: Option<Question>,
    has_file: bool,
    outgoing: Outgoing,
}

/// A message that its recipient has seen, and may answer at any later time.
#[derive(Clone, Debug)]
pub(super) struct Question {
    id: MessageId,
    topic: Topic,
    marker: Marker,
    asker: Actor,
    reader: Actor,
    shown: Shown,
    /// Whether a restore has lost it since it was seen. It may have been sent again since then.
    was_lost: bool,
}

impl Trial {
    pub(super) async fn contact(&mut self) {
        let sending = self.new_contact();
        self.send(sending).await;
    }

    pub(super) async fn contact_with_file(&mut self) {
        let mut sending = self.new_contact();
        let path = self.system.scratch.path().join("file.txt");
        std::fs::write(&path, sending.marker.file_content()).unwrap();

        let client = self.system.client(sending.author);
        let draft = sending.outgoing.drafts.remove(0);
        let attached = client.attachments().attach(draft, &[path], &()).await;
        let verdict = Verdict::accepted_if(self.state.is_active(sending.author));
        if let Some(draft) = self.judge(verdict, attached) {
            sending.outgoing.drafts.push(draft);
            sending.has_file = true;
            self.send(sending).await;
        }
    }

    /// Posts with a mention, or else with `--ensure-topic`.
    pub(super) async fn post(&mut self) {
        let author = self.actor();
        let topic = self.channel();
        let mentions = self.random.random_bool(0.5);
        let to = Destination::Topic {
            name: topic.clone(),
            create: !mentions,
        };

        let mut sending = self.new_sending(author, topic, to);
        if mentions {
            let recipient = self.actor_besides(author);
            sending
                .outgoing
                .mentions
                .push(self.system.target(recipient));
            sending.recipient = Some(recipient);
        }
        self.send(sending).await;
    }

    pub(super) async fn reply(&mut self) {
        if let Some(sending) = self.new_reply().await {
            self.send(sending).await;
        }
    }

    /// Sends an acknowledged message once more, under the same id.
    pub(super) async fn repeat(&mut self) {
        if let Some(sending) = self.pick(self.notebook.acknowledged.clone()) {
            self.send(sending).await;
        }
    }

    pub(super) async fn read_mail(&mut self) {
        let reader = self.actor();
        if !self.state.is_active(reader) {
            return;
        }

        let client = self.system.client(reader);
        let mail = client.mail().fetch(Inbox::default(), &()).await.unwrap();
        client.mail().mark_shown(&mail.messages).await.unwrap();

        for entry in mail.messages {
            let stored = self.state.at(entry.message.id).unwrap();
            if let Some(marker) = stored.marker
                && stored.has_file
                && !self.state.redacted.contains(&marker)
            {
                let path = entry.attachments[0].path.as_ref().unwrap();
                assert_eq!(
                    std::fs::read_to_string(path).unwrap(),
                    marker.file_content()
                );
            }
            self.state.mark_read(entry.message.id, reader);
        }
    }

    pub(super) async fn queue_contact(&mut self) {
        let sending = self.new_contact();
        self.queue(sending).await;
    }

    pub(super) async fn queue_reply(&mut self) {
        if let Some(sending) = self.new_reply().await {
            self.queue(sending).await;
        }
    }

    /// Queues more than the rate limit lets through at once. All of it must arrive.
    pub(super) async fn flood(&mut self) {
        let Some(rate) = self.system.settings.rate else {
            return;
        };

        let author = self.actor();
        for _ in 0..rate + 2 {
            let sending = self.new_contact_from(author);
            self.queue(sending).await;
        }
        self.flush_outboxes().await;
    }

    pub(in crate::model) async fn flush_outboxes(&mut self) {
        while let Some(first) = self.notebook.queued.first() {
            let host = first.author.host();
            let client = self.system.client(Actor::Person(host));

            let mut outcomes = Vec::new();
            let report = |entry: &Queued, outcome| outcomes.push((entry.clone(), outcome));
            let flushed = client.membership().outbox().flush(&client, report).await;
            match flushed {
                Ok(()) => assert!(!outcomes.is_empty(), "the outbox has lost a message"),
                Err(error) => assert!(is_transient(&error), "{error:?}"),
            }

            for (entry, outcome) in outcomes {
                if entry.is_notice() {
                    let sender = if entry.agent.is_some() {
                        Actor::Agent(host)
                    } else {
                        Actor::Person(host)
                    };
                    self.settle_notice(sender, outcome);
                    continue;
                }

                let id = entry.outgoing.id;
                let queued = &mut self.notebook.queued;
                let oldest = queued
                    .iter()
                    .position(|sending| sending.author.host() == host);
                let sending = queued.remove(oldest.unwrap());
                assert_eq!(id, sending.outgoing.id, "the outbox is out of order");

                let is_past_rate = matches!(&outcome, Err(error) if error.code == Code::OverLimit);
                assert!(!is_past_rate, "the outbox gave up: {outcome:?}");
                self.settle(sending, outcome).await;
            }
        }
    }

    /// Notes which questions a restore has lost.
    pub(super) fn note_lost_questions(&mut self) {
        let is_lost = |question: &Question| !self.state.stored.contains(&question.marker);

        let queued = self.notebook.queued.iter_mut();
        let being_answered = queued.filter_map(|sending| sending.answers.as_mut());
        for question in being_answered.chain(&mut self.notebook.questions) {
            question.was_lost |= is_lost(question);
        }
    }

    async fn send(&mut self, sending: Sending) {
        let client = self.system.client(sending.author);
        let outcome = client.send(&sending.outgoing).await;
        self.settle(sending, outcome).await;
    }

    async fn queue(&mut self, sending: Sending) {
        let client = self.system.client(sending.author);
        let agent = client.identity().address.agent.clone();
        let outbox = client.membership().outbox();
        outbox
            .enqueue(agent, sending.outgoing.clone())
            .await
            .unwrap();

        self.note(format!("  queued {}", sending.marker));
        self.notebook.queued.push(sending);
    }

    /// Checks what became of a message, and adds it to the model if it was stored.
    async fn settle(&mut self, sending: Sending, outcome: Result<Delivered>) {
        let Sending {
            author,
            topic,
            recipient,
            marker,
            ..
        } = &sending;
        self.note(format!(
            "  {marker} from {author:?} in {topic} for {recipient:?}"
        ));

        let ensures_topic = matches!(sending.outgoing.to, Destination::Topic { create: true, .. });
        if ensures_topic && self.state.is_active(*author) {
            self.state.create(topic, &[*author], false);
        }

        let verdict = self.verdict_on(&sending);
        let Some(delivered) = self.judge(verdict, outcome) else {
            return;
        };
        if delivered.duplicate {
            let original = self.state.find(*marker).map(|stored| stored.id);
            assert_eq!(original, Some(delivered.id()), "{marker} is not there");
            return;
        }

        if let (Some(recipient), Some(_)) = (recipient, topic.sides()) {
            self.state.create(topic, &[*author, *recipient], true);
        }
        let stored = self.state.append(topic, *author, Some(*marker));
        stored.unread_by = *recipient;
        stored.has_file = sending.has_file;
        assert_eq!(stored.id, delivered.id());

        if let Some(question) = &sending.answers {
            self.state.mark_read(question.id, *author);
        }
        if let Some(recipient) = recipient {
            self.await_notice(*recipient, *marker).await;
        }
        if sending.answers.is_none() && !sending.has_file {
            self.notebook.acknowledged.push(sending);
        }
    }

    /// Adds the mail that tells `sender` of a refused entry. Only a revoked sender gets none.
    fn settle_notice(&mut self, sender: Actor, outcome: Result<Delivered>) {
        let Ok(delivered) = outcome else {
            assert!(!self.state.is_active(sender), "{sender:?}: {outcome:?}");
            return;
        };
        if self.state.at(delivered.id()).is_some() {
            return;
        }

        let topic = self.system.direct_topic(sender, sender);
        self.state.create(&topic, &[sender], true);
        let stored = self.state.append(&topic, sender, None);
        stored.unread_by = Some(sender);
        assert_eq!(stored.id, delivered.id());
    }

    fn verdict_on(&self, sending: &Sending) -> Verdict {
        let state = &self.state;
        if state.stored.contains(&sending.marker) {
            // A repeat may be confirmed only while its original has not been deleted.
            return match state.find(sending.marker) {
                Some(_) => Verdict::Either,
                None => Verdict::Refused,
            };
        }

        let is_direct = sending.topic.sides().is_some();
        let may_post = is_direct || state.may_post(sending.author, &sending.topic);
        let can_be_read = sending.recipient.is_none_or(|recipient| {
            state.is_active(recipient) && (is_direct || state.may_read(recipient, &sending.topic))
        });
        if !state.is_active(sending.author) || !may_post || !can_be_read {
            return Verdict::Refused;
        }

        // An answer belongs to its question, and not to whatever has that id now.
        let Some(question) = &sending.answers else {
            return Verdict::Accepted;
        };
        match state.find(question.marker) {
            Some(stored) if stored.id != question.id => Verdict::Refused,
            Some(stored) if state.is_kept(stored) && !question.was_lost => Verdict::Accepted,
            Some(_) => Verdict::Either,
            None => Verdict::Refused,
        }
    }

    fn new_contact(&mut self) -> Sending {
        let author = self.actor();
        self.new_contact_from(author)
    }

    fn new_contact_from(&mut self, author: Actor) -> Sending {
        let recipient = self.actor_besides(author);
        let to = Destination::Peer {
            target: self.system.target(recipient),
            allow_offline: true,
        };

        let mut sending = self.new_sending(author, self.system.direct_topic(author, recipient), to);
        sending.recipient = Some(recipient);
        sending
    }

    /// A reply to a question that was seen earlier, or to the newest one.
    async fn new_reply(&mut self) -> Option<Sending> {
        self.see_newest_question().await;
        let questions = self.notebook.questions.clone();
        let question = self.pick(questions.into_iter().rev().take(2))?;
        self.note(format!("  answers {}", question.marker));

        // Its reader has seen nothing else under that id since.
        let reader = self.system.client(question.reader);
        reader.shown().note([question.shown]).await;

        let to = Destination::Reply(question.id);
        let mut sending = self.new_sending(question.reader, question.topic.clone(), to);
        sending.recipient = Some(question.asker);
        sending.answers = Some(question);
        Some(sending)
    }

    async fn see_newest_question(&mut self) -> Option<()> {
        let mail = self
            .state
            .kept()
            .filter(|stored| JobId::of(&stored.topic).is_none());
        let newest = mail.max_by_key(|stored| stored.marker)?;
        let reader = newest.unread_by?;
        let marker = newest.marker?;
        if !self.state.may_read(reader, &newest.topic) {
            return None;
        }

        let message = self
            .system
            .client(reader)
            .messages()
            .get(newest.id)
            .await
            .unwrap();
        let question = Question {
            id: newest.id,
            topic: newest.topic.clone(),
            marker,
            asker: newest.author,
            reader,
            shown: Shown::whole(&message),
            was_lost: false,
        };
        self.notebook.questions.push(question);
        Some(())
    }

    fn new_sending(&mut self, author: Actor, topic: Topic, to: Destination) -> Sending {
        let marker = self.new_marker();
        let draft = Draft::chat(format!("[{THREAD}] {marker}"));
        Sending {
            author,
            topic,
            recipient: None,
            marker,
            answers: None,
            has_file: false,
            outgoing: Outgoing::new(to, vec![draft]),
        }
    }
}
