//! Whose a note is: where a person keeps their own, and who may change a shared one.

use termlink_protocol::api::{ListNoteTopics, NoteEvent, NoteTopics, Standing};
use termlink_protocol::limits::{self, LIST_ITEMS};
use termlink_protocol::{Batch, Code, Detail, Identity, NoteSpace, Record, Result, Topic};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    pub(crate) async fn list_note_topics(&self, request: ListNoteTopics) -> Result<NoteTopics> {
        limits::check("repositories", request.repositories.len(), LIST_ITEMS)?;
        let spaces = self.hub.note_spaces(&self.identity).await?;

        let mut topics = Vec::new();
        for &space in &spaces {
            for repository in &request.repositories {
                let topic = Topic::notes(Some(space), repository)?;
                if self.hub.get(&schema::topic(&topic)).await?.is_some() {
                    topics.push(topic);
                }
            }
        }
        Ok(NoteTopics { spaces, topics })
    }

    /// Refuses a batch in a topic of shared notes that would replace or delete another person's.
    pub(crate) async fn require_own_notes(
        &self,
        tx: &mut Transaction<'_>,
        batch: &Batch,
    ) -> Result<()> {
        let hub = &self.hub;
        let topic = &batch.topic;
        // Of two people who share a new note at once, the second is checked again.
        tx.get(&schema::head(topic)).await?;
        hub.index_notes(topic).await?;
        let spaces = hub.note_spaces(&self.identity).await?;

        for part in &batch.parts {
            let Some(event) = NoteEvent::of(0, part) else {
                continue;
            };
            let claimed = part.meta(NoteEvent::SPACE);
            if claimed.is_some()
                && !spaces.contains(&NoteEvent::holder(claimed, self.identity.host()))
            {
                return Err(Code::Forbidden.error("the note names another person's space"));
            }

            let key = schema::note_entries(topic).at(schema::note_id(&event.branch, &event.slug));
            let entry = hub.get(&key).await?.filter(|entry| !entry.deleted);
            let Some(offset) = entry.and_then(|entry| entry.offset) else {
                continue;
            };
            let (author, holder) = hub
                .holder_of(&hub.record(topic, offset).await?, offset)
                .await?;
            let is_orphan = hub.member(author.host()).await?.standing != Standing::Active;
            let admin_clears_up = event.deleted && self.identity.admin && is_orphan;
            if !spaces.contains(&holder) && !admin_clears_up {
                return Err(Code::Forbidden
                    .error(format!(
                        "the note {} was shared by {}, and only its person may change it",
                        event.slug, author.address
                    ))
                    .detail(Detail::OthersNote));
            }
        }
        Ok(())
    }
}

impl Hub {
    /// Who saved the version of a note at `offset`, and the space to whose person it belongs.
    pub(super) async fn holder_of(
        &self,
        record: &Record,
        offset: u64,
    ) -> Result<(Identity, NoteSpace)> {
        let author = self
            .member(record.batch.author.fingerprint())
            .await?
            .identity;
        let part = &record.batch.parts[(offset - record.offset) as usize];
        let shared_by = NoteEvent::holder(part.meta(NoteEvent::SPACE), author.host());
        Ok((author, record.batch.topic.note_space().unwrap_or(shared_by)))
    }
}
