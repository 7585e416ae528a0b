//! The flags that name a PostgreSQL database.

use std::path::PathBuf;

use termlink_client::Result;
use termlink_hub::store::Database;

use crate::app::input;

#[derive(Debug, clap::Args)]
#[group(id = "database")]
pub(super) struct Flags {
    /// A PostgreSQL database for the hub's data, which other hubs may share: postgres://USER@HOST/NAME
    #[arg(
        long,
        value_name = "URL",
        env = "TERMLINK_STORE",
        hide_env_values = true
    )]
    store: Option<String>,
    /// A file with the database's password [default: the URL's, or else PGPASSWORD or ~/.pgpass]
    #[arg(long, value_name = "FILE", env = "TERMLINK_STORE_PASSWORD_FILE")]
    store_password_file: Option<PathBuf>,
}

impl Flags {
    /// The database that the flags name. An empty URL names none, as an unset variable does.
    pub(super) fn database(&self) -> Result<Option<Database>> {
        let Some(url) = self.store.as_deref().filter(|url| !url.is_empty()) else {
            return Ok(None);
        };

        let password = match &self.store_password_file {
            Some(path) => Some(input::secret(path)?),
            None => None,
        };
        Database::with_environment(url, password.as_deref()).map(Some)
    }
}
