use std::path::PathBuf;

use serde::Serialize;
use termlink_client::{Code, Result};
use termlink_host::agent::choices::Choices;
use termlink_host::harness::Harness;
use termlink_host::harness::settings::{Allow, Setup};
use termlink_host::setup::{Action, Installer};

use super::harness_flags::{NamingFlags, allow_parser, harness_parser};
use crate::app::output::{note, warn};
use crate::app::render::{escape_terminal, joined, table};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};
use crate::mcp::ALL_TOOLS;

/// Connect a harness: its hooks, MCP server and skills
///
/// It merges into existing settings and keeps their comments and layout. It can be repeated, and
/// changes nothing if a file does not parse. By default it approves the tools that read mail and
/// answer it in text, so that an agent can do so while you are away.
///
/// The name, the tags, the hub and the approvals are yours alone: none goes into a file that a team
/// would commit.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink setup claude",
    "termlink setup codex --tag rust",
].join("\n"))]
pub(crate) struct Args {
    /// The harness to connect
    #[arg(value_parser = harness_parser())]
    harness: Harness,
    #[command(flatten)]
    naming: NamingFlags,
    /// The tools that the agent may call without asking you [default: as before, or else reading]
    #[arg(long, value_name = "TOOLS", conflicts_with = "remove", value_parser = allow_parser())]
    allow: Option<Allow>,
    /// For all of your projects, and not only this directory
    #[arg(long)]
    global: bool,
    /// Take out again what `setup` put in
    #[arg(long)]
    remove: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct SetupResult {
    files: Vec<File>,
    dry_run: bool,
    /// The MCP tools that the agent may call without asking.
    approved: Vec<&'static str>,
}

#[derive(Serialize)]
struct File {
    path: PathBuf,
    action: Action,
    /// In a dry run, the lines that would come (`+`) and go (`-`).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    changes: Vec<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As, GlobalOption::Timeout])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let installer = if self.global {
            Installer::global(&cx.home, self.harness, ALL_TOOLS)?
        } else {
            Installer::for_project(&cx.home, self.harness, ALL_TOOLS)?
        };
        if !self.remove && installer.is_really_global() {
            let harness = self.harness;
            return Err(Code::Invalid
                .error(format!(
                    "in this directory, {harness}'s settings are those of all your projects"
                ))
                .hint("Nothing was changed. Run this in a project, or add `--global`."));
        }
        let setup = if self.remove {
            None
        } else {
            Some(installer.setup(self.wishes(cx)?)?)
        };
        let plan = match &setup {
            Some(setup) => installer.installation(setup)?,
            None => installer.removal()?,
        };

        if !self.dry_run {
            match &setup {
                Some(setup) => installer.install(setup, &plan)?,
                None => installer.remove(&plan)?,
            }
        }

        let mut files = Vec::new();
        for change in plan {
            if change.action() == Action::NotOurs && !self.remove {
                warn(format_args!(
                    "{} was not written by termlink, or was edited, and is left alone",
                    change.path.display()
                ));
            }
            let changes = if self.dry_run {
                change.lines()
            } else {
                Vec::new()
            };
            files.push(File {
                action: change.action(),
                path: change.path,
                changes,
            });
        }

        let approved = setup.as_ref().map(approved_tools).unwrap_or_default();
        let report = SetupResult {
            files,
            dry_run: self.dry_run,
            approved,
        };
        cx.out.result(&report, || report.text(setup.as_ref()))?;

        if self.remove {
            return Ok(());
        }
        self.advise(cx, &installer)
    }

    fn wishes(&self, cx: &Context<'_>) -> Result<Choices> {
        let hub = match cx.options.hub {
            Some(_) => Some(cx.hub()?.profile.label),
            None => None,
        };
        Ok(Choices {
            name: self.naming.name.clone(),
            tags: self.naming.tags.clone(),
            hub,
            allow: self.allow,
        })
    }

    fn advise(&self, cx: &Context<'_>, installer: &Installer) -> Result<()> {
        let adapter = self.harness.adapter();
        if installer.has_own_server()? {
            warn("the `termlink` server was written by hand, so it is left alone and not approved");
        }

        if !self.dry_run && !cx.out.json {
            if !self.global {
                note(
                    "Commit the files that git shows, or they count as unfinished work in your jobs.",
                );
            }
            note(adapter.next_step());
        }
        if let Err(error) = cx.hub() {
            warn(format_args!(
                "no agent can go online yet: {error}. {}",
                error.hint
            ));
        }
        Ok(())
    }
}

impl SetupResult {
    fn text(&self, setup: Option<&Setup>) -> String {
        let row = |file: &File| [file.action.to_string(), file.path.display().to_string()];

        let mut lines = Vec::new();
        if self.dry_run {
            for file in &self.files {
                lines.push(row(file).join(" "));
                lines.extend(file.changes.iter().map(|line| escape_terminal(line)));
            }
        } else {
            lines.push(table(["", ""], self.files.iter().map(row)));
        }

        lines.extend(setup.map(approval_text));
        if self.dry_run {
            lines.push("This was a dry run; nothing was changed.".to_owned());
        }
        lines.join("\n")
    }
}

fn approved_tools(setup: &Setup) -> Vec<&'static str> {
    if setup.harness.adapter().has_approvals() {
        setup.approved_tools()
    } else {
        Allow::All.approved(ALL_TOOLS)
    }
}

fn approval_text(setup: &Setup) -> String {
    if !setup.harness.adapter().has_approvals() {
        return format!(
            "{} asks for no approvals, so the agent may also send files and start jobs, whatever \
             `--allow` says.",
            setup.harness
        );
    }

    let mut tools = joined(setup.approved_tools());
    for command in setup.harness.adapter().approved_commands() {
        tools += &format!(", and the exact command `{command}`");
    }

    match setup.allow {
        Allow::Reading => format!(
            "Approved, so that the agent can read mail and reply in text without asking: {tools}.\n\
             None of these starts a program or sends a file. `--allow all|none` changes this."
        ),
        Allow::All => {
            format!("Approved, also to send files and start jobs without asking: {tools}.")
        }
        Allow::None => "No tool is approved; the harness's own rules decide.".to_owned(),
    }
}
