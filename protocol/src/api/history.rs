//! The hub's history, which a restore or a rollback replaces.

use serde::{Deserialize, Serialize};

use crate::{Hash, Identity, Millis, SecretKey, TopicId, statement};

/// A hub's word of how far its history has come.
///
/// A host keeps the latest mark that it was given, and presents it whenever it connects. That is how
/// a hub learns that its data was rolled back, or that another hub has taken its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryMark {
    /// When this history was last restored or migrated, or 0 if it never was. A history supersedes
    /// all those in which this is earlier.
    pub restored_at: Millis,
    /// When the hub was last started, or a copy of it whose data it holds, if that was later.
    pub started_at: Millis,
    /// The serial number after the hub's last message, in any topic.
    pub serial: u64,
    /// The hub's [tag](SecretKey::tag) for the fields above. It makes one for each sync, and only it
    /// has to check them, so this is no signature.
    pub tag: Hash,
    /// Set by the home that a backup was restored into. That may be only a trial, so its word
    /// stops no hub.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_own_restore: bool,
}

impl HistoryMark {
    /// Makes a mark with the hub's key.
    pub fn new(hub: &SecretKey, restored_at: Millis, started_at: Millis, serial: u64) -> Self {
        let statement = statement::history_mark(&hub.public(), restored_at, started_at, serial);
        Self {
            restored_at,
            started_at,
            serial,
            tag: hub.tag(&statement),
            is_own_restore: false,
        }
    }

    /// Whether `hub` made this mark.
    pub fn is_made_by(&self, hub: &SecretKey) -> bool {
        let statement = statement::history_mark(
            &hub.public(),
            self.restored_at,
            self.started_at,
            self.serial,
        );
        hub.tagged(&statement, &self.tag)
    }

    /// Whether this mark is of a later history than `other`, or further on in the same.
    pub fn is_after(&self, other: &Self) -> bool {
        (self.restored_at, self.serial) > (other.restored_at, other.serial)
    }
}

/// What a hub's greeting tells a client that has presented its marks.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HistoryStatus {
    /// Where the hub's history stands.
    pub mark: HistoryMark,
    /// Whether the client presented a mark, and the hub has all that it had at each such mark.
    pub has_kept_all: bool,
    /// If this epoch began with a rollback by hand: when the hub first ran on the older data.
    #[serde(default)]
    pub rolled_back_at: Option<Millis>,
}

/// Revokes members again after a restore, including any that the backup does not know. The reply
/// lists those for whom that was needed. Only an admin may ask.
#[derive(Debug, Serialize, Deserialize)]
pub struct RepeatRevocations {
    /// The members who were revoked.
    pub members: Vec<Identity>,
}

/// Asks how much of an earlier [epoch](crate::frame::Greeting::epoch) the hub still has.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CheckHistory {
    /// The earlier epoch.
    pub epoch: String,
    /// If set, the reply says how much of this topic was kept.
    #[serde(default)]
    pub topic: Option<TopicId>,
}

impl CheckHistory {
    /// Asks about `epoch`, and optionally about one topic in it.
    pub fn new(epoch: impl Into<String>, topic: Option<TopicId>) -> Self {
        Self {
            epoch: epoch.into(),
            topic,
        }
    }
}

/// What a restore has kept of an earlier epoch, in reply to [`CheckHistory`].
///
/// Both fields are `None` if the hub's history does not come from that epoch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct HistoryCheck {
    /// When the last message that was kept had been stored, in any topic.
    pub last_stored: Option<Millis>,
    /// The topic's offsets below this one name the same messages as they did in that epoch.
    /// It is `None` for a topic that the caller may not read.
    pub kept: Option<u64>,
}
