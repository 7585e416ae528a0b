use std::time::Duration;

use serde::Serialize;
use termlink_client::api::{Retire, Retired, Retirees};
use termlink_client::{Result, Target, millis};

use crate::context::Context;
use crate::ui::render::{counted, table};

/// Clear away agents that are gone, so that their names are free and unique again
///
/// For an agent's own host, or an admin. Its messages stay, and its host can still read its
/// topics. If the name is used again, it is a new identity.
#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Args {
    /// A name, name@host or a fingerprint
    agent: Option<Target>,
    /// All that have had no session for so long
    #[arg(long, value_name = "DURATION", value_parser = crate::ui::input::duration)]
    offline_for: Option<Duration>,
}

#[derive(Serialize)]
struct Report {
    retired: Vec<Retired>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let absent = Retirees::OfflineFor(millis(self.offline_for.unwrap_or(Duration::MAX)));
        let agents = self.agent.map_or(absent, Retirees::Named);
        let report = Report {
            retired: cx
                .connect_to_manage()
                .await?
                .call(Retire { agents })
                .await?,
        };
        let row = |gone: &Retired| {
            [
                gone.agent.to_string(),
                gone.sender_id.to_string(),
                counted(gone.unread, "message"),
            ]
        };
        cx.out.result(&report, || match report.retired.is_empty() {
            true => "No agent has been offline for so long.".to_owned(),
            false => table(
                ["RETIRED", "FINGERPRINT", "LEFT UNREAD"],
                report.retired.iter().map(row),
            ),
        })
    }
}
