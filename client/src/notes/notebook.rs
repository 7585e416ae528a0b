//! Saving, finding and pruning a repository's notes, under all the ids that it has had.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use termlink_protocol::api::{ListNoteTopics, NoteEvent, PageNotes, PruneNotes};
use termlink_protocol::job::code::CODE;
use termlink_protocol::{Code, Draft, Result, Topic};

use super::catalog::{self, Missing};
use super::sharing::COPY;
use super::topic::{LOADS_AT_ONCE, NoteTopic};
use super::{NewNote, Note, Query, Repository, Scope, Slug};
use crate::{Client, Observer, millis};

/// A repository's notes, as one clone sees them.
#[derive(Debug)]
pub struct Notebook {
    pub(super) client: Client,
    /// The topic for this person's new notes, their other topics, and then the shared ones.
    pub(super) topics: Vec<NoteTopic>,
}

impl Notebook {
    /// Asks the hub where this identity's person keeps a repository's notes.
    pub async fn open(client: &Client, repository: &Repository) -> Result<Self> {
        let ids = std::iter::once(&repository.id).chain(&repository.other_ids);
        let ids: Vec<_> = ids.map(|id| id.parse()).collect::<Result<_>>()?;
        let own = client
            .call(ListNoteTopics {
                repositories: ids.clone(),
            })
            .await?;
        let Some(&space) = own.spaces.first() else {
            return Err(Code::Damaged.error("the hub has named no space for notes"));
        };

        let home = Topic::notes(Some(space), &ids[0])?;
        let mut names = vec![home.clone()];
        names.extend(own.topics.into_iter().filter(|topic| *topic != home));
        for id in &ids {
            names.push(Topic::notes(None, id)?);
        }

        let topics = names
            .into_iter()
            .map(|name| NoteTopic::new(client, repository, name, &own.spaces));
        Ok(Self {
            client: client.clone(),
            topics: topics.collect(),
        })
    }

    /// Saves a new version of a note, and keeps the old ones.
    ///
    /// After [`Code::OutcomeUnknown`], or if the future is dropped, saving again at worst makes one
    /// more version.
    ///
    /// ```no_run
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// let slug = "parser".parse()?;
    /// let new = termlink_client::notes::NewNote::new("## Next steps\n- Ship");
    /// let note = notes.save("main", &slug, new, &()).await?;
    /// println!("saved as version {}", note.version);
    /// # Ok(()) }
    /// ```
    pub async fn save(
        &self,
        branch: &str,
        slug: &Slug,
        new: NewNote,
        observer: &dyn Observer,
    ) -> Result<Note> {
        let mut shared = self.shared_in(branch, slug).await?;
        let latest = self.latest(branch, slug).await?;
        let own = self.topics.iter().find(|topic| {
            !topic.is_shared()
                && latest
                    .as_ref()
                    .is_some_and(|note| note.message.topic == topic.topic)
        });

        // A note stays in its topic, so that its versions keep their numbers.
        let topic = own.or(shared).unwrap_or(self.home_topic());
        if new.share && shared.is_none() {
            shared = Some(self.topic_for_sharing(branch, slug).await?);
        }

        let mut draft = Draft::new(NoteEvent::SAVE, new.content);
        let mut files = new.files;
        if let Some((snapshot, bundle)) = new.code.filter(|_| shared.is_none()) {
            draft = draft.with(CODE, serde_json::json!(snapshot));
            files.extend(bundle);
        }
        let draft = self
            .client
            .attachments()
            .attach(draft, &files, observer)
            .await?;
        let commit = new.commit.as_deref();
        let mut note = topic.save(branch, slug, draft.clone(), commit).await?;

        if let Some(shared) = shared.filter(|_| !topic.is_shared()) {
            let copy = shared
                .save(branch, slug, draft.with(COPY, true), commit)
                .await;
            copy.map_err(|error| error.context("this version is saved, but not shared"))?;
            note.shared = true;
        }
        let numbered = self.renumber(note).await;
        numbered.map_err(|error| error.context("the note is saved, but cannot be shown"))
    }

    /// The latest version of each note in `scope`, ordered by branch and then newest first.
    ///
    /// ```no_run
    /// use termlink_client::notes::Scope;
    ///
    /// # async fn example(notes: termlink_client::notes::Notebook) -> termlink_client::Result<()> {
    /// for note in notes.list(&Scope::branch("main")).await? {
    ///     println!("{} by {}", note.slug, note.saved().by);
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
        let mut note = self.fetch(topic, branch, slug, version).await?;
        note.shared = note.shared || self.shared_in(branch, slug).await?.is_some();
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

