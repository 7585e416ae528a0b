//! The flags of `hub start` as data, so that a start can be saved, shown and compared.

use std::collections::BTreeMap;
use std::fmt;

use clap::parser::ValueSource;
use clap::{Arg, Args, CommandFactory};
use serde::{Deserialize, Serialize};
use termlink_hub::store::Database;

use super::start;
use crate::Cli;

/// The values of flags, by the names of their environment variables.
pub(super) type Variables = BTreeMap<String, String>;

/// The flags that this process got on its command line or from its environment.
pub(super) fn given() -> Variables {
    let all = Cli::command().get_matches();
    let mut matches = &all;
    while let Some((_, below)) = matches.subcommand() {
        matches = below;
    }

    let mut given = Variables::new();
    for (variable, flag) in flags() {
        let id = flag.get_id().as_str();
        let is_given = matches.value_source(id) != Some(ValueSource::DefaultValue);
        let values = matches.get_raw(id).into_iter().flatten();
        let values: Vec<_> = values.map(|value| value.to_string_lossy()).collect();

        let value = values.join(",");
        if is_given && !value.is_empty() && id != "detach" {
            given.insert(variable, value);
        }
    }
    given
}

/// Whether `variables` hold a flag that says how the hub serves.
pub(super) fn has_any(variables: &Variables) -> bool {
    flags()
        .iter()
        .any(|(variable, flag)| is_setting(flag) && variables.contains_key(variable))
}

/// Each flag of `hub start`, with its environment variable.
pub(super) fn flags() -> Vec<(String, Arg)> {
    let command = start::Args::augment_args(clap::Command::new("start"));
    let with_variable =
        |flag: &Arg| Some((flag.get_env()?.to_string_lossy().into_owned(), flag.clone()));
    command.get_arguments().filter_map(with_variable).collect()
}

/// The settings that are in force, defaults included, by flag. They hold no secret.
#[derive(Serialize, Deserialize)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    pub(super) fn of(variables: &Variables) -> Self {
        let mut settings = BTreeMap::new();
        for (variable, flag) in flags() {
            let default = flag.get_default_values().first();
            let default = default.map(|value| value.to_string_lossy().into_owned());
            let given = variables.get(&variable).filter(|value| !value.is_empty());

            if is_setting(&flag)
                && let Some(name) = flag.get_long()
                && let Some(value) = given.cloned().or(default)
            {
                settings.insert(name.to_owned(), value);
            }
        }

        if let Some(url) = settings.get_mut("store") {
            *url = without_password(url);
        }
        Self(settings)
    }

    pub(super) fn changes_from(&self, last: &Self) -> Vec<Change> {
        let mut changes = Vec::new();
        for (_, flag) in flags() {
            let name = flag.get_long().unwrap_or_default();
            let from = last.0.get(name).cloned();
            let to = self.0.get(name).cloned();
            if from != to {
                let setting = name.to_owned();
                changes.push(Change { setting, from, to });
            }
        }
        changes
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let flags = self.0.iter();
        let flags: Vec<_> = flags
            .map(|(name, value)| format!("--{name} {value}"))
            .collect();
        f.write_str(&flags.join(" "))
    }
}

/// A setting that differs from the last start's.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    setting: String,
    from: Option<String>,
    to: Option<String>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [&self.from, &self.to].map(|value| value.as_deref().unwrap_or("not set"));
        write!(f, "--{} was {from}, and is now {to}", self.setting)
    }
}

fn is_setting(flag: &Arg) -> bool {
    !NOT_SETTINGS.contains(&flag.get_id().as_str())
}

fn without_password(url: &str) -> String {
    match Database::with_environment(url, None) {
        Ok(database) => database.to_string(),
        Err(_) => "a database".to_owned(),
    }
}

/// These say how the process runs, or name what the hub's own data remembers. Giving one does not
/// drop the last start's settings.
const NOT_SETTINGS: [&str; 5] = ["detach", "log_format", "log_level", "name", "index"];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_has_a_variable_so_that_a_restart_keeps_it() {
        for flag in start::Args::augment_args(clap::Command::new("start")).get_arguments() {
            assert!(flag.get_env().is_some(), "{flag:?}");
        }
    }

    #[test]
    fn a_databases_password_is_not_shown() {
        for url in [
            "postgres://me:s3cret@db/app",
            "postgres://me@db/app?password=s3cret",
            "postgres://me:s3cret@db/app?nonsense=1",
        ] {
            let variables = Variables::from([("TERMLINK_STORE".to_owned(), url.to_owned())]);
            let shown = Settings::of(&variables).to_string();
            assert!(shown.contains("--store") && !shown.contains("s3cret"));
        }
    }
}
