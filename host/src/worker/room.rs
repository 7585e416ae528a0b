//! Waiting until there is room for a job: a slot of this worker, and its directory to itself.

use std::fs::File;
use std::time::Duration;

use futures_util::FutureExt;
use termlink_client::api::HoldJob;
use termlink_client::job::{Job, State};
use termlink_client::protocol::Hash;
use termlink_client::{Result, files};
use tokio::sync::SemaphorePermit;

use super::Worker;
use super::policy::Permit;
use crate::sys::{git, lock};

/// What a job has while it runs.
pub(super) struct Room<'a> {
    _slot: Option<SemaphorePermit<'a>>,
    _directory: Option<File>,
}

impl Worker {
    /// Waits for room, unless the worker stops first. An offer does not run out meanwhile.
    pub(super) async fn wait_for_room(
        &self,
        job: &Job,
        permit: &Permit,
        check: SemaphorePermit<'_>,
    ) -> Result<Option<Room<'_>>> {
        if self.stopping.is_cancelled() {
            return Ok(None);
        }

        let mut room = std::pin::pin!(self.room(permit));
        let at_once = (&mut room).now_or_never();
        // Getting a job's code can take long too.
        if job.state == State::Submitted && (at_once.is_none() || permit.uses_worktree) {
            self.client.call(HoldJob::new(job.id)).await?;
        }
        drop(check);

        match at_once {
            Some(room) => room.map(Some),
            None => self.stopping.run_until_cancelled(room).await.transpose(),
        }
    }

    async fn room(&self, permit: &Permit) -> Result<Room<'_>> {
        let mut directory = None;
        if !permit.uses_worktree && !self.limits.shares_directories {
            directory = Some(self.lock_directory(permit).await?);
        }
        Ok(Room {
            _directory: directory,
            _slot: self.slots.acquire().await.ok(),
        })
    }

    /// The lock is shared by all workers of this host. A job may wait for one that it has started,
    /// so each depth of delegation has its own.
    async fn lock_directory(&self, permit: &Permit) -> Result<File> {
        let checkout = git::root_of(&permit.dir).unwrap_or(permit.dir.clone());
        let name = Hash::of(&[checkout.as_os_str().as_encoded_bytes()]);
        let path = self
            .client
            .membership()
            .dir()
            .join(format!("checkouts/{name:.16}-{}", permit.depth));
        files::make_dir(&path)?;

        // This worker's own jobs line up in the order in which they came.
        let line = self
            .lines
            .lock()
            .await
            .entry(path.clone())
            .or_default()
            .clone();
        let _turn = line.lock().await;
        lock::when_free(&path, PAUSE).await
    }
}

const PAUSE: Duration = Duration::from_millis(50);
