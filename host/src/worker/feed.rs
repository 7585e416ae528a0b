//! Which jobs a worker has to look at.

use std::time::Duration;

use futures_util::{Stream, stream};
use termlink_client::api::WatchJobs;
use termlink_client::job::{Job, JobId};
use termlink_client::{Client, Result, is_transient};
use tokio::time::{sleep, timeout};

use super::{RETRY_DELAY, is_due};

/// Yields the jobs that may have work for this client: first all of them, and then those that change.
pub(super) fn changed_jobs(client: &Client) -> impl Stream<Item = Result<Vec<JobId>>> {
    let feed = Feed {
        client,
        position: None,
    };
    stream::try_unfold(feed, |mut feed| async {
        loop {
            match feed.next().await {
                Ok(ids) => return Ok(Some((ids, feed))),
                Err(error) if is_transient(&error) => {
                    feed.position = None;
                    sleep(RETRY_DELAY).await;
                }
                Err(error) => return Err(error),
            }
        }
    })
}

struct Feed<'a> {
    client: &'a Client,
    /// How far the hub has told of changes.
    position: Option<String>,
}

impl Feed<'_> {
    async fn next(&mut self) -> Result<Vec<JobId>> {
        let mut request = WatchJobs::default();
        request.after = self.position.take();
        let Ok(changes) = timeout(LIST_AGAIN_AFTER, self.client.wait(request)).await else {
            return Ok(Vec::new());
        };
        let changes = changes?;
        self.position = Some(changes.next);

        match changes.jobs {
            Some(ids) => Ok(ids),
            None => Ok(self.due(&self.client.jobs().active().await?)),
        }
    }

    /// The jobs in a list that have work for this client, oldest first.
    fn due(&self, newest_first: &[Job]) -> Vec<JobId> {
        let jobs = newest_first.iter().rev();
        jobs.filter(|job| is_due(self.client, job))
            .map(|job| job.id)
            .collect()
    }
}

/// The hub tells only of steps that mention the worker, and a client may leave the mention out.
/// So a worker that has heard nothing for this long lists its jobs.
const LIST_AGAIN_AFTER: Duration = Duration::from_secs(60);
