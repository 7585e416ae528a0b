use serde::Serialize;
use termlink_client::api::{Activity, Discover, Presence};
use termlink_client::job::capability;
use termlink_client::{Fingerprint, Millis, Name, Result};

use crate::context::Context;
use crate::ui::render::{ago, joined, table};

/// List the agents that are online
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Only agents of this name
    #[arg(long)]
    name: Option<Name>,
    /// Only agents with this tag
    #[arg(long)]
    tag: Option<Name>,
    /// Those that are offline too
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
pub(crate) struct Report {
    sessions: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    display_name: String,
    host: Name,
    state: &'static str,
    last_seen: Option<Millis>,
    activity: Activity,
    /// Whether new mail starts a turn without a person.
    wakeable: bool,
    tags: Vec<Name>,
    capabilities: Vec<Name>,
    metadata: Metadata,
}

#[derive(Serialize)]
struct Metadata {
    cwd: Option<String>,
    identity_fingerprint: Option<Fingerprint>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self { name, tag, all } = self;
        let client = cx.connect().await?;
        let found = client.discover(Discover { name, tag, all }).await?;
        cx.out
            .result(&Report::new(&found), || match (found.is_empty(), all) {
                (true, false) => "No such agent is online; --all lists the offline too.".to_owned(),
                (true, true) => {
                    "No such agent is known; `termlink register --name NAME` adds one.".to_owned()
                }
                _ => table(
                    ["AGENT", "STATE", "WAKEABLE", "TAKES", "TAGS", "DIRECTORY"],
                    found.iter().map(|agent| row(agent, client.hub_time())),
                ),
            })
    }
}

impl Report {
    pub(crate) fn new(found: &[Presence]) -> Self {
        let entry = |agent: Presence| Entry {
            wakeable: agent.is_wakeable(),
            capabilities: work_taken(&agent),
            display_name: agent.address.display_name(),
            host: agent.address.host,
            state: if agent.online { "online" } else { "offline" },
            last_seen: agent.last_seen,
            activity: agent.activity,
            tags: agent.tags,
            metadata: Metadata {
                cwd: agent.cwd,
                identity_fingerprint: agent.fingerprint,
            },
        };
        Self {
            sessions: found.iter().cloned().map(entry).collect(),
        }
    }
}

fn work_taken(agent: &Presence) -> Vec<Name> {
    agent
        .capabilities
        .iter()
        .filter(|name| !capability::is_about_reach(name))
        .cloned()
        .collect()
}

fn row(agent: &Presence, now: Millis) -> [String; 6] {
    let state = match (agent.online, agent.activity, agent.last_seen) {
        _ if agent.fingerprint.is_none() => "revoked".to_owned(),
        (true, Activity::Idle, _) => "online, idle".to_owned(),
        (true, Activity::Busy, _) => "online, busy".to_owned(),
        (true, Activity::Unknown, _) => "online".to_owned(),
        (false, _, Some(seen)) => format!("offline, seen {}", ago(seen, now)),
        (false, _, None) => "offline".to_owned(),
    };
    [
        agent.address.to_string(),
        state,
        if agent.is_wakeable() { "yes" } else { "no" }.to_owned(),
        joined(work_taken(agent)),
        joined(&agent.tags),
        agent.cwd.clone().unwrap_or_default(),
    ]
}
