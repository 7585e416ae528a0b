//! Handoff notes: Markdown that one session saves, so that another can pick up its work.
//!
//! A note belongs to a repository and a branch, and is named by a [`Slug`]. It is its person's own
//! unless they share it. This module never runs git: the caller describes its clone in a [`Repository`].
//!
//! ```no_run
//! use termlink_client::notes::{NewNote, Notebook, Repository};
//!
//! # async fn example(client: termlink_client::Client) -> termlink_client::Result<()> {
//! let repository = Repository::new("0123abcd", "/src/app/.git", vec!["main".to_owned()]);
//! let notes = Notebook::open(&client, &repository).await?;
//!
//! let slug = "parser".parse()?;
//! notes.save("main", &slug, NewNote::new("## Focus\nThe parser"), &()).await?;
//! println!("{}", notes.pick_up("main", &slug, None).await?.content());
//! # Ok(())
//! # }
//! ```

mod catalog;
mod names;
mod namesakes;
mod notebook;
mod saved;
mod sharing;
mod summary;
mod topic;

use std::borrow::Cow;
use std::path::PathBuf;

use serde::Serialize;
use termlink_protocol::Message;
use termlink_protocol::job::code::Snapshot;

pub use self::catalog::Missing;
pub use self::names::{Query, Slug};
pub use self::notebook::{Notebook, Pruned};
pub use self::saved::Saved;
pub use self::summary::Summary;

/// What git says about the clone in which notes are used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repository {
    /// The id that all clones of the repository share. It names the topic `handoff:<id>`.
    pub id: String,
    /// The ids under which its notes may have been saved besides, as from another of its addresses.
    pub other_ids: Vec<String>,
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
            other_ids: Vec::new(),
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

/// A version of a note that is about to be saved.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NewNote {
    /// Its Markdown.
    pub content: String,
    /// The tip of its branch.
    pub commit: Option<String>,
    /// The files to attach.
    pub files: Vec<PathBuf>,
    /// The unfinished work, with the file of its [bundle](termlink_protocol::job::code::BUNDLE) if it needs one.
    /// A note that is shared carries none.
    pub code: Option<(Snapshot, Option<PathBuf>)>,
    /// Whether to let every member read the note from now on. One that is shared already stays so.
    pub share: bool,
}

impl NewNote {
    /// A version with this text and nothing else.
    pub fn new(content: impl Into<String>) -> Self {
        Self {
            content: content.into(),
            ..Self::default()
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
    /// Whether every member of the hub can read the note.
    pub shared: bool,
    /// Whether it belongs to this identity's person, who alone can change it.
    pub mine: bool,
    /// The signed message that holds this version.
    pub message: Message,
}

impl Note {
    /// The note's Markdown. It is empty if this version was redacted or pruned.
    pub fn content(&self) -> Cow<'_, str> {
        self.message.text()
    }

    /// Who saved this version, and when.
    pub fn saved(&self) -> Saved {
        Saved::of(&self.message)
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
    /// This clone does not have the branch, and did not save the note while it had.
    Elsewhere,
}
