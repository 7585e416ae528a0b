//! Telling a fault that passes from one that must end a job.

use std::future::pending;
use std::time::{Duration, Instant, SystemTime};

use termlink_client::job::Job;
use termlink_client::{Code, Message, MessageWithFiles, Result, is_transient};
use tokio::time::{sleep, timeout};

use super::{RETRY_DELAY, Worker};
use crate::observer::Logged;

/// Tries `work` again while a disk or a database fails, here or at the hub, for up to [`PATIENCE`].
pub(super) async fn patiently<T, F: Future<Output = Result<T>>>(
    mut work: impl FnMut() -> F,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match work().await {
            Err(error) if error.code == Code::Io && started.elapsed() < PATIENCE => {
                sleep(RETRY_DELAY).await
            }
            outcome => return outcome,
        }
    }
}

impl Worker {
    /// Fetches the files of messages. A file is given up only if its fault lasts.
    pub(super) async fn fetch_with_files(
        &self,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<MessageWithFiles>> {
        let messages = Vec::from_iter(messages);
        let started = Instant::now();
        loop {
            let fetched = self
                .client
                .attachments()
                .fetch_all(messages.clone(), &Logged)
                .await?;
            let mut errors = fetched
                .iter()
                .flat_map(|one| &one.attachments)
                .flat_map(|file| &file.error);
            if !errors.any(is_transient) || started.elapsed() >= PATIENCE {
                return Ok(fetched);
            }
            sleep(RETRY_DELAY).await;
        }
    }

    /// Returns once the hub has not been heard from for `lease`, after which another agent may get the job.
    pub(super) async fn cut_off(&self, job: &Job, lease: Option<Duration>) {
        let Some(lease) = lease else {
            return pending().await;
        };

        let pause = (lease / 4).min(LONGEST_PAUSE);
        let mut heard = (Instant::now(), SystemTime::now());
        loop {
            sleep(pause).await;
            let asked = (Instant::now(), SystemTime::now());
            if let Ok(Ok(_)) = timeout(pause, self.client.jobs().get(job.id)).await {
                heard = asked;
                continue;
            }

            // Only the wall clock counts the time for which the machine has slept.
            let silence = heard.0.elapsed().max(heard.1.elapsed().unwrap_or_default());
            if silence + pause >= lease {
                return;
            }
        }
    }
}

/// For how long a fault that leaves a job unable to start is taken to be a passing one.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
