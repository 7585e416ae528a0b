//! Messages that wait on this host's disk for the hub. Being here is not being delivered.

use std::collections::VecDeque;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64;
use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, Code, Error, Limit, Name, Result};
use tokio::time::{Instant, sleep};

pub use super::queued::Queued;
use super::queued::{REFUSED, WAITING, has_extension, load};
use crate::files::{self, IoContext};
use crate::transport::backoff::Backoff;
use crate::{Client, Destination, Membership, Outgoing, SendError, blocking};

impl Membership {
    /// This host's outbox for the hub.
    pub fn outbox(&self) -> Outbox {
        Outbox {
            hub: self.clone(),
            dir: self.dir.join("outbox"),
        }
    }
}

/// The queue for one hub, shared by all of a host's agents.
#[derive(Clone, Debug)]
pub struct Outbox {
    hub: Membership,
    dir: PathBuf,
}

impl Outbox {
    /// Puts a message on disk, behind all that are there.
    pub async fn enqueue(&self, agent: Option<Name>, outgoing: Outgoing) -> Result<Queued> {
        let outbox = self.clone();
        blocking::run(move || outbox.push(agent, outgoing)).await
    }

    /// Like [`enqueue`](Self::enqueue), but blocks the thread on the disk and on other processes.
    pub fn push(&self, agent: Option<Name>, outgoing: Outgoing) -> Result<Queued> {
        files::make_dir(&self.dir)?;
        let _lock = files::lock_dir(&self.dir)?;

        let entry = Queued::new(&self.hub, &self.dir, agent, outgoing)?;
        entry.save()?;
        Ok(entry)
    }

    /// All entries, oldest first. Each is read, blocking the thread, when the iterator reaches it.
    pub fn entries(&self) -> Result<impl Iterator<Item = Result<Queued>> + use<>> {
        let mut paths = files::list(&self.dir)?;
        paths.retain(|path| has_extension(path, WAITING) || has_extension(path, REFUSED));
        Ok(paths.into_iter().filter_map(|path| load(&path).transpose()))
    }

    /// Gives an entry up, and returns it as it then was; none if it was delivered meanwhile.
    pub async fn remove(&self, entry: &Queued) -> Result<Option<Queued>> {
        let path = entry.path.clone();
        let lock = self.lock_for_sending().await?;

        lock.run(move || {
            let current = load(&path)?.or(load(&path.with_extension(REFUSED))?);
            if let Some(current) = &current {
                files::remove(&current.path)?;
            }
            Ok(current)
        })
        .await
    }

    /// Lets a refused entry wait again, in its old place. Returns false if it is not refused.
    ///
    /// It keeps its meaning, so a reply whose question a restore has lost is refused again.
    pub async fn retry(&self, entry: &Queued) -> Result<bool> {
        let path = entry.path.with_extension(REFUSED);
        let lock = self.lock_for_sending().await?;

        lock.run(move || {
            let Some(mut current) = load(&path)? else {
                return Ok(false);
            };
            current.refused = None;
            current.save_as(WAITING)?;
            Ok(true)
        })
        .await
    }

    /// Sends the waiting entries in order, and tells `report` what became of each.
    ///
    /// It keeps to the hub's rate limit. It fails, and keeps the rest, as soon as the hub cannot
    /// give an answer.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// let outbox = client.membership().outbox();
    /// outbox.flush(&client, |entry, outcome| println!("{}: {outcome:?}", entry.id)).await?;
    /// # Ok(()) }
    /// ```
    pub async fn flush(
        &self,
        client: &Client,
        report: impl FnMut(&Queued, Result<Delivered>),
    ) -> Result<()> {
        self.flush_keeping_whole(client, None, report).await
    }

    /// Like [`flush`](Self::flush), and never divides the entry `whole`, whose caller waits for it.
    pub(crate) async fn flush_keeping_whole(
        &self,
        client: &Client,
        whole: Option<&Queued>,
        mut report: impl FnMut(&Queued, Result<Delivered>),
    ) -> Result<()> {
        if self.waiting_paths().await.unwrap_or_default().is_empty() {
            return Ok(());
        }

        let lock = self.lock_for_sending().await?;
        let mut client = client.clone();
        let mut paths = VecDeque::from(self.waiting_paths().await?);
        while let Some(path) = paths.pop_front() {
            let Some(mut entry) = lock.run(move || load(&path)).await? else {
                continue;
            };

            let was_sent_before = entry.was_sent();
            let outcome = self.send(&lock, &mut client, &mut entry).await;
            if let Err(error) = &outcome {
                if is_transient(error) {
                    return Err(error.clone());
                }

                let may_divide =
                    entry.outgoing.divisible && whole.is_none_or(|whole| whole.id != entry.id);
                if may_divide
                    && is_too_large(error)
                    && let Some([first, second]) = entry.halves()
                {
                    paths.push_front(second.path.clone());
                    paths.push_front(first.path.clone());
                    lock.run(move || replace(&entry, [first, second])).await?;
                    continue;
                }
                entry.note_refusal(error, was_sent_before);
            }

            // The report comes before the next await, at which the caller may drop this future.
            let is_delivered = outcome.is_ok();
            report(&entry, outcome);
            if is_delivered {
                lock.run(move || files::remove(&entry.path)).await?;
            } else {
                lock.run(move || entry.save_as(REFUSED)).await?;
            }
        }
        Ok(())
    }

