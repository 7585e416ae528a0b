use serde::Serialize;
use termlink_client::{Endpoint, Fingerprint, Invite, Name, Result};

use crate::context::{Context, machine_name};
use crate::ui::output::{note, warn};

/// Join a hub with an invite
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The word that `termlink hub invite` printed
    invite: Invite,
    /// This host's name on the hub [default: the machine's name, with a number if that is taken]
    #[arg(long, value_name = "HOST")]
    name: Option<Name>,
    /// Reach the hub here and not at the invite's addresses, as through a tunnel
    #[arg(long, value_name = "HOST:PORT")]
    url: Vec<Endpoint>,
}

#[derive(Serialize)]
struct Joined {
    host: Name,
    sender_id: Fingerprint,
    hub: Name,
    fingerprint: Fingerprint,
    url: String,
}

impl Args {
    pub(crate) async fn run(mut self, cx: &Context<'_>) -> Result<()> {
        if !self.url.is_empty() {
            self.invite.endpoints = self.url;
        }
        let names = match &self.name {
            Some(name) => vec![name.clone()],
            None => machine_name()?.with_suffixes().collect(),
        };

        let hub = cx.home.join(&self.invite, names).await?;
        let joined = Joined {
            host: hub.profile.host.clone(),
            sender_id: hub.key(None)?.public().fingerprint(),
            hub: hub.profile.label.clone(),
            fingerprint: hub.profile.hub.fingerprint(),
            url: self.invite.endpoints[0].url(),
        };
        let host = &joined.host;

        if self.name.is_some_and(|name| name != *host) {
            warn(format_args!(
                "this home was already a member, and keeps its name {host}"
            ));
        }
        cx.out.result(&joined, || {
            format!("joined hub {} as host {host}", joined.fingerprint)
        })?;

        if cx.home.hub(None)?.profile.hub != hub.profile.hub {
            note(format_args!(
                "Another hub is this home's default; pick this one with `--hub {}`.",
                joined.hub
            ));
        } else if !cx.out.json {
            note("Next: `termlink register --name NAME` puts an agent online.");
        }
        Ok(())
    }
}
