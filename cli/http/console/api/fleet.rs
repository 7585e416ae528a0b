//! What the hub holds besides messages: members, topics and claims.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{self, Claim, Standing, TopicSummary};
use termlink_client::job::JobId;
use termlink_client::{Address, Client, Code, Error, Fingerprint, Millis, Name};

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
    /// The hosts of the same person, if the hub has answered.
    hosts: Vec<Address>,
    /// The hosts that it owns, whose mail it may answer.
    owned: Vec<Fingerprint>,
    /// Why it has not.
    #[schemars(skip)]
    problem: Option<Error>,
}

impl Operation for GetStatus {
    const ROUTE: Route = Route::GET.at("/console/status");
    type Output = Status;

    async fn run(self, call: Call) -> Outcome<Status> {
        let client = call.client().await?;
        // A hub that hangs still has its connection, so only a request tells.
        let hosts = match client.internal().problem() {
            Some(problem) => Err(problem),
            None => tokio::try_join!(client.persons().my_hosts(), client.persons().hosts_below()),
        };
        let problem = hosts.as_ref().err().cloned();
        let (hosts, owned) = hosts.unwrap_or_default();
        Ok(Reply::Fields(Status {
            me: client.identity().address.clone(),
            id: client.identity().fingerprint(),
            hub: client.endpoint().to_string(),
            hosts: hosts.into_iter().map(|host| host.address).collect(),
            owned,
            problem,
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
    count: usize,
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
        let more = all.len().saturating_sub(self.count);

        let client = &client;
        let view = |summary: TopicSummary| async move {
            let locked = is_locked(client, &summary).await;
            ListedTopic { summary, locked }
        };
        let views = all.into_iter().take(self.count).map(view);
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
