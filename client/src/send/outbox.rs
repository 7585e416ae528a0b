//! Messages that wait on this host's disk for the hub. Being here is not being delivered.
//!
//! Any process may send the entries, and may be suspended at any point. So nothing depends on a
//! lock. Each process sends them in order, an entry is signed only once, and the hub stores a
//! repeated batch only once. The lock on `.sending` merely saves the repeats.

use std::collections::VecDeque;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::Duration;

use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, Code, Detail, Error, Limit, Name, Result};
use tokio::time::{Instant, sleep};

pub use super::queued::Queued;
use super::queued::{self, Attempt, REFUSED, WAITING, has_extension, load};
use crate::files::{self, IoContext};
use crate::transport::backoff::Backoff;
use crate::transport::failure::{is_rate_limit, is_transient};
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

    /// Like [`enqueue`](Self::enqueue), but blocks the thread on the disk.
    #[doc(hidden)]
    pub fn push(&self, agent: Option<Name>, outgoing: Outgoing) -> Result<Queued> {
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
        let _turn = self.wait_for_turn().await?;
        blocking::run(move || queued::give_up(&path)).await
    }

    /// Lets a refused entry wait again, in its old place. Returns false if it is not refused.
    ///
    /// It keeps its meaning, so a reply whose question a restore has lost is refused again.
    pub async fn retry(&self, entry: &Queued) -> Result<bool> {
        let path = entry.path.clone();
        blocking::run(move || queued::let_wait_again(&path)).await
    }

    /// Sends the waiting entries in order, and tells `report` what became of each.
    ///
    /// It keeps to the hub's rate limit. It fails, and keeps the rest, as soon as the hub cannot
    /// give an answer. The sender of a refused entry gets [a notice](Queued::is_notice) as mail.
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

    /// Like [`flush`](Self::flush), for a caller that waits for the outcome of the entry `own`.
    /// That one is never divided, and its refusal needs no notice.
    pub(crate) async fn flush_keeping_whole(
        &self,
        client: &Client,
        own: Option<&Queued>,
        mut report: impl FnMut(&Queued, Result<Delivered>),
    ) -> Result<()> {
        if self.waiting_paths().await.unwrap_or_default().is_empty() {
            return Ok(());
        }

        let _turn = self.wait_for_turn().await?;
        let mut client = client.clone();
        let mut paths = self.waiting_paths().await?;
        while let Some(path) = paths.pop_front() {
            let is_own = own.is_some_and(|own| own.path == path);
            let author = if is_own {
                Author::Waits
            } else {
                Author::HasLeft
            };
            let step = self
                .process_entry(&mut client, &path, author, &mut report)
                .await?;

            if step == Step::ListAgain {
                paths = self.waiting_paths().await?;
                paths.retain(|later| *later > path);
            }
        }
        Ok(())
    }

    /// Sends the entry at `path`, and removes it, divides it or keeps it as refused.
    async fn process_entry(
        &self,
        client: &mut Client,
        path: &Path,
        author: Author,
        report: &mut impl FnMut(&Queued, Result<Delivered>),
    ) -> Result<Step> {
        let path = path.to_owned();
        let Some(mut entry) = blocking::run(move || load(&path)).await? else {
            return Ok(Step::ListAgain);
        };

        let attempt = if entry.was_sent() {
            Attempt::Repeat
        } else {
            Attempt::First
        };
        let refusal = match self.send(client, &mut entry).await {
            Ok(Some(delivered)) => {
                // The report comes before the next await, at which the caller may drop this future.
                report(&entry, Ok(delivered));
                blocking::run(move || entry.remove()).await?;
                return Ok(Step::Next);
            }
            Ok(None) => return Ok(Step::ListAgain),
            Err(error) if is_transient(&error) => return Err(error),
            Err(refusal) => refusal,
        };

        // A slow process may put a half back after another has divided it further, and sent it.
        let was_divided = entry.is_half() && refusal.cause() == Some(&Detail::IdReused);
        if author == Author::HasLeft
            && entry.outgoing.divisible
            && (is_too_large(&refusal) || was_divided)
            && let Some(halves) = entry.halves()
        {
            blocking::run(move || entry.replace_with(&halves)).await?;
            return Ok(Step::ListAgain);
        }

        entry.note_refusal(&refusal, attempt);
        let (outbox, refused) = (self.clone(), entry.clone());
        if blocking::run(move || outbox.set_aside(&refused, author)).await? {
            report(&entry, Err(refusal));
        }
        Ok(Step::ListAgain)
    }

    /// Keeps a refused entry, and queues its notice. Returns false if another process was first.
    fn set_aside(&self, entry: &Queued, author: Author) -> Result<bool> {
        // An identity that can get no mail, such as a revoked one, cannot be told.
        if entry.is_notice() {
            return entry.remove();
        }
        if !entry.keep_as_refused()? {
            return Ok(false);
        }

        if author == Author::HasLeft {
            self.push(entry.agent.clone(), entry.notice(&self.hub))?;
        }
        Ok(true)
    }

    /// Sends one entry, unless it no longer waits. `client` is replaced if it is another agent's.
    async fn send(&self, client: &mut Client, entry: &mut Queued) -> Result<Option<Delivered>> {
        if client.identity().address.agent != entry.agent {
            *client = Client::connect(&self.hub, entry.agent.as_ref()).await?;
        }

        let client = entry.as_queued(client);
        if !entry.was_sent() {
            let batch = client.sign(&entry.outgoing).await?;
            let unsigned = entry.clone();
            match blocking::run(move || unsigned.with_batch(&batch)).await? {
                Some(signed) => *entry = signed,
                None => return Ok(None),
            }
        }

        match deliver_within_rate(&client, &entry.batch()?, &entry.outgoing.to).await {
            Ok(delivered) => Ok(Some(delivered)),
            Err(failure) if failure.retry().is_some() => Err(failure.into_error().hint(
                "The message stays in the outbox. Sent from there, it is stored exactly once.",
            )),
            Err(failure) => Err(failure.into_error()),
        }
    }

    async fn waiting_paths(&self) -> Result<VecDeque<PathBuf>> {
        let dir = self.dir.clone();
        let mut paths = blocking::run_brief(move || files::list(&dir)).await?;
        paths.retain(|path| has_extension(path, WAITING));
        Ok(paths.into())
    }

    /// Waits while another process sends and gets on with it. Returns the lock, if that is free.
    async fn wait_for_turn(&self) -> Result<Option<File>> {
        let deadline = self.hub.timeout.deadline();
        let mut oldest = None;
        let mut last_progress = Instant::now();

        loop {
            let path = self.dir.join(".sending");
            if let Some(lock) = blocking::run(move || try_lock(&path)).await? {
                return Ok(Some(lock));
            }

            let now_oldest = self.waiting_paths().await?.pop_front();
            if now_oldest.is_none() || (now_oldest == oldest && last_progress.elapsed() > STALL) {
                return Ok(None);
            }
            if now_oldest != oldest {
                oldest = now_oldest;
                last_progress = Instant::now();
            }

            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Code::TimedOut.error("another process is still sending the outbox"));
            }
            sleep(LOCK_POLL).await;
        }
    }
}

