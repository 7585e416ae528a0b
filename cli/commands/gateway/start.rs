use std::convert::Infallible;

use serde_json::json;
use termlink_client::{Code, Endpoint, Result};
use termlink_host::sys::listen;
use termlink_host::sys::signals::Stop;

use crate::app::connection::wait_for_hub;
use crate::app::output::note;
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};
use crate::http::gateway::{Gateway, Limits};

/// Serve the HTTP API and MCP on this host, for callers with a token
///
/// It waits for a hub that is away. `termlink gateway token` makes a token, and /openapi.json
/// describes the routes.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink gateway start",
    "termlink gateway start --listen 0.0.0.0:9180 --behind-proxy",
].join("\n"))]
pub(crate) struct Args {
    /// Where to listen; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9180", value_parser = listen::address)]
    listen: Endpoint,
    /// A reverse proxy in front ends TLS, so serve plain HTTP at any address and for any host name
    #[arg(long)]
    behind_proxy: bool,
    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT
            .ignoring(&[GlobalOption::As])
            .until_stopped()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let hub = cx.hub()?;
        let mut stop = Stop::new()?;

        let (listener, address) = listen::bind(&self.listen, "--listen").await?;
        if !address.ip().is_loopback() && !self.behind_proxy {
            return Err(Code::Invalid
                .error(format!(
                    "tokens would cross the network in plain HTTP to reach {}",
                    self.listen
                ))
                .hint(
                    "Listen on 127.0.0.1; or put a reverse proxy with TLS in front, and add \
                     `--behind-proxy`.",
                ));
        }

        // A job that a caller starts must not name this directory or its repository as its origin.
        let _ = std::env::set_current_dir("/");

        let announce = async {
            wait_for_hub(&hub, None).await?;
            let url = format!("http://{address}");
            cx.out.result(&json!({ "url": url }), || url.clone())?;
            if !cx.out.json {
                note("`termlink gateway token NAME --can post` makes a token for it.");
            }
            std::future::pending::<Result<Infallible>>().await
        };

        let gateway = Gateway::new(&hub, self.limits, self.behind_proxy);
        tokio::select! {
            () = stop.requested() => Ok(()),
            Err(error) = announce => Err(error),
            never = gateway.serve(listener) => match never {},
        }
    }
}
