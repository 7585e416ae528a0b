//! Making, closing, trimming and deleting topics, and redacting their messages.

use rand::RngExt;
use termlink_client::Topic;
use termlink_client::api::{Retention, Right, SetRight, SetTopic, TopicSettings};
use termlink_client::job::JobId;

use super::Verdict;
use crate::model::Trial;
use crate::model::state::Actor;

impl Trial {
    pub(super) fn channel(&mut self) -> Topic {
        self.pick(["plans", "builds"]).unwrap().parse().unwrap()
    }

    pub(super) async fn create_topic(&mut self) {
        let maker = self.actor();
        let name = self.channel();
        if self.state.topics.contains_key(&name) {
            return;
        }
        self.note(format!("  {name} by {maker:?}"));

        let private = TopicSettings {
            private: true,
            ..TopicSettings::default()
        };
        let outcome = self
            .system
            .client(maker)
            .topics()
            .create(name.clone(), private)
            .await;
        let verdict = Verdict::accepted_if(self.state.is_active(maker));
        if self.judge(verdict, outcome).is_some() {
            self.state.create(&name, &[maker], true);
        }
    }

    /// The maker of a private topic lets an agent in, or shuts it out.
    pub(super) async fn set_right(&mut self) {
        let name = self.channel();
        let private = self.state.topics.get(&name).filter(|topic| topic.private);
        let Some(maker) = private.and_then(|topic| topic.maker) else {
            return;
        };
        let agent = self.actor().agent_of_host();
        let right = self
            .pick([Right::Write, Right::Write, Right::None])
            .unwrap();
        if agent == maker {
            return;
        }
        self.note(format!("  {right:?} for {agent:?} in {name}"));

        let request = SetRight {
            topic: name.clone(),
            target: self.system.target(agent),
            right,
        };
        let outcome = self.system.client(maker).call(request).await.map(drop);
        let verdict = Verdict::accepted_if(self.state.is_active(maker));
        if self.judge(verdict, outcome).is_none() {
            return;
        }

        let members = &mut self.state.topics.get_mut(&name).unwrap().members;
        if right == Right::Write {
            members.insert(agent);
        } else {
            members.remove(&agent);
        }
    }

    pub(super) async fn set_retention(&mut self) {
        let name = self.channel();
        let keep = self.pick([Some(1), Some(3), None]).unwrap();
        self.note(format!("  {name} keeps {keep:?}"));

        let request = SetTopic {
            topic: name.clone(),
            description: None,
            retention: Some(keep.map_or(Retention::Forever, Retention::Messages)),
        };
        let outcome = self.system.client(Actor::ADMIN).call(request).await;
        let verdict = Verdict::accepted_if(self.state.topics.contains_key(&name));
        let Some(count) = self.judge(verdict, outcome.map(|summary| summary.count)) else {
            return;
        };
        assert!(keep.is_none_or(|keep| count <= keep));

        let topic = self.state.topics.get_mut(&name).unwrap();
        topic.keep = keep;
        topic.trim();
    }

    pub(super) async fn delete_topic(&mut self) {
        let names = self.state.topics.keys().chain(self.state.deleted.keys());
        let names: Vec<_> = names
            .filter(|name| JobId::of(name).is_none())
            .cloned()
            .collect();
        let Some(name) = self.pick(names) else {
            return;
        };
        let actor = self.actor_or_admin();
        self.note(format!("  {name} by {actor:?}"));

        let may_delete = match self.state.topics.get(&name) {
            Some(topic) => {
                let makers = [Some(actor), Some(actor.agent_of_host())];
                actor == Actor::ADMIN || makers.contains(&topic.maker)
            }
            None => self.state.deleted[&name].1 == actor,
        };
        let outcome = self
            .system
            .client(actor)
            .topics()
            .delete(name.clone())
            .await;
        let verdict = Verdict::accepted_if(may_delete && self.state.is_active(actor));
        if self.judge(verdict, outcome).is_some() {
            self.state.delete(&name, actor);
        }
    }

    pub(super) async fn redact(&mut self) {
        let messages = self.state.kept().filter(|stored| stored.marker.is_some());
        let Some(stored) = self.pick(messages.cloned().collect::<Vec<_>>()) else {
            return;
        };
        let marker = stored.marker.unwrap();
        let actor = self.actor_or_admin();
        self.note(format!("  {marker} by {actor:?}"));

        let client = self.system.client(actor);
        // After a restore, an id may be acted on only once it has been read again.
        if self.state.may_read(actor, &stored.topic) {
            let message = client.messages().get(stored.id).await.unwrap();
            client
                .shown()
                .note([termlink_client::internal::Shown::whole(&message)])
                .await;
        }

        let outcome = client
            .topics()
            .redact(stored.topic.clone(), stored.id.offset)
            .await;
        let may_redact = actor == stored.author || actor == Actor::ADMIN;
        let verdict = Verdict::accepted_if(may_redact && self.state.is_active(actor));
        let Some(record) = self.judge(verdict, outcome) else {
            return;
        };

        if !record.duplicate {
            assert_eq!(
                self.state.append(&stored.topic, actor, None).id,
                record.id()
            );
        }
        self.state.redacted.insert(marker);
        self.check_erased(marker);
    }

    fn actor_or_admin(&mut self) -> Actor {
        if self.random.random_bool(0.5) {
            Actor::ADMIN
        } else {
            self.actor()
        }
    }
}
