//! Repeating in a restored backup what had been undone in the data that it replaces.
//!
//! Only what takes something away is repeated. The hub does not serve yet, so no commit goes stale.

use std::collections::BTreeMap;

use serde::Serialize;
use termlink_protocol::api::{Member, NoteEvent, Standing};
use termlink_protocol::job::State;
use termlink_protocol::{BatchId, Draft, Identity, Part, Result, Topic};

use super::EarlierData;
use crate::Hub;
use crate::model::access::TopicRecord;
use crate::model::schema;
use crate::model::tombstone::Tombstone;
use crate::store::Reclaim;
use crate::util::now;

/// How much a restore has kept undone that the backup would have brought back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KeptUndone {
    /// Hosts and agents that were revoked or retired.
    pub revocations: u64,
    /// Rights in topics that were taken away, and people who have lowered their trust.
    pub denials: u64,
    /// Hosts that no longer had the owner of the backup.
    pub dropped_owners: u64,
    /// Messages that were redacted, and versions of notes that were pruned.
    pub redactions: u64,
    /// Topics, jobs and notes that were deleted.
    pub deletions: u64,
    /// Jobs that were canceled.
    pub cancellations: u64,
}

impl Hub {
    /// `later` is `earlier` again, unless that is older than the backup. What can be reversed, such
    /// as a denial, counts only then.
    pub(super) async fn carry_over(
        &self,
        earlier: &EarlierData,
        later: Option<&EarlierData>,
        kept: &mut KeptUndone,
    ) -> Result<()> {
        kept.revocations += self.carry_standings(earlier).await?;
        self.keep_an_admin(earlier).await?;

        if let Some(later) = later {
            kept.dropped_owners += self.carry_dropped_owners(later).await?;
            kept.denials += self.carry_distrust(later).await?;
            self.carry_jobs(later, kept).await?;
            self.carry_topics(later, kept).await?;
            kept.deletions += self.carry_deleted_notes(later).await?;
        }

        for (topic, offsets) in &earlier.redacted {
            let mut offsets = offsets.clone();
            offsets.retain(|_, batch| batch.is_some() || later.is_some());
            kept.redactions += self.carry_redactions(topic, offsets).await?;
        }

        // What is deleted or has expired may have been redacted first.
        self.store.reclaim(Reclaim::Thorough, now()).await?;
        Ok(())
    }

    async fn carry_standings(&self, earlier: &EarlierData) -> Result<u64> {
        let mut count = 0;

        for Member {
            identity, standing, ..
        } in earlier.members()
        {
            let was_revoked = schema::was_revoked(identity.fingerprint());
            let mut has_changed = false;
            if standing == Standing::Revoked || earlier.get(&was_revoked).is_some() {
                let revoked = self.revoke_again(std::slice::from_ref(&identity)).await?;
                has_changed = !revoked.is_empty();
            }
            if standing == Standing::Retired {
                has_changed |= self.retire_again(&identity).await?;
            }
            count += u64::from(has_changed);
        }
        Ok(count)
    }

    async fn retire_again(&self, who: &Identity) -> Result<bool> {
        let mut tx = self.transaction();
        if tx.retire_member(who).await? == Standing::Retired {
            return Ok(false);
        }

        tx.end_links(who.fingerprint()).await?;
        tx.delete(schema::ephemeral_hosts().at(who.fingerprint()));
        tx.commit().await
    }

    /// If every admin of the backup has been revoked since, those who took over come along.
    async fn keep_an_admin(&self, earlier: &EarlierData) -> Result<()> {
        let is_admin =
            |member: &Member| member.identity.admin && member.standing == Standing::Active;
        if self.roster("@").await?.iter().any(is_admin) {
            return Ok(());
        }

        for admin in earlier.members().into_iter().filter(is_admin) {
            if self
                .find_member(admin.identity.fingerprint())
                .await?
                .is_none()
            {
                let mut tx = self.transaction();
                tx.put_forgotten_member(&admin).await?;
                tx.commit().await?;
            }
        }
        Ok(())
    }

    async fn carry_redactions(
        &self,
        topic: &Topic,
        redacted: BTreeMap<u64, Option<BatchId>>,
    ) -> Result<u64> {
        let floor = self.floor(topic).await?.base.next;
        let mut offsets = Vec::new();
        for (&offset, &batch) in redacted.range(floor..) {
            if self.has_body(topic, offset, batch).await? {
                offsets.push(offset);
            }
        }
        if offsets.is_empty() {
            return Ok(0);
        }

        for &offset in &offsets {
            let mut tx = self.transaction();
            tx.announce(topic.clone(), Draft::redaction(offset))?;
            tx.commit().await?;
        }
        // One call rewrites each segment once. The second then only has files and jobs to see to.
        self.store.erase_many(topic, &offsets).await?;
        for &offset in &offsets {
            self.erase(topic, offset).await?;
        }
        Ok(offsets.len() as u64)
    }

