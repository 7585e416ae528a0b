//! Answers the look-ups of single keys. Those that wait together share one query.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use termlink_protocol::{Code, Result};
use tokio::sync::{mpsc, oneshot};

use super::failure::unavailable;
use super::rows::key_and_value;
use super::shared::Shared;

/// The most look-ups that share one query.
const LOOKUPS_PER_QUERY: usize = 1024;

pub(super) const GET_VALUES: &str = "SELECT key, value FROM termlink_values WHERE key = ANY($1)";

/// The queue of a task that lasts as long as this does.
///
/// It holds one key for each request that waits. It has no limit of its own, because a client that
/// stalls its requests would keep their places from everyone else.
pub(super) struct Lookups(mpsc::UnboundedSender<Lookup>);

impl Lookups {
    pub(super) fn start(shared: Arc<Shared>) -> Self {
        let (sender, queue) = mpsc::unbounded_channel();
        tokio::spawn(run(shared, queue));
        Self(sender)
    }

    pub(super) async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let (reply, answer) = oneshot::channel();
        let lookup = Lookup {
            key: key.to_owned(),
            reply,
        };

        let _ = self.0.send(lookup);
        answer.await.unwrap_or_else(|_| Err(unavailable()))
    }
}

struct Lookup {
    key: String,
    reply: oneshot::Sender<Result<Option<Bytes>>>,
}

/// A query starts after the last of its look-ups was asked, so none gets a stale value.
async fn run(shared: Arc<Shared>, mut queue: mpsc::UnboundedReceiver<Lookup>) {
    let mut waiting = Vec::new();
    while queue.recv_many(&mut waiting, LOOKUPS_PER_QUERY).await > 0 {
        waiting.retain(|lookup| !lookup.reply.is_closed());
        let keys: Vec<_> = waiting.iter().map(|lookup| lookup.key.as_str()).collect();
        let is_shared = keys.len() > 1;
        let found = fetch(&shared, keys).await;

        for Lookup { key, reply } in waiting.drain(..) {
            let answer = match &found {
                Ok(values) => Ok(values.get(&key).cloned()),
                // One value that cannot be read must not fail the other look-ups.
                Err(error) if is_shared && error.code == Code::Io => {
                    let alone = fetch(&shared, vec![&key]).await;
                    alone.map(|mut values| values.remove(&key))
                }
                Err(error) => Err(error.clone()),
            };
            let _ = reply.send(answer);
        }
    }
}

async fn fetch(shared: &Shared, mut keys: Vec<&str>) -> Result<HashMap<String, Bytes>> {
    keys.sort_unstable();
    keys.dedup();

    let rows = shared.query(GET_VALUES, &[&keys]).await?;
    Ok(rows.iter().map(key_and_value).collect())
}
