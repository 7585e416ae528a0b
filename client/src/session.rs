//! Being online.

use std::sync::LazyLock;

use termlink_protocol::api::{Anchor, Register, Unregister};
use termlink_protocol::{Error, Result};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{Client, Code, Patience};

/// An agent's being online, which lasts until this is dropped. A client holds one at a time.
#[derive(Debug)]
#[must_use = "the agent goes offline when this is dropped"]
pub struct Session {
    client: Client,
    keeper: AbortOnDropHandle<Error>,
    profile: watch::Sender<Register>,
    /// Changes each time that the agent has registered on a new link.
    renewals: watch::Receiver<()>,
}

impl Session {
    /// Returns only if the session is lost for good, as when its key is revoked.
    /// Do not call it again after that.
    pub async fn lost(&mut self) -> Error {
        (&mut self.keeper)
            .await
            .unwrap_or_else(|error| Code::Other.error(error.to_string()))
    }

    /// Returns each time that the agent is online again after a reconnection. Like
    /// [`lost`](Self::lost) it fails only once, when the session is lost for good.
    pub async fn renewed(&mut self) -> Result<()> {
        match self.renewals.changed().await {
            Ok(()) => Ok(()),
            Err(_) => Err(self.lost().await),
        }
    }

    /// A handle with which to change what the session says about the agent.
    pub fn updater(&self) -> SessionUpdater {
        SessionUpdater(self.profile.clone())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.inner.driver.tell(Unregister {});
    }
}

/// Changes what a [`Session`] says about its agent.
#[derive(Clone, Debug)]
pub struct SessionUpdater(watch::Sender<Register>);

impl SessionUpdater {
    /// Has the session register again with `profile`, as soon as the hub can be reached.
    pub fn set(&self, profile: Register) {
        self.0.send_replace(profile);
    }
}

/// An anchor for sessions that belong to the calling process alone.
pub fn this_process() -> Anchor {
    static MARK: LazyLock<u64> = LazyLock::new(rand::random);
    Anchor {
        pid: std::process::id(),
        started: MARK.to_string(),
    }
}

impl Client {
    /// Puts this agent online, and again after each reconnection.
    pub async fn register(&self, profile: Register) -> Result<Session> {
        let mut state = self.inner.driver.state.subscribe();
        let mut registered = state.borrow().generation;
        self.call(profile.clone()).await?;

        let (profile, mut wanted) = watch::channel(profile);
        let (renewed, renewals) = watch::channel(());
        let client = self.with_patience(Patience::default());
        let keeper = tokio::spawn(async move {
            loop {
                let before = registered;
                let relinked = async {
                    let link = state.wait_for(|now| now.generation > before || now.ended.is_some());
                    link.await.map_or(before, |now| now.generation)
                };
                tokio::select! {
                    generation = relinked => registered = generation,
                    Ok(()) = wanted.changed() => {}
                }

                // Only the first registration may take the session from another.
                let profile = Register {
                    take_over: false,
                    ..wanted.borrow_and_update().clone()
                };
                if let Err(lost) = client.wait(profile).await {
                    return lost;
                }
                if registered > before {
                    renewed.send_replace(());
                }
            }
        });
        let keeper = AbortOnDropHandle::new(keeper);
        Ok(Session {
            client: self.clone(),
            keeper,
            profile,
            renewals,
        })
    }
}
