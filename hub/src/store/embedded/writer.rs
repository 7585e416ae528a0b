//! The one thread that appends to the log. Commits that arrive during a sync share the next sync.

use std::sync::atomic::Ordering;
use std::sync::mpsc::RecvTimeoutError;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use termlink_protocol::Result;
use tokio::sync::oneshot;

use super::group::PendingGroup;
use super::health::RECHECK_LOG_AFTER;
use super::log::Log;
use super::reserve::Reserve;
use super::shared::Shared;
use crate::store::{Commit, Outcome};

/// When this many saves of the index are due, the writer waits for one, which bounds memory.
const MAX_SAVES_DUE: usize = 4;

/// What the writer can be asked to do.
pub(super) enum Command {
    Commit(Box<Commit>, Reply<Outcome>),
    /// Runs a function on the log, between two groups.
    WithLog(Box<dyn FnOnce(&mut Log) + Send>),
    /// Saves the index and ends the thread.
    Close(Reply<()>),
}

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;

pub(super) struct Writer {
    pub(super) log: Log,
    shared: Arc<Shared>,
    /// The thread that saves the index while the writer goes on.
    saver: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn new(log: Log, shared: Arc<Shared>) -> Self {
        Self {
            log,
            shared,
            saver: None,
        }
    }

    /// Handles commands until the store is closed or dropped.
    pub(super) fn run(mut self, queue: &mpsc::Receiver<Command>) {
        loop {
            match queue.recv_timeout(RECHECK_LOG_AFTER) {
                Ok(command) => {
                    if let Some(close_reply) = self.handle(command, queue) {
                        self.close(close_reply);
                        return;
                    }
                    self.save_index_if_due();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.recheck_if_due();
        }
    }

    /// Finds out whether a failure has passed. An unready hub may get no post that would show it.
    fn recheck_if_due(&mut self) {
        if !self.shared.health.is_recheck_due() {
            return;
        }

        let room = self.shared.reserve.fill();
        match room.and_then(|()| self.log.check_room()) {
            Ok(()) => self.shared.health.record_recovery(),
            Err(error) => self.shared.record_failed_write(&self.log, &error),
        }
    }

    /// Handles `first`, along with the commits in `queue` that can share its sync.
    ///
    /// If it meets a request to close, it returns that request's reply channel.
    pub(super) fn handle(
        &mut self,
        first: Command,
        queue: &mpsc::Receiver<Command>,
    ) -> Option<Reply<()>> {
        let mut next = Some(first);
        while let Some(command) = next.take() {
            match command {
                Command::Commit(commit, reply) => next = self.commit_group(*commit, reply, queue),
                Command::WithLog(work) => {
                    work(&mut self.log);
                    self.shared.set_last_segment(self.log.last_segment());
                    if self.log.has_stopped()
                        && let Err(error) = self.log.begin_group()
                    {
                        self.shared.health.record_stop(&error);
                    }
                }
                Command::Close(reply) => return Some(reply),
            }
        }
        None
    }

    /// Commits `first` and the commits that wait behind it, as one group.
    ///
    /// A command of another kind ends the group, and is returned to be handled next.
    fn commit_group(
        &mut self,
        first: Commit,
        first_reply: Reply<Outcome>,
        queue: &mpsc::Receiver<Command>,
    ) -> Option<Command> {
        let mut begun = PendingGroup::begin(&self.shared, &mut self.log);
        if begun.is_err() && !self.log.has_stopped() && Reserve::is_open_to(&first) {
            // There may be no room to start the next segment.
            self.shared.reserve.release(0);
            begun = PendingGroup::begin(&self.shared, &mut self.log);
        }
        let mut group = match begun {
            Ok(group) => group,
            Err(error) => {
                self.shared.record_failed_write(&self.log, &error);
                let _ = first_reply.send(Err(error));
                return None;
            }
        };

        let mut outcomes = vec![(group.apply(first), first_reply)];
        let mut next_command = None;
        while !group.is_full() && next_command.is_none() {
            match queue.try_recv() {
                Ok(Command::Commit(commit, reply)) => outcomes.push((group.apply(*commit), reply)),
                Ok(other) => next_command = Some(other),
                Err(_) => break,
            }
        }

        // Even a duplicate or a refusal may depend on this group, so every reply waits for its sync.
        if let Err(error) = group.store(&mut self.log) {
            for (outcome, _) in &mut outcomes {
                *outcome = Err(error.clone());
            }
        }
        self.shared.replies.send(outcomes);
        next_command
    }

    fn save_index_if_due(&mut self) {
        let saves_due = self.shared.index.saves_due();
        let saver_is_busy = self
            .saver
            .as_ref()
            .is_some_and(|saver| !saver.is_finished());
        if saves_due == 0 || (saver_is_busy && saves_due < MAX_SAVES_DUE) {
            return;
        }
        self.wait_for_saver();

        let shared = self.shared.clone();
        let save = move || {
            if let Err(error) = shared.index.save() {
                shared.failed_saves.fetch_add(1, Ordering::Relaxed);
                tracing::warn!("{error}");
            }
        };
        self.saver = std::thread::Builder::new()
            .name("index".to_owned())
            .spawn(save)
            .ok();
    }

    fn wait_for_saver(&mut self) {
        if let Some(saver) = self.saver.take() {
            let _ = saver.join();
        }
    }

    fn close(mut self, reply: Reply<()>) {
        self.wait_for_saver();
        let saved = self.shared.index.save();

        // The log's file is closed before the caller hears that the store is.
        drop(self);
        let _ = reply.send(saved);
    }
}

impl Drop for Writer {
    /// The store takes no more commits, whether it was closed or this thread has panicked.
    fn drop(&mut self) {
        self.shared.health.record_stop(&super::stopped());
    }
}
