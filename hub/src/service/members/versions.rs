//! Which version of termlink each host and agent runs, by its own word.

use semver::Version;
use termlink_protocol::api::Versions;
use termlink_protocol::limits::{self, LIST_ITEMS};
use termlink_protocol::{Fingerprint, Result};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::util::lock;

impl Principal {
    /// Notes the version of this connection's client, and stores it as its host's if that is news.
    pub(crate) async fn note_version(&self, version: Version) {
        let version = self.version.get_or_init(|| version.to_string());
        let earlier = lock(&self.quota.version).replace(version.clone());
        if earlier.as_ref() == Some(version) {
            return;
        }

        // A full disk must not keep a client from connecting.
        if self.store_host_version(version).await.is_err() {
            lock(&self.quota.version).take();
        }
    }

    async fn store_host_version(&self, version: &String) -> Result<()> {
        let key = schema::version(self.identity.host());
        if self.hub.get(&key).await?.as_ref() != Some(version) {
            let mut tx = self.hub.transaction();
            tx.put(key, version);
            tx.commit().await?;
        }
        Ok(())
    }
}

impl Hub {
    pub(crate) async fn versions(&self, members: Vec<Fingerprint>) -> Result<Versions> {
        limits::check("members", members.len(), LIST_ITEMS)?;

        let mut versions = Versions::default();
        versions.hub = env!("CARGO_PKG_VERSION").to_owned();
        for member in members {
            if let Some(version) = self.get(&schema::version(member)).await? {
                versions.members.insert(member, version);
            }
        }
        Ok(versions)
    }
}
