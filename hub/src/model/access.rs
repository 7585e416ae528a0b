//! Who may do what with a topic. Every path asks [`TopicRecord::allows`], and nothing else decides.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use termlink_protocol::api::{Right, TopicSettings};
use termlink_protocol::job::JobId;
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
    pub(crate) right: Right,
    /// Its host, whose person may read what it may.
    host: Fingerprint,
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
    /// To set the rights of others.
    Manage,
    /// To change its settings, or delete it.
    Own,
}

impl TopicRecord {
    pub(crate) fn new(name: Topic, settings: TopicSettings, maker: Option<&Identity>) -> Self {
        let mut topic = Self {
            name,
            settings,
            maker: maker.map(Identity::fingerprint),
            grants: BTreeMap::new(),
        };
        maker
            .into_iter()
            .for_each(|maker| topic.grant(maker, Right::Write));
        topic
    }

    /// The private topic of two identities.
    pub(crate) fn direct(sides: [&Identity; 2]) -> Self {
        let name = Topic::direct(sides[0].fingerprint(), sides[1].fingerprint());
        let description = format!("{} and {}", sides[0].address, sides[1].address);
        let settings = TopicSettings {
            description,
            private: true,
            ..TopicSettings::default()
        };
        let mut topic = Self::new(name, settings, None);
        sides
            .into_iter()
            .for_each(|side| topic.grant(side, Right::Write));
        topic
    }

    pub(crate) fn grant(&mut self, to: &Identity, right: Right) {
        self.grants.insert(
            to.fingerprint(),
            Grant {
                right,
                host: to.host(),
            },
        );
    }

    pub(crate) fn allows(&self, who: &Identity, need: Need) -> bool {
        let me = who.fingerprint();
        let denied = self
            .grants
            .get(&me)
            .is_some_and(|grant| grant.right == Right::None);
        match need {
            Need::See => who.admin || self.allows(who, Need::Read),
            Need::Read if denied => false,
            Need::Read => {
                self.right(who) >= Right::Read
                    || self
                        .grants
                        .values()
                        .any(|grant| grant.host == me && grant.right >= Right::Read)
                    || (who.admin && self.name == Topic::audit())
            }
            Need::Write => self.right(who) == Right::Write,
            // An admin who could manage a private topic could let itself in.
            Need::Manage => self.belongs_to(me) || (who.admin && !self.settings.private),
            Need::Own => self.belongs_to(me) || who.admin,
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
            Need::Manage => "set rights in",
            Need::Own => "change or delete",
        };
        let error = Code::Forbidden.error(format!("{} may not {verb} {}", who.address, self.name));
        let hint = match need {
            Need::Write if JobId::of(&self.name).is_some() => {
                "A job takes steps, not posts: see `termlink job --help`.".to_owned()
            }
            Need::Own => "Only its maker or an admin may.".to_owned(),
            _ if self.name.is_reserved() => return Err(error),
            Need::Manage => "Only its maker may, and on an open topic an admin.".to_owned(),
            _ => format!(
                "Ask its maker to run `termlink channel allow {} {}`.",
                self.name, who.address
            ),
        };
        Err(error.hint(hint))
    }

    pub(crate) fn right(&self, who: &Identity) -> Right {
        let granted = |id| self.grants.get(&id).map(|grant| grant.right);
        // A host can make new agents at will, so a limit on it binds them too.
        match (granted(who.host()), self.settings.private) {
            (Some(Right::None), _) => Right::None,
            (_, true) => granted(who.fingerprint()).unwrap_or(Right::None),
            (host, false) => granted(who.fingerprint())
                .unwrap_or(Right::Write)
                .min(host.unwrap_or(Right::Write)),
        }
    }

    /// Whether `id` is the maker or the maker's host.
    pub(crate) fn belongs_to(&self, id: Fingerprint) -> bool {
        self.maker.is_some_and(|maker| {
            maker == id
                || self
                    .grants
                    .get(&maker)
                    .is_some_and(|grant| grant.host == id)
        })
    }
}
