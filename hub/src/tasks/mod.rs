//! The loops that run in the background of a serving hub.
//!
//! A loop decides only when something is due; a service then does it. Each loop may be stopped at
//! any `await`, so each step that it takes must be safe to interrupt.

mod ephemeral_hosts;
mod heartbeat;
mod job_scheduler;
mod retention;
mod running_time;

use std::any::Any;
use std::sync::Arc;

use tokio::task::{JoinError, JoinSet};

use crate::Hub;

/// The running loops. Dropping this stops them, but does not wait for them.
#[derive(Default)]
pub(crate) struct Tasks {
    running: JoinSet<()>,
    first_panic: Option<Panic>,
}

/// What a task panicked with.
pub(crate) type Panic = Box<dyn Any + Send>;

impl Tasks {
    pub(crate) fn spawn(hub: &Arc<Hub>) -> Self {
        let mut tasks = Self::default();
        tasks.running.spawn(ephemeral_hosts::run(hub.clone()));
        tasks.running.spawn(heartbeat::run(hub.clone()));
        tasks.running.spawn(job_scheduler::run(hub.clone()));
        tasks.running.spawn(retention::run(hub.clone()));
        tasks.running.spawn(running_time::run(hub.clone()));

        let hub = hub.clone();
        tasks.running.spawn(async move {
            hub.store.assist().await;
            std::future::pending().await
        });
        tasks
    }

    /// Returns when a loop has ended, which it does only by panicking.
    pub(crate) async fn failed(&mut self) {
        if let Some(Err(error)) = self.running.join_next().await {
            self.note_panic(error);
        }
    }

    /// Stops all loops and waits for them. Returns the first panic, if there was one.
    pub(crate) async fn stop(mut self) -> Option<Panic> {
        self.running.abort_all();
        while let Some(ended) = self.running.join_next().await {
            if let Err(error) = ended {
                self.note_panic(error);
            }
        }
        self.first_panic
    }

    fn note_panic(&mut self, error: JoinError) {
        if let Ok(panic) = error.try_into_panic() {
            tracing::error!("a background task has panicked, so the hub stops");
            self.first_panic.get_or_insert(panic);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn a_panic_is_noticed_and_handed_on() {
        let mut tasks = Tasks::default();
        tasks.running.spawn(pending());
        tasks.running.spawn(async { panic!("a bug") });

        tasks.failed().await;

        let panic = tasks.stop().await.unwrap();
        assert_eq!(panic.downcast_ref(), Some(&"a bug"));
    }

    #[tokio::test]
    async fn a_stopped_task_has_let_go_of_what_it_held() {
        let shared = Arc::new(());
        let held = shared.clone();
        let mut tasks = Tasks::default();
        tasks.running.spawn(async move {
            let _held = held;
            pending().await
        });

        assert!(tasks.stop().await.is_none());
        assert_eq!(Arc::strong_count(&shared), 1);
    }
}
