use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use termlink_client::files::IoContext;
use termlink_client::{Code, Endpoint, Fingerprint, Name, Result, files};
use termlink_host::sys::process::Process;
use termlink_host::sys::signals::Stop;
use termlink_host::sys::{detach, listen};
use termlink_hub::store::{Database, Embedded, IndexEngine, Postgres};
use termlink_hub::{DataDir, Hub, Options};

use super::last_start::LastStart;
use super::settings::{self, Change, Settings};
use super::{Running, data_dir, limits, log_file, store};
use crate::app::output::note;
use crate::app::{input, logging};
use crate::commands::context::{Context, machine_name};
use crate::commands::traits::{GlobalOption, Traits};

/// The most interfaces whose addresses are advertised for a wildcard address.
const MAX_INTERFACES: usize = 4;

/// Start a hub, with this home as an admin host
///
/// The first start makes the hub's key, its certificate and the topic agent-chat-arc. The data is
/// in hub/ under the home, or with --store in PostgreSQL.
///
/// Given no setting, as a flag or a variable, it uses those of the last start. Given any, it uses
/// just those, and names each that changes. --detach, --name, --index and the --log flags do not
/// count as settings.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink hub start --listen 0.0.0.0:9100 --detach",
    "termlink hub start --http-listen 127.0.0.1:9101 --advertise https://example.org/termlink",
].join("\n"))]
pub(crate) struct Args {
    /// Where to listen. Use 0.0.0.0:9100 to let other machines in; port 0 picks a free one
    #[arg(
        long,
        value_name = "HOST:PORT",
        default_value = "127.0.0.1:9100",
        env = "TERMLINK_LISTEN",
        value_parser = listen::address
    )]
    listen: Endpoint,
    /// Also listen here with plain HTTP, for a reverse proxy that ends TLS
    #[arg(long, value_name = "HOST:PORT", env = "TERMLINK_HTTP_LISTEN", value_parser = listen::address)]
    http_listen: Option<Endpoint>,
    /// An address at which other hosts reach the hub: HOST:PORT, or a reverse proxy's URL
    /// [default: where it listens]
    #[arg(
        long,
        value_name = "ADDRESS",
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
    /// The engine of the embedded store's index: lsm or sled. The hub remembers it, and a change
    /// rebuilds the index from the log [default: the last one used, at first lsm]
    #[arg(long, value_name = "ENGINE", env = "TERMLINK_INDEX")]
    index: Option<IndexEngine>,
    /// Return once the hub serves, and leave it running
    #[arg(long, env = "TERMLINK_DETACH", value_parser = clap::builder::BoolishValueParser::new())]
    detach: bool,
    /// A file with the bearer token that opens /metrics
    #[arg(long, value_name = "FILE", env = "TERMLINK_METRICS_TOKEN_FILE")]
    metrics_token_file: Option<PathBuf>,
    /// Delete a job this long after it has finished, such as 30d, 6mo or 1y [default: never]
    #[arg(long, value_name = "DURATION", value_parser = input::duration_with_unit, env = "TERMLINK_KEEP_JOBS")]
    keep_jobs: Option<Duration>,
    /// Erase a version of a handoff note this long after it was replaced or deleted [default: never]
    #[arg(long, value_name = "DURATION", value_parser = input::duration_with_unit, env = "TERMLINK_KEEP_NOTE_VERSIONS")]
    keep_note_versions: Option<Duration>,
    #[command(flatten)]
    pub(crate) logging: logging::Flags,
    #[command(flatten)]
    limits: limits::Flags,
}

/// What `hub start` prints once the hub serves.
#[derive(Serialize, Deserialize)]
pub(super) struct Started {
    url: String,
    /// Where a reverse proxy reaches the hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    http_url: Option<String>,
    fingerprint: Fingerprint,
    pid: u32,
    settings: Settings,
    /// The settings that differ from the last start's.
    changed: Vec<Change>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT
            .ignoring(&[GlobalOption::As, GlobalOption::Hub])
            .until_stopped()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        if !settings::has_any(&settings::given())
            && let Some(last) = LastStart::load(&cx.home)?
        {
            return self.run_again_with(&last, cx);
        }

