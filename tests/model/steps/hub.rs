//! What an operator does: revoking and restarting.

use termlink_hub::store::IndexEngine;

use crate::model::Trial;
use crate::model::state::Actor;
use crate::model::system::Settings;

impl Trial {
    /// Revokes one agent at most, so that the rest of the seed still has something to do.
    pub(super) async fn revoke(&mut self) {
        let actor = self.actor();
        if !actor.is_agent() || !self.state.revoked.is_empty() {
            return;
        }
        self.note(format!("  {actor:?}"));

        let target = self.system.target(actor);
        let admin = self.system.client(Actor::ADMIN);
        admin.members().revoke(target).await.unwrap();
        self.state.revoked.insert(actor);
    }

    pub(super) async fn restart(&mut self) {
        let engines = [IndexEngine::Lsm, IndexEngine::Lsm, IndexEngine::Sled];
        let settings = Settings {
            rate: self.pick([None, Some(LOW_RATE)]).unwrap(),
            index: self.pick(engines).unwrap(),
        };
        self.note(format!("  {settings:?}"));

        self.system.settings = settings;
        self.system.restart().await;
    }
}

const LOW_RATE: usize = 5;
