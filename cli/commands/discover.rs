use termlink_client::api::{Activity, Discover, Presence};
use termlink_client::job::capability;
use termlink_client::{Millis, Name, Result};

use crate::context::Context;
use crate::ui::render::{ago, joined, table};
use crate::ui::views::{AgentsView, work_capabilities};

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

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self { name, tag, all } = self;
        let client = cx.connect().await?;
        let agents = client.discover(Discover { name, tag, all }).await?;

        cx.out.result(&AgentsView::new(&agents), || {
            text(&agents, all, client.hub_time())
        })
    }
}

fn text(agents: &[Presence], includes_offline: bool, now: Millis) -> String {
    if agents.is_empty() && includes_offline {
        return "No such agent is known; `termlink register --name NAME` adds one.".to_owned();
    }
    if agents.is_empty() {
        return "No such agent is online; --all lists the offline too.".to_owned();
    }

    let header = ["AGENT", "STATE", "WAKEABLE", "TAKES", "TAGS", "DIRECTORY"];
    table(header, agents.iter().map(|agent| row(agent, now)))
}

fn wakeable(agent: &Presence) -> &'static str {
    // A harness always says which it is, unless it or the hub runs an older termlink.
    let has_hooks = agent.activity != Activity::Unknown;
    if agent.is_wakeable() {
        "yes"
    } else if has_hooks && !agent.can(capability::NEEDS_PROMPT) {
        "unknown"
    } else {
        "no"
    }
}

fn row(agent: &Presence, now: Millis) -> [String; 6] {
    [
        agent.address.to_string(),
        state(agent, now),
        wakeable(agent).to_owned(),
        joined(work_capabilities(agent)),
        joined(&agent.tags),
        agent.cwd.clone().unwrap_or_default(),
    ]
}

fn state(agent: &Presence, now: Millis) -> String {
    if agent.fingerprint.is_none() {
        return "revoked".to_owned();
    }
    if !agent.online {
        return match agent.last_seen {
            Some(seen) => format!("offline, seen {}", ago(seen, now)),
            None => "offline".to_owned(),
        };
    }

    match agent.activity {
        Activity::Idle => "online, idle".to_owned(),
        Activity::Busy => "online, busy".to_owned(),
        Activity::Unknown => "online".to_owned(),
    }
}
