//! The directory that holds all of a host's state, and how hubs come to be in it.

pub(crate) mod membership;
pub(crate) mod outbox;

use std::env;
use std::path::{Path, PathBuf};

use termlink_protocol::api::Join;
use termlink_protocol::{Code, Endpoint, Identity, Invite, Name, PublicKey, Result, SecretKey};

use crate::files::{self, IoContext};
use crate::home::membership::{host_key_in, key_at};
use crate::transport::connection::Link;
use crate::{Membership, Patience, Profile};

/// A host's keys and hubs on disk.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
    patience: Patience,
}

impl Home {
    /// `TERMLINK_HOME`, or else `termlink` in the platform's data directory.
    pub fn from_env() -> Result<Self> {
        let variable = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let data = || match cfg!(target_os = "macos") {
            true => Some(env::home_dir()?.join("Library/Application Support")),
            false => {
                variable("XDG_DATA_HOME").or_else(|| Some(env::home_dir()?.join(".local/share")))
            }
        };
        let path = variable("TERMLINK_HOME").or_else(|| Some(data()?.join("termlink")));
        Self::at(path.ok_or_else(|| {
            Code::Invalid
                .error("there is no home directory")
                .hint("Set TERMLINK_HOME.")
        })?)
    }

    /// The home at `path`, which need not exist yet.
    pub fn at(path: impl AsRef<Path>) -> Result<Self> {
        let path = std::path::absolute(&path).at(path.as_ref())?;
        Ok(Self {
            path,
            patience: Patience::default(),
        })
    }

    /// Sets how long connections made through this home wait for a hub.
    #[must_use]
    pub fn with_patience(self, patience: Patience) -> Self {
        Self { patience, ..self }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every joined hub, the default first.
    pub fn hubs(&self) -> Result<Vec<Membership>> {
        let mut hubs = Vec::new();
        for dir in files::list(&self.path.join("hubs"))? {
            hubs.extend(Membership::load(dir, self.patience)?);
        }
        hubs.sort_by_key(|hub| hub.profile.rank);
        Ok(hubs)
    }

    /// The joined hub with this label, fingerprint or address; without one, the default.
    pub fn hub(&self, which: Option<&str>) -> Result<Membership> {
        let mut hubs = self.hubs()?;
        if hubs.is_empty() {
            return Err(Code::NotJoined.error(format!(
                "{} has not started or joined a hub",
                self.path.display()
            )));
        }
        let Some(which) = which else {
            return Ok(hubs.swap_remove(0));
        };
        let labels: Vec<_> = hubs
            .iter()
            .map(|hub| hub.profile.label.to_string())
            .collect();
        hubs.retain(|hub| hub.profile.answers_to(which));
        let (code, problem) = match hubs.len() {
            1 => return Ok(hubs.swap_remove(0)),
            0 => (Code::NotFound, "no joined hub is called"),
            _ => (Code::Ambiguous, "several joined hubs are at"),
        };
        Err(code
            .error(format!("{problem} {which}"))
            .hint(format!("Use one of: {}.", labels.join(", "))))
    }

    /// Joins the hub that `invite` names, under the first of `names` that is free there.
    ///
    /// A host that is a member already keeps its identity and only takes the new addresses.
    /// One that was revoked, or has lost its key, becomes a new identity.
    pub async fn join(
        &self,
        invite: &Invite,
        names: impl IntoIterator<Item = Name>,
    ) -> Result<Membership> {
        let dir = self.hub_dir(&invite.hub);
        let greet = async |key: &SecretKey| {
            Link::open(
                &invite.hub,
                &invite.endpoints,
                key,
                self.patience.deadline(),
            )
            .await
        };
        let label = Name::from_lossy(invite.endpoints.first().map_or("", Endpoint::host));
        let record = |host: &Identity| {
            self.record(invite.hub, invite.endpoints.clone(), label.clone(), host)
        };
        if host_key_in(&dir.join("keys")).exists() {
            match greet(&self.host_key(&invite.hub)?)
                .await
                .map(|link| link.greeting.identity)
            {
                Ok(Some(member)) => return record(&member),
                Err(error) if !matches!(error.code, Code::Revoked | Code::Retired) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        // The new key is on disk before the invite is spent, so a lost reply costs nothing.
        let fresh = dir.join("keys.joining");
        let key = key_at(&host_key_in(&fresh))?;
        let mut joined = Err(Code::Invalid.error("a host needs a name"));
        for name in names {
            let link = greet(&key).await?;
            joined = match link.greeting.identity.clone() {
                Some(member) => Ok(member),
                None => {
                    link.ask(
                        Join {
                            secret: invite.secret,
                            name,
                        },
                        self.patience.deadline(),
                    )
                    .await
                }
            };
            if !joined
                .as_ref()
                .is_err_and(|error| error.code == Code::Conflict)
            {
                break;
            }
        }
        let member = joined?;
        if dir.join("keys").exists() {
            files::rename(
                &dir.join("keys"),
                &dir.join(format!("keys.until-{}", crate::now())),
            )?;
        }
        files::rename(&fresh, &dir.join("keys"))?;
        record(&member)
    }

    /// This host's key for `hub`, made if need be. For a program that runs the hub and enrols
    /// the key itself, then calls [`record`](Self::record).
    pub fn host_key(&self, hub: &PublicKey) -> Result<SecretKey> {
        key_at(&host_key_in(&self.hub_dir(hub).join("keys")))
    }

    /// Notes that this home is `host` on `hub`. A hub that is known keeps its label and rank.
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
            None => {
                let mut labels = label.map_or_else(|| "hub".parse(), Ok)?.with_suffixes();
                let free = labels.find(|label| known.iter().all(|profile| profile.label != *label));
                let free = free
                    .ok_or_else(|| Code::OverLimit.error("this home has joined too many hubs"))?;
                (free, known.last().map_or(0, |profile| profile.rank + 1))
            }
        };
        let profile = Profile {
            hub,
            label,
            rank,
            host: host.address.host.clone(),
            endpoints,
        };
        let membership = Membership {
            dir: self.hub_dir(&hub),
            profile,
            patience: self.patience,
        };
        membership.save().map(|()| membership)
    }

    fn hub_dir(&self, hub: &PublicKey) -> PathBuf {
        self.path.join("hubs").join(hub.fingerprint().to_string())
    }
}
