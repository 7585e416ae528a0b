//! Making and changing topics, and setting who may use them.

use termlink_protocol::api::{
    CreateTopic, Retention, Right, SetRight, SetTopic, Standing, TopicSettings, TopicSummary,
};
use termlink_protocol::limits::{self, TEXT_BYTES};
use termlink_protocol::{Code, Detail, Error, Identity, Result, Topic};

use super::listing::{require_same_name, unknown_topic};
use crate::Hub;
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    /// Makes a topic. Returns false if it exists already.
    pub(crate) async fn create_topic(&self, request: CreateTopic) -> Result<bool> {
        let CreateTopic {
            topic: name,
            settings,
        } = request;
        if name.is_reserved() {
            return Err(Code::Invalid
                .error(format!("only the hub makes topics such as {name}"))
                .hint("Choose a name that does not start with dm:, job:, handoff: or hub:."));
        }
        check_description(&settings.description)?;

        self.hub
            .transact(async |tx| {
                if let Some(existing) = tx.get(&schema::topic(&name)).await? {
                    require_same_name(&existing, &name)?;
                    self.check_existing(&existing, &settings).await?;
                    return Ok(false);
                }

                self.hub.reserve_topic().await?;
                let mut topic =
                    TopicRecord::new(name.clone(), settings.clone(), Some(&self.identity));
                if let Some(mut tombstone) = tx.get(&schema::tombstone(&name)).await? {
                    topic.settings.private |= tombstone.private;
                    // A post may have been under way when that topic was deleted.
                    tombstone.end = self.hub.head(&name).await?.next;
                    tx.put(schema::tombstone(&name), &tombstone);
                }
                tx.put(schema::topic(&name), &topic);
                // If a deleted topic had this name, none of its messages may pass to the new one.
                tx.expire_all(&name).await?;
                if settings.retention != Retention::Forever {
                    tx.schedule_trims(&name, settings.retention);
                }

                Ok(true)
            })
            .await
    }

    /// Sets one member's right in a topic, and returns that member.
    pub(crate) async fn set_right(&self, request: SetRight) -> Result<Identity> {
        let SetRight {
            topic: name,
            target,
            right,
        } = request;

        // With the maker gone, someone must still be able to shut a reader out.
        let is_orphaned = self.hub.is_orphaned(&name).await?;
        let admin_may_step_in = is_orphaned && self.identity.admin && right == Right::None;
        if !admin_may_step_in {
            self.require_topic(&name, Need::Manage).await?;
        }
        let peer = self.hub.identify(target).await?;
        let address = &peer.address;

        self.hub
            .transact(async |tx| {
                let Some(mut topic) = tx.get(&schema::topic(&name)).await? else {
                    return Err(unknown_topic(&name));
                };
                if topic.belongs_to(peer.fingerprint()) && right != Right::Write && !is_orphaned {
                    return Err(Code::Conflict
                        .error(format!(
                            "{address} owns {name}, so their access cannot be changed"
                        ))
                        .hint("Name someone else."));
                }

                topic.grant(&peer, right);
                if topic.right(&peer) != right {
                    let host = &address.host;
                    return Err(Code::Conflict
                        .error(format!("a limit on @{host} binds {address}"))
                        .detail(Detail::HostIsLimited {
                            topic: name.clone(),
                            host: host.clone(),
                        }));
                }

                tx.put(schema::topic(&name), &topic);
                if self.identity.admin {
                    let details = format!("set the right of {address} in {name} to {right:?}");
                    tx.audit(&self.identity, "access", details)?;
                }
                Ok(())
            })
            .await?;
        Ok(peer)
    }

    pub(crate) async fn set_topic(&self, request: SetTopic) -> Result<TopicSummary> {
        let SetTopic {
            topic: name,
            description,
            retention,
        } = request;
        if let Some(description) = &description {
            check_description(description)?;
        }

        let topic = self
            .hub
            .transact(async |tx| {
                let mut topic = self.require_own_topic(tx, &name).await?;

                if let Some(description) = &description {
                    topic.settings.description = description.clone();
                }
                if let Some(retention) = retention {
                    topic.settings.retention = retention;
                    if self.identity.admin {
                        let details = format!("set the retention of {name} to {retention}");
                        tx.audit(&self.identity, "retention", details)?;
                    }
                }

                tx.schedule_trims(&name, topic.settings.retention);
                tx.put(schema::topic(&name), &topic);
                Ok(topic)
            })
            .await?;

        if retention.is_some() {
            self.hub.trim(&name).await?;
            self.hub.sweeps.request_thorough();
        }
        self.hub.summarize(topic).await
    }

    /// Checks that a topic which exists can stand in for the one that was asked for.
    async fn check_existing(&self, existing: &TopicRecord, wanted: &TopicSettings) -> Result<()> {
        self.hub
            .require(existing, &self.identity, Need::See)
            .await?;

        // Someone who asked for privacy must not go on to post in the open.
        if wanted.private && !existing.settings.private {
            return Err(Code::Conflict
                .error(format!(
                    "{} exists, and is open to all members",
                    existing.name
                ))
                .hint("Give the private topic another name."));
        }
        Ok(())
    }

    /// A topic, if this member may change its settings.
    async fn require_own_topic(
        &self,
        tx: &mut Transaction<'_>,
        name: &Topic,
    ) -> Result<TopicRecord> {
        let Some(topic) = tx.get(&schema::topic(name)).await? else {
            return Err(unknown_topic(name));
        };
        require_same_name(&topic, name)?;

        let is_direct = name.sides().is_some();
        if name.is_reserved() && !is_direct {
            return Err(kept_whole(name));
        }
        self.hub.require(&topic, &self.identity, Need::Own).await?;
        Ok(topic)
    }
}

impl Hub {
    /// Whether the topic's maker has been revoked or retired.
    async fn is_orphaned(&self, name: &Topic) -> Result<bool> {
        match self.topic(name).await?.maker {
            Some(maker) => Ok(self.member(maker).await?.standing != Standing::Active),
            None => Ok(false),
        }
    }
}

pub(crate) fn kept_whole(name: &Topic) -> Error {
    Code::Forbidden
        .error(format!("the hub keeps {name} whole"))
        .detail(Detail::KeptWhole)
}

fn check_description(description: &str) -> Result<()> {
    limits::check("bytes in the description", description.len(), TEXT_BYTES)
}
