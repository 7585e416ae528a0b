use termlink_client::api::Discover;
use termlink_client::{Name, Result};

use crate::app::agents::AgentsView;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the agents that are online
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink discover --tag rust",
    "termlink agent list --all",
].join("\n"))]
pub(crate) struct Args {
    /// Only agents of this name
    #[arg(long)]
    name: Option<Name>,
    /// Only agents with this tag
    #[arg(long)]
    tag: Option<Name>,
    /// Those that are offline too
    #[arg(long)]
    all: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self { name, tag, all } = self;
        let client = cx.reader().await?.of_shared_data();
        let agents = client
            .members()
            .discover(Discover {
                name,
                tag,
                all,
                project: None,
            })
            .await?;

        let view = AgentsView::new(&client, &agents).await?;

        cx.out.result(&view, || {
            if !agents.is_empty() {
                view.table(client.hub_time())
            } else if all {
                "No such agent is known; `termlink register --name NAME` adds one.".to_owned()
            } else {
                "No such agent is online; --all lists the offline too.".to_owned()
            }
        })
    }
}
