//! The real hub and its hosts, in this process, so that a step takes milliseconds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use termlink_client::{
    Client, Home, InviteKind, Membership, Name, Result, Subscription, Target, Timeout, Topic, Whose,
};
use termlink_hub::store::{Database, Embedded, IndexEngine, Postgres};
use termlink_hub::{DataDir, Hub, Options, maintenance};
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::state::Actor;
use crate::support::{PATIENCE, files_in};

pub(super) struct System {
    pub(super) scratch: TempDir,
    pub(super) settings: Settings,
    port: u16,
    /// The URL of the hub's schema, if `TERMLINK_TEST_STORE` names a database.
    database: Option<String>,
    serving: Option<Serving>,
    hosts: Vec<Membership>,
    clients: BTreeMap<Actor, Client>,
    /// By actor: the stream on which it is told of new mail.
    pub(super) arrivals: BTreeMap<Actor, Subscription>,
}

/// What an operator may change at a restart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings {
    pub(super) rate: Option<usize>,
    pub(super) index: IndexEngine,
}

struct Serving {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
    _lock: DataDir,
}

impl System {
    pub(super) async fn start(port: u16) -> Self {
        let database = std::env::var("TERMLINK_TEST_STORE").ok();
        let mut system = Self {
            scratch: tempfile::tempdir().unwrap(),
            settings: Settings {
                rate: None,
                index: IndexEngine::Lsm,
            },
            port,
            database: database.map(|url| format!("{url}?schema=model_{}", rand::random::<u64>())),
            serving: None,
            hosts: Vec::new(),
            clients: BTreeMap::new(),
            arrivals: BTreeMap::new(),
        };

        let hub = system.start_hub().await;
        system.join_hosts(&hub).await;
        for actor in Actor::ALL {
            system.connect(actor).await;
        }
        system
    }

    pub(super) fn client(&self, actor: Actor) -> Client {
        self.clients[&actor].clone()
    }

    pub(super) fn target(&self, actor: Actor) -> Target {
        Target::Fingerprint(self.clients[&actor].identity().fingerprint())
    }

    pub(super) fn direct_topic(&self, one: Actor, other: Actor) -> Topic {
        let id = |actor| self.clients[&actor].identity().fingerprint();
        Topic::direct(id(one), id(other))
    }

    /// Gives `actor` a new client, which listens for mail from now on.
    pub(super) async fn connect(&mut self, actor: Actor) {
        let host = &self.hosts[actor.host()];
        let client = match actor {
            Actor::Person(_) => host.connect().await.unwrap(),
            Actor::Agent(number) => host.connect_as(name("agent", number)).await.unwrap(),
        };

        self.arrivals
            .insert(actor, client.mail().arrivals().await.unwrap());
        self.clients.insert(actor, client);
    }

    pub(super) fn is_embedded(&self) -> bool {
        self.database.is_none()
    }

    pub(super) async fn restart(&mut self) {
        self.stop_hub().await;
        self.start_hub().await;
    }

    /// Replaces the backup with one of the running hub.
    pub(super) async fn back_up(&self) {
        let from = self.hub_dir();
        let to = self.backup_dir();
        let _ = std::fs::remove_dir_all(&to);

        let backup = move || maintenance::backup(&from, &to, |_| Vec::new());
        tokio::task::spawn_blocking(backup).await.unwrap().unwrap();
    }

    pub(super) async fn restore(&mut self) {
        self.stop_hub().await;

        let admin_dir = |_| self.hosts[0].dir().to_owned();
        let restored = maintenance::restore(&self.backup_dir(), &self.hub_dir(), admin_dir).await;
        std::fs::remove_dir_all(restored.unwrap().moved_aside.unwrap()).unwrap();

        self.start_hub().await;
    }

    /// Puts a copy of the backup in the place of the hub's directory, and tells no one.
    pub(super) async fn roll_back(&mut self) {
        self.stop_hub().await;
        std::fs::remove_dir_all(self.hub_dir()).unwrap();
        maintenance::copy(&self.backup_dir(), &self.hub_dir()).unwrap();
        self.start_hub().await;
    }

