//! The model: what the hub should hold, and who may see it. A backup is a clone of it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use termlink_client::job::approval::RequestId;
use termlink_client::job::{self, JobId};
use termlink_client::{ClaimPath, MessageId, Topic};

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) topics: BTreeMap<Topic, TopicState>,
    /// By name: the last topic that was deleted, and who deleted it.
    pub(super) deleted: BTreeMap<Topic, (TopicState, Actor)>,
    /// By name: how often a topic has been deleted.
    pub(super) deletions: BTreeMap<Topic, u32>,
    pub(super) jobs: Vec<JobState>,
    /// By the person at a host: the person who owns it.
    pub(super) owners: BTreeMap<Actor, Actor>,
    /// Those of the hosts whose owner has accepted them.
    pub(super) accepted: BTreeSet<Actor>,
    pub(super) claims: BTreeMap<ClaimPath, Actor>,
    pub(super) revoked: BTreeSet<Actor>,
    /// Every message that was acknowledged, even if it has gone since.
    pub(super) stored: BTreeSet<Marker>,
    pub(super) redacted: BTreeSet<Marker>,
}

impl State {
    pub(super) fn is_active(&self, actor: Actor) -> bool {
        !self.revoked.contains(&actor)
    }

    /// An owner reads what the person at the owned host does, and a person all their own jobs.
    pub(super) fn may_read(&self, actor: Actor, name: &Topic) -> bool {
        let mut owned = self.owners.keys().filter(|&&host| self.owns(actor, host));
        let mut jobs = self.jobs.iter().filter(|job| job.id.topic() == *name);
        self.may_read_unaided(actor, name)
            || owned.any(|&person| self.may_read_unaided(person, name))
            || jobs.any(|job| self.controls(actor, job))
    }

    /// The person at the host of `actor`, and those at the hosts above it.
    pub(super) fn chain(&self, actor: Actor) -> Vec<Actor> {
        let accepted_owner = |host: &Actor| self.accepted.contains(host).then(|| self.owners[host]);
        std::iter::successors(Some(Actor::Person(actor.host())), accepted_owner).collect()
    }

    pub(super) fn are_one_person(&self, one: Actor, other: Actor) -> bool {
        self.chain(one).last() == self.chain(other).last()
    }

    pub(super) fn owns(&self, owner: Actor, host: Actor) -> bool {
        self.owners.get(&host) == Some(&owner) || self.is_above(owner, host)
    }

    pub(super) fn controls(&self, actor: Actor, job: &JobState) -> bool {
        !actor.is_agent() && self.are_one_person(actor, job.requester)
    }

    pub(super) fn unlink(&mut self, host: Actor) {
        self.owners.remove(&host);
        self.accepted.remove(&host);
    }

    /// Whether a message is unread in the inbox of `reader`, which has the mail to the hosts below it too.
    pub(super) fn is_unread(&self, message: &Stored, reader: Actor) -> bool {
        let is_own = message.author == reader && !message.is_from_hub;
        message.unread_by.is_some_and(|recipient| {
            recipient == reader || (self.is_above(reader, recipient) && !is_own)
        })
    }

    fn is_above(&self, owner: Actor, host: Actor) -> bool {
        !host.is_agent() && self.chain(host)[1..].contains(&owner)
    }

    /// The claims whose holders are not revoked, by path.
    pub(super) fn held_claims(&self) -> impl Iterator<Item = (&ClaimPath, Actor)> {
        let all = self.claims.iter().map(|(path, &holder)| (path, holder));
        all.filter(|&(_, holder)| self.is_active(holder))
    }

    /// A person reads what the host's agent may. Once that is revoked, only its direct topics.
    fn may_read_unaided(&self, actor: Actor, name: &Topic) -> bool {
        let Some(topic) = self.topics.get(name) else {
            return false;
        };

        let agent = actor.agent_of_host();
        let agent_counts = self.is_active(agent) || name.sides().is_some();
        self.may_post(actor, name)
            || (agent_counts && topic.members.contains(&agent) && self.is_active(actor))
    }

    pub(super) fn may_post(&self, actor: Actor, name: &Topic) -> bool {
        let topic = self.topics.get(name);
        let is_let_in = topic.is_some_and(|topic| !topic.private || topic.members.contains(&actor));
        is_let_in && self.is_active(actor)
    }

    /// Makes a topic. It goes on from a deleted one of that name, and is private if that was.
    pub(super) fn create(&mut self, name: &Topic, members: &[Actor], private: bool) {
        let earlier = self.deleted.get(name).map(|(topic, _)| topic);
        let start = earlier.map_or(0, |topic| topic.next);
        let topic = TopicState {
            maker: (!name.is_reserved()).then_some(members[0]),
            private: private || earlier.is_some_and(|topic| topic.private),
            members: members.iter().copied().collect(),
            keep: None,
            floor: start,
            next: start,
            messages: Vec::new(),
        };
        self.topics.entry(name.clone()).or_insert(topic);
    }

