use termlink_client::{Result, Target};

use crate::commands::context::Context;

/// Take in a host of yours that has named this one as its owner
///
/// It then shares your notes, controls your jobs, and speaks to your agents as their user. So
/// accept only a machine that is yours.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink owner accept @server")]
pub(crate) struct Args {
    /// The host, or its fingerprint
    #[arg(value_name = "@HOST")]
    host: Target,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = super::connect(cx).await?;
        let accepted = client.persons().accept(self.host).await;
        let host = accepted.map_err(super::explain_unknown_host)?.address;
        super::print_change(cx, &client, format!("{host} is one of your hosts.")).await
    }
}
