//! What belongs to a person, and not to one of their hosts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use termlink_protocol::trust::{Level, Subject, Trust};
use termlink_protocol::{Fingerprint, NoteSpace};

/// It is stored under the person's topmost host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PersonRecord {
    /// How often this host has handed what it had to an owner.
    handovers: u32,
    /// The spaces of notes that other hosts have handed to this one.
    inherited: BTreeSet<NoteSpace>,
    /// The levels that differ from the default.
    pub(crate) trusts: Vec<Trust>,
    /// Whether the person's last host was revoked, and no one has been given their notes yet.
    #[serde(default)]
    pub(crate) has_lost_notes: bool,
}

impl PersonRecord {
    /// The spaces of the person whose topmost host is `top`. The first is for new notes.
    pub(crate) fn spaces(&self, top: Fingerprint) -> Vec<NoteSpace> {
        let own = NoteSpace::of(top, self.handovers);
        [own]
            .into_iter()
            .chain(self.inherited.iter().copied())
            .collect()
    }

    /// Takes in what the person of the host `from` had.
    pub(crate) fn inherit(&mut self, from: Fingerprint, record: &Self) {
        self.inherit_notes(from, record);
        for trust in &record.trusts {
            self.add_trust(trust.clone());
        }
    }

    pub(crate) fn inherit_notes(&mut self, from: Fingerprint, record: &Self) {
        self.inherited.extend(record.spaces(from));
    }

    /// What is left to a host that has handed this over. It starts anew if it is ever alone again.
    pub(crate) fn handed_over(&self) -> Self {
        Self {
            handovers: self.handovers + 1,
            ..Self::default()
        }
    }

    /// Repeats what `later`, a later record of this person, has taken away.
    pub(crate) fn keep_distrust(&mut self, later: &Self) {
        self.trusts
            .retain(|trust| trust.level == Level::None || later.trusts.contains(trust));
        for block in later.blocks() {
            self.add_trust(block.clone());
        }
    }

    /// Takes along the blocks of the person whom `host`, the host of this record, has left.
    pub(crate) fn keep_blocks(&mut self, host: Fingerprint, left: &Self) {
        for block in left.blocks() {
            if !matches!(block.subject, Subject::Host(key) if key.fingerprint() == host) {
                self.add_trust(block.clone());
            }
        }
    }

    fn blocks(&self) -> impl Iterator<Item = &Trust> {
        self.trusts
            .iter()
            .filter(|trust| trust.level == Level::None)
    }

    fn add_trust(&mut self, trust: Trust) {
        if !self.trusts.contains(&trust) {
            self.trusts.push(trust);
        }
    }
}
