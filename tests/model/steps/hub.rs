//! What an operator does: revoking, restarting, backing up and restoring.

use termlink_client::api::Revoke;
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
        admin.call(Revoke { target }).await.unwrap();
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

    /// A database has its own tools for this, so only the embedded store is backed up.
    pub(super) async fn back_up(&mut self) {
        if self.system.is_embedded() {
            self.system.back_up().await;
            self.notebook.backup = Some(self.state.clone());
        }
    }

    pub(super) async fn restore(&mut self) {
        let Some(backup) = self.notebook.backup.clone() else {
            return;
        };
        self.system.restore().await;
        let before = std::mem::replace(&mut self.state, backup);

        for &agent in before.revoked.difference(&self.state.revoked) {
            self.system.connect(agent).await;
        }

        let restored_jobs = self.state.jobs.iter().map(|job| job.id);
        self.notebook.set_back.extend(restored_jobs);
        self.note_lost_questions();
    }
}

const LOW_RATE: usize = 5;
