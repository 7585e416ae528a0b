//! One joined hub: its pinned key and addresses, and this host's keys for it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_protocol::api::{Enrol, HistoryMark};
use termlink_protocol::{
    Address, Certificate, Code, Endpoint, Fingerprint, Hash, Name, PublicKey, Result, SecretKey,
    statement, text,
};
use tokio::time::Instant;

use crate::transport::backoff::Backoff;
use crate::transport::connection::{Caller, Connection};
use crate::transport::relay;
use crate::{Client, JobContext, Timeout, blocking, files};

/// A hub that this host has joined.
#[derive(Clone, Debug)]
pub struct Membership {
    /// What this host knows of the hub. Changes last once they are [saved](Self::save).
    pub profile: Profile,
    pub(crate) dir: PathBuf,
    pub(crate) timeout: Timeout,
    pub(crate) job_context: JobContext,
    /// Whether a message may hold a credential.
    pub(crate) allows_secrets: bool,
    /// The agent that writes what is sent as the person.
    pub(crate) via_agent: Option<String>,
    /// Whether connecting as an agent that was retired gives its name a new key.
    pub(crate) renews_agents: bool,
    /// Whether an agent's first connection may go through its session.
    pub(crate) uses_session: bool,
}

impl Membership {
    /// Connects as an agent of this host. Its key is made and enrolled on first use.
    ///
    /// It fails with [`Code::HubUnreachable`] if no address answers, with [`Code::WrongHub`] if the
    /// server lacks the hub's key, and with [`Code::HubTooOld`] if the hub needs an upgrade. If the
    /// future is dropped, a new agent may be enrolled already, which does no harm.
    ///
    /// ```no_run
    /// # async fn example() -> termlink_client::Result<()> {
    /// let hub = termlink_client::Home::from_env()?.hub(None)?;
    /// let client = hub.connect_as("builder".parse()?).await?;
    /// println!("connected as {}", client.identity().address);
    /// # Ok(()) }
    /// ```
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

    /// The key of an agent, made if need be, or with `None` the host's. It blocks on the disk.
    pub fn key(&self, agent: Option<&Name>) -> Result<SecretKey> {
        let path = self.key_path(agent);
        if agent.is_none() && !path.exists() {
            let message = format!("this host's key is gone: {}", path.display());
            let hint = format!(
                "Put it back; or have an admin revoke {} and make a new invite, then join again \
                 under the same name.",
                self.profile.host
            );
            return Err(Code::NotEnrolled.error(message).hint(hint));
        }

        read_or_create_key(&path)
    }

    /// The file that holds an agent's key, or with `None` the host's.
    #[doc(hidden)]
    pub fn key_path(&self, agent: Option<&Name>) -> PathBuf {
        let keys = self.dir.join("keys");
        match agent {
            Some(name) => keys.join(format!("agents/{name}.key")),
            None => host_key_in(&keys),
        }
    }

    /// The agents that have a key on this host.
    #[doc(hidden)]
    pub fn agents(&self) -> Result<Vec<Name>> {
        let agent_of = |path: &PathBuf| {
            let file_name = path.file_name()?.to_str()?;
            file_name.strip_suffix(".key")?.parse().ok()
        };

        let paths = files::list(&self.dir.join("keys/agents"))?;
        Ok(paths.iter().filter_map(agent_of).collect())
    }

    /// Gives `agent` the key of `seed`, and enrols it. A key that the hub still knows is never replaced.
    #[doc(hidden)]
    pub async fn import(&self, agent: &Name, seed: [u8; 32]) -> Result<()> {
        let key = SecretKey::from_seed(&seed);
        let connection = match self.dial(&key, self.timeout.deadline()).await {
            Err(error) if matches!(error.code, Code::Revoked | Code::Retired) => {
                return Err(error.hint("That key cannot be used on this hub again."));
            }
            outcome => outcome?,
        };

        match &connection.greeting.identity {
            // The hub refuses this if the name has a key.
            None => self.enrol(connection, agent, &key).await?,
            Some(owner) if owner.address == self.address(Some(agent)) => {}
            Some(owner) => {
                let message = format!("that key is enrolled as {}", owner.address);
                return Err(Code::Conflict
                    .error(message)
                    .hint("A key belongs to one name on one host."));
            }
        }

        let path = self.key_path(Some(agent));
        let content = format!("{}\n", Hash(seed));
        blocking::run_brief(move || files::write(&path, content.as_bytes())).await
    }

