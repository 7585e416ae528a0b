use std::time::Duration;

use serde::Serialize;
use termlink_client::api::{Retire, Retired, Retirees};
use termlink_client::{Result, Target, millis};

use crate::app::render::{counted, table};
use crate::commands::context::Context;

/// Clear away agents that are gone, so that their names are free and unique again
///
/// For an agent's own host, or an admin. Its messages stay, and its host can still read its
/// topics. If the name is used again, it is a new identity.
#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
#[command(after_help = "termlink agent retire --offline-for 30d")]
pub(crate) struct Args {
    /// A name, name@host or a fingerprint
    agent: Option<Target>,
    /// Retire every agent that has been offline this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = crate::app::input::duration_with_unit)]
    offline_for: Option<Duration>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let agents = match self.agent {
            Some(target) => Retirees::Named(target),
            None => Retirees::OfflineFor(millis(self.offline_for.unwrap_or(Duration::MAX))),
        };
        let client = cx.connect_to_manage().await?;
        let retired = client.call(Retire { agents }).await?;

        let report = RetireResult { retired };
        cx.out.result(&report, || report.text())
    }
}

#[derive(Serialize)]
struct RetireResult {
    retired: Vec<Retired>,
}

impl RetireResult {
    fn text(&self) -> String {
        if self.retired.is_empty() {
            return "No agent has been offline that long.".to_owned();
        }

        let rows = self.retired.iter().map(|retired| {
            [
                retired.agent.to_string(),
                retired.sender_id.to_string(),
                counted(retired.unread, "message"),
            ]
        });
        table(["RETIRED", "FINGERPRINT", "LEFT UNREAD"], rows)
    }
}
