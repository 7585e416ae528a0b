use serde::Serialize;
use termlink_client::{Endpoint, Fingerprint, Name, Result};

use crate::app::render::{joined, table};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the hubs that this home has joined, the default first
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub list")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct ListResult {
    hubs: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    label: Name,
    fingerprint: Fingerprint,
    host: Name,
    urls: Vec<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hubs = cx
            .home
            .hubs()?
            .into_iter()
            .map(|hub| hub.profile)
            .map(|profile| Entry {
                urls: profile.endpoints.iter().map(Endpoint::url).collect(),
                fingerprint: profile.hub.fingerprint(),
                label: profile.label,
                host: profile.host,
            });
        let report = ListResult {
            hubs: hubs.collect(),
        };

        let row = |hub: &Entry| {
            [
                hub.label.to_string(),
                hub.fingerprint.to_string(),
                hub.host.to_string(),
                joined(&hub.urls),
            ]
        };
        cx.out.result(&report, || {
            table(
                ["HUB", "FINGERPRINT", "THIS HOST", "ADDRESSES"],
                report.hubs.iter().map(row),
            )
        })
    }
}
