//! Connecting for a command that only reads, which must never make a new agent.

use std::path::PathBuf;

use termlink_client::api::Discover;
use termlink_client::protocol::PublicKey;
use termlink_client::{Address, Client, Code, Error, Membership, Name, Result, Topic, files};
use termlink_host::agent::sessions;

use crate::app::connection::connect;

/// The connection of a command that only reads.
///
/// A name that is no agent yet has no connection of its own. It may still read what is open to
/// every member, and the person at its host fetches that for it.
pub(crate) struct Reader {
    client: Client,
    /// The caller, if it is no agent yet.
    unknown: Option<Address>,
}

impl Reader {
    pub(crate) async fn connect(hub: &Membership, agent: Option<Name>) -> Result<Self> {
        let hub = hub.clone().without_renewal();
        if let Some(name) = &agent
            && (!exists(&hub, name)? || unused_key_marker(&hub, name).exists())
        {
            let client = connect(&hub, None).await?;
            if !is_enrolled(&client, name).await? || !exists(&hub, name)? {
                let unknown = Some(hub.address(Some(name)));
                return Ok(Self { client, unknown });
            }
            let _ = files::remove(&unused_key_marker(&hub, name));
        }

        Ok(Self {
            client: connect(&hub, agent).await?,
            unknown: None,
        })
    }

    /// The client for what is the caller's own, such as its mail or its jobs.
    pub(crate) fn of_own_data(self) -> Result<Client> {
        match &self.unknown {
            Some(address) => Err(no_such_agent(address)),
            None => Ok(self.client),
        }
    }

    /// The client for what is the same for all of this host, such as the list of agents.
    pub(crate) fn of_shared_data(self) -> Client {
        self.client
    }

    /// The client for one topic, which may be private.
    pub(crate) async fn of_topic(self, topic: &Topic) -> Result<Client> {
        let Some(address) = &self.unknown else {
            return Ok(self.client);
        };

        let info = self.client.topics().describe(topic.clone()).await?;
        if info.summary.settings.private {
            let unknown = no_such_agent(address);
            return Err(Code::Forbidden
                .error(format!("{topic} is private, and {}", unknown.message))
                .hint(unknown.hint));
        }
        Ok(self.client)
    }

    /// Whether the caller is the person or an agent that exists.
    pub(crate) fn is_known(&self) -> bool {
        self.unknown.is_none()
    }
}

/// Fails if connecting as `agent` would make a new agent. It needs no running hub.
pub(crate) fn require_existing(hub: &Membership, agent: Option<&Name>) -> Result<()> {
    match agent {
        Some(name) if !exists(hub, name)? => Err(no_such_agent(&hub.address(agent))),
        _ => Ok(()),
    }
}

/// The public key of an identity. One that is made only to be shown does not make an agent.
pub(crate) fn key_to_show(hub: &Membership, agent: Option<&Name>) -> Result<PublicKey> {
    if let Some(name) = agent
        && !exists(hub, name)?
    {
        files::create(&unused_key_marker(hub, name), b"")?;
    }
    Ok(hub.key(agent)?.public())
}

/// While this file is there, only the hub can tell whether the agent's key has been enrolled.
fn unused_key_marker(hub: &Membership, name: &Name) -> PathBuf {
    hub.key_path(Some(name)).with_extension("unused")
}

/// A session that is only now starting may not have made its key yet.
fn exists(hub: &Membership, name: &Name) -> Result<bool> {
    if hub.key_path(Some(name)).exists() {
        return Ok(true);
    }
    let live = sessions::live(hub)?;
    Ok(live.iter().any(|session| session.name == *name))
}

/// Whether the hub knows `name` on this host. It fails if only another host has such an agent,
/// since that one was probably meant.
async fn is_enrolled(client: &Client, name: &Name) -> Result<bool> {
    let request = Discover {
        name: Some(name.clone()),
        tag: None,
        all: true,
        project: None,
    };
    let namesakes = client.members().discover(request).await?;
    let host = &client.identity().address.host;
    if namesakes.iter().any(|agent| agent.address.host == *host) {
        return Ok(true);
    }
    let Some(other) = namesakes.first() else {
        return Ok(false);
    };

    let address = &other.address;
    Err(Code::UnknownPeer
        .error(format!(
            "this host, {host}, has no agent {name}; there is {address}"
        ))
        .hint(format!(
            "Run this on {}. To make a second {name} here, use `termlink register --name {name}`.",
            address.host
        )))
}

fn no_such_agent(address: &Address) -> Error {
    let name = address.display_name();
    Code::UnknownPeer
        .error(format!("this host, {}, has no agent {name}", address.host))
        .hint(format!(
            "`termlink discover --all` lists the agents. To make this one, run \
             `termlink register --name {name} -- true`."
        ))
}
