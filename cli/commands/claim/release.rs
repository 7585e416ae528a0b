use std::path::PathBuf;

use termlink_client::Result;

use crate::app::claims::{Checkout, ClaimsView};
use crate::app::render::{escape_terminal, joined};
use crate::commands::context::Context;

/// End your claims on these paths and below them. An admin also ends anyone's claim on exactly such a path
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink claim release src/parser")]
pub(crate) struct Args {
    /// A file or folder [default: all your claims in this repository]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let paths = checkout.paths(&self.paths)?;

        let client = cx.connect().await?;
        let claims = client.claims().release(checkout.repository, paths).await?;

        let view = ClaimsView { claims };
        cx.out.result(&view, || {
            if view.claims.is_empty() {
                let me = &client.identity().address;
                return format!("{me} has no such claim; `termlink claim list` shows them all.");
            }
            let paths = joined(view.claims.iter().map(|claim| &claim.path));
            format!("released {}", escape_terminal(&paths))
        })
    }
}
