//! A list of agents, as JSON and as a table.

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::SessionDetails;
use termlink_client::api::{Activity, ListUnread, Presence, WorkerStatus};
use termlink_client::job::capability;
use termlink_client::protocol::dialog::WaitKind;
use termlink_client::protocol::span;
use termlink_client::{Client, Fingerprint, Millis, Name, Result};
use termlink_host::text::preview;

use super::render::{ago, joined, table};

#[derive(Serialize, JsonSchema)]
pub(crate) struct AgentsView {
    pub(crate) sessions: Vec<AgentView>,
}

impl AgentsView {
    /// Adds to each agent what it offers as a worker, and for a person how much mail it has unread.
    pub(crate) async fn new(client: &Client, agents: &[Presence]) -> Result<Self> {
        let counts = async {
            match client.identity().address.agent {
                None => client.call(ListUnread {}).await,
                Some(_) => Ok(Default::default()),
            }
        };
        let ids: Vec<_> = agents
            .iter()
            .filter_map(|agent| agent.fingerprint)
            .collect();
        let (mut workers, unread, mut versions) = tokio::try_join!(
            client.members().workers(agents),
            counts,
            client.internal().versions(&ids)
        )?;

        let mut sessions = Vec::new();
        for agent in agents {
            let mut view = AgentView::new(agent);
            if let Some(id) = &agent.fingerprint {
                view.worker = workers.remove(id);
                view.unread = unread.get(id).copied();
                if let Some(found) = versions.remove(id) {
                    view.outdated = found.is_outdated;
                    view.version = Some(found.version);
                }
            }
            sessions.push(view);
        }
        Ok(Self { sessions })
    }

    /// What each agent is doing, for its own person.
    pub(crate) fn doings(&self, now: Millis) -> impl Iterator<Item = [String; 5]> {
        self.sessions.iter().map(move |agent| {
            let SessionDetails {
                since,
                branch,
                last_said,
                ..
            } = &agent.presence.details;
            [
                agent.presence.address.to_string(),
                agent
                    .state_text(now)
                    .trim_start_matches("online, ")
                    .to_owned(),
                since.map_or("-".to_owned(), |since| {
                    span(now.saturating_sub(since) / 1000 * 1000)
                }),
                joined(branch),
                preview(last_said.as_deref().unwrap_or_default(), SAID_CHARS),
            ]
        })
    }

    pub(crate) fn table(&self, now: Millis) -> String {
        let header = [
            "AGENT",
            "WHOSE",
            "STATE",
            "WAKEABLE",
            "UNREAD",
            "TAKES",
            "TAGS",
            "DIRECTORY",
        ];
        table(header, self.sessions.iter().map(|agent| agent.row(now)))
    }
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct AgentView {
    display_name: String,
    host: Name,
    /// The topmost host of the person whose agent it is.
    person: termlink_client::Address,
    /// Whether that is your own person.
    mine: bool,
    /// `worker` or `agent`.
    kind: &'static str,
    state: &'static str,
    last_seen: Option<Millis>,
    activity: Activity,
    /// Whether it waits for its person.
    waiting: bool,
    /// Only its own person is told.
    #[serde(flatten)]
    details: Option<SessionDetails>,
    /// Whether new mail starts a turn without a person.
    wakeable: bool,
    tags: Vec<Name>,
    capabilities: Vec<Name>,
    /// The clones in which it takes a job's code. Only its own person is told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    projects: Vec<termlink_client::api::Project>,
    #[serde(skip_serializing_if = "Option::is_none")]
    worker: Option<WorkerStatus>,
    /// Only the agent's person, that host's owner and an admin are told.
    #[serde(skip_serializing_if = "Option::is_none")]
    unread: Option<u64>,
    /// The version of termlink that its latest session ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    /// Whether that is older than the hub's or this program's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    outdated: bool,
    metadata: AgentMetadata,
    #[serde(skip)]
    presence: Presence,
}

impl AgentView {
    fn new(agent: &Presence) -> Self {
        Self {
            display_name: agent.address.display_name(),
            host: agent.address.host.clone(),
            person: agent.person.clone(),
            mine: agent.mine,
            kind: if agent.is_worker() { "worker" } else { "agent" },
            state: if agent.online { "online" } else { "offline" },
            last_seen: agent.last_seen,
            activity: agent.activity,
            waiting: agent.is_waiting,
            details: agent.mine.then(|| agent.details.clone()),
            wakeable: agent.is_wakeable(),
            tags: agent.tags.clone(),
            capabilities: work_capabilities(agent),
            projects: agent.projects.clone(),
            worker: None,
            unread: None,
            version: None,
            outdated: false,
            metadata: AgentMetadata {
                cwd: agent.cwd.clone(),
                identity_fingerprint: agent.fingerprint,
            },
            presence: agent.clone(),
        }
    }

    fn row(&self, now: Millis) -> [String; 8] {
        let directories = match &self.worker {
            Some(worker) => joined(&worker.roots),
            None => joined(&self.metadata.cwd),
        };
        let mut state = self.state_text(now);
        if self.outdated {
            state += &format!(", older termlink {}", joined(&self.version));
        }
        [
            self.presence.address.to_string(),
            if self.mine {
                "yours".to_owned()
            } else {
                self.person.to_string()
            },
            state,
            self.wakeable_text().to_owned(),
            self.unread
                .map_or("-".to_owned(), |count| count.to_string()),
            joined(&self.capabilities),
            joined(&self.tags),
            directories,
        ]
    }

    fn state_text(&self, now: Millis) -> String {
        let agent = &self.presence;
        if agent.fingerprint.is_none() {
            return "revoked".to_owned();
        }
        if !agent.online {
            return match agent.last_seen {
                Some(seen) => format!("offline, seen {}", ago(seen, now)),
                None => "offline".to_owned(),
            };
        }

        if agent.is_waiting {
            let reason = match agent
                .details
                .waiting_for
                .as_ref()
                .map(|waiting| waiting.kind)
            {
                None => "for its person",
                Some(WaitKind::Approval) => "for approval",
                Some(WaitKind::Question) => "for an answer",
                Some(WaitKind::Error) => "after an error",
                Some(WaitKind::Limit) => "at a usage limit",
            };
            return format!("online, waiting {reason}");
        }

        match (&self.worker, agent.activity) {
            (Some(worker), _) => {
                format!(
                    "online, worker, {} of {} busy",
                    worker.running, worker.max_jobs
                )
            }
            _ if agent.is_worker() => "online, worker".to_owned(),
            (_, Activity::Idle) => "online, idle".to_owned(),
            (_, Activity::Busy) => "online, busy".to_owned(),
            (_, Activity::Unknown) => "online".to_owned(),
        }
    }

    fn wakeable_text(&self) -> &'static str {
        // A harness always says which it is, unless it or the hub runs an older termlink.
        let has_hooks = self.activity != Activity::Unknown;
        if self.wakeable {
            "yes"
        } else if has_hooks && !self.presence.can(capability::NEEDS_PROMPT) {
            "unknown"
        } else {
            "no"
        }
    }
}

#[derive(Serialize, JsonSchema)]
struct AgentMetadata {
    cwd: Option<String>,
    identity_fingerprint: Option<Fingerprint>,
}

/// The kinds of work that an agent takes, without the capabilities that say how to reach it.
pub(crate) fn work_capabilities(agent: &Presence) -> Vec<Name> {
    let mut names = agent.capabilities.clone();
    names.retain(|name| !capability::is_about_reach(name));
    names
}

const SAID_CHARS: usize = 40;
