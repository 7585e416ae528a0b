//! Linking hosts into persons, and trust between them.

use termlink_client::api::ListNoteTopics;
use termlink_client::protocol::trust::Level;
use termlink_client::{Code, Destination, Draft, Outgoing};

use super::Verdict;
use crate::model::Trial;
use crate::model::state::Actor;

impl Trial {
    pub(super) async fn set_owner(&mut self) {
        let actor = self.actor();
        let owner = self.actor_besides(actor);
        self.note(format!("  {actor:?} names {owner:?}"));

        let client = self.system.client(actor);
        let outcome = client.persons().set_owner(self.system.target(owner)).await;
        let is_repeat = self.state.owners.get(&actor) == Some(&owner);
        let is_circle = self.state.chain(owner).contains(&actor);
        let verdict = Verdict::accepted_if(
            !actor.is_agent() && !owner.is_agent() && (is_repeat || !is_circle),
        );
        if self.judge(verdict, outcome).is_some() && !is_repeat {
            self.state.unlink(actor);
            self.state.owners.insert(actor, owner);
        }
    }

    pub(super) async fn accept_host(&mut self) {
        let (host, actor) = self.host_and_likely_owner();
        let client = self.system.client(actor);
        let outcome = client.persons().accept(self.system.target(host)).await;

        let has_asked = self.state.owners.get(&host) == Some(&actor);
        let verdict = Verdict::accepted_if(has_asked && !self.state.chain(actor).contains(&host));
        if self.judge(verdict, outcome).is_some() {
            self.state.accepted.insert(host);
        }
    }

    pub(super) async fn drop_host(&mut self) {
        let (host, actor) = self.host_and_likely_owner();
        let client = self.system.client(actor);
        let outcome = client.persons().drop_host(self.system.target(host)).await;

        let owns = self.state.owns(actor, host);
        let verdict = match self.state.owners.get(&host) {
            Some(_) => Verdict::accepted_if(owns),
            None => Verdict::Either,
        };
        if self.judge(verdict, outcome).is_some() && owns {
            self.state.unlink(host);
        }
    }

    pub(super) async fn clear_owner(&mut self) {
        let actor = self.actor();
        self.note(format!("  {actor:?}"));
        let outcome = self.system.client(actor).persons().clear_owner().await;
        if self
            .judge(Verdict::accepted_if(!actor.is_agent()), outcome)
            .is_some()
        {
            self.state.unlink(actor);
        }
    }

    /// No host is lost in the model, so nothing may bring one person's notes to another.
    pub(super) async fn reach_for_notes(&mut self) {
        let taker = self.actor();
        let holder = self.actor_besides(taker);
        self.note(format!("  {taker:?} reaches for those of {holder:?}"));
        if !self.state.is_active(taker) || !self.state.is_active(holder) {
            return;
        }

        let admin = self.system.client(Actor::ADMIN);
        let held_by = self.system.client(holder).identity().fingerprint();
        let outcome = admin
            .persons()
            .recover_notes(held_by, self.system.target(taker))
            .await;
        self.judge(Verdict::Refused, outcome);

        let mut spaces = Vec::new();
        for actor in [taker, holder] {
            let request = ListNoteTopics {
                repositories: Vec::new(),
            };
            spaces.push(
                self.system
                    .client(actor)
                    .call(request)
                    .await
                    .unwrap()
                    .spaces,
            );
        }
        let share_one = spaces[0].iter().any(|space| spaces[1].contains(space));
        assert_eq!(share_one, self.state.are_one_person(taker, holder));
    }

    pub(super) async fn contact_while_blocked(&mut self) {
        let author = self.actor();
        let recipient = self.actor_besides(author);
        let both_active = self.state.is_active(author) && self.state.is_active(recipient);
        if !both_active || self.state.are_one_person(author, recipient) {
            return;
        }

        self.set_trust(recipient, author, Level::None).await;
        let to = Destination::Peer {
            target: self.system.target(recipient),
            allow_offline: true,
        };
        let outgoing = Outgoing::new(to, vec![Draft::chat("blocked")]);
        let refusal = self
            .system
            .client(author)
            .send(&outgoing)
            .await
            .unwrap_err();
        assert!(
            matches!(refusal.code, Code::Forbidden | Code::OverLimit),
            "{refusal:?}"
        );
        self.set_trust(recipient, author, Level::Mail).await;
    }

    /// Has any host of the person of `by` set a level for any host of the person of `whom`.
    pub(super) async fn set_trust(&mut self, by: Actor, whom: Actor, level: Level) {
        let [by, whom] = [by, whom].map(|actor| self.pick(self.state.chain(actor)).unwrap());
        self.note(format!("  {by:?} trusts {whom:?} with {level}"));
        let client = self.system.client(by);
        client
            .persons()
            .trust(self.system.target(whom), level)
            .await
            .unwrap();
    }

    /// A host, and more often than not the owner that it has named.
    fn host_and_likely_owner(&mut self) -> (Actor, Actor) {
        let host = self.actor();
        let any = (host, self.actor_besides(host));
        let link = self.pick(self.state.owners.clone()).unwrap_or(any);
        let pair = self.pick([link, link, link, any]).unwrap();
        self.note(format!("  {pair:?}"));
        pair
    }
}
