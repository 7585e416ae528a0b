//! Erasing old versions of notes, on request or by the hub's setting.
//!
//! A version is pruned as a message is redacted: its text goes, and its place in the hash chain
//! stays. So the topic still verifies, and every version keeps its number.

use termlink_protocol::api::{PruneNotes, PrunedNotes};
use termlink_protocol::limits::BATCH_MESSAGES;
use termlink_protocol::{
    Batch, BatchId, Draft, Identity, Millis, Part, Record, Result, Topic, Verified,
};

use crate::Hub;
use crate::model::access::Need;
use crate::model::schema::{self, OldVersion};
use crate::service::Principal;
use crate::service::expiry::retention::Sweep;
use crate::util::now;

impl Principal {
    pub(crate) async fn prune_notes(&self, request: PruneNotes) -> Result<PrunedNotes> {
        let me = &self.identity;
        self.require_topic(&request.topic, Need::Write).await?;
        self.hub.index_notes(&request.topic).await?;

        let pruned = self.hub.prune_some(&request, Some(me)).await?;
        if me.admin && pruned.erased > 0 {
            let details = format!("erased {} old versions in {}", pruned.erased, request.topic);
            let mut tx = self.hub.transaction();
            tx.audit(me, "prune", details)?;
            tx.commit().await?;
        }
        Ok(pruned)
    }
}

impl Hub {
    /// Keeps the indexes of notes up to date, and erases the versions that are past their time.
    pub(crate) async fn expire_notes(&self, sweep: &Sweep) -> Result<()> {
        for topic in sweep.topics.iter().filter(|topic| topic.holds_notes()) {
            self.try_to_sweep_notes(topic).await;
        }

        let may_be_due = sweep.all_topics && self.options.keep_note_versions.is_some();
        if !may_be_due && !sweep.thorough {
            return Ok(());
        }

        let mut after = None;
        loop {
            let heads = schema::heads().starting(NOTES_PREFIX);
            let page = self.page_of(heads, after.as_deref()).await?;
            for (name, _) in page.items {
                self.try_to_sweep_notes(&name.parse()?).await;
            }

            after = page.next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// One repository's failure must not keep the rest of the sweep from running.
    async fn try_to_sweep_notes(&self, topic: &Topic) {
        if let Err(error) = self.sweep_notes(topic).await {
            tracing::warn!("the notes in {topic} are not swept for now: {error}");
        }
    }

    async fn sweep_notes(&self, topic: &Topic) -> Result<()> {
        self.index_notes(topic).await?;
        let Some(keep) = self.options.keep_note_versions else {
            return Ok(());
        };

        let mut request = PruneNotes::new(topic.clone());
        request.older_than = Some(Millis::try_from(keep.as_millis()).unwrap_or(Millis::MAX));
        // The rest waits for the next sweep, so that other topics expire meanwhile.
        if self.prune_some(&request, None).await?.next.is_some() {
            self.sweeps.request_trim(topic);
        }
        Ok(())
    }

    /// Takes one step of pruning, for the member `by` or else for the hub's own setting.
    async fn prune_some(&self, request: &PruneNotes, by: Option<&Identity>) -> Result<PrunedNotes> {
        let topic = &request.topic;
        let mut pruned = PrunedNotes::default();

        let mut old = self.due_versions(request).await?;
        pruned.next = old.get(STEP_VERSIONS - 1).map(|(key, _)| key + 1);
        old.retain(|(_, version)| is_selected(request, version));

        let spaces = match by {
            Some(member) if !member.admin => Some(self.note_spaces(member).await?),
            _ => None,
        };
        let mut offsets = Vec::new();
        let mut tx = self.transaction();
        let mut loaded: Option<Record> = None;
        for (key, OldVersion { offset, .. }) in old {
            let record = match loaded.take() {
                Some(record) if record.offsets().contains(&offset) => record,
                _ => self.record(topic, offset).await?,
            };

            let may_erase = match &spaces {
                Some(spaces) => spaces.contains(&self.holder_of(&record, offset).await?.1),
                None => true,
            };
            if !has_body(&record, offset) {
                tx.delete(schema::old_versions(topic).number(key));
            } else if may_erase {
                tx.delete(schema::old_versions(topic).number(key));
                offsets.push(offset);
            } else {
                pruned.kept += 1;
            }
            loaded = Some(record);
            tokio::task::consume_budget().await;
        }
        if loaded.is_none() {
            return Ok(pruned);
        }

        // The versions leave the list last, so the next try finishes what a crash has interrupted.
        self.erase_versions(topic, &offsets, by).await?;
        tx.commit().await?;
        pruned.erased = offsets.len() as u64;
        Ok(pruned)
    }

    /// The next versions that have been old for long enough, each with its key.
    async fn due_versions(&self, request: &PruneNotes) -> Result<Vec<(u64, OldVersion)>> {
        let topic = &request.topic;
        let from = request.from.unwrap_or(0);
        let end = match request.older_than {
            Some(age) => self.first_since(topic, self.older_than(age).await?).await?,
            None => u64::MAX,
        };

        let listing = schema::old_versions(topic).numbered(from..end.max(from));
        self.numbered_entries(listing.first(STEP_VERSIONS)).await
    }

    /// Stores the redaction records first, so that no body is missing without a record of why.
    async fn erase_versions(
        &self,
        topic: &Topic,
        offsets: &[u64],
        by: Option<&Identity>,
    ) -> Result<()> {
        if offsets.is_empty() {
            return Ok(());
        }

        for offsets in offsets.chunks(BATCH_MESSAGES) {
            let batch = self.sign_redactions(topic, offsets, by)?;
            self.transaction().commit_with_batch(batch, None).await?;
        }
        self.store.erase_many(topic, offsets).await?;

        // The versions' attachments go with the next sweep.
        self.sweeps.request_thorough();
        Ok(())
    }

    fn sign_redactions(
        &self,
        topic: &Topic,
        offsets: &[u64],
        by: Option<&Identity>,
    ) -> Result<Verified> {
        let by = by.map_or(self.key, |by| by.key).fingerprint();
        let drafts = offsets
            .iter()
            .map(|&offset| Draft::redaction(offset).with("by", by))
            .collect();

        // With a fixed id, a second try stores no second record.
        let id = BatchId::named(&format!("termlink pruning of {offsets:?} by {by}"));
        let batch = Batch::sign(
            &self.secret,
            &self.key,
            topic.clone(),
            (id, now()),
            drafts,
            rand::random,
        )?;
        Verified::new(batch, &self.key)
    }
}

fn is_selected(request: &PruneNotes, version: &OldVersion) -> bool {
    let branch = request.branch.as_deref().map(schema::name_hash);
    let slug = request.slug.as_deref().map(schema::name_hash);
    branch.is_none_or(|hash| version.note.starts_with(&hash))
        && slug.is_none_or(|hash| version.note.ends_with(&hash))
}

fn has_body(record: &Record, offset: u64) -> bool {
    record.parts().any(|(at, part)| {
        at == offset && matches!(part, Part::Shown { body, .. } if body.bytes().is_some())
    })
}

/// How the names of all topics of notes start.
const NOTES_PREFIX: &str = "handoff:";
/// How many old versions one step looks at.
const STEP_VERSIONS: usize = 1024;
