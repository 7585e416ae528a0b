//! Telling a person, outside termlink, of what needs them.
//!
//! It follows the log from a `place` that it keeps on disk, with what it has yet to tell. `queue`
//! orders that and folds a flood, and `target` delivers. Each thing is looked at again just before
//! it is sent, and is forgotten only after that. So a crash repeats a notification and never loses one.

mod http;
mod notification;
mod pace;
mod place;
mod queue;
mod target;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_client::api::{Discover, LocateLog, Stage, Track};
use termlink_client::protocol::dialog::WaitKind;
use termlink_client::{
    Address, Client, Code, LogLine, LogQuery, Message, MessageId, Result, is_transient,
};
use tokio::time::{Instant, sleep, sleep_until};

pub(crate) use self::http::Url;
pub(crate) use self::notification::Content;
use self::notification::Notification;
use self::place::Place;
use self::queue::{Item, Queue};
use self::target::Refusal;
pub(crate) use self::target::Target;
use crate::app::attention::Kind;
use crate::app::needs::{About, LISTED_MAIL, Needs};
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
    /// The kinds to tell of. With none, it is all.
    only: Vec<Kind>,
}

impl Notifier {
    pub(crate) fn new(client: Client, target: Target, content: Content, only: Vec<Kind>) -> Self {
        Self {
            client,
            target,
            content,
            only,
        }
    }

    /// Tells of all that comes. `on_start` is called once nothing can be missed any more.
    pub(crate) async fn run(&self, on_start: impl FnOnce() -> Result<()>) -> Result<Infallible> {
        let mut place = Place::open(&self.client, &self.target)?;
        if place.cursor.is_none() {
            let with_mail = place.was_lost;
            self.begin(&mut place, with_mail).await?;
        }
        on_start()?;

        let mut queue = Queue::new(matches!(self.target, Target::Ntfy(_)));
        loop {
            let Err(error) = self.follow(&mut place, &mut queue).await;
            sleep(PAUSE).await;
            if error.code == Code::NotFound {
                warn(format_args!("{error}; going on with what still waits"));
                while self
                    .begin(&mut place, true)
                    .await
                    .is_err_and(|error| is_transient(&error))
                {
                    sleep(PAUSE).await;
                }
            } else if is_transient(&error) || error.code == Code::Conflict {
                warn(format_args!("{error}; trying again"));
            } else {
                return Err(error);
            }
        }
    }

    /// Starts at the end of the log, with the requests that are open already.
    async fn begin(&self, place: &mut Place, with_mail: bool) -> Result<()> {
        let client = &self.client;
        let end = client.call(LocateLog::default()).await?;
        let agents = client.members().discover(Discover::default()).await?;
        let needs =
            Needs::among(client, client.jobs().active().await?, &agents, LISTED_MAIL).await?;

        let mut waiting = Vec::new();
        for need in needs.items.into_iter().rev() {
            match need.about {
                About::Job(view) => waiting.extend(
                    client
                        .jobs()
                        .open_request(&view.job)
                        .await?
                        .map(|message| message.id),
                ),
                About::Dialog(dialog) => waiting.push(dialog.message.id),
                About::Mail(message) => waiting.extend(with_mail.then_some(message.id)),
            }
        }
        place.save(end, waiting)
    }

    async fn follow(&self, place: &mut Place, queue: &mut Queue) -> Result<Infallible> {
        queue.clear();
        for &id in &place.waiting {
            if let Some(message) = self.message(id).await? {
                self.add(queue, &message).await?;
            }
        }

        let mut query = LogQuery::default();
        query.cursor = place.cursor;
        query.follow = true;
        let mut log = self.client.messages().log(query).await?;
        let mut cursor = place.cursor.unwrap_or_default();

        let mut sending = FuturesUnordered::new();
        let mut in_flight: Vec<MessageId> = Vec::new();
        let mut next_start = Instant::now();
        loop {
            // They go one by one, to keep their order, unless one hangs.
            let due = queue.next_due().map(|due| {
                if sending.is_empty() {
                    due
                } else {
                    due.max(next_start)
                }
            });
            tokio::select! {
                line = log.next() => {
                    let Some(LogLine { message, cursor: Some(after), .. }) = line? else {
                        return Err(Code::Other.error("the log has ended"));
                    };
                    self.add(queue, &message).await?;
                    cursor = after;
                    if !place.is_stale() {
                        continue;
                    }
                }
                () = sleep_until(due.unwrap_or(next_start)), if due.is_some() => {
                    let items = queue.take();
                    in_flight.extend(items.iter().map(|item| item.id));
                    next_start = Instant::now() + HANGS_AFTER;
                    sending.push(async move { (self.tell(&items).await, items) });
                }
                Some((outcome, items)) = sending.next() => {
                    in_flight.retain(|&id| items.iter().all(|item| item.id != id));
                    match outcome {
                        Ok(Some(kind)) => queue.note_sent(kind),
                        Ok(None) => {}
                        Err(Refusal { reason, retry_after, .. }) => {
                            let pause = queue.set_aside(&items, retry_after).as_secs();
                            warn(format_args!("a notification is set aside: {reason}; trying it again in {pause} s"));
                        }
                    }
                }
            }
            place.save(
                cursor,
                in_flight.iter().copied().chain(queue.ids()).collect(),
            )?;
        }
    }

