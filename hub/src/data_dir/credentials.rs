//! What makes a hub that hub: its permanent key, and its certificate authority.

use std::path::Path;

use crate::Credentials;
use termlink_protocol::{Code, Hash, Result, SecretKey};

use crate::files;
use crate::model::schema;
use crate::net::tls;
use crate::store::{Commit, Store};

const KEY_FILE: &str = "hub.key";

impl Credentials {
    pub(crate) async fn in_store(store: &dyn Store) -> Result<Option<Self>> {
        let slot = schema::credentials();
        store
            .get(slot.as_str())
            .await?
            .map(|stored| slot.parse(&stored))
            .transpose()
    }

    /// Of hubs that do this at once, all get the first one's.
    pub(crate) async fn make_in(store: &dyn Store) -> Result<Self> {
        let (seed, ca_key) = (Hash(rand::random()), tls::new_key()?);
        let own = Self {
            seed,
            ca: tls::new_authority(&SecretKey::from_seed(&seed.0), &ca_key)?,
            ca_key,
        };
        let (expect, writes) = (
            vec![schema::credentials().unset()],
            vec![schema::credentials().set(&own)],
        );
        store
            .commit(Commit {
                expect,
                writes,
                ..Commit::default()
            })
            .await?;
        Ok(Self::in_store(store).await?.unwrap_or(own))
    }

    pub(crate) fn in_dir(dir: &Path) -> Result<Self> {
        // A log's own key must never be replaced by a new one.
        if !dir.join("log").exists() {
            files::read_or_make(&dir.join(KEY_FILE), || {
                Ok(format!("{}\n", Hash(rand::random())))
            })?;
        }
        let seed = read_seed(dir)?;
        let ca_key = files::read_or_make(&dir.join("ca.key"), tls::new_key)?;
        let ca = files::read_or_make(&dir.join("ca.pem"), || {
            tls::new_authority(&SecretKey::from_seed(&seed.0), &ca_key)
        })?;
        Ok(Self { seed, ca_key, ca })
    }
}

pub(crate) fn read_seed(dir: &Path) -> Result<Hash> {
    let path = dir.join(KEY_FILE);
    std::fs::read_to_string(&path)
        .ok()
        .and_then(|text| text.trim().parse().ok())
        .ok_or_else(|| {
            Code::Damaged
                .error(format!(
                    "{} is missing, or is not 64 hex digits",
                    path.display()
                ))
                .hint("Put it back from a copy: every host has pinned this key.")
        })
}
