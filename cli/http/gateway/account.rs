//! What the gateway holds for each token in use: its limits, and its agent's connection.

use std::collections::HashMap;
use std::convert::Infallible;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use governor::{DefaultDirectRateLimiter, RateLimiter};
use termlink_client::api::Register;
use termlink_client::job::capability::CONTACT;
use termlink_client::{Client, Code, Limit, Membership, Result, Session, Timeout, this_process};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};

use super::exchange::Usage;
use super::memory::Budget;
use super::receipts::Peer;
use super::tokens::{Token, Tokens, unauthorized};
use crate::app::scope::Permission;

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct Limits {
    /// How many requests one token may make in a second; its tickets may make as many again
    #[arg(long, value_name = "N", default_value = "100")]
    max_rate: NonZeroU32,
    /// How many streams and other requests one token may have open; its tickets may have as many again
    #[arg(long, value_name = "N", default_value = "32")]
    max_streams: NonZeroU32,
    /// How long the agent of a token with `contact` stays online after its last request
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = crate::app::input::duration)]
    lease: Duration,
}

pub(super) struct Accounts {
    hub: Membership,
    limits: Limits,
    memory: Budget,
    peer: Peer,
    by_token_id: Mutex<HashMap<String, Entry>>,
}

struct Entry {
    account: Arc<Account>,
    last_used: Instant,
}

impl Accounts {
    pub(super) fn new(hub: &Membership, limits: Limits, peer: Peer) -> Self {
        Self {
            hub: hub.clone().without_renewal(),
            limits,
            memory: Budget::new(),
            peer,
            by_token_id: Mutex::default(),
        }
    }

    pub(super) fn of(&self, token: &Token) -> Result<Arc<Account>> {
        let mut accounts = self.lock();
        if let Some(entry) = accounts.get_mut(&token.id) {
            entry.last_used = Instant::now();
            return Ok(entry.account.clone());
        }

        let usage = || Usage::new(&self.memory, self.peer);
        let account = Arc::new(Account {
            hub: self.hub.clone(),
            // The request may have come with a ticket, which has less of the token's scope.
            token: Tokens::of(&self.hub).whole(token)?,
            own: Quota::new("a token", self.limits, usage()),
            of_tickets: Quota::new("a token's tickets", self.limits, usage()),
            connection: OnceCell::new(),
        });
        let entry = Entry {
            account: account.clone(),
            last_used: Instant::now(),
        };
        accounts.insert(token.id.clone(), entry);
        Ok(account)
    }

    /// Ends the connections, and so the presence, of tokens that are idle or no longer good.
    pub(super) async fn close_idle(&self) -> Infallible {
        let tokens = Tokens::of(&self.hub);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            self.lock().retain(|_, entry| {
                if Arc::strong_count(&entry.account) > 1 {
                    entry.last_used = Instant::now();
                    return true;
                }
                entry.last_used.elapsed() < self.limits.lease
                    && tokens.recheck(&entry.account.token).is_ok()
            });
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Entry>> {
        self.by_token_id
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Account {
    hub: Membership,
    token: Token,
    pub(super) own: Quota,
    /// A ticket's viewers are strangers, who must not use up what the token's own requests need.
    pub(super) of_tickets: Quota,
    connection: OnceCell<Connection>,
}

struct Connection {
    client: Client,
    _session: Option<Session>,
}

impl Account {
    /// The connection of the token's agent, which is made on first use.
    pub(super) async fn client(&self, deadline: tokio::time::Instant) -> Result<Client> {
        let connecting = self.connection.get_or_try_init(|| self.connect(deadline));
        Ok(connecting.await?.client.clone())
    }

    async fn connect(&self, deadline: tokio::time::Instant) -> Result<Connection> {
        let agent = &self.token.agent;
        let has_key = self.hub.key_path(Some(agent)).exists()
            && self.hub.key(Some(agent))?.public().fingerprint() == self.token.sender_id;
        if !has_key {
            return Err(unauthorized("the token's agent no longer has its key"));
        }

        let hub = self.hub.clone().with_timeout(Timeout::Until(deadline));
        let client = hub.connect_as(agent.clone()).await?;
        let session = self.go_online(&client).await?;
        Ok(Connection {
            client,
            _session: session,
        })
    }

    /// Only an agent that can read its mail is shown as online.
    async fn go_online(&self, client: &Client) -> Result<Option<Session>> {
        let scope = &self.token.scope;
        if !scope.allows(Permission::Contact) {
            return Ok(None);
        }

        let mut profile = Register::new(this_process(), "");
        if !scope.allows(Permission::Jobs) {
            profile.capabilities = vec![CONTACT.parse()?];
        }
        match client.register(profile).await {
            Ok(session) => Ok(Some(session)),
            // The agent is online already, in a session of its own.
            Err(error) if error.code == Code::Conflict => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// What some requests may use together.
pub(super) struct Quota {
    /// How an error names those whose requests they are.
    whose: &'static str,
    limits: Limits,
    rate: DefaultDirectRateLimiter,
    places: Arc<Semaphore>,
    pub(super) usage: Usage,
}

impl Quota {
    fn new(whose: &'static str, limits: Limits, usage: Usage) -> Self {
        Self {
            whose,
            limits,
            rate: RateLimiter::direct(governor::Quota::per_second(limits.max_rate)),
            places: Arc::new(Semaphore::new(limits.max_streams.get() as usize)),
            usage,
        }
    }

    /// Counts a request, and returns its place among those that are open.
    pub(super) fn admit(&self) -> Result<OwnedSemaphorePermit> {
        let whose = self.whose;
        if self.rate.check().is_err() {
            let max = self.limits.max_rate.get() as usize;
            let message = format!("{whose} may make {max} requests a second");
            return Err(Limit::Rate.error(max, message));
        }

        self.places.clone().try_acquire_owned().map_err(|_| {
            let max = self.limits.max_streams.get() as usize;
            let message = format!("{whose} may have {max} streams and requests open");
            let error = Limit::OpenRequests.error(max, message);
            error.hint("Nothing was done. Close one, and try again.")
        })
    }
}
