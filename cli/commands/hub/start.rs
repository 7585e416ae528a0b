use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use termlink_client::{Code, Endpoint, Fingerprint, Name, Result, files};
use termlink_hub::store::{Embedded, Postgres};
use termlink_hub::{DataDir, Hub, Options};
use tokio::net::TcpListener;

use super::{Running, data_dir, limits, store};
use crate::context::{Context, machine_name};
use crate::sys::detach;
use crate::sys::process::Process;
use crate::sys::signals::Stop;
use crate::ui::input;
use crate::ui::logging;
use crate::ui::output::note;

/// Start a hub, with this home as an admin host
///
/// The first start makes the hub's key, its certificate and the topic agent-chat-arc. The data is
/// in hub/ under the home, or with --store in PostgreSQL.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to listen. Use 0.0.0.0:9100 to let other machines in; port 0 picks a free one
    #[arg(
        long,
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:9100",
        env = "TERMLINK_LISTEN"
    )]
    listen: Endpoint,
    /// An address at which other hosts reach the hub [default: where it listens]
    #[arg(
        long,
        value_name = "HOST:PORT",
        env = "TERMLINK_ADVERTISE",
        value_delimiter = ','
    )]
    advertise: Vec<Endpoint>,
    /// This host's name on a new hub [default: the machine's name]
    #[arg(long, value_name = "HOST", env = "TERMLINK_HOST_NAME")]
    name: Option<Name>,
    /// Your own certificate chain as PEM, for other programs' sake. It is read again when it changes
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_key",
        env = "TERMLINK_TLS_CERT"
    )]
    tls_cert: Option<PathBuf>,
    /// That certificate's key as PEM
    #[arg(
        long,
        value_name = "FILE",
        requires = "tls_cert",
        env = "TERMLINK_TLS_KEY"
    )]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    store: store::Flags,
    /// Return once the hub serves, and leave it running
    #[arg(long, env = "TERMLINK_DETACH", value_parser = clap::builder::BoolishValueParser::new())]
    detach: bool,
    /// A file with the bearer token that opens /metrics
    #[arg(long, value_name = "FILE", env = "TERMLINK_METRICS_TOKEN_FILE")]
    metrics_token_file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) logging: logging::Flags,
    #[command(flatten)]
    limits: limits::Flags,
}

#[derive(Serialize, Deserialize)]
struct Started {
    url: String,
    fingerprint: Fingerprint,
    pid: u32,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        match cx.options.detached_for {
            Some(_) => detach::leave_terminal(),
            None if self.detach => {
                let log = data_dir(&cx.home).join("hub.log");
                return announce(cx, &detach::again(std::process::id(), &log)?);
            }
            None => {}
        }
        let mut stop = Stop::new()?;
        let data = DataDir::lock(&data_dir(&cx.home))?;
        let (listener, address) = self.bind().await?;
        let advertised = if self.advertise.is_empty() {
            reachable_at(address)
        } else {
            self.advertise
        };
        let url = advertised[0].url();
        let mut options = Options::new(advertised);
        self.limits.apply(&mut options.limits);
        options.metrics_token = self
            .metrics_token_file
            .as_deref()
            .map(input::secret)
            .transpose()?;
        options.certificate = self.tls_cert.zip(self.tls_key);
        let hub = match self.store.database()? {
            Some(database) => {
                let store = Postgres::open(database).await?;
                Hub::new(&data.credentials_in(&store).await?, store, options).await?
            }
            None => Hub::new(&data.credentials()?, Embedded::open(data.path())?, options).await?,
        };

        let key = hub.key();
        let name = self.name.map_or_else(machine_name, Ok)?;
        match hub
            .enrol_admin(cx.home.host_key(&key)?.public(), &name)
            .await
        {
            Ok(host) => {
                _ = cx
                    .home
                    .record(key, vec![local(address)], "local".parse().ok(), &host)?
            }
            Err(error) if error.code == Code::Revoked => {
                tracing::warn!("this home cannot use its own hub: {error}")
            }
            Err(error) => return Err(error),
        }
        let (pid, fingerprint) = (std::process::id(), key.fingerprint());
        files::write_json(
            &Running::path(&cx.home),
            &Running {
                process: Process::anchor_of(pid)?,
                fingerprint,
            },
        )?;
        // A hub serves whether or not anyone reads this.
        let _ = announce(
            cx,
            &Started {
                url,
                fingerprint,
                pid,
            },
        );
        tracing::info!(%address, %fingerprint, version = env!("CARGO_PKG_VERSION"), "the hub is serving");
        hub.serve(listener, stop.requested()).await;
        let _ = std::fs::remove_file(Running::path(&cx.home));
        tracing::info!("the hub has stopped");
        Ok(())
    }

    async fn bind(&self) -> Result<(TcpListener, SocketAddr)> {
        let bound = TcpListener::bind((self.listen.host(), self.listen.port())).await;
        bound
            .and_then(|listener| listener.local_addr().map(|address| (listener, address)))
            .map_err(|error| {
                let code = if error.kind() == ErrorKind::AddrInUse {
                    Code::Conflict
                } else {
                    Code::Invalid
                };
                code.error(format!("cannot listen on {}: {error}", self.listen))
                    .hint("Choose another address with `--listen`; port 0 picks a free one.")
            })
    }
}

fn announce(cx: &Context<'_>, started: &Started) -> Result<()> {
    let Started {
        url,
        fingerprint,
        pid,
    } = started;
    cx.out.result(started, || {
        format!("hub {fingerprint} is serving at {url} (pid {pid})")
    })?;
    if !cx.out.json {
        note("Next:\n  termlink register --name NAME    puts an agent online");
        note("  termlink hub invite              lets another host join");
    }
    Ok(())
}

/// The addresses that others can try. For a wildcard, those of the machine's interfaces.
fn reachable_at(address: SocketAddr) -> Vec<Endpoint> {
    const MOST: usize = 4;
    let interfaces = address
        .ip()
        .is_unspecified()
        .then(if_addrs::get_if_addrs)
        .and_then(Result::ok);
    let outward = interfaces.into_iter().flatten().filter(|interface| {
        !interface.is_loopback()
            && !interface.is_link_local()
            && (interface.ip().is_ipv4() || address.is_ipv6())
    });
    let found: Vec<_> = outward
        .take(MOST)
        .map(|interface| SocketAddr::new(interface.ip(), address.port()).into())
        .collect();
    if found.is_empty() {
        vec![local(address)]
    } else {
        found
    }
}

/// The address at which this machine itself reaches the hub.
fn local(mut address: SocketAddr) -> Endpoint {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address.into()
}
