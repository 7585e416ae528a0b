//! Finding, listing and describing topics.

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::{
    Access, FilterReaders, PageTopics, Paged, Sender, TopicInfo, TopicSettings, TopicSummary,
};
use termlink_protocol::limits::{self, LIST_ITEMS};
use termlink_protocol::trust::Level;
use termlink_protocol::{Code, Detail, Draft, Error, Fingerprint, Head, Result, Topic, TopicId};

use crate::Hub;
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;
use crate::service::Principal;
use crate::service::paging::all_pages;

impl Principal {
    /// The topics that this member may see, by name.
    pub(crate) async fn list_topics(&self) -> Result<Vec<TopicSummary>> {
        let mut topics = all_pages(|after| self.visible_topics("", after)).await?;
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(topics)
    }

    pub(crate) async fn page_topics(&self, request: PageTopics) -> Result<Paged<TopicSummary>> {
        self.visible_topics(&request.prefix, request.after).await
    }

    pub(crate) async fn describe(&self, name: Topic) -> Result<TopicInfo> {
        let hub = &self.hub;
        let topic = self.require_topic(&name, Need::See).await?;

        let mut senders = Vec::new();
        for (id, posts) in hub.entries(schema::posts(&name)).await? {
            let sender_id = id.parse()?;
            let sender = hub.member(sender_id).await?.identity.address;
            senders.push(Sender {
                sender_id,
                sender,
                posts,
            });
        }

        let mut access = Vec::new();
        for (&sender_id, grant) in &topic.grants {
            let sender = hub.member(sender_id).await?.identity.address;
            access.push(Access {
                sender_id,
                sender,
                right: grant.right,
            });
        }

        Ok(TopicInfo {
            summary: hub.summarize(topic).await?,
            access,
            senders,
            receipts: hub.read_marks(&name).await?,
            reused_from: hub.first_reused_offset(&name).await?,
        })
    }

    pub(crate) async fn filter_readers(&self, request: FilterReaders) -> Result<Vec<Fingerprint>> {
        limits::check("members", request.members.len(), LIST_ITEMS)?;
        let topic = self.require_topic(&request.topic, Need::Write).await?;

        let mut readers = Vec::new();
        for id in request.members {
            let member = self.hub.member(id).await?;
            let level = self
                .hub
                .trust_level(&self.identity, &member.identity)
                .await?;
            if level >= Level::Mail
                && self
                    .hub
                    .allows(&topic, &member.identity, Need::Read)
                    .await?
            {
                readers.push(id);
            }
        }
        Ok(readers)
    }

    /// A topic, if it allows this member what is needed.
    pub(crate) async fn require_topic(&self, name: &Topic, need: Need) -> Result<TopicRecord> {
        let topic = self.hub.topic(name).await?;
        self.hub.require(&topic, &self.identity, need).await?;
        Ok(topic)
    }

    async fn visible_topics(
        &self,
        prefix: &str,
        after: Option<String>,
    ) -> Result<Paged<TopicSummary>> {
        let hub = &self.hub;
        let page = hub.page_of(schema::topics(), after.as_deref()).await?;

        let mut visible = Vec::new();
        for (_, topic) in page.items {
            if topic.name.as_str().starts_with(prefix)
                && hub.allows(&topic, &self.identity, Need::See).await?
                && !hub.holds_only_probes(&topic.name).await?
            {
                visible.push(hub.summarize(topic));
            }
        }

        // A database answers many look-ups at once much faster than one after another.
        let summaries = stream::iter(visible).buffered(LOOKUPS_AT_ONCE);
        Ok(Paged::new(summaries.try_collect().await?, page.next))
    }
}

impl Hub {
    /// The least that was kept of `topic` when any earlier epoch ended.
    async fn first_reused_offset(&self, topic: &Topic) -> Result<Option<u64>> {
        // A salvage does not know what it has lost.
        if self.get(&schema::salvaged()).await?.is_some() {
            return Ok(Some(0));
        }

        let mut kept = Vec::new();
        for (epoch, _) in self.entries(schema::ended_epochs()).await? {
            let offset = schema::kept_offsets(&epoch).at(TopicId::of(topic));
            kept.push(self.get(&offset).await?.unwrap_or(0));
        }
        Ok(kept.into_iter().min())
    }