        // A shared copy, or an older namesake in another topic, would take its place in the lists.
        for other in &self.topics {
            if other
                .live(branch, slug)
                .await?
                .is_some_and(|namesake| namesake.mine)
            {
                other.delete(branch, slug).await?;
            }
        }
        self.renumber(note).await
    }

    /// Erases the text of the versions that were replaced, or whose note was deleted.
    ///
    /// It takes the notes of `branch` that are named `slug`, where `None` stands for any. With
    /// `older_than`, a version stays until it has been replaced or deleted for that long. A member
    /// erases the versions that its person saved, and an admin the shared ones of all.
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

            let in_topic = self.prune_topic(request).await?;
            pruned.erased += in_topic.erased;
            pruned.kept += in_topic.kept;
        }
        Ok(pruned)
    }

    pub(super) async fn prune_topic(&self, mut request: PruneNotes) -> Result<Pruned> {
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
        let topic = self.topic_of(branch, slug).await?;
        let mut notes = topic.look_up(branch, slug, version).await?;
        let before = self.versions_before(&topic.topic, branch, slug).await?;
        for note in &mut notes {
            note.versions += before as u64;
        }
        // Another topic may have the note on another branch.
        for other in &self.topics {
            if notes.is_empty() {
                notes = other.look_up(branch, slug, version).await?;
            }
        }
        Ok(catalog::locate(&notes, branch, slug, version).err())
    }

    /// The branch of the note named `slug`: `current` if that has one, or else the only branch that does.
    pub async fn branch_of(&self, slug: &Slug, current: Option<String>) -> Result<String> {
        let scope = Scope {
            branch: None,
            deleted_branches: true,
        };
        let namesakes = self
            .select(&scope, |request| request.slug = Some(slug.to_string()))
            .await?;
        let mut branches: Vec<_> = namesakes.into_iter().map(|note| note.branch).collect();

        match current {
            Some(current) if branches.is_empty() || branches.contains(&current) => Ok(current),
            _ if branches.len() == 1 => Ok(branches.remove(0)),
            _ if branches.is_empty() => {
                Err(Code::NotFound.error(format!("there is no note {slug}")))
            }
            _ => Err(Code::Ambiguous
                .error(format!(
                    "several branches have a note {slug}: {}",
                    branches.join(", ")
                ))
                .hint("Name the branch.")),
        }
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
        match versions.min_by_key(rank) {
            Some(note) => self.renumber(note).await.map(Some),
            None => Ok(None),
        }
    }

    /// The topic that has a note.
    pub(super) async fn topic_of(&self, branch: &str, slug: &Slug) -> Result<&NoteTopic> {
        let live = self.topics.iter().map(|topic| topic.live(branch, slug));
        let note = match try_join_all(live)
            .await?
            .into_iter()
            .flatten()
            .min_by_key(rank)
        {
            None => self.latest(branch, slug).await?,
            live => live,
        };
        let name = note.map(|note| note.message.topic);
        let holder = self
            .topics
            .iter()
            .find(|topic| Some(&topic.topic) == name.as_ref());
        Ok(holder.unwrap_or(self.home_topic()))
    }

    pub(super) fn home_topic(&self) -> &NoteTopic {
        &self.topics[0]
    }

    /// The notes in `scope` that a request selects once `narrow` has been applied to it.
    async fn select(&self, scope: &Scope, narrow: impl Fn(&mut PageNotes)) -> Result<Vec<Note>> {
        let lists = self.topics.iter().map(|topic| {
            let mut request = topic.request();
            narrow(&mut request);
            topic.list_selected(scope, request)
        });
        let mut notes = try_join_all(lists).await?.concat();

        notes.sort_by_key(|note| (note.branch.clone(), note.slug.clone(), rank(note)));
        notes.dedup_by(|hidden, shown| {
            let is_namesake = (&hidden.branch, &hidden.slug) == (&shown.branch, &shown.slug);
            shown.shared |= is_namesake && hidden.shared && hidden.mine;
            is_namesake
        });

        notes.sort_by_key(|note| {
            (
                note.branch.clone(),
                Reverse((note.saved().at, note.message.offset)),
            )
        });
        let numbered = stream::iter(notes).map(|note| self.renumber(note));
        numbered.buffered(LOADS_AT_ONCE).try_collect().await
    }
}

/// Of the notes that have one name, the lowest counts: a person's own, the original before its
/// shared copy, and then the newest.
fn rank(note: &Note) -> impl Ord + use<> {
    (!note.mine, note.shared, Reverse(note.message.ts))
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
