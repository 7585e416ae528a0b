//! Handoff notes: Markdown that one session saves, so that another can pick up its work.
//!
//! A note belongs to a repository and a branch, and is named by a [`Slug`]. Every member of the hub
//! can read it. This module never runs git: the caller describes its clone in a [`Repository`].
//!
//! ```no_run
//! use termlink_client::notes::{Notes, Repository};
//!
//! # async fn example(client: termlink_client::Client) -> termlink_client::Result<()> {
//! let repository = Repository::new("0123abcd", "/src/app/.git", vec!["main".to_owned()]);
//! let mut notes = Notes::open(&client, repository).await?;
//!
//! let slug = "parser".parse()?;
//! notes.save("main", &slug, "## Focus\nThe parser", None).await?;
//! println!("{}", notes.pick_up("main", &slug, None).await?.content());
//! # Ok(())
//! # }
//! ```

mod catalog;
mod names;
mod summary;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;
use termlink_protocol::api::{ListNotes, NoteEvent};
use termlink_protocol::{Code, Draft, Hash, Message, MessageId, Result, Topic};

use self::catalog::Catalog;
pub use self::catalog::Missing;
pub use self::names::{Query, Slug};
pub use self::summary::Summary;
use crate::Client;

/// A repository's notes, as one clone sees them.
///
/// It knows the notes that existed when it was opened, or when it last saved or deleted one.
#[derive(Debug)]
pub struct Notes {
    client: Client,
    topic: Topic,
    /// Tells this clone from all others, and reveals nothing else about it.
    clone_id: String,
    local_branches: Vec<String>,
    catalog: Catalog,
}

impl Notes {
    /// Asks the hub which notes a repository has.
    pub async fn open(client: &Client, repository: Repository) -> Result<Self> {
        let git_dir = repository.git_dir.as_os_str().as_encoded_bytes();
        let clone_hash = Hash::of(&[&client.identity().host().0, git_dir]);

        let mut notes = Self {
            client: client.clone(),
            topic: format!("handoff:{}", repository.id).parse()?,
            clone_id: format!("{clone_hash:.16}"),
            local_branches: repository.branches,
            catalog: Catalog::default(),
        };
        notes.reload().await?;
        Ok(notes)
    }

    /// Saves a new version of a note, and keeps the old ones. `commit` is the tip of the branch.
    ///
    /// After [`Code::OutcomeUnknown`], saving again at worst makes one more version.
    ///
    /// ```no_run
    /// # async fn example(mut notes: termlink_client::notes::Notes) -> termlink_client::Result<()> {
    /// let note = notes.save("main", &"parser".parse()?, "## Next steps\n- Ship", None).await?;
    /// println!("saved as version {}", note.version);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn save(
        &mut self,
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

