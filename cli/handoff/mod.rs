//! A repository's handoff notes, as this clone sees them.

pub(crate) mod summary;

pub(crate) mod task_file;

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use termlink_client::api::{ListNotes, NoteEvent};
use termlink_client::protocol::Hash;
use termlink_client::protocol::limits::NAME_BYTES;
use termlink_client::{Address, Client, Code, Draft, Error, Message, MessageId, Result, Topic};

use crate::agent::sessions;
use crate::context::Context;
use crate::sys::git;
use crate::ui::render;

const COMMIT: &str = "commit";
/// Tells the clone that saved a note from all others, and nothing else about it.
const CLONE: &str = "clone";

pub(crate) struct Shelf {
    client: Client,
    dir: PathBuf,
    topic: Topic,
    clone: String,
    /// The branches that exist here.
    local: Vec<String>,
    /// By branch and slug.
    pub(crate) notes: BTreeMap<(String, String), Versions>,
}

#[derive(Default)]
pub(crate) struct Versions {
    /// The offset of each, oldest first.
    offsets: Vec<u64>,
    pub(crate) deleted: bool,
}

/// One version of a note.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) branch: String,
    pub(crate) branch_state: BranchState,
    pub(crate) slug: String,
    pub(crate) key: String,
    /// Its topic and offset.
    entry_locator: String,
    updated_at: String,
    pub(crate) author: Address,
    commit: Option<String>,
    pub(crate) version: usize,
    #[serde(skip)]
    pub(crate) message: Message,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BranchState {
    Active,
    Deleted,
    Elsewhere,
}

/// A note's name: flat, and without its `.md`.
#[derive(Clone, Debug)]
pub(crate) struct Slug(pub(crate) String);

impl std::str::FromStr for Slug {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let slug = text.strip_suffix(".md").unwrap_or(text);
        let plain = slug
            .chars()
            .all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if plain
            && slug.starts_with(char::is_alphanumeric)
            && slug.len() <= NAME_BYTES
            && !slug.ends_with(".md")
        {
            return Ok(Self(slug.to_owned()));
        }
        Err(Code::Invalid.error(format!("{text:?} is not a slug")).hint(
            "A slug is flat: letters, digits and `-_.`, with no `/`. A branch goes in `--branch`.",
        ))
    }
}

/// `given`, if git would take it as a branch's name, or else the current branch.
pub(crate) fn branch(given: Option<String>) -> Result<String> {
    let dir = repository()?.0;
    match given {
        Some(name)
            if name != "HEAD"
                && !name.starts_with('-')
                && git::ask(&dir, &["check-ref-format", &format!("refs/heads/{name}")])
                    .is_some() =>
        {
            Ok(name)
        }
        Some(name) => Err(Code::Invalid.error(format!("{name:?} cannot be the name of a branch"))),
        None => current_branch(&dir).ok_or_else(|| {
            Code::Invalid
                .error("HEAD is detached, so there is no current branch")
                .hint("Give `--branch NAME`; `list` and `match` also take `--all`.")
        }),
    }
}

impl Shelf {
    pub(crate) async fn open(cx: &Context<'_>) -> Result<Self> {
        let (dir, common) = repository()?;
        let id = git::repository_id(&dir).ok_or_else(|| {
            Code::Invalid
                .error(
                    "this repository has no remote and no commit, so nothing tells it from others",
                )
                .hint("Make a first commit.")
        })?;
        let client = cx.connect().await?;
        let clone = format!(
            "{:.16}",
            Hash::of(&[
                &client.identity().host().0,
                common.as_os_str().as_encoded_bytes()
            ])
        );
        let branches = git::ask(
            &dir,
            &["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"],
        )
        .unwrap_or_default();
        let local = branches
            .lines()
            .map(String::from)
            .chain(current_branch(&dir))
            .collect();
        let mut shelf = Self {
            client,
            dir,
            topic: format!("handoff:{id}").parse()?,
            clone,
            local,
            notes: BTreeMap::new(),
        };
        shelf.load().await.map(|()| shelf)
    }

    pub(crate) async fn save(
        &mut self,
        branch: &str,
        slug: &Slug,
        content: String,
    ) -> Result<Record> {
        let mut draft = Draft::new(NoteEvent::SAVE, content).with(CLONE, &self.clone);
        let commit = git::ask(
            &self.dir,
            &[
                "rev-parse",
                "--verify",
                "--quiet",
                &format!("refs/heads/{branch}"),
            ],
        );
        draft
            .metadata
            .extend(commit.map(|commit| (COMMIT.to_owned(), commit)));
        let offset = self.post(branch, slug, draft).await?;
        self.load()
            .await
            .map_err(|error| error.context("the note is saved, but cannot be shown"))?;
        let version = self
            .versions(branch, slug)?
            .offsets
            .partition_point(|&other| other <= offset);
        self.record(branch, slug, Some(version)).await
    }

    /// Its versions stay in the log.
    pub(crate) async fn delete(&self, branch: &str, slug: &Slug) -> Result<Record> {
        let record = self.record(branch, slug, None).await?;
        self.post(
            branch,
            slug,
            Draft::new(NoteEvent::DELETE, format!("deleted {}", record.key)),
        )
        .await
        .map(|_| record)
    }

