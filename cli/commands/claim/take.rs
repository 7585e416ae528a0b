use std::path::PathBuf;
use std::time::Duration;

use termlink_client::api::TakeClaims;
use termlink_client::{Result, millis};

use crate::app::body::free_text;
use crate::app::claims::{Checkout, ClaimsView};
use crate::app::input::duration;
use crate::commands::context::Context;

/// Claim files or folders of this repository, in all its clones and on all hosts
///
/// It takes all of them or none. If another agent's claim overlaps, it exits 7 and names the holder.
/// A claim is advice, and blocks no edit. It ends on release, at its time limit, or with your session.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink claim take src/parser --note 'Rewriting the errors.'",
    "termlink claim take Cargo.toml --wait --ttl 10m",
].join("\n"))]
pub(crate) struct Args {
    /// A file or folder, which need not exist yet
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// How long it lasts at most; taking it again renews it [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    ttl: Option<Duration>,
    /// What you are doing there
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text)]
    note: Option<String>,
    /// Wait until no other claim is in the way
    #[arg(long)]
    wait: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let paths = checkout.paths(&self.paths)?;

        let mut request = TakeClaims::new(checkout.repository, paths);
        request.ttl = self.ttl.map_or(request.ttl, millis);
        request.note = self.note;

        let client = cx.connect().await?;
        let claims = if self.wait {
            client.claims().take_when_free(request).await?
        } else {
            client.claims().take(request).await?
        };

        let view = ClaimsView { claims };
        cx.out.result(&view, || view.text(""))
    }
}