    async fn add(&self, queue: &mut Queue, message: &Message) -> Result<()> {
        let dialog = message
            .topic
            .dialogs_of()
            .and(WaitKind::of(&message.metadata));
        let (kind, delay) = match dialog {
            Some(kind) => (Some(kind.into()), ANSWERED_AT_THE_SCREEN),
            None => (Kind::of(&self.client, message).await?, GATHER_TIME),
        };
        if let Some(kind) = kind.filter(|kind| self.only.is_empty() || self.only.contains(kind)) {
            queue.add(message.id, kind, delay);
        }
        Ok(())
    }

    /// Sends one notification for those of `items` that still need the person. Returns its kind.
    async fn tell(&self, items: &[Item]) -> Result<Option<Kind>, Refusal> {
        let Some(mut notification) = self.notification(items).await.map_err(Refusal::because)?
        else {
            return Ok(None);
        };
        loop {
            match self.target.send(&notification).await {
                // The service may take it without the text.
                Err(refusal) if refusal.is_about_content && notification.text.take().is_some() => {}
                outcome => return outcome.map(|()| Some(notification.kind)),
            }
        }
    }

    async fn notification(&self, items: &[Item]) -> Result<Option<Notification>> {
        let mut first = None;
        let mut counts = BTreeMap::new();
        for (index, item) in items.iter().enumerate() {
            // The rest of a flood is only counted.
            if index < LOOKED_AT || first.is_none() {
                let Some(message) = self.still_needed(item).await? else {
                    continue;
                };
                first.get_or_insert_with(|| self.content.notification(item.kind, &message));
            }
            *counts.entry(item.kind).or_default() += 1;
        }

        let is_single = counts.values().sum::<usize>() == 1;
        Ok(first.map(|first| {
            if is_single {
                first
            } else {
                self.content.summary(&first, &counts)
            }
        }))
    }

    async fn still_needed(&self, item: &Item) -> Result<Option<Message>> {
        let Some(message) = self.message(item.id).await? else {
            return Ok(None);
        };
        if item.kind <= Kind::Failure && self.was_read(item.id).await? {
            return Ok(None);
        }
        let kind = Kind::of(&self.client, &message).await?;
        Ok((kind == Some(item.kind)).then_some(message))
    }

    async fn was_read(&self, message: MessageId) -> Result<bool> {
        let mut mine = self.client.persons().hosts_below().await?;
        mine.push(self.client.identity().fingerprint());
        let receipts = self
            .client
            .call(Track {
                message,
                until: None,
            })
            .await?;
        Ok(receipts
            .iter()
            .any(|receipt| mine.contains(&receipt.recipient_id) && receipt.state >= Stage::Read))
    }

    /// A message, unless it is gone.
    async fn message(&self, id: MessageId) -> Result<Option<Message>> {
        match self.client.messages().get(id).await {
            Err(error) if matches!(error.code, Code::NotFound | Code::Forbidden) => Ok(None),
            found => found.map(Some),
        }
    }
}

/// What comes within this time of a first message is told together with it.
const GATHER_TIME: Duration = Duration::from_millis(300);

/// A person who sits at a session answers its dialog within this time, and needs no push.
const ANSWERED_AT_THE_SCREEN: Duration = Duration::from_secs(15);

const HANGS_AFTER: Duration = Duration::from_secs(5);

const LOOKED_AT: usize = 64;

const PAUSE: Duration = Duration::from_secs(1);
