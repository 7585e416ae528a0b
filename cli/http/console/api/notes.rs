//! Handoff notes and their versions.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{self, NoteEvent};
use termlink_client::notes::Saved;
use termlink_client::{Address, Client, Code, MessageId, Millis, Result};

use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// The handoff notes of all repositories.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListNotes {
    count: usize,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Notes {
    notes: Vec<Note>,
    more: bool,
}

#[derive(Serialize, JsonSchema)]
struct Note {
    repository: String,
    branch: String,
    slug: String,
    versions: u64,
    /// The message that holds its latest version.
    id: MessageId,
    author: Address,
    ts: Millis,
}

impl Operation for ListNotes {
    const ROUTE: Route = Route::GET.at("/console/notes");
    type Output = Notes;

    async fn run(self, call: Call) -> Outcome<Notes> {
        let client = call.client().await?;
        let mut found = Vec::new();
        for topic in client.topics().list(NOTES_PREFIX).await? {
            let mut entries = match client.internal().notes_in(topic.name.clone()).await {
                // An admin sees that other people have topics of notes.
                Err(error) if error.code == Code::Forbidden => continue,
                outcome => outcome?,
            };
            entries.sort_by_key(|entry| std::cmp::Reverse(entry.offset));
            found.extend(
                entries
                    .into_iter()
                    .filter_map(|entry| Some((MessageId::new(&topic.name, entry.offset?), entry))),
            );
        }

        let more = found.len() > self.count;
        found.truncate(self.count);
        let mut notes = Vec::new();
        for some in found.chunks(FETCHED_AT_ONCE) {
            notes.extend(
                try_join_all(some.iter().map(|(id, entry)| note(&client, *id, entry))).await?,
            );
        }
        Ok(Reply::Fields(Notes { notes, more }))
    }
}

async fn note(client: &Client, id: MessageId, entry: &api::NoteEntry) -> Result<Note> {
    let message = client.messages().get(id).await?;
    let saved = Saved::of(&message);
    let repository = message.topic.as_str().rsplit(':').next();
    Ok(Note {
        repository: repository.unwrap_or_default().to_owned(),
        branch: entry.branch.clone(),
        slug: entry.slug.clone(),
        versions: entry.versions,
        id,
        author: saved.by,
        ts: saved.at,
    })
}

/// The messages that hold the versions of a note, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListVersions {
    /// The id of any of them.
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Versions {
    versions: Vec<MessageId>,
}

impl Operation for ListVersions {
    const ROUTE: Route = Route::GET.at("/console/notes/{id}/versions");
    type Output = Versions;

    async fn run(self, call: Call) -> Outcome<Versions> {
        let client = call.client().await?;
        let message = client.messages().get(self.id.parse()?).await?;
        let topic = message.topic.clone();
        let mut events = client.call(api::ListNotes { topic }).await?;

        events.retain(|event| {
            !event.deleted
                && message.metadata.get(NoteEvent::BRANCH) == Some(&event.branch)
                && message.metadata.get(NoteEvent::SLUG) == Some(&event.slug)
        });
        let id = |event: &NoteEvent| MessageId::new(&message.topic, event.offset);
        let versions = events.iter().map(id).collect();
        Ok(Reply::Fields(Versions { versions }))
    }
}

const NOTES_PREFIX: &str = "handoff:";
const FETCHED_AT_ONCE: usize = 32;
