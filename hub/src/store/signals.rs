//! Wakes those who wait for a key to change. A signal is only a hint to look again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::select_all;
use tokio::sync::watch;

use crate::util::lock;

/// The keys that someone is watching.
#[derive(Clone, Debug, Default)]
pub struct Signals(Arc<Mutex<HashMap<String, watch::Sender<()>>>>);

impl Signals {
    /// Starts to watch. Call this before looking, so that no change falls between the two.
    pub fn watch(&self, keys: &[&str]) -> Watch {
        let mut watched = lock(&self.0);
        let mut receivers = Vec::new();
        for &key in keys {
            let sender = watched.entry(key.to_owned()).or_default();
            receivers.push((key.to_owned(), sender.subscribe()));
        }
        Watch {
            signals: self.clone(),
            receivers,
        }
    }

    /// Wakes all watchers. A store calls this when it does not know what has changed.
    pub fn raise_all(&self) {
        for sender in lock(&self.0).values() {
            sender.send_replace(());
        }
    }

    /// Wakes the watchers of each key, and of the folder that holds it.
    pub fn raise<'a>(&self, keys: impl IntoIterator<Item = &'a str>) {
        let watched = lock(&self.0);
        let wake = |key: &str| {
            if let Some(sender) = watched.get(key) {
                sender.send_replace(());
            }
        };

        for key in keys {
            if let Some(slash) = key.rfind('/') {
                wake(&key[..=slash]);
            }
            wake(key);
        }
    }
}

/// An interest in some keys, which ends when it is dropped.
#[derive(Debug)]
pub struct Watch {
    signals: Signals,
    receivers: Vec<(String, watch::Receiver<()>)>,
}

impl Watch {
    /// Returns once a key has changed since the last return, or since the watch began.
    pub async fn changed(&mut self) {
        let waits = self
            .receivers
            .iter_mut()
            .map(|(_, receiver)| Box::pin(receiver.changed()));
        // A sender outlives its receivers, so no wait can fail.
        let _ = select_all(waits).await;
    }

    /// Whether [`changed`](Self::changed) would return at once.
    pub(crate) fn has_changed(&self) -> bool {
        let mut receivers = self.receivers.iter();
        receivers.any(|(_, receiver)| receiver.has_changed().unwrap_or(true))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut watched = lock(&self.signals.0);
        for (key, receiver) in self.receivers.drain(..) {
            drop(receiver);
            if watched
                .get(&key)
                .is_some_and(|sender| sender.receiver_count() == 0)
            {
                watched.remove(&key);
            }
        }
    }
}
