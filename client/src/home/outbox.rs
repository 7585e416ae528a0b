//! Messages that wait on this host's disk for the hub. Being here is not being delivered.
//!
//! Each entry is one file, named `NUMBER-ID.json`. One that the hub refuses is renamed to
//! `.refused`, and one that cannot be read to `.damaged`.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, Code, Error, Millis, Name, Result};
use tokio::time::{Instant, sleep};

use crate::files::{self, IoContext};
use crate::{Client, Membership, Outgoing, SendError, blocking, now};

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

        // Entries are numbered and not timed, since clocks jump.
        let paths = files::list(&self.dir)?;
        let last = paths.iter().filter_map(|path| entry_number(path)).max();
        let number = last.map_or(0, |last| last + 1);

        let id = format!("{:08x}", rand::random::<u32>());
        let entry = Queued {
            path: self.dir.join(format!("{number:012}-{id}.{WAITING}")),
            id,
            agent,
            outgoing,
            queued_at: now(),
            refused: None,
            signed: None,
        };
        files::write_json(&entry.path, &entry)?;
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

    /// Sends the waiting entries in order, and tells `report` what became of each.
    ///
    /// It fails, and keeps the rest, as soon as the hub cannot give an answer.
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
        mut report: impl FnMut(&Queued, Result<Delivered>),
    ) -> Result<()> {
        if self.waiting_paths().await.unwrap_or_default().is_empty() {
            return Ok(());
        }

        let lock = self.lock_for_sending().await?;
        let mut client = client.clone();
        for path in self.waiting_paths().await? {
            let Some(mut entry) = lock.run(move || load(&path)).await? else {
                continue;
            };

            let was_sent_before = entry.was_sent();
            let outcome = self.send(&lock, &mut client, &mut entry).await;
            match &outcome {
                Ok(_) => {
                    let path = entry.path.clone();
                    lock.run(move || files::remove(&path)).await?;
                }
                Err(error) if is_transient(error) => return Err(error.clone()),
                Err(refusal) => {
                    entry.note_refusal(refusal, was_sent_before);
                    let refused = entry.clone();
                    lock.run(move || refused.save_as_refused()).await?;
                }
            }
            report(&entry, outcome);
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

        let batch = if let Some(saved) = &entry.signed {
            let bytes = BASE64.decode(saved.as_bytes()).unwrap_or_default();
            Batch::from_bytes(bytes.into())?
        } else {
            let batch = client.sign(&entry.outgoing).await?;
            entry.signed = Some(BASE64.encode(&batch.to_bytes()?));
            let signed = entry.clone();
            lock.run(move || files::write_json(&signed.path, &signed))
                .await?;
            batch
        };

        match client.deliver(&batch, &entry.outgoing.to).await {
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

/// A message in the outbox.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Queued {
    /// The entry's id in the outbox.
    pub id: String,
    /// The agent that sends it; none for the person.
    pub agent: Option<Name>,
    /// The message, with its target as it was typed.
    pub outgoing: Outgoing,
    /// When it was queued.
    pub queued_at: Millis,
    /// Why the hub refused it. It is then kept, and not tried again.
    pub refused: Option<Error>,
    /// The batch in base64. It is saved before the first sending, so that every later sending is
    /// the same batch to the same topic.
    signed: Option<String>,
    #[serde(skip)]
    path: PathBuf,
}

impl Queued {
    /// Whether it was sent with no answer, so that the hub may have it.
    pub fn was_sent(&self) -> bool {
        self.signed.is_some()
    }

    fn note_refusal(&mut self, refusal: &Error, was_sent_before: bool) {
        // The hub gives these before it looks for a duplicate, so it may still have the message.
        let settles_nothing = matches!(
            refusal.code,
            Code::Revoked | Code::Retired | Code::NotEnrolled | Code::BadSignature
        );
        let hub_may_have_it = was_sent_before && settles_nothing;

        if !hub_may_have_it {
            self.signed = None;
        }
        self.refused = Some(refusal.clone());
    }

    fn save_as_refused(&self) -> Result<()> {
        files::write_json(&self.path, self)?;
        files::rename(&self.path, &self.path.with_extension(REFUSED))
    }
}

/// Whether a failure says nothing about the message, so that it is worth trying again later.
pub fn is_transient(error: &Error) -> bool {
    matches!(
        error.code,
        Code::HubUnreachable
            | Code::NetworkDenied
            | Code::WrongHub
            | Code::OutcomeUnknown
            | Code::TimedOut
            | Code::Io
    )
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

/// The entry in a file; none if the file is gone or damaged.
fn load(path: &Path) -> Result<Option<Queued>> {
    match files::read_json::<Queued>(path) {
        Ok(Some(mut entry)) => {
            entry.path = path.to_owned();
            Ok(Some(entry))
        }
        // One bad file must not hold up the rest.
        Err(error) if error.code == Code::Damaged => {
            let aside = path.with_extension(DAMAGED);
            tracing::warn!(
                "a queued message cannot be read, and is set aside as {}: {error}",
                aside.display()
            );
            files::rename(path, &aside)?;
            Ok(None)
        }
        other => other,
    }
}

fn entry_number(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    let (number, _id) = name.split_once('-')?;
    number.parse().ok()
}

fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|found| found == wanted)
}

const WAITING: &str = "json";
const REFUSED: &str = "refused";
const DAMAGED: &str = "damaged";
/// How often to try the lock while another process sends.
const LOCK_POLL: Duration = Duration::from_millis(10);
