//! Keeps `docs/cli.md` equal to the help texts.

use std::fmt::Write;

use clap::CommandFactory;

use crate::Cli;

#[test]
fn the_reference_is_current() {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let mut page = String::from(
        "# Command reference\n\nGenerated from the help texts by `UPDATE_DOCS=1 cargo test reference`. \
         [JSON and exit codes](scripting.md) have their own page.\n",
    );
    describe(&mut root, true, &mut page);
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/cli.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    let stored = std::fs::read_to_string(path).unwrap();
    assert!(
        stored == page,
        "docs/cli.md is stale; run `UPDATE_DOCS=1 cargo test reference`"
    );
}

fn describe(command: &mut clap::Command, root: bool, page: &mut String) {
    if root || !command.is_subcommand_required_set() {
        let about = command
            .get_long_about()
            .or(command.get_about())
            .unwrap()
            .to_string();
        let usage = command.render_usage().to_string().replace("Usage: ", "");
        let name = command.get_bin_name().unwrap_or("termlink");
        write!(page, "\n## {name}\n\n{about}\n\n```\n{usage}\n```\n").unwrap();

        let examples = crate::commands::help::examples_of(command, name).join("\n");
        if !root && !examples.is_empty() {
            write!(page, "\nFor example:\n\n```sh\n{examples}\n```\n").unwrap();
        }
        let own = |arg: &&clap::Arg| {
            !arg.is_hide_set() && arg.get_id() != "help" && (root || !arg.is_global_set())
        };
        let rows: Vec<_> = command.get_arguments().filter(own).map(row).collect();
        if !rows.is_empty() {
            write!(
                page,
                "\n| argument | meaning |\n|---|---|\n{}",
                rows.concat()
            )
            .unwrap();
        }
    }
    for below in command
        .get_subcommands_mut()
        .filter(|below| !below.is_hide_set())
    {
        describe(below, false, page);
    }
}

fn row(arg: &clap::Arg) -> String {
    let mut meaning = arg
        .get_help()
        .unwrap_or_else(|| panic!("{arg} has no help"))
        .to_string();
    if arg.get_action().takes_values() {
        let values: Vec<_> = arg
            .get_possible_values()
            .iter()
            .map(|value| value.get_name().to_owned())
            .collect();
        if !values.is_empty() {
            write!(meaning, " [one of: {}]", values.join(", ")).unwrap();
        }
        if let [default] = arg.get_default_values() {
            write!(meaning, " [default: {}]", default.display()).unwrap();
        }
    }
    for alias in arg.get_visible_aliases().unwrap_or_default() {
        write!(meaning, " [also: `--{alias}`]").unwrap();
    }
    if let Some(variable) = arg.get_env() {
        write!(meaning, " [env: {}]", variable.display()).unwrap();
    }
    let short = arg
        .get_short()
        .map(|letter| format!("`-{letter}`, "))
        .unwrap_or_default();
    format!("| {short}`{arg}` | {} |\n", meaning.replace('|', "\\|"))
}

#[test]
fn every_flag_of_a_hub_has_a_variable() {
    let root = Cli::command();
    let start = root
        .find_subcommand("hub")
        .and_then(|hub| hub.find_subcommand("start"))
        .unwrap();
    assert_eq!(
        start.get_arguments().find(|arg| arg.get_env().is_none()),
        None
    );
}
