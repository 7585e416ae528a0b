//! A hub that can be backed up and restored, and two agents that talk through it.

use std::path::Path;

use rustix::process::Signal;
use termlink_client::{Client, Home};

use crate::support::{Host, Postgres, Proxy, Team, files_in, link, text};

/// Alice at the hub's desk, and bob on a laptop whose link can be cut.
pub(super) struct Scene {
    pub(super) team: Team,
    pub(super) proxy: Proxy,
    pub(super) laptop: Host,
    backups: u32,
    database: Option<Postgres>,
}

impl Scene {
    pub(super) fn new() -> Self {
        Self::around(Team::embedded())
    }

    pub(super) fn on_postgres() -> Self {
        let database = Postgres::start();
        let mut scene = Self::around(Team::on(Some(database.url())));
        scene.database = Some(database);
        scene
    }

    fn around(team: Team) -> Self {
        let proxy = Proxy::to(&team.address);
        let laptop = team.join_at("laptop", &proxy.address);
        link(&team.desk, &laptop);
        team.desk.id("alice");
        laptop.id("bob");
        Self {
            team,
            proxy,
            laptop,
            backups: 0,
            database: None,
        }
    }

    /// Returns the id of alice's question to bob.
    pub(super) fn ask(&self, question: &str) -> String {
        let line = format!("agent contact bob -m '{question}' --as alice --allow-offline");
        text(&self.team.desk.json(&line)["id"])
    }

    pub(super) fn post(&self, body: &str) {
        let line = format!("channel post agent-chat-arc --payload '{body}' --as alice");
        self.team.desk.json(&line);
    }

    pub(super) async fn connect(&self, agent: &str) -> Client {
        let hub = Home::at(self.laptop.home()).unwrap().hub(None).unwrap();
        hub.connect_as(agent.parse().unwrap()).await.unwrap()
    }

    pub(super) fn back_up(&mut self) {
        if let Some(database) = &self.database {
            database.sql(COPY_TABLES);
            return;
        }

        self.backups += 1;
        let line = format!("hub backup backup-{}", self.backups);
        self.team.desk.json(&line);
    }

    /// Goes back to the latest backup.
    pub(super) fn restore(&mut self) {
        self.team.hub.kill();
        if let Some(database) = &self.database {
            database.sql(RESTORE_TABLES);
            database.sql(SET_EPOCH);
        } else {
            let line = format!("hub restore backup-{}", self.backups);
            self.team.desk.json(&line);
        }
        self.team.restart();
    }

    /// Like [`restore`](Self::restore), after the hub's disk has been lost.
    pub(super) fn restore_without_earlier_data(&mut self) {
        self.team.hub.kill();
        std::fs::remove_dir_all(self.team.desk.home().join("hub")).unwrap();
        self.restore();
    }

    /// Copies the hub's host by hand, as a snapshot of its disk does. The hub goes on running.
    pub(super) fn take_snapshot(&self) {
        if let Some(database) = &self.database {
            database.sql(COPY_TABLES);
        }

        let desk = &self.team.desk;
        self.team.hub.signal(Signal::STOP);
        copy_dir(&desk.home(), &desk.dir("snapshot").join("home"));
        self.team.hub.signal(Signal::CONT);
    }

    /// Puts the snapshot back, and tells termlink nothing.
    pub(super) fn roll_back(&mut self) {
        self.roll_back_only("");
    }

    /// Like [`roll_back`](Self::roll_back), for one directory in the home of the hub's host.
    pub(super) fn roll_back_only(&mut self, dir: &str) {
        self.team.hub.kill();
        if let Some(database) = &self.database {
            database.sql(RESTORE_TABLES);
        }

        let desk = &self.team.desk;
        let saved = desk.dir("snapshot").join("home").join(dir);
        copy_dir(&saved, &desk.home().join(dir));
        self.team.restart();
    }
}

/// Replaces `to` with a copy of `from`.
pub(super) fn copy_dir(from: &Path, to: &Path) {
    let _ = std::fs::remove_dir_all(to);
    for file in files_in(from).into_iter().filter(|file| file.is_file()) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::copy(file, copy).unwrap();
    }
}

const COPY_TABLES: &str = "
    DROP TABLE IF EXISTS saved_values, saved_records;
    CREATE TABLE saved_values AS TABLE termlink_values;
    CREATE TABLE saved_records AS TABLE termlink_records";

const RESTORE_TABLES: &str = "
    TRUNCATE termlink_values, termlink_records;
    INSERT INTO termlink_values TABLE saved_values;
    INSERT INTO termlink_records TABLE saved_records";

/// The statement that docs/cluster.md gives.
const SET_EPOCH: &str = r#"
    UPDATE termlink_values SET value = convert_to('"' || md5(random()::text) || '"', 'UTF8')
        WHERE key = 'epoch'"#;
