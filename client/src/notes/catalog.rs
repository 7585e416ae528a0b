//! Which notes a repository has, and where each version is in the repository's topic.

use std::collections::BTreeMap;

use termlink_protocol::api::{ListNotes, NoteEntry, NoteEvent, PageNotes};
use termlink_protocol::{Code, Error, Result, Topic};

use super::Slug;
use crate::{Client, Internal};

impl Internal<'_> {
    /// The notes in a repository's topic that are not deleted, for a reader who has no clone.
    pub async fn notes_in(self, topic: Topic) -> Result<Vec<NoteEntry>> {
        select(self.client, PageNotes::new(topic)).await
    }
}

/// The notes that `request` selects, from all pages, ordered by branch and slug.
pub(super) async fn select(client: &Client, request: PageNotes) -> Result<Vec<NoteEntry>> {
    let pages = client.all_pages(|after| {
        let mut request = request.clone();
        request.after = after;
        request
    });
    match pages.await {
        Ok(mut notes) => {
            notes.sort_by(|a, b| (&a.branch, &a.slug).cmp(&(&b.branch, &b.slug)));
            return Ok(notes);
        }
        // A hub that cannot write cannot index new notes, but it can still list their events.
        Err(error) if matches!(error.code, Code::Io | Code::OutcomeUnknown) => {}
        Err(error) => return Err(error),
    }

    let topic = request.topic.clone();
    let events = client.call(ListNotes { topic }).await?;
    Ok(replay(&events, &request))
}

/// Works out the answer to `request` from a topic's saves and deletions, oldest first.
fn replay(events: &[NoteEvent], request: &PageNotes) -> Vec<NoteEntry> {
    let mut notes = BTreeMap::new();
    for event in events {
        if !NoteEntry::is_slug(&event.slug) {
            continue;
        }

        let note = notes
            .entry((&event.branch, &event.slug))
            .or_insert_with(|| NoteEntry::new(&event.branch, &event.slug));
        let offset_before = note.offset;
        note.apply(event);
        if request
            .version
            .is_some_and(|wanted| wanted != note.versions)
        {
            note.offset = offset_before;
        }
    }

    notes
        .into_values()
        .filter(|note| request.selects(note))
        .collect()
}

/// Finds a branch's note among `notes`, and the number of the version that is meant: the one that
/// is given, or else the latest of a note that is not deleted.
pub(super) fn locate<'a>(
    notes: &'a [NoteEntry],
    branch: &str,
    slug: &Slug,
    version: Option<usize>,
) -> Result<(&'a NoteEntry, usize), Missing> {
    let mut namesakes = notes.iter().filter(|note| note.slug == slug.as_str());
    let Some(note) = namesakes.clone().find(|note| note.branch == branch) else {
        let listed = namesakes.find(|note| !note.deleted);
        let other_branch = listed.map(|note| note.branch.clone());
        return Err(Missing::NeverSaved { other_branch });
    };

    let latest = note.versions as usize;
    if version.is_none() && note.deleted {
        return Err(Missing::Deleted { latest });
    }
    let version = version.unwrap_or(latest);
    if !(1..=latest).contains(&version) {
        return Err(Missing::NoSuchVersion { latest });
    }
    Ok((note, version))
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

    fn request(version: Option<u64>) -> PageNotes {
        let mut request = PageNotes::new("handoff:1".parse().unwrap());
        request.include_deleted = true;
        request.version = version;
        request
    }

    #[test]
    fn a_deleted_note_is_found_only_by_version() {
        let events = [
            event(3, "a", false),
            event(5, "a", false),
            event(6, "a", true),
        ];
        let slug = "a".parse().unwrap();
        let offset = |version: Option<usize>| {
            let notes = replay(&events, &request(version.map(|number| number as u64)));
            locate(&notes, "main", &slug, version).map(|(note, _)| note.offset)
        };

        assert_eq!(offset(Some(1)), Ok(Some(3)));
        assert_eq!(offset(Some(2)), Ok(Some(5)));
        assert_eq!(offset(None), Err(Missing::Deleted { latest: 2 }));
        assert_eq!(offset(Some(0)), Err(Missing::NoSuchVersion { latest: 2 }));
        assert_eq!(offset(Some(3)), Err(Missing::NoSuchVersion { latest: 2 }));
    }

    #[test]
    fn an_event_with_a_bad_slug_is_ignored() {
        let events = [event(0, "a; b", false), event(1, "a.md", false)];
        assert_eq!(replay(&events, &request(None)), []);
    }
}
