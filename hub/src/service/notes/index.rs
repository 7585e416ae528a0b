//! Building the index of a repository's notes from their saves and deletions.

use std::collections::BTreeMap;

use termlink_protocol::api::{NoteEntry, NoteEvent};
use termlink_protocol::{Result, Topic};

use crate::Hub;
use crate::model::mailbox::Indexed;
use crate::model::schema::{self, NoteIndexState, OldVersion};
use crate::service::transaction::Transaction;

impl Hub {
    /// Brings the index up to date. Each step is stored, so none is done twice.
    pub(crate) async fn index_notes(&self, topic: &Topic) -> Result<()> {
        loop {
            let mut tx = self.transaction();
            let floor = tx
                .get(&schema::floor(topic))
                .await?
                .unwrap_or_default()
                .offset;
            let from = match tx.get(&schema::note_index_state(topic)).await? {
                None => floor,
                Some(state) if state.floor == floor && state.indexed.epoch == self.epoch() => {
                    state.indexed.below
                }
                Some(_) => {
                    tx.discard_some_of_note_index(topic).await?;
                    tx.commit().await?;
                    continue;
                }
            };

            let listing = schema::notes(topic).numbered(from..u64::MAX);
            let events = self.list(listing.first(STEP_KEYS)).await?;
            let Some(last) = events.last() else {
                return Ok(());
            };

            let indexed = Indexed {
                epoch: self.epoch(),
                below: last.offset + 1,
            };
            tx.put(
                schema::note_index_state(topic),
                &NoteIndexState { indexed, floor },
            );
            tx.index_note_events(topic, &events).await?;
            if tx.commit().await? && events.len() < STEP_KEYS {
                return Ok(());
            }
        }
    }
}

impl Transaction<'_> {
    async fn index_note_events(&mut self, topic: &Topic, events: &[NoteEvent]) -> Result<()> {
        let mut by_note = BTreeMap::<_, Vec<_>>::new();
        for event in events {
            if NoteEntry::is_slug(&event.slug) {
                let id = schema::note_id(&event.branch, &event.slug);
                by_note.entry(id).or_default().push(event);
            }
        }

        let keys = by_note.keys().map(|id| schema::note_entries(topic).at(id));
        let stored = self.hub.get_each(keys).await?;

        for ((id, events), stored) in by_note.iter().zip(stored) {
            let mut note = stored.unwrap_or_else(|| self.add_note(topic, id, events[0]));
            for event in events {
                self.apply_note_event(topic, id, &mut note, event);
            }
            self.put(schema::note_entries(topic).at(id), &note);
        }
        Ok(())
    }

    /// Makes a new note findable by its slug and its words.
    fn add_note(&mut self, topic: &Topic, id: &str, event: &NoteEvent) -> NoteEntry {
        self.put(schema::notes_with_slug(topic, &event.slug).at(id), &());
        for word in NoteEntry::words_of(&event.slug) {
            self.put(schema::notes_with_word(topic, &word).at(id), &());
        }
        NoteEntry::new(&event.branch, &event.slug)
    }

    fn apply_note_event(
        &mut self,
        topic: &Topic,
        id: &str,
        note: &mut NoteEntry,
        event: &NoteEvent,
    ) {
        if let Some(offset) = note.offset
            && !note.deleted
        {
            let old = OldVersion {
                note: id.to_owned(),
                offset,
            };
            self.put(schema::old_versions(topic).number(event.offset), &old);
        }

        note.apply(event);
        if !event.deleted {
            let key = schema::note_versions(topic, id).number(note.versions);
            self.put(key, &event.offset);
        }
    }

    /// The index's state goes last, so that no new index is built on what is left of the old one.
    async fn discard_some_of_note_index(&mut self, topic: &Topic) -> Result<()> {
        if self
            .hub
            .list(schema::note_index(topic).first(1))
            .await?
            .is_empty()
        {
            self.delete(schema::note_index_state(topic));
            return Ok(());
        }
        self.clear(schema::note_index(topic).first(STEP_KEYS)).await
    }
}

/// How many events are indexed, or keys discarded, in one commit.
const STEP_KEYS: usize = 1024;
