//! Telling a person, outside termlink, of what needs them.
//!
//! It follows the log from a place that it keeps on disk. `batch` gathers what is new and folds a
//! flood, and `target` delivers. The place moves only after a delivery, so a crash repeats a
//! notification and never loses one.

mod batch;
mod http;
mod notification;
mod place;
mod target;

use std::convert::Infallible;
use std::time::Duration;

use termlink_client::api::LocateLog;
use termlink_client::{Address, Client, Code, LogLine, LogQuery, LogReader, Result, is_transient};
use tokio::time::{Instant, sleep, timeout_at};

use self::batch::{Batch, Pace};
pub(crate) use self::http::Url;
pub(crate) use self::notification::Content;
use self::notification::Notification;
use self::place::Place;
pub(crate) use self::target::Target;
use crate::app::attention::Kind;
use crate::app::output::warn;

/// Sends one notification, with no retry, so that a wrong address shows at once.
pub(crate) async fn send_test(target: &Target, content: &Content, from: Address) -> Result<()> {
    target.send(&content.test(from)?).await.map_err(|refusal| {
        Code::Other
            .error(format!(
                "the notification was not taken: {}",
                refusal.reason
            ))
            .hint("Check the address or the command.")
    })
}

pub(crate) struct Notifier {
    client: Client,
    target: Target,
    content: Content,
    place: Place,
    pace: Pace,
}

impl Notifier {
    /// The very first start begins at the end of the log.
    pub(crate) async fn new(client: Client, target: Target, content: Content) -> Result<Self> {
        let mut place = Place::open(&client, &target)?;
        if place.cursor.is_none() {
            place.save(client.call(LocateLog::default()).await?)?;
        }

        Ok(Self {
            client,
            target,
            content,
            place,
            pace: Pace::new(),
        })
    }

    pub(crate) async fn run(mut self) -> Result<Infallible> {
        loop {
            let Err(error) = self.follow().await;
            if error.code == Code::NotFound {
                warn(format_args!("{error}; going on from the end of the log"));
                self.place
                    .save(self.client.wait(LocateLog::default()).await?)?;
            } else if is_transient(&error) || error.code == Code::Conflict {
                warn(format_args!("{error}; trying again"));
            } else {
                return Err(error);
            }
            sleep(FIRST_RETRY).await;
        }
    }

    async fn follow(&mut self) -> Result<Infallible> {
        let mut query = LogQuery::default();
        query.cursor = self.place.cursor;
        query.follow = true;
        let mut log = self.client.messages().log(query).await?;

        loop {
            let batch = self.gather(&mut log).await?;
            let end = batch.end;
            for (notification, cursor) in batch.into_notifications(&mut self.pace, &self.content) {
                self.deliver(notification).await;
                if let Some(cursor) = cursor {
                    self.place.save(cursor)?;
                }
            }
            self.place.save(end)?;
        }
    }

    /// Waits for something to tell, and then takes in all that comes until it may be told.
    async fn gather(&mut self, log: &mut LogReader) -> Result<Batch> {
        let mut batch = Batch::default();
        while batch.is_empty() {
            self.add(&mut batch, log.next().await?).await?;
            if batch.is_empty() {
                self.place.save_now_and_then(batch.end)?;
            }
        }

        let soonest = Instant::now() + GATHER_TIME;
        loop {
            // A job stands still for an approval, so that does not wait its turn.
            let due = if batch.has_approval() {
                soonest
            } else {
                soonest.max(self.pace.next_turn())
            };
            if Instant::now() >= due {
                return Ok(batch);
            }
            if let Ok(line) = timeout_at(due, log.next()).await {
                self.add(&mut batch, line?).await?;
            }
        }
    }

    async fn add(&self, batch: &mut Batch, line: Option<LogLine>) -> Result<()> {
        let Some(LogLine {
            message,
            cursor: Some(cursor),
            ..
        }) = line
        else {
            return Err(Code::Other.error("the log has ended"));
        };

        batch.end = cursor;
        if let Some(kind) = Kind::of(&self.client, &message).await? {
            batch.add(self.content.notification(kind, &message));
        }
        Ok(())
    }

    /// Tries until the target takes it.
    async fn deliver(&self, mut notification: Notification) {
        let mut backoff = FIRST_RETRY;
        while let Err(refusal) = self.target.send(&notification).await {
            // A text that the service will never take must not hold up all that follows.
            if refusal.is_about_content && notification.text.take().is_some() {
                continue;
            }

            let pause = refusal.retry_after.unwrap_or_default().max(backoff);
            warn(format_args!(
                "a notification is not delivered yet: {}; trying again in {} s",
                refusal.reason,
                pause.as_secs()
            ));
            sleep(pause).await;
            backoff = (backoff * 2).min(LONGEST_RETRY);
        }
    }
}

/// What comes within this time of a first message is told together with it.
const GATHER_TIME: Duration = Duration::from_millis(300);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
