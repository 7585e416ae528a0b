use termlink_client::Result;

use crate::context::Context;
use crate::harness::{Harness, Naming};

/// Serve termlink's tools over MCP on stdio, and keep the agent online meanwhile
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The harness that runs it, whose remembered name for this directory it takes
    #[arg(long)]
    harness: Option<Harness>,
    #[command(flatten)]
    naming: Naming,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        crate::mcp::serve(cx, self.harness, &self.naming).await
    }
}
