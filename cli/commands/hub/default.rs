use serde::Serialize;
use termlink_client::{Name, Result};

use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Make one of the joined hubs the default
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub default work")]
pub(crate) struct Args {
    /// Its label, fingerprint or address
    #[arg(value_name = "HUB")]
    which: String,
}

#[derive(Serialize)]
struct DefaultResult {
    default: Name,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut hub = cx.home.hub(Some(&self.which))?;
        hub.profile.rank = cx.home.hub(None)?.profile.rank - 1;
        hub.save()?;
        let report = DefaultResult {
            default: hub.profile.label,
        };
        cx.out
            .result(&report, || format!("the default hub is {}", report.default))
    }
}
