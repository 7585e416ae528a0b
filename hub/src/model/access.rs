//! Who may do what with a topic. Every path ends at [`TopicRecord::allows`], and nothing else decides.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use termlink_protocol::api::Retention;
use termlink_protocol::api::{Right, TopicSettings};
use termlink_protocol::job::JobId;
use termlink_protocol::{Code, Detail, Fingerprint, Identity, Result, Topic};

/// What the hub stores about a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TopicRecord {
    pub(crate) name: Topic,
    pub(crate) settings: TopicSettings,
    /// The member who created the topic. The hub's own topics have none.
    pub(crate) maker: Option<Fingerprint>,
    pub(crate) grants: BTreeMap<Fingerprint, Grant>,
}

/// The right that one identity has been given in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Grant {
    pub(crate) right: Right,
    /// The identity's host. A host's person may read all that its agents may.
    host: Fingerprint,
}

/// What a member wants to do with a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// To see its name, counts and invariants.
    See,
    /// To read its messages.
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
        if let Some(maker) = maker {
            topic.grant(maker, Right::Write);
        }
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
        for side in sides {
            topic.grant(side, Right::Write);
        }
        topic
    }

    /// The private topic of an agent's dialogs. Few are kept, since each may show a whole file.
    pub(crate) fn dialogs(agent: &Identity) -> Self {
        let settings = TopicSettings {
            description: format!("what {} has asked of its person", agent.address),
            private: true,
            retention: Retention::Messages(DIALOG_MESSAGES),
        };
        let mut topic = Self::new(Topic::dialogs(agent.fingerprint()), settings, None);
        topic.grant(agent, Right::Write);
        topic
    }

    pub(crate) fn grant(&mut self, to: &Identity, right: Right) {
        let grant = Grant {
            right,
            host: to.host(),
        };
        self.grants.insert(to.fingerprint(), grant);
    }

    /// The grants in `later`, a later record of this topic, that take a right away.
    pub(crate) fn denials_in(&self, later: &Self) -> Vec<(Fingerprint, Grant)> {
        let takes_away = |id, right| match self.granted(id) {
            Some(granted) => right < granted,
            None if self.settings.private => right == Right::None,
            None => right < Right::Write,
        };

        let grants = later.grants.iter().map(|(&id, &grant)| (id, grant));
        grants
            .filter(|&(id, grant)| takes_away(id, grant.right))
            .collect()
    }

    pub(crate) fn allows(&self, who: &Identity, need: Need) -> bool {
        match need {
            Need::See => who.admin || self.may_read(who),
            Need::Read => self.may_read(who),
            Need::Write => self.right(who) == Right::Write,
            // An admin who could manage a private topic could let itself in.
            Need::Manage => {
                self.belongs_to(who.fingerprint()) || (who.admin && !self.settings.private)
            }
            Need::Own => self.belongs_to(who.fingerprint()) || who.admin,
        }
    }

    /// Like [`allows`](Self::allows), but a refusal is an error that says what to do about it.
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

        Err(match (need, JobId::of(&self.name)) {
            (Need::Write, Some(job)) => error.detail(Detail::JobTopic { job }),
            (Need::Own, _) => error.hint("Only the topic's creator or an admin can do this."),
            _ if self.name.is_reserved() => error,
            (Need::Manage, _) => error
                .hint("Only the topic's creator can do this, or an admin if the topic is open."),
            _ => error.detail(Detail::NoRight {
                topic: self.name.clone(),
                member: who.address.clone(),
            }),
        })
    }

    /// The right that `who` has in effect, once its host's grant is taken into account.
    pub(crate) fn right(&self, who: &Identity) -> Right {
        let own = self.granted(who.fingerprint());
        // A host can make new agents at will, so a limit on the host binds its agents too.
        let host_limit = self.granted(who.host()).unwrap_or(Right::Write);

        if host_limit == Right::None {
            Right::None
        } else if self.settings.private {
            own.unwrap_or(Right::None)
        } else {
            own.unwrap_or(Right::Write).min(host_limit)
        }
    }

    /// The agents of `who` by whose grants alone it may read the topic.
    pub(crate) fn read_through(&self, who: &Identity) -> Vec<Fingerprint> {
        if self.right(who) >= Right::Read {
            return Vec::new();
        }

        let host = who.fingerprint();
        self.grants
            .iter()
            .filter(|(_, grant)| grant.host == host && grant.right >= Right::Read)
            .map(|(&agent, _)| agent)
            .collect()
    }

    /// Takes away the right of an identity that has a grant.
    pub(crate) fn shut_out(&mut self, id: Fingerprint) {
        if let Some(grant) = self.grants.get_mut(&id) {
            grant.right = Right::None;
        }
    }

    /// Whether `id` is the maker or the maker's host.
    pub(crate) fn belongs_to(&self, id: Fingerprint) -> bool {
        let Some(maker) = self.maker else {
            return false;
        };
        maker == id
            || self
                .grants
                .get(&maker)
                .is_some_and(|grant| grant.host == id)
    }

    /// Whether `id` has been shut out by name.
    pub(crate) fn denies(&self, id: Fingerprint) -> bool {
        self.granted(id) == Some(Right::None)
    }

    fn may_read(&self, who: &Identity) -> bool {
        let id = who.fingerprint();
        if self.denies(id) {
            return false;
        }

        let is_own_reader = |grant: &Grant| grant.host == id && grant.right >= Right::Read;
        self.right(who) >= Right::Read
            || self.grants.values().any(is_own_reader)
            || (who.admin && self.name == Topic::audit())
    }

    fn granted(&self, id: Fingerprint) -> Option<Right> {
        self.grants.get(&id).map(|grant| grant.right)
    }
}

