//! What the hub holds besides messages: members, topics, claims and notes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{self, Claim, Standing, TopicSummary};
use termlink_client::job::JobId;
use termlink_client::{Address, Client, Code, Fingerprint, MessageId, Millis, Name, Result, Topic};

use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// Who the console acts as, and whether the hub is there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetStatus {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Status {
    me: Address,
    id: Fingerprint,
    hub: String,
    problem: Option<String>,
}

impl Operation for GetStatus {
    const ROUTE: Route = Route::GET.at("/console/status");
    type Output = Status;

    async fn run(self, call: Call) -> Outcome<Status> {
        let client = call.client().await?;
        Ok(Reply::Fields(Status {
            me: client.identity().address.clone(),
            id: client.identity().fingerprint(),
            hub: client.endpoint().to_string(),
            problem: client.internal().problem().map(|problem| problem.message),
        }))
    }
}

/// The hub's hosts and agents.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListMembers {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Members {
    members: Vec<Member>,
}

#[derive(Serialize, JsonSchema)]
struct Member {
    id: Fingerprint,
    address: Address,
    admin: bool,
    revoked: bool,
    joined: Millis,
    invited_by: Option<Address>,
}

impl Operation for ListMembers {
    const ROUTE: Route = Route::GET.at("/console/members");
    type Output = Members;

    async fn run(self, call: Call) -> Outcome<Members> {
        let mut all = call.client().await?.members().list().await?;
        all.retain(|member| member.identity.address != Address::hub());

        let view = |member: api::Member| Member {
            id: member.identity.fingerprint(),
            address: member.identity.address,
            admin: member.identity.admin,
            revoked: member.standing != Standing::Active,
            joined: member.joined,
            invited_by: member.invited_by,
        };
        let members = all.into_iter().map(view).collect();
        Ok(Reply::Fields(Members { members }))
    }
}

/// The channels and the direct topics. Jobs and notes have views of their own.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListTopics {
    /// Only those whose name or description holds this.
    #[serde(default)]
    filter: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Topics {
    topics: Vec<ListedTopic>,
    /// How many more fit the filter.
    more: usize,
}

#[derive(Serialize, JsonSchema)]
struct ListedTopic {
    #[serde(flatten)]
    summary: TopicSummary,
    /// Whether the person may see that it exists, as an admin does, but may not read it.
    locked: bool,
}

impl Operation for ListTopics {
    const ROUTE: Route = Route::GET.at("/console/topics");
    type Output = Topics;

    async fn run(self, call: Call) -> Outcome<Topics> {
        let client = call.client().await?;
        let mut all = client.topics().list("").await?;
        all.retain(|topic| is_listed(topic, &self.filter.to_lowercase()));
        all.sort_by_key(|topic| topic.name.sides().is_some());
        let more = all.len().saturating_sub(LISTED_TOPICS);

        let client = &client;
        let view = |summary: TopicSummary| async move {
            let locked = is_locked(client, &summary).await;
            ListedTopic { summary, locked }
        };
        let views = all.into_iter().take(LISTED_TOPICS).map(view);
        let topics = futures_util::future::join_all(views).await;
        Ok(Reply::Fields(Topics { topics, more }))
    }
}

fn is_listed(topic: &TopicSummary, filter: &str) -> bool {
    let name = &topic.name;
    // `doctor` tests the connection with a topic between an agent and itself.
    let is_probe = name.sides().is_some_and(|[a, b]| a == b);
    let has_own_view = name.holds_notes() || JobId::of(name).is_some();
    let text = format!("{name} {}", topic.settings.description).to_lowercase();
    !is_probe && !has_own_view && text.contains(filter)
}

async fn is_locked(client: &Client, topic: &TopicSummary) -> bool {
    if !client.identity().admin || !topic.settings.private {
        return false;
    }

    let request = api::Locate {
        topic: topic.name.clone(),
        start: api::Start::Last(0),
        thread: None,
    };
    let located = client.call(request).await;
    located.is_err_and(|error| error.code == Code::Forbidden)
}

/// The claims in all repositories.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListClaims {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Claims {
    repositories: Vec<ClaimsIn>,
}

#[derive(Serialize, JsonSchema)]
struct ClaimsIn {
    repository: Name,
    #[schemars(skip)]
    claims: Vec<Claim>,
}

impl Operation for ListClaims {
    const ROUTE: Route = Route::GET.at("/console/claims");
    type Output = Claims;

    async fn run(self, call: Call) -> Outcome<Claims> {
        let client = call.client().await?;
        let mut repositories = Vec::new();
        for repository in client.claims().repositories().await? {
            let claims = client.claims().list(repository.clone()).await?;
            if !claims.is_empty() {
                repositories.push(ClaimsIn { repository, claims });
            }
        }
        Ok(Reply::Fields(Claims { repositories }))
    }
}

/// The handoff notes of all repositories.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListNotes {}

#[derive(Serialize, JsonSchema)]
pub(super) struct Notes {
    notes: Vec<Note>,
}

#[derive(Serialize, JsonSchema)]
struct Note {
    repository: String,
    branch: String,
    slug: String,
    versions: u64,
    /// The message that holds its latest version.
    id: MessageId,
}

impl Operation for ListNotes {
    const ROUTE: Route = Route::GET.at("/console/notes");
    type Output = Notes;

    async fn run(self, call: Call) -> Outcome<Notes> {
        let client = call.client().await?;
        let mut notes = Vec::new();
        for topic in client.topics().list(NOTES_PREFIX).await? {
            match notes_in(&client, &topic.name).await {
                // An admin sees that other people have topics of notes.
                Err(error) if error.code == Code::Forbidden => {}
                outcome => notes.extend(outcome?),
            }
        }
        Ok(Reply::Fields(Notes { notes }))
    }
}

async fn notes_in(client: &Client, topic: &Topic) -> Result<Vec<Note>> {
    let entries = client.internal().notes_in(topic.clone()).await?;
    let note = |entry: api::NoteEntry| {
        Some(Note {
            repository: topic.as_str().rsplit(':').next()?.to_owned(),
            id: MessageId::new(topic, entry.offset?),
            branch: entry.branch,
            slug: entry.slug,
            versions: entry.versions,
        })
    };
    Ok(entries.into_iter().filter_map(note).collect())
}

const LISTED_TOPICS: usize = 200;
const NOTES_PREFIX: &str = "handoff:";
