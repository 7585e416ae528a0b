//! Who a request acts for: the bearer of a token, or the person at the console.

use std::sync::Arc;
use std::time::Duration;

use termlink_client::internal::Shown;
use termlink_client::{Client, Error, Millis, Result, Timeout, Topic};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::account::Account;
use super::tokens::{Token, Tokens};
use crate::app::scope::{Scope, out_of_scope};

#[derive(Clone)]
pub(crate) struct Caller {
    pub(super) scope: Scope,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Bearer(Arc<Bearer>),
    Console {
        client: Client,
        /// Fails once a device's sign-in has ended.
        recheck: Arc<dyn Fn() -> Result<()> + Send + Sync>,
    },
}

/// One admitted request. It counts against its token's limits until this is dropped.
pub(super) struct Bearer {
    pub(super) token: Token,
    pub(super) tokens: Tokens,
    pub(super) account: Arc<Account>,
    pub(super) _place: OwnedSemaphorePermit,
}

impl Caller {
    pub(crate) fn at_console(
        client: Client,
        recheck: impl Fn() -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            scope: Scope::everything(),
            source: Source::Console {
                client,
                recheck: Arc::new(recheck),
            },
        }
    }

    pub(super) fn bearing(bearer: Bearer) -> Self {
        Self {
            scope: bearer.token.scope.clone(),
            source: Source::Bearer(Arc::new(bearer)),
        }
    }

    /// A connection as the caller, which waits `patience` for each of the hub's answers.
    pub(super) async fn client(&self, patience: Duration) -> Result<Client> {
        let client = match &self.source {
            Source::Bearer(bearer) => bearer.account.client(Instant::now() + patience).await?,
            Source::Console { client, .. } => client.clone(),
        };
        Ok(client.with_timeout(Timeout::PerRequest(patience)))
    }

    /// Remembers what a token's bearer is shown. The console also loads what no one looks at, so
    /// its page names each message that it answers.
    pub(super) async fn note_shown(&self, client: &Client, shown: Vec<Shown>) {
        if matches!(self.source, Source::Bearer(_)) {
            client.shown().note(shown).await;
        }
    }

    /// Fails if the caller's token has expired or been revoked since the request began.
    pub(super) fn recheck(&self) -> Result<()> {
        match &self.source {
            Source::Bearer(bearer) => bearer.tokens.recheck(&bearer.token),
            Source::Console { recheck, .. } => recheck(),
        }
    }

    /// Runs `reading`, and gives up its result if the caller's token ends first.
    pub(super) async fn while_allowed<T>(&self, reading: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            result = reading => self.recheck().map(|()| result),
            ended = self.token_ended() => Err(ended),
        }
    }

    /// A ticket for `topic`, and when it expires.
    pub(super) fn ticket(&self, topic: &Topic, ttl: Millis) -> Result<(String, Millis)> {
        let Source::Bearer(bearer) = &self.source else {
            return Err(out_of_scope("only a token has tickets"));
        };

        let wanted = termlink_client::now() + ttl;
        let expires = wanted.min(bearer.token.expires.unwrap_or(Millis::MAX));
        let ticket = bearer.tokens.ticket(&bearer.token, topic, expires)?;
        Ok((ticket, expires))
    }

    async fn token_ended(&self) -> Error {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Err(ended) = self.recheck() {
                return ended;
            }
        }
    }
}
