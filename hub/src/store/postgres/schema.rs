//! The tables, by version, and the settings without which a commit is not durable.

use termlink_protocol::{Code, Result};
use tokio_postgres::{Client, Row};

use super::Database;

/// Each takes the schema one version on. One that is released never changes.
const MIGRATIONS: [&str; 1] = [r#"
    CREATE TABLE termlink_values (key text COLLATE "C" PRIMARY KEY, value bytea NOT NULL) WITH (fillfactor = 70);
    CREATE TABLE termlink_records (
        topic text COLLATE "C", last bigint, first bigint NOT NULL, id bytea NOT NULL UNIQUE,
        serial bigint NOT NULL, record bytea NOT NULL, PRIMARY KEY (topic, last));
    CREATE TABLE termlink_traces (id bytea PRIMARY KEY, last bigint NOT NULL, ts bigint NOT NULL, gist bytea NOT NULL);
    CREATE INDEX ON termlink_traces (ts);
    CREATE TABLE termlink_blobs (name text COLLATE "C" PRIMARY KEY, content bytea NOT NULL);
"#];

/// What [`check`] wants to know of the row in `termlink_schema`.
pub(super) const STATE: &str = "version, commits, current_setting('fsync'), current_setting('synchronous_commit'), current_setting('synchronous_standby_names'), id";

/// Makes or updates the tables, in the caller's transaction. Hubs that start together take turns.
pub(super) async fn update(database: &Database, client: &Client) -> Result<()> {
    let failed = |error| database.failed(&error);
    client
        .batch_execute("SELECT pg_advisory_xact_lock(hashtext('termlink'))")
        .await
        .map_err(failed)?;
    // Asked first, since a user who owns the schema need not be allowed to make one.
    let missing = client
        .query_one("SELECT current_schema() IS NULL", &[])
        .await
        .map_err(failed)?
        .get(0);
    if let Some(name) = database.schema.as_ref().filter(|_| missing) {
        client
            .batch_execute(&format!(r#"CREATE SCHEMA "{name}""#))
            .await
            .map_err(failed)?;
    }
    let start = "CREATE TABLE IF NOT EXISTS termlink_schema (version integer NOT NULL, commits bigint NOT NULL, id text NOT NULL);
        INSERT INTO termlink_schema SELECT 0, 0, md5(random()::text) WHERE NOT EXISTS (SELECT FROM termlink_schema)";
    client.batch_execute(start).await.map_err(failed)?;
    let state = client
        .query_one(&format!("SELECT {STATE} FROM termlink_schema"), &[])
        .await
        .map_err(failed)?;
    check(&state)?;
    for (version, migration) in (1..).zip(MIGRATIONS).skip(state.get::<_, i32>(0) as usize) {
        let step = format!("{migration}; UPDATE termlink_schema SET version = {version}");
        client.batch_execute(&step).await.map_err(failed)?;
    }
    Ok(())
}

/// Refuses a newer schema, and settings that can lose a commit. Returns the count of commits.
pub(super) fn check(state: &Row) -> Result<i64> {
    let version: i32 = state.get(0);
    if version as usize > MIGRATIONS.len() {
        return Err(Code::Conflict
            .error(format!(
                "the database has schema version {version}, and this termlink knows {}",
                MIGRATIONS.len()
            ))
            .hint("Run the newer termlink that wrote it. Nothing was changed."));
    }
    let setting = match (state.get(2), state.get(3), state.get(4)) {
        ("on", "on" | "remote_apply", _) | ("on", "local" | "remote_write", "") => {
            return Ok(state.get(1));
        }
        ("on", _, _) => "synchronous_commit",
        _ => "fsync",
    };
    Err(Code::Invalid
        .error(format!(
            "PostgreSQL's {setting} is not on, so it could lose what it has acknowledged"
        ))
        .hint(format!(
            "Set `{setting} = on` for the server, the database and the user."
        )))
}