/// Whether whoever queued an entry is there to hear what becomes of it.
#[derive(Clone, Copy, PartialEq)]
enum Author {
    Waits,
    HasLeft,
}

/// How a flush goes on after an entry.
#[derive(PartialEq)]
enum Step {
    Next,
    /// There may be new entries, such as the halves of this one.
    ListAgain,
}

/// Waits until the client's timeout runs out while the hub's rate limit is reached.
async fn deliver_within_rate(
    client: &Client,
    batch: &Batch,
    to: &Destination,
) -> Result<Delivered, SendError> {
    let deadline = client.timeout.deadline();
    let mut backoff = Backoff::default();
    loop {
        let outcome = client.deliver(batch, to).await;
        let is_too_fast = matches!(&outcome, Err(failure) if is_rate_limit(failure.error()));
        if !is_too_fast || !backoff.wait(deadline).await {
            return outcome;
        }
    }
}

/// Whether a batch, or a message in it, is past one of the hub's sizes.
fn is_too_large(error: &Error) -> bool {
    error.limit().is_some_and(Limit::is_size)
}

fn try_lock(path: &Path) -> Result<Option<File>> {
    let file = File::create(path).at(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).at(path),
    }
}

/// How often to try the lock while another process sends.
const LOCK_POLL: Duration = Duration::from_millis(20);
/// A process that settles no entry for this long may be suspended, and is not waited for.
const STALL: Duration = Duration::from_secs(1);
