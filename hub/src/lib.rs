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
//!
//! # Layers
//!
//! Each folder imports only those below it.
//!
//! | Folder | Its job |
//! |---|---|
//! | `net`, `tasks`, [`maintenance`] | What drives the hub: connections, timers, and an operator. |
//! | `migrations` | Converts what an earlier termlink has stored, before the hub serves. |
//! | `service`, `data_dir` | What the hub does for each request; its directory, lock and keys. |
//! | [`store`] | Durable storage, embedded or in PostgreSQL. |
//! | `model`, `util` | Plain values and rules; small helpers. |
//!
//! [`Hub`] is the state that the upper layers share, and `service` gives it its methods. Only this
//! file connects it to `net` and `tasks`.

mod data_dir;
pub mod maintenance;
mod migrations;
mod model;
mod net;
mod service;
pub mod store;
mod tasks;
mod util;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use termlink_protocol::{Code, Endpoint, PublicKey, Result, SecretKey};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub use crate::data_dir::DataDir;
pub use crate::model::credentials::Credentials;
#[cfg(fuzzing)]
pub use crate::net::read_messages;
use crate::net::server::{Port, Server};
use crate::net::tls::{self, TlsAcceptor};
use crate::service::cluster::Node;
use crate::service::expiry::aging::Stopwatch;
use crate::service::expiry::retention::SweepQueue;
use crate::service::history::History;
use crate::service::jobs::JobCache;
pub use crate::service::limits::quota::Limits;
use crate::service::limits::quota::Usage;
use crate::service::metrics::Metrics;
use crate::store::Store;
use crate::tasks::Tasks;

/// A hub that is ready to [serve](Self::serve).
pub struct Hub {
    secret: SecretKey,
    key: PublicKey,
    history: History,
    options: Options,
    tls: TlsAcceptor,
    /// The authority behind the hub's certificate, as PEM. There is none for an operator's own.
    ca: Option<String>,
    store: Box<dyn Store>,
    node: Node,
    stopwatch: Stopwatch,
    jobs: JobCache,
    sweeps: SweepQueue,
    usage: Usage,
    metrics: Metrics,
}

impl Hub {
    /// Makes the hub's certificate, and gives a new store its first contents or converts old ones.
    ///
    /// This fails with `WrongHub` if the hub has learnt that another has replaced it, and with
    /// `Conflict` if a newer termlink has written the data.
    pub async fn new(
        credentials: &Credentials,
        store: impl Store + 'static,
        options: Options,
    ) -> Result<Arc<Self>> {
        let hub = Self::open(credentials, store, options).await?;
        hub.start_history().await?;
        hub.beat().await?;

        // A full disk must not keep the hub from serving reads.
        if let Err(error) = hub.save_running_time().await {
            tracing::warn!("cannot record the hub's start: {error}");
        }
        if let Err(error) = hub.finish_erasures().await {
            tracing::warn!("a redacted body is still on the disk; redact it again: {error}");
        }
        Ok(Arc::new(hub))
    }

    /// Like [`new`](Self::new), for work on a store that is not going to be served.
    async fn open(
        credentials: &Credentials,
        store: impl Store + 'static,
        options: Options,
    ) -> Result<Self> {
        let secret = credentials.key();
        let ca = match options.certificate {
            Some(_) => None,
            None => Some(credentials.ca.clone()),
        };
        let hub = Self {
            key: secret.public(),
            secret,
            history: History::default(),
            tls: tls::acceptor(credentials, &options)?,
            ca,
            store: Box::new(store),
            node: Node::new(),
            stopwatch: Stopwatch::default(),
            jobs: JobCache::default(),
            sweeps: SweepQueue::default(),
            usage: Usage::new(&options.limits),
            metrics: Metrics::new(),
            options,
        };

        // Nothing else is read or written before the format is known to be one of ours.
        migrations::stored_format(&hub).await?;
        let epoch = hub.initialize_store(migrations::FORMAT).await?;
        if hub.authenticate(hub.key).await?.is_none() {
            return Err(Code::Damaged
                .error("the hub's key is not the key of its log")
                .hint("Put back the hub.key that belongs with this log."));
        }

        migrations::run(&hub).await?;
        hub.load_lineage(epoch).await?;
        Ok(hub)
    }

    /// The key that hosts pin.
    pub fn key(&self) -> PublicKey {
        self.key
    }

    /// Serves until `stop` is ready, then ends all connections and closes the store.
    ///
    /// # Panics
    ///
    /// If one of the hub's background tasks panics, the hub stops in the same way, and this call
    /// then passes the panic on.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, stop: impl Future<Output = ()>) {
        self.serve_with_http(listener, None, stop).await;
    }

    /// Like [`serve`](Self::serve), and also serves plain HTTP on `http`, for a reverse proxy that
    /// ends TLS. Members reach the hub there through a tunnel, which the proxy cannot read.
    pub async fn serve_with_http(
        self: Arc<Self>,
        listener: TcpListener,
        http: Option<TcpListener>,
        stop: impl Future<Output = ()>,
    ) {
        let stopping = CancellationToken::new();
        let mut serving = self.serve_until(listener, http, stopping.clone());
        tokio::select! {
            () = stop => stopping.cancel(),
            () = &mut serving => return,
        }
        serving.await;
    }

    /// The future is boxed here, or the caller's crate would compile the server with its own settings.
    fn serve_until(
        self: Arc<Self>,
        listener: TcpListener,
        http: Option<TcpListener>,
        stop: CancellationToken,
    ) -> BoxFuture<'static, ()> {
        self.run(listener, http, stop).boxed()
    }

    async fn run(
        self: Arc<Self>,
        listener: TcpListener,
        http: Option<TcpListener>,
        stop: CancellationToken,
    ) {
        let server = Server::new(&self, self.tls.clone());
        let mut tasks = Tasks::spawn(&self);
        tokio::select! {
            () = stop.cancelled() => {}
            () = server.accept(listener, Port::Tls) => {}
            Some(()) = OptionFuture::from(http.map(|http| server.accept(http, Port::PlainHttp))) => {}
            () = tasks.failed() => {}
        }

        // All that uses the store ends before the store closes.
        let panic = tasks.stop().await;
        server.close().await;
        // If this fails, things only expire a few minutes later.
        let _ = self.save_running_time().await;
        // If this fails, the other hubs soon miss this one's heartbeat.
        let _ = self.leave_cluster().await;
        self.store.close().await;

        if let Some(panic) = panic {
            std::panic::resume_unwind(panic);
        }
    }
}

/// What an operator chooses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The addresses that go into invites and into the hub's certificate.
    pub advertised: Vec<Endpoint>,
    /// PEM files of the operator's own certificate chain and its key, read again when they change.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// The most that the hub takes.
    pub limits: Limits,
    /// The bearer token of `/metrics`. Without one, that route is closed.
    pub metrics_token: Option<String>,
    /// How long a finished job is kept. With `None`, it is kept until someone deletes it.
    pub keep_jobs: Option<Duration>,
    /// How long a version of a handoff note is kept once it has been replaced or deleted. With
    /// `None`, it is kept until someone deletes it.
    pub keep_note_versions: Option<Duration>,
}

impl Options {
    /// The defaults for a hub that is reached at `advertised`.
    pub fn new(advertised: Vec<Endpoint>) -> Self {
        Self {
            advertised,
            certificate: None,
            limits: Limits::default(),
            metrics_token: None,
            keep_jobs: None,
            keep_note_versions: None,
        }
    }
}

/// The file descriptors that a hub needs besides its connections: for its store, and for refusing.
pub const SPARE_DESCRIPTORS: usize = 64;
