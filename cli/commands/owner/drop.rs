use termlink_client::{Result, Target};

use crate::commands::context::Context;

/// End the link to a host that this one owns, at once. Your notes stay with you
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink owner drop @server")]
pub(crate) struct Args {
    /// The host, or its fingerprint
    #[arg(value_name = "@HOST")]
    host: Target,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = super::connect(cx).await?;
        let dropped = client.persons().drop_host(self.host).await;
        let host = dropped.map_err(super::explain_unknown_host)?.address;
        super::print_change(
            cx,
            &client,
            format!("{host} is not one of your hosts any more."),
        )
        .await
    }
}