    /// Whether a member has used its topic with itself only to test its connection.
    async fn holds_only_probes(&self, topic: &Topic) -> Result<bool> {
        if topic.sides().is_none_or(|[one, other]| one != other) {
            return Ok(false);
        }

        let end = self.head(topic).await?.next;
        let mut next = self.floor(topic).await?.offset;
        while next < end {
            let page = self.page(topic, None, next..end, u64::MAX).await?;
            let mut parts = page.records.iter().flat_map(|record| &record.batch.parts);
            if !parts.all(|part| part.is(Draft::PROBE)) {
                return Ok(false);
            }
            next = page.response.next;
        }
        Ok(true)
    }

    /// Where a topic ends.
    pub(crate) async fn head(&self, topic: &Topic) -> Result<Head> {
        Ok(self.get(&schema::head(topic)).await?.unwrap_or_default())
    }

    /// A topic, whether it is stored or [implied](Self::implied_topic).
    pub(crate) async fn topic(&self, name: &Topic) -> Result<TopicRecord> {
        let (topic, _is_stored) = self.topic_or_implied(name).await?;
        Ok(topic)
    }

    /// A topic, and whether it is stored yet.
    pub(crate) async fn topic_or_implied(&self, name: &Topic) -> Result<(TopicRecord, bool)> {
        if let Some(stored) = self.get(&schema::topic(name)).await? {
            require_same_name(&stored, name)?;
            return Ok((stored, true));
        }

        match self.implied_topic(name).await? {
            Some(implied) => Ok((implied, false)),
            None => Err(unknown_topic(name)),
        }
    }

    pub(crate) async fn summarize(&self, topic: TopicRecord) -> Result<TopicSummary> {
        let first_offset = self.floor(&topic.name).await?.offset;
        let end = self.head(&topic.name).await?.next;
        let count = end.saturating_sub(first_offset);

        Ok(TopicSummary {
            name: topic.name,
            count,
            first_offset,
            latest_offset: (count > 0).then(|| end - 1),
            settings: topic.settings,
        })
    }

    /// A topic that exists before its first message, by its name alone: a repository's notes, an
    /// agent's dialogs, or a direct topic. Its readers can thus tail it, and others cannot tell
    /// whether it is in use.
    async fn implied_topic(&self, name: &Topic) -> Result<Option<TopicRecord>> {
        if name.holds_notes() {
            let settings = TopicSettings {
                description: "A repository's handoff notes".to_owned(),
                private: name.note_space().is_some(),
                ..TopicSettings::default()
            };
            return Ok(Some(TopicRecord::new(name.clone(), settings, None)));
        }

        if let Some(agent) = name.dialogs_of() {
            let agent = self.find_member(agent).await?;
            return Ok(agent.map(|agent| TopicRecord::dialogs(&agent.identity)));
        }

        let Some([low, high]) = name.sides() else {
            return Ok(None);
        };
        let Some(low) = self.find_member(low).await? else {
            return Ok(None);
        };
        let Some(high) = self.find_member(high).await? else {
            return Ok(None);
        };
        Ok(Some(TopicRecord::direct([&low.identity, &high.identity])))
    }
}

/// Topics are stored under a short hash of their name, so two names could lead to one record.
pub(crate) fn require_same_name(stored: &TopicRecord, name: &Topic) -> Result<()> {
    if stored.name == *name {
        return Ok(());
    }
    Err(Code::Conflict
        .error(format!("{name} has the same id as another topic"))
        .hint("Use another name."))
}

pub(crate) fn unknown_topic(name: &Topic) -> Error {
    let error = Code::UnknownTopic.error(format!("there is no topic {name}"));
    if name.is_reserved() {
        return error;
    }

    error.detail(Detail::MissingTopic {
        topic: name.clone(),
    })
}

const LOOKUPS_AT_ONCE: usize = 16;
