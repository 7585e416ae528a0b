//! The tools for seeing what other agents do, and for keeping out of their way.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{self, TakeClaims};
use termlink_client::{Client, Code, LogQuery, Result, millis};

use super::call::{Done, done, waiting};
use super::page::{MESSAGES, Page};
use super::spec::{Effect, Needs, Spec};
use crate::app::claims::Checkout;
use crate::app::input::{duration, given, parsed};
use crate::app::render::FROM_PEERS;
use crate::app::since::Since;

/// Read the latest messages of all topics, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Log {
    since: Option<String>,
    from: Option<String>,
    /// For the next page.
    cursor: Option<u64>,
}

impl Log {
    pub(super) const SPEC: Spec =
        Spec::new("log", Effect::None, Needs::ReadingAll).approved_for_reading();

    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let mut query = LogQuery::default();
        query.cursor = self.cursor;
        query.since = parsed::<Since>(self.since)?.map(|since| since.age(client));
        query.from = parsed(self.from)?;
        query.last = Some(MESSAGES);
        // One more than fits on a page tells whether any remain.
        query.limit = Some(MESSAGES + 1);

        let mut log = client.messages().log(query).await?;
        let mut messages = Vec::new();
        let mut cursors = Vec::new();
        while let Some(line) = log.next().await? {
            messages.push(line.message);
            cursors.extend(line.cursor);
        }

        let page = Page::new(messages, false);
        page.note_shown(client).await;
        cursors.truncate(page.messages.len());
        let cursor = cursors.pop().or(self.cursor);
        done(&LogResult { page, cursor }, Vec::new())
    }
}

#[derive(Serialize)]
struct LogResult {
    #[serde(flatten)]
    page: Page,
    cursor: Option<u64>,
}

/// Claim files or folders before you edit them, so that other agents keep off. Release them when done.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Claim {
    action: Action,
    paths: Option<Vec<PathBuf>>,
    note: Option<String>,
    /// Default 1h.
    ttl: Option<String>,
    /// Up to 45 s.
    wait: Option<bool>,
}

impl Claim {
    pub(super) const SPEC: Spec =
        Spec::new("claim", Effect::Sends, Needs::ThisHost).approved_for_reading();

    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let checkout = self.checkout()?;
        let paths = checkout.paths(self.paths.as_deref().unwrap_or_default())?;
        let repository = checkout.repository;

        let mut claims = match self.action {
            Action::List => client.claims().list(repository).await?,
            Action::Release => client.claims().release(repository, paths).await?,
            Action::Take => {
                self.take(client, TakeClaims::new(repository, paths))
                    .await?
            }
        };

        let more = claims.len() > SHOWN_CLAIMS;
        claims.truncate(SHOWN_CLAIMS);
        let result = ClaimResult {
            note: FROM_PEERS,
            claims,
            more,
        };
        done(&result, Vec::new())
    }

    /// An agent may work in another checkout than the one in which its server was started.
    fn checkout(&self) -> Result<Checkout> {
        match self.paths.iter().flatten().next() {
            Some(path) if path.is_absolute() => Checkout::around(path),
            _ => Checkout::here(),
        }
    }

    async fn take(self, client: &Client, mut request: TakeClaims) -> Result<Vec<api::Claim>> {
        request.note = given(self.note);
        if let Some(ttl) = given(self.ttl) {
            request.ttl = millis(duration(&ttl)?);
        }

        if self.wait == Some(true) {
            match waiting(client)
                .claims()
                .take_when_free(request.clone())
                .await
            {
                Err(error) if error.code == Code::TimedOut => {}
                outcome => return outcome,
            }
        }
        client.claims().take(request).await
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Take,
    List,
    Release,
}

#[derive(Serialize)]
struct ClaimResult {
    note: &'static str,
    claims: Vec<api::Claim>,
    more: bool,
}

const SHOWN_CLAIMS: usize = 50;
