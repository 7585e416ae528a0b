//! Retires the ephemeral hosts that have gone. A hub that has none does no work here.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::Hub;
use crate::model::schema;

pub(super) async fn run(hub: Arc<Hub>) {
    let mut watch = hub.store.watch(&[schema::ephemeral_hosts().as_str()]);
    loop {
        let pause = hub.retire_absent_hosts().await.unwrap_or_else(|error| {
            tracing::debug!("the ephemeral hosts are looked at again soon: {error}");
            Some(RETRY)
        });

        // A burst of joins is taken in at once.
        sleep(LEAST_PAUSE).await;
        tokio::select! {
            () = watch.changed() => {}
            () = sleep(pause.unwrap_or(Duration::MAX).saturating_sub(LEAST_PAUSE)) => {}
        }
    }
}

const LEAST_PAUSE: Duration = Duration::from_millis(250);
const RETRY: Duration = Duration::from_secs(2);
