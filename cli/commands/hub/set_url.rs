use serde::Serialize;
use termlink_client::{Code, Endpoint, Result};

use crate::app::output::warn;
use crate::app::render::joined;
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Change where this host reaches the hub. The pinned key stays, so no invite is needed
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub set-url hub.example.org:9100")]
pub(crate) struct Args {
    /// The addresses, in order of preference: HOST:PORT, or a reverse proxy's URL
    #[arg(value_name = "ADDRESS", required = true)]
    urls: Vec<Endpoint>,
}

#[derive(Serialize)]
struct SetUrlResult {
    urls: Vec<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut hub = cx.hub()?;

        // If the hub has moved and its old self still runs, this is how that learns of it.
        let mut addresses = std::mem::replace(&mut hub.profile.endpoints, self.urls.clone());
        addresses.retain(|old| !self.urls.contains(old));
        addresses.extend(self.urls);
        hub.compare_addresses(&addresses).await?;

        match hub.connect().await {
            Err(error) if error.code == Code::WrongHub => {
                return Err(error.hint("The addresses are unchanged. Check this one."));
            }
            Err(error) => warn(error),
            Ok(_) => {}
        }
        hub.save()?;

        let report = SetUrlResult {
            urls: hub.profile.endpoints.iter().map(Endpoint::url).collect(),
        };
        cx.out.result(&report, || {
            format!(
                "hub {} is now at {}",
                hub.profile.label,
                joined(&report.urls)
            )
        })
    }
}
