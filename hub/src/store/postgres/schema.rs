//! The tables, by version, and the settings without which a commit is not durable.

use termlink_protocol::{Code, Error, Result};
use tokio_postgres::{Client, Row};

use super::Database;

/// Each migration raises the schema's version by one. A released migration never changes.
const MIGRATIONS: [&str; 1] = [r#"
    CREATE TABLE termlink_values (key text COLLATE "C" PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 70);
    CREATE TABLE termlink_records (
        topic text COLLATE "C", last bigint, first bigint NOT NULL, id bytea NOT NULL UNIQUE,
        serial bigint NOT NULL, record bytea NOT NULL, PRIMARY KEY (topic, last));
    CREATE TABLE termlink_traces (id bytea PRIMARY KEY, last bigint NOT NULL, ts bigint NOT NULL, gist bytea NOT NULL);
    CREATE INDEX ON termlink_traces (ts);
    CREATE TABLE termlink_blobs (name text COLLATE "C" PRIMARY KEY, content bytea NOT NULL);
"#];

/// The columns from which a [`State`] is read, in a query on `termlink_schema`.
pub(super) const STATE_COLUMNS: &str = "version, commits, current_setting('fsync'), \
    current_setting('synchronous_commit'), current_setting('synchronous_standby_names')";

/// Makes the table `termlink_schema` with its one row, unless it is there.
const CREATE_SCHEMA_TABLE: &str = "
    CREATE TABLE IF NOT EXISTS termlink_schema (
        version integer NOT NULL, commits bigint NOT NULL, id text NOT NULL);
    INSERT INTO termlink_schema SELECT 0, 0, md5(random()::text)
    WHERE NOT EXISTS (SELECT FROM termlink_schema)";

/// Makes or updates the tables, in the caller's transaction. Hubs that start together take turns.
pub(super) async fn update(database: &Database, client: &Client) -> Result<()> {
    let failed = |error| database.failed(&error);
    let take_turn = "SELECT pg_advisory_xact_lock(hashtext('termlink'))";
    client.batch_execute(take_turn).await.map_err(failed)?;

    create_schema_if_missing(database, client)
        .await
        .map_err(failed)?;
    client
        .batch_execute(CREATE_SCHEMA_TABLE)
        .await
        .map_err(failed)?;

    let state = read_state(client).await.map_err(failed)?;
    state.check()?;

    for (version, migration) in (1..).zip(MIGRATIONS).skip(state.version as usize) {
        let step = format!("{migration}; UPDATE termlink_schema SET version = {version}");
        client.batch_execute(&step).await.map_err(failed)?;
    }
    Ok(())
}

/// `IF NOT EXISTS` would not do: a user who owns the schema need not be allowed to make one.
async fn create_schema_if_missing(
    database: &Database,
    client: &Client,
) -> Result<(), tokio_postgres::Error> {
    let row = client
        .query_one("SELECT current_schema() IS NULL", &[])
        .await?;
    let is_missing: bool = row.get(0);

    if is_missing && let Some(name) = &database.schema {
        client
            .batch_execute(&format!(r#"CREATE SCHEMA "{name}""#))
            .await?;
    }
    Ok(())
}

pub(super) async fn read_state(client: &Client) -> Result<State, tokio_postgres::Error> {
    let sql = format!("SELECT {STATE_COLUMNS} FROM termlink_schema");
    let row = client.query_one(&sql, &[]).await?;
    Ok(State::from_row(&row))
}

/// The row in `termlink_schema`, and the server's settings that decide whether a commit is durable.
pub(super) struct State {
    version: i32,
    /// How many transactions all hubs have committed.
    pub(super) commits: i64,
    fsync: String,
    synchronous_commit: String,
    synchronous_standby_names: String,
}

impl State {
    /// Reads a row of [`STATE_COLUMNS`].
    pub(super) fn from_row(row: &Row) -> Self {
        Self {
            version: row.get(0),
            commits: row.get(1),
            fsync: row.get(2),
            synchronous_commit: row.get(3),
            synchronous_standby_names: row.get(4),
        }
    }

    /// Refuses a newer schema, and settings with which a commit can be lost.
    pub(super) fn check(&self) -> Result<()> {
        if self.version as usize > MIGRATIONS.len() {
            return Err(Code::Conflict
                .error(format!(
                    "the database has schema version {}, and this termlink knows {}",
                    self.version,
                    MIGRATIONS.len()
                ))
                .hint("Run the newer termlink that wrote it. Nothing was changed."));
        }

        if self.fsync != "on" {
            return Err(not_durable("fsync"));
        }
        let waits_for_every_disk = match self.synchronous_commit.as_str() {
            "on" | "remote_apply" => true,
            // These do not wait for a standby's disk, which matters only if there is a standby.
            "local" | "remote_write" => self.synchronous_standby_names.is_empty(),
            _ => false,
        };
        if !waits_for_every_disk {
            return Err(not_durable("synchronous_commit"));
        }
        Ok(())
    }
}

fn not_durable(setting: &str) -> Error {
    Code::Invalid
        .error(format!(
            "PostgreSQL's {setting} is not on, so it could lose what it has acknowledged"
        ))
        .hint(format!(
            "Set `{setting} = on` for the server, the database and the user."
        ))
}
