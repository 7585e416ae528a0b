//! A copy of a fixture in scratch homes, with today's hub on its data.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::Value;
use termlink_client::files;

use crate::support::{Background, Host, Postgres, Run, files_in, free_port, start_hub, text};

#[derive(Clone, Copy, Debug)]
pub(super) enum Store {
    Embedded,
    Postgres,
}

pub(super) struct Fleet {
    hub: Option<Background>,
    pub(super) desk: Host,
    pub(super) laptop: Host,
    pub(super) server: Host,
    pub(super) stolen: Host,
    pub(super) address: String,
    database: Option<Postgres>,
    fixture: PathBuf,
}

impl Fleet {
    /// Copies what `release` has stored, and starts the hub.
    pub(super) fn open(release: &str, store: Store) -> Self {
        let mut fleet = Self::copy(release, store);
        fleet.start_hub();
        fleet
    }

    /// Like [`open`](Self::open), with each host's clock an hour after the fixture was made.
    pub(super) fn open_on_its_day(release: &str, store: Store) -> Self {
        let mut fleet = Self::copy(release, store);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
        let offset = format!("-{}", now.as_secs() - (MADE_AT + 3600));
        let mut ask = fleet.desk.program("faketime");
        let library = Run::of(ask.args(["-m", "now", "printenv", "LD_PRELOAD"]), b"").ok();

        for host in [&mut fleet.desk, &mut fleet.laptop, &mut fleet.server] {
            host.environment = vec![
                ("LD_PRELOAD", library.trim().to_owned()),
                ("FAKETIME", offset.clone()),
                ("DONT_FAKE_MONOTONIC", "1".to_owned()),
            ];
        }
        fleet.start_hub();
        fleet
    }

    pub(super) fn copy(release: &str, store: Store) -> Self {
        let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data");
        let (fixture, database) = match store {
            Store::Embedded => (data.join(release).join("embedded"), None),
            Store::Postgres => (data.join(release).join("postgres"), Some(Postgres::start())),
        };

        let address = format!("127.0.0.1:{}", free_port());
        let mut moves = vec![("127.0.0.1:9100".to_owned(), address.clone())];
        if let Some(database) = &database {
            load_dump(database, &fixture.join("dump.sql.gz"));
            moves.push(("127.0.0.1:5432".to_owned(), database.address.clone()));
        }

        let host = |name| copy_host(&fixture, name, &moves);
        Self {
            hub: None,
            desk: host("desk"),
            laptop: host("laptop"),
            server: host("server"),
            stolen: host("stolen"),
            address,
            database,
            fixture,
        }
    }

    /// Starts the hub, after `kill -9` if it runs.
    pub(super) fn start_hub(&mut self) {
        self.hub = None;
        let flags = match &self.database {
            Some(database) => format!("--store {}", database.url()),
            None => String::new(),
        };
        self.hub = Some(start_hub(&self.desk, &self.address, &flags));
    }

    /// An id or a secret that the release gave out.
    pub(super) fn name(&self, key: &str) -> String {
        text(&self.read("names.json")[key])
    }

    /// By command: the lines that the release printed for it at the desk.
    pub(super) fn printed(&self) -> Value {
        self.read("printed.json")
    }

    fn read(&self, file: &str) -> Value {
        files::read_json(&self.fixture.join(file)).unwrap().unwrap()
    }
}

/// A host with a copy of the home `name`. Its settings get this test's addresses and paths.
fn copy_host(fixture: &Path, name: &str, moves: &[(String, String)]) -> Host {
    let host = Host::new();
    let source = fixture.join(name);
    let work = host.dir("work");
    let root = work.parent().unwrap().to_str().unwrap();

    for file in files_in(&source) {
        let mut content = std::fs::read(&file).unwrap();
        if file.extension() == Some("json".as_ref()) {
            let mut json = String::from_utf8(content).unwrap();
            for (from, to) in moves {
                json = json.replace(from, to);
            }
            content = json.replace(&format!("/srv/{name}"), root).into_bytes();
        }
        let copy = host.home().join(file.strip_prefix(&source).unwrap());
        files::write(&copy, &content).unwrap();
    }
    host
}

fn load_dump(database: &Postgres, dump: &Path) {
    let mut unpack = std::process::Command::new("gzip");
    database.write("dump.sql", &Run::of(unpack.arg("-cd").arg(dump), b"").ok());
    database.sql(r"\i data/dump.sql");
}

/// When each fixture's clock started, in seconds since 1970.
const MADE_AT: u64 = 1_736_942_400;
