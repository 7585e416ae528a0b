use termlink_client::Result;

use crate::agent::names::Naming;
use crate::context::Context;
use crate::harness::Harness;
use crate::harness::settings::Allow;

/// Serve termlink's tools over MCP on stdio, and keep the agent online meanwhile
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// `mcp serve` is the same as `mcp`
    #[arg(value_parser = ["serve"])]
    action: Option<String>,
    /// The harness that runs it, whose remembered name for this directory it takes
    #[arg(long)]
    harness: Option<Harness>,
    #[command(flatten)]
    naming: Naming,
    /// What `setup` has approved. With `reading`, the approved tools take no files
    #[arg(long, value_name = "TOOLS")]
    allow: Option<Allow>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        crate::mcp::serve(cx.selection(), self.naming, self.harness, self.allow).await
    }
}
