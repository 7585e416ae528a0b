use serde::Serialize;
use termlink_client::api::{HubStatus, Status};
use termlink_client::protocol::{PublicKey, span};
use termlink_client::{Code, Fingerprint, Result};

use super::{Running, data_dir};
use crate::app::render::{fields, joined};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Ask the hub whether it is serving
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub status")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct StatusResult {
    url: String,
    fingerprint: Fingerprint,
    key: PublicKey,
    /// Only if it runs in this home.
    pid: Option<u32>,
    #[serde(flatten)]
    status: Option<HubStatus>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let key = hub.profile.hub;
        let fingerprint = key.fingerprint();
        let local = Running::find(&cx.home)?.filter(|running| running.fingerprint == fingerprint);
        let pid = local.map(|running| running.process.pid);

        let (endpoint, status) = match hub.connect().await {
            Ok(client) => {
                let (mut status, advertised) =
                    tokio::try_join!(client.call(Status {}), client.internal().advertised())?;
                status.endpoints = advertised;
                (client.endpoint(), Some(status))
            }
            // Even a refusal comes with the hub's proof, and a health check asks no more.
            Err(error) if error.code == Code::Revoked && pid.is_some() => {
                (hub.profile.endpoints[0].clone(), None)
            }
            Err(error) if error.code != Code::HubUnreachable || pid.is_some() => return Err(error),
            Err(error) if data_dir(&cx.home).exists() => {
                return Err(error.hint("Start it with `termlink hub start --detach`."));
            }
            Err(error) => {
                return Err(error.hint(
                    "Check the network, and that `termlink hub start` runs on the hub's host.",
                ));
            }
        };

        let report = StatusResult {
            url: endpoint.url(),
            fingerprint,
            key,
            pid,
            status,
        };
        cx.out.result(&report, || {
            let Some(HubStatus {
                version,
                uptime,
                endpoints,
                online,
            }) = &report.status
            else {
                return format!(
                    "serving at {}; this home is revoked, and can ask no more",
                    report.url
                );
            };
            let rows = [
                ("serving at", report.url.clone()),
                ("advertised", joined(endpoints)),
                ("fingerprint", fingerprint.to_string()),
                ("key", key.to_string()),
                ("version", version.clone()),
                ("up for", span(*uptime)),
                ("agents online", online.to_string()),
            ];
            fields(
                rows.into_iter()
                    .chain(pid.map(|pid| ("pid", pid.to_string()))),
            )
        })
    }
}
