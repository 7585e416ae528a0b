//! How the hub in this home was last started, for `hub restart`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::parser::ValueSource;
use clap::{Args, CommandFactory};
use serde::{Deserialize, Serialize};
use termlink_client::files::{self, IoContext};
use termlink_client::{Endpoint, Home, Result};

use super::{data_dir, start};
use crate::ui::render::joined;
use crate::variables;

#[derive(Serialize, Deserialize)]
pub(super) struct LastStart {
    /// Each flag as its environment variable, which keeps a database's password out of `ps`.
    variables: BTreeMap<String, String>,
    /// What relative paths start from.
    directory: PathBuf,
    /// The flags that gave the hub its addresses, with the ports that it got.
    address_flags: Vec<(String, Endpoint)>,
    /// The service that ran the hub, if one did.
    pub(super) service: Option<String>,
}

impl LastStart {
    /// Describes this process, which is `hub start`.
    pub(super) fn now(
        listen: SocketAddr,
        http_listen: Option<SocketAddr>,
        advertised: &[Endpoint],
    ) -> Result<Self> {
        let mut variables = given_flags();
        let environment = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        variables.extend(environment.filter(|(name, _)| is_for_postgres(name)));

        let mut address_flags = vec![("--listen".to_owned(), listen.into())];
        variables.insert("TERMLINK_LISTEN".to_owned(), listen.to_string());
        if let Some(http) = http_listen {
            address_flags.push(("--http-listen".to_owned(), http.into()));
            variables.insert("TERMLINK_HTTP_LISTEN".to_owned(), http.to_string());
        }
        if variables.contains_key("TERMLINK_ADVERTISE") {
            for address in advertised {
                address_flags.push(("--advertise".to_owned(), address.clone()));
            }
        }

        Ok(Self {
            variables,
            directory: std::env::current_dir().at(Path::new("."))?,
            address_flags,
            service: variables::get(variables::SERVICE),
        })
    }

    pub(super) fn load(home: &Home) -> Result<Option<Self>> {
        files::read_json(&path(home))
    }

    /// Stores this start, and warns if it lacks an address that the last one had.
    pub(super) fn remember(&self, home: &Home) {
        if let Ok(Some(last)) = Self::load(home) {
            self.warn_of_dropped_addresses(&last);
        }
        // A hub whose disk is full still serves reads.
        if let Err(error) = files::write_json(&path(home), self) {
            tracing::warn!("`termlink hub restart` will not know these flags: {error}");
        }
    }

    /// Makes `command` start the hub in the same way, whatever this process's environment is.
    pub(super) fn apply_to(&self, command: &mut Command) {
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        for name in inherited.filter(|name| is_for_postgres(name)) {
            command.env_remove(name);
        }
        for variable in start_command()
            .get_arguments()
            .filter_map(clap::Arg::get_env)
        {
            command.env_remove(variable);
        }

        command.args(["hub", "start"]).envs(&self.variables);
        if self.directory.is_dir() {
            command.current_dir(&self.directory);
        }
    }

    fn warn_of_dropped_addresses(&self, last: &Self) {
        let is_dropped = |flag: &&(String, Endpoint)| !self.address_flags.contains(flag);
        let dropped: Vec<_> = last.address_flags.iter().filter(is_dropped).collect();
        if dropped.is_empty() {
            return;
        }

        let flags = last.address_flags.iter();
        let flags: Vec<_> = flags
            .map(|(flag, address)| format!("{flag} {address}"))
            .collect();
        tracing::warn!(
            "this start drops {}, which the last one had. If hosts reach the hub there, stop it \
             and start it with `{}`; `termlink hub restart` keeps the flags",
            joined(dropped.iter().map(|(_, address)| address)),
            flags.join(" ")
        );
    }
}

/// The flags that this process got on its command line or from its environment, by variable.
fn given_flags() -> BTreeMap<String, String> {
    let all = crate::Cli::command().get_matches();
    let mut matches = &all;
    while let Some((_, below)) = matches.subcommand() {
        matches = below;
    }

    let mut flags = BTreeMap::new();
    for flag in start_command().get_arguments() {
        let id = flag.get_id().as_str();
        if let Some(variable) = flag.get_env()
            && let Some(values) = matches.get_raw(id)
            && matches.value_source(id) != Some(ValueSource::DefaultValue)
            && id != "detach"
        {
            let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();
            flags.insert(variable.to_string_lossy().into_owned(), values.join(","));
        }
    }
    flags
}

fn start_command() -> clap::Command {
    start::Args::augment_args(clap::Command::new("start"))
}

/// Whether a variable is one of those, such as PGHOST, that complete a database's URL.
fn is_for_postgres(variable: &str) -> bool {
    variable.starts_with("PG") && !variable.contains('_') || variable == "PGCONNECT_TIMEOUT"
}

fn path(home: &Home) -> PathBuf {
    data_dir(home).join("last-start.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_has_a_variable_so_that_a_restart_keeps_it() {
        for flag in start_command().get_arguments() {
            assert!(flag.get_env().is_some(), "{flag:?}");
        }
    }
}
