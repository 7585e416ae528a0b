//! Addressing several agents at once.
//!
//! A group is only a way to name its members at the moment of sending. Each member gets a message
//! of its own, with a receipt of its own.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use futures_util::{StreamExt, stream};
use termlink_protocol::api::{Discover, FilterReaders, Presence};
use termlink_protocol::job::capability;
use termlink_protocol::limits::{self, LIST_ITEMS};
use termlink_protocol::{Address, Code, Detail, Error, Name, Result, Target, Topic};

use crate::{Delivery, Destination, Internal, Observer, Outgoing, SendError};

impl Internal<'_> {
    /// The agents of `group`, other than this one, that have the `needed`
    /// [capability](crate::job::capability). It is an error if there are none.
    pub async fn audience(self, group: &Group, needed: &str, reach: Reach) -> Result<Audience> {
        let filter = Discover {
            name: None,
            tag: group.tag().cloned(),
            all: true,
            project: None,
        };
        let me = self.client.identity().fingerprint();

        let mut audience = Audience::default();
        for agent in self.client.members().discover(filter).await? {
            if agent.fingerprint.is_none_or(|id| id == me) {
                continue;
            }

            let is_able = agent.capabilities.is_empty() || agent.can(needed);
            if !agent.in_groups && !reach.others {
                audience.others += usize::from(is_able && (agent.online || reach.offline));
            } else if !agent.online && !reach.offline {
                audience.offline += usize::from(is_able);
            } else if is_able {
                audience.members.push(agent);
            } else {
                audience.unable += 1;
            }
        }

        if audience.members.is_empty() {
            return Err(audience.no_one(group, needed));
        }
        Ok(audience)
    }

    /// Sends `outgoing` privately to each of `members`, whatever its own destination is.
    ///
    /// All copies have its id, so sending it again reaches only those who lack it.
    pub async fn send_to_each(
        self,
        members: &[Presence],
        mut outgoing: Outgoing,
        files: &[PathBuf],
        observer: &dyn Observer,
    ) -> Result<Vec<GroupReceipt>> {
        self.client.vet(&mut outgoing.drafts).await?;
        if let Some(first) = outgoing.drafts.first_mut() {
            *first = self
                .client
                .attachments()
                .attach(first.clone(), files, observer)
                .await?;
        }

        let sendings: Vec<_> = members
            .iter()
            .map(|member| self.send_copy(member, outgoing.clone()))
            .collect();
        Ok(stream::iter(sendings).buffered(AT_ONCE).collect().await)
    }

    /// The peers whom a post to `topic` mentions. A group stands for those of its agents that are
    /// online and may read the topic.
    pub async fn mentioned(self, topic: &Topic, recipients: &[Recipient]) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for recipient in recipients {
            let peers = match recipient.clone() {
                Recipient::One(target) => vec![target],
                Recipient::Group(group) => self.readers_in(&group, topic).await?,
            };
            for peer in peers {
                if !targets.contains(&peer) {
                    targets.push(peer);
                }
            }
        }

        limits::check("mentions", targets.len(), LIST_ITEMS)?;
        Ok(targets)
    }

    async fn send_copy(self, member: &Presence, mut copy: Outgoing) -> GroupReceipt {
        copy.to = Destination::Peer {
            target: exact_target(member),
            allow_offline: !member.online,
        };
        let outcome = match self.client.sign_and_deliver(&copy).await {
            Ok(delivered) => Ok(self.client.delivery(&copy.to, delivered).await),
            Err(error) => Err(error),
        };
        GroupReceipt {
            target: member.address.clone(),
            outcome,
        }
    }

    async fn readers_in(self, group: &Group, topic: &Topic) -> Result<Vec<Target>> {
        let reach = Reach {
            offline: false,
            others: true,
        };
        let audience = self.audience(group, capability::CONTACT, reach).await?;

        let mut readers = Vec::new();
        for some in audience.members.chunks(LIST_ITEMS) {
            let ids: Vec<_> = some.iter().filter_map(|agent| agent.fingerprint).collect();
            match self
                .client
                .call(FilterReaders::new(topic.clone(), ids.clone()))
                .await
            {
                // The post may make the topic, which is then open to all.
                Err(error) if error.code == Code::UnknownTopic => readers.extend(ids),
                outcome => readers.extend(outcome?),
            }
        }

        if readers.is_empty() {
            return Err(Code::UnknownPeer
                .error(format!(
                    "no agent of {group} that is online may read {topic}"
                ))
                .hint("Nothing was posted. Let them read it, or leave out the mention."));
        }
        Ok(readers.into_iter().map(Target::Fingerprint).collect())
    }
}

/// A target that means this agent even if its name changes hands.
pub(crate) fn exact_target(agent: &Presence) -> Target {
    match agent.fingerprint {
        Some(fingerprint) => Target::Fingerprint(fingerprint),
        None => Target::Address(agent.address.clone()),
    }
}

/// One peer, or a group.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recipient {
    /// An agent or a person.
    One(Target),
    /// Several agents.
    Group(Group),
}

impl FromStr for Recipient {
    type Err = Error;

    /// Takes `all`, `*`, `tag:T` or a [`Target`].
    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        match (lower.as_str(), lower.strip_prefix("tag:")) {
            (ALL | "*", _) => Ok(Self::Group(Group::All)),
            (_, Some(tag)) => Ok(Self::Group(Group::Tag(tag.parse()?))),
            _ => text.parse().map(Self::One),
        }
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(target) => target.fmt(f),
            Self::Group(group) => group.fmt(f),
        }
    }
}

/// A way to name several agents.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Group {
    /// Every agent, written `all` or `*`.
    All,
    /// The agents that have this tag.
    Tag(Name),
}

impl Group {
    fn tag(&self) -> Option<&Name> {
        match self {
            Self::Tag(tag) => Some(tag),
            Self::All => None,
        }
    }
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.tag() {
            Some(tag) => write!(f, "tag:{tag}"),
            None => f.write_str(ALL),
        }
    }
}

/// Which agents of a group to address besides the sender's own that are online.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    /// Those that are offline.
    pub offline: bool,
    /// Those of other people.
    pub others: bool,
}

/// The agents that a group stands for, and how many of it are left out.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Audience {
    /// The agents, by address.
    pub members: Vec<Presence>,
    /// How many are left out because they are offline.
    pub offline: usize,
    /// How many are left out because they do not take this kind of work.
    pub unable: usize,
    /// How many are left out because they are other people's.
    pub others: usize,
}

impl Audience {
    fn no_one(&self, group: &Group, needed: &str) -> Error {
        if self.offline > 0 {
            return Code::PeerOffline.error(format!("each of your agents of {group} is offline"));
        }
        if self.others > 0 {
            let message = format!(
                "{group} means your own agents, and only other people's fit ({})",
                self.others
            );
            return Code::UnknownPeer.error(message).detail(Detail::OnlyOthers);
        }

        let cause = match group.tag() {
            _ if self.unable > 0 => format!("no agent of {group} takes a {needed}"),
            Some(tag) => format!("no other agent has the tag {tag}"),
            None => "there is no other agent".to_owned(),
        };
        Code::UnknownPeer.error(cause).detail(Detail::EmptyGroup)
    }
}

/// What became of one member's copy of a message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GroupReceipt {
    /// The member.
    pub target: Address,
    /// Where its copy is stored, or why that is not known.
    pub outcome: Result<Delivery, SendError>,
}

const ALL: &str = "all";
/// How many copies are on their way at a time.
const AT_ONCE: usize = 32;
