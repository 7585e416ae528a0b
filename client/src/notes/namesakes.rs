//! One history for a person's notes of one name.
//!
//! Two hosts may each have saved such a note before they were linked, in topics of their own. The
//! newest is the note, and the versions of the others are numbered before its own.

use termlink_protocol::{Result, Topic};

use super::topic::NoteTopic;
use super::{Note, Notebook, Slug};

impl Notebook {
    /// One version of the note in `holder`, or else its latest, numbered within the whole history.
    pub(super) async fn fetch(
        &self,
        holder: &NoteTopic,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Note> {
        let mut topic = holder;
        let mut before = 0;
        for (namesake, count) in self.namesakes(&holder.topic, branch, slug).await? {
            if version.is_some_and(|number| number <= before + count) {
                topic = namesake;
                break;
            }
            before += count;
        }

        let version = version.map(|number| number - before);
        let mut note = topic.fetch(branch, slug, version).await?;
        note.version += before;
        Ok(note)
    }

    /// Numbers a note, which is numbered within its own topic so far, within the whole history.
    pub(super) async fn renumber(&self, mut note: Note) -> Result<Note> {
        let topic = &note.message.topic;
        note.version += self
            .versions_before(topic, &note.branch, &note.slug)
            .await?;
        Ok(note)
    }

    /// How many versions come before those in the topic `holder`.
    pub(super) async fn versions_before(
        &self,
        holder: &Topic,
        branch: &str,
        slug: &Slug,
    ) -> Result<usize> {
        let namesakes = self.namesakes(holder, branch, slug).await?;
        Ok(namesakes.iter().map(|(_, count)| count).sum())
    }

    /// The other private topics that have the note, oldest first, each with how many versions it has.
    async fn namesakes(
        &self,
        holder: &Topic,
        branch: &str,
        slug: &Slug,
    ) -> Result<Vec<(&NoteTopic, usize)>> {
        if holder.note_space().is_none() {
            return Ok(Vec::new());
        }

        let mut found = Vec::new();
        for topic in &self.topics {
            if !topic.is_shared()
                && topic.topic != *holder
                && let Some(latest) = topic.latest(branch, slug).await?
            {
                found.push((latest.message.ts, topic, latest.version));
            }
        }
        found.sort_by_key(|(time, ..)| *time);
        Ok(found
            .into_iter()
            .map(|(_, topic, count)| (topic, count))
            .collect())
    }
}