    /// A version, counted from 1; without one, the latest of a note that is not deleted.
    pub(crate) async fn record(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Record> {
        let Versions { offsets, deleted } = self.versions(branch, slug)?;
        let (Slug(slug), latest) = (slug, offsets.len());
        let chosen = version
            .or((!deleted).then_some(latest))
            .and_then(|version| Some((version, *offsets.get(version.checked_sub(1)?)?)));
        let (version, offset) = chosen.ok_or_else(|| {
            let problem = if version.is_some() {
                "has no such version"
            } else {
                "was deleted"
            };
            Code::NotFound
                .error(format!("{slug} on {branch} {problem}"))
                .hint(format!("`--version` takes 1 to {latest}."))
        })?;
        let message = self
            .client
            .message(MessageId::new(&self.topic, offset))
            .await?;
        let signed = |key: &str| message.metadata.get(key).map(String::as_str);
        if (signed(NoteEvent::BRANCH), signed(NoteEvent::SLUG)) != (Some(branch), Some(slug)) {
            return Err(
                Code::Damaged.error(format!("the hub gave another note in place of {slug}"))
            );
        }
        let branch_state = match (
            self.local.iter().any(|local| local == branch),
            signed(CLONE) == Some(&self.clone),
        ) {
            (true, _) => BranchState::Active,
            (false, true) => BranchState::Deleted,
            (false, false) => BranchState::Elsewhere,
        };
        Ok(Record {
            branch: branch.to_owned(),
            branch_state,
            slug: slug.clone(),
            key: format!("{slug}.md"),
            entry_locator: format!("{}#{offset}", self.topic),
            updated_at: render::rfc3339(message.ts),
            author: message.sender.clone(),
            commit: signed(COMMIT).map(String::from),
            version,
            message,
        })
    }

    /// The latest of each note on one branch or on all, by branch and then newest first.
    pub(crate) async fn records(
        &self,
        only: Option<&str>,
        include_deleted: bool,
    ) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for ((branch, slug), versions) in &self.notes {
            if !versions.deleted && only.is_none_or(|only| only == branch) {
                records.push(self.record(branch, &Slug(slug.clone()), None).await?);
            }
        }
        records.retain(|record| include_deleted || record.branch_state != BranchState::Deleted);
        records.sort_by(|a, b| {
            a.branch
                .cmp(&b.branch)
                .then(b.message.offset.cmp(&a.message.offset))
        });
        Ok(records)
    }

    pub(crate) fn hub_time(&self) -> u64 {
        self.client.hub_time()
    }

    fn versions(&self, branch: &str, Slug(slug): &Slug) -> Result<&Versions> {
        self.notes
            .get(&(branch.to_owned(), slug.clone()))
            .ok_or_else(|| {
                let elsewhere = self
                    .notes
                    .iter()
                    .find(|((_, other), versions)| other == slug && !versions.deleted);
                Code::NotFound
                    .error(format!("there is no note {slug} on {branch}"))
                    .hint(match elsewhere {
                        Some(((other, _), _)) => format!(
                            "There is one on {other}: add `--branch {}`.",
                            render::shell_word(other)
                        ),
                        None => "`termlink handoff list --all` shows this repository's notes."
                            .to_owned(),
                    })
            })
    }

    async fn post(&self, branch: &str, slug: &Slug, draft: Draft) -> Result<u64> {
        let posted = self
            .client
            .post(
                self.topic.clone(),
                draft
                    .with(NoteEvent::BRANCH, branch)
                    .with(NoteEvent::SLUG, &slug.0),
            )
            .await;
        posted
            .map(|delivered| delivered.offset)
            .map_err(|error| match error.code {
                Code::OutcomeUnknown => {
                    error.hint("Repeat the command; at worst it makes one more version.")
                }
                _ => error,
            })
    }

    async fn load(&mut self) -> Result<()> {
        self.notes.clear();
        for NoteEvent {
            offset,
            branch,
            slug,
            deleted,
        } in self
            .client
            .call(ListNotes {
                topic: self.topic.clone(),
            })
            .await?
        {
            // Any member can post here, and a slug goes into commands that people copy.
            if slug.parse().is_ok_and(|Slug(parsed)| parsed == slug) {
                let versions = self.notes.entry((branch, slug)).or_default();
                versions.offsets.extend((!deleted).then_some(offset));
                versions.deleted = deleted;
            }
        }
        Ok(())
    }
}

/// The working directory, and the git directory that its worktrees share.
fn repository() -> Result<(PathBuf, PathBuf)> {
    let dir = sessions::working_directory()?;
    let common = git::ask(&dir, &["rev-parse", "--git-common-dir"])
        .and_then(|common| dir.join(common).canonicalize().ok());
    common.map(|common| (dir, common)).ok_or_else(|| {
        Code::Invalid
            .error("this is not a git repository")
            .hint("Notes belong to a repository; run this in a clone, with git installed.")
    })
}

fn current_branch(dir: &std::path::Path) -> Option<String> {
    git::ask(dir, &["symbolic-ref", "--quiet", "HEAD"])?
        .strip_prefix("refs/heads/")
        .map(String::from)
}
