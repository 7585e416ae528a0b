//! Jobs. The rules for each step are in the model.
//!
//! A job's record holds its state, and points to its messages for all text. `steps` and `start`
//! take a member's steps, `offers` and `timers` take the hub's own, and `reading` answers
//! questions. `records` keeps the keys in step, and `removal` deletes them.
//! `restore` keeps those of a backup from starting unasked.

mod answers;
mod approvals;
mod duplicates;
mod logs;
mod offers;
mod order;
mod reading;
mod records;
mod removal;
mod restore;
mod start;
mod steps;
pub(crate) mod timers;
mod workers;

use std::collections::BTreeSet;
use std::sync::Mutex;

use termlink_protocol::Name;
use tokio::sync::Notify;

use self::duplicates::BriefHashes;
use self::timers::Uptime;
use crate::util::lock;

/// What a hub keeps about jobs in memory only.
#[derive(Default)]
pub(crate) struct JobCache {
    pub(crate) uptime: Uptime,
    briefs: BriefHashes,
    /// The tags of the agents that have registered since the scheduler last looked.
    arrived_tags: Mutex<BTreeSet<Name>>,
    arrival: Notify,
}

impl JobCache {
    /// Tells the scheduler that an agent with these tags has registered on this hub.
    pub(super) fn note_arrival(&self, tags: &[Name]) {
        if !tags.is_empty() {
            lock(&self.arrived_tags).extend(tags.iter().cloned());
            self.arrival.notify_one();
        }
    }

    /// Returns once an agent with a tag has registered.
    pub(crate) async fn arrival(&self) {
        self.arrival.notified().await;
    }
}