    pub(super) fn add_member(&mut self, name: &Topic, member: Actor) {
        self.topics.get_mut(name).unwrap().members.insert(member);
    }

    pub(super) fn delete(&mut self, name: &Topic, by: Actor) {
        if let Some(topic) = self.topics.remove(name) {
            self.deleted.insert(name.clone(), (topic, by));
            *self.deletions.entry(name.clone()).or_default() += 1;
        }
    }

    /// Adds a message at the end of its topic, and returns it.
    pub(super) fn append(
        &mut self,
        name: &Topic,
        author: Actor,
        marker: Option<Marker>,
    ) -> &mut Stored {
        if let Some(marker) = marker {
            assert!(self.stored.insert(marker), "{marker} is stored twice");
        }

        let topic = self.topics.get_mut(name).unwrap();
        let id = MessageId::new(name, topic.next);
        topic.next += 1;
        topic.trim();

        topic.messages.push_mut(Stored {
            id,
            topic: name.clone(),
            author,
            marker,
            unread_by: None,
            has_file: false,
            is_from_hub: false,
        })
    }

    /// The messages that must still be there.
    pub(super) fn kept(&self) -> impl Iterator<Item = &Stored> {
        self.messages().filter(|message| self.is_kept(message))
    }

    pub(super) fn is_kept(&self, message: &Stored) -> bool {
        message.id.offset >= self.topics[&message.topic].floor
    }

    /// The message with this marker, even if it may have expired.
    pub(super) fn find(&self, marker: Marker) -> Option<&Stored> {
        self.messages()
            .find(|message| message.marker == Some(marker))
    }

    pub(super) fn at(&self, id: MessageId) -> Option<&Stored> {
        self.messages().find(|message| message.id == id)
    }

    pub(super) fn mark_read(&mut self, id: MessageId, reader: Actor) {
        let is_readers = self
            .at(id)
            .is_some_and(|message| self.is_unread(message, reader));
        for message in self
            .topics
            .values_mut()
            .flat_map(|topic| &mut topic.messages)
        {
            if message.id == id && is_readers {
                message.unread_by = None;
            }
        }
    }

    fn messages(&self) -> impl Iterator<Item = &Stored> {
        self.topics.values().flat_map(|topic| &topic.messages)
    }
}

#[derive(Clone)]
pub(super) struct TopicState {
    pub(super) maker: Option<Actor>,
    pub(super) private: bool,
    pub(super) members: BTreeSet<Actor>,
    /// How many messages its retention keeps.
    pub(super) keep: Option<u64>,
    /// The hub trims in the background, so the messages below this may or may not be gone.
    pub(super) floor: u64,
    pub(super) next: u64,
    pub(super) messages: Vec<Stored>,
}

impl TopicState {
    pub(super) fn trim(&mut self) {
        if let Some(keep) = self.keep {
            self.floor = self.floor.max(self.next.saturating_sub(keep));
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub(super) id: MessageId,
    pub(super) topic: Topic,
    pub(super) author: Actor,
    /// `None` for the record of a redaction, an approver's answer, and a group message's copy.
    pub(super) marker: Option<Marker>,
    /// Its recipient, until that has read it.
    pub(super) unread_by: Option<Actor>,
    pub(super) has_file: bool,
    /// Whether the hub wrote it after a restore. Its `author` then means nothing.
    pub(super) is_from_hub: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct JobState {
    pub(super) id: JobId,
    pub(super) requester: Actor,
    pub(super) target: Actor,
    pub(super) state: job::State,
    /// Its latest request for approval, which is open while the job requires input.
    pub(super) last_request: Option<RequestId>,
}

/// A text that is in one message and nowhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Marker(pub(super) u32);

impl Marker {
    /// The content of the message's attachment.
    pub(super) fn file_content(self) -> String {
        format!("attached{:04}", self.0)
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "marker{:04}", self.0)
    }
}

/// Each host has its person and one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Actor {
    Person(usize),
    Agent(usize),
}

impl Actor {
    pub(super) const ADMIN: Self = Self::Person(0);
    pub(super) const ALL: [Self; 6] = [
        Self::Person(0),
        Self::Person(1),
        Self::Person(2),
        Self::Agent(0),
        Self::Agent(1),
        Self::Agent(2),
    ];

    pub(super) fn host(self) -> usize {
        match self {
            Self::Person(host) | Self::Agent(host) => host,
        }
    }

    pub(super) fn agent_of_host(self) -> Self {
        Self::Agent(self.host())
    }

    pub(super) fn is_agent(self) -> bool {
        matches!(self, Self::Agent(_))
    }
}

/// The id of the repository of all claims.
pub(super) const REPOSITORY: &str = "app";
