use serde::Serialize;
use termlink_client::{Address, Endpoint, Fingerprint, Invite, Membership, Name, Result};

use super::owner::OwnerView;
use crate::app::output::{note, warn};
use crate::commands::context::{Context, machine_name};
use crate::commands::traits::{GlobalOption, Traits};

/// Join a hub with an invite
#[derive(Debug, clap::Args)]
#[command(
    after_help = "termlink join tl1ha4e7nbk17opbvaircmjpeiteb56e2dv3ma146vjei403d0fdte0e1o70s3ge1o70s3ge1o70s3ge00e64p3ebhg5oo2sc9q74oj0c5pf117u --name laptop"
)]
pub(crate) struct Args {
    /// The word that `termlink hub invite` printed
    #[arg(value_name = "INVITE")]
    invite: Invite,
    /// This host's name on the hub [default: the machine's name, with a number if that is taken]
    #[arg(long, value_name = "HOST")]
    name: Option<Name>,
    /// Reach the hub here and not at the invite's addresses: HOST:PORT, or a reverse proxy's URL
    #[arg(long, value_name = "ADDRESS")]
    url: Vec<Endpoint>,
}

#[derive(Serialize)]
struct Joined {
    host: Name,
    sender_id: Fingerprint,
    hub: Name,
    fingerprint: Fingerprint,
    url: String,
    /// The owner that this host has named because the invite asked for it.
    owner: Option<Address>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As, GlobalOption::Hub])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut invite = self.invite;
        if invite.owner.is_some() {
            cx.require_person("give this host an owner")?;
        }
        if !self.url.is_empty() {
            invite.endpoints = self.url;
        }
        let names = match &self.name {
            Some(name) => vec![name.clone()],
            None => machine_name()?.with_suffixes().collect(),
        };

        let earlier_hubs = cx.home.hubs()?;
        let hub = cx.home.join(&invite, names).await?;
        let links = match invite.owner {
            Some(_) => name_owner(&hub, &invite).await?,
            None => None,
        };
        let owner = links.as_ref().and_then(|links| links.owner.clone());
        let joined = Joined {
            host: hub.profile.host.clone(),
            sender_id: hub.key(None)?.public().fingerprint(),
            hub: hub.profile.label.clone(),
            fingerprint: hub.profile.hub.fingerprint(),
            url: invite.endpoints[0].url(),
            owner,
        };
        let host = &joined.host;

        let was_member = earlier_hubs
            .iter()
            .any(|earlier| earlier.profile.hub == hub.profile.hub && earlier.profile.host == *host);
        if was_member && self.name.is_some_and(|name| name != *host) {
            warn(format_args!(
                "this home was already a member, and keeps its name {host}"
            ));
        }
        cx.out.result(&joined, || {
            let headline = format!("joined hub {} as host {host}", joined.fingerprint);
            match &links {
                Some(links) => format!("{headline}\n{}", links.text()),
                None => headline,
            }
        })?;

        if cx.home.hub(None)?.profile.hub != hub.profile.hub {
            note(format_args!(
                "Another hub is this home's default; pick this one with `--hub {}`.",
                joined.hub
            ));
        } else if !cx.out.json {
            note(
                "Next: in a project, `termlink setup claude` connects that harness; or codex, gemini, \
                 pi, opencode, copilot. `termlink register --name NAME` puts any other agent online.",
            );
        }
        Ok(())
    }
}

/// Names the inviter as this host's owner, unless it is this host.
async fn name_owner(hub: &Membership, invite: &Invite) -> Result<Option<OwnerView>> {
    let naming = async {
        let client = hub.connect().await?;
        match client.persons().follow_invite(invite).await? {
            Some(_) => OwnerView::new(&client).await.map(Some),
            None => Ok(None),
        }
    };
    naming.await.map_err(|error| {
        let error = error.context("this host is a member, but could not name its owner");
        if termlink_client::is_transient(&error) {
            return error.hint("Run the same command again.");
        }
        error.hint(crate::app::command_hints::LINK_HOSTS)
    })
}
