//! The directory that holds all of a host's state, and how hubs come to be in it.

pub(crate) mod history;
pub(crate) mod job_context;
pub(crate) mod marks;
pub(crate) mod membership;
mod peers;
mod revocations;

use std::env;
use std::path::{Path, PathBuf};

use termlink_protocol::api::Join;
use termlink_protocol::{
    Code, Endpoint, Identity, Invite, Name, PublicKey, Result, SecretKey, statement,
};

use crate::files::{self, IoContext};
use crate::home::membership::{host_key_in, read_or_create_key};
use crate::transport::backoff::Backoff;
use crate::transport::connection::{Caller, Connection};
use crate::{JobContext, Membership, Profile, Timeout, blocking};

/// A host's keys and hubs on disk. The methods that are not async block on the disk.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    timeout: Timeout,
    job_context: JobContext,
    allows_secrets: bool,
}

impl Home {
    /// `TERMLINK_HOME`, or else `termlink` in the platform's data directory.
    pub fn from_env() -> Result<Self> {
        match path_variable("TERMLINK_HOME").or_else(default_path) {
            Some(path) => Self::at(path),
            None => Err(Code::Invalid
                .error("there is no home directory")
                .hint("Set TERMLINK_HOME.")),
        }
    }

    /// The home at `path`, which need not exist yet.
    pub fn at(path: impl AsRef<Path>) -> Result<Self> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        Ok(Self {
            path,
            timeout: Timeout::default(),
            job_context: JobContext::default(),
            allows_secrets: false,
        })
    }

    /// Sets how long connections made through this home wait for a hub.
    #[must_use]
    pub fn with_timeout(self, timeout: Timeout) -> Self {
        Self { timeout, ..self }
    }

    /// Has the clients made through this home act for the job of a worker's program.
    #[must_use]
    pub fn with_job_context(self, job_context: JobContext) -> Self {
        Self {
            job_context,
            ..self
        }
    }

    /// Lets the clients made through this home send [credentials](crate::secrets). A job's report
    /// is masked all the same.
    #[must_use]
    pub fn allowing_secrets(mut self) -> Self {
        self.allows_secrets = true;
        self
    }

    /// The home's directory.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every joined hub, the default first.
    pub fn hubs(&self) -> Result<Vec<Membership>> {
        let mut hubs = Vec::new();
        for dir in files::list(&self.path.join("hubs"))? {
            let profile = Profile::load(&dir)?;
            hubs.extend(profile.map(|profile| self.membership(dir, profile)));
        }
        hubs.sort_by_key(|hub| hub.profile.rank);
        Ok(hubs)
    }

    /// The joined hub with this label, fingerprint or address; without one, the default.
    pub fn hub(&self, which: Option<&str>) -> Result<Membership> {
        let mut hubs = self.hubs()?;
        if hubs.is_empty() {
            let message = format!("{} has not started or joined a hub", self.path.display());
            return Err(Code::NotJoined.error(message));
        }
        let Some(which) = which else {
            return Ok(hubs.swap_remove(0));
        };

        let labels: Vec<_> = hubs
            .iter()
            .map(|hub| hub.profile.label.to_string())
            .collect();
        hubs.retain(|hub| hub.profile.is_called(which));

        let error = match hubs.len() {
            1 => return Ok(hubs.swap_remove(0)),
            0 => Code::NotFound.error(format!("no joined hub is called {which}")),
            _ => Code::Ambiguous.error(format!("several joined hubs are at {which}")),
        };
        Err(error.hint(format!("Use one of: {}.", labels.join(", "))))
    }

    /// Joins the hub that `invite` names, under the first of `names` that is free there.
    ///
    /// A host that is a member already keeps its identity and only takes the new addresses.
    /// One that was revoked, or has lost its key, becomes a new identity.
    ///
    /// ```no_run
    /// # async fn example(invite: &str) -> termlink_client::Result<()> {
    /// let home = termlink_client::Home::from_env()?;
    /// let hub = home.join(&invite.parse()?, ["laptop".parse()?]).await?;
    /// # Ok(()) }
    /// ```
    pub async fn join(
        &self,
        invite: &Invite,
        names: impl IntoIterator<Item = Name>,
    ) -> Result<Membership> {
        let host = match self.current_identity(invite).await? {
            Some(host) => host,
            None => self.join_with_new_key(invite, names).await?,
        };

        let home = self.clone();
        let hub = invite.hub;
        let endpoints = invite.endpoints.clone();
        let label = Name::from_lossy(endpoints.first().map_or("", Endpoint::host));
        blocking::run_brief(move || home.record(hub, endpoints, label, &host)).await
    }

    /// This host's key for `hub`, made if need be. For a program that runs the hub and enrols
    /// the key itself, then calls [`record`](Self::record).
    #[doc(hidden)]
    pub fn host_key(&self, hub: &PublicKey) -> Result<SecretKey> {
        read_or_create_key(&host_key_in(&self.hub_dir(hub).join("keys")))
    }

    /// Notes that this home is `host` on `hub`. A hub that is known keeps its label and rank.
    #[doc(hidden)]
    pub fn record(
        &self,
        hub: PublicKey,
        endpoints: Vec<Endpoint>,
        label: Option<Name>,
        host: &Identity,
    ) -> Result<Membership> {
        let known: Vec<_> = self.hubs()?.into_iter().map(|hub| hub.profile).collect();
        let (label, rank) = match known.iter().find(|profile| profile.hub == hub) {
            Some(profile) => (profile.label.clone(), profile.rank),
            None => (free_label(label, &known)?, next_rank(&known)),
        };

        let profile = Profile {
            hub,
            label,
            rank,
            host: host.address.host.clone(),
            endpoints,
        };
        let membership = self.membership(self.hub_dir(&hub), profile);
        membership.save()?;
        Ok(membership)
    }

    fn membership(&self, dir: PathBuf, profile: Profile) -> Membership {
        Membership {
            profile,
            dir,
            timeout: self.timeout,
            job_context: self.job_context.clone(),
            allows_secrets: self.allows_secrets,
            via_agent: None,
            renews_agents: true,
            uses_session: false,
        }
    }

    /// Who this host is on the invite's hub; none if it has no key that the hub accepts.
    async fn current_identity(&self, invite: &Invite) -> Result<Option<Identity>> {
        let path = host_key_in(&self.hub_dir(&invite.hub).join("keys"));
        let existing_key = blocking::run_brief(move || {
            if !path.exists() {
                return Ok(None);
            }
            read_or_create_key(&path).map(Some)
        });
        let Some(key) = existing_key.await? else {
            return Ok(None);
        };

        match self.dial(invite, &key).await {
            Ok(connection) => Ok(connection.greeting.identity),
            Err(error) if matches!(error.code, Code::Revoked | Code::Retired) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn join_with_new_key(
        &self,
        invite: &Invite,
        names: impl IntoIterator<Item = Name>,
    ) -> Result<Identity> {
        let dir = self.hub_dir(&invite.hub);
        let new_keys = dir.join("keys.joining");

        // The new key is on disk before the invite is spent, so a lost reply costs nothing.
        let path = host_key_in(&new_keys);
        let key = blocking::run_brief(move || read_or_create_key(&path)).await?;
        let host = self.redeem(invite, &key, names).await?;

        blocking::run_brief(move || {
            let keys = dir.join("keys");
            if keys.exists() {
                files::rename(&keys, &dir.join(format!("keys.until-{}", crate::now())))?;
            }
            files::rename(&new_keys, &keys)
        })
        .await?;
        Ok(host)
    }

    /// Spends the invite on the first of `names` that is free.
    async fn redeem(
        &self,
        invite: &Invite,
        key: &SecretKey,
        names: impl IntoIterator<Item = Name>,
    ) -> Result<Identity> {
        let mut last_refusal = Code::Invalid.error("a host needs a name");
        for name in names {
            match self.redeem_as(invite, key, name).await {
                Err(taken) if taken.code == Code::Conflict => last_refusal = taken,
                outcome => return outcome,
            }
        }
        Err(last_refusal)
    }

    /// Spends the invite on `name`, and tries again if the link breaks.
    async fn redeem_as(&self, invite: &Invite, key: &SecretKey, name: Name) -> Result<Identity> {
        let deadline = self.timeout.deadline();
        let mut backoff = Backoff::default();
        loop {
            let connection = self.dial(invite, key).await?;
            // An earlier attempt has succeeded, and only its reply was lost.
            if let Some(host) = connection.greeting.identity {
                return Ok(host);
            }

            let acceptance = statement::acceptance(&invite.hub, &key.public());
            let request = Join {
                secret: invite.secret,
                signature: invite.key().map(|invite_key| invite_key.sign(&acceptance)),
                name: name.clone(),
            };
            let outcome = connection.call_once(request, deadline).await;
            let link_broke = matches!(&outcome, Err(error) if error.code == Code::OutcomeUnknown);
            if !link_broke || !backoff.wait(deadline).await {
                return outcome;
            }
        }
    }

    async fn dial(&self, invite: &Invite, key: &SecretKey) -> Result<Connection> {
        let deadline = self.timeout.deadline();
        let dir = self.hub_dir(&invite.hub);

        // A host that joins again must not be led back to a hub that was replaced.
        let known = blocking::run_brief(move || Profile::load(&dir)).await;
        if let Ok(Some(profile)) = known {
            let mut hub = self.membership(self.hub_dir(&invite.hub), profile);
            hub.profile.endpoints.clone_from(&invite.endpoints);
            return hub.dial(key, deadline).await;
        }

        let caller = Caller { key, marks: &[] };
        Connection::open(&invite.hub, &invite.endpoints, caller, deadline).await
    }

    fn hub_dir(&self, hub: &PublicKey) -> PathBuf {
        self.path.join("hubs").join(hub.fingerprint().to_string())
    }
}

/// The wanted label, with a suffix if a known hub has it already.
fn free_label(wanted: Option<Name>, known: &[Profile]) -> Result<Name> {
    let wanted = match wanted {
        Some(label) => label,
        None => "hub".parse()?,
    };

    let is_free = |label: &Name| known.iter().all(|profile| profile.label != *label);
    let free = wanted.with_suffixes().find(is_free);
    free.ok_or_else(|| Code::OverLimit.error("this home has joined too many hubs"))
}

/// The rank behind all `known` hubs, which are sorted by rank.
fn next_rank(known: &[Profile]) -> i64 {
    known.last().map_or(0, |last| last.rank + 1)
}

/// `termlink` in the platform's data directory.
fn default_path() -> Option<PathBuf> {
    let data_dir = if cfg!(target_os = "macos") {
        env::home_dir()?.join("Library/Application Support")
    } else if let Some(dir) = path_variable("XDG_DATA_HOME") {
        dir
    } else {
        env::home_dir()?.join(".local/share")
    };
    Some(data_dir.join("termlink"))
}

/// The path in an environment variable; none if that is unset or empty.
fn path_variable(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name)?;
    (!value.is_empty()).then(|| PathBuf::from(value))
}
