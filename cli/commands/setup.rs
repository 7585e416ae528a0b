use std::path::PathBuf;

use serde::Serialize;
use termlink_client::Result;

use crate::context::Context;
use crate::harness::install::{Action, Installer};
use crate::harness::{Harness, Naming};
use crate::ui::output::{note, warn};
use crate::ui::render::{harmless, table};

/// Connect a harness: its hooks, MCP server and skills
///
/// It merges into existing settings and keeps their comments and layout. It can be repeated, and
/// changes nothing if a file does not parse.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The harness to connect
    harness: Harness,
    #[command(flatten)]
    naming: Naming,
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
struct Report {
    files: Vec<File>,
    dry_run: bool,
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
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let installer = Installer::new(cx, self.harness, self.global)?;
        let plan = if self.remove {
            installer.removal()?
        } else {
            installer.installation(cx, &self.naming)?
        };
        let mut files = Vec::new();
        for change in plan {
            if change.action() == Action::NotOurs && !self.remove {
                warn(format_args!(
                    "{} was not written by termlink, or was edited, and is left alone",
                    change.path.display()
                ));
            }
            if !self.dry_run {
                installer.apply(&change)?;
            }
            let changes = if self.dry_run { change.lines() } else { Vec::new() };
            files.push(File { action: change.action(), path: change.path, changes });
        }
        let report = Report { files, dry_run: self.dry_run };
        cx.out.result(&report, || report.text())?;
        if !self.remove && !self.dry_run && !cx.out.json {
            note(self.harness.next_step());
        }
        if let (Err(error), false) = (cx.hub(), self.remove) {
            warn(format_args!("no agent can go online yet: {error}. {}", error.hint));
        }
        Ok(())
    }
}

impl Report {
    fn text(&self) -> String {
        let row = |file: &File| [file.action.to_string(), file.path.display().to_string()];
        if !self.dry_run {
            return table(["", ""], self.files.iter().map(row));
        }
        let lines = self.files.iter().flat_map(|file| {
            std::iter::once(row(file).join(" "))
                .chain(file.changes.iter().map(|line| harmless(line)))
        });
        lines
            .chain(["This was a dry run; nothing was changed.".to_owned()])
            .collect::<Vec<_>>()
            .join("\n")
    }
}
