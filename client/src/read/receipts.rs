//! Following a sent message: whether it is notified, read or answered.

use std::time::Duration;

use serde::Serialize;
use termlink_protocol::api::{Receipt, Stage, Track};
use termlink_protocol::{Code, Error, Message, MessageId, Result};

use crate::{Mailbox, MessageWithFiles, Observer, Timeout};

impl Mailbox<'_> {
    /// How far a message that was sent has come, with its answer made ready to be shown.
    ///
    /// A wait that ends early is [`Code::TimedOut`]. The message stays delivered, as it does if the
    /// future is dropped.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, MessageId, Result, Tracking, api::Stage};
    /// # async fn example(client: Client, id: MessageId) -> Result<()> {
    /// let tracking = Tracking::until(Some(Stage::Answered)).fetch_files();
    /// if let Some(answer) = client.mail().track(id, tracking, &()).await?.answer {
    ///     println!("{}", answer.message.text());
    ///     client.mail().mark_shown([&answer]).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn track(
        self,
        id: MessageId,
        tracking: Tracking,
        observer: &dyn Observer,
    ) -> Result<Tracked> {
        let mut timed_out = false;
        let progress = match self.progress(id, tracking.until).await {
            Err(timeout) if timeout.code == Code::TimedOut && tracking.allows_timeout => {
                timed_out = true;
                let client = self.client.with_timeout(Timeout::PerRequest(LAST_LOOK));
                client
                    .mail()
                    .progress(id, None)
                    .await
                    .map_err(|_| timeout)?
            }
            outcome => outcome?,
        };

        let mut answer = progress.answer.clone().map(MessageWithFiles::new);
        if tracking.fetches_files
            && let Some(answer) = &mut answer
        {
            // The wait may have used up the caller's time.
            let client = self.client.with_timeout(Timeout::default());
            if let Err(error) = client.attachments().fetch(answer, observer).await {
                observer.files_postponed(&error);
            }
        }

        Ok(Tracked {
            progress,
            answer,
            timed_out,
        })
    }

    /// How far a message has come; with `until`, once it has come that far.
    async fn progress(self, id: MessageId, until: Option<Stage>) -> Result<Progress> {
        let outcome = self.fetch_progress(id, until).await;
        match (outcome, until) {
            (Err(error), Some(wanted)) => Err(wait_failed(error, id, wanted)),
            (outcome, _) => outcome,
        }
    }

    async fn fetch_progress(self, id: MessageId, until: Option<Stage>) -> Result<Progress> {
        let request = Track { message: id, until };
        let receipts = if until.is_some() {
            self.client.wait(request).await?
        } else {
            self.client.call(request).await?
        };

        let answer_ids = receipts.iter().filter_map(|receipt| receipt.answer_id);
        let answer = match answer_ids.min() {
            Some(first) => Some(self.client.messages().get(first).await?),
            None => None,
        };
        let slowest = receipts.iter().map(|receipt| receipt.state).min();

        Ok(Progress {
            state: slowest.unwrap_or(Stage::Stored),
            message: self.client.messages().get(id).await?,
            receipts,
            answer,
        })
    }
}

/// How far a message has come.
#[derive(Clone, Debug, Serialize)]
pub struct Progress {
    /// The stage that it has reached with every recipient.
    pub state: Stage,
    /// The message.
    pub message: Message,
    /// One receipt for each recipient.
    pub receipts: Vec<Receipt>,
    /// The first answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Message>,
}

/// What [`Mailbox::track`] waits for, and what it does then.
#[derive(Clone, Copy, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Tracking {
    until: Option<Stage>,
    fetches_files: bool,
    allows_timeout: bool,
}

impl Tracking {
    /// Waits until the message reaches `stage`. With `None` it does not wait.
    pub fn until(stage: Option<Stage>) -> Self {
        Self {
            until: stage,
            fetches_files: false,
            allows_timeout: false,
        }
    }

    /// Downloads the answer's files. Without them, an answer that has files stays unread.
    pub fn fetch_files(mut self) -> Self {
        self.fetches_files = true;
        self
    }

    /// If the time runs out, returns how far the message has come in place of an error.
    pub fn allow_timeout(mut self) -> Self {
        self.allows_timeout = true;
        self
    }
}

/// The result of [`Mailbox::track`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tracked {
    /// How far the message has come.
    pub progress: Progress,
    /// The first answer. It stays unread until it is [marked](crate::Mailbox::mark_shown).
    pub answer: Option<MessageWithFiles>,
    /// Whether the wait ran out; see [`Tracking::allow_timeout`].
    pub timed_out: bool,
}

/// A failure to learn more must not read as if the message itself had failed.
fn wait_failed(error: Error, id: MessageId, wanted: Stage) -> Error {
    let was_cut_short = matches!(
        error.code,
        Code::TimedOut | Code::HubUnreachable | Code::WrongHub
    );
    if !was_cut_short {
        return error;
    }

    let message =
        format!("message {id} stays delivered, but is not known to be {wanted} yet: {error}");
    Code::TimedOut
        .error(message)
        .hint("Do not send it again. Ask for its progress later.")
}

/// How long to wait for a message's state once the wait for more has run out.
const LAST_LOOK: Duration = Duration::from_secs(2);
