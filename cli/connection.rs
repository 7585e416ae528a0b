//! Reaching the hub, with the outbox sent on the way.

use std::convert::Infallible;
use std::time::Duration;

use termlink_client::{Client, Code, Delivered, Membership, Name, Patience, Queued, Result};

use crate::ui::output::{note, warn};

/// Connects, and on the way sends what waits in the outbox.
pub(crate) async fn connect(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    let client = open(hub, agent).await?;
    if let Err(error) = flush(&client).await {
        warn(format_args!("the outbox is still waiting: {error}"));
    }
    Ok(client)
}

/// Connects in order to send, which must not overtake the outbox.
pub(crate) async fn connect_to_send(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    let client = open(hub, agent).await?;
    flush_first(&client).await.map(|()| client)
}

pub(crate) async fn flush_first(client: &Client) -> Result<()> {
    flush(client).await.map_err(|error| {
        Code::HubUnreachable
            .error(format!(
                "not sent, since earlier messages still wait in the outbox: {error}"
            ))
            .hint("Try again. On the command line, `--queue` puts this one behind them.")
    })
}

async fn open(hub: &Membership, agent: Option<Name>) -> Result<Client> {
    match agent {
        Some(name) => hub.connect_as(name).await,
        None => hub.connect().await,
    }
}

pub(crate) async fn flush(client: &Client) -> Result<()> {
    client
        .membership()
        .outbox()
        .flush(client, report_flushed)
        .await
}

pub(crate) fn report_flushed(entry: &Queued, outcome: Result<Delivered>) {
    let to = &entry.outgoing.to;
    match outcome {
        Ok(delivered) => note(format_args!(
            "A queued message is now delivered to {to}, id {}.",
            delivered.id()
        )),
        Err(error) if entry.was_sent() => warn(format_args!(
            "the hub may have a queued message to {to}, but cannot be asked: {error}"
        )),
        Err(error) => warn(format_args!(
            "a queued message to {to} was refused, and stays in `termlink outbox`: {error}"
        )),
    }
}

/// Sends what is queued whenever the hub can be reached, for as long as a session lasts.
pub(crate) async fn keep_flushing(client: Client) -> Infallible {
    let client = client.with_patience(Patience::default());
    let outbox = client
        .membership()
        .clone()
        .with_patience(Patience::default())
        .outbox();
    loop {
        if client.problem().is_none() {
            // What fails is still queued, and is tried again.
            let _ = outbox.flush(&client, report_flushed).await;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
