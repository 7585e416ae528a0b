//! Backing up, and the three ways of going back to a backup.

use termlink_client::api::Status;
use termlink_client::job::State as JobStatus;
use termlink_client::{Code, InviteKind, Topic, Whose};
use termlink_hub::DataDir;

use crate::model::Trial;
use crate::model::state::{Actor, Marker, State, Stored};
use crate::model::system::open_embedded;
use crate::support::PATIENCE;

impl Trial {
    /// A database has its own tools for this, so only the embedded store is backed up.
    pub(super) async fn back_up(&mut self) {
        if self.system.is_embedded() {
            self.system.back_up().await;
            self.notebook.backup = Some(self.state.clone());
            self.notebook.backup_is_superseded = false;
        }
    }

    /// Restores over the hub's data, so that all which was taken away since the backup stays so.
    pub(super) async fn restore(&mut self) {
        let Some(mut backup) = self.notebook.backup.clone() else {
            return;
        };
        // The hub trims in the background, so the model cannot tell what it finds of such a message.
        let may_have_expired =
            |stored: &Stored| !self.state.is_kept(stored) || !backup.is_kept(stored);
        if redacted_since(&backup, &self.state)
            .iter()
            .any(may_have_expired)
        {
            return;
        }

        self.system.restore().await;
        self.notebook.backup_is_superseded = true;

        let earlier = self.state.clone();
        carry_over(&mut backup, &earlier);
        fail_waiting_jobs(&mut backup, Some(&earlier));
        self.go_back_to(backup).await;
    }

    /// Restores on a new machine, while the old hub starts again.
    pub(super) async fn restore_elsewhere(&mut self) {
        let Some(mut backup) = self.notebook.backup.clone() else {
            return;
        };
        let old_hub = self.system.restore_elsewhere().await;
        self.notebook.backup_is_superseded = true;
        fail_waiting_jobs(&mut backup, None);
        self.go_back_to(backup).await;

        let visitor = self.actor();
        let visit = self.system.visit_second_hub(&old_hub, visitor).await;
        assert_eq!(visit.err().map(|error| error.code), Some(Code::WrongHub));

        let restart = open_embedded(&DataDir::lock(&old_hub).unwrap()).await;
        assert_eq!(restart.err().map(|error| error.code), Some(Code::WrongHub));
    }

    pub(super) async fn roll_back(&mut self) {
        let Some(mut backup) = self.notebook.backup.clone() else {
            return;
        };
        // Data from before a restore is that of a replaced hub.
        if self.notebook.backup_is_superseded {
            return;
        }

        // The hub notices a rollback only if a host knows of something that it has lost.
        let admin = self.system.client(Actor::ADMIN);
        admin
            .members()
            .invite(InviteKind::Member, Whose::Theirs, PATIENCE, 1)
            .await
            .unwrap();

        self.system.roll_back().await;
        fail_waiting_jobs(&mut backup, None);
        self.go_back_to(backup).await;
    }

    /// Makes `backup` the model, once each host has met the hub's new history.
    async fn go_back_to(&mut self, mut backup: State) {
        // The admin is the first of them, and repeats its revocations.
        backup.revoked.clone_from(&self.state.revoked);
        self.state = backup;
        for actor in Actor::ALL {
            if self.state.is_active(actor) {
                self.system.client(actor).call(Status {}).await.unwrap();
            }
        }

        let restored_jobs = self.state.jobs.iter().map(|job| job.id);
        self.notebook.set_back.extend(restored_jobs);
        self.note_lost_questions();
    }
}

/// Repeats in `backup` what was taken away in `earlier`, in the order in which the hub does.
fn carry_over(backup: &mut State, earlier: &State) {
    let redacted = redacted_since(backup, earlier);
    for (host, owner) in backup.owners.clone() {
        let was_unaccepted = backup.accepted.contains(&host) && !earlier.accepted.contains(&host);
        if earlier.owners.get(&host) != Some(&owner) || was_unaccepted {
            backup.unlink(host);
        }
    }

    for name in Vec::from_iter(backup.topics.keys().cloned()) {
        if was_deleted_since(backup, earlier, &name) {
            let (last, by) = &earlier.deleted[&name];
            backup.topics.get_mut(&name).unwrap().private = last.private;
            backup.delete(&name, *by);
        } else if !name.is_reserved() {
            let members = &mut backup.topics.get_mut(&name).unwrap().members;
            members.retain(|member| earlier.topics[&name].members.contains(member));
        }
    }
    let topics = &backup.topics;
    backup
        .jobs
        .retain(|job| topics.contains_key(&job.id.topic()));

    for index in 0..backup.jobs.len() {
        let job = backup.jobs[index];
        let since = earlier
            .jobs
            .iter()
            .find(|since| since.id == job.id)
            .unwrap();
        if job.state.is_active() && since.state == JobStatus::Canceled {
            let owner = (job.state != JobStatus::Submitted).then_some(job.target);
            backup.jobs[index].state = JobStatus::Canceled;
            append_from_hub(backup, &job.id.topic()).unread_by = owner;
        }
    }

    for stored in redacted {
        backup.redacted.extend(stored.marker);
        append_from_hub(backup, &stored.topic);
    }
}

/// Fails each job that waits in `backup`, unless `earlier` shows that it still did so.
fn fail_waiting_jobs(backup: &mut State, earlier: Option<&State>) {
    let later_jobs = earlier.map_or(&[][..], |earlier| &earlier.jobs);

    for index in 0..backup.jobs.len() {
        let job = backup.jobs[index];
        let mut since = later_jobs.iter().filter(|since| since.id == job.id);
        if job.state == JobStatus::Submitted && !since.any(|since| since.state == job.state) {
            backup.jobs[index].state = JobStatus::Failed;
            append_from_hub(backup, &job.id.topic()).unread_by = Some(job.requester);
        }
    }
}

/// The messages of `backup` that `earlier` has redacted, in topics that it has not deleted.
fn redacted_since(backup: &State, earlier: &State) -> Vec<Stored> {
    let in_backup = |&marker: &Marker| backup.find(marker).cloned();
    let markers = earlier.redacted.difference(&backup.redacted);

    let mut redacted: Vec<_> = markers.filter_map(in_backup).collect();
    redacted.retain(|stored| !was_deleted_since(backup, earlier, &stored.topic));
    redacted
}

fn was_deleted_since(backup: &State, earlier: &State, name: &Topic) -> bool {
    earlier.deletions.get(name) > backup.deletions.get(name)
}

fn append_from_hub<'a>(state: &'a mut State, topic: &Topic) -> &'a mut Stored {
    let stored = state.append(topic, Actor::ADMIN, None);
    stored.is_from_hub = true;
    stored
}
