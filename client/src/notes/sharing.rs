//! Sharing a note with all members, and taking that back.
//!
//! A shared note is a copy in the repository's open topic, so the earlier versions stay private.

use termlink_protocol::api::{NoteEvent, PruneNotes};
use termlink_protocol::job::code::{BUNDLE, CODE};
use termlink_protocol::{Code, Detail, Draft, Result};

use super::notebook::Notebook;
use super::topic::NoteTopic;
use super::{Note, Slug};
use crate::attachments::files_for_readers;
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
    /// It is safe to repeat, also if it was cut short.
    pub async fn unshare(
        &self,
        branch: &str,
        slug: &Slug,
        observer: &dyn Observer,
    ) -> Result<Note> {
        require_mine(&self.current_or_deleted(branch, slug).await?)?;

        for topic in self.topics.iter().filter(|topic| topic.is_shared()) {
            let versions = topic.versions(branch, slug).await?;
            let live = topic.live(branch, slug).await?;

            // Those of 0.1, and all that were saved on top of them, have no private version.
            let mut originals = versions.clone();
            originals.retain(|version| !version.message.metadata.contains_key(COPY));
            if originals.iter().any(|version| version.mine) {
                self.keep_privately(topic, &originals, observer).await?;
            }
            if live.is_some_and(|note| note.mine) {
                topic.delete(branch, slug).await?;
            }

            // An admin would otherwise prune another person's note of the same name.
            if versions.iter().any(|version| version.mine) {
                let mut request = PruneNotes::new(topic.topic.clone());
                request.branch = Some(branch.to_owned());
                request.slug = Some(slug.to_string());
                self.prune_topic(request).await?;
            }
        }

        self.current_or_deleted(branch, slug).await
    }

    /// The latest version of a note, also if the note is deleted or that version is erased.
    async fn current_or_deleted(&self, branch: &str, slug: &Slug) -> Result<Note> {
        let holder = self.topic_of(branch, slug).await?;
        match holder.latest(branch, slug).await? {
            Some(note) => self.renumber(note).await,
            None => self.pick_up(branch, slug, None).await,
        }
    }

    /// Copies the `originals` in `source` that an earlier try has not. There is at least one.
    async fn keep_privately(
        &self,
        source: &NoteTopic,
        originals: &[Note],
        observer: &dyn Observer,
    ) -> Result<()> {
        let (branch, slug) = (&originals[0].branch, &originals[0].slug);
        let topic = match self.topic_of(branch, slug).await? {
            holder if holder.is_shared() => self.home_topic(),
            holder => holder,
        };
        let private = topic.versions(branch, slug).await?;

        // Whichever version was saved last must stay the latest, and the note deleted if it is.
        let all = private.iter().chain(originals);
        let newest = all.max_by_key(|it| it.saved().at).unwrap_or(&originals[0]);
        let newests_topic = if newest.shared { source } else { topic };
        let is_deleted = newests_topic.live(branch, slug).await?.is_none();

        let mut missing = Vec::from_iter(originals);
        missing.retain(|version| !private.iter().any(|kept| is_one_version(kept, version)));
        let last = missing.last().copied().or(private.last());
        if last.is_some_and(|last| !is_one_version(last, newest)) {
            missing.push(newest);
        }

        for version in &missing {
            self.copy(version, topic, observer).await?;
        }
        if is_deleted && !missing.is_empty() {
            topic.delete(branch, slug).await?;
        }
        Ok(())
    }

    /// Whether this person shares the note now.
    pub async fn is_shared(&self, branch: &str, slug: &Slug) -> Result<bool> {
        Ok(self.shared_in(branch, slug).await?.is_some())
    }

    /// The topic in which this person shares the note now, if they do.
    pub(super) async fn shared_in(&self, branch: &str, slug: &Slug) -> Result<Option<&NoteTopic>> {
        for topic in self.topics.iter().filter(|topic| topic.is_shared()) {
            if let Some(copy) = topic.live(branch, slug).await?
                && copy.mine
                && !self.is_of_a_namesake(&copy).await?
            {
                return Ok(Some(topic));
            }
        }
        Ok(None)
    }

    /// Whether a host has shared `copy` before it was linked to one with a newer, private note of that name.
    async fn is_of_a_namesake(&self, copy: &Note) -> Result<bool> {
        let (branch, slug) = (&copy.branch, &copy.slug);
        let holder = self.topic_of(branch, slug).await?;
        if self.versions_before(&holder.topic, branch, slug).await? == 0 {
            return Ok(false);
        }
        let note = holder.latest(branch, slug).await?;
        Ok(note.is_some_and(|note| !says_the_same(&note, copy)))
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

    /// Saves a version again, with the files that its author attached. A private copy also keeps
    /// its author, its time and its code.
    async fn copy(&self, note: &Note, to: &NoteTopic, observer: &dyn Observer) -> Result<()> {
        let attachments = self.client.attachments();
        let mut original = MessageWithFiles::new(note.message.clone());
        attachments.fetch(&mut original, observer).await?;

        let mut files = Vec::new();
        for file in original.attachments {
            file.error.map_or(Ok(()), Err)?;
            files.extend(file.path);
        }

        let mut draft = Draft::new(NoteEvent::SAVE, note.content().into_owned());
        let mut bundle = None;
        if to.is_shared() {
            draft = draft.with(COPY, true);
        } else {
            draft = note.saved().sign(draft);
            if let Some(snapshot) = note.message.metadata.get(CODE) {
                draft = draft.with(CODE, snapshot);
                bundle = attachments.download_code(&note.message, BUNDLE).await?;
            }
        }
        files.extend(bundle.iter().map(|file| file.path.clone()));

        let draft = attachments.attach(draft, &files, observer).await?;
        to.save(&note.branch, &note.slug, draft, note.commit.as_deref())
            .await?;
        Ok(())
    }
}

fn is_one_version(one: &Note, other: &Note) -> bool {
    one.saved().at == other.saved().at && says_the_same(one, other)
}

fn says_the_same(one: &Note, other: &Note) -> bool {
    one.content() == other.content()
        && files_for_readers(&one.message) == files_for_readers(&other.message)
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

/// The metadata key of a shared version that has a private original.
pub(super) const COPY: &str = "copy";
