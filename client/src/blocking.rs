//! Running file I/O and hashing where they do not hold up the async runtime.

use termlink_protocol::{Code, Result};
use tokio::runtime::{Handle, RuntimeFlavor};

/// Runs `work` on the runtime's blocking threads.
///
/// The work goes on to its end even if the future is dropped.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // Without the box, all the code of a task would be compiled once for each caller.
    let work: Box<dyn FnOnce() -> Result<T> + Send> = Box::new(work);
    match tokio::task::spawn_blocking(work).await {
        Ok(result) => result,
        Err(error) => Err(Code::Other.error(error.to_string())),
    }
}

/// Like [`run`], for work on a few small files that waits for no lock.
///
/// A short-lived program has no other task to hold up, and starting a thread would take longer
/// than the work. There, it runs in place.
pub(crate) async fn run_brief<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let runtime = Handle::current();
    let is_alone = runtime.runtime_flavor() == RuntimeFlavor::CurrentThread
        && runtime.metrics().num_alive_tasks() <= TASKS_OF_ONE_CLIENT;

    if is_alone { work() } else { run(work).await }
}

/// One task drives the connection, and one batches posts.
const TASKS_OF_ONE_CLIENT: usize = 2;

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[tokio::test]
    async fn brief_work_takes_a_thread_only_when_other_tasks_could_wait() {
        let here = thread::current().id();
        let work = || Ok(thread::current().id());
        assert_eq!(run_brief(work).await, Ok(here));

        for _ in 0..=TASKS_OF_ONE_CLIENT {
            tokio::spawn(std::future::pending::<()>());
        }
        assert_ne!(run_brief(work).await, Ok(here));
    }
}
