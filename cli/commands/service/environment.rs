//! Which of this shell's variables a service keeps, so that it runs as it would here.
//!
//! It does not get them all. Many describe this login, and are wrong after it. Others are secrets
//! that the command has no use for, and that should not be written to a file.

use std::collections::{BTreeMap, BTreeSet};

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory};
use termlink_client::{Code, Result};
use termlink_host::harness::Harness;
use termlink_host::variables;

use crate::Cli;

/// The variables for the command that `matches` describes, and those that `--env` has `named`.
pub(super) fn of_service(
    matches: &ArgMatches,
    named: &[String],
) -> Result<BTreeMap<String, String>> {
    let mut names = read_by_command(matches);
    let common = GENERAL.iter().chain(&CERTIFICATES).chain(&variables::PROXY);
    let profiles = Harness::all().flat_map(|harness| harness.adapter().config_variables());
    names.extend(common.chain(profiles).map(|name| (*name).to_owned()));
    names.retain(|name| is_set(name));

    for name in named {
        check_named(name)?;
        names.insert(name.clone());
    }

    let mut environment = BTreeMap::new();
    for name in names {
        let value = std::env::var(&name).map_err(|_| {
            Code::Invalid
                .error(format!("a service's file cannot hold the value of {name}"))
                .hint("Give that variable a value in UTF-8, or unset it.")
        })?;
        environment.insert(name, value);
    }
    Ok(environment)
}

/// The variables that stand for the command's flags, and those of what it drives.
fn read_by_command(mut matches: &ArgMatches) -> BTreeSet<String> {
    let mut command = Cli::command();
    command.build();
    let mut command = &command;
    while let Some((name, below)) = matches.subcommand()
        && let Some(subcommand) = command.find_subcommand(name)
    {
        (command, matches) = (subcommand, below);
    }

    let mut names = BTreeSet::new();
    for flag in command.get_arguments() {
        if let Some(variable) = flag.get_env()
            && matches.value_source(flag.get_id().as_str()) == Some(ValueSource::EnvVariable)
        {
            names.insert(variable.to_string_lossy().into_owned());
        }
    }

    let mut prefixes = Vec::new();
    if command.get_arguments().any(|flag| flag.get_id() == "store") {
        prefixes.push("PG");
    }
    if let Ok(Some(harness)) = matches.try_get_one::<Harness>("harness") {
        prefixes.extend(harness.adapter().setting_prefixes());
    }
    let all = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    names.extend(all.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))));

    for name in NOT_FOR_SERVICES
        .into_iter()
        .chain(Harness::session_variables())
    {
        names.remove(name);
    }
    names
}

/// The errors do not repeat `name`, since it may be `NAME=SECRET`.
fn check_named(name: &str) -> Result<()> {
    if !is_set(name) {
        return Err(Code::Invalid
            .error("`--env` names a variable that is not set")
            .hint("Export it, and give only its name, so that its value stays out of `ps`."));
    }

    // systemd would drop any other with no more than a line in its log.
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_plain || name.starts_with(|c: char| c.is_ascii_digit()) {
        return Err(Code::Invalid
            .error("`--env` names a variable that a service cannot have")
            .hint("Use a name of letters, digits and `_` that starts with no digit."));
    }
    Ok(())
}

fn is_set(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty())
}

const GENERAL: [&str; 12] = [
    "PATH",
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "GIT_CONFIG_GLOBAL",
    // termlink does not read this spelling, but harnesses do.
    "HTTP_PROXY",
];

/// The authorities that termlink, and the programs that it starts, are told to trust.
const CERTIFICATES: [&str; 6] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
];

/// These would end a service, send it into the background, or tie it to this terminal.
const NOT_FOR_SERVICES: [&str; 3] = [variables::TIMEOUT, "TERMLINK_DETACH", "TMUX_PANE"];
