use serde::Serialize;
use termlink_client::Result;
use termlink_host::sys::service::manager;

use super::Installed;
use crate::app::render::table;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the services that were installed from this home
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink service list")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct ServiceList {
    services: Vec<Service>,
}

#[derive(Serialize)]
struct Service {
    #[serde(flatten)]
    installed: Installed,
    /// The service manager's word, such as `running`, or `unknown` if it does not answer.
    state: String,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::LOCAL
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut services = Vec::new();
        for installed in super::installed(&cx.home)? {
            let state = manager().state(&installed.name);
            let state = state.unwrap_or_else(|| "unknown".to_owned());
            services.push(Service { installed, state });
        }

        let report = ServiceList { services };
        cx.out.result(&report, || {
            if report.services.is_empty() {
                return "No service is installed; `termlink service install` adds one.".to_owned();
            }
            table(
                ["SERVICE", "STATE", "COMMAND"],
                report.services.iter().map(Service::row),
            )
        })
    }
}

impl Service {
    fn row(&self) -> [String; 3] {
        let arguments = self.installed.arguments.iter().map(String::as_str);
        let command = shlex::try_join(arguments).unwrap_or_default();
        [
            self.installed.name.to_string(),
            self.state.clone(),
            format!("termlink {command}"),
        ]
    }
}