    /// The same hub, with another timeout for its connections.
    #[must_use]
    pub fn with_timeout(self, timeout: Timeout) -> Self {
        Self { timeout, ..self }
    }

    /// The same hub, on which connecting as a retired agent fails with [`Code::Retired`]. Otherwise
    /// the name starts anew with another key.
    #[must_use]
    #[doc(hidden)]
    pub fn without_renewal(mut self) -> Self {
        self.renews_agents = false;
        self
    }

    /// The same hub, for a short command: an agent that has a session which
    /// shares its connection uses that, and does not dial.
    #[must_use]
    #[doc(hidden)]
    pub fn through_session(mut self) -> Self {
        self.uses_session = true;
        self
    }

    /// The same hub, on which what is sent as the person is marked as written by `agent`.
    #[must_use]
    #[doc(hidden)]
    pub fn via_agent(mut self, agent: Option<String>) -> Self {
        self.via_agent = agent;
        self
    }

    /// How long its connections wait for the hub.
    pub fn timeout(&self) -> Timeout {
        self.timeout
    }

    /// The directory for this host's state about the hub.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Writes the profile to disk. Open clients use its addresses from their next reconnection.
    pub fn save(&self) -> Result<()> {
        self.profile.save(&self.dir)
    }

    /// The socket on which `member`'s session shares its connection. Its path may have only about
    /// 100 bytes. In a deeper home, commands dial the hub.
    pub(crate) fn relay_socket(&self, member: Fingerprint) -> PathBuf {
        self.dir.join(format!("run/{member}"))
    }

    /// Takes the hub out of the home. The keys and fetched files stay in its directory.
    pub(crate) fn forget(&self) -> Result<()> {
        files::remove(&self.dir.join(PROFILE))
    }

    /// This membership with the profile that is on disk now, or as it was if that cannot be read.
    pub(crate) async fn reloaded(&self) -> Self {
        let mut hub = self.clone();
        let dir = self.dir.clone();
        if let Ok(Some(current)) = blocking::run_brief(move || Profile::load(&dir)).await {
            hub.profile = current;
        }
        hub
    }

    pub(crate) async fn dial(
        &self,
        key: &SecretKey,
        deadline: Option<Instant>,
    ) -> Result<Connection> {
        let marks = &self.marks_with(None).await?;
        let caller = Caller { key, marks };
        let hub = &self.profile.hub;
        let connection = Connection::open(hub, self.addresses()?, caller, deadline).await?;
        self.keep_to_history(connection, caller).await
    }

