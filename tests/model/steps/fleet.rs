//! Groups and claims.

use rand::RngExt;
use termlink_client::api::TakeClaims;
use termlink_client::internal::{Group, Reach};
use termlink_client::job::capability;
use termlink_client::{ClaimPath, Destination, Draft, Outgoing};

use super::Verdict;
use crate::model::Trial;
use crate::model::state::{Actor, REPOSITORY};

impl Trial {
    /// Sends to all agents, and then once more under the same id.
    pub(super) async fn broadcast(&mut self) {
        let author = self.actor();
        let client = self.system.client(author);
        let reach = Reach {
            offline: true,
            others: self.random.random_bool(0.5),
        };
        let mut members = Actor::ALL.to_vec();
        members.retain(|&actor| actor.is_agent() && actor != author && self.state.is_active(actor));
        members.retain(|&actor| reach.others || self.state.are_one_person(actor, author));

        let audience = client
            .internal()
            .audience(&Group::All, capability::CONTACT, reach)
            .await;
        let verdict = Verdict::accepted_if(self.state.is_active(author) && !members.is_empty());
        let Some(audience) = self.judge(verdict, audience) else {
            return;
        };
        let to = Destination::Peer {
            target: self.system.target(author),
            allow_offline: true,
        };
        let outgoing = Outgoing::new(to, vec![Draft::chat("to everyone")]);

        let mut reached = Vec::new();
        for _ in 0..2 {
            let sending =
                client
                    .internal()
                    .send_to_each(&audience.members, outgoing.clone(), &[], &());
            let receipts = sending.await.unwrap();
            assert_eq!(receipts.len(), members.len());

            for (&member, receipt) in members.iter().zip(receipts) {
                let outcome = receipt.outcome.map_err(|failure| failure.into_error());
                let Some(delivery) = self.judge(Verdict::Accepted, outcome) else {
                    continue;
                };

                assert_eq!(delivery.delivered.duplicate, reached.contains(&member));
                if !delivery.delivered.duplicate {
                    let topic = self.system.direct_topic(author, member);
                    self.state.create(&topic, &[author, member], true);
                    let stored = self.state.append(&topic, author, None);
                    stored.unread_by = Some(member);
                    assert_eq!(stored.id, delivery.delivered.id());
                    reached.push(member);
                }
            }
        }
    }

    pub(super) async fn take_claim(&mut self) {
        let actor = self.actor();
        let paths = vec![self.claim_path(), self.claim_path()];
        self.note(format!("  {actor:?} takes {paths:?}"));

        let is_free = self
            .state
            .held_claims()
            .all(|(held, holder)| holder == actor || !paths.iter().any(|path| path.overlaps(held)));
        let request = TakeClaims::new(REPOSITORY.parse().unwrap(), paths.clone());
        let outcome = self.system.client(actor).claims().take(request).await;

        let verdict = Verdict::accepted_if(is_free && self.state.is_active(actor));
        if self.judge(verdict, outcome).is_some() {
            self.state
                .claims
                .extend(paths.into_iter().map(|path| (path, actor)));
        }
    }

    pub(super) async fn release_claim(&mut self) {
        let actor = self.actor();
        let path = self.claim_path();
        self.note(format!("  {actor:?} releases {path}"));

        let client = self.system.client(actor);
        let outcome = client
            .claims()
            .release(REPOSITORY.parse().unwrap(), vec![path.clone()])
            .await;
        let verdict = Verdict::accepted_if(self.state.is_active(actor));
        if self.judge(verdict, outcome).is_some() {
            self.state.claims.retain(|held, holder| {
                if *holder == actor {
                    !path.contains(held)
                } else {
                    actor != Actor::ADMIN || *held != path
                }
            });
        }
    }

    fn claim_path(&mut self) -> ClaimPath {
        let paths = ["src", "src/a", "src/ab", "src/a/b", "docs", "docs/a"];
        self.pick(paths).unwrap().parse().unwrap()
    }
}