        // Others may have saved the same note meanwhile, so only the hub knows the version's number.
        self.reload()
            .await
            .map_err(|error| error.context("the note is saved, but cannot be shown"))?;
        let version = self.catalog.version_at(branch, slug, offset);
        self.fetch(branch, slug, Some(version)).await
    }

    /// The latest version of each note in `scope`, ordered by branch and then newest first.
    ///
    /// ```no_run
    /// use termlink_client::notes::Scope;
    ///
    /// # async fn example(notes: termlink_client::notes::Notes) -> termlink_client::Result<()> {
    /// for note in notes.list(&Scope::branch("main")).await? {
    ///     println!("{} by {}", note.slug, note.message.sender);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        for (branch, slug) in self.catalog.listed() {
            if scope.branch.as_ref().is_some_and(|only| only != branch) {
                continue;
            }
            let note = self.fetch(branch, slug, None).await?;
            if scope.deleted_branches || note.branch_state != BranchState::Deleted {
                notes.push(note);
            }
        }

        notes.sort_by(|a, b| {
            let newest_first = b.message.offset.cmp(&a.message.offset);
            a.branch.cmp(&b.branch).then(newest_first)
        });
        Ok(notes)
    }

    /// The notes in `scope` that best match `query`. There may be none, one or several.
    ///
    /// ```no_run
    /// use termlink_client::notes::Scope;
    ///
    /// # async fn example(notes: termlink_client::notes::Notes) -> termlink_client::Result<()> {
    /// if let [note] = &notes.find(&Scope::all_branches(), &"parser fix".parse()?).await?[..] {
    ///     println!("{} on {}", note.slug, note.branch);
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub async fn find(&self, scope: &Scope, query: &Query) -> Result<Vec<Note>> {
        let mut notes = self.list(scope).await?;
        let best = notes.iter().filter_map(|note| query.rank(&note.slug)).min();
        notes.retain(|note| best.is_some() && query.rank(&note.slug) == best);
        Ok(notes)
    }

    /// One version of a note, counted from 1, or else its latest.
    ///
    /// A deleted note can be picked up only by version. The error is [`Code::NotFound`] if the
    /// version was redacted, or if it is missing, which [`why_missing`](Self::why_missing) explains.
    ///
    /// ```no_run
    /// # async fn example(notes: termlink_client::notes::Notes) -> termlink_client::Result<()> {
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
                .error(format!("version {} of {key} was redacted", note.version))
                .hint("Try another version."));
        }
        Ok(note)
    }

    /// Takes a note off the lists, and returns its latest version. All versions stay in the log.
    ///
    /// ```no_run
    /// # async fn example(mut notes: termlink_client::notes::Notes) -> termlink_client::Result<()> {
    /// notes.delete("main", &"parser".parse()?).await?;
    /// # Ok(())
    /// # }
    /// ```
    pub async fn delete(&mut self, branch: &str, slug: &Slug) -> Result<Note> {
        let note = self.fetch(branch, slug, None).await?;

        let draft = Draft::new(NoteEvent::DELETE, format!("deleted {}", slug.key()));
        self.post(branch, slug, draft).await?;
        self.catalog.mark_deleted(branch, slug);
        Ok(note)
    }

    /// Why a version of a note, or else its latest, does not exist. It is `None` if it does exist.
    pub fn why_missing(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Option<Missing> {
        self.catalog.locate(branch, slug, version).err()
    }

    /// The branches that have at least one note that is not deleted.
    pub fn branches(&self) -> BTreeSet<&str> {
        self.catalog.listed().map(|(branch, _)| branch).collect()
    }

    async fn fetch(&self, branch: &str, slug: &Slug, version: Option<usize>) -> Result<Note> {
        let location = self
            .catalog
            .locate(branch, slug, version)
            .map_err(|missing| missing.into_error(branch, slug))?;
        let id = MessageId::new(&self.topic, location.offset);
        let message = self.client.message(id).await?;

        // The catalog is only the hub's word, while the metadata is signed by the note's author.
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
            slug: slug.clone(),
            version: location.version,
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

    async fn reload(&mut self) -> Result<()> {
        let topic = self.topic.clone();
        let events = self.client.call(ListNotes { topic }).await?;
        self.catalog = Catalog::new(events);
        Ok(())
    }
}

/// What git says about the clone in which notes are used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repository {
    /// The id that all clones of the repository share. It names the topic `handoff:<id>`.
    pub id: String,
    /// The canonical path of the git directory that the clone's worktrees share.
    pub git_dir: PathBuf,
    /// The branches that exist in the clone.
    pub branches: Vec<String>,
}

impl Repository {
    /// Describes a clone by its repository's id, its git directory and its branches.
    pub fn new(id: impl Into<String>, git_dir: impl Into<PathBuf>, branches: Vec<String>) -> Self {
        Self {
            id: id.into(),
            git_dir: git_dir.into(),
            branches,
        }
    }
}

/// Which notes to list or search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scope {
    /// The only branch to look at. With `None`, all branches count.
    pub branch: Option<String>,
    /// Whether to include the notes of branches that were deleted in this clone.
    pub deleted_branches: bool,
}

impl Scope {
    /// The notes of one branch.
    pub fn branch(name: impl Into<String>) -> Self {
        Self {
            branch: Some(name.into()),
            deleted_branches: false,
        }
    }

    /// The notes of every branch, in this clone or elsewhere.
    pub fn all_branches() -> Self {
        Self {
            branch: None,
            deleted_branches: false,
        }
    }
}

/// One version of a note.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Note {
    /// The branch that the note belongs to.
    pub branch: String,
    /// Whether that branch exists in this clone.
    pub branch_state: BranchState,
    /// The note's name on its branch.
    pub slug: Slug,
    /// The number of this version, counted from 1.
    pub version: usize,
    /// The tip of the branch when this version was saved.
    pub commit: Option<String>,
    /// The signed message that holds this version, with its author and its time.
    pub message: Message,
}

impl Note {
    /// The note's Markdown. It is empty if this version was redacted.
    pub fn content(&self) -> Cow<'_, str> {
        self.message.text()
    }

    /// What the note says in its own sections.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.content())
    }
}

/// How a note's branch relates to this clone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum BranchState {
    /// The branch exists in this clone.
    Active,
    /// This clone saved the note, and does not have the branch now.
    Deleted,
    /// Another clone saved the note, and this one does not have the branch.
    Elsewhere,
}

/// The metadata key of the commit at which a note was saved.
const COMMIT: &str = "commit";
/// The metadata key of the clone in which a note was saved.
const CLONE: &str = "clone";
