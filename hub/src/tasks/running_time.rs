//! Saves the hub's running time now and then, and soon after its clock is set.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::Hub;

pub(super) async fn run(hub: Arc<Hub>) {
    loop {
        sleep(INTERVAL).await;
        if let Err(error) = hub.save_running_time_if_due().await {
            tracing::debug!("the running time is saved later: {error}");
        }
    }
}

const INTERVAL: Duration = Duration::from_secs(2);
