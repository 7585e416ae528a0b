//! Applies the rules of [`access`](crate::model::access) with each member's present standing.

use std::borrow::Cow;

use termlink_protocol::api::Standing;
use termlink_protocol::job::JobId;
use termlink_protocol::{Fingerprint, Identity, Result};

use crate::Hub;
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;

impl Hub {
    /// Whether `who` may do this with a topic.
    pub(crate) async fn allows(
        &self,
        topic: &TopicRecord,
        who: &Identity,
        need: Need,
    ) -> Result<bool> {
        let own_view = self.without_revoked_agents(topic, who).await?;
        Ok(own_view.allows(who, need) || self.allows_as_person(topic, who, need).await?)
    }

    /// Like [`allows`](Self::allows), but a refusal is an error that says what to do about it.
    pub(crate) async fn require(
        &self,
        topic: &TopicRecord,
        who: &Identity,
        need: Need,
    ) -> Result<()> {
        let own_view = self.without_revoked_agents(topic, who).await?;
        match own_view.require(who, need) {
            Err(_) if self.allows_as_person(topic, who, need).await? => Ok(()),
            outcome => outcome,
        }
    }

    /// What a member may do because of its person's other hosts.
    async fn allows_as_person(
        &self,
        topic: &TopicRecord,
        who: &Identity,
        need: Need,
    ) -> Result<bool> {
        if let Some(space) = topic.name.note_space() {
            return Ok(need != Need::Manage && self.note_spaces(who).await?.contains(&space));
        }

        if let (Some(agent), Need::See | Need::Read | Need::Write) = (topic.name.dialogs_of(), need)
        {
            let agent = self.member(agent).await?.identity;
            return Ok(who.address.agent.is_none() && self.are_one_person(who, &agent).await?);
        }

        // The mail to a host reaches its owner, who must be able to answer it.
        if let (Some(sides), Need::Write) = (topic.name.sides(), need) {
            let below = self.hosts_below(who).await?;
            return Ok(below.iter().any(|host| sides.contains(&host.fingerprint())));
        }

        if let (Some(id), Need::See | Need::Read) = (JobId::of(&topic.name), need)
            && let Some(record) = self.get(&schema::job(id)).await?
            && (self.controls(who, &record.job).await?
                || self.has_successor_of(who, &record).await?)
        {
            return Ok(true);
        }
        self.allows_as_owner(topic, who, need).await
    }

    /// An owner reads what the people at its hosts read, unless the topic denies the owner by name.
    async fn allows_as_owner(
        &self,
        topic: &TopicRecord,
        who: &Identity,
        need: Need,
    ) -> Result<bool> {
        if !matches!(need, Need::See | Need::Read) || topic.denies(who.fingerprint()) {
            return Ok(false);
        }

        for host in self.owned_hosts(who).await? {
            if self
                .without_revoked_agents(topic, &host)
                .await?
                .allows(&host, need)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A host reads what its agents may read, but not through an agent that is revoked.
    async fn without_revoked_agents<'a>(
        &self,
        topic: &'a TopicRecord,
        who: &Identity,
    ) -> Result<Cow<'a, TopicRecord>> {
        let mut topic = Cow::Borrowed(topic);

        // A direct topic takes no posts once a side is revoked, so its host keeps the history.
        if topic.name.sides().is_some() {
            return Ok(topic);
        }

        for agent in topic.read_through(who) {
            if self.was_revoked(agent).await? {
                topic.to_mut().shut_out(agent);
            }
        }
        Ok(topic)
    }

    async fn was_revoked(&self, agent: Fingerprint) -> Result<bool> {
        match self.member(agent).await?.standing {
            Standing::Active => Ok(false),
            Standing::Revoked => Ok(true),
            Standing::Retired => Ok(self.get(&schema::was_revoked(agent)).await?.is_some()),
        }
    }
}
