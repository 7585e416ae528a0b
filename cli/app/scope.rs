//! What a token allows. The hub's own rules for the token's agent apply as well.

use serde::{Deserialize, Serialize};
use termlink_client::job::JobId;
use termlink_client::{Code, Error, Result, Topic};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Permission {
    /// Post to shared topics
    Post,
    /// Read shared topics
    Read,
    /// Find agents, send them messages, and read the agent's mail
    Contact,
    /// Start and follow jobs
    Jobs,
}

impl std::fmt::Display for Permission {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Post => "post",
            Self::Read => "read",
            Self::Contact => "contact",
            Self::Jobs => "jobs",
        })
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(crate) can: Vec<Permission>,
    /// If there are any, `post` and `read` hold for these topics alone.
    pub(crate) topics: Vec<Topic>,
}

impl Scope {
    pub(crate) fn everything() -> Self {
        Self {
            can: ALL.to_vec(),
            topics: Vec::new(),
        }
    }

    pub(crate) fn allows(&self, permission: Permission) -> bool {
        self.can.contains(&permission)
    }

    /// Fails unless the scope has at least one of `permissions`.
    pub(crate) fn require_any(&self, permissions: &[Permission]) -> Result<()> {
        match permissions {
            [first, ..] if !permissions.iter().any(|one| self.allows(*one)) => {
                Err(out_of_scope(format!("this token lacks `{first}`")))
            }
            _ => Ok(()),
        }
    }

    /// For what looks through all that the agent may read, such as a search.
    pub(crate) fn require_reading_all(&self) -> Result<()> {
        let needed = [Permission::Read, Permission::Contact, Permission::Jobs];
        if needed.iter().all(|one| self.allows(*one)) && self.topics.is_empty() {
            return Ok(());
        }
        Err(out_of_scope(
            "this reads across topics, so it needs a token with `read`, `contact` and `jobs`, \
             and no `--topic`",
        ))
    }

    pub(crate) fn require_reading(&self, topic: &Topic) -> Result<()> {
        self.require_for_topic(Permission::Read, topic)
    }

    pub(crate) fn require_posting(&self, topic: &Topic) -> Result<()> {
        self.require_for_topic(Permission::Post, topic)
    }

    /// Mail and jobs live in topics too, which `read` and `post` must not open.
    fn require_for_topic(&self, permission: Permission, topic: &Topic) -> Result<()> {
        if topic.sides().is_some() {
            return self.require_any(&[Permission::Contact]);
        }
        if JobId::of(topic).is_some() {
            return self.require_any(&[Permission::Jobs]);
        }

        self.require_any(&[permission])?;
        // Handoff notes and the audit topic are reached only by a token that names them.
        let is_covered = self.topics.is_empty() && !topic.is_reserved();
        if is_covered || self.topics.contains(topic) || self.is_everything() {
            return Ok(());
        }
        Err(out_of_scope(format!(
            "this token is not for the topic {topic}"
        )))
    }

    fn is_everything(&self) -> bool {
        self.topics.is_empty() && ALL.iter().all(|one| self.allows(*one))
    }
}

pub(crate) fn out_of_scope(message: impl Into<String>) -> Error {
    Code::Forbidden
        .error(message)
        .hint("Ask for a token that allows it: `termlink gateway token`, on the gateway's host.")
}

const ALL: [Permission; 4] = [
    Permission::Post,
    Permission::Read,
    Permission::Contact,
    Permission::Jobs,
];
