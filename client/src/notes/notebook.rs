//! Saving, finding and pruning notes, with the hub asked each time for just what is needed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::{NoteEntry, NoteEvent, PageNotes, PruneNotes};
use termlink_protocol::{Code, Draft, Hash, MessageId, Millis, Result, Topic};

use super::catalog::{self, Missing};
use super::{BranchState, Note, Query, Repository, Scope, Slug};
use crate::Client;

/// A repository's notes, as one clone sees them.
#[derive(Debug)]
pub struct Notebook {
    client: Client,
    topic: Topic,
    /// Tells this clone from all others, and reveals nothing else about it.
    clone_id: String,
    local_branches: Vec<String>,
}

impl Notebook {
    /// Names a repository's notes. It does not ask the hub for anything yet.
    pub fn new(client: &Client, repository: Repository) -> Result<Self> {
        let git_dir = repository.git_dir.as_os_str().as_encoded_bytes();
        let clone_hash = Hash::of(&[&client.identity().host().0, git_dir]);

        Ok(Self {
            client: client.clone(),
            topic: format!("handoff:{}", repository.id).parse()?,
            clone_id: format!("{clone_hash:.16}"),
            local_branches: repository.branches,
        })
    }

    /// Saves a new version of a note, and keeps the old ones. `commit` is the tip of the branch.
    ///
    /// After [`Code::OutcomeUnknown`], saving again at worst makes one more version.
    ///
    /// ```no_run
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// let note = notes.save("main", &"parser".parse()?, "## Next steps\n- Ship", None).await?;
    /// println!("saved as version {}", note.version);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn save(
        &self,
        branch: &str,
        slug: &Slug,
        content: impl Into<String>,
        commit: Option<&str>,
    ) -> Result<Note> {
        let mut draft = Draft::new(NoteEvent::SAVE, content.into()).with(CLONE, &self.clone_id);
        if let Some(commit) = commit {
            draft = draft.with(COMMIT, commit);
        }
        let offset = self.post(branch, slug, draft).await?;

        self.saved_at(branch, slug, offset)
            .await
            .map_err(|error| error.context("the note is saved, but cannot be shown"))
    }

    /// The latest version of each note in `scope`, ordered by branch and then newest first.
    ///
    /// ```no_run
    /// use termlink_client::notes::Scope;
    ///
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// for note in notes.list(&Scope::branch("main")).await? {
    ///     println!("{} by {}", note.slug, note.message.sender);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Note>> {
        self.list_selected(scope, self.request()).await
    }

    /// The notes in `scope` that best match `query`. There may be none, one or several.
    ///
    /// ```no_run
    /// use termlink_client::notes::Scope;
    ///
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// if let [note] = &notes.find(&Scope::all_branches(), &"parser fix".parse()?).await?[..] {
    ///     println!("{} on {}", note.slug, note.branch);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn find(&self, scope: &Scope, query: &Query) -> Result<Vec<Note>> {
        if let Some(slug) = query.slug() {
            let mut request = self.request();
            request.slug = Some(slug.to_string());
            let exact = self.list_selected(scope, request).await?;
            if !exact.is_empty() {
                return Ok(exact);
            }
        }

        let Some(words) = query.words() else {
            return Ok(Vec::new());
        };
        let mut request = self.request();
        request.words = words;
        self.list_selected(scope, request).await
    }

    /// One version of a note, counted from 1, or else its latest.
    ///
    /// A deleted note can be picked up only by version. The error is [`Code::NotFound`] if the
    /// version was redacted or pruned, or if it is missing, which
    /// [`why_missing`](Self::why_missing) explains.
    ///
    /// ```no_run
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// let note = notes.pick_up("main", &"parser".parse()?, None).await?;
    /// for step in note.summary().next_steps {
    ///     println!("next: {step}");
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn pick_up(&self, branch: &str, slug: &Slug, version: Option<usize>) -> Result<Note> {
        let note = self.fetch(branch, slug, version).await?;
        if note.message.payload.0.is_none() {
            let key = slug.key();
            return Err(Code::NotFound
                .error(format!(
                    "version {} of {key} was redacted or pruned",
                    note.version
                ))
                .hint("Try another version."));
        }
        Ok(note)
    }

    /// Takes a note off the lists, and returns its latest version. It erases no version.
    ///
    /// ```no_run
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// notes.delete("main", &"parser".parse()?).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn delete(&self, branch: &str, slug: &Slug) -> Result<Note> {
        let note = self.fetch(branch, slug, None).await?;

        let draft = Draft::new(NoteEvent::DELETE, format!("deleted {}", slug.key()));
        self.post(branch, slug, draft).await?;
        Ok(note)
    }

    /// Erases the text of the versions that were replaced, or whose note was deleted.
    ///
    /// It takes the notes of `branch` that are named `slug`, where `None` stands for any. With
    /// `older_than`, a version stays until it has been replaced or deleted for that long. A member
    /// erases the versions that it saved, and an admin all.
    pub async fn prune(
        &self,
        branch: Option<&str>,
        slug: Option<&Slug>,
        older_than: Option<Duration>,
    ) -> Result<Pruned> {
        let mut request = PruneNotes::new(self.topic.clone());
        request.branch = branch.map(String::from);
        request.slug = slug.map(Slug::to_string);
        request.older_than =
            older_than.map(|age| Millis::try_from(age.as_millis()).unwrap_or(Millis::MAX));

        let mut pruned = Pruned::default();
        loop {
            let step = self.client.call(request.clone()).await?;
            pruned.erased += step.erased;
            pruned.kept += step.kept;

            request.from = step.next;
            if request.from.is_none() {
                return Ok(pruned);
            }
        }
    }

    /// Why a version of a note, or else its latest, does not exist. It is `None` if it does exist.
    pub async fn why_missing(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Option<Missing>> {
        let notes = self.look_up(branch, slug, version).await?;
        Ok(catalog::locate(&notes, branch, slug, version).err())
    }

    /// The branches that have at least one note that is not deleted.
    pub async fn branches(&self) -> Result<BTreeSet<String>> {
        let mut request = self.request();
        request.one_per_branch = true;

        let notes = catalog::select(&self.client, request).await?;
        Ok(notes.into_iter().map(|note| note.branch).collect())
    }

    /// Every note, deleted or not.
    pub(super) async fn all_entries(&self) -> Result<Vec<NoteEntry>> {
        let mut request = self.request();
        request.include_deleted = true;
        catalog::select(&self.client, request).await
    }

    fn request(&self) -> PageNotes {
        PageNotes::new(self.topic.clone())
    }

    async fn list_selected(&self, scope: &Scope, mut request: PageNotes) -> Result<Vec<Note>> {
        request.branch.clone_from(&scope.branch);
        let entries = catalog::select(&self.client, request).await?;

        let loads = stream::iter(entries).map(|entry| async move {
            let version = entry.versions as usize;
            self.load(&entry, version).await
        });
        let mut notes: Vec<_> = loads.buffered(LOADS_AT_ONCE).try_collect().await?;

        notes.retain(|note| scope.deleted_branches || note.branch_state != BranchState::Deleted);
        notes.sort_by(|a, b| {
            let newest_first = b.message.offset.cmp(&a.message.offset);
            a.branch.cmp(&b.branch).then(newest_first)
        });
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

    async fn fetch(&self, branch: &str, slug: &Slug, version: Option<usize>) -> Result<Note> {
        let notes = self.look_up(branch, slug, version).await?;
        let (note, version) = catalog::locate(&notes, branch, slug, version)
            .map_err(|missing| missing.into_error(branch, slug))?;
        self.load(note, version).await
    }

    /// The branch's note with this slug, or if it has none, those of other branches.
    async fn look_up(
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
            .message(MessageId::new(&self.topic, offset))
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

        let branch_state = if self.local_branches.iter().any(|local| local == branch) {
            BranchState::Active
        } else if signed(CLONE) == Some(&self.clone_id) {
            BranchState::Deleted
        } else {
            BranchState::Elsewhere
        };
        Ok(Note {
            branch: branch.to_owned(),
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
                Err(error.hint("Repeat the command; at worst it makes one more version."))
            }
            Err(error) => Err(error),
        }
    }
}

/// What [`Notebook::prune`] has done.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Pruned {
    /// How many versions were erased.
    pub erased: u64,
    /// How many old versions stay because others saved them.
    pub kept: u64,
}

/// How many notes of a list are fetched at a time.
const LOADS_AT_ONCE: usize = 8;
/// The metadata key of the commit at which a note was saved.
const COMMIT: &str = "commit";
/// The metadata key of the clone in which a note was saved.
const CLONE: &str = "clone";
