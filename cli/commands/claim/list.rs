use termlink_client::Result;

use crate::app::claims::{Checkout, ClaimsView};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List who has claimed what in this repository
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink claim list")]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let client = cx.reader().await?.of_shared_data();
        let claims = client.claims().list(checkout.repository).await?;

        let view = ClaimsView { claims };
        cx.out.result(&view, || {
            view.text("Nothing is claimed in this repository.")
        })
    }
}
