//! How the hub in this home was last started, for `hub restart` and a plain `hub start`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use termlink_client::files::{self, IoContext};
use termlink_client::{Home, Result};
use termlink_host::variables;

use super::data_dir;
use super::settings::{self, Settings, Variables};
use crate::app::input;
use crate::app::output::warn;

#[derive(Serialize, Deserialize)]
pub(super) struct LastStart {
    /// Each flag as its environment variable, which keeps a database's password out of `ps`.
    variables: Variables,
    /// What relative paths start from.
    directory: PathBuf,
    /// The service that ran the hub, if one did.
    pub(super) service: Option<String>,
}

impl LastStart {
    /// Describes this process, which is `hub start`, with the ports that it has got.
    pub(super) fn now(listen: SocketAddr, http_listen: Option<SocketAddr>) -> Result<Self> {
        let mut variables = settings::given();
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        variables.extend(environment.filter(|(name, _)| is_for_postgres(name)));

        variables.insert("TERMLINK_LISTEN".to_owned(), listen.to_string());
        if let Some(http) = http_listen {
            variables.insert("TERMLINK_HTTP_LISTEN".to_owned(), http.to_string());
        }

        Ok(Self {
            variables,
            directory: std::env::current_dir().at(Path::new("."))?,
            service: variables::get(variables::SERVICE),
        })
    }

    pub(super) fn load(home: &Home) -> Result<Option<Self>> {
        files::read_json(&path(home))
    }

    /// A failure is only a warning, since a hub whose disk is full still serves reads.
    pub(super) fn save(&self, home: &Home) {
        if let Err(error) = files::write_json(&path(home), self) {
            tracing::warn!("the next start will not know these settings: {error}");
        }
    }

    pub(super) fn settings(&self) -> Settings {
        Settings::of(&self.variables)
    }

    /// Gives `command` the environment and directory of that start, whatever this process's are.
    pub(super) fn apply_to(&self, command: &mut Command, home: &Home) {
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in inherited.filter(|name| is_for_postgres(name)) {
            command.env_remove(name);
        }
        for (variable, _) in settings::flags() {
            command.env_remove(variable);
        }

        for (variable, value) in &self.variables {
            // Version 0.1.0 took `30` and `6M`, for seconds and minutes. Keeping all loses nothing.
            if KEEP_VARIABLES.contains(&variable.as_str())
                && let Err(error) = input::duration_with_unit(value)
            {
                warn(format_args!(
                    "the last start's {variable} is left out, so it deletes nothing: {error}"
                ));
                continue;
            }
            command.env(variable, value);
        }

        command.env(variables::HOME, home.path());
        if self.directory.is_dir() {
            command.current_dir(&self.directory);
        }
    }
}

/// Whether a variable is one of those, such as PGHOST, that complete a database's URL.
fn is_for_postgres(variable: &str) -> bool {
    variable.starts_with("PG") && !variable.contains('_') || variable == "PGCONNECT_TIMEOUT"
}

fn path(home: &Home) -> PathBuf {
    data_dir(home).join("last-start.json")
}

const KEEP_VARIABLES: [&str; 2] = ["TERMLINK_KEEP_JOBS", "TERMLINK_KEEP_NOTE_VERSIONS"];
