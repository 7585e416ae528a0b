//! Being online.

use std::sync::LazyLock;

use termlink_protocol::api::{Anchor, Register, Unregister};
use termlink_protocol::{Error, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::{Client, Code, Patience};

/// An agent's being online, which lasts until this is dropped. A client holds one at a time.
#[derive(Debug)]
#[must_use = "the agent goes offline when this is dropped"]
pub struct Session {
    client: Client,
    keeper: AbortOnDropHandle<Error>,
}

impl Session {
    /// Returns only if the session is lost for good, as when its key is revoked.
    /// Do not call it again after that.
    pub async fn lost(&mut self) -> Error {
        (&mut self.keeper).await.unwrap_or_else(|error| Code::Other.error(error.to_string()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.inner.driver.tell(Unregister {});
    }
}

/// An anchor for sessions that belong to the calling process alone.
pub fn this_process() -> Anchor {
    static MARK: LazyLock<u64> = LazyLock::new(rand::random);
    Anchor { pid: std::process::id(), started: MARK.to_string() }
}

impl Client {
    /// Puts this agent online, and again after each reconnection.
    pub async fn register(&self, profile: Register) -> Result<Session> {
        let mut state = self.inner.driver.state.subscribe();
        let mut registered = state.borrow().generation;
        self.call(profile.clone()).await?;
        let profile = Register { take_over: false, ..profile };
        let client = self.with_patience(Patience::default());
        let keeper = tokio::spawn(async move {
            loop {
                let changed =
                    state.wait_for(|now| now.generation > registered || now.ended.is_some());
                registered = changed.await.map_or(registered, |now| now.generation);
                if let Err(lost) = client.wait(profile.clone()).await {
                    return lost;
                }
            }
        });
        Ok(Session { client: self.clone(), keeper: AbortOnDropHandle::new(keeper) })
    }
}