    /// Opens a connection on which the hub knows the caller. A new agent is enrolled first.
    pub(crate) async fn connect_enrolled(
        &self,
        agent: Option<&Name>,
    ) -> Result<(SecretKey, Connection)> {
        let mut key = self.load_key(agent).await?;
        let deadline = self.timeout.deadline();
        let Some(name) = agent else {
            let connection = self.dial(&key, deadline).await?;
            return Ok((key, connection));
        };

        if self.uses_session
            && let Some(connection) =
                relay::connect(&self.relay_socket(key.public().fingerprint())).await
        {
            return Ok((key, connection));
        }

        let mut connection = match self.dial(&key, deadline).await {
            // The name is free again, so it starts anew with another key.
            Err(error) if error.code == Code::Retired && self.renews_agents => {
                key = self.replace_retired_key(name, key.public()).await?;
                self.dial(&key, deadline).await?
            }
            outcome => outcome?,
        };

        let mut backoff = Backoff::default();
        while connection.greeting.identity.is_none() {
            match self.enrol(connection, name, &key).await {
                Ok(()) => {
                    tracing::info!(
                        "{} is a new agent on this hub ({})",
                        self.address(agent),
                        key.public().fingerprint()
                    );
                    let connection = self.dial(&key, deadline).await?;
                    return Ok((key, connection));
                }
                Err(error) if error.code == Code::HubUnreachable => {
                    if !backoff.wait(deadline).await {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
            connection = self.dial(&key, deadline).await?;
        }
        Ok((key, connection))
    }

    /// Dials after a break. The addresses are read again, since those on disk may have changed.
    pub(crate) async fn redial(
        self,
        agent: Option<Name>,
        key: SecretKey,
        own_mark: Option<HistoryMark>,
    ) -> Result<Connection> {
        let hub = self.reloaded().await.with_timeout(Timeout::default());
        let marks = &hub.marks_with(own_mark).await?;
        let caller = Caller { key: &key, marks };
        let addresses = hub.addresses()?;
        let dial = || async {
            let connection = Connection::open_once(&hub.profile.hub, addresses, caller).await?;
            hub.keep_to_history(connection, caller).await
        };

        let connection = dial().await?;
        hub.repeat_revocations(&connection.greeting.epoch).await;

        // A hub that was restored has forgotten the agents that are newer than its backup.
        if let Some(name) = agent
            && connection.greeting.identity.is_none()
        {
            hub.enrol(connection, &name, &key).await?;
            return dial().await;
        }
        Ok(connection)
    }

    fn addresses(&self) -> Result<&[Endpoint]> {
        if self.profile.endpoints.is_empty() {
            let message = "the hub that was restored into this home has not been started";
            return Err(Code::HubUnreachable.error(message));
        }
        Ok(&self.profile.endpoints)
    }

    pub(crate) async fn load_key(&self, agent: Option<&Name>) -> Result<SecretKey> {
        let hub = self.clone();
        let agent = agent.cloned();
        blocking::run_brief(move || hub.key(agent.as_ref())).await
    }

    /// Sets a retired key aside, and returns the agent's new key.
    async fn replace_retired_key(&self, agent: &Name, retired: PublicKey) -> Result<SecretKey> {
        let path = self.key_path(Some(agent));
        blocking::run_brief(move || {
            // Another process may have replaced it already.
            if read_or_create_key(&path)?.public() == retired {
                let aside = path.with_extension(format!("retired-{}", retired.fingerprint()));
                files::rename(&path, &aside)?;
            }
            read_or_create_key(&path)
        })
        .await
    }

    /// Tells the hub, with the host's signature, that `key` is the agent `name`.
    async fn enrol(&self, connection: Connection, name: &Name, key: &SecretKey) -> Result<()> {
        let host_key = self.load_key(None).await?;
        let claim = statement::agent(&self.profile.hub, &self.profile.host, name, &key.public());
        let certificate = Certificate {
            host_key: host_key.public(),
            signature: host_key.sign(&claim),
        };
        let request = Enrol {
            name: name.clone(),
            certificate,
        };

        match connection.call_once(request, self.timeout.deadline()).await {
            Ok(_identity) => Ok(()),
            // The caller's own request has not been sent, so its outcome is known.
            Err(error) if error.code == Code::OutcomeUnknown => {
                Err(Code::HubUnreachable.error(error.message))
            }
            Err(error) => Err(error),
        }
    }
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
    /// Where to reach the hub.
    pub endpoints: Vec<Endpoint>,
}

impl Profile {
    /// The profile in a hub's directory, if it has one.
    pub(crate) fn load(dir: &Path) -> Result<Option<Self>> {
        files::read_json(&dir.join(PROFILE))
    }

    pub(crate) fn save(&self, dir: &Path) -> Result<()> {
        files::write_json(&dir.join(PROFILE), self)
    }

    /// Whether `text` is the hub's label, its fingerprint or one of its addresses.
    pub(crate) fn is_called(&self, text: &str) -> bool {
        let is_label = text.eq_ignore_ascii_case(self.label.as_str());
        let is_fingerprint = text.parse() == Ok(self.hub.fingerprint());
        let is_address = text
            .parse()
            .is_ok_and(|endpoint| self.endpoints.contains(&endpoint));
        is_label || is_fingerprint || is_address
    }
}

pub(crate) fn host_key_in(keys: &Path) -> PathBuf {
    keys.join("host.key")
}

/// The key in a file of 64 hex digits, which is made if there is none.
pub(crate) fn read_or_create_key(path: &Path) -> Result<SecretKey> {
    if !path.exists() {
        files::create(path, format!("{}\n", Hash(rand::random())).as_bytes())?;
    }

    let bytes = files::read(path)?.unwrap_or_default();
    let Ok(Hash(seed)) = text::decode(&bytes).trim().parse() else {
        return Err(Code::Damaged
            .error(format!("{} is not a key of 64 hex digits", path.display()))
            .hint("Put the file back from a copy."));
    };
    Ok(SecretKey::from_seed(&seed))
}

const PROFILE: &str = "profile.json";
