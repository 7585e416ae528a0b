//! A notebook together with a list of all its notes.

use std::collections::BTreeSet;

use termlink_protocol::Result;
use termlink_protocol::api::NoteEntry;

use super::{Missing, Note, Notebook, Query, Repository, Scope, Slug, catalog};
use crate::Client;

/// A [`Notebook`] that can say which notes exist without asking the hub.
///
/// It lists all of a repository's notes when it is opened, and again when it saves one. Where there
/// are many, a `Notebook` is faster.
#[derive(Debug)]
pub struct Notes {
    notebook: Notebook,
    entries: Vec<NoteEntry>,
}

impl Notes {
    /// Asks the hub which notes a repository has.
    pub async fn open(client: &Client, repository: Repository) -> Result<Self> {
        let notebook = Notebook::new(client, repository)?;
        let entries = notebook.all_entries().await?;
        Ok(Self { notebook, entries })
    }

    /// Saves a new version of a note; see [`Notebook::save`].
    pub async fn save(
        &mut self,
        branch: &str,
        slug: &Slug,
        content: impl Into<String>,
        commit: Option<&str>,
    ) -> Result<Note> {
        let note = self.notebook.save(branch, slug, content, commit).await?;
        self.entries = self
            .notebook
            .all_entries()
            .await
            .map_err(|error| error.context("the note is saved, but cannot be shown"))?;
        Ok(note)
    }

    /// The latest version of each note in `scope`; see [`Notebook::list`].
    pub async fn list(&self, scope: &Scope) -> Result<Vec<Note>> {
        self.notebook.list(scope).await
    }

    /// The notes in `scope` that best match `query`; see [`Notebook::find`].
    pub async fn find(&self, scope: &Scope, query: &Query) -> Result<Vec<Note>> {
        self.notebook.find(scope, query).await
    }

    /// One version of a note, or else its latest; see [`Notebook::pick_up`].
    pub async fn pick_up(&self, branch: &str, slug: &Slug, version: Option<usize>) -> Result<Note> {
        self.notebook.pick_up(branch, slug, version).await
    }

    /// Takes a note off the lists, and returns its latest version; see [`Notebook::delete`].
    pub async fn delete(&mut self, branch: &str, slug: &Slug) -> Result<Note> {
        let note = self.notebook.delete(branch, slug).await?;
        for entry in &mut self.entries {
            if entry.branch == branch && entry.slug == slug.as_str() {
                entry.deleted = true;
            }
        }
        Ok(note)
    }

    /// Why a version of a note, or else its latest, does not exist. It is `None` if it does exist.
    pub fn why_missing(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Option<Missing> {
        catalog::locate(&self.entries, branch, slug, version).err()
    }

    /// The branches that have at least one note that is not deleted.
    pub fn branches(&self) -> BTreeSet<&str> {
        let listed = self.entries.iter().filter(|entry| !entry.deleted);
        listed.map(|entry| entry.branch.as_str()).collect()
    }
}
