use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ArgMatches, CommandFactory};
use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Error, Name, Result};
use termlink_host::sys::detach::lasting_program;
use termlink_host::sys::service::startup::{self, Outcome, Watch};
use termlink_host::sys::service::{Definition, manager};
use termlink_host::variables;

use super::{Installed, environment, record_path, services_dir};
use crate::Cli;
use crate::app::output::{note, warn};
use crate::app::render::joined;
use crate::commands::context::Context;

/// Run `termlink ARG…` as a systemd user unit, or on macOS as a launchd agent, and wait until it serves
///
/// It runs in this directory, with this home and with the variables that the command reads, and is
/// restarted when it fails. Installing a name again replaces that service. If the command fails as
/// it starts, nothing is changed.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "termlink service install builder -- worker --name builder --allow @laptop --harness codex"
)]
pub(crate) struct Args {
    /// What to call the service
    name: Name,
    /// Another variable to copy into the service's file, which only you can read; may be repeated
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<String>,
    /// What follows `termlink`
    #[arg(last = true, required = true, value_name = "ARG")]
    arguments: Vec<String>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let matches = check_command(&self.arguments)?;
        let manager = manager();
        let name = &self.name;
        let installed = Installed {
            name: name.clone(),
            unit: manager.unit(name),
            path: manager.path(name)?,
            arguments: self.arguments.clone(),
            version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        };

        let record = record_path(&cx.home, name);
        if installed.path.exists() && !record.exists() {
            return Err(Code::Conflict
                .error(format!(
                    "{} was not installed from this home",
                    installed.path.display()
                ))
                .hint("Choose another name."));
        }

        let watch = Watch::new(&services_dir(&cx.home), &self.arguments)?;
        let definition = self.definition(cx, &matches, &installed.unit, &watch)?;
        let earlier = Earlier {
            unit: Saved::of(&installed.path)?,
            record: Saved::of(&record)?,
        };

        // `files::write` lets only the owner read a file, and this one may hold secrets.
        files::write_json(&record, &installed)?;
        files::write(
            &installed.path,
            manager.render(name, &definition).as_bytes(),
        )?;
        // systemd also calls a start failed if the command ends very soon. Its own error says more.
        if let Err(error) = manager.start(name)
            && !watch.has_heard()
        {
            return Err(error
                .context("the service is written, but not started")
                .hint(format!(
                    "Run this in a login session of your own, or remove it with `termlink service \
                 remove {name}`."
                )));
        }

        let log_command = manager.log_command(name, &definition);
        let limit = cx.options.timeout.unwrap_or(START_LIMIT);
        match watch.outcome(limit).await? {
            Outcome::Serving => {}
            Outcome::NotYet(failure) => return Err(not_yet(failure, &log_command)),
            Outcome::Failed(error) => return Err(earlier.put_back(name, error)),
            Outcome::Ended => return Err(earlier.put_back(name, ended_at_once())),
        }

        cx.out
            .result(&installed, || format!("started {}", installed.unit))?;
        if !cx.out.json {
            let kept = joined(definition.environment.keys());
            note(format_args!("It has these variables: {kept}."));
            note(format_args!("`{log_command}` shows its output."));
        }
        if let Some(advice) = manager.advice_for_boot() {
            note(advice);
        }
        Ok(())
    }

    fn definition(
        &self,
        cx: &Context<'_>,
        matches: &ArgMatches,
        unit: &str,
        watch: &Watch,
    ) -> Result<Definition> {
        let mut environment = environment::of_service(matches, &self.variables)?;
        environment.insert(variables::HOME.to_owned(), text_of(cx.home.path())?);
        environment.insert(variables::SERVICE.to_owned(), unit.to_owned());
        environment.insert(startup::VARIABLE.to_owned(), text_of(watch.path())?);

        let selection = cx.selection();
        if let Some(hub) = selection.hub {
            environment.insert(variables::HUB.to_owned(), hub);
        }
        if let Some(identity) = selection.identity {
            environment.insert(variables::AGENT.to_owned(), identity);
        }

        let mut command = vec![text_of(&lasting_program()?)?];
        command.extend(self.arguments.iter().cloned());
        Ok(Definition {
            command,
            directory: text_of(&std::env::current_dir().at(Path::new("."))?)?,
            environment,
            log: text_of(&services_dir(&cx.home).join(format!("{}.log", self.name)))?,
        })
    }
}

/// The service of the same name that an install replaces, if there is one.
struct Earlier {
    unit: Saved,
    record: Saved,
}

impl Earlier {
    /// Undoes an install that has failed with `error`, and returns what to tell the user.
    fn put_back(&self, name: &Name, error: Error) -> Error {
        if let Err(failure) = self.try_to_put_back(name) {
            warn(format_args!("the install could not be undone: {failure}"));
            return error.context("the service did not start");
        }

        match self.unit.content {
            Some(_) => error.context("the service did not start, so the earlier one is back"),
            None => error.context("the service did not start, and is not installed"),
        }
    }

    fn try_to_put_back(&self, name: &Name) -> Result<()> {
        manager().stop(name)?;
        self.unit.put_back()?;
        self.record.put_back()?;
        if self.unit.content.is_some() {
            manager().start(name)?;
        }
        Ok(())
    }
}

/// A file as it was before the install.
struct Saved {
    path: PathBuf,
    content: Option<Vec<u8>>,
}

impl Saved {
    fn of(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            content: files::read(path)?,
        })
    }

    fn put_back(&self) -> Result<()> {
        match &self.content {
            Some(content) => files::write(&self.path, content),
            None => files::remove(&self.path),
        }
    }
}

/// Refuses a wrong command line before a service that runs is stopped for it.
fn check_command(arguments: &[String]) -> Result<ArgMatches> {
    let words = std::iter::once("termlink").chain(arguments.iter().map(String::as_str));
    let matches = Cli::command()
        .try_get_matches_from(words)
        .map_err(|problem| {
            Code::Invalid
                .error(format!(
                    "the service could not run: {}",
                    crate::commands::exit::summary(&problem)
                ))
                .hint("After `--`, give what follows `termlink`, such as `worker --name …`.")
        })?;

    let mut own_arguments = arguments.iter().take_while(|word| *word != "--");
    if own_arguments.any(|word| word == "--detach") {
        return Err(Code::Invalid
            .error("a service must stay in the foreground")
            .hint("Leave out `--detach`."));
    }
    Ok(matches)
}

fn not_yet(failure: Option<Error>, log_command: &str) -> Error {
    let mut message = "the service is installed, but does not serve yet".to_owned();
    if let Some(failure) = failure {
        message += &format!(": {failure}");
    }
    Code::TimedOut.error(message).hint(format!(
        "It goes on trying, as when the hub is away. `{log_command}` shows what it waits for."
    ))
}

fn ended_at_once() -> Error {
    Code::Invalid
        .error("its command ended at once")
        .hint("Give a command that stays up, such as `worker`, `notify` or `hub start`.")
}

fn text_of(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
        _ => Err(Code::Invalid
            .error(format!("a service's file cannot hold the path {path:?}"))
            .hint("Use a directory with a plainer name.")),
    }
}

/// How long an install waits for the service to serve, unless `--timeout` says.
const START_LIMIT: Duration = Duration::from_secs(30);
