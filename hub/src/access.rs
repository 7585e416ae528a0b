//! Who may do what with a topic. Every path asks [`TopicRecord::allows`], and nothing else decides.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use termlink_protocol::api::TopicSettings;
use termlink_protocol::{Code, Fingerprint, Identity, Result, Topic};

/// What the hub stores about a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TopicRecord {
    pub(crate) name: Topic,
    pub(crate) settings: TopicSettings,
    /// None for the hub's own topics.
    pub(crate) maker: Option<Fingerprint>,
    pub(crate) grants: BTreeMap<Fingerprint, Grant>,
}

/// One identity's place in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    /// Its host, whose person may read what it may.
    pub(crate) host: Fingerprint,
}

/// What a caller wants of a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Its name, counts and invariants.
    See,
    /// Its messages.
    Read,
    /// To post.
    Write,
}

impl TopicRecord {
    pub(crate) fn new(name: Topic, settings: TopicSettings, maker: Option<&Identity>) -> Self {
        let mut topic = Self {
            name,
            settings,
            maker: maker.map(Identity::fingerprint),
            grants: BTreeMap::new(),
        };
        maker.into_iter().for_each(|maker| topic.grant(maker));
        topic
    }

    /// The private topic of two identities.
    pub(crate) fn direct(sides: [&Identity; 2]) -> Self {
        let name = Topic::direct(sides[0].fingerprint(), sides[1].fingerprint());
        let description = format!("{} and {}", sides[0].address, sides[1].address);
        let settings = TopicSettings { description, private: true, ..TopicSettings::default() };
        let mut topic = Self::new(name, settings, None);
        sides.into_iter().for_each(|side| topic.grant(side));
        topic
    }

    pub(crate) fn grant(&mut self, to: &Identity) {
        self.grants.insert(to.fingerprint(), Grant { host: to.host() });
    }

    pub(crate) fn allows(&self, who: &Identity, need: Need) -> bool {
        let me = who.fingerprint();
        match need {
            Need::Write => !self.settings.private || self.grants.contains_key(&me),
            Need::Read => {
                self.allows(who, Need::Write) || self.grants.values().any(|grant| grant.host == me)
            }
            Need::See => who.admin || self.allows(who, Need::Read),
        }
    }

    pub(crate) fn require(&self, who: &Identity, need: Need) -> Result<()> {
        if self.allows(who, need) {
            return Ok(());
        }
        let verb = match need {
            Need::See => "see",
            Need::Read => "read",
            Need::Write => "post to",
        };
        Err(Code::Forbidden.error(format!("{} may not {verb} {}", who.address, self.name)))
    }
}
