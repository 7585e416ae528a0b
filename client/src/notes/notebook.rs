//! Saving, finding and pruning a repository's notes, under all the ids that it has had.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::try_join_all;
use termlink_protocol::api::{NoteEvent, PageNotes, PruneNotes};
use termlink_protocol::{Code, Draft, Result};

use super::catalog::{self, Missing};
use super::topic::NoteTopic;
use super::{Note, Query, Repository, Scope, Slug};
use crate::{Client, Observer, millis};

/// A repository's notes, as one clone sees them.
#[derive(Debug)]
pub struct Notebook {
    client: Client,
    /// The topic of the repository's id, and then those of its other ids.
    topics: Vec<NoteTopic>,
}

impl Notebook {
    /// Names a repository's notes. It does not ask the hub for anything yet.
    pub fn new(client: &Client, repository: &Repository) -> Result<Self> {
        let ids = std::iter::once(&repository.id).chain(&repository.other_ids);
        let topics = ids.map(|id| NoteTopic::new(client, repository, id));

        Ok(Self {
            client: client.clone(),
            topics: topics.collect::<Result<_>>()?,
        })
    }

    /// Saves a new version of a note, and keeps the old ones. `commit` is the tip of the branch.
    ///
    /// After [`Code::OutcomeUnknown`], or if the future is dropped, saving again at worst makes one
    /// more version.
    ///
    /// ```no_run
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// let slug = "parser".parse()?;
    /// let note = notes.save("main", &slug, "## Next steps\n- Ship", None, &[], &()).await?;
    /// println!("saved as version {}", note.version);
    /// # Ok(()) }
    /// ```
    pub async fn save(
        &self,
        branch: &str,
        slug: &Slug,
        content: impl Into<String>,
        commit: Option<&str>,
        files: &[PathBuf],
        observer: &dyn Observer,
    ) -> Result<Note> {
        let draft = Draft::new(NoteEvent::SAVE, content.into());
        let draft = self
            .client
            .attachments()
            .attach(draft, files, observer)
            .await?;

        let topic = self.topic_of(branch, slug).await?;
        topic.save(branch, slug, draft, commit).await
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
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Note>> {
        self.select(scope, |_| {}).await
    }

    /// The notes in `scope` that best match `query`. There may be none, one or several.
    pub async fn find(&self, scope: &Scope, query: &Query) -> Result<Vec<Note>> {
        if let Some(slug) = query.slug() {
            let by_slug = |request: &mut PageNotes| request.slug = Some(slug.to_string());
            let exact = self.select(scope, by_slug).await?;
            if !exact.is_empty() {
                return Ok(exact);
            }
        }

        let Some(words) = query.words() else {
            return Ok(Vec::new());
        };
        self.select(scope, |request| request.words.clone_from(&words))
            .await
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
    /// # Ok(()) }
    /// ```
    pub async fn pick_up(&self, branch: &str, slug: &Slug, version: Option<usize>) -> Result<Note> {
        let topic = self.topic_of(branch, slug).await?;
        let note = topic.fetch(branch, slug, version).await?;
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
    pub async fn delete(&self, branch: &str, slug: &Slug) -> Result<Note> {
        let holder = self.topic_of(branch, slug).await?;
        let note = holder.delete(branch, slug).await?;

        // An older namesake under another id would take its place in the lists.
        for other in self
            .topics
            .iter()
            .filter(|topic| topic.topic != holder.topic)
        {
            if let Err(error) = other.delete(branch, slug).await
                && error.code != Code::NotFound
            {
                return Err(error);
            }
        }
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
        let mut pruned = Pruned::default();
        for topic in &self.topics {
            let mut request = PruneNotes::new(topic.topic.clone());
            request.branch = branch.map(String::from);
            request.slug = slug.map(Slug::to_string);
            request.older_than = older_than.map(millis);

            loop {
                let step = self.client.call(request.clone()).await?;
                pruned.erased += step.erased;
                pruned.kept += step.kept;
                request.from = step.next;
                if request.from.is_none() {
                    break;
                }
            }
        }
        Ok(pruned)
    }

    /// Why a version of a note, or else its latest, does not exist. It is `None` if it does exist.
    pub async fn why_missing(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Option<Missing>> {
        let topic = self.topic_of(branch, slug).await?;
        let notes = topic.look_up(branch, slug, version).await?;
        Ok(catalog::locate(&notes, branch, slug, version).err())
    }

    /// The branches that have at least one note that is not deleted.
    pub async fn branches(&self) -> Result<BTreeSet<String>> {
        let mut branches = BTreeSet::new();
        for topic in &self.topics {
            let mut request = topic.request();
            request.one_per_branch = true;

            let notes = catalog::select(&self.client, request).await?;
            branches.extend(notes.into_iter().map(|note| note.branch));
        }
        Ok(branches)
    }

    /// The latest version of a note, even if the note is deleted; none if it was never saved.
    pub async fn latest(&self, branch: &str, slug: &Slug) -> Result<Option<Note>> {
        let versions = self.topics.iter().map(|topic| topic.latest(branch, slug));
        let versions = try_join_all(versions).await?.into_iter().flatten();
        Ok(versions.max_by_key(|note| note.message.ts))
    }

    /// The topic that has a note. It stays in that one, so that its versions keep their numbers.
    async fn topic_of(&self, branch: &str, slug: &Slug) -> Result<&NoteTopic> {
        let current = &self.topics[0];
        if self.topics.len() == 1 {
            return Ok(current);
        }

        let name = self
            .latest(branch, slug)
            .await?
            .map(|note| note.message.topic);
        let holder = self
            .topics
            .iter()
            .find(|topic| Some(&topic.topic) == name.as_ref());
        Ok(holder.unwrap_or(current))
    }

    /// The notes in `scope` that a request selects once `narrow` has been applied to it.
    async fn select(&self, scope: &Scope, narrow: impl Fn(&mut PageNotes)) -> Result<Vec<Note>> {
        let lists = self.topics.iter().map(|topic| {
            let mut request = topic.request();
            narrow(&mut request);
            topic.list_selected(scope, request)
        });
        let mut notes = try_join_all(lists).await?.concat();

        notes.sort_by_key(|note| {
            (
                note.branch.clone(),
                Reverse((note.message.ts, note.message.offset)),
            )
        });
        let mut seen = BTreeSet::new();
        notes.retain(|note| seen.insert((note.branch.clone(), note.slug.clone())));
        Ok(notes)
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
