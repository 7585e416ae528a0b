//! One entry of the outbox, and its file.
//!
//! The file is named `NUMBER-ID.json`, and does not change while the entry waits. Its signed batch
//! is beside it, as `.signed`. One that the hub refuses is renamed to `.refused`, and one that cannot
//! be read to `.damaged`. Of the processes that race, the one that removes or renames the file has
//! settled the entry. Whatever reads or writes a file here blocks its thread.

use std::path::{Path, PathBuf};

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};
use termlink_protocol::{Batch, Code, Draft, Error, Millis, Name, Result, Target};

use super::binding::bind;
use crate::transport::epoch::AsOf;
use crate::{Client, Destination, Membership, Outgoing, files, now};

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
    /// Why the hub refused it. It is then kept, and not tried again unless it is
    /// [retried](super::outbox::Outbox::retry).
    pub refused: Option<Error>,
    /// The batch in base64. It is saved before the first sending, so that every later sending is
    /// the same batch to the same topic.
    pub(super) signed: Option<String>,
    /// None if the host had recorded no epoch.
    #[serde(default)]
    origin: Option<Origin>,
    #[serde(skip)]
    pub(super) path: PathBuf,
}

impl Queued {
    /// An entry that goes behind all in `dir`. It is not saved yet.
    pub(super) fn new(
        hub: &Membership,
        dir: &Path,
        agent: Option<Name>,
        mut outgoing: Outgoing,
    ) -> Result<Self> {
        // Its author may be shown something else under the same id before it is sent.
        bind(&hub.shown_to(agent.as_ref()), &mut outgoing);

        // Entries are numbered and not timed, since clocks jump.
        let paths = files::list(dir)?;
        let last = paths.iter().filter_map(|path| entry_number(path)).max();
        let number = last.map_or(0, |last| last + 1);

        let id = format!("{:0ID_DIGITS$x}", rand::random::<u32>());
        Ok(Self {
            path: dir.join(format!("{number:012}-{id}.{WAITING}")),
            origin: Origin::now(hub),
            id,
            agent,
            outgoing,
            queued_at: now(),
            refused: None,
            signed: None,
        })
    }

    /// Whether it was sent with no answer, so that the hub may have it.
    pub fn was_sent(&self) -> bool {
        self.signed.is_some()
    }

    /// Whether this is the mail that tells a sender of the refusal of an earlier entry.
    pub fn is_notice(&self) -> bool {
        let first = self.outgoing.drafts.first();
        let is_for_peer = matches!(self.outgoing.to, Destination::Peer { .. });
        is_for_peer && first.is_some_and(|draft| draft.msg_type == NOTICE_TYPE)
    }

    /// Mail from this refused entry's sender to itself. It leaves the text out, since that was
    /// meant for another place, and may be what the hub has refused.
    pub(super) fn notice(&self, hub: &Membership) -> Outgoing {
        let Self { id, outgoing, .. } = self;
        let fate = if self.was_sent() {
            "may not have been delivered"
        } else {
            "was not delivered"
        };
        let reason = self.refused.as_ref().map_or("", |error| &error.message);
        let text = format!(
            "Your queued message to {} {fate}: {reason}\n\
             The outbox keeps it as {id}. Retry that entry to send it again, or drop it to give \
             it up.",
            outgoing.to
        );

        let to = Destination::Peer {
            target: Target::Address(hub.address(self.agent.as_ref())),
            allow_offline: true,
        };
        Outgoing::new(
            to,
            vec![Draft::new(NOTICE_TYPE, text).with("outbox_id", id)],
        )
    }

    /// A handle whose requests mean ids and offsets as they were meant when this was queued.
    pub(crate) fn as_queued(&self, client: &Client) -> Client {
        let origin = self.origin.as_ref();
        let queued_at = client.inner.driver.latest_hub_time(self.queued_at);
        let stored_by = origin.and_then(|origin| origin.stored_by);

        client.as_of(AsOf {
            epoch: origin.map(|origin| origin.epoch.as_str().into()),
            time: stored_by.unwrap_or(queued_at),
        })
    }

    pub(super) fn note_refusal(&mut self, refusal: &Error, attempt: Attempt) {
        // The hub gives these before it looks for a duplicate, so it may still have the message.
        let settles_nothing = matches!(
            refusal.code,
            Code::Revoked | Code::Retired | Code::NotEnrolled | Code::BadSignature
        );
        let hub_may_have_it = attempt == Attempt::Repeat && settles_nothing;

        if !hub_may_have_it {
            self.signed = None;
        }
        self.refused = Some(refusal.clone());
    }

    /// Two entries that take this one's place in the order; none if it has only one draft.
    pub(super) fn halves(&self) -> Option<[Self; 2]> {
        let [first, second] = self.outgoing.halves()?;
        let stem = self.path.file_stem()?.to_str()?;

        let half = |outgoing, digit| Self {
            id: format!("{}{digit}", self.id),
            path: self.path.with_file_name(format!("{stem}{digit}.{WAITING}")),
            outgoing,
            signed: None,
            ..self.clone()
        };
        Some([half(first, 0), half(second, 1)])
    }

