use serde::Serialize;
use termlink_client::{Fingerprint, Name, Result};

use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Leave the hub for good: retire this host and its agents, and free their names
///
/// Their messages stay on the hub, and their unread mail is never read. Coming back takes a new
/// invite.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink leave")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Left {
    host: Name,
    fingerprint: Fingerprint,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let left = Left {
            host: hub.profile.host.clone(),
            fingerprint: hub.profile.hub.fingerprint(),
        };

        hub.leave().await?;
        cx.out.result(&left, || {
            format!("host {} has left hub {}", left.host, left.fingerprint)
        })
    }
}
