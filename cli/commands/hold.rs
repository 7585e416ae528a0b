use termlink_client::{Code, Result};
use termlink_host::agent::holder;
use termlink_host::sys::detach;

use crate::commands::context::Context;

/// The background process that keeps a harness's agent online. Hooks start it
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What to hold, as JSON
    order: String,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        detach::leave_terminal();
        let order = serde_json::from_str(&self.order).map_err(|error| {
            Code::Invalid.error(format!("this is not a holder's order: {error}"))
        })?;
        let announce = |started| {
            // The hook that waits for this line may have run out of time and gone.
            let _ = cx.out.json_line(&started);
        };
        holder::run(cx.home.path(), cx.hub()?, order, announce).await
    }
}