        if cx.options.detached_for.is_some() {
            detach::leave_terminal();
        } else if self.detach {
            let started = detach::again(std::process::id(), &log_file(&cx.home))?;
            return announce_with_next_steps(cx, &started);
        }

        let database = self.database()?;
        let mut stop = Stop::new()?;
        let data = DataDir::lock(&data_dir(&cx.home))?;
        let (listener, address) = listen::bind(&self.listen, "--listen").await?;
        let (http_listener, http_address) = match &self.http_listen {
            Some(http) => Some(listen::bind(http, "--http-listen").await?).unzip(),
            None => (None, None),
        };

        let options = self.options(address)?;
        let url = options.advertised[0].url();
        let this_start = LastStart::now(address, http_address)?;
        let hub = self.open_hub(&data, database, options).await?;
        tell_what_this_home_knows(cx, &hub).await?;
        self.enrol_this_home(cx, &hub, address).await?;

        let settings = this_start.settings();
        let changed = match LastStart::load(&cx.home) {
            Ok(Some(last)) => settings.changes_from(&last.settings()),
            _ => Vec::new(),
        };
        for change in &changed {
            tracing::warn!("{change}");
        }
        this_start.save(&cx.home);

        let pid = std::process::id();
        let fingerprint = hub.key().fingerprint();
        let running = Running {
            process: Process::anchor_of(pid)?,
            fingerprint,
        };
        files::write_json(&Running::path(&cx.home), &running)?;
        let started = Started {
            url,
            http_url: http_address.map(|address| format!("http://{address}")),
            fingerprint,
            pid,
            settings,
            changed,
        };
        // The hub serves even if nobody reads its output.
        let _ = announce_with_next_steps(cx, &started);

        let version = env!("CARGO_PKG_VERSION");
        tracing::info!(%address, %fingerprint, version, settings = %started.settings, "the hub is serving");
        tokio::spawn(return_free_memory());
        hub.serve_with_http(listener, http_listener, stop.requested())
            .await;

