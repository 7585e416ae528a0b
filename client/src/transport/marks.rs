//! Keeping a client to the hub's latest history: it presents its marks, saves the new ones, and
//! tells its user when the history has changed.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use termlink_protocol::api::HistoryMark;
use termlink_protocol::{Code, Endpoint, Error, Result};
use tokio::time::{Instant, sleep};

use super::driver::Driver;
use crate::home::history::News;
use crate::{Membership, blocking};

impl Membership {
    /// Connects to each of `addresses` by itself, so that this host learns of the latest history
    /// among them, and any hub that was replaced learns of that.
    ///
    /// Returns why addresses answered as the wrong hub. One that does not answer is no error.
    pub async fn compare_addresses(&self, addresses: &[Endpoint]) -> Result<Vec<Error>> {
        let key = &self.load_key(None).await?;
        let visit = |address: &Endpoint| {
            let mut hub = self.clone();
            hub.profile.endpoints = vec![address.clone()];
            async move {
                let deadline = Instant::now() + VISIT_TIMEOUT;
                hub.dial(key, Some(deadline)).await.err()
            }
        };

        // The first round finds the latest mark, and the second shows it to all that answered.
        let failures = join_all(addresses.iter().map(visit)).await;
        let answered = addresses.iter().zip(failures).filter(|(_, failure)| {
            failure
                .as_ref()
                .is_none_or(|error| error.code != Code::HubUnreachable)
        });
        let failures = join_all(answered.map(|(address, _)| visit(address))).await;

        let failures = failures.into_iter().flatten();
        Ok(failures
            .filter(|error| error.code == Code::WrongHub)
            .collect())
    }

    /// The marks to present on a new connection: the host's, and a client's own if that differs.
    /// Another process may have replaced the host's with one from after a rollback.
    pub(crate) async fn marks_with(&self, own: Option<HistoryMark>) -> Result<Vec<HistoryMark>> {
        let hub = self.clone();
        let saved = blocking::run_brief(move || Ok(hub.history_mark())).await?;

        let mut marks: Vec<_> = saved.into_iter().chain(own).collect();
        marks.dedup();
        Ok(marks)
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
    }
}

/// A busy client saves its mark no more often than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
const VISIT_TIMEOUT: Duration = Duration::from_secs(5);