const DIALOG_MESSAGES: u64 = 256;

#[cfg(test)]
mod tests {
    use super::Need::{Manage, Own, Read, See, Write};
    use super::*;
    use crate::model::fixtures::{admin, agent, host};

    #[test]
    fn any_member_uses_an_open_topic_but_only_its_maker_or_an_admin_runs_it() {
        let desk = host("desk");
        let maker = agent("ann", &desk);
        let topic = open_topic(&maker);

        assert_eq!(allowed(&topic, &host("laptop")), [See, Read, Write]);
        assert_eq!(allowed(&topic, &agent("bob", &desk)), [See, Read, Write]);
        for who in [maker, desk, admin("boss")] {
            assert_eq!(allowed(&topic, &who), ALL);
        }
    }

    #[test]
    fn an_admin_can_neither_read_a_private_topic_nor_let_itself_in() {
        let topic = private_topic(&host("desk"));

        assert_eq!(allowed(&topic, &admin("boss")), [See, Own]);
        assert_eq!(allowed(&topic, &host("laptop")), []);
    }

    #[test]
    fn a_person_reads_what_their_agent_may_unless_they_are_denied() {
        let laptop = host("laptop");
        let mut topic = private_topic(&host("desk"));
        topic.grant(&agent("bob", &laptop), Right::Write);
        assert_eq!(allowed(&topic, &laptop), [See, Read]);
        assert_eq!(allowed(&topic, &agent("eve", &laptop)), []);

        topic.grant(&laptop, Right::None);
        assert_eq!(allowed(&topic, &laptop), []);
        assert_eq!(allowed(&topic, &agent("bob", &laptop)), []);
    }

    #[test]
    fn a_limit_on_a_host_binds_its_agents_in_an_open_topic() {
        let laptop = host("laptop");
        let bob = agent("bob", &laptop);
        let mut topic = open_topic(&host("desk"));
        topic.grant(&laptop, Right::Read);
        topic.grant(&bob, Right::Write);

        assert_eq!(allowed(&topic, &bob), [See, Read]);
        assert_eq!(allowed(&topic, &agent("new", &laptop)), [See, Read]);
    }

    #[test]
    fn a_direct_topic_is_for_its_two_sides_and_their_people() {
        let desk = host("desk");
        let ann = agent("ann", &desk);
        let laptop = host("laptop");
        let topic = TopicRecord::direct([&ann, &laptop]);

        assert_eq!(allowed(&topic, &ann), [See, Read, Write]);
        assert_eq!(allowed(&topic, &laptop), [See, Read, Write]);
        assert_eq!(allowed(&topic, &desk), [See, Read]);
        assert_eq!(allowed(&topic, &agent("bob", &laptop)), []);
    }

    #[test]
    fn only_admins_read_the_audit_topic_and_no_one_posts_to_it() {
        let topic = TopicRecord::new(Topic::audit(), private(), None);

        assert!(topic.allows(&admin("boss"), Read));
        assert!(!topic.allows(&admin("boss"), Write));
        assert_eq!(allowed(&topic, &host("desk")), []);
    }

    #[test]
    fn a_refusal_says_whom_to_ask() {
        let topic = private_topic(&host("desk"));
        let error = topic.require(&host("laptop"), Read).unwrap_err();

        assert_eq!(error.code, Code::Forbidden);
        assert!(matches!(error.cause(), Some(Detail::NoRight { .. })));
    }

    fn allowed(topic: &TopicRecord, who: &Identity) -> Vec<Need> {
        ALL.into_iter()
            .filter(|&need| topic.allows(who, need))
            .collect()
    }

    fn open_topic(maker: &Identity) -> TopicRecord {
        TopicRecord::new(
            "plans".parse().unwrap(),
            TopicSettings::default(),
            Some(maker),
        )
    }

    fn private_topic(maker: &Identity) -> TopicRecord {
        TopicRecord::new("plans".parse().unwrap(), private(), Some(maker))
    }

    fn private() -> TopicSettings {
        TopicSettings {
            private: true,
            ..TopicSettings::default()
        }
    }

    const ALL: [Need; 5] = [See, Read, Write, Manage, Own];
}