        let _ = std::fs::remove_file(Running::path(&cx.home));
        tracing::info!("the hub has stopped");
        Ok(())
    }

    /// Replaces this process by the same command with the settings of `last`. Those always have an
    /// address, so it happens only once.
    fn run_again_with(&self, last: &LastStart, cx: &Context<'_>) -> Result<()> {
        let mut command = Command::new(detach::this_program()?);
        last.apply_to(&mut command, &cx.home);
        command
            .args(std::env::args_os().skip(1))
            .envs(settings::given())
            .env("TERMLINK_DETACH", self.detach.to_string());

        Err(command.exec()).at(Path::new("this program"))
    }

    /// The database that `--store` names, or `None` for the embedded store.
    fn database(&self) -> Result<Option<Database>> {
        let database = self.store.database()?;
        if database.is_some() && self.index.is_some() {
            return Err(Code::Invalid
                .error("--index cannot be used with --store: only the embedded store has an index engine")
                .hint("Leave out `--index` and TERMLINK_INDEX to use PostgreSQL."));
        }
        Ok(database)
    }

    /// The options of a hub that listens at `address`.
    fn options(&self, address: SocketAddr) -> Result<Options> {
        let advertised = if self.advertise.is_empty() {
            reachable_at(address)
        } else {
            self.advertise.clone()
        };

        let mut options = Options::new(advertised);
        options.keep_jobs = self.keep_jobs;
        options.keep_note_versions = self.keep_note_versions;
        self.limits.apply(&mut options.limits);
        if let Some(path) = &self.metrics_token_file {
            options.metrics_token = Some(input::secret(path)?);
        }
        options.certificate = self.tls_cert.clone().zip(self.tls_key.clone());
        Ok(options)
    }

    async fn open_hub(
        &self,
        data: &DataDir,
        database: Option<Database>,
        options: Options,
    ) -> Result<Arc<Hub>> {
        if let Some(database) = database {
            let store = Postgres::open(database).await?;
            let credentials = data.credentials_in(&store).await?;
            return Hub::new(&credentials, store, options).await;
        }

        let credentials = data.credentials()?;
        let store = match self.index {
            Some(engine) => Embedded::open_with_index(data.path(), engine)?,
            None => Embedded::open(data.path())?,
        };
        Hub::new(&credentials, store, options).await
    }

    /// Makes this home an admin host of the hub, and records the membership in the home.
    async fn enrol_this_home(
        &self,
        cx: &Context<'_>,
        hub: &Hub,
        address: SocketAddr,
    ) -> Result<()> {
        let name = match &self.name {
            Some(name) => name.clone(),
            None => machine_name()?,
        };
        let host_key = cx.home.host_key(&hub.key())?.public();

        match hub.enrol_admin(host_key, &name).await {
            Ok(host) => {
                let endpoints = vec![local_endpoint(address)];
                cx.home
                    .record(hub.key(), endpoints, "local".parse().ok(), &host)?;
            }
            Err(error) if matches!(error.code, Code::Revoked | Code::Retired) => {
                tracing::warn!("this home cannot use its own hub: {error}");
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// The hub's data may be older than this home. It learns of that before any other host connects.
async fn tell_what_this_home_knows(cx: &Context<'_>, hub: &Hub) -> Result<()> {
    let Ok(membership) = cx.home.hub(Some(&hub.key().fingerprint().to_string())) else {
        return Ok(());
    };

    hub.check_marks(membership.history_mark().as_slice())
        .await?;
    for member in hub.revoke_again(&membership.revoked_members()?).await? {
        tracing::warn!("a restore had brought back {member}, who is now revoked again");
    }
    Ok(())
}

pub(super) fn announce(cx: &Context<'_>, started: &Started) -> Result<()> {
    let Started {
        url,
        http_url,
        fingerprint,
        pid,
        settings,
        ..
    } = started;
    cx.out.result(started, || {
        format!("hub {fingerprint} is serving at {url} (pid {pid})")
    })?;

    if cx.out.json {
        return Ok(());
    }
    note(format_args!("Settings: {settings}"));
    if let Some(http_url) = http_url {
        note(format_args!("Point the reverse proxy at {http_url}."));
    }
    Ok(())
}

fn announce_with_next_steps(cx: &Context<'_>, started: &Started) -> Result<()> {
    announce(cx, started)?;
    if !cx.out.json {
        note(NEXT_STEPS);
    }
    Ok(())
}

const NEXT_STEPS: &str = "\
Next:
  termlink setup HARNESS           in a project, connects claude, codex, gemini, pi, opencode or copilot
  termlink register --name NAME    puts any other agent online
  termlink hub invite              lets another host join";

/// The addresses that other hosts can try. For a wildcard, they are those of the machine's interfaces.
fn reachable_at(address: SocketAddr) -> Vec<Endpoint> {
    let mut endpoints = Vec::new();
    if address.ip().is_unspecified() {
        for interface in if_addrs::get_if_addrs().unwrap_or_default() {
            let leads_outward = !interface.is_loopback() && !interface.is_link_local();
            // An IPv6 wildcard also accepts IPv4, but not the other way round.
            let is_listened_on = interface.ip().is_ipv4() || address.is_ipv6();
            if leads_outward && is_listened_on {
                endpoints.push(SocketAddr::new(interface.ip(), address.port()).into());
            }
        }
        endpoints.truncate(MAX_INTERFACES);
    }

    if endpoints.is_empty() {
        endpoints.push(local_endpoint(address));
    }
    endpoints
}

/// The address at which this machine itself reaches the hub.
fn local_endpoint(mut address: SocketAddr) -> Endpoint {
    if address.ip().is_unspecified() {
        match address {
            SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        }
    }
    address.into()
}

/// The allocator returns memory to the system only while it is in use, so a hub that fell idle
/// would stay at its peak.
async fn return_free_memory() {
    loop {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        mimalloc::collect(true);
    }
}
