//! One joined hub: its pinned key and addresses, and this host's keys for it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_protocol::api::Enrol;
use termlink_protocol::{
    Address, Certificate, Code, Endpoint, Hash, Name, PublicKey, Result, SecretKey, statement,
};
use tokio::time::Instant;

use crate::transport::connection::Link;
use crate::{Client, Patience, files};

/// A hub that this host has joined.
#[derive(Clone, Debug)]
pub struct Membership {
    /// What is known of it. Changes last once they are [saved](Self::save).
    pub profile: Profile,
    pub(crate) dir: PathBuf,
    pub(crate) patience: Patience,
}

/// What a host knows of a hub.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// The hub's key. Nothing is sent to a server that cannot prove it.
    pub hub: PublicKey,
    /// What this home calls the hub.
    pub label: Name,
    /// Of several hubs, the one with the lowest rank is the default.
    pub rank: i64,
    /// This host's name there.
    pub host: Name,
    /// Where to reach it.
    pub endpoints: Vec<Endpoint>,
}

impl Profile {
    pub(crate) fn answers_to(&self, text: &str) -> bool {
        text.eq_ignore_ascii_case(self.label.as_str())
            || text.parse() == Ok(self.hub.fingerprint())
            || text
                .parse()
                .is_ok_and(|endpoint| self.endpoints.contains(&endpoint))
    }
}

impl Membership {
    /// Connects as an agent of this host. Its key is made and enrolled on first use.
    pub async fn connect_as(&self, agent: Name) -> Result<Client> {
        Client::connect(self, Some(&agent)).await
    }

    /// Connects as the person at this host.
    pub async fn connect(&self) -> Result<Client> {
        Client::connect(self, None).await
    }

    /// The address of an agent of this host, or with `None` of its person.
    pub fn address(&self, agent: Option<&Name>) -> Address {
        Address {
            agent: agent.cloned(),
            host: self.profile.host.clone(),
        }
    }

    /// The key of an agent, made if need be, or with `None` the host's.
    pub fn key(&self, agent: Option<&Name>) -> Result<SecretKey> {
        let path = self.key_path(agent);
        if agent.is_none() && !path.exists() {
            return Err(Code::NotEnrolled
                .error(format!("this host's key is gone: {}", path.display()))
                .hint(format!(
                    "Put it back; or have an admin revoke {} and make a new invite, then join again under the same name.",
self.profile.host
                )));
        }
        key_at(&path)
    }

    /// The file that holds an agent's key, or with `None` the host's.
    pub fn key_path(&self, agent: Option<&Name>) -> PathBuf {
        let keys = self.dir.join("keys");
        agent.map_or_else(
            || host_key_in(&keys),
            |name| keys.join(format!("agents/{name}.key")),
        )
    }

    /// The agents that have a key on this host.
    pub fn agents(&self) -> Result<Vec<Name>> {
        let paths = files::list(&self.dir.join("keys/agents"))?;
        Ok(paths
            .iter()
            .filter_map(|path| {
                path.file_name()?
                    .to_str()?
                    .strip_suffix(".key")?
                    .parse()
                    .ok()
            })
            .collect())
    }

    /// Gives `agent` the key of `seed`, and enrols it. A key that the hub still knows is never replaced.
    pub async fn import(&self, agent: &Name, seed: [u8; 32]) -> Result<()> {
        let (key, path) = (SecretKey::from_seed(&seed), self.key_path(Some(agent)));
        let link =
            self.dial(&key, self.patience.deadline())
                .await
                .map_err(|error| match error.code {
                    Code::Revoked | Code::Retired => {
                        error.hint("That key cannot be used on this hub again.")
                    }
                    _ => error,
                })?;
        match &link.greeting.identity {
            // The hub refuses this if the name has a key.
            None => self.enrol(link, agent, &key).await?,
            Some(holder) if holder.address == self.address(Some(agent)) => {}
            Some(holder) => {
                let message = format!("that key is enrolled as {}", holder.address);
                return Err(Code::Conflict
                    .error(message)
                    .hint("A key belongs to one name on one host."));
            }
        }
        files::write(&path, format!("{}\n", Hash(seed)).as_bytes())
    }

