//! Loading a hub's credentials, and making them the first time.
//!
//! They are files in the data directory, or one value in a store that several hubs share.

use std::path::Path;

use termlink_protocol::{Code, Hash, Result, SecretKey, text};

use super::layout::{CA_CERTIFICATE, CA_KEY, HUB_KEY, LOG};
use crate::model::credentials::Credentials;
use crate::model::schema;
use crate::store::{Commit, Store};
use crate::util::{authority, files};

/// The credentials in a directory. What is missing is made, except the key of an existing log.
pub(super) fn load_or_make_in_dir(dir: &Path) -> Result<Credentials> {
    if !dir.join(LOG).exists() {
        files::read_or_make(&dir.join(HUB_KEY), || Ok(format!("{}\n", new_seed())))?;
    }
    let seed = read_seed(dir)?;
    let hub = SecretKey::from_seed(&seed.0).public();

    let ca_key = files::read_or_make(&dir.join(CA_KEY), authority::new_key)?;
    let ca = files::read_or_make(&dir.join(CA_CERTIFICATE), || {
        authority::new_certificate(&hub, &ca_key)
    })?;
    Ok(Credentials { seed, ca_key, ca })
}

/// The seed of the hub's key in a directory.
pub(crate) fn read_seed(dir: &Path) -> Result<Hash> {
    let path = dir.join(HUB_KEY);
    if let Ok(bytes) = std::fs::read(&path)
        && let Ok(seed) = text::decode(&bytes).trim().parse()
    {
        return Ok(seed);
    }

    Err(Code::Damaged
        .error(format!(
            "{} is missing, or is not 64 hex digits",
            path.display()
        ))
        .hint("Put it back from a copy: every host has pinned this key."))
}

pub(super) async fn load_from_store(store: &dyn Store) -> Result<Option<Credentials>> {
    let key = schema::credentials();
    match store.get(key.as_str()).await? {
        Some(value) => key.parse(&value).map(Some),
        None => Ok(None),
    }
}

/// Makes credentials in a store that has none. If several hubs race, all get the first one's.
pub(super) async fn make_in_store(store: &dyn Store) -> Result<Credentials> {
    let seed = new_seed();
    let ca_key = authority::new_key()?;
    let ca = authority::new_certificate(&SecretKey::from_seed(&seed.0).public(), &ca_key)?;
    let own = Credentials { seed, ca_key, ca };

    let if_absent = Commit {
        expect: vec![schema::credentials().unset()],
        writes: vec![schema::credentials().set(&own)],
        ..Commit::default()
    };
    store.commit(if_absent).await?;

    Ok(load_from_store(store).await?.unwrap_or(own))
}

fn new_seed() -> Hash {
    Hash(rand::random())
}
