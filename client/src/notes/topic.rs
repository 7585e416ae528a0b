//! The notes in one topic, with the hub asked each time for just what is needed.

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::{NoteEntry, NoteEvent, PageNotes};
use termlink_protocol::{Code, Draft, Hash, MessageId, NoteSpace, Result, Topic};

use super::{BranchState, Note, Repository, Scope, Slug, catalog};
use crate::Client;

#[derive(Debug)]
pub(super) struct NoteTopic {
    client: Client,
    pub(super) topic: Topic,
    /// Tells this clone from all others, and reveals nothing else about it.
    clone_id: String,
    local_branches: Vec<String>,
    /// The spaces of this identity's person.
    spaces: Vec<NoteSpace>,
}

impl NoteTopic {
    /// The notes in `topic`, as the clone `repository` sees them.
    pub(super) fn new(
        client: &Client,
        repository: &Repository,
        topic: Topic,
        spaces: &[NoteSpace],
    ) -> Self {
        let git_dir = repository.git_dir.as_os_str().as_encoded_bytes();
        let clone_hash = Hash::of(&[&client.identity().host().0, git_dir]);

        Self {
            client: client.clone(),
            topic,
            clone_id: format!("{clone_hash:.16}"),
            local_branches: repository.branches.clone(),
            spaces: spaces.to_vec(),
        }
    }

    pub(super) fn is_shared(&self) -> bool {
        self.topic.note_space().is_none()
    }

    pub(super) async fn save(
        &self,
        branch: &str,
        slug: &Slug,
        draft: Draft,
        commit: Option<&str>,
    ) -> Result<Note> {
        let mut draft = draft.with(CLONE, &self.clone_id);
        if let Some(commit) = commit {
            draft = draft.with(COMMIT, commit);
        }

        if self.is_shared() {
            draft = draft.with(NoteEvent::SPACE, self.spaces[0]);
        }
        let offset = self.post(branch, slug, draft).await?;
        self.saved_at(branch, slug, offset)
            .await
            .map_err(|error| error.context("the note is saved, but cannot be shown"))
    }

    pub(super) async fn delete(&self, branch: &str, slug: &Slug) -> Result<Note> {
        let note = self.fetch(branch, slug, None).await?;
        let draft = Draft::new(NoteEvent::DELETE, format!("deleted {}", slug.key()));
        self.post(branch, slug, draft).await?;
        Ok(note)
    }

    /// The latest version of a note, even if the note is deleted.
    pub(super) async fn latest(&self, branch: &str, slug: &Slug) -> Result<Option<Note>> {
        let notes = self.look_up(branch, slug, None).await?;
        match notes
            .iter()
            .find(|note| note.branch == branch && note.versions > 0)
        {
            Some(note) => self.load(note, note.versions as usize).await.map(Some),
            None => Ok(None),
        }
    }

