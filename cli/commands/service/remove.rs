use termlink_client::{Code, Name, Result, files};
use termlink_host::sys::service::manager;

use super::{Installed, record_path};
use crate::app::output::warn;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Stop a service, and delete its file
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink service remove builder")]
pub(crate) struct Args {
    /// The service's name
    name: Name,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let record = record_path(&cx.home, &self.name);
        let Some(installed) = files::read_json::<Installed>(&record)? else {
            return Err(Code::NotFound
                .error(format!("no service is called {}", self.name))
                .hint("`termlink service list` shows the services."));
        };

        if let Err(error) = manager().stop(&self.name) {
            warn(format_args!("it may still be running: {error}"));
        }
        if installed.path.exists() {
            files::remove(&installed.path)?;
        }
        files::remove(&record)?;
        cx.out
            .result(&installed, || format!("removed {}", installed.unit))
    }
}