    /// After an earlier restore, another message may have had that offset. `batch` tells them apart.
    async fn has_body(&self, topic: &Topic, offset: u64, batch: Option<BatchId>) -> Result<bool> {
        let offsets = offset..offset.saturating_add(1);
        let Some(record) = self.store.read(topic, offsets).await?.pop() else {
            return Ok(false);
        };

        let is_same = batch.is_none_or(|batch| batch == record.batch.id);
        let has_body = record.parts().any(|(at, part)| {
            let is_kept = matches!(part, Part::Shown { body, .. } if body.bytes().is_some());
            at == offset && is_kept && !part.is(Draft::REDACTION)
        });
        Ok(is_same && has_body)
    }

    async fn carry_dropped_owners(&self, later: &EarlierData) -> Result<u64> {
        let mut count = 0;
        for ownership in self.list(schema::owners()).await? {
            let since = later.get(&schema::owners().at(ownership.host()));
            let is_kept = since.is_some_and(|since| {
                let was_unaccepted = ownership.acceptance.is_some() && since.acceptance.is_none();
                since.owner_id == ownership.owner_id && !was_unaccepted
            });
            if !is_kept {
                let mut tx = self.transaction();
                tx.end_ownership(ownership.host()).await?;
                tx.commit().await?;
                count += 1;
            }
        }
        Ok(count)
    }

    async fn carry_distrust(&self, later: &EarlierData) -> Result<u64> {
        let mut count = 0;
        for Member { identity, .. } in self.roster("@").await? {
            let host = identity.fingerprint();
            if self.top_of(host).await? != host {
                continue;
            }

            // The host may have come under an owner since.
            let mut top = host;
            while let Some(link) = later.get(&schema::owners().at(top))
                && link.acceptance.is_some()
            {
                top = link.owner_id;
            }
            let since = later.get(&schema::persons().at(top)).unwrap_or_default();

            let before = self.person_record(host).await?;
            let mut person = before.clone();
            person.keep_distrust(&since);
            if person != before {
                let mut tx = self.transaction();
                tx.put(schema::persons().at(host), &person);
                tx.commit().await?;
                count += 1;
            }
        }
        Ok(count)
    }

    async fn carry_jobs(&self, later: &EarlierData, kept: &mut KeptUndone) -> Result<()> {
        for record in self.list(schema::jobs()).await? {
            let id = record.job.id;
            match later.get(&schema::job(id)) {
                Some(since) if since.job.state == State::Canceled => {
                    kept.cancellations += u64::from(self.cancel_job_again(id).await?);
                }
                // Only a deletion gives a job's topic a floor.
                None if later.get(&schema::floor(&id.topic())).is_some() => {
                    kept.deletions += u64::from(self.delete_job_again(id).await?);
                }
                _ => {}
            }
        }
        Ok(())
    }

    async fn carry_topics(&self, later: &EarlierData, kept: &mut KeptUndone) -> Result<()> {
        for topic in self.list(schema::topics()).await? {
            let tombstone = schema::tombstone(&topic.name);
            let in_backup = self.get(&tombstone).await?;
            let is_new = |since: &Tombstone| {
                in_backup.is_none_or(|old| {
                    since.end > old.end || (since.end == old.end && since.deletion != old.deletion)
                })
            };

            if let Some(since) = later.get(&tombstone).filter(is_new) {
                self.delete_topic_again(&topic, since).await?;
                kept.deletions += 1;
            } else if !topic.name.is_reserved() || topic.name == Topic::lobby() {
                kept.denials += self.carry_denials(later, topic).await?;
            }
        }
        Ok(())
    }

    async fn delete_topic_again(&self, topic: &TopicRecord, since: Tombstone) -> Result<()> {
        let tombstone = Tombstone {
            end: self.head(&topic.name).await?.next,
            ..since
        };

        let mut tx = self.transaction();
        tx.remove_topic(&topic.name).await?;
        tx.put(schema::tombstone(&topic.name), &tombstone);
        tx.commit().await?;
        Ok(())
    }

    async fn carry_denials(&self, later: &EarlierData, mut topic: TopicRecord) -> Result<u64> {
        let Some(since) = later.get(&schema::topic(&topic.name)) else {
            return Ok(0);
        };

        let mut count = 0;
        for (id, grant) in topic.denials_in(&since) {
            let Some(denied) = later.member(id) else {
                continue;
            };

            let mut tx = self.transaction();
            if tx.member_or_new_agent(&denied.identity).await?.is_some() {
                topic.grants.insert(id, grant);
                tx.put(schema::topic(&topic.name), &topic);
                tx.commit().await?;
                count += 1;
            }
        }
        Ok(count)
    }

    async fn carry_deleted_notes(&self, later: &EarlierData) -> Result<u64> {
        let mut count = 0;
        for ((topic, branch, slug), event) in &later.notes {
            if !event.deleted {
                continue;
            }

            self.index_notes(topic).await?;
            let entry = schema::note_entries(topic).at(schema::note_id(branch, slug));
            if self.get(&entry).await?.is_none_or(|note| note.deleted) {
                continue;
            }

            let deletion = Draft::new(NoteEvent::DELETE, format!("deleted {slug}"))
                .with(NoteEvent::BRANCH, branch)
                .with(NoteEvent::SLUG, slug);
            let mut tx = self.transaction();
            tx.announce(topic.clone(), deletion)?;
            tx.commit().await?;
            count += 1;
        }
        Ok(count)
    }
}
