//! Listing handoff notes, and erasing their old versions.

mod index;
mod prune;
mod recovery;
mod sharing;
#[cfg(test)]
mod tests;

use termlink_protocol::api::{NoteEntry, NoteEvent, NotePage, PageNotes, Paged};
use termlink_protocol::limits::{self, TEXT_BYTES};
use termlink_protocol::{Code, Result, Topic};

use super::Principal;
use super::paging::all_pages;
use crate::Hub;
use crate::model::access::Need;
use crate::model::schema::{self, Folder};

impl Principal {
    /// Every save and deletion, for clients that cannot page.
    pub(crate) async fn list_notes(&self, topic: Topic) -> Result<Vec<NoteEvent>> {
        self.require_topic(&topic, Need::Read).await?;
        let hub = &self.hub;
        let topic = &topic;
        let floor = hub.floor(topic).await?.offset;

        all_pages(|after| async move {
            let events = schema::notes(topic).numbered(floor..u64::MAX);
            let page = hub.page_of(events, after.as_deref()).await?;
            let events = page.items.into_iter().map(|(_, event)| event).collect();
            Ok(Paged::new(events, page.next))
        })
        .await
    }

    pub(crate) async fn page_notes(&self, request: PageNotes) -> Result<NotePage> {
        let hub = &self.hub;
        let topic = &request.topic;
        self.require_topic(topic, Need::Read).await?;
        check_request(&request)?;
        hub.index_notes(topic).await?;

        let ids = hub.candidate_notes(&request).await?;
        let mut next = ids.get(PAGE_NOTES - 1).cloned();
        let keys = ids.iter().map(|id| schema::note_entries(topic).at(id));
        let mut notes: Vec<_> = hub.get_each(keys).await?.into_iter().flatten().collect();
        notes.retain(|note| request.selects(note));

        if request.one_per_branch {
            notes.dedup_by(|a, b| a.branch == b.branch);
            if let Some(last) = notes.last() {
                // Ids are hexadecimal, so this sorts after the rest of that branch.
                let end_of_branch = schema::name_hash(&last.branch) + "~";
                next = next.map(|next| next.max(end_of_branch));
            }
        }

        if let Some(version) = request.version {
            for note in &mut notes {
                note.offset = hub.offset_of_version(topic, note, version).await?;
            }
        }
        Ok(Paged::new(notes, next))
    }
}

impl Hub {
    /// The ids of the next notes that may be selected, from the shortest list that holds them all.
    async fn candidate_notes(&self, request: &PageNotes) -> Result<Vec<String>> {
        let topic = &request.topic;
        if let Some(slug) = &request.slug {
            let listing = narrowed(schema::notes_with_slug(topic, slug), request);
            return Ok(names(self.entries(listing).await?));
        }

        // Of the words' pages, the one that reaches furthest belongs to the rarest word.
        let mut furthest: Option<Vec<String>> = None;
        for word in &request.words {
            let listing = narrowed(schema::notes_with_word(topic, word), request);
            let ids = names(self.entries(listing).await?);
            if ids.len() < PAGE_NOTES {
                return Ok(ids);
            }
            if furthest
                .as_ref()
                .is_none_or(|best| ids.last() > best.last())
            {
                furthest = Some(ids);
            }
        }
        if let Some(ids) = furthest {
            return Ok(ids);
        }

        let listing = narrowed(schema::note_entries(topic), request);
        Ok(names(self.entries(listing).await?))
    }

    async fn offset_of_version(
        &self,
        topic: &Topic,
        note: &NoteEntry,
        version: u64,
    ) -> Result<Option<u64>> {
        let id = schema::note_id(&note.branch, &note.slug);
        self.get(&schema::note_versions(topic, &id).number(version))
            .await
    }
}

fn check_request(request: &PageNotes) -> Result<()> {
    let word_bytes = request.words.iter().map(|word| word.len() + 1).sum();
    limits::check("bytes in the words", word_bytes, TEXT_BYTES)?;

    let after = request.after.as_deref().unwrap_or_default();
    if !after.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Code::Invalid
            .error("`after` is not a place in the list of notes")
            .hint("Give the `next` of the page before."));
    }
    Ok(())
}

/// Narrows a folder that is named by note ids to the request's branch and page.
fn narrowed<T>(mut folder: Folder<T>, request: &PageNotes) -> Folder<T> {
    if let Some(branch) = &request.branch {
        folder = folder.starting(schema::name_hash(branch));
    }
    if let Some(after) = &request.after {
        folder = folder.after(after);
    }
    folder.first(PAGE_NOTES)
}

fn names<T>(entries: Vec<(String, T)>) -> Vec<String> {
    entries.into_iter().map(|(name, _)| name).collect()
}

/// How many notes one page looks at. A branch's name may be as long as a message's metadata.
const PAGE_NOTES: usize = 64;
