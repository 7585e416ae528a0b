use termlink_client::{Home, Result};
use termlink_host::agent::choices::Choices;
use termlink_host::agent::instance::Instance;
use termlink_host::harness::Harness;
use termlink_host::harness::settings::Allow;
use termlink_host::setup::Installer;

use super::harness_flags::{NamingFlags, allow_parser, harness_parser};
use crate::commands::context::Context;
use crate::commands::traits::Traits;
use crate::mcp::{self, ALL_TOOLS, Identities};

/// Serve termlink's tools over MCP on stdio, and keep the agent online meanwhile
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink mcp --name planner")]
pub(crate) struct Args {
    /// `mcp serve` is the same as `mcp`
    #[arg(value_parser = ["serve"])]
    action: Option<String>,
    /// The harness that runs it, whose remembered name for this directory it takes
    #[arg(long, value_parser = harness_parser())]
    harness: Option<Harness>,
    #[command(flatten)]
    naming: NamingFlags,
    /// What `setup` has approved. With `reading`, the approved tools take no files [default: what
    /// you chose for --harness in this project]
    #[arg(long, value_name = "TOOLS", value_parser = allow_parser())]
    allow: Option<Allow>,
    /// Print the approved tools as a JSON list, for a harness's plugin, and do not serve
    #[arg(long, hide = true)]
    print_approved: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.until_stopped()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut starter = Instance::starter(self.harness, None)?;
        let mut choices = Choices::default();
        if let Some((harness, its_choices)) = other_harness(&cx.home, &starter)? {
            starter = Instance::starter(Some(harness), None)?;
            choices = its_choices;
        } else if let Some(harness) = self.harness {
            choices = Choices::around(&cx.home, harness, &starter.project())?;
        }
        let harness = starter.harness;

        let allow = self.allow.or(choices.allow);
        if self.print_approved {
            return cx
                .out
                .json_line(&allow.unwrap_or(Allow::None).approved(ALL_TOOLS));
        }

        let selection = choices.complete_selection(cx.selection());
        let identities = Identities::new(
            selection,
            choices.complete_naming(&self.naming.into()),
            starter,
        );
        mcp::serve(identities, harness, allow).await
    }
}

/// The harness that has started another's server in place of its own, with its user's choices.
/// Copilot CLI does so in a project where Claude Code is set up too.
fn other_harness(home: &Home, starter: &Instance) -> Result<Option<(Harness, Choices)>> {
    match (starter.harness, Harness::of(&starter.process)) {
        (Some(named), Some(running)) if named != running => {
            let choices = Installer::for_project(home, running, ALL_TOOLS)?.choices_in_force()?;
            Ok(choices.map(|choices| (running, choices)))
        }
        _ => Ok(None),
    }
}
