//! One entry of the outbox, and its file.
//!
//! The file is named `NUMBER-ID.json`. One that the hub refuses is renamed to `.refused`, and one
//! that cannot be read to `.damaged`. Whatever reads or writes a file here blocks its thread.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_protocol::{Code, Error, Millis, Name, Result};

use crate::transport::restore::AsOf;
use crate::{Client, Membership, Outgoing, files, now};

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
        hub.shown_to(agent.as_ref()).bind(&mut outgoing);

        // Entries are numbered and not timed, since clocks jump.
        let paths = files::list(dir)?;
        let last = paths.iter().filter_map(|path| entry_number(path)).max();
        let number = last.map_or(0, |last| last + 1);

        let id = format!("{:08x}", rand::random::<u32>());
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

    pub(super) fn note_refusal(&mut self, refusal: &Error, was_sent_before: bool) {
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

    pub(super) fn save(&self) -> Result<()> {
        files::write_json(&self.path, self)
    }

    /// Saves the entry, and gives its file another extension.
    pub(super) fn save_as(&self, extension: &str) -> Result<()> {
        self.save()?;
        files::rename(&self.path, &self.path.with_extension(extension))
    }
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
            epoch: hub.epochs_met().pop()?,
            stored_by: None,
        })
    }
}

/// The entry in a file; none if the file is gone or damaged.
pub(super) fn load(path: &Path) -> Result<Option<Queued>> {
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

pub(super) fn has_extension(path: &Path, wanted: &str) -> bool {
    path.extension().is_some_and(|found| found == wanted)
}

pub(super) const WAITING: &str = "json";
pub(super) const REFUSED: &str = "refused";
const DAMAGED: &str = "damaged";
