//! Requests about the hub's history, which a restore replaces.

use serde::{Deserialize, Serialize};

use crate::{Millis, TopicId};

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
