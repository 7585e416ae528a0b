//! A scratch database, through `psql`.

use std::process::Command;

use crate::Result;

/// A schema for the hubs of one run. It is removed when this is dropped.
pub(crate) struct Schema {
    database: String,
    name: String,
}

impl Schema {
    pub(crate) fn new(database: &str) -> Self {
        Self {
            database: database.to_owned(),
            name: format!("bench_{}", rand::random::<u32>()),
        }
    }

    /// The value for a hub's `--store`.
    pub(crate) fn url(&self) -> String {
        let separator = if self.database.contains('?') {
            '&'
        } else {
            '?'
        };
        format!("{}{separator}schema={}", self.database, self.name)
    }

    /// How many bytes the database has put in its write-ahead log.
    pub(crate) fn log_position(&self) -> Result<u64> {
        let position = sql(&self.database, "SELECT pg_current_wal_insert_lsn() - '0/0'")?;
        Ok(position.trim().parse()?)
    }
}

impl Drop for Schema {
    fn drop(&mut self) {
        let statement = format!("DROP SCHEMA IF EXISTS {} CASCADE", self.name);
        // The database is a scratch one, so a schema that stays does no harm.
        let _ = sql(&self.database, &statement);
    }
}

/// Runs a statement, and returns its bare values.
pub(crate) fn sql(url: &str, statement: &str) -> Result<String> {
    crate::servers::output(Command::new("psql").args(["-XAt", url, "-c", statement]))
}
