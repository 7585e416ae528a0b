//! Reaching the hub, with the outbox sent on the way.

use std::time::Duration;

use termlink_client::{Client, Membership, Name, Result, Timeout, is_transient};
use termlink_host::sys::service::startup;
use tokio::time::Instant;

use crate::app::hints;
use crate::app::observer::Stderr;
use crate::app::output::warn;

/// Connects, and on the way sends what waits in the outbox.
pub(crate) async fn connect(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    let client = open(hub, agent).await?;
    if let Err(error) = client.internal().flush_outbox(&Stderr).await {
        warn(format_args!("the outbox is still waiting: {error}"));
    }

    // A tail prints no result, and may print nothing at all for a long time.
    startup::report_serving();
    Ok(client)
}

/// Connects in order to send, which must not overtake the outbox.
pub(crate) async fn connect_to_send(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    let client = open(hub, agent).await?;
    if let Err(failure) = client.internal().flush_before_sending(&Stderr).await {
        return Err(hints::for_send(&failure));
    }
    Ok(client)
}

/// Connects for a command that stays up, which may start before the hub or the network does.
/// Only `--timeout` limits the wait.
pub(crate) async fn wait_for_hub(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    let deadline = match hub.timeout() {
        Timeout::Until(deadline) => Some(deadline),
        Timeout::PerRequest(_) => None,
    };

    let mut last_warning = None;
    loop {
        let error = match open(hub, agent.clone()).await {
            Err(error) if is_transient(&error) => error,
            outcome => return outcome,
        };
        if deadline.is_some_and(|deadline| Instant::now() + CONNECT_INTERVAL >= deadline) {
            return Err(error);
        }

        if last_warning.replace(error.code) != Some(error.code) {
            warn(format_args!("{error}; waiting for the hub"));
        }
        tokio::time::sleep(CONNECT_INTERVAL).await;
    }
}

async fn open(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    let connected = match agent {
        Some(name) => hub.connect_as(name).await,
        None => hub.connect().await,
    };
    connected.map_err(|error| hints::for_lost_host_key(error, hub))
}

const CONNECT_INTERVAL: Duration = Duration::from_secs(1);