    /// The same hub, with other patience for its connections.
    #[must_use]
    pub fn with_patience(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    /// The directory for this host's state about the hub.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes the profile to disk. Open clients use its addresses from their next reconnection.
    pub fn save(&self) -> Result<()> {
        files::write_json(&self.dir.join(PROFILE), &self.profile)
    }

    pub(crate) fn load(dir: PathBuf, patience: Patience) -> Result<Option<Self>> {
        Ok(files::read_json(&dir.join(PROFILE))?.map(|profile| Self {
            profile,
            dir,
            patience,
        }))
    }

    pub(crate) async fn dial(&self, key: &SecretKey, deadline: Option<Instant>) -> Result<Link> {
        Link::open(&self.profile.hub, &self.profile.endpoints, key, deadline).await
    }

    /// Opens a link on which the hub knows the caller, enrolling an agent first if it is new.
    pub(crate) async fn enter(&self, agent: Option<&Name>) -> Result<(SecretKey, Link)> {
        let (mut key, deadline) = (self.key(agent)?, self.patience.deadline());
        let link = match self.dial(&key, deadline).await {
            // The name is free again, so it starts anew; unless another process has seen to that.
            Err(error) if error.code == Code::Retired && agent.is_some() => {
                let path = self.key_path(agent);
                if self.key(agent)?.public() == key.public() {
                    files::rename(
                        &path,
                        &path.with_extension(format!("retired-{}", key.public().fingerprint())),
                    )?;
                }
                key = self.key(agent)?;
                self.dial(&key, deadline).await?
            }
            other => other?,
        };
        let (Some(name), None) = (agent, &link.greeting.identity) else {
            return Ok((key, link));
        };
        self.enrol(link, name, &key).await?;
        tracing::info!(
            "{} is a new agent on this hub ({})",
            self.address(agent),
            key.public().fingerprint()
        );
        let link = self.dial(&key, deadline).await?;
        Ok((key, link))
    }

    /// Says so, once for this host, if the hub's history is not the one that it last met.
    pub(crate) fn note_epoch(&self, epoch: &str) {
        let path = self.dir.join("epoch");
        let known = files::read(&path).ok().flatten();
        // With no one listening, as in a hook, the news is kept for a command that can tell it.
        if known.as_deref() != Some(epoch.as_bytes()) && tracing::enabled!(tracing::Level::WARN) {
            known.inspect(|_| tracing::warn!("{RESTORED}"));
            let _ = files::write(&path, epoch.as_bytes());
        }
    }

    async fn enrol(&self, link: Link, name: &Name, key: &SecretKey) -> Result<()> {
        let host = self.key(None)?;
        let vouched = statement::agent(&self.profile.hub, &self.profile.host, name, &key.public());
        let certificate = Certificate {
            host_key: host.public(),
            signature: host.sign(&vouched),
        };
        match link
            .ask(
                Enrol {
                    name: name.clone(),
                    certificate,
                },
                self.patience.deadline(),
            )
            .await
        {
            // The caller's own request has not been sent, so its outcome is known.
            Err(error) if error.code == Code::OutcomeUnknown => {
                Err(Code::HubUnreachable.error(error.message))
            }
            other => other.map(drop),
        }
    }
}

pub(crate) fn host_key_in(keys: &Path) -> PathBuf {
    keys.join("host.key")
}

/// The key in a file of 64 hex digits, which is made if there is none.
pub(crate) fn key_at(path: &Path) -> Result<SecretKey> {
    if !path.exists() {
        files::create(path, format!("{}\n", Hash(rand::random())).as_bytes())?;
    }
    let text = files::read(path)?.unwrap_or_default();
    let Hash(seed) = String::from_utf8_lossy(files::without_bom(&text))
        .trim()
        .parse()
        .map_err(|_| {
            Code::Damaged
                .error(format!("{} is not a key of 64 hex digits", path.display()))
                .hint("Put the file back from a copy.")
        })?;
    Ok(SecretKey::from_seed(&seed))
}

pub(crate) const RESTORED: &str = "the hub has been restored from a backup: later messages are gone, and their offsets and ids will be used again";
const PROFILE: &str = "profile.json";