    pub(super) fn is_half(&self) -> bool {
        self.id.len() > ID_DIGITS
    }

    pub(super) fn save(&self) -> Result<()> {
        files::write_json(&self.path, self)
    }

    /// Saves `batch`, unless another process has saved one first, and returns the entry with the
    /// batch that counts. Returns `None` if the entry no longer waits.
    pub(super) fn with_batch(&self, batch: &Batch) -> Result<Option<Self>> {
        let path = self.path.with_extension(SIGNED);
        files::create(&path, &batch.to_bytes()?)?;

        let current = load(&self.path)?.filter(Self::was_sent);
        if !self.path.exists() {
            remove_if_there(&path)?;
        }
        Ok(current)
    }

    pub(super) fn batch(&self) -> Result<Batch> {
        let saved = self.signed.as_deref().unwrap_or_default();
        Batch::from_bytes(BASE64.decode(saved.as_bytes()).unwrap_or_default().into())
    }

    /// Removes the entry, also if another process has meanwhile seen it refused. Returns whether
    /// it was still there.
    pub(super) fn remove(&self) -> Result<bool> {
        let was_there =
            remove_if_there(&self.path)? || remove_if_there(&self.path.with_extension(REFUSED))?;

        // If it was given up, the batch still has to show whoever did so that it was sent.
        if was_there {
            remove_if_there(&self.path.with_extension(SIGNED))?;
        }
        Ok(was_there)
    }

    /// After a crash in between, this entry is refused once more and gives the same halves.
    pub(super) fn replace_with(&self, halves: &[Self; 2]) -> Result<()> {
        if self.path.exists() {
            for half in halves {
                half.save()?;
            }
            self.remove()?;
        }
        Ok(())
    }

    /// Returns false if the entry no longer waits.
    pub(super) fn keep_as_refused(&self) -> Result<bool> {
        let path = self.path.with_extension(REFUSED);
        if !unless_gone(&self.path, files::rename(&self.path, &path))? {
            return Ok(false);
        }

        files::write_json(&path, self)?;
        remove_if_there(&path.with_extension(SIGNED))?;
        Ok(true)
    }
}

/// Whether an entry had been sent before, with no answer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    First,
    Repeat,
}

/// The point in the hub's history at which an entry was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Origin {
    epoch: String,
    /// The message that the entry answers had been stored by this time on the hub's clock.
    stored_by: Option<Millis>,
}

impl Origin {
    fn now(hub: &Membership) -> Option<Self> {
        Some(Self {
            epoch: hub.last_epoch()?,
            stored_by: None,
        })
    }
}

/// The entry in a file; none if the file is gone or damaged.
pub(super) fn load(path: &Path) -> Result<Option<Queued>> {
    match files::read_json::<Queued>(path) {
        Ok(Some(mut entry)) => {
            entry.path = path.to_owned();
            entry.signed = entry.signed.or(saved_batch(path)?);

            // The file's name says whether it is refused, since that changes in one step.
            let unsaved = || Code::Other.error("the reason was not saved");
            let is_refused = has_extension(path, REFUSED);
            entry.refused = is_refused.then(|| entry.refused.unwrap_or_else(unsaved));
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

/// Removes the entry that is or was at `path`, and returns it; none if it is gone.
pub(super) fn give_up(path: &Path) -> Result<Option<Queued>> {
    for extension in [WAITING, REFUSED] {
        let path = path.with_extension(extension);
        if let Some(mut entry) = load(&path)?
            && remove_if_there(&path)?
        {
            // Another process may have begun to send it just now.
            entry.signed = entry.signed.or(saved_batch(&path)?);
            remove_if_there(&path.with_extension(SIGNED))?;
            return Ok(Some(entry));
        }
    }
    Ok(None)
}

/// Returns false if the entry at `path` is not refused.
pub(super) fn let_wait_again(path: &Path) -> Result<bool> {
    let refused = path.with_extension(REFUSED);
    let renamed = files::rename(&refused, &path.with_extension(WAITING));
    unless_gone(&refused, renamed)
}

fn saved_batch(entry: &Path) -> Result<Option<String>> {
    let bytes = files::read(&entry.with_extension(SIGNED))?;
    Ok(bytes.map(|bytes| BASE64.encode(&bytes)))
}

fn remove_if_there(path: &Path) -> Result<bool> {
    unless_gone(path, files::remove(path))
}

/// Whether a change to the file at `path` took place. It is no error that the file is gone.
fn unless_gone(path: &Path, outcome: Result<()>) -> Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(_) if !path.exists() => Ok(false),
        Err(error) => Err(error),
    }
}

fn entry_number(path: &Path) -> Option<u64> {
    let name = path.file_name()?.to_str()?;
    let (number, _id) = name.split_once('-')?;
    number.parse().ok()
}

pub(super) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|found| found == wanted)
}

/// A half's id has one more digit than that of its whole.
const ID_DIGITS: usize = 8;
pub(super) const WAITING: &str = "json";
pub(super) const REFUSED: &str = "refused";
const DAMAGED: &str = "damaged";
const SIGNED: &str = "signed";
/// The `msg_type` of a notice.
const NOTICE_TYPE: &str = "undelivered";
