//! What a session does for the short commands on its host.

use std::convert::Infallible;
use std::time::Duration;

use termlink_client::{Client, Observer, Queued, Timeout};

use crate::observer::Logged;

/// Lends the client's connection to this host's commands, and sends what they have queued.
pub async fn serve_commands(client: Client) -> Infallible {
    // A session outlives the `--timeout` of the command that started it.
    let client = client.with_timeout(Timeout::default());
    tokio::select! {
        never = client.internal().share_connection() => never,
        never = keep_flushing(&client) => never,
    }
}

async fn keep_flushing(client: &Client) -> Infallible {
    let hub = client.membership().clone();
    let outbox = hub.with_timeout(Timeout::default()).outbox();

    loop {
        if client.internal().problem().is_none() {
            let report = |entry: &Queued, outcome| Logged.outbox_entry_sent(entry, outcome);
            // What fails is still queued, and is tried again.
            let _ = outbox.flush(client, report).await;
        }
        tokio::time::sleep(FLUSH_INTERVAL).await;
    }
}

const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
