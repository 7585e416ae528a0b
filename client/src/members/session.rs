//! Keeping an agent online, across reconnections.

use std::sync::LazyLock;

use termlink_protocol::api::{Anchor, Register, Unregister};
use termlink_protocol::{Error, Result};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::transport::backoff::Backoff;
use crate::transport::driver::State;
use crate::{Client, Code, Timeout, is_transient};

impl Client {
    /// Puts this agent online, and again after each reconnection.
    ///
    /// It fails if another process holds the agent's session. If the future is dropped, the agent
    /// may stay online until the connection ends.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Register, this_process};
    /// # async fn example(client: Client) -> Result<()> {
    /// let mut session = client.register(Register::new(this_process(), "/srv/app")).await?;
    /// println!("offline for good: {}", session.lost().await);
    /// # Ok(()) }
    /// ```
    pub async fn register(&self, profile: Register) -> Result<Session> {
        let generation = self.inner.driver.state.borrow().generation;
        self.call(profile.clone()).await?;

        let (profile, profile_changes) = watch::channel(profile);
        let (renewed, renewals) = watch::channel(());
        let client = self.with_timeout(Timeout::default());
        let task = tokio::spawn(keep_registered(
            client,
            generation,
            profile_changes,
            renewed,
        ));

        Ok(Session {
            client: self.clone(),
            task: AbortOnDropHandle::new(task),
            profile,
            renewals,
        })
    }
}

/// Keeps an agent online until it is dropped. A client holds one at a time.
#[derive(Debug)]
#[must_use = "the agent goes offline when this is dropped"]
pub struct Session {
    client: Client,
    task: AbortOnDropHandle<Error>,
    profile: watch::Sender<Register>,
    /// Changes each time that the agent has registered on a new connection.
    renewals: watch::Receiver<()>,
}

impl Session {
    /// Returns only if the session is lost for good, as when its key is revoked.
    /// Do not call it again after that.
    pub async fn lost(&mut self) -> Error {
        (&mut self.task)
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
        self.client
            .inner
            .driver
            .queue
            .send_and_forget(Unregister {});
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

/// Registers again after each reconnection and each change of profile, and returns why that failed.
async fn keep_registered(
    client: Client,
    mut registered_generation: u64,
    mut profile: watch::Receiver<Register>,
    renewed: watch::Sender<()>,
) -> Error {
    let mut state = client.inner.driver.state.subscribe();
    loop {
        let before = registered_generation;
        tokio::select! {
            generation = next_generation(&mut state, before) => registered_generation = generation,
            Ok(()) = profile.changed() => {}
        }

        // Only the first registration may take the session from another.
        let mut request = profile.borrow_and_update().clone();
        request.take_over = false;
        if let Err(lost) = register_with_retry(&client, request).await {
            return lost;
        }

        if registered_generation > before {
            renewed.send_replace(());
        }
    }
}

/// Outlasts a problem of the hub that can pass, such as a full disk.
async fn register_with_retry(client: &Client, request: Register) -> Result<()> {
    let mut backoff = Backoff::default();
    loop {
        match client.wait(request.clone()).await {
            Err(error) if is_transient(&error) => backoff.wait(None).await,
            outcome => return outcome,
        };
    }
}

/// Waits for a connection after the `current` one, or for the client's end.
async fn next_generation(state: &mut watch::Receiver<State>, current: u64) -> u64 {
    let changed = state.wait_for(|state| state.generation > current || state.ended.is_some());
    changed.await.map_or(current, |state| state.generation)
}
