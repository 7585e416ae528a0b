//! Keeping a client to the hub's latest history: it presents its marks, saves the new ones, and
//! tells its user when the history has changed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use termlink_protocol::api::HistoryMark;
use termlink_protocol::{Code, Endpoint, Error, Result, SecretKey};
use tokio::time::{Instant, sleep};

use super::history::News;
use crate::transport::connection::{Caller, Connection};
use crate::transport::driver::Driver;
use crate::{Membership, blocking};

impl Membership {
    /// Connects to each of `addresses` by itself, and has the hubs there learn of each other. One
    /// that was superseded stops, and so does a stale copy that has stored nothing.
    ///
    /// Returns why addresses answered as the wrong hub. One that does not answer is no error.
    #[doc(hidden)]
    pub async fn compare_addresses(&self, addresses: &[Endpoint]) -> Result<Vec<Error>> {
        let key = &self.load_key(None).await?;
        let run = |mark: &HistoryMark| (mark.restored_at, mark.started_at);

        let visits = addresses.iter().map(|at| self.visit(at, key, None));
        let mut hubs = Vec::new();
        let mut failures = Vec::new();
        for (address, outcome) in addresses.iter().zip(join_all(visits).await) {
            match outcome {
                Ok(mark) => hubs.extend(mark.map(|mark| (address, mark))),
                Err(error) => failures.push(error),
            }
        }

        // Only the last run's mark is passed on, since a hub would take an earlier one for its past.
        if let Some(&(last_address, last)) = hubs.iter().max_by_key(|(_, mark)| run(mark)) {
            for (address, _) in hubs.iter().filter(|(_, mark)| run(mark) != run(&last)) {
                let outcome = match self.visit(address, key, Some(last)).await {
                    Ok(answer) => self.visit(last_address, key, answer).await,
                    refusal => refusal,
                };
                failures.extend(outcome.err());
            }
        }

        failures.retain(|error| error.code == Code::WrongHub);
        Ok(failures)
    }

    /// Takes in the greeting of a new connection, and returns the connection to use.
    ///
    /// A hub that lacks what this host knows was either rolled back, or is a stale copy. Only the
    /// address at which the host last met the hub can tell which.
    pub(crate) async fn keep_to_history(
        &self,
        mut connection: Connection,
        caller: Caller<'_>,
    ) -> Result<Connection> {
        let (hub, greeting) = (self.clone(), connection.greeting.clone());
        let last = blocking::run_brief(move || Ok(hub.address_before_loss(&greeting))).await?;

        if let Some(last) = last
            && last != connection.endpoint
            && self.profile.endpoints.contains(&last)
        {
            let stale = format!(
                "the hub at {} lacks messages that this host knows from {last}",
                connection.endpoint
            );
            connection = Connection::open_once(&self.profile.hub, &[last], caller)
                .await
                .map_err(|error| error.context(stale))?;
        }

        let (hub, greeting) = (self.clone(), connection.greeting.clone());
        let address = connection.endpoint.clone();
        blocking::run_brief(move || {
            hub.note_greeting(&greeting, address);
            Ok(())
        })
        .await?;
        Ok(connection)
    }

    /// The marks to present on a new connection: the host's, and a client's own if that differs.
    /// Another process may have replaced the host's with one from after a rollback.
    pub(crate) async fn marks_with(&self, own: Option<HistoryMark>) -> Result<Vec<HistoryMark>> {
        let hub = self.clone();
        blocking::run_brief(move || {
            let marks = hub.history_mark().into_iter().chain(own);
            let mut marks: Vec<_> = marks.map(|mark| hub.to_present(mark)).collect();
            marks.dedup();
            Ok(marks)
        })
        .await
    }

    /// Tells the user of a restore that no command on this host has told of yet.
    pub(crate) async fn report_news(&self) {
        // With no one listening, as in a hook, the news is kept for a command that can tell it.
        if !tracing::enabled!(tracing::Level::WARN) {
            return;
        }

        let hub = self.clone();
        if let Ok(Some(news)) = blocking::run_brief(move || Ok(hub.take_news())).await {
            report(news);
        }
    }

    /// Presents only `mark` at `address`, and returns the hub's own without saving it.
    async fn visit(
        &self,
        address: &Endpoint,
        key: &SecretKey,
        mark: Option<HistoryMark>,
    ) -> Result<Option<HistoryMark>> {
        let hub = self.clone();
        let mark = blocking::run_brief(move || Ok(mark.map(|mark| hub.to_present(mark)))).await?;

        let caller = Caller {
            key,
            marks: mark.as_slice(),
        };
        let address = std::slice::from_ref(address);
        let deadline = Some(Instant::now() + VISIT_TIMEOUT);
        let connection = Connection::open(&self.profile.hub, address, caller, deadline).await?;
        Ok(connection.greeting.history.map(|status| status.mark))
    }
}

/// The task that saves a client's marks, and reports each restore that the client lives through.
pub(crate) async fn follow(hub: Membership, driver: Arc<Driver>) {
    let mut marks = driver.mark.subscribe();
    let mut state = driver.state.subscribe();
    let mut epoch = driver.epoch();

    let saving = async {
        while marks.changed().await.is_ok() {
            let hub = hub.clone();
            let driver = driver.clone();
            let saving = blocking::run_brief(move || {
                save(&hub, &driver);
                Ok(())
            });
            let _ = saving.await;
            sleep(SAVE_INTERVAL).await;
        }
    };
    let watching = async {
        while state.changed().await.is_ok() {
            let earlier = std::mem::replace(&mut epoch, driver.epoch());
            if earlier != epoch {
                report(News::of(&driver.state.borrow().greeting));
            }
        }
    };
    tokio::join!(saving, watching);
}

/// Saves the client's latest mark. It blocks on the disk.
pub(crate) fn save(hub: &Membership, driver: &Driver) {
    if let Some(mark) = driver.latest_mark() {
        hub.save_mark(mark);
    }
}

fn report(news: News) {
    match news {
        News::KeptAll => tracing::info!(
            "the hub has been restored from a backup; nothing that this host sent or read was lost"
        ),
        News::LostMessages => tracing::warn!(
            "the hub has been restored from a backup, or rolled back: any later messages are \
             gone, and their offsets and ids will be used again"
        ),
        News::HomeRolledBack => tracing::warn!(
            "the hub has been rolled back, and this home with it: later messages are gone, and \
             their ids will be used again. Read a message again before you reply to it"
        ),
    }
}

/// A busy client saves its mark no more often than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const VISIT_TIMEOUT: Duration = Duration::from_secs(5);
