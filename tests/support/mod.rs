//! Scratch hosts and hubs, and the means to misbehave between them.

mod acp;
mod gateway;
mod harness;
pub(crate) mod hooks;
mod host;
mod http;
pub(crate) mod jobs;
mod load;
pub(crate) mod mcp;
#[cfg(target_os = "linux")]
pub(crate) mod network;
mod ntfy;
mod page;
mod postgres;
mod proxy;
mod reverse_proxy;
pub(crate) mod socket;
mod tmux;
mod webhook;
pub(crate) mod wire;

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

pub(crate) use acp::{AcpAgent, AcpWorker};
pub(crate) use gateway::{Bearer, Gateway};
pub(crate) use harness::Harness;
pub(crate) use host::{Background, Host, Run, with_small_files};
pub(crate) use http::http;
pub(crate) use load::Load;
pub(crate) use ntfy::Ntfy;
pub(crate) use page::Page;
pub(crate) use postgres::Postgres;
pub(crate) use proxy::Proxy;
pub(crate) use reverse_proxy::{Front, ReverseProxy};
use serde_json::Value;
pub(crate) use tmux::Tmux;
pub(crate) use webhook::Webhook;

/// How long a test waits for an event before it fails. No test depends on being quick.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// A hub on host `desk`, which others can join.
pub(crate) struct Team {
    pub(crate) hub: Background,
    pub(crate) desk: Host,
    pub(crate) address: String,
}

impl Team {
    /// Starts a hub. If `TERMLINK_TEST_STORE` is the URL of a PostgreSQL database, the hub gets a
    /// schema of its own there.
    pub(crate) fn new() -> Self {
        let database = std::env::var("TERMLINK_TEST_STORE").ok();
        Self::on(database.map(|url| format!("{url}?schema=test_{}", rand::random::<u64>())))
    }

    /// Starts a hub on the embedded store, for a test that looks at that store's files.
    pub(crate) fn embedded() -> Self {
        Self::on(None)
    }

    pub(crate) fn on(store: Option<String>) -> Self {
        let mut desk = Host::new();
        desk.store = store;
        let address = format!("127.0.0.1:{}", free_port());
        let hub = start_hub(&desk, &address, "");
        Self { hub, desk, address }
    }

    pub(crate) fn invite(&self) -> String {
        text(&self.desk.json("hub invite")["invite"])
    }

    pub(crate) fn join(&self, name: &str) -> Host {
        self.join_at(name, &self.address)
    }

    /// Joins a host that `desk` owns.
    pub(crate) fn join_owned(&self, name: &str) -> Host {
        let invite = text(&self.desk.json("hub invite --mine")["invite"]);
        let host = Host::new();
        let joined = host.json(&format!("join {invite} --name {name}"));
        assert_eq!(joined["owner"], "@desk");
        host
    }

    pub(crate) fn join_at(&self, name: &str, address: &str) -> Host {
        let host = Host::new();
        host.json(&format!(
            "join {} --name {name} --url {address}",
            self.invite()
        ));
        host
    }

    /// Asks for a route of the hub, with these headers, trusting `ca`.
    pub(crate) fn get(&self, route: &str, ca: &str, headers: &[&str]) -> (u16, String) {
        let stream = socket::tls(&format!("https://{}", self.address), ca.as_ref());
        http(
            stream,
            &[&[&format!("GET {route}"), "Host: hub"], headers].concat(),
            "",
        )
    }

    /// The file of the hub's certificate authority.
    pub(crate) fn ca(&self) -> String {
        text(&self.desk.json("channel url agent-chat-arc")["ca_file"])
    }

    /// Starts the hub again on the same data and port, after `kill -9` if it still runs.
    pub(crate) fn restart(&mut self) {
        self.restart_with("");
    }

    pub(crate) fn restart_with(&mut self, flags: &str) {
        self.hub.kill();
        self.hub = start_hub(&self.desk, &self.address, flags);
    }
}

/// Makes two hosts one person.
pub(crate) fn link(owner: &Host, host: &Host) {
    let name = |host: &Host| text(&host.json("whoami")["host"]);
    host.json(&format!("owner set @{}", name(owner)));
    owner.json(&format!("owner accept @{}", name(host)));
}

pub(crate) fn start_hub(host: &Host, address: &str, flags: &str) -> Background {
    let hub = host.spawn(&format!(
        "hub start --listen {address} --name desk --json {flags}"
    ));
    assert_eq!(hub.next()["ok"], true, "{}", hub.stderr());
    hub
}

/// A port below the range from which the system picks, so that it stays free across a restart.
pub(crate) fn free_port() -> u16 {
    static TAKEN: AtomicU16 = AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 40) as u16 * 500;
    let mut ports = std::iter::repeat_with(|| base + TAKEN.fetch_add(1, Ordering::Relaxed));
    ports
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}

/// Every file below `dir`.
pub(crate) fn files_in(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    let mut todo = vec![dir.to_owned()];
    while let Some(path) = todo.pop() {
        match std::fs::read_dir(&path) {
            Ok(entries) => todo.extend(entries.flatten().map(|entry| entry.path())),
            Err(_) => files.push(path),
        }
    }
    files
}

/// Waits for a state that announces itself by no event.
#[track_caller]
pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
        .to_owned()
}

/// One field of each item in a list, as a JSON list.
#[track_caller]
pub(crate) fn each(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is not a list"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
