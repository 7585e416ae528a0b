//! Finding, listing and describing topics.

use termlink_protocol::api::{
    Access, CreateToken, Sender, Token, TopicInfo, TopicSettings, TopicSummary,
};
use termlink_protocol::{Code, Error, Head, Result, Topic};

use super::Caller;
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;
use crate::service::tokens::Claims;
use crate::{Hub, now};

impl Caller {
    /// A topic, if the caller may have of it what it needs.
    pub(crate) async fn topic(&self, name: &Topic, need: Need) -> Result<TopicRecord> {
        let (topic, _) = self.hub.topic(name).await?;
        topic.require(&self.me, need).map(|()| topic)
    }

    pub(super) async fn list_topics(&self) -> Result<Vec<TopicSummary>> {
        let mut summaries = Vec::new();
        for topic in self.hub.list(schema::topics()).await? {
            if topic.allows(&self.me, Need::See) {
                summaries.push(self.hub.summary(topic).await?);
            }
        }
        summaries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(summaries)
    }

    pub(super) async fn describe(&self, name: &Topic) -> Result<TopicInfo> {
        let topic = self.topic(name, Need::See).await?;
        let mut senders = Vec::new();
        for (id, posts) in self.hub.entries(schema::posts(name)).await? {
            let sender = self.hub.known(id.parse()?).await?.identity;
            senders.push(Sender {
                sender_id: sender.fingerprint(),
                sender: sender.address,
                posts,
            });
        }
        let mut access = Vec::new();
        for (&sender_id, grant) in &topic.grants {
            access.push(Access {
                sender_id,
                sender: self.hub.known(sender_id).await?.identity.address,
                right: grant.right,
            });
        }
        Ok(TopicInfo {
            summary: self.hub.summary(topic).await?,
            access,
            senders,
            receipts: self.hub.read_marks(name).await?,
        })
    }

    pub(super) async fn create_token(
        &self,
        CreateToken { topic, ttl }: CreateToken,
    ) -> Result<Token> {
        self.topic(&topic, Need::Read).await?;
        if ttl == 0 {
            return Err(Code::Invalid.error("a token needs some time to live"));
        }
        let claims = Claims {
            holder: self.me.fingerprint(),
            topic,
            expires: now().saturating_add(ttl),
        };
        Ok(Token {
            token: claims.seal(&self.hub),
            expires: claims.expires,
            ca: self.hub.tls.ca.clone(),
        })
    }
}

impl Hub {
    /// A topic, and whether it is stored yet. A direct topic exists before its first message, so
    /// that its sides can tail it and others cannot tell whether it has one.
    pub(super) async fn topic(&self, name: &Topic) -> Result<(TopicRecord, bool)> {
        if let Some(stored) = self.get(&schema::topic(name)).await? {
            return Ok((named(stored, name)?, true));
        }
        if name.holds_notes() {
            let settings = TopicSettings {
                description: "A repository's handoff notes".to_owned(),
                ..TopicSettings::default()
            };
            return Ok((TopicRecord::new(name.clone(), settings, None), false));
        }
        let [low, high] = name.sides().ok_or_else(|| unknown(name))?;
        let (low, high) = self
            .member(low)
            .await?
            .zip(self.member(high).await?)
            .ok_or_else(|| unknown(name))?;
        Ok((TopicRecord::direct([&low.identity, &high.identity]), false))
    }

    pub(crate) async fn head(&self, topic: &Topic) -> Result<Head> {
        Ok(self.get(&schema::head(topic)).await?.unwrap_or_default())
    }

    pub(super) async fn summary(
        &self,
        TopicRecord { name, settings, .. }: TopicRecord,
    ) -> Result<TopicSummary> {
        let (first_offset, end) = (
            self.floor(&name).await?.offset,
            self.head(&name).await?.next,
        );
        let count = end.saturating_sub(first_offset);
        Ok(TopicSummary {
            name,
            count,
            first_offset,
            latest_offset: (count > 0).then(|| end - 1),
            settings,
        })
    }
}

pub(super) fn named(stored: TopicRecord, name: &Topic) -> Result<TopicRecord> {
    if stored.name == *name {
        return Ok(stored);
    }
    Err(Code::Conflict
        .error(format!("{name} has the same id as another topic"))
        .hint("Use another name."))
}

pub(super) fn unknown(name: &Topic) -> Error {
    let error = Code::UnknownTopic.error(format!("there is no topic {name}"));
    if name.is_reserved() {
        return error;
    }
    let hint = format!("`termlink channel create {name}` makes it. {}", error.hint);
    error.hint(hint)
}
