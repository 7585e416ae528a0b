use std::collections::BTreeMap;
use std::path::Path;

use clap::CommandFactory;
use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Name, Result};

use super::{Installed, record_path, services_dir};
use crate::context::Context;
use crate::sys::detach::this_program;
use crate::sys::service::{Definition, manager};
use crate::ui::output::note;
use crate::variables;

/// Run `termlink ARG…` as a systemd user unit, or on macOS as a launchd agent, and start it
///
/// It runs in this directory, with this home, PATH and proxy settings, and is restarted when it
/// fails. Installing a name again replaces that service.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to call the service
    name: Name,
    /// Another variable to copy into the service's file, such as an API key; may be repeated
    #[arg(long = "env", value_name = "NAME")]
    variables: Vec<String>,
    /// What follows `termlink`
    #[arg(last = true, required = true, value_name = "ARG")]
    arguments: Vec<String>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        check_command(&self.arguments)?;
        let manager = manager();
        let name = &self.name;
        let installed = Installed {
            name: name.clone(),
            unit: manager.unit(name),
            path: manager.path(name)?,
            arguments: self.arguments.clone(),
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

        let definition = self.definition(cx, &installed.unit)?;
        files::write_json(&record, &installed)?;
        files::write(
            &installed.path,
            manager.render(name, &definition).as_bytes(),
        )?;
        manager.start(name).map_err(|error| {
            error
                .context("the service is written, but not started")
                .hint(format!(
                    "Run this in a login session of your own, or remove it with `termlink service \
                 remove {name}`."
                ))
        })?;

        cx.out
            .result(&installed, || format!("started {}", installed.unit))?;
        if !cx.out.json {
            note(format_args!(
                "`{}` shows its output.",
                manager.log_command(name, &definition)
            ));
        }
        if let Some(advice) = manager.advice_for_boot() {
            note(advice);
        }
        Ok(())
    }

    fn definition(&self, cx: &Context<'_>, unit: &str) -> Result<Definition> {
        let mut environment = BTreeMap::new();
        for variable in variables::PROXY.into_iter().chain(["PATH"]) {
            environment.extend(variables::get(variable).map(|value| (variable.to_owned(), value)));
        }
        for variable in &self.variables {
            let value = variables::get(variable).ok_or_else(|| {
                Code::Invalid
                    .error("`--env` names a variable that is not set")
                    .hint("Export it, and give only its name, so that its value stays out of `ps`.")
            })?;
            environment.insert(variable.clone(), value);
        }

        environment.insert(variables::HOME.to_owned(), text_of(cx.home.path())?);
        environment.insert(variables::SERVICE.to_owned(), unit.to_owned());
        if let Some(hub) = &cx.options.hub {
            environment.insert(variables::HUB.to_owned(), hub.clone());
        }

        let mut command = vec![text_of(&this_program()?)?];
        command.extend(self.arguments.iter().cloned());
        Ok(Definition {
            command,
            directory: text_of(&std::env::current_dir().at(Path::new("."))?)?,
            environment,
            log: text_of(&services_dir(&cx.home).join(format!("{}.log", self.name)))?,
        })
    }
}

/// Refuses now what would otherwise fail unseen in the service's log.
fn check_command(arguments: &[String]) -> Result<()> {
    let words = std::iter::once("termlink").chain(arguments.iter().map(String::as_str));
    if let Err(problem) = crate::Cli::command().try_get_matches_from(words) {
        return Err(Code::Invalid
            .error(format!(
                "the service could not run: {}",
                crate::exit::summary(&problem)
            ))
            .hint("After `--`, give what follows `termlink`, such as `worker --name …`."));
    }

    let mut own_arguments = arguments.iter().take_while(|word| *word != "--");
    if own_arguments.any(|word| word == "--detach") {
        return Err(Code::Invalid
            .error("a service must stay in the foreground")
            .hint("Leave out `--detach`."));
    }
    Ok(())
}

fn text_of(path: &Path) -> Result<String> {
    match path.to_str() {
        Some(text) if !text.contains(char::is_control) => Ok(text.to_owned()),
        _ => Err(Code::Invalid
            .error(format!("a service's file cannot hold the path {path:?}"))
            .hint("Use a directory with a plainer name.")),
    }
}
