//! The termlink hub: a function of a listener, a store and a stop signal.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use termlink_hub::{DataDir, Hub, Options, store::Embedded};
//!
//! let data = DataDir::lock("/var/lib/termlink/hub".as_ref())?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:9100").await?;
//! let options = Options::new(vec![listener.local_addr()?.into()]);
//! let hub = Hub::new(&data.credentials()?, Embedded::open(data.path())?, options).await?;
//! hub.serve(listener, std::future::pending()).await;
//! # Ok(())
//! # }
//! ```

mod data_dir;
pub mod maintenance;
mod model;
mod net;
mod service;
#[path = "store/mod.rs"]
mod storage;
mod util;

use std::path::PathBuf;
use std::sync::Arc;

pub use data_dir::DataDir;
pub use model::credentials::Credentials;
pub use service::quota::Limits;
use termlink_protocol::api::TopicSettings;
use termlink_protocol::{
    Address, Code, Endpoint, Identity, Name, PublicKey, Result, SecretKey, Topic,
};

use crate::model::access::TopicRecord;
use crate::model::schema;
use crate::net::monitoring::Metrics;
use crate::net::tls::Tls;
use crate::service::Sweep;
use crate::service::cluster::Node;
use crate::service::quota::Usage;
use crate::store::Store;
use crate::util::{files, lock, now};

/// Storage for a hub: topics of records, and small values under ordered keys.
///
/// A store decides only offsets, times, the hash chain and duplicates, by calling
/// [`sequence`](store::sequence) under its own lock. It also keeps the values that
/// [`totals`](store::totals) and [`pointers`](store::pointers) compute from each record. All other
/// rules live above it.
pub mod store {
    // This module is assembled here, so that it can offer `migrate` although the folder `store/`
    // does not depend on `maintenance/`.
    pub use crate::maintenance::migrate;
    pub use crate::storage::*;
}

/// The file descriptors that a hub needs besides its connections: for its store, and for refusing.
pub const SPARE_DESCRIPTORS: usize = 64;

/// A hub that is ready to [serve](Self::serve).
pub struct Hub {
    secret: SecretKey,
    key: PublicKey,
    epoch: String,
    options: Options,
    tls: Tls,
    store: Box<dyn Store>,
    node: Node,
    sweep: Sweep,
    usage: Usage,
    metrics: Metrics,
}

/// What an operator chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The addresses that go into invites and into the hub's certificate.
    pub advertised: Vec<Endpoint>,
    /// PEM files of the operator's own certificate chain and its key, read again when they change.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// What it takes.
    pub limits: Limits,
    /// The bearer token of `/metrics`, which without one is closed.
    pub metrics_token: Option<String>,
}

impl Options {
    /// The defaults for a hub that is reached at `advertised`.
    pub fn new(advertised: Vec<Endpoint>) -> Self {
        Self {
            advertised,
            certificate: None,
            limits: Limits::default(),
            metrics_token: None,
        }
    }
}

impl Hub {
    /// Makes the hub's certificate, and gives a new store its first contents.
    pub async fn new(
        credentials: &Credentials,
        store: impl Store + 'static,
        options: Options,
    ) -> Result<Arc<Self>> {
        let secret = credentials.key();
        let mut hub = Self {
            key: secret.public(),
            secret,
            epoch: String::new(),
            tls: Tls::new(credentials, &options)?,
            metrics: Metrics::new(),
            sweep: Sweep::default(),
            usage: Usage::new(&options.limits),
            options,
            store: Box::new(store),
            node: Node::new(),
        };
        hub.epoch = hub.found().await?;
        if hub.authenticate(hub.key).await?.is_none() {
            return Err(Code::Damaged
                .error("the hub's key is not the key of its log")
                .hint("Put back the hub.key that belongs with this log."));
        }
        hub.beat().await?;
        // A full disk must not keep the hub from serving reads.
        if let Err(error) = hub.finish_erasures().await {
            tracing::warn!("a redacted body is still on the disk; redact it again: {error}");
        }
        Ok(Arc::new(hub))
    }

    /// The key that hosts pin.
    pub fn key(&self) -> PublicKey {
        self.key
    }

    /// Enrols `key` as an admin host under `name`, or a variant that is free. A key that is
    /// enrolled already keeps what it has.
    pub async fn enrol_admin(&self, key: PublicKey, name: &Name) -> Result<Identity> {
        for name in name.with_suffixes() {
            if let Some(known) = self.authenticate(key).await? {
                return Ok(known);
            }
            let admin = Identity {
                key,
                address: Address::person(name),
                certificate: None,
                admin: true,
            };
            let mut change = self.transaction();
            change.audit(
                &admin,
                "join",
                "was enrolled as an admin, by starting the hub",
            )?;
            match change.enrol(&admin, None).await {
                Ok(()) if change.commit().await? => return Ok(admin),
                Err(error) if error.code != Code::Conflict => return Err(error),
                _ => {}
            }
        }
        Err(Code::Conflict.error(format!("the host name {name} and its variants are taken")))
    }

    /// Fills an empty store, and returns the store's epoch.
    async fn found(&self) -> Result<String> {
        loop {
            let mut change = self.transaction();
            if let Some(epoch) = change.get(&schema::epoch()).await? {
                return Ok(epoch);
            }
            change.put(schema::epoch(), &new_epoch());
            let itself = Identity {
                key: self.key,
                address: Address::hub(),
                certificate: None,
                admin: false,
            };
            match change.enrol(&itself, None).await {
                // Another hub has just done all this.
                Err(_) if self.get(&schema::epoch()).await?.is_some() => continue,
                other => other?,
            }
            for (name, description, private) in [
                (Topic::lobby(), "Where all agents of this hub meet", false),
                (
                    Topic::audit(),
                    "What admins have done, and who has joined",
                    true,
                ),
            ] {
                let settings = TopicSettings {
                    description: description.to_owned(),
                    private,
                    ..TopicSettings::default()
                };
                change.put(
                    schema::topic(&name),
                    &TopicRecord::new(name.clone(), settings, None),
                );
            }
            change.commit().await?;
        }
    }
}

fn new_epoch() -> String {
    format!("{:016x}", rand::random::<u64>())
}
