//! Goes over the active jobs in rounds, to offer them and to end the waits that have run out.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::Hub;
use crate::model::schema;

pub(super) async fn run(hub: Arc<Hub>) {
    let mut watch = hub.store.watch(&[schema::active_jobs().as_str()]);

    loop {
        match hub.list(schema::active_jobs()).await {
            // An idle hub does not poll.
            Ok(active) if active.is_empty() => watch.changed().await,
            Ok(active) => {
                for id in active {
                    if let Err(error) = hub.advance_job(id).await {
                        tracing::debug!("job {id} waits for the next round: {error}");
                    }
                }
            }
            Err(error) => tracing::debug!("the jobs wait for the next round: {error}"),
        }

        sleep(INTERVAL).await;
    }
}

const INTERVAL: Duration = Duration::from_millis(500);
