//! How far each of a host's identities has read and sent, in each topic and epoch.
//!
//! After a restore, offsets and ids are used again. These positions say in which epoch an agent
//! learnt an id, and whether the restore has lost anything that this host knew of. They are hints,
//! so they are written without a sync, and a file that cannot be read counts as empty.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use termlink_protocol::{MessageId, Millis, Name, TopicId};
use tokio::sync::Notify;

use crate::{Membership, files, lock};

/// Every method here blocks its thread.
impl Membership {
    /// The positions of an agent, or with `None` of the person.
    pub(crate) fn seen(&self, agent: Option<&Name>) -> Seen {
        let name = format!("{}.{POSITIONS}", self.address(agent));
        Seen::load(self.seen_dir().join(name))
    }

    /// The epochs in which this host has kept positions, with the latest last.
    pub(crate) fn epochs_met(&self) -> Vec<String> {
        read_list(&self.seen_dir().join(EPOCHS))
    }

    pub(crate) fn note_epoch(&self, epoch: &str) {
        let mut epochs = self.epochs_met();
        if epochs.last().is_some_and(|last| last == epoch) {
            return;
        }

        epochs.retain(|other| other != epoch);
        epochs.push(epoch.to_owned());
        let _ = write_list(&self.seen_dir().join(EPOCHS), &epochs);
    }

    fn seen_dir(&self) -> PathBuf {
        self.dir.join("seen")
    }
}

/// One identity's positions. All its processes share them through a file.
#[derive(Debug)]
pub(crate) struct Seen {
    path: PathBuf,
    state: Mutex<State>,
    /// Held while the file is being written, so that a process does not end in the middle of it.
    syncing: Mutex<()>,
    /// Signals that there is something to save.
    pub(crate) changed: Notify,
}

impl Seen {
    fn load(path: PathBuf) -> Self {
        let state = State {
            positions: read_list(&path),
            is_unsaved: false,
        };
        Self {
            path,
            state: Mutex::new(state),
            syncing: Mutex::default(),
            changed: Notify::new(),
        }
    }

    pub(crate) fn note(&self, position: Position) {
        let mut state = lock(&self.state);
        if state.advance(position) {
            state.is_unsaved = true;
            self.changed.notify_one();
        }
    }

    /// The position by which this identity last knew `id`, if `epoch` is the present one.
    pub(crate) fn source_of(&self, id: MessageId, epoch: &str) -> Option<Position> {
        let state = lock(&self.state);
        let passed = state
            .positions
            .iter()
            .filter(|position| position.id.topic == id.topic && position.id.offset >= id.offset);

        // Sending a later message does not show what an id means now.
        let candidates = passed.filter(|position| {
            position.epoch != epoch || position.how == How::Read || position.id == id
        });
        candidates
            .max_by_key(|position| (position.epoch == epoch, position.ts))
            .cloned()
    }

    /// The furthest message of a topic that this identity has read or sent in `epoch`.
    pub(crate) fn furthest(&self, topic: TopicId, epoch: &str) -> Option<MessageId> {
        let state = lock(&self.state);
        let in_topic = state
            .positions
            .iter()
            .filter(|position| position.id.topic == topic && position.epoch == epoch);
        in_topic.map(|position| position.id).max()
    }

    /// Where this identity last read in a topic, not counting the topic's first message.
    pub(crate) fn last_read_past_start(&self, topic: TopicId, epoch: &str) -> Option<Position> {
        let state = lock(&self.state);
        let in_topic = state.positions.iter().filter(|position| {
            position.id.topic == topic && position.how == How::Read && position.id.offset > 0
        });
        in_topic
            .max_by_key(|position| (position.epoch == epoch, position.ts))
            .cloned()
    }

    pub(crate) fn has_other_epoch_than(&self, epoch: &str) -> bool {
        let state = lock(&self.state);
        state.positions.iter().any(|known| known.epoch != epoch)
    }

    /// Writes the file if anything is unsaved. It blocks the thread.
    pub(crate) fn save(&self) {
        let _syncing = lock(&self.syncing);
        if lock(&self.state).is_unsaved {
            self.merge_with_file();
        }
    }

    /// Like [`save`](Self::save), and always learns what other processes have saved.
    pub(crate) fn sync(&self) {
        let _syncing = lock(&self.syncing);
        self.merge_with_file();
    }

    fn merge_with_file(&self) {
        let saved = read_list(&self.path);

        let mut state = lock(&self.state);
        for position in saved {
            state.advance(position);
        }
        let was_unsaved = std::mem::take(&mut state.is_unsaved);
        let positions = state.positions.clone();
        drop(state);

        if was_unsaved && let Err(error) = write_list(&self.path, &positions) {
            tracing::debug!("cannot write {}: {error}", self.path.display());
        }
    }
}

#[derive(Debug)]
struct State {
    positions: Vec<Position>,
    is_unsaved: bool,
}

impl State {
    /// Takes in a position, and returns whether it is further than the one that was known.
    fn advance(&mut self, new: Position) -> bool {
        let same_kind = self.positions.iter_mut().find(|known| {
            known.id.topic == new.id.topic && known.how == new.how && known.epoch == new.epoch
        });
        if let Some(known) = same_kind {
            let is_further = (new.id.offset, new.ts) > (known.id.offset, known.ts);
            if is_further {
                *known = new;
            }
            return is_further;
        }

        if self.positions.len() >= MOST_POSITIONS {
            self.positions.sort_by_key(|position| position.ts);
            self.positions.remove(0);
        }
        self.positions.push(new);
        true
    }
}

/// The furthest message that an identity has read, or has sent, in one topic and epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) epoch: String,
    pub(crate) how: How,
    pub(crate) id: MessageId,
    /// When the hub stored the message.
    pub(crate) ts: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum How {
    Read,
    Sent,
}

fn read_list<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    files::read_json(path).ok().flatten().unwrap_or_default()
}

fn write_list(path: &Path, list: &[impl Serialize]) -> io::Result<()> {
    // The directories above are not made, so that a home which was deleted stays so.
    let dir = path.parent().unwrap_or(path);
    let _ = DirBuilder::new().mode(0o700).create(dir);

    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(&serde_json::to_vec(list)?)?;
    file.persist(path)?;
    Ok(())
}

/// The extension of an identity's file.
const POSITIONS: &str = "json";
const EPOCHS: &str = "epochs";
/// Past this many, an identity's oldest position is forgotten.
const MOST_POSITIONS: usize = 256;
