//! Which notes a repository has, and where each version is in the repository's topic.

use std::collections::BTreeMap;

use termlink_protocol::api::NoteEvent;
use termlink_protocol::{Code, Error};

use super::Slug;

#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// The history of each note, by branch and slug.
    notes: BTreeMap<(String, Slug), History>,
}

impl Catalog {
    /// Replays the saves and deletions in a topic, oldest first.
    pub(super) fn new(events: Vec<NoteEvent>) -> Self {
        let mut catalog = Self::default();
        for event in events {
            // Any member can post an event, and a slug goes into commands that people copy.
            let Some(slug) = Slug::exact(&event.slug) else {
                continue;
            };

            let history = catalog.notes.entry((event.branch, slug)).or_default();
            history.deleted = event.deleted;
            if !event.deleted {
                history.offsets.push(event.offset);
            }
        }
        catalog
    }

    /// The branch and slug of each note that is not deleted.
    pub(super) fn listed(&self) -> impl Iterator<Item = (&str, &Slug)> {
        self.notes
            .iter()
            .filter(|(_, history)| !history.deleted)
            .map(|((branch, slug), _)| (branch.as_str(), slug))
    }

    /// Finds a version of a note, or else the latest version of a note that is not deleted.
    pub(super) fn locate(
        &self,
        branch: &str,
        slug: &Slug,
        version: Option<usize>,
    ) -> Result<Location, Missing> {
        let Some(history) = self.history(branch, slug) else {
            let namesake = self.listed().find(|(_, other)| *other == slug);
            let other_branch = namesake.map(|(branch, _)| branch.to_owned());
            return Err(Missing::NeverSaved { other_branch });
        };

        let latest = history.offsets.len();
        if version.is_none() && history.deleted {
            return Err(Missing::Deleted { latest });
        }
        let version = version.unwrap_or(latest);
        if !(1..=latest).contains(&version) {
            return Err(Missing::NoSuchVersion { latest });
        }
        let offset = history.offsets[version - 1];
        Ok(Location { version, offset })
    }

    /// The number of the version that was saved at `offset`.
    pub(super) fn version_at(&self, branch: &str, slug: &Slug, offset: u64) -> usize {
        match self.history(branch, slug) {
            Some(history) => history.offsets.partition_point(|&other| other <= offset),
            None => 0,
        }
    }

    pub(super) fn mark_deleted(&mut self, branch: &str, slug: &Slug) {
        if let Some(history) = self.notes.get_mut(&(branch.to_owned(), slug.clone())) {
            history.deleted = true;
        }
    }

    fn history(&self, branch: &str, slug: &Slug) -> Option<&History> {
        self.notes.get(&(branch.to_owned(), slug.clone()))
    }
}

#[derive(Debug, Default)]
struct History {
    /// The offset of each version, oldest first.
    offsets: Vec<u64>,
    deleted: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Location {
    pub(super) version: usize,
    pub(super) offset: u64,
}

/// Why a note, or a version of it, does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Missing {
    /// The branch has never had a note with this slug.
    #[non_exhaustive]
    NeverSaved {
        /// Another branch that has a note with this slug.
        other_branch: Option<String>,
    },
    /// The note was deleted, so it can be picked up only by version.
    #[non_exhaustive]
    Deleted {
        /// The number of the note's last version.
        latest: usize,
    },
    /// The note has no version with this number.
    #[non_exhaustive]
    NoSuchVersion {
        /// The number of the note's last version.
        latest: usize,
    },
}

impl Missing {
    pub(super) fn into_error(self, branch: &str, slug: &Slug) -> Error {
        let message = match self {
            Self::NeverSaved { .. } => format!("there is no note {slug} on {branch}"),
            Self::Deleted { .. } => format!("{slug} on {branch} was deleted"),
            Self::NoSuchVersion { .. } => format!("{slug} on {branch} has no such version"),
        };
        let hint = match self {
            Self::NeverSaved { other_branch } => match other_branch {
                Some(other) => format!("There is one on {other}."),
                None => "List the repository's notes to see their names.".to_owned(),
            },
            Self::Deleted { latest } | Self::NoSuchVersion { latest } => {
                format!("Ask for a version from 1 to {latest}.")
            }
        };
        Code::NotFound.error(message).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(offset: u64, slug: &str, deleted: bool) -> NoteEvent {
        NoteEvent {
            offset,
            branch: "main".to_owned(),
            slug: slug.to_owned(),
            deleted,
        }
    }

    #[test]
    fn a_deleted_note_is_found_only_by_version() {
        let events = vec![
            event(3, "a", false),
            event(5, "a", false),
            event(6, "a", true),
        ];
        let catalog = Catalog::new(events);
        let slug = "a".parse().unwrap();
        let locate = |version| catalog.locate("main", &slug, version);

        assert_eq!(locate(Some(2)).unwrap().offset, 5);
        assert_eq!(locate(None), Err(Missing::Deleted { latest: 2 }));
        assert_eq!(locate(Some(0)), Err(Missing::NoSuchVersion { latest: 2 }));
        assert_eq!(locate(Some(3)), Err(Missing::NoSuchVersion { latest: 2 }));
    }

    #[test]
    fn an_event_with_a_bad_slug_is_ignored() {
        let catalog = Catalog::new(vec![event(0, "a; b", false), event(1, "a.md", false)]);
        assert_eq!(catalog.listed().count(), 0);
    }
}
