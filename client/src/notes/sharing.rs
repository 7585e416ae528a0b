//! Sharing a note with all members, and taking that back.
//!
//! A shared note is a copy in the repository's open topic, so the earlier versions stay private.

use termlink_protocol::api::{NoteEvent, PruneNotes};
use termlink_protocol::{Code, Detail, Draft, Result};

use super::notebook::Notebook;
use super::topic::NoteTopic;
use super::{Note, Slug};
use crate::{MessageWithFiles, Observer};

impl Notebook {
    /// Lets every member read the latest version of a note, and those that follow. It is safe to repeat.
    pub async fn share(&self, branch: &str, slug: &Slug, observer: &dyn Observer) -> Result<Note> {
        let mut note = self.own_note(branch, slug).await?;
        if !note.shared {
            let topic = self.topic_for_sharing(branch, slug).await?;
            self.copy(&note, topic, observer).await?;
            note.shared = true;
        }
        Ok(note)
    }

    /// Keeps a note to this person's hosts again, and erases the versions that others could read.
    /// It is safe to repeat.
    pub async fn unshare(
        &self,
        branch: &str,
        slug: &Slug,
        observer: &dyn Observer,
    ) -> Result<Note> {
        let note = self.own_note(branch, slug).await?;

        // A note that has only ever been shared takes all its versions along before any is erased.
        if note.message.topic.note_space().is_none() {
            let source = self.topic_of(branch, slug).await?;
            for version in 1..=note.version {
                let old = source.fetch(branch, slug, Some(version)).await?;
                if old.message.payload.0.is_some() {
                    self.copy(&old, self.home_topic(), observer).await?;
                }
            }
        }

        for topic in self.topics.iter().filter(|topic| topic.is_shared()) {
            if topic
                .live(branch, slug)
                .await?
                .is_some_and(|copy| copy.mine)
            {
                topic.delete(branch, slug).await?;
            }
            let mut request = PruneNotes::new(topic.topic.clone());
            request.branch = Some(branch.to_owned());
            request.slug = Some(slug.to_string());
            self.prune_topic(request).await?;
        }
        self.pick_up(branch, slug, None).await
    }

    /// Whether this person shares the note now.
    pub async fn is_shared(&self, branch: &str, slug: &Slug) -> Result<bool> {
        Ok(self.shared_in(branch, slug).await?.is_some())
    }

    /// The topic in which this person shares the note now, if they do.
    pub(super) async fn shared_in(&self, branch: &str, slug: &Slug) -> Result<Option<&NoteTopic>> {
        for topic in self.topics.iter().filter(|topic| topic.is_shared()) {
            if topic
                .live(branch, slug)
                .await?
                .is_some_and(|copy| copy.mine)
            {
                return Ok(Some(topic));
            }
        }
        Ok(None)
    }

    /// The topic for a note that is not shared yet. Fails if another person has shared one of that name.
    pub(super) async fn topic_for_sharing(&self, branch: &str, slug: &Slug) -> Result<&NoteTopic> {
        let shared: Vec<_> = self
            .topics
            .iter()
            .filter(|topic| topic.is_shared())
            .collect();
        for topic in &shared {
            if let Some(note) = topic.live(branch, slug).await? {
                require_mine(&note)?;
            }
        }
        Ok(shared[0])
    }

    async fn own_note(&self, branch: &str, slug: &Slug) -> Result<Note> {
        let note = self.pick_up(branch, slug, None).await?;
        require_mine(&note)?;
        Ok(note)
    }

    /// Saves a version again in another topic, with the files that its author attached.
    async fn copy(&self, note: &Note, to: &NoteTopic, observer: &dyn Observer) -> Result<()> {
        let attachments = self.client.attachments();
        let mut original = MessageWithFiles::new(note.message.clone());
        attachments.fetch(&mut original, observer).await?;

        let mut files = Vec::new();
        for file in original.attachments {
            file.error.map_or(Ok(()), Err)?;
            files.extend(file.path);
        }
        let draft = Draft::new(NoteEvent::SAVE, note.content().into_owned());
        let draft = attachments.attach(draft, &files, observer).await?;
        to.save(&note.branch, &note.slug, draft, note.commit.as_deref())
            .await?;
        Ok(())
    }
}

fn require_mine(note: &Note) -> Result<()> {
    if note.mine {
        return Ok(());
    }
    let message = format!(
        "the note {} was shared by {}, and only its person may change it",
        note.slug, note.message.sender
    );
    Err(Code::Forbidden.error(message).detail(Detail::OthersNote))
}
