//! A hub that can be backed up and restored, and two agents that talk through it.

use termlink_client::{Client, Home};

use crate::support::{Host, Postgres, Proxy, Team, text};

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
        } else {
            let line = format!("hub restore backup-{}", self.backups);
            self.team.desk.json(&line);
        }
        self.team.restart();
    }
}

const COPY_TABLES: &str = "
    DROP TABLE IF EXISTS saved_values, saved_records;
    CREATE TABLE saved_values AS TABLE termlink_values;
    CREATE TABLE saved_records AS TABLE termlink_records";

/// The last statement is the one that docs/cluster.md gives.
const RESTORE_TABLES: &str = r#"
    TRUNCATE termlink_values, termlink_records;
    INSERT INTO termlink_values TABLE saved_values;
    INSERT INTO termlink_records TABLE saved_records;
    UPDATE termlink_values SET value = convert_to('"' || md5(random()::text) || '"', 'UTF8')
        WHERE key = 'epoch'"#;
