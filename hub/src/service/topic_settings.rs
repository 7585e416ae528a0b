//! Making, changing and deleting topics, and setting who may use them.

use termlink_protocol::api::{
    CreateTopic, Retention, Right, SetRight, SetTopic, Standing, TopicSummary,
};
use termlink_protocol::limits::{self, TEXT_BYTES};
use termlink_protocol::{Code, Identity, Result, Topic};

use super::Caller;
use super::topics::{named, unknown};
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;
use crate::service::transaction::Transaction;

impl Caller {
    pub(super) async fn create_topic(
        &self,
        CreateTopic { topic, settings }: CreateTopic,
    ) -> Result<bool> {
        if topic.is_reserved() {
            return Err(Code::Invalid
                .error(format!("only the hub makes topics such as {topic}"))
                .hint("Choose a name that does not start with dm:, job:, handoff: or hub:."));
        }
        limits::check(
            "bytes in the description",
            settings.description.len(),
            TEXT_BYTES,
        )?;
        loop {
            let mut change = self.hub.transaction();
            if let Some(existing) = change.get(&schema::topic(&topic)).await? {
                let existing = named(existing, &topic)?;
                existing.require(&self.me, Need::See)?;
                // Someone who asked for privacy must not go on to post in the open.
                if settings.private && !existing.settings.private {
                    return Err(Code::Conflict
                        .error(format!("{topic} exists, and is open to all members"))
                        .hint("Give the private topic another name."));
                }
                return Ok(false);
            }
            let record = TopicRecord::new(topic.clone(), settings.clone(), Some(&self.me));
            self.hub.room_for_topic().await?;
            change.put(schema::topic(&topic), &record);
            // Nothing of a deleted topic's may pass to the new holder of its name.
            change.empty(&topic).await?;
            if settings.retention != Retention::Forever {
                change.schedule(&topic, settings.retention);
            }
            if change.commit().await? {
                return Ok(true);
            }
        }
    }

    pub(super) async fn set_right(
        &self,
        SetRight {
            topic: name,
            target,
            right,
        }: SetRight,
    ) -> Result<Identity> {
        let orphaned = match self.hub.topic(&name).await?.0.maker {
            Some(maker) => self.hub.known(maker).await?.standing != Standing::Active,
            None => false,
        };
        // With the maker gone, someone must still be able to shut a reader out.
        if !(orphaned && self.me.admin && right == Right::None) {
            self.topic(&name, Need::Manage).await?;
        }
        let peer = self.hub.resolve(&target).await?.identity;
        loop {
            let mut change = self.hub.transaction();
            let mut topic = change
                .get(&schema::topic(&name))
                .await?
                .ok_or_else(|| unknown(&name))?;
            if topic.belongs_to(peer.fingerprint()) && right != Right::Write && !orphaned {
                return Err(Code::Conflict
                    .error(format!(
                        "{name} belongs to {}, who keeps its rights",
                        peer.address
                    ))
                    .hint("Name someone else."));
            }
            topic.grant(&peer, right);
            if topic.right(&peer) != right {
                let host = &peer.address.host;
                return Err(Code::Conflict
                    .error(format!("a limit on @{host} binds {}", peer.address))
                    .hint(format!(
                        "First run `termlink channel allow {name} @{host}`."
                    )));
            }
            change.put(schema::topic(&name), &topic);
            if self.me.admin {
                change.audit(
                    &self.me,
                    "access",
                    format_args!("set the right of {} in {name} to {right:?}", peer.address),
                )?;
            }
            if change.commit().await? {
                return Ok(peer);
            }
        }
    }

    pub(super) async fn set_topic(
        &self,
        SetTopic {
            topic: name,
            description,
            retention,
        }: SetTopic,
    ) -> Result<TopicSummary> {
        limits::check(
            "bytes in the description",
            description.as_ref().map_or(0, String::len),
            TEXT_BYTES,
        )?;
        let topic = loop {
            let mut change = self.hub.transaction();
            let mut topic = self.own(&mut change, &name).await?;
            let settings = &mut topic.settings;
            settings.description = description
                .clone()
                .unwrap_or_else(|| settings.description.clone());
            settings.retention = retention.unwrap_or(settings.retention);
            change.schedule(&name, settings.retention);
            if let Some(retention) = retention.filter(|_| self.me.admin) {
                change.audit(
                    &self.me,
                    "retention",
                    format_args!("set the retention of {name} to {retention}"),
                )?;
            }
            change.put(schema::topic(&name), &topic);
            if change.commit().await? {
                break topic;
            }
        };
        if retention.is_some() {
            self.hub.trim(&name).await?;
            self.hub.sweep.purge();
        }
        self.hub.summary(topic).await
    }

    pub(super) async fn delete_topic(&self, name: &Topic) -> Result<()> {
        if *name == Topic::lobby() {
            return Err(Code::Forbidden
                .error(format!("{name} is where all agents meet, and stays"))
                .hint(format!(
                    "Trim it with `termlink channel set {name} --retention latest`."
                )));
        }
        loop {
            let mut change = self.hub.transaction();
            self.own(&mut change, name).await?;
            change.empty(name).await?;
            change.delete(schema::topic(name));
            change.schedule(name, Retention::Latest);
            for folder in [
                schema::posts(name),
                schema::cursors(name),
                schema::furthest_mail(name),
            ] {
                change.clear(folder).await?;
            }
            if self.me.admin {
                change.audit(&self.me, "delete", format_args!("deleted the topic {name}"))?;
            }
            if change.commit().await? {
                self.hub.sweep.purge();
                return Ok(());
            }
        }
    }

    /// A topic, if the caller may change or delete it.
    async fn own(&self, change: &mut Transaction<'_>, name: &Topic) -> Result<TopicRecord> {
        let topic = named(
            change
                .get(&schema::topic(name))
                .await?
                .ok_or_else(|| unknown(name))?,
            name,
        )?;
        if name.is_reserved() && name.sides().is_none() {
            return Err(Code::Forbidden
                .error(format!("the hub keeps {name} whole"))
                .hint("`termlink channel redact` erases a message's body."));
        }
        topic.require(&self.me, Need::Own).map(|()| topic)
    }
}