    /// Sends one entry. `client` is replaced if the entry is another agent's.
    async fn send(
        &self,
        lock: &SendingLock,
        client: &mut Client,
        entry: &mut Queued,
    ) -> Result<Delivered> {
        if client.identity().address.agent != entry.agent {
            *client = Client::connect(&self.hub, entry.agent.as_ref()).await?;
        }

        let client = entry.as_queued(client);
        let batch = if let Some(saved) = &entry.signed {
            let bytes = BASE64.decode(saved.as_bytes()).unwrap_or_default();
            Batch::from_bytes(bytes.into())?
        } else {
            let batch = client.sign(&entry.outgoing).await?;
            entry.signed = Some(BASE64.encode(&batch.to_bytes()?));
            let signed = entry.clone();
            lock.run(move || signed.save()).await?;
            batch
        };

        match deliver_within_rate(&client, &batch, &entry.outgoing.to).await {
            Err(failure) if failure.retry().is_some() => Err(failure.into_error().hint(
                "The message stays in the outbox. Sent from there, it is stored exactly once.",
            )),
            outcome => outcome.map_err(SendError::into_error),
        }
    }

    async fn waiting_paths(&self) -> Result<Vec<PathBuf>> {
        let dir = self.dir.clone();
        let mut paths = blocking::run_brief(move || files::list(&dir)).await?;
        paths.retain(|path| has_extension(path, WAITING));
        Ok(paths)
    }

    async fn lock_for_sending(&self) -> Result<SendingLock> {
        let deadline = self.hub.patience.deadline();
        loop {
            let path = self.dir.join(".sending");
            if let Some(lock) = blocking::run(move || SendingLock::try_take(&path)).await? {
                return Ok(lock);
            }

            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Code::TimedOut.error("another process is still sending the outbox"));
            }
            sleep(LOCK_POLL).await;
        }
    }
}

/// Waits for as long as the client's patience lasts while the hub's rate limit is reached.
async fn deliver_within_rate(
    client: &Client,
    batch: &Batch,
    to: &Destination,
) -> Result<Delivered, SendError> {
    let deadline = client.patience.deadline();
    let mut backoff = Backoff::default();
    loop {
        let outcome = client.deliver(batch, to).await;
        let is_too_fast = matches!(&outcome, Err(failure) if is_rate_limit(failure.error()));
        if !is_too_fast || !backoff.wait(deadline).await {
            return outcome;
        }
    }
}

/// After a crash in between, `whole` is refused once more and gives the same halves.
fn replace(whole: &Queued, halves: [Queued; 2]) -> Result<()> {
    for half in halves {
        half.save()?;
    }
    files::remove(&whole.path)
}

/// Whether a failure says nothing about the message, so that it is worth trying again later.
pub fn is_transient(error: &Error) -> bool {
    is_rate_limit(error)
        || matches!(
            error.code,
            Code::HubUnreachable
                | Code::NetworkDenied
                | Code::WrongHub
                | Code::OutcomeUnknown
                | Code::TimedOut
                | Code::Io
        )
}

/// Whether a batch, or a message in it, is past one of the hub's sizes.
pub(crate) fn is_too_large(error: &Error) -> bool {
    error.limit().is_some_and(Limit::is_size)
}

pub(crate) fn is_rate_limit(error: &Error) -> bool {
    error.limit() == Some(Limit::Rate)
}

/// The former name of [`is_transient`].
#[deprecated(note = "use `is_transient`")]
pub fn is_passing(error: &Error) -> bool {
    is_transient(error)
}

/// The right to send or remove entries. One process has it at a time, which keeps their order.
struct SendingLock(Arc<File>);

impl SendingLock {
    fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = File::create(path).at(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(Arc::new(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).at(path),
        }
    }

    /// Runs `work` on a blocking thread. The lock lasts until it ends, even if the caller is
    /// cancelled meanwhile.
    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let file = self.0.clone();
        blocking::run(move || {
            let _held = file;
            work()
        })
        .await
    }
}

/// How often to try the lock while another process sends.
const LOCK_POLL: Duration = Duration::from_millis(10);
