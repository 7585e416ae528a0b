use serde::Serialize;
use termlink_client::api::{HubStatus, Status};
use termlink_client::protocol::{PublicKey, span};
use termlink_client::{Code, Fingerprint, Result};

use super::{Running, data_dir};
use crate::context::Context;
use crate::render::{fields, joined};

/// Ask the hub whether it is serving
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Report {
    url: String,
    fingerprint: Fingerprint,
    key: PublicKey,
    /// Only if it runs in this home.
    pid: Option<u32>,
    #[serde(flatten)]
    status: HubStatus,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let client = hub.connect().await.map_err(|error| match error.code {
            Code::HubUnreachable if data_dir(&cx.home).exists() => {
                error.hint("Start it with `termlink hub start --detach`.")
            }
            Code::HubUnreachable => error
                .hint("Check the network, and that `termlink hub start` runs on the hub's host."),
            _ => error,
        })?;
        let (key, fingerprint) = (hub.profile.hub, hub.profile.hub.fingerprint());
        let local = Running::find(&cx.home)?.filter(|running| running.fingerprint == fingerprint);
        let (pid, status) =
            (local.map(|running| running.process.pid), client.call(Status {}).await?);
        let report = Report { url: client.endpoint().url(), fingerprint, key, pid, status };
        cx.out.result(&report, || {
            let HubStatus { version, uptime, endpoints, online } = &report.status;
            let rows = [
                ("serving at", report.url.clone()),
                ("advertised", joined(endpoints)),
                ("fingerprint", fingerprint.to_string()),
                ("key", key.to_string()),
                ("version", version.clone()),
                ("up for", span(*uptime)),
                ("agents online", online.to_string()),
            ];
            fields(rows.into_iter().chain(pid.map(|pid| ("pid", pid.to_string()))))
        })
    }
}