    /// The latest version of a note, unless the note is deleted.
    pub(super) async fn live(&self, branch: &str, slug: &Slug) -> Result<Option<Note>> {
        match self.fetch(branch, slug, None).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// The versions of a note that still have their text, oldest first.
    pub(super) async fn versions(&self, branch: &str, slug: &Slug) -> Result<Vec<Note>> {
        let latest = self.latest(branch, slug).await?;
        let numbers = 1..=latest.map_or(0, |note| note.version);
        let loads = stream::iter(numbers).map(|number| self.fetch(branch, slug, Some(number)));

        let mut versions: Vec<_> = loads.buffered(LOADS_AT_ONCE).try_collect().await?;
        versions.retain(|version| version.message.payload.0.is_some());
        Ok(versions)
    }

    pub(super) fn request(&self) -> PageNotes {
        PageNotes::new(self.topic.clone())
    }

    pub(super) async fn list_selected(
        &self,
        scope: &Scope,
        mut request: PageNotes,
    ) -> Result<Vec<Note>> {
        request.branch.clone_from(&scope.branch);
        let entries = catalog::select(&self.client, request).await?;

        let loads = stream::iter(entries).map(|entry| async move {
            let version = entry.versions as usize;
            self.load(&entry, version).await
        });
        let mut notes: Vec<_> = loads.buffered(LOADS_AT_ONCE).try_collect().await?;

        notes.retain(|note| scope.deleted_branches || note.branch_state != BranchState::Deleted);
        Ok(notes)
    }

    /// The version that was saved at `offset`. Others may have saved the same note since.
    async fn saved_at(&self, branch: &str, slug: &Slug, offset: u64) -> Result<Note> {
        let latest = self.look_up(branch, slug, None).await?;
        let mut found = latest.into_iter().find(|note| note.branch == branch);
        let mut version = found.as_ref().map_or(0, |note| note.versions as usize);

        while let Some(note) = &found
            && note.offset > Some(offset)
        {
            version -= 1;
            found = self.look_up(branch, slug, Some(version)).await?.pop();
        }

        match found {
            Some(note) if note.offset == Some(offset) => self.load(&note, version).await,
            _ => Err(Code::NotFound.error(format!("the hub no longer lists {slug}"))),
        }
    }

    pub(super) async fn fetch(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Note> {
        let notes = self.look_up(branch, slug, version).await?;
        let (note, version) = catalog::locate(&notes, branch, slug, version)
            .map_err(|missing| missing.into_error(branch, slug))?;
        self.load(note, version).await
    }

    /// The branch's note with this slug, or if it has none, those of other branches.
    pub(super) async fn look_up(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Vec<NoteEntry>> {
        let mut anywhere = self.request();
        anywhere.slug = Some(slug.to_string());

        let mut here = anywhere.clone();
        here.branch = Some(branch.to_owned());
        here.include_deleted = true;
        here.version = version.map(|number| number as u64);

        let found = catalog::select(&self.client, here).await?;
        if !found.is_empty() {
            return Ok(found);
        }

        // The note may have been saved just now, and then this lists the wrong version of it.
        let mut others = catalog::select(&self.client, anywhere).await?;
        others.retain(|note| note.branch != branch);
        Ok(others)
    }

    /// Loads the version of a note whose offset `entry` holds.
    async fn load(&self, entry: &NoteEntry, version: usize) -> Result<Note> {
        let branch = entry.branch.as_str();
        let (Some(slug), Some(offset)) = (Slug::exact(&entry.slug), entry.offset) else {
            return Err(Code::Damaged.error("the hub listed a note that cannot exist"));
        };
        let message = self
            .client
            .messages()
            .get(MessageId::new(&self.topic, offset))
            .await?;

        // The entry is only the hub's word, while the metadata is signed by the note's author.
        let signed = |key: &str| message.metadata.get(key).map(String::as_str);
        if signed(NoteEvent::BRANCH) != Some(branch)
            || signed(NoteEvent::SLUG) != Some(slug.as_str())
        {
            return Err(
                Code::Damaged.error(format!("the hub gave another note in place of {slug}"))
            );
        }

        // A note has no commit if its clone never had the branch.
        let branch_state = if self.local_branches.iter().any(|local| local == branch) {
            BranchState::Active
        } else if signed(CLONE) == Some(&self.clone_id) && signed(COMMIT).is_some() {
            BranchState::Deleted
        } else {
            BranchState::Elsewhere
        };
        let holder = NoteEvent::holder(signed(NoteEvent::SPACE), self.client.host_of(&message)?);
        Ok(Note {
            branch: branch.to_owned(),
            shared: self.is_shared(),
            mine: !self.is_shared() || self.spaces.contains(&holder),
            branch_state,
            slug,
            version,
            commit: signed(COMMIT).map(String::from),
            message,
        })
    }

    /// Stores an event of a note, and returns its offset.
    async fn post(&self, branch: &str, slug: &Slug, draft: Draft) -> Result<u64> {
        let draft = draft
            .with(NoteEvent::BRANCH, branch)
            .with(NoteEvent::SLUG, slug);

        match self.client.post(self.topic.clone(), draft).await {
            Ok(delivered) => Ok(delivered.offset),
            Err(error) if error.code == Code::OutcomeUnknown => {
                Err(error.hint("Try again; at worst it makes one more version."))
            }
            Err(error) => Err(error),
        }
    }
}

/// How many notes of a list are fetched at a time.
pub(super) const LOADS_AT_ONCE: usize = 8;
/// The metadata key of the commit at which a note was saved.
const COMMIT: &str = "commit";
/// The metadata key of the clone in which a note was saved.
const CLONE: &str = "clone";
