//! Deleting a topic, and what its name means afterwards.

use termlink_protocol::api::{Delivered, Retention};
use termlink_protocol::job::JobId;
use termlink_protocol::{BatchId, Code, Detail, Result, Topic};

use super::listing::{require_same_name, unknown_topic};
use super::settings::kept_whole;
use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;
use crate::model::tombstone::Tombstone;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    /// Deletes a topic. With a `deletion` id, a repeat leaves a later topic of that name alone.
    pub(crate) async fn delete_topic(&self, name: Topic, deletion: Option<BatchId>) -> Result<()> {
        let me = &self.identity;
        require_deletable(&name)?;

        let is_deleted = self
            .hub
            .transact(async |tx| {
                let stored = tx.get(&schema::topic(&name)).await?;

                if let Some(last) = tx.get(&schema::tombstone(&name)).await?
                    && last.deleted_by == me.fingerprint()
                {
                    let is_same_request = deletion.is_some() && deletion == last.deletion;
                    if is_same_request || stored.is_none() {
                        return Ok(false);
                    }
                }

                let topic = stored.ok_or_else(|| unknown_topic(&name))?;
                require_same_name(&topic, &name)?;
                self.hub.require(&topic, me, Need::Own).await?;

                tx.remove_topic(&name).await?;
                let tombstone = Tombstone {
                    end: self.hub.head(&name).await?.next,
                    private: topic.settings.private,
                    deleted_by: me.fingerprint(),
                    deletion,
                };
                tx.put(schema::tombstone(&name), &tombstone);
                if me.admin {
                    tx.audit(me, "delete", format!("deleted the topic {name}"))?;
                }

                Ok(true)
            })
            .await?;

        if is_deleted {
            self.hub.sweeps.request_thorough();
        }
        Ok(())
    }
}

impl Hub {
    /// Fails if the original of a duplicate went with a deleted topic, and so is not delivered.
    pub(crate) async fn require_not_deleted(&self, original: &Delivered) -> Result<()> {
        let name = &original.topic;
        if original.offset >= self.floor(name).await?.offset {
            return Ok(());
        }

        let end = match self.get(&schema::tombstone(name)).await? {
            Some(tombstone) => tombstone.end,
            None => self.first_counted_offset(name).await?,
        };
        if original.offset >= end {
            return Ok(());
        }

        Err(Code::Conflict
            .error(format!(
                "this id belongs to offset {} of {name}, which has been deleted",
                original.offset
            ))
            .detail(Detail::IdReused))
    }

    /// Where the present topic of this name began, for data from a hub that left no tombstones.
    /// The authors' counts tell it, since a deletion clears them and an expiry does not.
    async fn first_counted_offset(&self, name: &Topic) -> Result<u64> {
        let end = self.head(name).await?.next;
        let counted: u64 = self.list(schema::posts(name)).await?.iter().sum();
        Ok(end.saturating_sub(counted))
    }
}

impl Transaction<'_> {
    /// Removes a topic with its read positions, and lets all its messages expire.
    pub(crate) async fn remove_topic(&mut self, name: &Topic) -> Result<()> {
        self.expire_all(name).await?;
        self.delete(schema::topic(name));
        // A post may be under way, so the sweeps go on trimming the topic for a while.
        self.schedule_trims(name, Retention::Latest);

        self.clear(schema::posts(name)).await?;
        self.clear(schema::cursors(name)).await?;
        self.clear(schema::furthest_mail(name)).await
    }
}

/// Of the topics that the hub makes, only direct topics and those of notes can be deleted.
fn require_deletable(name: &Topic) -> Result<()> {
    if *name == Topic::lobby() {
        return Err(Code::Forbidden
            .error(format!(
                "{name} is the hub's shared topic and cannot be deleted"
            ))
            .detail(Detail::SharedTopic {
                topic: name.clone(),
            }));
    }
    if let Some(job) = JobId::of(name) {
        return Err(kept_whole(name).detail(Detail::JobTopic { job }));
    }
    if name.is_reserved() && name.sides().is_none() && !name.holds_notes() {
        return Err(kept_whole(name));
    }
    Ok(())
}