    /// Restores the backup as on a new machine, which takes over the hub's address. Returns the
    /// directory of the old hub.
    pub(super) async fn restore_elsewhere(&mut self) -> PathBuf {
        self.stop_hub().await;
        let old = self.scratch.path().join("old-hub");
        let _ = std::fs::remove_dir_all(&old);
        std::fs::rename(self.hub_dir(), &old).unwrap();

        let admin_dir = |_| self.hosts[0].dir().to_owned();
        let restored = maintenance::restore(&self.backup_dir(), &self.hub_dir(), admin_dir).await;
        restored.unwrap();

        self.start_hub().await;
        old
    }

    /// Starts the embedded hub in `dir` beside the real one, and has the host of `actor` connect to it.
    pub(super) async fn visit_second_hub(&self, dir: &Path, actor: Actor) -> Result<Client> {
        let data = DataDir::lock(dir).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut host = self.hosts[actor.host()].clone();
        host.profile.endpoints = vec![listener.local_addr().unwrap().into()];

        let hub = open_embedded(&data).await.unwrap();
        let (stop, stopped) = oneshot::channel::<()>();
        let serving = tokio::spawn(hub.serve(listener, async { drop(stopped.await) }));
        let outcome = host.connect().await;
        drop(stop);
        serving.await.unwrap();
        outcome
    }

    /// One of the hub's files that holds `text`, if any does.
    pub(super) fn file_with(&self, text: &str) -> Option<PathBuf> {
        let holds = |path: &Path| {
            // The hub may have deleted the file since it was listed.
            let content = std::fs::read(path).unwrap_or_default();
            memchr::memmem::find(&content, text.as_bytes()).is_some()
        };
        files_in(&self.hub_dir())
            .into_iter()
            .find(|path| holds(path))
    }

    pub(super) async fn stop_hub(&mut self) {
        let serving = self.serving.take().unwrap();
        drop(serving.stop);
        serving.task.await.unwrap();
    }

    async fn start_hub(&mut self) -> Arc<Hub> {
        let data = DataDir::lock(&self.hub_dir()).unwrap();
        let listener = TcpListener::bind(("127.0.0.1", self.port)).await.unwrap();
        let mut options = Options::new(vec![listener.local_addr().unwrap().into()]);
        if let Some(rate) = self.settings.rate {
            options.limits.rate = rate;
        }

        let hub = if let Some(url) = &self.database {
            let store = Postgres::open(Database::new(url, None).unwrap())
                .await
                .unwrap();
            let credentials = data.credentials_in(&store).await.unwrap();
            Hub::new(&credentials, store, options).await.unwrap()
        } else {
            let credentials = data.credentials().unwrap();
            let store = Embedded::open_with_index(data.path(), self.settings.index).unwrap();
            Hub::new(&credentials, store, options).await.unwrap()
        };

        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(hub.clone().serve(listener, async { drop(stopped.await) }));
        self.serving = Some(Serving {
            stop,
            task,
            _lock: data,
        });
        hub
    }

    async fn join_hosts(&mut self, hub: &Hub) {
        let home = self.home(0);
        let key = home.host_key(&hub.key()).unwrap().public();
        let admin = hub.enrol_admin(key, &name("host", 0)).await.unwrap();
        let endpoints = vec![format!("127.0.0.1:{}", self.port).parse().unwrap()];
        self.hosts
            .push(home.record(hub.key(), endpoints, None, &admin).unwrap());

        let admin = self.hosts[0].connect().await.unwrap();
        let (invite, _) = admin
            .members()
            .invite(
                InviteKind::Member,
                Whose::Theirs,
                Duration::from_secs(600),
                2,
            )
            .await
            .unwrap();
        for number in 1..=2 {
            let joined = self
                .home(number)
                .join(&invite, [name("host", number)])
                .await;
            self.hosts.push(joined.unwrap());
        }
    }

    fn home(&self, host: usize) -> Home {
        let home = Home::at(self.scratch.path().join(name("host", host).as_str())).unwrap();
        home.with_timeout(Timeout::PerRequest(PATIENCE))
    }

    fn hub_dir(&self) -> PathBuf {
        self.scratch.path().join("hub")
    }

    fn backup_dir(&self) -> PathBuf {
        self.scratch.path().join("backup")
    }
}

pub(super) async fn open_embedded(data: &DataDir) -> Result<Arc<Hub>> {
    let store = Embedded::open(data.path())?;
    Hub::new(&data.credentials()?, store, Options::new(Vec::new())).await
}

fn name(kind: &str, number: usize) -> Name {
    format!("{kind}-{number}").parse().unwrap()
}
